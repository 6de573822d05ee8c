"""Learn the vocabulary that Tensor2Tensor's SubwordTextEncoder learns from the same counts."""

import logging
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from registry_plugins.encoders.subword.definition import ESCAPE_CHARACTERS, escape
from registry_plugins.encoders.subword.substrings import Ints, Substrings

log = logging.getLogger(__name__)

SPECIAL = ("<pad>", "<EOS>")
_ROUNDS = 4
_LONGEST_ENTRY = 199
_LONGEST_TOKEN = 1000
# Learning takes about 160 bytes for each character of the distinct tokens.
_MOST_CHARACTERS = 5_000_000


class _KeptNodes(NamedTuple):
    kept: npt.NDArray[np.bool_]
    tallies: Ints


class Learner:
    def __init__(self, counts: Mapping[str, int], reserved: Sequence[str] = ()) -> None:
        reserved = list(dict.fromkeys([*SPECIAL, *reserved]))
        seen = set("".join([*counts, *reserved])) | ESCAPE_CHARACTERS
        # A vocabulary file cannot hold these, so they are escaped like unknown characters.
        self._characters = sorted(c for c in seen - {"\n", "\r"} if not "\ud800" <= c <= "\udfff")
        alphabet = frozenset(self._characters)
        tokens = [token for token in counts if len(token) <= _LONGEST_TOKEN]
        escaped = [escape(token, alphabet) for token in tokens]
        if sum(map(len, escaped)) > _MOST_CHARACTERS:
            tokens, escaped = _commonest(counts, dict(zip(tokens, escaped, strict=True)))
        self._tree = Substrings(escaped, self._characters, _LONGEST_ENTRY)
        self._counts = np.array([counts[token] for token in tokens], np.int64)
        self._reserved = [escape(token, alphabet) for token in reserved]
        self._parents = [self._tree.parent[level] for level in self._tree.levels]
        # In the first round every character is a segment, whatever the minimum count.
        self._first_tallies = np.zeros(len(self._tree.parent), np.int64)
        weights = np.repeat(self._counts, np.diff(self._tree.offsets))
        np.add.at(self._first_tallies, self._tree.leaf, weights)

    def with_min_count(self, min_count: int) -> list[str]:
        return self._entries(self._build(max(1, min_count)))

    def with_size(self, target: int) -> list[str]:
        """The vocabulary nearest to `target` that a bisection over the minimum count meets."""
        low, high = 1, 1000
        best: tuple[int, _KeptNodes] | None = None
        while True:
            middle = (low + high) // 2
            selection = self._build(max(1, middle))
            size = len(self._reserved) + len(self._characters) + int(selection.kept.sum())
            miss = abs(size - target)
            if best is None or miss < best[0]:
                best = miss, selection
            if 100 * miss < target or low >= high or middle < 2:
                return self._entries(best[1])
            low, high = (middle + 1, high) if size > target else (low, middle - 1)

    def _build(self, min_count: int) -> _KeptNodes:
        selection = self._select(self._first_tallies.copy(), min_count)
        for _ in range(_ROUNDS - 1):
            selection = self._select(self._tally(selection.kept), min_count)
        return selection

    def _tally(self, kept: npt.NDArray[np.bool_]) -> Ints:
        """Segment every token, and add its count to the longest node at each segment's start."""
        tree = self._tree
        longest_entry = np.where(kept, tree.length, 1)
        for level, parents in zip(tree.levels[::-1], self._parents[::-1], strict=True):
            longest_entry[level] = np.maximum(longest_entry[level], longest_entry[parents])
        tallies = np.zeros(len(kept), np.int64)
        places, ends, counts = tree.offsets[:-1], tree.offsets[1:], self._counts
        while len(places):
            leaves = tree.leaf[places]
            np.add.at(tallies, leaves, counts)
            places = places + longest_entry[leaves]
            going = np.flatnonzero(places < ends)
            places, ends, counts = places[going], ends[going], counts[going]
        return tallies

    def _select(self, tallies: Ints, min_count: int) -> _KeptNodes:
        """Longest first, keep each string that is frequent enough; else pass its tally up."""
        kept = np.zeros(len(tallies), np.bool_)
        for level, parents in zip(self._tree.levels, self._parents, strict=True):
            own = tallies[level]
            # The end marker alone is a suffix, and is already among the characters.
            kept[level] = keep = (own >= min_count) & (self._tree.length[level[:1]] > 1)
            np.add.at(tallies, parents, np.where(keep, 0, own))
        return _KeptNodes(kept, tallies)

    def _entries(self, selection: _KeptNodes) -> list[str]:
        nodes = np.flatnonzero(selection.kept).tolist()
        strings = [*self._characters, *map(self._tree.string, nodes)]
        tallies = selection.tallies[[*range(len(self._characters)), *nodes]].tolist()
        ranked = sorted(zip(tallies, strings, strict=True), reverse=True)
        return [*self._reserved, *(string for _, string in ranked)]


def _commonest(counts: Mapping[str, int], escaped: dict[str, str]) -> tuple[list[str], list[str]]:
    # Ties go by a hash, so that the rare tokens kept are not just the first in the alphabet.
    ranked = sorted(escaped, key=lambda t: (-counts[t], zlib.crc32(escaped[t].encode()), t))
    sizes = np.cumsum([len(escaped[token]) for token in ranked])
    kept = ranked[: sizes.searchsorted(_MOST_CHARACTERS, "right")]
    log.warning(
        "Learning from the commonest %s of %s distinct tokens, to bound the memory it takes.",
        f"{len(kept):,}",
        f"{len(ranked):,}",
    )
    return kept, [escaped[token] for token in kept]
