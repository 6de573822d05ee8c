"""What the encoders `sentencepiece` and `t5` share: a model that the library runs."""

import abc
import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders._model_file import ModelFacts
from registry_plugins.encoders._reserved import ReservingEncoder, checked
from registry_plugins.encoders._ties import Ties
from registry_plugins.encoders._vocabulary_files import read_if_there, write_files

_MODEL_FILE, _OPTIONS_FILE = "spiece.model", "options.json"
# A stored folder may be a stranger's, so it must not set an option that names a file.
_STORED_OPTIONS = ("bos_id", "reserved", "eos")
_WORD_START = "▁"
# Reading the pieces and building their tables takes as long as encoding this much text.
_FIRST_BYTES = 2**19


@attrs.frozen
class PieceModel(ReservingEncoder):
    bos_id: int | None = attrs.field(default=None, kw_only=True)
    reserved: tuple[str, ...] | None = attrs.field(default=None, kw_only=True, converter=checked)
    _proto: bytes | None = attrs.field(default=None, kw_only=True, repr=False)

    _extra_tokens: ClassVar[dict[str, int]] = {}  # Special tokens that the model's file lacks.

    def __attrs_post_init__(self) -> None:
        if not self.needs_fit:
            if self.bos_id is not None:
                rc.check_integer("The option bos_id", self.bos_id, 0, self.vocab_size - 1)
            self.reserved_ids()

    @abc.abstractmethod
    def serialized(self) -> bytes:
        """The contents of the model's file."""

    def encode_batch(self, texts: Sequence[str]) -> rc.Ragged:
        texts = rc.Texts.of(texts).refuse_surrogates()
        for character, name in (("\n", "line breaks"), ("\t", "tabs")):
            byte = character.encode()
            if byte in texts.buffer and self.encode(f"a{character}a") == self.encode("a a"):
                rc.tally(f"{name} encoded as spaces", texts.buffer.count(byte))
        return super().encode_batch(texts)

    def tokens(self) -> list[str]:
        """A piece that starts a word is spelt as text; one that does not has ## in front."""
        return [*map(self._token, range(len(self._processor))), *self._extra_tokens]

    def word_marks(self) -> tuple[npt.NDArray[np.bool_], npt.NDArray[np.bool_]]:
        previous, following = np.zeros((2, self.vocab_size), np.bool_)
        pieces = self._processor.id_to_piece(list(range(len(self._processor))))
        previous[: len(pieces)] = [not piece.startswith((_WORD_START, "\n")) for piece in pieces]
        previous[list(self.special_tokens().values())] = False
        return previous, following

    def special_tokens(self) -> dict[str, int]:
        # A model may hold these as pieces that it finds in any text.
        names = ["<mask>", "[MASK]", self._processor.id_to_piece(self.specials.eos or 0)]
        found = {name: number for name in names if (number := self._find(name)) is not None}
        return {**found, **super().special_tokens()}

    def as_pretrained(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """For transformers' own use of sentencepiece: a tokenizer.json would give other ids."""
        spelt = {number: token for token, number in self._extra_tokens.items()}
        roles = (*self.specials._asdict().items(), ("mask", self.mask_id))
        named = {
            f"{role}_token": spelt.get(n) or self._processor.id_to_piece(n)
            for role, n in roles
            if n is not None
        }
        added = sorted((n, token) for token, n in {**self._markers, **self._cut_out.ids}.items())
        config = {
            "tokenizer_class": "SentencePieceBackend",
            "special_tokens_pattern": "eos" if self.frame else "none",
            "added_tokens_decoder": {n: {"content": t, "special": True} for n, t in added},
            "extra_special_tokens": [token for _, token in added if token not in named.values()],
        }
        return config | named, {"tokenizer.model": self.serialized()}

    def is_ordinary(self, number: int) -> bool:
        return number < len(self._processor) and not self._processor.is_control(number)

    def save(self, folder: Path) -> None:
        options = {name: getattr(self, name) for name in _STORED_OPTIONS if hasattr(self, name)}
        write_files(folder, {_MODEL_FILE: self.serialized(), _OPTIONS_FILE: options})

    @classmethod
    def load(cls, folder: Path) -> Self:
        options = read_if_there(folder, _OPTIONS_FILE)
        kept = {name: options[name] for name in _STORED_OPTIONS if name in options}
        return cls(proto=read_model(Path(folder, _MODEL_FILE)), **kept)

    def _find(self, string: str) -> int | None:
        number: int = self._processor.piece_to_id(string)
        is_piece = self._processor.id_to_piece(number) == string
        return number if is_piece else self._extra_tokens.get(string)

    def _encode(self, text: str) -> list[int]:
        try:
            ids: list[int] = self._processor.encode(text)
        except (TypeError, RuntimeError):
            rc.Texts.of([text]).refuse_surrogates()
            raise
        return ids

    def _encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        self._seen["bytes"] += len(texts.buffer)
        return (self._cached if self._seen["bytes"] > _FIRST_BYTES else self._encode_whole)(texts)

    def _decode(self, ids: list[int]) -> str:
        return self._processor.decode(ids) if ids else ""

    def _encode_whole(self, texts: rc.Texts) -> rc.Ragged:
        return rc.Ragged.from_rows(self._processor.encode(list(texts.as_bytes()), num_threads=1))

    def _token(self, number: int) -> str:
        model = self._processor
        piece: str = model.id_to_piece(number)
        is_special = model.is_control(number) or model.is_unknown(number) or model.is_byte(number)
        if is_special or piece in self._reserved_ids:
            return piece
        if piece.startswith(_WORD_START):
            return piece[1:] or piece
        return f"##{piece}"

    @functools.cached_property
    def _markers(self) -> dict[str, int]:
        is_control = self._processor.is_control(list(range(len(self._processor))))
        numbers = itertools.compress(itertools.count(), is_control)
        return {self._processor.id_to_piece(n): n for n in numbers} | self._extra_tokens

    @functools.cached_property
    def _cut_out(self) -> rc.TokenFinder:
        """The reserved strings that the library would not find by itself."""
        # It looks for its user-defined pieces after it has replaced each space.
        found = self._model.user_defined if self.reserved else ()
        reserved = self._reserved_ids.items()
        return rc.TokenFinder({text: n for text, n in reserved if n not in found or " " in text})

    @functools.cached_property
    def _seen(self) -> collections.Counter[str]:
        return collections.Counter()

    @functools.cached_property
    def _cached(self) -> Callable[[rc.Texts], rc.Ragged]:
        if not self._model.has_separate_words:
            return self._encode_whole
        longest_row = Ties(self._model).longest_row if self._model.is_unigram else None
        cache = rc.WordCache(self._encode_whole, keep_spaces=False, longest_row=longest_row)
        return cache.encode_batch

    @functools.cached_property
    def _model(self) -> ModelFacts:
        return ModelFacts(self.serialized(), self._processor)

    @functools.cached_property
    def _processor(self) -> Any:
        return _open(self.serialized())


def read_model(path: Path) -> bytes:
    with rc.io.open_file(path) as file:
        proto = file.read()
    try:
        _open(proto)
    except (RuntimeError, ValueError) as error:
        raise rc.DataError(
            f"{path} is not a SentencePiece model, or is cut short. Give the binary .model file, "
            "not its .vocab list; a tokenizer.json goes to the encoder 'huggingface'."
        ) from error
    return proto


@functools.lru_cache(maxsize=1)  # A model is opened to check it, and again to use it.
def _open(proto: bytes) -> Any:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(num_threads=1)
    # The constructor would take an empty file for no model, and version 0.2.0 then crashes.
    processor.load_from_serialized_proto(proto)
    return processor
