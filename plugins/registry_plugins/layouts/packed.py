"""The layout `packed`. Saved states depend on its order, so that must never change."""

import bisect
from collections.abc import Iterator

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.layouts._options import a_count, a_length


@attrs.frozen
class Packed(rc.Layout):
    """Several whole examples in each row of `length`, and `batch_size` rows in a batch.

    Every epoch puts the same lengths together, but other examples.
    """

    length: int = attrs.field(validator=a_length)
    batch_size: int = attrs.field(validator=a_count)

    @property
    def row_length(self) -> int:
        return self.length

    def count_batches(self, units: int, ids: int) -> float:
        return ids / self.length / self.batch_size

    def plan(self, units: rc.Units) -> rc.Plan:
        rows, order = self._rows(units)
        return rc.Plan.in_order(order, self.batch_size, rows)

    def plan_round(self, units: rc.Units) -> rc.Plan:
        """Each source's examples are packed by themselves, and the rows of all interleaved."""
        assert units.sources is not None
        pieces, turns = [], []
        for source in np.flatnonzero(np.bincount(units.sources)).tolist():
            own, seeds = np.flatnonzero(units.sources == source), (*units.seeds, source)
            rows, order = self._rows(rc.Units(units.lengths[own], seeds, units.shuffle))
            pieces.append(rc.Ragged(own[rows.values], rows.offsets).take(order))
            places = np.arange(len(order))
            turns.append((places + rc.stable_uniform(places, *seeds)) / len(order))
        rows = rc.Ragged.concatenate(pieces).take(np.argsort(np.concatenate(turns), kind="stable"))
        rows = _split_some(rows, -len(rows) % self.batch_size)
        return rc.Plan.in_order(np.arange(len(rows)), self.batch_size, rows)

    def _rows(self, units: rc.Units) -> tuple[rc.Ragged, np.ndarray]:
        """The examples in each row, and the order in which to serve the rows."""
        if not units.shuffle:
            ends, bounds = rc.offsets_of(units.lengths), [0]
            while bounds[-1] < len(units):
                bounds.append(int(ends.searchsorted(ends[bounds[-1]] + self.length, "right")) - 1)
            return rc.Ragged(np.arange(len(units)), bounds), np.arange(len(bounds) - 1)
        patterns, repeats = zip(*_patterns(units.lengths, self.length), strict=True)
        lengths = rc.Ragged.from_rows(patterns)
        lengths = rc.Ragged(lengths.values.astype(units.lengths.dtype), lengths.offsets)
        lengths = lengths.take(np.arange(len(patterns)).repeat(repeats))
        order = rc.Units(lengths.lengths, units.seeds).shuffled()
        return rc.Ragged(units.with_lengths(lengths.values), lengths.offsets), order


def _patterns(lengths: np.ndarray, room: int) -> Iterator[tuple[list[int], int]]:
    """Lists of lengths that fill a row, each with the number of such rows.

    This is first-fit decreasing on the counts of the lengths, so its cost does not grow with the
    number of examples.
    """
    distinct, counts = np.unique(lengths, return_counts=True)
    available: list[int] = distinct.tolist()
    left = dict(zip(available, counts.tolist(), strict=True))
    while available:
        row = _fill_row(available, left, room)
        repeats = min(left[length] // count for length, count in row.items())
        pattern = []
        for length, count in row.items():
            pattern += [length] * count
            left[length] -= count * repeats
            if not left[length]:
                del available[bisect.bisect_left(available, length)]
        yield pattern, repeats


def _fill_row(available: list[int], left: dict[int, int], room: int) -> dict[int, int]:
    """How many examples of each length go into the next row: always the longest that still fits."""
    row, stop = {}, len(available)
    while stop := bisect.bisect_right(available, room, hi=stop):
        stop -= 1
        length = available[stop]
        row[length] = min(room // length, left[length])
        room -= row[length] * length
    return row


def _split_some(rows: rc.Ragged, count: int) -> rc.Ragged:
    """Up to `count` more rows, so that the round's last batch has the shape of the others."""
    is_cut = np.zeros(len(rows.values) + 1, np.bool_)
    is_cut[rows.offsets] = True
    inside = np.flatnonzero(~is_cut)
    is_cut[inside[:: max(1, len(inside) // max(1, count))][:count]] = True
    return rc.Ragged(rows.values, np.flatnonzero(is_cut))


@rc.hookimpl
def register_layouts() -> dict[str, type[rc.Layout]]:
    return {"packed": Packed}
