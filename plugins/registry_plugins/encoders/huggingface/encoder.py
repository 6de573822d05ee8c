"""What the encoders `huggingface` and `bpe` share: a tokenizer.json that the library runs."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders._reserved import ReservingEncoder, checked
from registry_plugins.encoders._vocabulary_files import not_learned
from registry_plugins.encoders.huggingface import auto, cutting, definition, model, spelling
from registry_plugins.encoders.huggingface.definition import UNMATCHABLE
from registry_plugins.encoders.huggingface.encoding import TextEncoder
from registry_plugins.encoders.huggingface.library import Tokenizer

_Tokens = tuple[rc.Ragged, rc.Ragged, rc.Ragged]
_Spans = Sequence[tuple[int, int]]


def all_or_checked(reserved: Iterable[str] | bool | None) -> tuple[str, ...] | bool | None:
    return reserved if isinstance(reserved, bool) else checked(reserved)


@attrs.frozen(kw_only=True)
class TokenizerEncoder(ReservingEncoder):
    reserved: tuple[str, ...] | bool | None = attrs.field(default=None, converter=all_or_checked)
    allow_loss: bool = False
    _stored: model.Model | None = attrs.field(default=None, repr=False)

    @functools.cached_property
    def vocab_size(self) -> int:
        tokenizer = self._tokenizer
        if definition.has_list_of_pieces(tokenizer.definition):
            largest: int = tokenizer.compiled.get_vocab_size(False) - 1
        else:
            largest = max(definition.vocab_of(tokenizer.definition).values())
        return max([largest, *tokenizer.added_tokens]) + 1

    @property
    def specials(self) -> rc.Specials:
        return self._model.specials

    @property
    def decoder_start(self) -> int | None:
        return self._model.decoder_start

    @property
    def frame(self) -> rc.Frame:
        return self._model.usage.frame

    @property
    def target_frame(self) -> rc.Frame:
        return self._model.usage.target_frame

    @functools.cached_property
    def mask_id(self) -> int | None:
        token = self.named_tokens.get("mask_token")
        return self._tokenizer.id_of(token) if token else super().mask_id

    @property
    def chat_templates(self) -> Mapping[str, str]:
        return self._model.usage.chat_templates

    @property
    def named_tokens(self) -> Mapping[str, str]:
        eos = None if self.specials.eos is None else self._tokenizer.token_of(self.specials.eos)
        return self._model.usage.named_tokens | ({"eos_token": eos} if eos else {})

    def byte_lengths(self) -> npt.NDArray[np.int64] | None:
        if not cutting.spells_bytes(self._tokenizer.definition):
            return None
        vocabulary = self._tokenizer.compiled.get_vocab()
        lengths = np.zeros(self.vocab_size, np.int64)
        lengths[list(vocabulary.values())] = list(map(len, vocabulary))
        for number, token in self._tokenizer.added_tokens.items():
            lengths[number] = len(token.content.encode())
        return lengths

    def encode_rendered(self, texts: Sequence[str], plain: Sequence[_Spans]) -> _Tokens:
        tokens = self._matching_all.encode_offsets(texts)
        rows = np.flatnonzero(list(map(len, plain)))
        if not len(rows):
            return tokens
        again = self._encode_renamed([texts[n] for n in rows.tolist()], list(filter(len, plain)))
        ids, starts, ends = (a.replacing(rows, b) for a, b in zip(tokens, again, strict=True))
        return ids, starts, ends

    def tokens(self) -> list[str]:
        """Whole words are spelt as text, and other pieces with ## before them or @@ after."""
        return spelling.readable_tokens(self._tokenizer, self.vocab_size)

    def word_marks(self) -> tuple[npt.NDArray[np.bool_], npt.NDArray[np.bool_]]:
        return spelling.word_marks(self._tokenizer, self.vocab_size)

    def is_ordinary(self, number: int) -> bool:
        return number not in self._markers.values() and number != self.specials.unk

    def save(self, folder: Path) -> None:
        model.save(self._model, folder, reserved=self.reserved, allow_loss=self.allow_loss)

    def as_pretrained(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        tokenizer, frame = self._tokenizer, self.frame
        roles = self.specials._asdict() | {"mask": self.mask_id}
        if frame.before and frame.after:
            roles |= {"cls": frame.before[0], "sep": frame.after[-1]}
        spelt = {f"{r}_token": tokenizer.token_of(n) for r, n in roles.items() if n is not None}
        named = {**self._model.usage.named_tokens, **spelt}
        types = ["token_type_ids"] if frame.pair_types else []
        config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", *types, "attention_mask"],
            "truncation_side": "left" if frame.truncates_left else "right",
            "clean_up_tokenization_spaces": False,
        }
        lacking = {t: n for t, n in self._reserved_ids.items() if n not in tokenizer.added_tokens}
        file = Tokenizer.of(definition.matching(tokenizer.definition, lacking)).file
        contents = dict(self._model.python_files) or {"tokenizer.json": file}
        return config | self._model.usage.config | named, contents

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored, options = model.load(Path(folder))
        return cls(stored=stored, **options)

    def _encode(self, text: str) -> list[int]:
        return self._encoder.encode(text)

    def _encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        return self._encoder.encode_batch(texts.refuse_surrogates())

    def _encode_renamed(self, texts: list[str], plain: list[_Spans]) -> _Tokens:
        """Give the tokens outside `plain` other names, and use a tokenizer that knows only those.

        Cutting the texts would not do, since some tokenizers add a space to each part.
        """
        finder = rc.TokenFinder(self._hidden)
        size = len(UNMATCHABLE)
        longer, prefixes = [], []
        for text, spans in zip(texts, map(finder.spans, texts, plain), strict=True):
            cuts = [start for start, _ in spans]
            bounds = itertools.pairwise([0, *cuts, len(text)])
            longer.append(UNMATCHABLE.join(text[start:end] for start, end in bounds))
            prefixes.append(np.array(cuts, np.int64) + size * np.arange(len(cuts)))
        ids, starts, ends = self._matching_renamed.encode_offsets(longer)
        for places in (starts, ends):
            for row, own_prefixes in zip(places, prefixes, strict=True):
                row[:] -= size * own_prefixes.searchsorted(row)
        return ids, starts, ends

    def _decode(self, ids: list[int]) -> str:
        if self._python:
            return self._python.decode(ids)
        return str(self._tokenizer.compiled.decode(ids, False))

    def _find(self, string: str) -> int | None:
        return self._tokenizer.id_of(string)

    @property
    def _model(self) -> model.Model:
        if self._stored is None:
            raise not_learned("bpe", option=None)  # `huggingface` always has one.
        return self._stored

    @property
    def _tokenizer(self) -> Tokenizer:
        return self._model.tokenizer

    @functools.cached_property
    def _markers(self) -> dict[str, int]:
        tokenizer = self._tokenizer
        named = map(tokenizer.id_of, self._model.usage.named_tokens.values())
        ids = {*tokenizer.special_tokens.values(), *self.specials, *named} - {self.specials.unk}
        spelt = {tokenizer.token_of(n): n for n in sorted(n for n in ids if n is not None)}
        # One character, such as the "!" that CLIP pads with, has no other spelling.
        return {token: number for token, number in spelt.items() if len(token) > 1}

    @property
    def _hidden(self) -> dict[str, int]:
        """The special tokens that no text may become."""
        return {token: self._markers[token] for token in self.markup()}

    @property
    def _listed(self) -> Sequence[str]:
        if self.reserved is True:  # With the unknown token, if it is special.
            return [*self._tokenizer.special_tokens, *self._markers]
        return super()._listed

    @functools.cached_property
    def _cut_out(self) -> rc.TokenFinder:
        """The library finds reserved strings by itself."""
        return rc.TokenFinder(self._reserved_ids if self._model.python_files else {})

    @functools.cached_property
    def _python(self) -> auto.PythonTokenizer | None:
        return auto.PythonTokenizer(self._model.python_files) if self._model.python_files else None

    @functools.cached_property
    def _encoder(self) -> TextEncoder | auto.PythonTokenizer:
        if self._python:
            return self._python
        return TextEncoder(
            self._tokenizer, self._reserved_ids, self._hidden, self.vocab_size, self.allow_loss
        )

    @functools.cached_property
    def _matching_all(self) -> "TokenizerEncoder":
        reserved = [*self._tokenizer.special_tokens, *self._markers, *self._listed]
        return TokenizerEncoder(stored=self._model, reserved=reserved, allow_loss=self.allow_loss)

    @functools.cached_property
    def _matching_renamed(self) -> "TokenizerEncoder":
        renamed = definition.hiding(self._tokenizer.definition, set(self._hidden))
        stored = self._model._replace(tokenizer=Tokenizer.of(renamed))
        reserved = [*(UNMATCHABLE + token for token in self._hidden), *self._listed]
        return TokenizerEncoder(stored=stored, reserved=reserved, allow_loss=self.allow_loss)
