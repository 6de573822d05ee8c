"""Group the equal keys of any number of rows, on disk.

Workers sort each part's keys into runs. Each range of keys is then merged by itself, so no process
holds more than about `RUN_KEYS` of them. Every row is linked to the first that has the same key.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Flags, Ints, Offsets, offsets_of
from registry_core.kernels.row_hashes import Hashes, sort_hashes
from registry_core.rows.blocks import Block, size_of
from registry_core.rows.workplace import Array, SurveyResults

RUN_KEYS = 2**20

KeysOf = Callable[[Block], tuple[Ints, Hashes]]


class Marks(NamedTuple):
    """A bit for each row of a part."""

    bits: npt.NDArray[np.uint8]

    def of(self, block: Block, first_row: int) -> Flags:
        """Whether each row of the block is marked."""
        rows = first_row + np.arange(size_of(block))
        return np.asarray(self.bits[rows >> 3] >> (rows & 7) & 1, np.bool_)


def sorted_runs(keys_of: KeysOf, blocks: Iterator[Block]) -> Iterator[Array]:
    """The two arrays of `_grouped` for each run, and last the numbers of rows and of keys."""
    held: list[Array] = []
    rows = distinct = waiting = 0
    for block in itertools.chain(blocks, [None]):
        if block:
            owners, keys = keys_of(block)
            held.append(np.vstack([keys.T, (owners + rows).astype(np.uint64)]))
            rows += size_of(block)
            waiting += len(keys)
        if waiting and (not block or waiting >= RUN_KEYS):
            run = np.hstack(held)
            held, waiting = [], 0
            firsts, links = _grouped(run)
            distinct += firsts.shape[1]
            yield from (firsts, links)
    yield np.array([rows, distinct])


def later_rows(
    scans: Sequence[SurveyResults],
    map_items: Callable[[Any, Sequence[Any]], list[SurveyResults]],
    joining: bool,
) -> list[Marks]:
    """For each part's scan by `sorted_runs`, the rows that are not the first of their group.

    With `joining`, groups that share a row are one.
    """
    sizes, keys = np.array([scan.load(-1) for scan in scans], np.int64).reshape(-1, 2).T
    starts = offsets_of(sizes)
    count = -(-int(keys.sum()) // RUN_KEYS)
    ranges = [(2**64 * n // count, 2**64 * (n + 1) // count - 1) for n in range(count)]
    merged = map_items(functools.partial(_links_between, scans, starts), ranges)
    pairs = zip(scans, starts, strict=False)
    within = (scan.load(n) + start for scan, start in pairs for n in range(1, scan.size, 2))
    links = itertools.chain(within, (each.load() for each in merged))
    bits = np.zeros(starts[-1] // 8 + 1, np.uint8)
    for rows in _joined(links, int(starts[-1])) if joining else (later for later, _ in links):
        np.bitwise_or.at(bits, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
    return [_cut(bits, *bounds) for bounds in itertools.pairwise(starts.tolist())]


def _grouped(keyed: Array) -> tuple[Array, Array]:
    """Of columns (key, key, row): each key's first, sorted; and links (later row, first row)."""
    order, is_first = sort_hashes(keyed[:2].T)
    firsts = keyed[:, order[is_first]]
    links = np.vstack([keyed[2], keyed[2]]).view(np.int64)
    links[1, order] = firsts[2, np.cumsum(is_first) - 1]
    # A copy has all the keys of its original, and one link says as much as all of them.
    is_new = np.diff(links, prepend=-1).any(axis=0)
    return firsts, links[:, is_new & (links[0] != links[1])]


def _links_between(
    scans: Sequence[SurveyResults], starts: Offsets, bounds: tuple[int, int]
) -> Iterator[Array]:
    least, most = np.array(bounds, np.uint64)
    pieces = []
    for scan, start in zip(scans, starts.astype(np.uint64), strict=False):
        for run in map(scan.load, range(0, scan.size - 1, 2)):
            inside = slice(run[0].searchsorted(least), run[0].searchsorted(most, "right"))
            pieces.append(np.array(run[:, inside]))
            pieces[-1][2] += start
    yield _grouped(np.hstack(pieces))[1]


def _joined(links: Iterable[Array], total: int) -> Iterator[Ints]:
    """The rows that are joined to an earlier row by a chain of links, found by union-find."""
    parents = np.arange(total, dtype=np.int32 if total < 2**31 else np.int64)
    for pairs in links:
        while pairs.size:
            pairs = np.sort(_roots(parents, pairs), axis=0)
            pairs = pairs[:, pairs[0] != pairs[1]]
            np.minimum.at(parents, pairs[1], pairs[0])
            yield pairs[1]


def _roots(parents: Array, rows: Array) -> Array:
    roots: Array = parents[rows]
    while (parents[roots] != roots).any():
        parents[roots] = parents[parents[roots]]  # This halves the paths that are walked.
        roots = parents[roots]
    parents[rows] = roots
    return roots


def _cut(bits: Array, start: int, stop: int) -> Marks:
    marks = np.unpackbits(bits[start >> 3 : (stop >> 3) + 1], bitorder="little")
    return Marks(np.packbits(marks[start & 7 :][: stop - start], bitorder="little"))
