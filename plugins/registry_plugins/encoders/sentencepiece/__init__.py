"""The encoder `sentencepiece`."""

import functools
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

import attrs

import registry_core as rc
from registry_plugins.encoders._piece_model import PieceModel, read_model
from registry_plugins.encoders._vocabulary_files import not_learned
from registry_plugins.encoders.sentencepiece.learning import learn

log = logging.getLogger(__name__)

_DEFAULT_SIZE = 8000
_LARGEST_SIZE = 1_000_000
_LEARNING_OPTIONS = ("size", "algorithm", "character_coverage", "byte_fallback")


@attrs.frozen
class SentencePiece(PieceModel):
    """A SentencePiece model, from a file or learned.

    `model` is a .model file. `bos_id` sets the BOS, and `eos` names the piece that is EOS, for a
    model that marks none. Without `model`, one is learned, with pad 0, EOS 1, unknown 2 and BOS 3:
    `size` pieces (default 8,000; fewer if the text is small) by `algorithm`. Characters outside
    the commonest share `character_coverage` of the text are unknown, unless `byte_fallback`
    spells them as bytes. Line breaks and tabs are kept if the text has any. Each string in
    `reserved` is always one id: a learned model adds it, and a given one must have it.
    """

    model: Path | None = None
    size: int | None = None
    algorithm: Literal["unigram", "bpe"] = "unigram"
    character_coverage: float = 1.0
    byte_fallback: bool = False
    eos: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.model is not None:
            self._refuse_learning_options()
            object.__setattr__(self, "_proto", read_model(Path(self.model)))
        if self.size is not None:
            rc.check_integer("size", self.size, 5, _LARGEST_SIZE)
        if not 0.98 <= self.character_coverage <= 1:
            raise rc.ConfigError(
                f"character_coverage must be from 0.98 to 1, not {self.character_coverage}."
            )
        if not self.needs_fit:
            self._check_bos_id()
            self._eos_id()
            self.reserved_ids()

    @property
    def needs_fit(self) -> bool:
        return self._proto is None

    @property
    def vocab_size(self) -> int:
        return len(self._processor)

    @functools.cached_property
    def specials(self) -> rc.Specials:
        model = self._processor
        bos = model.bos_id() if self.bos_id is None else self.bos_id
        ids = (model.pad_id(), self._eos_id(), bos, model.unk_id())
        return rc.Specials(*(None if number < 0 else number for number in ids))

    def serialized(self) -> bytes:
        if self._proto is None:
            raise not_learned("sentencepiece", "model")
        return self._proto

    def fit(self, blocks: Iterable[rc.Block]) -> Self:
        if not self.needs_fit:
            return self
        size = self.size or _DEFAULT_SIZE
        proto = learn(
            blocks,
            self.reserved or (),
            vocab_size=size,
            model_type=self.algorithm,
            character_coverage=self.character_coverage,
            byte_fallback=self.byte_fallback,
        )
        fitted = attrs.evolve(self, proto=proto)
        if fitted.vocab_size < size:
            log.warning("The text yields only %d of the %d pieces", fitted.vocab_size, size)
        return fitted

    def _saved_options(self) -> dict[str, object]:
        return super()._saved_options() | {"eos": self.eos}

    def _eos_id(self) -> int:
        if self.eos is None:
            return int(self._processor.eos_id())
        if (number := self._find(self.eos)) is None:
            raise rc.ConfigError(
                f"The option eos must be a piece of the model, not {rc.quote(self.eos)}."
            )
        return number

    def _refuse_learning_options(self) -> None:
        for field in attrs.fields(SentencePiece):
            if field.name in _LEARNING_OPTIONS and getattr(self, field.name) != field.default:
                raise rc.ConfigError(
                    f"The option {field.name} is for learning a model, and cannot change the one "
                    "that `model` names. Give one or the other."
                )


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"sentencepiece": SentencePiece}
