"""Deal an order's batches to the ranks, a step at a time."""

import heapq
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from registry_core.arrays import Ints, keep_freed_memory
from registry_core.batching.collation import Batch
from registry_core.batching.order import Order, PlannedBatch, Position
from registry_core.batching.reader import in_groups
from registry_core.errors import ConfigError, check_integer

Ranks = tuple[int, int]  # This process's rank, and the world size.

MAX_WORLD_SIZE = 2**17
# Reading for many steps at once spreads the cost of visiting each shard. With few shards, smaller
# reads are quicker, since they stay in the CPU's cache.
_READ_AHEAD_IDS_PER_SHARD, _FEWEST_READ_AHEAD_IDS, _MOST_READ_AHEAD_IDS = 2**16, 2**19, 2**21
_READ_AHEAD_STEPS = 1024


class Progress(NamedTuple):
    """How far a run has come. A group is the steps that share their totals."""

    position: Position
    group_start: Position
    steps_in_group: int = 0  # Zero between groups.

    @classmethod
    def at(cls, position: Position) -> "Progress":
        return cls(position, position)


class Dealer:
    """Serves one rank. It keeps no position, so an iterator and a loader's workers share it."""

    def __init__(self, order: Order, ranks: Ranks) -> None:
        self._order = order
        self._rank, self._world_size = ranks
        self.batches_per_step = self._world_size
        if order.settings.continues:  # The ranks divide the rows of one batch.
            self.batches_per_step = 1
            rows = order.settings.layout.units_per_batch or 1
            if rows % self._world_size:
                raise ConfigError(
                    f"The global_batch_size, {rows}, does not divide among {ranks[1]} ranks."
                )

    def count_steps(self, batches: int) -> int:
        return -(-batches // self.batches_per_step)

    def serve(
        self, start: Progress, end_epoch: int | None, first: int = 0, stride: int = 1
    ) -> Iterator[tuple[Batch, Progress]]:
        """This rank's batch of every `stride`-th step, with the progress after it."""
        reader = self._order.reader
        keys = [(number, f"{field}_total") for number, field in enumerate(reader.fields)]
        steps = self._steps(start.group_start, end_epoch)
        steps = itertools.islice(steps, start.steps_in_group + first, None, stride)
        shards = sum(len(table.record.shards) for table in self._order.tables.values())
        ids = min(_MOST_READ_AHEAD_IDS, _FEWEST_READ_AHEAD_IDS + shards * _READ_AHEAD_IDS_PER_SHARD)
        most = min(_READ_AHEAD_STEPS, ids // reader.ids_per_batch + 1)
        keep_freed_memory()
        count = 1  # The first batch should not wait for a large read.
        while read := list(itertools.islice(steps, count)):
            rows, totals, progress = zip(*read, strict=True)
            for batch, counts, after in zip(reader.read(rows), totals, progress, strict=True):
                for number, key in keys:
                    batch[key] = counts[number]
                yield batch, after
            count = min(most, 16 * count)

    def _steps(
        self, position: Position, end_epoch: int | None
    ) -> Iterator[tuple[Ints, Sequence[int], Progress]]:
        """This rank's rows in each step, the totals of the step's group, and the progress."""
        rank, world_size, per_step = self._rank, self._world_size, self.batches_per_step
        while end_epoch is None or position.epoch < end_epoch:
            shares = self._order.rest_of_epoch(position)
            if world_size > 1:
                shares = (_share(step, rank, world_size) for step in in_groups(shares, per_step))
            for group in in_groups(shares, self._order.settings.accumulate):
                rows, totals, after = group[-1]
                if len(group) > 1:
                    totals = _sum_totals(group)
                    for count, (own, _, within) in enumerate(group[:-1], 1):
                        yield own, totals, Progress(within, position, count)
                position = after
                yield rows, totals, Progress(after, after)


def _sum_totals(batches: Sequence[PlannedBatch]) -> list[int]:
    return [sum(field) for field in zip(*(totals for _, totals, _ in batches), strict=True)]


def _share(batches: Sequence[PlannedBatch], rank: int, world_size: int) -> PlannedBatch:
    """One rank's rows in a step, with the totals of all ranks."""
    rows = [each for each, _, _ in batches]
    own = rows[rank] if len(rows) == world_size else _divide(rows, rank, world_size)
    return own, _sum_totals(batches), batches[-1][2]


def _divide(batches: list[Ints], rank: int, world_size: int) -> Ints:
    """A rank's part when the largest batches are split until there is one for each rank."""
    parts = [1] * len(batches)
    # Keyed by the rows that a batch's parts would have after one more cut.
    heap = [(-len(rows) / 2, number) for number, rows in enumerate(batches)]
    heapq.heapify(heap)
    for _ in range(world_size - len(batches)):
        number = heap[0][1]
        parts[number] += 1
        heapq.heapreplace(heap, (-len(batches[number]) / (parts[number] + 1), number))
    number = int(np.searchsorted(np.cumsum(parts), rank, "right"))
    return np.array_split(batches[number], parts[number])[rank - sum(parts[:number])]


def checked_ranks(rank: int | None, world_size: int | None) -> Ranks | None:
    if rank is None and world_size is None:
        return None
    if world_size is not None:
        check_integer("world_size", world_size, 1, MAX_WORLD_SIZE)
    if rank is None and world_size == 1:
        rank = 0
    if rank is None or world_size is None:
        raise ConfigError("Give both rank and world_size, or neither.")
    check_integer("rank", rank, 0, MAX_WORLD_SIZE)
    if rank >= world_size:
        raise ConfigError(f"rank must be below world_size, {world_size}, not {rank}.")
    return int(rank), int(world_size)


def torch_ranks() -> Ranks:
    # If the program has not imported it, no process group can exist.
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
