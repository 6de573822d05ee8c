"""The encoder `word`."""

import functools
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.encoders import _vocabulary_files as files
from registry_plugins.encoders._file_kinds import require_kind
from registry_plugins.encoders._reserved import ReservingEncoder, between, checked

_WORDS_FILE, _SPECIALS_FILE, _RESERVED_FILE = "words.txt", "specials.json", "reserved.json"
_PAD, _EOS, _UNK = "<pad>", "<EOS>", "<UNK>"


class _WordList(NamedTuple):
    words: tuple[str, ...]
    specials: rc.Specials


@attrs.frozen
class Word(ReservingEncoder):
    """One id for each word of `str.split()`; a word outside the vocabulary is unknown.

    `vocab` is a file with one word a line, whose ids are its line numbers from 0; a line equal to
    `skip` takes no id. Its EOS is <EOS> or </S>, and its unknown word <UNK>, in any letter case,
    unless `eos` and `unk` name others; one that it lacks is added at its end. <pad> and <S>, if
    there, are pad and BOS. Without `vocab`, the words seen `min_count` times in train (default 1)
    or the commonest `size` entries are learned, after <pad>, <EOS>, <UNK> and the strings in
    `reserved`, which are always one id.
    """

    vocab: Path | None = None
    min_count: int | None = None
    size: int | None = None
    eos: str | None = None
    unk: str | None = None
    skip: str | None = None
    reserved: tuple[str, ...] | None = attrs.field(default=None, kw_only=True, converter=checked)
    _list: _WordList | None = attrs.field(default=None, kw_only=True, repr=False, alias="word_list")

    def __attrs_post_init__(self) -> None:
        files.one_of("word", vocab=self.vocab, min_count=self.min_count, size=self.size)
        if self.size is not None:
            least = len({_PAD, self.eos or _EOS, self.unk or _UNK, *(self.reserved or ())})
            rc.check_integer("size, which counts special and reserved words,", self.size, least)
        for name, word in (("eos", self.eos), ("unk", self.unk)):
            if word is not None and word.split() != [word]:
                raise rc.ConfigError(f"The option {name} must be one word, not {rc.quote(word)}.")
        if self.eos is not None and self.eos == self.unk:
            raise rc.ConfigError("The options eos and unk must be different words.")
        if self.vocab is not None:
            object.__setattr__(self, "_list", self._read(self.vocab))
        if not self.needs_fit:
            self.reserved_ids()

    @property
    def learns_from_all_of_train(self) -> bool:
        # A sample finds the commonest words, but not every word.
        return self.size is None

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

    def markup(self) -> list[str]:
        return []  # <EOS> is looked up like any word.

    def fit(self, blocks: Iterable[rc.Block]) -> Self:
        if not self.needs_fit:
            return self
        reserved = self.reserved or ()
        counts = _count_words(between(reserved, blocks))
        ranked = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
        # A corpus such as WikiText marks unknown words itself, and they must count as unknown.
        unknown = [self.unk] if self.unk else [w for w in (*reserved, *ranked) if w.upper() == _UNK]
        first = [_PAD, self.eos or _EOS, unknown[0] if unknown else _UNK]
        first += [string for string in reserved if string not in first]
        taken = {*first, *unknown}
        rest = [word for word in ranked if word not in taken]
        if self.min_count:
            rest = [word for word in rest if counts[word] >= self.min_count]
        words = (*first, *rest)[: self.size]
        return attrs.evolve(self, word_list=_WordList(words, rc.Specials(pad=0, eos=1, unk=2)))

    def save(self, folder: Path) -> None:
        words = files.as_lines(self.tokens(), "{}", str.strip)
        specials = self.specials._asdict()
        contents = {_WORDS_FILE: words, _SPECIALS_FILE: specials, _RESERVED_FILE: self.reserved}
        files.write_files(folder, contents)

    @classmethod
    def load(cls, folder: Path) -> Self:
        specials = rc.Specials(**files.read_if_there(folder, _SPECIALS_FILE))
        words = _WordList(files.read_entries(Path(folder, _WORDS_FILE), str.strip), specials)
        return cls(word_list=words, reserved=files.read_if_there(folder, _RESERVED_FILE))

    def _find(self, string: str) -> int | None:
        return self._ids.get(string)

    @property
    def _markers(self) -> dict[str, int]:
        return {self.tokens()[number]: number for number in self.specials[:3] if number is not None}

    def _encode(self, text: str) -> list[int]:
        ids, unknown = self._ids, self.specials.unk or 0
        return [ids.get(word, unknown) for word in text.split()]

    def _encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        words = rc.find_words(texts)
        ids = self._table.find(texts, words, missing=self.specials.unk or 0)
        return rc.Ragged(ids, words.offsets)

    def _decode(self, ids: list[int]) -> str:
        words = self.tokens()
        return " ".join([words[number] for number in ids])

    def _learned(self) -> _WordList:
        if self._list is None:
            raise files.not_learned("word")
        return self._list

    def _read(self, path: Path) -> _WordList:
        require_kind(path, "word")
        words = rc.io.read_word_list(path, self.skip)
        marks = [word for word in words if word.startswith("<")]
        eos = self.eos or _first_of(marks, _EOS, "</S>") or _EOS
        unk = self.unk or _first_of(marks, _UNK) or _UNK
        words += [word for word in (eos, unk) if word not in words]
        ids: dict[str | None, int] = dict(zip(words, itertools.count()))
        pad, bos = ids.get(_first_of(marks, _PAD)), ids.get(_first_of(marks, "<S>"))
        return _WordList(tuple(words), rc.Specials(pad, ids[eos], bos, ids[unk]))

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return dict(zip(self.tokens(), itertools.count()))

    @functools.cached_property
    def _table(self) -> rc.SpanTable:
        return rc.SpanTable(self._ids)


def _count_words(columns: Iterable[rc.Texts]) -> dict[str, int]:
    table, counts = rc.SpanTable(), np.zeros(0, np.int64)
    words: list[str] = []

    def number(new: rc.Texts) -> range:
        words.extend(new)
        return range(len(words) - len(new), len(words))

    for texts in columns:
        numbers = table.find_or_add(texts, rc.find_words(texts), number)
        if len(words) > len(counts):
            counts = np.pad(counts, (0, len(words)))
        np.add.at(counts, numbers, 1)
    return dict(zip(words, counts.tolist(), strict=False))


def _first_of(marks: list[str], *names: str) -> str | None:
    """The first of `names` that is among `marks`: spelt just so, or else in any letter case."""
    for name in names:
        if found := [mark for mark in marks if mark.lower() == name.lower()]:
            return name if name in found else found[0]
    return None


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"word": Word}
