"""What the encoders `sentencepiece` and `t5` share: a model that the library runs."""

import abc
import functools
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders import _model_file
from registry_plugins.encoders._piece_cache import PieceCache
from registry_plugins.encoders._reserved import Reserved, checked, ids_of

_MODEL_FILE, _OPTIONS_FILE = "spiece.model", "options.json"
_WORD_START = "▁"


@attrs.frozen
class PieceModel(rc.Encoder):
    bos_id: int | None = attrs.field(default=None, kw_only=True)
    reserved: tuple[str, ...] | None = attrs.field(default=None, kw_only=True, converter=checked)
    _proto: bytes | None = attrs.field(default=None, kw_only=True, repr=False)

    @abc.abstractmethod
    def serialized(self) -> bytes:
        """The contents of the model's file."""

    def encode(self, text: str) -> list[int]:
        return self._cut_out.encode(text, self._encode)

    def encode_batch(self, texts: Sequence[str]) -> rc.Ragged:
        texts = rc.Texts.of(texts).refuse_surrogates()
        for character, name in (("\n", "line breaks"), ("\t", "tabs")):
            if character.encode() in texts.buffer and self.encode(f"a{character}a") == self.encode(
                "a a"
            ):
                rc.tally(f"{name} encoded as spaces", texts.buffer.count(character.encode()))
        return self._cut_out.encode_batch(texts, self._cache.encode_batch)

    def decode(self, ids: Sequence[int]) -> str:
        # The library refuses bad ids itself, so checking them first would only double the time.
        try:
            if type(ids) is list and ids and type(ids[0]) is int:
                return str(self._processor.decode(ids))
        except (IndexError, TypeError, ValueError, RuntimeError):
            pass
        return self._decode(self.check_ids(ids))

    def tokens(self) -> list[str]:
        """A piece that starts a word is spelt as text; one that does not has ## in front."""
        return [self._token(number) for number in range(len(self._processor))]

    def word_marks(self) -> tuple[npt.NDArray[np.bool_], npt.NDArray[np.bool_]]:
        previous, following = np.zeros((2, self.vocab_size), np.bool_)
        pieces = self._processor.id_to_piece(list(range(len(self._processor))))
        previous[: len(pieces)] = [not piece.startswith((_WORD_START, "\n")) for piece in pieces]
        previous[list(self.special_tokens().values())] = False
        return previous, following

    def special_tokens(self) -> dict[str, int]:
        return self._special_tokens | self._reserved_ids

    def markup(self) -> list[str]:
        return [token for token in self._controls if token not in self._reserved_ids]

    def reserved_ids(self) -> list[int]:
        return list(self._reserved_ids.values())

    def is_ordinary(self, number: int) -> bool:
        return number < len(self._processor) and not self._processor.is_control(number)

    def save(self, folder: Path) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, _MODEL_FILE).write_bytes(self.serialized())
        Path(folder, _OPTIONS_FILE).write_text(json.dumps(self._saved_options()))

    @classmethod
    def load(cls, folder: Path) -> Self:
        options = json.loads(Path(folder, _OPTIONS_FILE).read_bytes())
        # The folder may be a stranger's, so it must not set an option that names a file.
        kept = {name: options[name] for name in ("bos_id", "eos", "reserved") if name in options}
        return cls(proto=read_model(Path(folder, _MODEL_FILE)), **kept)

    def _extra_tokens(self) -> dict[str, int]:
        """Special tokens that have an id and are not in the model's file."""
        return {}

    def _find(self, piece: str) -> int | None:
        number: int = self._processor.piece_to_id(piece)
        is_piece = self._processor.id_to_piece(number) == piece
        return number if is_piece else self._extra_tokens().get(piece)

    def _encode(self, text: str) -> list[int]:
        try:
            ids: list[int] = self._processor.encode(text)
        except (TypeError, RuntimeError):
            rc.Texts.of([text]).refuse_surrogates()
            raise
        return ids

    def _encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        return rc.Ragged.from_rows(self._processor.encode(list(texts), num_threads=1))

    def _decode(self, ids: list[int]) -> str:
        return str(self._processor.decode(ids))

    def _saved_options(self) -> dict[str, object]:
        return {"bos_id": self.bos_id, "reserved": self.reserved}

    def _check_bos_id(self) -> None:
        if self.bos_id is not None and not 0 <= self.bos_id < self.vocab_size:
            raise rc.ConfigError(
                f"The option bos_id must be an id from 0 to {self.vocab_size - 1}, "
                f"not {self.bos_id}."
            )

    def _token(self, number: int) -> str:
        model = self._processor
        piece: str = model.id_to_piece(number)
        if model.is_control(number) or model.is_unknown(number) or model.is_byte(number):
            return piece
        if piece in self._reserved_ids:
            return piece
        if piece.startswith(_WORD_START):
            return piece[1:] or piece
        return f"##{piece}"

    @functools.cached_property
    def _controls(self) -> dict[str, int]:
        is_control = self._processor.is_control(list(range(len(self._processor))))
        numbers = itertools.compress(itertools.count(), is_control)
        return {self._processor.id_to_piece(n): n for n in numbers} | self._extra_tokens()

    @functools.cached_property
    def _special_tokens(self) -> dict[str, int]:
        """The model may hold its EOS and a mask as pieces that it finds in any text."""
        names = ["<mask>", "[MASK]", self._processor.id_to_piece(self.specials.eos or 0)]
        found = {name: number for name in names if (number := self._find(name)) is not None}
        return found | self._controls

    @functools.cached_property
    def _reserved_ids(self) -> dict[str, int]:
        return ids_of(self.reserved, self._find, "the model")

    @functools.cached_property
    def _cut_out(self) -> Reserved:
        """The reserved strings that the library would not find by itself."""
        pieces = self._model.pieces if self.reserved else []
        # It looks for them after it has replaced each space.
        found = {
            text for text, _, kind in pieces if kind == _model_file.USER_DEFINED and " " not in text
        }
        return Reserved({text: n for text, n in self._reserved_ids.items() if text not in found})

    @functools.cached_property
    def _cache(self) -> PieceCache:
        return PieceCache(self._encode_batch, lambda: self._model)

    @functools.cached_property
    def _model(self) -> _model_file.Model:
        return _model_file.parse(self.serialized())

    @functools.cached_property
    def _processor(self) -> Any:
        return _open(self.serialized())


def read_model(path: Path) -> bytes:
    try:
        proto = path.read_bytes()
        _open(proto)
    except OSError as error:
        raise rc.DataError(f"Cannot read the model {path}: {error.strerror}.") from error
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
