"""Read one field of one split across its shards, as if it were a single array of rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from registry_core.arrays import Ints, Offsets, Ragged, offsets_of
from registry_core.dataset.manifest import Shard
from registry_core.dataset.npy import MappedArray
from registry_core.errors import DataError


class ShardedColumn:
    """What it returns are copies, so that holding them keeps no file open."""

    def __init__(self, folder: Path, shards: Sequence[Shard], field: str, dtype: str) -> None:
        filled = [shard for shard in shards if shard.examples]
        columns = [shard.columns[field] for shard in filled]
        self.dtype = np.dtype(dtype)
        self.first_rows = offsets_of([shard.examples for shard in filled])
        self.first_tokens = offsets_of([column.counts.tokens for column in columns])
        self._ids = [MappedArray(folder / c.ids.path, dtype, c.counts.tokens) for c in columns]
        self._offsets = [
            MappedArray(folder / column.offsets.path, "int64", shard.examples + 1)
            for shard, column in zip(filled, columns, strict=True)
        ]

    def row(self, row: int) -> Ints:
        shard = int(self.first_rows.searchsorted(row, "right")) - 1
        place = row - self.first_rows[shard]
        start, stop = self._offsets[shard].get()[place : place + 2]
        return self._ids[shard].get()[start:stop].astype(np.int64)

    def lengths(self) -> Iterator[Offsets]:
        """The lengths of the rows, a shard at a time."""
        for shard, offsets in enumerate(self._offsets):
            lengths = np.diff(offsets.get()).astype(np.int64, copy=False)
            tokens = self.first_tokens[shard + 1] - self.first_tokens[shard]
            if lengths.min() < 1 or lengths.sum() != tokens:
                raise DataError(f"{offsets.path} is damaged. Prepare it again with --force.")
            yield lengths

    def ids(self, size: int) -> Iterator[Ints]:
        """All the ids in order, at most `size` at a time."""
        for ids in self._ids:
            array = ids.get()
            for start in range(0, len(array), size):
                yield array[start : start + size].copy()

    def shard_offsets(self, shard: int) -> Ints:
        return self._offsets[shard].get()

    def run(self, shard: int, first: int, stop: int) -> Ragged:
        """Neighbouring rows of one shard."""
        offsets = self._offsets[shard].get()[first : stop + 1]
        return Ragged(self._ids[shard].get()[offsets[0] : offsets[-1]].copy(), offsets - offsets[0])

    def take(self, rows: Ints) -> Ragged:
        """Any rows, in the order given. Each shard is visited once."""
        if not len(rows):
            return Ragged(np.empty(0, self.dtype), [0])
        order = np.argsort(rows)
        rising = rows[order]
        bounds = rising.searchsorted(self.first_rows)
        pieces = []
        for shard in np.flatnonzero(np.diff(bounds)).tolist():
            places = rising[bounds[shard] : bounds[shard + 1]] - self.first_rows[shard]
            offsets = self._offsets[shard].get()
            starts = offsets[places]
            pieces.append(
                Ragged.gather(self._ids[shard].get(), starts, offsets[places + 1] - starts)
            )
        place_of_row = np.empty_like(order)
        place_of_row[order] = np.arange(len(order))
        return Ragged.concatenate(pieces).take(place_of_row)
