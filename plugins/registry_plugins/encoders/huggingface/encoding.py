"""Encode with a tokenizer, so that no text is lost and none becomes a special token unasked."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

import registry_core as rc
from registry_plugins.encoders.huggingface import cutting, definition
from registry_plugins.encoders.huggingface.library import Tokenizer
from registry_plugins.encoders.huggingface.running_text import RunningText, marking_of

_FEWEST_JOINED = 100


class TextEncoder:
    """Text may become the tokens `reserved`, and never the tokens `hidden`."""

    def __init__(
        self,
        plain: Tokenizer,
        reserved: Mapping[str, int],
        hidden: Mapping[str, int],
        vocab_size: int,
        allow_loss: bool,
    ) -> None:
        self._hidden, self._allow_loss = hidden, allow_loss
        self._lost = vocab_size  # The id that stands for a skipped character.
        self._suspect = frozenset([*hidden.values(), self._lost])
        self._as_given = edited = definition.matching(plain.definition, reserved)
        if definition.may_drop_text(edited, lambda token: plain.id_of(token) is not None):
            edited = definition.with_unknown(edited, plain.compiled.get_vocab(), self._lost)
        self._library = Tokenizer.of(edited)
        self._encode_with_cache: Callable[[rc.Texts], rc.Ragged] = self._encode
        self._running_text: RunningText | None = None
        if (keep := cutting.keeps_spaces(edited)) is not None:
            split = cutting.finer_split(edited) if cutting.is_byte_level(edited) else None
            cache = rc.WordCache(self._encode, keep_spaces=keep, split=split)
            self._encode_with_cache = cache.encode_batch
            if marking := marking_of(self._library):
                self._running_text = RunningText(self._library, self._lost + 1, marking, keep)

    def encode(self, text: str) -> list[int]:
        """A sentence takes half the time that it would as a batch of one."""
        try:
            ids = self._library.encode(text)
            if self._suspect.isdisjoint(ids):
                return ids
        except Exception:  # The batch path mends or explains whatever is out of the ordinary.
            pass
        return self.encode_batch(rc.Texts.of([text]).refuse_surrogates()).tolist()[0]

    def encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        rows = self._encode_with_cache(texts)
        if rows.values.max(initial=0) < self._lost:
            return rows
        lost = rows.values == self._lost
        lossy = rows.rows_where(lost)
        if not self._allow_loss:
            raise self._loss_error(texts[int(lossy[0])])
        rc.tally("characters dropped by the tokenizer", int(np.count_nonzero(lost)))
        # The library merges the neighbours of a skipped character, so removing ids would not do.
        return rows.replacing(lossy, self._skipping.encode_batch(texts.take(lossy)))

    def _encode(self, texts: rc.Texts) -> rc.Ragged:
        if self._running_text and len(texts) >= _FEWEST_JOINED:
            rows = self._running_text.encode(texts)
        else:
            rows = self._library.encode_batch(texts)
        # Some models, T5's among them, hold </s> as a piece of their own and find it in text.
        spelt = rows.rows_where(np.isin(rows.values, list(self._hidden.values())))
        if len(spelt):
            return rows.replacing(spelt, self._hiding.encode_batch(texts.take(spelt)))
        return rows

    def _loss_error(self, text: str) -> rc.DataError:
        characters = rc.Texts.of(dict.fromkeys(text))
        alone = self._encode(characters)
        lacking = "".join(characters.take(alone.rows_where(alone.values == self._lost)))
        return rc.DataError(
            f"The tokenizer has no unknown token, and would drop {rc.quote(lacking or 'a part')} "
            f"from the text {rc.quote(text)}. Use a tokenizer that can spell this text, or set "
            "the encoder's option allow_loss=true to drop such characters and count them."
        )

    @functools.cached_property
    def _hiding(self) -> Tokenizer:
        return Tokenizer.of(definition.hiding(self._library.definition, {*self._hidden}))

    @functools.cached_property
    def _skipping(self) -> Tokenizer:
        return Tokenizer.of(definition.hiding(self._as_given, {*self._hidden}))
