"""The encoder `subword`."""

import collections
import functools
import itertools
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import attrs

import registry_core as rc
from registry_plugins.encoders import _vocabulary_files as files
from registry_plugins.encoders._file_kinds import require_kind
from registry_plugins.encoders._reserved import ReservingEncoder, between, checked
from registry_plugins.encoders.subword import definition
from registry_plugins.encoders.subword.joining import Joiner
from registry_plugins.encoders.subword.learning import SPECIAL, Learner
from registry_plugins.encoders.subword.numbered import ByNumber
from registry_plugins.encoders.subword.segmenting import Segmenter, find_tokens

log = logging.getLogger(__name__)

_FILE, _RESERVED_FILE = "vocab.subwords", "reserved.json"
_DEFAULT_MIN_COUNT = 5
_FEWEST_JOINED = 2**12  # Fewer ids would not pay for the tables.


@attrs.frozen
class Subword(ReservingEncoder):
    """Tensor2Tensor's SubwordTextEncoder: the same ids, vocabulary files and learning.

    `vocab` is a vocabulary file. Without it, one is learned: of the pieces seen `min_count` times
    (default 5), or of about `size` entries. Any text decodes back exactly. Id 0 is pad, 1 is EOS.
    Each string in `reserved` is always one id: a learned vocabulary adds it, a file must have it.
    """

    vocab: Path | None = None
    min_count: int | None = None
    size: int | None = None
    reserved: tuple[str, ...] | None = attrs.field(default=None, kw_only=True, converter=checked)
    _entries: tuple[str, ...] | None = attrs.field(default=None, kw_only=True, repr=False)

    specials = rc.Specials(pad=0, eos=1)

    def __attrs_post_init__(self) -> None:
        files.one_of("subword", vocab=self.vocab, min_count=self.min_count, size=self.size)
        if self.size is not None:
            rc.check_integer("size", self.size, 1)
        if self.vocab is not None:
            require_kind(self.vocab, "subword")
            object.__setattr__(self, "_entries", files.read_entries(self.vocab, _unquote))
        if self.reserved and not self.needs_fit:
            self.reserved_ids()

    @property
    def needs_fit(self) -> bool:
        return self._entries is None

    @property
    def entries(self) -> tuple[str, ...]:
        """The escaped piece of text that each id stands for."""
        if self._entries is None:
            raise files.not_learned("subword")
        return self._entries

    @property
    def vocab_size(self) -> int:
        return len(self.entries)

    def tokens(self) -> list[str]:
        """An entry that ends a token is spelt as text; one that does not keeps a trailing @@."""
        return [
            definition.unescape(entry[:-1]) if entry.endswith("_") else f"{entry}@@"
            for entry in self.entries
        ]

    def fit(self, blocks: Iterable[rc.Block]) -> Self:
        if not self.needs_fit:
            return self
        counts: collections.Counter[str] = collections.Counter()
        for texts in between(self.reserved, blocks):
            counts.update(find_tokens(texts).strings(texts))
        learner = Learner(counts, self.reserved or ())
        if self.size is not None:
            entries = learner.with_size(self.size)
            if abs(len(entries) - self.size) > self.size / 10:
                log.warning(
                    "The nearest size to %d that this text gives is %d.", self.size, len(entries)
                )
        else:
            min_count = _DEFAULT_MIN_COUNT if self.min_count is None else self.min_count
            entries = learner.with_min_count(min_count)
        return attrs.evolve(self, entries=tuple(entries))

    def save(self, folder: Path) -> None:
        lines = files.as_lines(self.entries, "'{}'", _unquote)
        files.write_files(folder, {_FILE: lines, _RESERVED_FILE: self.reserved})

    @classmethod
    def load(cls, folder: Path) -> Self:
        entries = files.read_entries(Path(folder, _FILE), _unquote)
        return cls(entries=entries, reserved=files.read_if_there(folder, _RESERVED_FILE))

    @property
    def _markers(self) -> dict[str, int]:
        return dict(zip(SPECIAL, itertools.count()))

    def _encode(self, text: str) -> list[int]:
        return self._vocabulary.encode(text)

    def _encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        if isinstance(texts, rc.NumberedWords):
            return self._by_number.encode(texts)
        return self._cache.encode_batch(texts)

    def _decode(self, ids: list[int]) -> str:
        if not self.reserved:
            return self._vocabulary.decode(ids)
        # In runs, so that no space is put between a reserved string and a word.
        spelt = {number: string for string, number in self._reserved_ids.items()}
        return "".join(
            "".join(spelt[n] for n in run) if is_reserved else self._vocabulary.decode(run)
            for is_reserved, run in itertools.groupby(ids, spelt.__contains__)
        )

    def _decode_rows(self, rows: rc.Ragged) -> list[str]:
        if len(rows.values) < _FEWEST_JOINED:
            return super()._decode_rows(rows)
        texts, left_out = self._joiner.decode(rows)
        for row in left_out:
            texts[row] = self._decode(rows[row].tolist())
        return texts

    def _find(self, string: str) -> int | None:
        if string in SPECIAL:
            return self._markers[string]
        entry = definition.escape(string, self._vocabulary.alphabet)
        return self.entries.index(entry) if entry in self.entries else None

    @functools.cached_property
    def _vocabulary(self) -> definition.SubwordVocabulary:
        return definition.SubwordVocabulary(self.entries)

    @functools.cached_property
    def _cache(self) -> rc.WordCache:
        return rc.WordCache(Segmenter(self._vocabulary).encode, split=find_tokens)

    @functools.cached_property
    def _joiner(self) -> Joiner:
        return Joiner(self.entries, self.reserved_ids())

    @functools.cached_property
    def _by_number(self) -> ByNumber:
        return ByNumber(self._cache.encode_batch, self.vocab_size)


def _unquote(line: str) -> str:
    line = line.rstrip()
    return line[1:-1] if line and line[0] == line[-1] and line[0] in "'\"" else line


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"subword": Subword}
