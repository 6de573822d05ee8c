"""The encoder `word`."""

import collections
import functools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import attrs

import registry_core as rc
from registry_plugins.encoders._vocabulary_files import (
    not_learned,
    one_of,
    read_entries,
    write_entries,
)

_WORDS_FILE, _SPECIALS_FILE = "words.txt", "specials.json"
_PAD, _EOS, _UNK = "<pad>", "<EOS>", "<UNK>"


class _WordList(NamedTuple):
    words: tuple[str, ...]
    specials: rc.Specials


@attrs.frozen
class Word(rc.Encoder):
    """One id for each word of `str.split()`; a word outside the vocabulary is unknown.

    `vocab` is a file with one word a line, whose ids are its line numbers from 0; a line equal to
    `skip` takes no id. Its EOS is <EOS> or </S>, and its unknown word <UNK>, in any letter case,
    unless `eos` and `unk` name others; one that it lacks is added at its end. <pad> and <S>, if
    there, are pad and BOS. Without `vocab`, the words seen `min_count` times (default 1) or the
    commonest `size` entries are learned, after <pad>, <EOS> and <UNK>.
    """

    vocab: Path | None = None
    min_count: int | None = None
    size: int | None = None
    eos: str | None = None
    unk: str | None = None
    skip: str | None = None
    _list: _WordList | None = attrs.field(default=None, kw_only=True, repr=False, alias="word_list")

    def __attrs_post_init__(self) -> None:
        one_of("word", vocab=self.vocab, min_count=self.min_count, size=self.size)
        if self.size is not None:
            rc.check_integer("size, which counts <pad>, <EOS> and <UNK>,", self.size, 3)
        for name, word in (("eos", self.eos), ("unk", self.unk)):
            if word is not None and word.split() != [word]:
                raise rc.ConfigError(f"The option {name} must be one word, not {word!r}.")
        if self.eos is not None and self.eos == self.unk:
            raise rc.ConfigError("The options eos and unk must be different words.")
        if self.vocab is not None:
            object.__setattr__(self, "_list", self._read(self.vocab))

    @property
    def needs_fit(self) -> bool:
        return self._list is None

    @property
    def vocab_size(self) -> int:
        return len(self.tokens())

    @property
    def specials(self) -> rc.Specials:
        return self._learned().specials

    def tokens(self) -> tuple[str, ...]:
        return self._learned().words

    def encode(self, text: str) -> list[int]:
        ids, unknown = self._ids, self.specials.unk or 0
        return [ids.get(word, unknown) for word in text.split()]

    def encode_batch(self, texts: Sequence[str]) -> rc.Ragged:
        texts = rc.Texts.of(texts)
        words = rc.find_words(texts)
        return rc.Ragged(
            self._table.find(texts, words, missing=self.specials.unk or 0), words.offsets
        )

    def decode(self, ids: Sequence[int]) -> str:
        words = self.tokens()
        return " ".join([words[number] for number in self.check_ids(ids)])

    def fit(self, blocks: Iterable[rc.Block]) -> Self:
        if not self.needs_fit:
            return self
        counts: collections.Counter[str] = collections.Counter()
        for block in blocks:
            for column in block.values():
                counts.update(" ".join(column).split())
        reserved = (_PAD, self.eos or _EOS, self.unk or _UNK)
        least = self.min_count or 1
        common = [word for word, count in counts.items() if count >= least and word not in reserved]
        common.sort(key=lambda word: (-counts[word], word))
        words = (*reserved, *common)[: self.size]
        return attrs.evolve(self, word_list=_WordList(words, rc.Specials(pad=0, eos=1, unk=2)))

    def save(self, folder: Path) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        write_entries(Path(folder, _WORDS_FILE), self.tokens(), "{}", str.strip)
        Path(folder, _SPECIALS_FILE).write_text(json.dumps(self.specials._asdict()))

    @classmethod
    def load(cls, folder: Path) -> Self:
        specials = rc.Specials(**json.loads(Path(folder, _SPECIALS_FILE).read_bytes()))
        words = read_entries(Path(folder, _WORDS_FILE), str.strip)
        return cls(word_list=_WordList(words, specials))

    def _learned(self) -> _WordList:
        if self._list is None:
            raise not_learned("word")
        return self._list

    def _read(self, path: Path) -> _WordList:
        words = [word for word in read_entries(path, str.strip) if word != self.skip]
        while words and not words[-1]:  # Blank lines at the end move no other word's id.
            words.pop()
        if not words:
            raise rc.DataError(f"The vocabulary {path} is empty.")
        if all(len(word.split()) != 1 for word in words):
            raise rc.DataError(
                f"Every line of {path} holds several words, as in {words[0]!r}, so none could ever "
                "match. Keep one word a line, without counts."
            )
        marks = [word for word in words if word.startswith("<")]
        eos = self.eos or _first_of(marks, _EOS, "</S>") or _EOS
        unk = self.unk or _first_of(marks, _UNK) or _UNK
        words += [word for word in (eos, unk) if word not in words]
        ids = {word: number for number, word in enumerate(words)}
        pad, bos = (ids.get(_first_of(marks, name) or " ") for name in (_PAD, "<S>"))
        return _WordList(tuple(words), rc.Specials(pad, ids[eos], bos, ids[unk]))

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.tokens())}

    @functools.cached_property
    def _table(self) -> rc.SpanTable:
        return rc.SpanTable(self._ids)


def _first_of(marks: list[str], *names: str) -> str | None:
    """The first of `names` that is among `marks`: spelt just so, or else in any letter case."""
    for name in names:
        if name in marks:
            return name
        for mark in marks:
            if mark.lower() == name.lower():
                return mark
    return None


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"word": Word}
