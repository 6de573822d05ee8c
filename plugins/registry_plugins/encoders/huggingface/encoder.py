"""What the encoders `huggingface` and `bpe` share: a tokenizer.json that the library runs."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders._reserved import Reserved, ReservingEncoder, checked
from registry_plugins.encoders._vocabulary_files import not_learned
from registry_plugins.encoders.huggingface import auto, definition, model, offsets, spelling
from registry_plugins.encoders.huggingface.encoding import TextEncoder
from registry_plugins.encoders.huggingface.library import LibraryTokenizer, compiled
from registry_plugins.encoders.huggingface.offsets import Offsets


def all_or_checked(reserved: Iterable[str] | bool | None) -> tuple[str, ...] | bool | None:
    return reserved if isinstance(reserved, bool) else checked(reserved)


@attrs.frozen(kw_only=True)
class TokenizerEncoder(ReservingEncoder):
    reserved: tuple[str, ...] | bool | None = attrs.field(default=None, converter=all_or_checked)
    allow_loss: bool = False
    _stored: model.Model | None = attrs.field(default=None, repr=False)

    @functools.cached_property
    def vocab_size(self) -> int:
        if definition.has_list_of_pieces(self._definition):
            largest = self._library.get_vocab_size(False) - 1
        else:
            largest = max(definition.decoded(self._definition["model"]["vocab"]).values())
        return max([largest, *self._library.added_tokens]) + 1

    @property
    def specials(self) -> rc.Specials:
        return self._model.specials

    @property
    def decoder_start(self) -> int | None:
        return self._model.decoder_start

    @property
    def frame(self) -> rc.Frame | None:
        return self._usage.frame

    @property
    def target_frame(self) -> rc.Frame | None:
        return self._usage.target_frame

    @functools.cached_property
    def mask_id(self) -> int | None:
        token = self.named_tokens.get("mask_token")
        return self._library.token_to_id(token) if token else super().mask_id

    @property
    def chat_templates(self) -> Mapping[str, str]:
        return self._usage.chat_templates

    @property
    def named_tokens(self) -> Mapping[str, str]:
        eos = None if self.specials.eos is None else self._library.id_to_token(self.specials.eos)
        return self._usage.named_tokens | ({"eos_token": eos} if eos else {})

    def encode_offsets(self, texts: Sequence[str]) -> Offsets:
        if self._byte_lengths is None:
            return super().encode_offsets(texts)
        texts = rc.Texts.of(texts)
        ids = self.encode_batch(texts)
        return offsets.from_byte_lengths(texts, ids, self._byte_lengths, super().encode_offsets)

    def encode_rendered(
        self, texts: Sequence[str], plain: Sequence[Sequence[tuple[int, int]]]
    ) -> Offsets:
        found = self._matching_all.encode_offsets(texts)
        if not len(rows := np.flatnonzero(list(map(len, plain)))):
            return found
        # These rows go whole to a tokenizer that knows the special tokens by other names, since
        # some tokenizers would add a space to each part of a text that was cut.
        some = [texts[row] for row in rows.tolist()]
        places = [self.find_markup(texts[row], plain[row]) for row in rows.tolist()]
        encode = self._matching_renamed.encode_offsets
        renamed = offsets.with_insertions(some, places, definition.UNMATCHABLE, encode)
        return offsets.replacing(found, rows, renamed)

    def decode(self, ids: Sequence[int]) -> str:
        if isinstance(self._encoder, auto.PythonTokenizer):
            return self._encoder.decode(self.check_ids(ids))
        return self._library.decode(self.check_ids(ids), False)

    def tokens(self) -> list[str]:
        """Whole words are spelt as text, and other pieces with ## before them or @@ after."""
        return spelling.readable_tokens(self._library, self._definition["model"], self.vocab_size)

    def word_marks(self) -> tuple[npt.NDArray[np.bool_], npt.NDArray[np.bool_]]:
        return spelling.word_marks(self._library, self._definition["model"], self.vocab_size)

    def is_ordinary(self, number: int) -> bool:
        return number not in self._markers.values() and number != self.specials.unk

    def save(self, folder: Path) -> None:
        model.save(self._model, folder, reserved=self.reserved, allow_loss=self.allow_loss)

    def as_pretrained(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        frame, added = self.frame or rc.Frame(), self._library.added_tokens
        roles = self.specials._asdict() | {"mask": self.mask_id}
        if frame.before and frame.after:
            roles |= {"cls": frame.before[0], "sep": frame.after[-1]}
        spelt = {
            f"{r}_token": self._library.id_to_token(n) for r, n in roles.items() if n is not None
        }
        named = {**self._usage.named_tokens, **spelt}
        types = ["token_type_ids"] if frame.pair_types else []
        config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", *types, "attention_mask"],
            "truncation_side": "left" if frame.truncates_left else "right",
            "clean_up_tokenization_spaces": False,
        }
        lacking = {token: n for token, n in self._reserved_ids.items() if n not in added}
        text = definition.text_of(definition.matching(self._definition, lacking))
        contents = dict(self._model.python_files) or {"tokenizer.json": text.encode()}
        return config | self._usage.config | named, contents

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored, options = model.load(Path(folder))
        return cls(stored=stored, **options)

    def _encode(self, text: str) -> list[int]:
        return self._encoder.encode(text)

    def _encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        return self._encoder.encode_batch(texts.refuse_surrogates())

    def _find(self, string: str) -> int | None:
        return self._library.token_to_id(string)

    @property
    def _model(self) -> model.Model:
        if self._stored is None:
            raise not_learned("bpe", option=None)  # `huggingface` always has one.
        return self._stored

    @functools.cached_property
    def _usage(self) -> model.Usage:
        return model.Usage.from_json(self._model.usage)

    @functools.cached_property
    def _library(self) -> LibraryTokenizer:
        return compiled(self._model.definition)

    @functools.cached_property
    def _definition(self) -> definition.Definition:
        return definition.parse(self._model.definition)

    @functools.cached_property
    def _markers(self) -> dict[str, int]:
        ids = {number for number, token in self._library.added_tokens.items() if token.special}
        named = map(self._library.token_to_id, self._usage.named_tokens.values())
        ids.update(number for number in (*self.specials, *named) if number is not None)
        spelt = {self._library.id_to_token(n) or "": n for n in sorted(ids - {self.specials.unk})}
        # One character, such as the "!" that CLIP pads with, has no other spelling.
        return {token: number for token, number in spelt.items() if len(token) > 1}

    @property
    def _listed(self) -> Sequence[str]:
        return self._all_special if self.reserved is True else super()._listed

    @property
    def _all_special(self) -> list[str]:
        """The markers, and the unknown token if it is special."""
        added = self._library.added_tokens.values()
        return [*(token.content for token in added if token.special), *self._markers]

    @functools.cached_property
    def _cut_out(self) -> Reserved:
        """The library finds reserved strings by itself."""
        return Reserved(self._reserved_ids if self._model.python_files else {})

    @functools.cached_property
    def _encoder(self) -> TextEncoder | auto.PythonTokenizer:
        if self._model.python_files:
            return auto.PythonTokenizer(self._model.python_files)
        hidden = {token: self._markers[token] for token in self.markup()}
        matching = definition.matching(self._definition, self._reserved_ids)
        return TextEncoder(matching, self._library, hidden, self.vocab_size, self.allow_loss)

    @functools.cached_property
    def _byte_lengths(self) -> npt.NDArray[np.int64] | None:
        return offsets.byte_lengths(self._definition, self._library, self.vocab_size)

    @functools.cached_property
    def _matching_all(self) -> "TokenizerEncoder":
        reserved = [*self._all_special, *self._listed]
        return TokenizerEncoder(stored=self._model, reserved=reserved, allow_loss=self.allow_loss)

    @functools.cached_property
    def _matching_renamed(self) -> "TokenizerEncoder":
        renamed = definition.hiding(self._definition, set(self.markup()))
        stored = self._model._replace(definition=definition.text_of(renamed))
        reserved = [*(definition.UNMATCHABLE + token for token in self.markup()), *self._listed]
        return TokenizerEncoder(stored=stored, reserved=reserved, allow_loss=self.allow_loss)
