"""Go through a split's rows one by one: whole, in shards, or shuffled."""

import collections
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from registry_core.errors import ConfigError, check_integer
from registry_core.kernels.hashing import permutation
from registry_core.rows.blocks import Block, rows_of, size_of, take_rows
from registry_core.rows.stream import PartReader, empty_split

_Row = tuple[Any, ...]

_OPEN_PARTS = 32
_SHUFFLE_BYTES = 2**26
_ROW_OVERHEAD_BYTES = 120


@attrs.frozen
class RowSelection:
    """Which rows of a split are wanted."""

    split: str
    num_samples: int | None
    num_shards: int
    shard_id: int
    equal_shards: bool

    def __attrs_post_init__(self) -> None:
        if self.num_samples is not None:
            check_integer("num_samples", self.num_samples, 1)
        check_integer("num_shards", self.num_shards, 1)
        check_integer("shard_id", self.shard_id, 0)
        if self.shard_id >= self.num_shards:
            raise ConfigError(f"shard_id must be below num_shards, not {self.shard_id}.")

    def count(self, parts: Sequence[PartReader]) -> int:
        return len(self._shard(sum(map(_count, parts)))[: self.num_samples])

    def examples(
        self, parts: Sequence[PartReader], keys: Sequence[str], shuffle: bool, seed: int
    ) -> Iterator[dict[str, Any]]:
        check_integer("seed", seed, 0)
        streams = self._slices(parts) if self.num_shards > 1 else [p.blocks() for p in parts]
        rows = _shuffled(streams, keys, seed) if shuffle else _in_order(streams, keys)
        if self.num_shards == 1:
            if (first := next(rows, None)) is None:
                raise empty_split(self.split)
            rows = itertools.chain([first], rows)
        return map(dict, map(zip, itertools.repeat(keys), itertools.islice(rows, self.num_samples)))

    def _shard(self, total: int) -> range:
        """The shard's row numbers; those from `total` up wrap round to the start."""
        if not total:
            raise empty_split(self.split)
        shard, shards = self.shard_id, self.num_shards
        if not self.equal_shards:
            return range(shard * total // shards, (shard + 1) * total // shards)
        size = -(-total // shards)
        start = shard * size % total
        return range(start, start + size)

    def _slices(self, parts: Sequence[PartReader]) -> list[Iterator[Block]]:
        """The shard's blocks in each part that holds some of its rows."""
        sizes = list(map(_count, parts))
        wanted = self._shard(sum(sizes))
        first, slices = 0, []
        for part, size in 2 * list(zip(parts, sizes, strict=True)):  # Twice, for wrapping round.
            start, stop = max(wanted.start - first, 0), min(wanted.stop - first, size)
            if start < stop:
                slices.append(_between(part.blocks(), start, stop))
            first += size
        return slices


def _count(part: PartReader) -> int:
    return sum(map(size_of, part.blocks()))


def _between(blocks: Iterable[Block], start: int, stop: int) -> Iterator[Block]:
    first = 0
    for block in blocks:
        if len(rows := np.arange(size_of(block))[max(0, start - first) : stop - first]):
            yield take_rows(block, rows)
        first += size_of(block)
        if first >= stop:
            return


def _in_order(parts: Sequence[Iterator[Block]], keys: Sequence[str]) -> Iterator[_Row]:
    return itertools.chain.from_iterable(rows_of(block, keys) for part in parts for block in part)


def _shuffled(parts: Sequence[Iterator[Block]], keys: Sequence[str], seed: int) -> Iterator[_Row]:
    """Every row once. Parts take turns to feed a pool, and half the pool leaves when it is full."""
    waiting = collections.deque(parts[number] for number in permutation(len(parts), seed))
    reading = collections.deque(waiting.popleft() for _ in range(min(_OPEN_PARTS, len(parts))))
    pool: list[_Row] = []
    held = turn = 0
    while reading:
        block = next(reading[0], None)
        if block is None:
            reading.popleft()
            if waiting:
                reading.append(waiting.popleft())
        else:
            reading.rotate(-1)
            rows = list(rows_of(block, keys))
            pool += rows
            held += _footprint(rows)
        if held > _SHUFFLE_BYTES or not reading:
            turn += 1
            pool = [pool[number] for number in permutation(len(pool), seed, turn).tolist()]
            staying = len(pool) // 2 if reading else 0
            while len(pool) > staying:
                yield pool.pop()
            held = _footprint(pool)


def _footprint(rows: list[_Row]) -> int:
    return sum(operator.length_hint(cell) + _ROW_OVERHEAD_BYTES for row in rows for cell in row)
