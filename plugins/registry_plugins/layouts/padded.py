"""The layout `padded`. Saved states depend on its order, so that must never change."""

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.layouts._options import a_count

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@attrs.frozen
class Padded(rc.Layout):
    """One example in each row, padded on the right.

    A batch has `batch_size` rows, or as many as fit in `max_tokens`, padding included. Examples of
    like length share a batch unless `by_length` is false, which gives a plain shuffle.
    """

    max_tokens: int | None = attrs.field(default=None, validator=a_count)
    batch_size: int | None = attrs.field(default=None, validator=a_count)
    by_length: bool = True

    def __attrs_post_init__(self) -> None:
        if (self.max_tokens is None) == (self.batch_size is None):
            raise rc.ConfigError("max_tokens or batch_size is needed, and only one of them.")

    @property
    def limit(self) -> tuple[str, int] | None:
        return ("max_tokens", self.max_tokens) if self.max_tokens else None

    def count_batches(self, units: int, ids: int) -> float:
        return ids / self.max_tokens if self.max_tokens else super().count_batches(units, ids)

    def plan(self, units: rc.Units) -> rc.Plan:
        if not units.shuffle or not (self.by_length or self.max_tokens):
            return self._in_order(units.shuffled(), units.lengths)
        if self.by_length:
            plan = self._by_length(units)
        else:
            # The lengths are shuffled alike in every epoch, which so has equally many batches.
            lengths = units.lengths[_permutation(len(units), units.seeds[0], 3)]
            plan = self._in_order(units.with_lengths(lengths), lengths)
        return plan.take(_permutation(len(plan), *units.seeds, 1))

    def plan_round(self, units: rc.Units) -> rc.Plan:
        if not (units.shuffle and self.by_length):
            return self._in_order(np.arange(len(units)), units.lengths)
        # Sources differ in length, so in a plain shuffle a source's share would stray within the
        # round. With steps of the golden ratio, every stretch covers the lengths evenly.
        plan = self._by_length(units)
        steps = np.arange(len(plan), dtype=np.uint64) * _GOLDEN
        return plan.take(np.argsort(steps + rc.stable_hash(0, *units.seeds, 1)))

    def _in_order(self, rows: np.ndarray, lengths: np.ndarray) -> rc.Plan:
        if (budget := self.max_tokens) is None:
            return rc.Plan.in_order(rows, self.batch_size or 1)
        bounds, counts = [0], np.arange(1, min(budget, len(rows)) + 1)
        while (start := bounds[-1]) < len(rows):
            widths = np.maximum.accumulate(lengths[start : start + budget // int(lengths[start])])
            bounds.append(start + int(np.count_nonzero(widths * counts[: len(widths)] <= budget)))
        return rc.Plan(rows, np.array(bounds[:-1]), np.array(bounds[1:]))

    def _by_length(self, units: rc.Units) -> rc.Plan:
        if (budget := self.max_tokens) is None:
            return rc.Plan.in_order(units.longest_first(), self.batch_size or 1)
        lengths, counts = np.unique(units.lengths, return_counts=True)
        place = end = 0
        starts: list[int] = []
        for length, count in zip(lengths[::-1].tolist(), counts[::-1].tolist(), strict=True):
            end += count
            # A batch that runs past this length is filled up with the next shorter examples.
            own = range(place, end, budget // length)
            starts += own
            place += len(own) * own.step
        bounds = np.array([*starts, len(units)])
        return rc.Plan(units.longest_first(), bounds[:-1], bounds[1:])


def _permutation(size: int, *seeds: int) -> np.ndarray:
    return np.argsort(rc.stable_hash(np.arange(size), *seeds))


@rc.hookimpl
def register_layouts() -> dict[str, type[rc.Layout]]:
    return {"padded": Padded}
