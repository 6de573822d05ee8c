"""Read one column of one split across its shards, as if it were a single array.

A field's stream is the ids of all its rows, end to end. Its tracks lie in the same places.
"""

import bisect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Flags, Ints, Offsets, Ragged, offsets_of, runs, sorted_with_order
from registry_core.errors import DataError
from registry_core.rows.values import ValueType
from registry_core.store.npy import HEADER_BYTES, Fetch, MappedArray, damaged
from registry_core.store.shard_records import Shard

VALUE_DTYPES = {"int": "int64", "float": "float64", "str": "uint8", "label": "int32"}


class ShardedColumn:
    """Apart from `shards`, it returns copies, so that holding them keeps no file open."""

    def __init__(
        self, fetch: Fetch, shards: Sequence[Shard], field: str, dtype: str, track: str = ""
    ) -> None:
        """It holds the ids of `field`, or else that field's `track`."""
        filled = [shard for shard in shards if shard.examples]
        counts = [shard.columns[field].counts for shard in filled]
        self.dtype = np.dtype(dtype)
        self._first_rows = offsets_of([shard.examples for shard in filled])
        self._first_rows_list: list[int] = self._first_rows.tolist()
        self._first_tokens = offsets_of([each.tokens for each in counts])
        self.num_tokens = int(self._first_tokens[-1])
        self.longest = max((each.longest for each in counts), default=0)
        self._ids, self._offsets = [], []
        for shard in filled:
            own = shard.columns[field]
            file = shard.tracks[track].data if track else own.ids
            self._ids.append(MappedArray(fetch, file, dtype, own.counts.tokens))
            self._offsets.append(MappedArray(fetch, own.offsets, "int64", shard.examples + 1))

    def row(self, row: int) -> Ints:
        # In Python's integers, with which this is twice as quick as in NumPy's.
        shard = bisect.bisect(self._first_rows_list, row) - 1
        offsets, place = self._offsets[shard].get(), row - self._first_rows_list[shard]
        ids = self._ids[shard].get()[offsets.item(place) : offsets.item(place + 1)]
        return ids.astype(np.int64)

    def spans(self) -> Iterator[tuple[Offsets, Offsets]]:
        """Where each row starts in the stream, and its length, a shard at a time."""
        for shard, file in enumerate(self._offsets):
            offsets = file.once()
            first, stop = self._first_tokens[shard : shard + 2]
            lengths = offsets[1:] - offsets[:-1]
            if lengths.min() < 1 or lengths.sum() != stop - first:
                raise damaged(file.file.path)
            yield first + offsets[:-1], lengths

    def locate(self, rows: Ints) -> tuple[Offsets, Offsets]:
        """The `spans` of any rows."""
        order, rising = sorted_with_order(rows)
        bounds = rising.searchsorted(self._first_rows)
        counts = np.diff(bounds)
        rising -= self._first_rows[:-1].repeat(counts)
        places, ends, starts, lengths = np.empty((4, len(rows)), np.int64)
        for shard in np.flatnonzero(counts).tolist():
            here, offsets = slice(bounds[shard], bounds[shard + 1]), self._offsets[shard].get()
            places[here], ends[here] = offsets.take(rising[here]), offsets[1:].take(rising[here])
        sizes = np.diff(self._first_tokens).repeat(counts)
        if ((places < 0) | (ends <= places) | (ends > sizes)).any():
            raise DataError("A file of offsets is damaged. `registry-core verify` names it.")
        starts[order] = places + self._first_tokens[:-1].repeat(counts)
        lengths[order] = ends - places
        return starts, lengths

    def percentiles(self) -> tuple[int, int]:
        """The lengths that half of the rows, and 99 in 100, do not exceed."""
        found = [np.unique(lengths, return_counts=True) for _, lengths in self.spans()]
        lengths, counts = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(lengths)
        ranks = [-(-counts.sum() * percent // 100) for percent in (50, 99)]
        median, high = lengths[order][np.cumsum(counts[order]).searchsorted(ranks)].tolist()
        return median, high

    def ids(self, size: int) -> Iterator[Ints]:
        """All the ids in order, at most `size` at a time."""
        for ids in self._ids:
            array = ids.once()
            for start in range(0, len(array), size):
                yield array[start : start + size].copy()

    def shards(self) -> Iterator[tuple[Ints, Ints]]:
        """The mapped ids and offsets of each shard."""
        for ids, offsets in zip(self._ids, self._offsets, strict=True):
            yield ids.once(), offsets.once()

    def windows(self, starts: Ints, width: int) -> Ints:
        """`width` ids from each start in the stream. Outside the stream they mean nothing."""
        out = np.empty((len(starts), width), self.dtype)
        whole_rows = out.view(f"V{width * out.itemsize}").ravel()
        for shard, targets, places in _by_shard(self._first_tokens, starts, width):
            ids = self._ids[shard].get()
            first = bisect.bisect_left(places, 0)
            stop = bisect.bisect_right(places, len(ids) - width, first)
            if stop > first:
                whole_rows.put(targets[first:stop], runs(ids, width)[places[first:stop]])
            for edge in (*range(first), *range(stop, len(places))):  # These leave the shard.
                place = int(places[edge])
                piece = ids[max(place, 0) : place + width]
                out[targets[edge], max(-place, 0) :][: len(piece)] = piece
        return out

    def take(self, rows: Ints) -> Ragged:
        """Copy any rows into memory."""
        starts, lengths = self.locate(rows)
        width = window_width(lengths)
        windows, bounds = cover(starts, lengths, width)
        return Ragged.gather(self.windows(windows, width).ravel(), bounds[:-1] * width, lengths)

    def row_starts(self, starts: Ints, width: int) -> Flags:
        """Which places in these windows hold the first id of a row, or follow the last row."""
        out = np.zeros((len(starts), width), np.bool_)
        for shard, windows, places in _by_shard(self._first_tokens, starts, width):
            offsets = self._offsets[shard].get()
            first = offsets.searchsorted(places)
            counts = offsets.searchsorted(places + width) - first
            found = Ragged.gather(offsets, first, counts).values
            out.ravel()[found + np.repeat(windows * width - places, counts)] = True
        return out

    def rows_at(self, places: Ints) -> tuple[Ints, Ints]:
        """The row at each place of the stream, and how far into it the place lies."""
        rows, depths = np.zeros((2, len(places)), np.int64)
        for shard, here, own in _by_shard(self._first_tokens, places):
            offsets = self._offsets[shard].get()
            found = offsets.searchsorted(own, "right") - 1
            rows[here], depths[here] = self._first_rows[shard] + found, own - offsets[found]
        return rows, depths


class ValueColumn:
    def __init__(self, fetch: Fetch, shards: Sequence[Shard], name: str, kind: ValueType) -> None:
        self._dtype = {"float": np.float64, "str": object}.get(kind, np.int64)
        self._first_rows = offsets_of([shard.examples for shard in shards])
        self._data, self._offsets = [], []
        for shard in shards:
            data, offsets = shard.values[name].data, shard.values[name].offsets
            length = data.size - HEADER_BYTES if offsets else shard.examples
            self._data.append(MappedArray(fetch, data, VALUE_DTYPES[kind], length))
            if offsets:
                self._offsets.append(MappedArray(fetch, offsets, "int64", shard.examples + 1))

    def take(self, rows: Ints) -> npt.NDArray[Any]:
        """The values of these rows: int64, float64, or strings as objects."""
        found = np.empty(len(rows), self._dtype)
        for shard, here, own in _by_shard(self._first_rows, rows):
            data = self._data[shard].get()
            if self._offsets:
                offsets, text = self._offsets[shard].get(), data.data
                bounds = zip(offsets[own].tolist(), offsets[own + 1].tolist(), strict=True)
                found[here] = [str(text[a:b], "utf-8", "replace") for a, b in bounds]
            else:
                found[here] = data[own]
        return found


def window_width(lengths: Ints) -> int:
    """A width with which one window covers most short spans, and long ones waste little."""
    return min(int(lengths.sum()) // max(1, len(lengths)) + 24, 256)


def cover(starts: Ints, lengths: Ints, width: int) -> tuple[Ints, Offsets]:
    """The starts of windows that cover these spans, and the offsets of each span's among them.

    Windows of one width are several times as quick to copy as single ids.
    """
    counts = -(-lengths // width)
    bounds = offsets_of(counts)
    windows = np.repeat(starts - bounds[:-1] * width, counts)
    return windows + np.arange(0, len(windows) * width, width), bounds


def _by_shard(firsts: Offsets, numbers: Ints, width: int = 1) -> Iterator[tuple[int, Ints, Ints]]:
    """Group the spans of `width` that start at `numbers` by the shards, which start at `firsts`.

    For each shard that a span overlaps, it gives the shard's number, those spans' places in
    `numbers`, and their starts relative to the shard, in rising order.
    """
    order, rising = sorted_with_order(numbers)
    starts = rising.searchsorted(firsts[:-1] - width, "right")
    stops = np.append(rising.searchsorted(firsts[1:-1]), len(numbers))
    for shard in np.flatnonzero(stops > starts).tolist():
        here = slice(starts.item(shard), stops.item(shard))
        yield shard, order[here], rising[here] - firsts[shard]
