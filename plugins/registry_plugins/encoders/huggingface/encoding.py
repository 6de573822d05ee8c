"""Encode with a tokenizer, so that no text is lost and none becomes a special token unasked."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders.huggingface import cutting, definition
from registry_plugins.encoders.huggingface.definition import Definition
from registry_plugins.encoders.huggingface.library import Tokenizer, compiled

_FEWEST_JOINED, _WORDS_A_TEXT = 100, 64


class TextEncoder:
    """`hidden` are the tokens that no text may become. `plain` is the tokenizer before any edit."""

    def __init__(
        self,
        tokenizer: Definition,
        plain: Tokenizer,
        hidden: Mapping[str, int],
        vocab_size: int,
        allow_loss: bool,
    ) -> None:
        self._hidden, self._allow_loss = hidden, allow_loss
        self._lost = vocab_size  # The id that stands for a skipped character.
        self._suspect = frozenset([*hidden.values(), self._lost])
        self._as_given = self._marking_loss = tokenizer
        if definition.may_drop_text(tokenizer, lambda token: plain.token_to_id(token) is not None):
            self._marking_loss = definition.with_unknown(tokenizer, plain.get_vocab(), self._lost)
        self._library = compiled(definition.text_of(self._marking_loss))
        separator = cutting.separator(tokenizer)
        self._separator = self._library.token_to_id(separator) if separator else None
        self._encode_with_cache: Callable[[rc.Texts], rc.Ragged] = self._encode
        keep = cutting.keeps_spaces(tokenizer)
        self._is_byte_level = keep is not None and cutting.is_byte_level(tokenizer)
        if keep is not None:
            split = cutting.finer_split(tokenizer) if self._is_byte_level else None
            cache = rc.WordCache(self._encode, keep_spaces=keep, split=split)
            self._encode_with_cache = cache.encode_batch

    def encode(self, text: str) -> list[int]:
        try:
            ids: list[int] = self._library.encode(text).ids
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
        rows = self._encode_spaced_words(texts) or self._encode_apart(texts)
        # Some models, T5's among them, hold </s> as a piece of their own and find it in text.
        spelt = rows.rows_where(np.isin(rows.values, list(self._hidden.values())))
        if len(spelt):
            return rows.replacing(spelt, self._hiding.encode_batch(texts.take(spelt)))
        return rows

    def _encode_apart(self, texts: rc.Texts) -> rc.Ragged:
        rows = None
        if self._separator is not None and len(texts) >= _FEWEST_JOINED:
            rows = self._library.encode_joined(texts, self._separator)
        return rows or self._library.encode_batch(texts)

    def _encode_spaced_words(self, texts: rc.Texts) -> rc.Ragged | None:
        """Words such as " owl" go to the library as running text, which saves a third of its time.

        In a byte-level vocabulary, the tokens that start with a space then tell the words apart.
        """
        if not self._is_byte_level or len(texts) < _FEWEST_JOINED:
            return None
        is_spaced = cutting.is_spaced_word(texts)
        if not is_spaced.any():
            return None
        spaced, others = np.flatnonzero(is_spaced), np.flatnonzero(~is_spaced)
        words = rc.Ragged(texts.array, texts.offsets).take(spaced)
        bounds = np.append(words.offsets[:-1:_WORDS_A_TEXT], len(words.values))
        ids = self._library.encode_batch(rc.Texts(words.values.tobytes(), bounds)).values
        starts = np.flatnonzero(self._starts_with_space.take(ids))
        if len(starts) != len(spaced):
            return None
        both = rc.Ragged(ids, np.append(starts, len(ids))), self._encode_apart(texts.take(others))
        places = np.empty(len(texts), np.int64)
        places[np.append(spaced, others)] = np.arange(len(texts))
        return rc.Ragged.concatenate(both).take(places)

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
    def _starts_with_space(self) -> npt.NDArray[np.bool_]:
        tokens = map(self._library.id_to_token, range(self._lost + 1))
        return np.array([token is not None and token[:1] == "Ġ" for token in tokens])

    @functools.cached_property
    def _hiding(self) -> Tokenizer:
        return compiled(definition.text_of(definition.hiding(self._marking_loss, {*self._hidden})))

    @functools.cached_property
    def _skipping(self) -> Tokenizer:
        return compiled(definition.text_of(definition.hiding(self._as_given, {*self._hidden})))
