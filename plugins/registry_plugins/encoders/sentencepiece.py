"""The encoder `sentencepiece`."""

import functools
import itertools
import logging
import pickle
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

import attrs

import registry_core as rc
from registry_plugins.encoders._piece_model import PieceModel, read_model
from registry_plugins.encoders._vocabulary_files import not_learned

log = logging.getLogger(__name__)

_DEFAULT_SIZE = 8000
_LARGEST_SIZE = 1_000_000
_LEARNING_OPTIONS = ("size", "algorithm", "character_coverage", "byte_fallback")
_FIXED_SETTINGS = {
    "num_threads": 4,  # The result depends on it.
    "pad_id": 0,
    "eos_id": 1,
    "unk_id": 2,
    "bos_id": 3,
    "hard_vocab_limit": False,
    "minloglevel": 2,
}
_SPECIAL_PIECES = ("<pad>", "</s>", "<unk>", "<s>")
# The default rules turn line breaks and tabs into spaces, and a run of spaces into one.
_KEEPING_LAYOUT = {
    "normalization_rule_name": "nfkc",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
}
# The trainer skips a sentence over 4,192 bytes, and a character takes up to four.
_SENTENCE = re.compile(r".{1,1000}(?!\S)|.{1,1000}", re.DOTALL)
# The library's trainer cannot be interrupted, so it runs in a process that can be killed. Given no
# file names, it records none in the model.
_TRAINER = """
import os, pickle, sys, registry_core, sentencepiece
registry_core.end_with_parent(os.getppid())
sentences, settings = pickle.load(sys.stdin.buffer)
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(sentences), model_writer=sys.stdout.buffer, **settings
)
"""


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
        super().__attrs_post_init__()
        if not self.needs_fit:
            self._eos_id()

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
        proto = _learn(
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


def _learn(blocks: Iterable[rc.Block], reserved: Iterable[str], **settings: object) -> bytes:
    """The model's file, which has the same bytes on every run."""
    texts = [rc.Texts.of(column).refuse_surrogates() for b in blocks for column in b.values()]
    rows = itertools.chain.from_iterable(texts)
    sentences = [each for row in rows for each in _SENTENCE.findall(row) if each.strip()]
    if not sentences:
        raise rc.DataError("There is no text to learn a SentencePiece model from: all is blank.")
    symbols = [string for string in reserved if string not in _SPECIAL_PIECES]
    layout = [each for each in "\n\t\r" if any(each.encode() in t.buffer for t in texts)]
    if "\n" in layout or "\t" in layout:
        settings |= _KEEPING_LAYOUT
        symbols += ["\n", "\t", *layout]  # Or the trainer may leave them out.
    if symbols:
        settings["user_defined_symbols"] = list(dict.fromkeys(symbols))
    request = pickle.dumps((sentences, _FIXED_SETTINGS | settings))
    command = [sys.executable, "-P", "-c", _TRAINER]
    trainer = subprocess.run(command, input=request, capture_output=True, check=False)
    if trainer.returncode:
        raise _failure(trainer.stderr.decode(errors="replace"))
    return trainer.stdout


def _failure(messages: str) -> rc.Error:
    if too_small := re.search(r"smaller than required_chars\. (\d+) vs (\d+)", messages):
        return rc.ConfigError(
            f"A SentencePiece model of this text needs {too_small[2]} pieces for its characters "
            f"and special ids alone, and size is {too_small[1]}. Raise size, or lower "
            "character_coverage."
        )
    cause = messages.strip().rpartition("\n")[2] or "it was killed, perhaps for lack of memory"
    return rc.DataError(f"SentencePiece could not learn a model from this text: {cause}")


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"sentencepiece": SentencePiece}
