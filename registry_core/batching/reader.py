"""Read planned units from one source or several, and make batches of them.

A unit's number holds its source's number in its high bits, so a split's units keep their own.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.collation import Batch, Collator, PackedValues, keys_beside
from registry_core.batching.examples import Examples
from registry_core.batching.fetching import Fetched
from registry_core.batching.settings import BatchSettings
from registry_core.batching.stretches import Stretches
from registry_core.errors import ConfigError, PluginError
from registry_core.kernels.hashing import stable_hash
from registry_core.kinds.layout import Layout
from registry_core.kinds.objective import Noise, Objective

UNIT_BITS = 47
MAX_SOURCES = 2**15
_MAX_IDS_PER_BATCH = 2**28
# Rows of one length are collated several batches at a time, as many as stay in the CPU's cache.
# That takes a quarter off an epoch of windows, and half off one of streams.
_COLLATED_IDS = 2**16

UnitSource = Examples | Stretches


class BatchReader:
    most_per_row = 1  # The columns of a packed batch's `index`. The order sets it.
    ids_per_batch = 1  # Roughly. It sizes reads.

    def __init__(self, sources: Sequence[UnitSource], settings: BatchSettings, mixed: bool) -> None:
        self.sources, self._settings, self._mixed = sources, settings, mixed
        self._table, self.fields = sources[0].table, sources[0].fields
        self._width = sources[0].width
        self._wanted = {key for each in sources for key in each.keys}
        self._collators = [Collator(f, self._table, self._width, self._wanted) for f in self.fields]
        self._refuse_clashing_names()
        self._objective = settings.objective and self._bound(settings.objective)
        self._is_noisy = bool(self._objective) or type(settings.layout).finish is not Layout.finish
        if self._is_noisy:  # A batch of no rows shows which fields come out.
            (empty,) = self.read([np.empty(0, np.int64)])
            self.fields = tuple(key for key in empty if f"{key}_mask" in empty)

    def expect_batches_of(self, ids: float) -> None:
        if ids > _MAX_IDS_PER_BATCH:
            raise ConfigError(
                f"A batch would hold about {int(ids):,} ids, which is over the limit of "
                f"{_MAX_IDS_PER_BATCH:,}. Lower max_tokens, length or the batch size."
            )
        self.ids_per_batch = max(1, int(ids))

    def numbers(self, source: int, units: Ints, epochs: Ints | int) -> Ints:
        """What `read` takes. Where noise depends on the epoch, the numbers go on in each."""
        if self._is_noisy:
            units = units + epochs * len(self.sources[source])
        return units | (source << UNIT_BITS)

    def read(self, batches: Sequence[Ints]) -> Iterator[Batch]:
        """Each of `batches` has a number for each row or, if packed, a line filled with -1."""
        return self._finished(batches) if self._is_noisy else self._collated(batches)

    def scored(self, numbers: Ints) -> Ints:
        """A line for each field, with the tokens that each unit scores."""
        parts, order = self._by_source(numbers)
        sizes = [source.measure(units) for source, units, _ in parts]
        tokens: Ints = _merged([each.scored.T for each in sizes], order).T.astype(np.int64)
        if not self._objective:
            return tokens
        lengths = _merged([each.widths for each in sizes], order).astype(np.int64)
        if counts := self._objective.scored(lengths, tokens[0]):
            return np.array([counts[field] for field in self.fields])
        batches = self.read(np.array_split(numbers, lengths.sum() // _COLLATED_IDS + 1))
        sums = [[batch[f"{field}_mask"].sum(axis=1) for field in self.fields] for batch in batches]
        return np.concatenate(sums, axis=1)

    def _collated(self, batches: Sequence[Ints]) -> Iterator[Batch]:
        fetch = self._fetch_packed if self._settings.packs else self._fetch
        fetched, described = fetch(batches)
        slices = _slices_of(batches)

        def collate(rows: slice) -> Batch:
            batch: Batch = {}
            for collator in self._collators:
                batch |= collator.collate(fetched[collator.field], rows)
            for key, values in described.items():
                own = values[rows]
                batch[key] = own.tolist() if own.dtype == object else own  # Strings are lists.
            return batch

        def in_pieces(some: Sequence[slice]) -> list[Batch]:
            first = some[0].start
            arrays = collate(slice(first, some[-1].stop)).items()
            pieces = (slice(each.start - first, each.stop - first) for each in some)
            return [{key: array[rows] for key, array in arrays} for rows in pieces]

        if not self._width:
            return map(collate, slices)
        groups = in_groups(iter(slices), max(1, _COLLATED_IDS // self.ids_per_batch))
        return itertools.chain.from_iterable(map(in_pieces, groups))

    def _fetch(self, batches: Sequence[Ints]) -> tuple[dict[str, Fetched], Batch]:
        """The rows of each field, and what a batch says of each row beside them."""
        numbers = np.concatenate(batches)
        parts, order = self._by_source(numbers)
        rows, others = zip(*(each.read(own, self._wanted) for each, own, _ in parts), strict=True)
        fetched = {key: _merged_rows([each[key] for each in rows], order) for key in rows[0]}
        described = {key: _merged([each[key] for each in others], order) for key in others[0]}
        if self._mixed:
            described["origin"] = numbers >> UNIT_BITS
        return fetched, described

    def _fetch_packed(self, batches: Sequence[Ints]) -> tuple[dict[str, Fetched], Batch]:
        numbers = np.concatenate([rows.ravel() for rows in batches])
        widths = [rows.shape[1] if rows.ndim == 2 else 1 for rows in batches]
        line_starts = offsets_of(np.repeat(widths, [len(rows) for rows in batches]))[:-1]
        counts = np.add.reduceat(numbers >= 0, line_starts, dtype=np.int64)
        examples, described = self._fetch([numbers[numbers >= 0]])
        offsets = offsets_of(counts)
        for key, values in described.items():
            if key == "origin" and self._mixed:
                described[key] = values.take(offsets[:-1], mode="clip")  # A row may be empty.
                if (values != described[key].repeat(counts)).any():
                    raise PluginError(
                        f"The layout {self._settings.name!r} puts several sources in a row. Give "
                        "it a plan_round that packs each of units.sources by itself."
                    )
            else:
                fill = -1 if key == "index" else "" if values.dtype == object else 0
                described[key] = PackedValues(values, offsets, self.most_per_row, fill)
        return {c.field: c.pack(examples[c.field], counts) for c in self._collators}, described

    def _finished(self, batches: Sequence[Ints]) -> Iterator[Batch]:
        """The batches after the objective and the layout have had their turn."""
        numbers = [rows[rows >= 0] for rows in batches]
        parts, order = self._by_source(np.concatenate(numbers))
        keys = []
        for source, _, epochs in parts:
            epochs = epochs if source.table.name == "train" else np.zeros_like(epochs)
            keys.append(stable_hash(epochs, self._settings.seed, int(source.table.digest[:16], 16)))
        all_keys, units = _merged(keys, order), _merged([own for _, own, _ in parts], order)
        for batch, here in zip(self._collated(batches), _slices_of(numbers), strict=True):
            noise = Noise(all_keys[here], units[here])
            if self._objective:
                batch = self._applied(self._objective, batch, noise)
            yield self._settings.layout.finish(batch, noise)

    def _bound(self, objective: Objective) -> Objective:
        if any(source.table.tracks for source in self.sources):
            raise ConfigError(
                "objective does not apply to data whose tracks say what is predicted."
            )
        longest = max(source.longest for source in self.sources)
        encoder = self._table.contents.encoder(self._table.last_field)
        return objective.bind(encoder, min(longest, self._settings.limit or longest))

    def _applied(self, objective: Objective, batch: Batch, noise: Noise) -> Batch:
        """`batch` with the objective's arrays in place of the field's."""
        field = self._collators[0].field
        endings = [end for end in ("_segments", "_positions", "_types") if field + end in batch]
        others = {f"text{end}": batch.pop(field + end) for end in endings}
        lengths = np.count_nonzero(others["text_segments"], axis=1)
        arrays = objective.apply(batch.pop(field), batch.pop(f"{field}_mask"), lengths, noise)
        if "text" in arrays:  # The rows have kept their shape, so what describes them still holds.
            arrays = others | arrays
        if self._settings.shift:
            *_, last = (key for key in arrays if f"{key}_mask" in arrays)
            if f"{last}_input" in arrays:
                raise ConfigError("shift does not apply, since the objective makes its own inputs.")
            inputs = np.insert(arrays[last][:, :-1], 0, self._table.start, axis=1)
            is_filler = arrays.get(f"{last}_segments", arrays[f"{last}_mask"]) == 0
            arrays[f"{last}_input"] = np.where(is_filler, arrays[last], inputs)
        return arrays | batch

    def _by_source(self, numbers: Ints) -> tuple[list[tuple[UnitSource, Ints, Any]], Ints]:
        """Each source with its units and their epochs, and the order that merges them again."""
        groups, order = [(self.sources[0], numbers)], np.arange(len(numbers))
        if len(self.sources) > 1 and len(numbers):
            origins = (numbers >> UNIT_BITS).astype(np.int16)
            places = np.argsort(origins, kind="stable")
            order[places] = order.copy()
            split = np.split(numbers[places] & (2**UNIT_BITS - 1), np.bincount(origins).cumsum())
            groups = [each for each in zip(self.sources, split, strict=False) if len(each[1])]
        if self._is_noisy:
            return [(each, own % len(each), own // len(each)) for each, own in groups], order
        return [(each, own, None) for each, own in groups], order

    def _refuse_clashing_names(self) -> None:
        table = self._table
        ours = keys_beside(self.fields) | {"index"}
        if self._mixed:
            ours.add("origin")
        if self._settings.continues:
            ours.add("window")
        names = {*self.fields, *table.tracks} - {f"{field}_mask" for field in table.masks}
        if isinstance(self.sources[0], Examples):
            names |= table.values.keys()
        if clashes := ours & names:
            raise ConfigError(
                f"The column {min(clashes)!r} would clash with another key of a batch. "
                "Prepare the data with another name for it."
            )


def in_groups(items: Iterator[Any], size: int) -> Iterator[tuple[Any, ...]]:
    """Tuples of the next `size` items. The last may be shorter."""
    return zip(items) if size == 1 else iter(lambda: tuple(itertools.islice(items, size)), ())


def _slices_of(batches: Sequence[Ints]) -> list[slice]:
    """Where each batch's rows are among those of all."""
    bounds = [0, *itertools.accumulate(map(len, batches))]
    return list(map(slice, bounds, bounds[1:]))


def _merged(parts: Sequence[Any], order: Ints) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts).take(order, axis=0)


def _merged_rows(parts: Sequence[Fetched], order: Ints) -> Fetched:
    if len(parts) == 1:
        return parts[0]
    lengths = _merged([part.lengths for part in parts], order)
    arrays = {}
    for key, array in parts[0].arrays.items():
        pieces = [part.arrays[key] for part in parts]
        arrays[key] = np.concatenate([*pieces, np.empty(lengths.max(), array.dtype)])
    firsts = offsets_of([len(piece) for piece in pieces])
    starts = [part.starts + first for part, first in zip(parts, firsts, strict=False)]
    return Fetched(arrays, _merged(starts, order), lengths)
