"""Read planned units from one source or several, and make batches of them.

A unit's number holds its source's number in its high bits, so a split's units keep their own.
"""

import abc
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.collation import Batch, Collator, Grid
from registry_core.batching.examples import Examples
from registry_core.batching.fetching import merge
from registry_core.batching.objectives import applied, bound
from registry_core.batching.settings import BatchSettings
from registry_core.batching.stretches import Stretches
from registry_core.batching.table import Table
from registry_core.errors import ConfigError
from registry_core.kernels.hashing import stable_hash
from registry_core.kinds.layout import Layout
from registry_core.kinds.objective import Noise

UNIT_BITS = 47
MAX_SOURCES = 2**15
_MAX_IDS_PER_BATCH = 2**28
# Rows of one length are collated several batches at a time, as many as stay in the CPU's cache.
_COLLATED_IDS = 2**17
_ENDINGS = ("_mask", "_total", "_input", "_segments", "_positions", "_types", "_added")

S = TypeVar("S", Examples, Stretches)


class BatchReader(abc.ABC, Generic[S]):
    """`planned` are the sources as the plan measures them, which an older state may decide."""

    most_per_row = 1  # The columns of a packed batch's `index`. The plan sets it.

    def __init__(
        self, sources: list[S], planned: list[S], settings: BatchSettings, mixed: bool
    ) -> None:
        self.sources: list[S] = sources
        self.planned: list[S] = planned
        self.settings, self._mixed = settings, mixed
        self.table: Table = sources[0].table
        self.fields: tuple[str, ...] = sources[0].fields
        self._collators = [self._collator(field) for field in self.fields]
        self._refuse_clashing_names()
        self.is_noisy = (
            bool(settings.objective) or type(settings.layout).finish is not Layout.finish
        )
        self._objective = settings.objective and bound(settings.objective, sources, settings.limit)
        self.ids_per_batch = 1
        """Roughly. It sizes reads."""
        if self.is_noisy:  # A batch of no rows shows which fields come out.
            (empty,) = self.read([np.empty(0, np.int64)])
            self.fields = tuple(key for key in empty if f"{key}_mask" in empty)

    @property
    def scores_as_planned(self) -> bool:
        return self.sources is self.planned and not self._objective

    def expect_batches_of(self, ids: float) -> None:
        if ids > _MAX_IDS_PER_BATCH:
            raise ConfigError(
                f"A batch would hold about {int(ids):,} ids, which is over the limit of "
                f"{_MAX_IDS_PER_BATCH:,}. Lower max_tokens, length or the batch size."
            )
        self.ids_per_batch = max(1, int(ids))

    def numbers(self, source: int, units: Ints, epochs: Ints | int) -> Ints:
        """What `read` takes. Where noise depends on the epoch, the numbers go on in each."""
        units = units + epochs * len(self.sources[source]) if self.is_noisy else units
        return units | source << UNIT_BITS if source else units

    def read(self, batches: Sequence[Ints]) -> Iterator[Batch]:
        return self._finished(batches) if self.is_noisy else self._read(batches)

    def scored(self, numbers: Ints) -> Sequence[Ints]:
        """For each field, the tokens that each unit scores."""
        sources = self._by_source(numbers)
        widths, scored = zip(*(source.measure(own) for source, _, own in sources), strict=True)
        places = [where for _, where, _ in sources]
        tokens = [merge(field, places) for field in zip(*scored, strict=True)]
        if not self._objective:
            return tokens
        lengths = merge(widths, places).astype(np.int64)
        if counts := self._objective.scored(lengths, tokens[0].astype(np.int64)):
            return [counts[field] for field in self.fields]
        sums = [
            [batch[f"{field}_mask"].sum(axis=1) for field in self.fields]
            for batch in self.read(np.array_split(numbers, lengths.sum() // _COLLATED_IDS + 1))
        ]
        return [np.concatenate(field) for field in zip(*sums, strict=True)]

    @abc.abstractmethod
    def _read(self, batches: Sequence[Ints]) -> Iterator[Batch]: ...

    @abc.abstractmethod
    def _collator(self, field: str) -> Collator: ...

    @abc.abstractmethod
    def examples_in(self, batch: Mapping[str, Any], row: int, source: int) -> Sequence[int]:
        """The examples in one row of a batch of lists."""

    def _fills(self, field: str, has_mask: bool) -> dict[str, int | bool]:
        """What pads the field, its tracks and any mask that is not simply where the tokens are."""
        stored = field if field in self.table.columns else list(self.table.columns)[-1]
        specials = self.table.specials[stored]
        fills = {field: specials.eos or 0 if specials.pad is None else specials.pad}
        for name, track in self.table.tracks.items():
            if track.field == field:
                fills[name] = bool(track.fill) if track.column.dtype == np.uint8 else track.fill
        if has_mask or self.settings.objective or any(field in s.table.masks for s in self.sources):
            fills[f"{field}_mask"] = False
        return fills

    def _refuse_clashing_names(self) -> None:
        ours = {field + ending for field in self.fields for ending in _ENDINGS} | {"index"}
        ours |= {"origin"} if self._mixed else {"window"} if self.settings.continues else set()
        masks = {f"{field}_mask" for field in self.table.masks}
        names = {*self.fields, *self.table.tracks} - masks
        if isinstance(self.sources[0], Examples):
            names |= self.table.values.keys()
        if clashes := ours & names:
            raise ConfigError(
                f"The column {min(clashes)!r} would clash with another key of a batch. "
                "Prepare the data with another name for it."
            )

    def _finished(self, batches: Sequence[Ints]) -> Iterator[Batch]:
        """The batches after the objective and the layout have had their turn."""
        units = [numbers[numbers >= 0] for numbers in batches]
        of_all, start = self._noise(np.concatenate(units)), self.table.start
        for batch, here in zip(self._read(batches), slices_of(units), strict=True):
            noise = Noise(of_all.epochs[here], of_all.units[here])
            if self._objective:
                shift = start if self.settings.shift else None
                batch = applied(self._objective, batch, self._collators[0].field, noise, shift)
            yield self.settings.layout.finish(batch, noise)

    def _noise(self, numbers: Ints) -> Noise:
        keys, units = np.empty(len(numbers), np.uint64), np.empty(len(numbers), np.int64)
        for source, places, own in self._by_source(numbers):
            table, units[places] = source.table, own
            epochs = (numbers[places] & (2**UNIT_BITS - 1)) // len(source) * (table.name == "train")
            keys[places] = stable_hash(epochs, self.settings.seed, int(table.digest[:16], 16))
        return Noise(keys, units)

    def _by_source(self, numbers: Ints) -> list[tuple[S, Ints, Ints]]:
        """Each source that has some of `numbers`, where they stand there, and its own units."""
        found: list[tuple[S, Ints, Ints]]
        if len(self.sources) == 1 or not len(numbers):
            found = [(self.sources[0], np.arange(len(numbers)), numbers)]
        else:
            origins = (numbers >> UNIT_BITS).astype(np.int16)
            order, bounds = np.argsort(origins, kind="stable"), offsets_of(np.bincount(origins))
            own = numbers[order] & (2**UNIT_BITS - 1)
            found = [
                (source, order[first:stop], own[first:stop])
                for source, first, stop in zip(self.sources, bounds, bounds[1:], strict=False)
                if stop > first
            ]
        return [(s, at, own % len(s)) for s, at, own in found] if self.is_noisy else found

    def _cut(self, grid: Grid, batches: Sequence[slice], described: Batch) -> Iterator[Batch]:
        """The batches of a grid whose rows have one length, with their `described` arrays."""
        (collator,) = self._collators
        # Segments and positions, with the arrays that they are made from, need more room.
        count = max(1, _COLLATED_IDS // (self.ids_per_batch * (4 if collator.isolates else 1)))
        for number in range(0, len(batches), count):
            some = batches[number : number + count]
            first, chosen = some[0].start, slice(some[0].start, some[-1].stop)
            arrays = collator.collate(grid.rows(chosen))
            for key, array in described.items():
                arrays[key] = array[chosen]
            for each in some:
                here = slice(each.start - first, each.stop - first)
                yield {key: array[here] for key, array in arrays.items()}


def slices_of(batches: Sequence[Ints]) -> list[slice]:
    """Where each batch's rows are among those of all."""
    bounds = [0, *itertools.accumulate(map(len, batches))]
    return list(map(slice, bounds, bounds[1:]))
