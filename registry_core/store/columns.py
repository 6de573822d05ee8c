"""Read one field of one split across its shards, as if it were a single array of rows."""

import bisect
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from registry_core.arrays import Ints, Offsets, Ragged, offsets_of
from registry_core.batching.fetching import Arrays, runs
from registry_core.batching.table import Flags, Located
from registry_core.errors import DataError
from registry_core.store.npy import Fetch, MappedArray
from registry_core.store.shard_records import Shard

_CELL = 16


class ShardedColumn:
    """Apart from `shards`, it returns copies, so that holding them keeps no file open."""

    def __init__(
        self, fetch: Fetch, shards: Sequence[Shard], field: str, dtype: str, track: str = ""
    ) -> None:
        """It holds the ids of `field`, or else that field's `track`."""
        filled = [shard for shard in shards if shard.examples]
        columns = [shard.columns[field] for shard in filled]
        files = [s.tracks[track].data if track else s.columns[field].ids for s in filled]
        self.dtype = np.dtype(dtype)
        self.first_rows = offsets_of([shard.examples for shard in filled])
        self._first_rows: list[int] = self.first_rows.tolist()
        self.first_tokens = offsets_of([column.counts.tokens for column in columns])
        self.num_rows, self.num_tokens = int(self.first_rows[-1]), int(self.first_tokens[-1])
        self.longest = max((column.counts.longest for column in columns), default=0)
        self._ids = [
            MappedArray(fetch, file, dtype, column.counts.tokens)
            for file, column in zip(files, columns, strict=True)
        ]
        self._offsets = [
            MappedArray(fetch, column.offsets, "int64", shard.examples + 1)
            for shard, column in zip(filled, columns, strict=True)
        ]

    def row(self, row: int) -> Ints:
        # In Python's integers, with which this is twice as quick as in NumPy's.
        shard = bisect.bisect(self._first_rows, row) - 1
        offsets, place = self._offsets[shard].get(), row - self._first_rows[shard]
        ids = self._ids[shard].get()[offsets.item(place) : offsets.item(place + 1)]
        return ids.astype(np.int64)

    def lengths(self) -> Iterator[Offsets]:
        """The lengths of the rows, a shard at a time."""
        for shard, offsets in enumerate(self._offsets):
            lengths = np.diff(offsets.once()).astype(np.int64, copy=False)
            tokens = self.first_tokens[shard + 1] - self.first_tokens[shard]
            if lengths.min() < 1 or lengths.sum() != tokens:
                raise DataError(f"{offsets.file.path} is damaged. Prepare it again with --force.")
            yield lengths

    def percentiles(self) -> tuple[int, int]:
        """The lengths that half of the rows, and 99 in 100, do not exceed."""
        found = [np.unique(lengths, return_counts=True) for lengths in self.lengths()]
        lengths, counts = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(lengths)
        ranks = [-(-self.num_rows * percent // 100) for percent in (50, 99)]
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
        for shard, targets, places in self._overlaps(starts, width):
            ids = self._ids[shard].get()
            first, stop = places.searchsorted((0, max(0, len(ids) - width + 1))).tolist()
            if stop > first:
                whole_rows[targets[first:stop]] = runs(ids, width)[places[first:stop]]
            for edge in (*range(first), *range(stop, len(places))):  # These leave the shard.
                place = int(places[edge])
                piece = ids[max(place, 0) : place + width]
                out[targets[edge], max(-place, 0) :][: len(piece)] = piece
        return out

    def row_starts(self, starts: Ints, width: int) -> Flags:
        """Which places in these windows hold the first id of a row, or follow the last row."""
        out = np.zeros((len(starts), width), np.bool_)
        for shard, windows, places in self._overlaps(starts - 1, width + 1):
            places += 1
            offsets = self._offsets[shard].get()
            first = offsets.searchsorted(places)
            counts = offsets.searchsorted(places + width) - first
            found = Ragged.gather(offsets, first, counts).values
            out.ravel()[found + np.repeat(windows * width - places, counts)] = True
        return out

    def rows_at(self, places: Ints) -> tuple[Ints, Ints]:
        """The row at each place of the stream, and how far into it the place lies."""
        shards = self.first_tokens[:-1].searchsorted(places, "right") - 1
        rows, depths = np.empty((2, len(places)), np.int64)
        for shard in np.unique(shards).tolist():
            here, offsets = shards == shard, self._offsets[shard].get()
            inside = places[here] - self.first_tokens[shard]
            found = offsets.searchsorted(inside, "right") - 1
            rows[here], depths[here] = self.first_rows[shard] + found, inside - offsets[found]
        return rows, depths

    def take(self, rows: Ints) -> Ragged:
        """Copy any rows into memory."""
        located = self.locate(rows)
        arrays, starts = self.gather({"ids": self}, located, 0, located.lengths)
        return Ragged.gather(arrays["ids"], starts, located.lengths)

    def locate(self, rows: Ints) -> Located:
        order, rising = _sorted(rows)
        bounds = rising.searchsorted(self.first_rows)
        counts = np.diff(bounds)
        rising -= self.first_rows[:-1].repeat(counts)
        places, ends, lengths = np.empty((3, len(rows)), np.int64)
        for shard in np.flatnonzero(counts).tolist():
            here, offsets = slice(bounds[shard], bounds[shard + 1]), self._offsets[shard].get()
            places[here], ends[here] = offsets.take(rising[here]), offsets[1:].take(rising[here])
        sizes = np.diff(self.first_tokens).repeat(counts)
        if ((places < 0) | (ends <= places) | (ends > sizes)).any():
            raise DataError("A file of offsets is damaged. `registry-core verify` names it.")
        lengths[order] = ends - places
        return Located(lengths, order, bounds, places)

    def starts_of(self, rows: Located) -> Offsets:
        """Where the rows start in the stream."""
        starts = np.empty(len(rows.order), np.int64)
        starts[rows.order] = rows.places + self.first_tokens[:-1].repeat(np.diff(rows.bounds))
        return starts

    @staticmethod
    def gather(
        columns: Mapping[str, "ShardedColumn"], rows: Located, skips: Ints | int, counts: Ints
    ) -> tuple[Arrays, Ints]:
        """Copy `counts` ids after the first `skips` of each row, from a field and its tracks.

        They may reach out of the row at either end, where they mean nothing. Returns flat arrays,
        and where each row starts in them. The longest row would fit at any start.
        """
        _, order, bounds, starts = rows
        starts = starts + (skips if isinstance(skips, int) else skips[order])
        # Copying whole cells, with some of a row's neighbours, beats copying id by id.
        first_cells = starts // _CELL
        sizes = (starts + counts[order] - 1) // _CELL - first_cells + 1
        places = offsets_of(sizes)
        cells = np.repeat(first_cells - places[:-1], sizes) + np.arange(places[-1])
        size = (places[-1] + sizes.max(initial=1)) * _CELL
        arrays = {key: np.empty(size, column.dtype) for key, column in columns.items()}
        for shard in np.flatnonzero(np.diff(bounds)).tolist():
            here = slice(places[bounds[shard]], places[bounds[shard + 1]])
            for key, column in columns.items():
                out = arrays[key].reshape(-1, _CELL)[here]
                _copy_cells(column._ids[shard].get(), cells[here], out)
        new_starts = np.empty(len(order), np.int64)
        new_starts[order] = (places[:-1] - first_cells) * _CELL + starts
        return arrays, new_starts

    def _overlaps(self, starts: Ints, width: int) -> Iterator[tuple[int, Ints, Ints]]:
        """Each shard, the windows that reach into it, and their starts counted from its own."""
        order, rising = _sorted(starts)
        firsts = rising.searchsorted(self.first_tokens[:-1] - width, "right")
        stops = rising.searchsorted(self.first_tokens[1:])
        for shard in np.flatnonzero(stops > firsts).tolist():
            here = slice(firsts[shard], stops[shard])
            yield shard, order[here], rising[here] - self.first_tokens[shard]


def _sorted(numbers: Ints) -> tuple[Ints, Ints]:
    """The order that sorts the numbers, and the numbers in that order."""
    # Sorting integers that end in their places is three times as quick as argsort.
    bits = len(numbers).bit_length()
    keys = numbers.astype(np.int64) << bits | np.arange(len(numbers))
    keys.sort()
    return keys & (2**bits - 1), keys >> bits


def _copy_cells(ids: Ints, cells: Ints, out: Ints) -> None:
    whole, rest = divmod(len(ids), _CELL)
    if whole:
        ids[: whole * _CELL].reshape(whole, _CELL).take(cells, axis=0, out=out, mode="clip")
    if cells.max(initial=-1) >= whole:  # The file ends within the cell `whole`.
        out[cells == whole, :rest] = ids[whole * _CELL :]
