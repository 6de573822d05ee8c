"""Go through a problem's rows one by one: whole, in shards, or shuffled."""

import itertools
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from registry_core.errors import ConfigError, check_integer
from registry_core.rows.blocks import Block, rows_of, size_of, take_rows
from registry_core.rows.shuffling import shuffled
from registry_core.rows.source import RowSource
from registry_core.rows.stream import blocks_of, empty_split, named_splits


@attrs.frozen
class RowSelection:
    """Which rows of a split are wanted."""

    problem: RowSource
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
            raise ConfigError(
                f"shard_id must be below num_shards, {self.num_shards}, not {self.shard_id}."
            )

    def count(self) -> int:
        return len(self._shard(sum(self._sizes(self._parts())))[: self.num_samples])

    def examples(self, shuffle: bool, seed: int) -> Iterator[dict[str, Any]]:
        check_integer("seed", seed, 0)
        fields, parts = self.problem.example_keys, self._parts()
        if self.num_shards == 1:
            streams = [blocks_of(self.problem, part) for part in parts]
        else:
            sizes = self._sizes(parts)
            cuts = _cuts(sizes, self._shard(sum(sizes)))
            streams = [self._slice(parts[number], rows) for number, rows in cuts]
        in_order = (rows_of(block, fields) for stream in streams for block in stream)
        rows = (
            shuffled(streams, fields, seed) if shuffle else itertools.chain.from_iterable(in_order)
        )
        if self.num_shards == 1:
            if (first := next(rows, None)) is None:
                raise empty_split(self.split)
            rows = itertools.chain([first], rows)
        return map(
            dict, map(zip, itertools.repeat(fields), itertools.islice(rows, self.num_samples))
        )

    def _parts(self) -> list[Any]:
        splits = named_splits(self.problem, [self.split])
        return [part for split in splits for part in self.problem.parts(split)]

    def _sizes(self, parts: list[Any]) -> list[int]:
        field = self.problem.fields[0]
        sizes = [sum(len(b[field]) for b in blocks_of(self.problem, part)) for part in parts]
        if not any(sizes):
            raise empty_split(self.split)
        return sizes

    def _shard(self, total: int) -> range:
        """The shard's row numbers; those from `total` up wrap round to the start."""
        shard, shards = self.shard_id, self.num_shards
        if not self.equal_shards:
            return range(shard * total // shards, (shard + 1) * total // shards)
        size = -(-total // shards)
        start = shard * size % total
        return range(start, start + size)

    def _slice(self, part: Any, rows: range) -> Iterator[Block]:
        first = 0
        for block in blocks_of(self.problem, part):
            start, stop = max(0, rows.start - first), rows.stop - first
            first += len(block[self.problem.fields[0]])
            if first > rows.start:
                yield take_rows(block, np.arange(size_of(block))[start:stop])
            if first >= rows.stop:
                return


def _cuts(sizes: list[int], wanted: range) -> Iterator[tuple[int, range]]:
    """Each part that holds some of the `wanted` rows, with their numbers within it."""
    first = 0
    for number, size in [*enumerate(sizes)] * 2:
        if rows := range(max(wanted.start - first, 0), min(wanted.stop - first, size)):
            yield number, rows
        first += size
