"""Make batches whose rows hold whole examples: one in each, or several."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.collation import Batch, Collator, Grid
from registry_core.batching.examples import Examples
from registry_core.batching.fetching import Fetched, copy_rows, fetch_together, merge
from registry_core.batching.framing import Form
from registry_core.batching.reader import UNIT_BITS, BatchReader, slices_of
from registry_core.batching.settings import BatchSettings
from registry_core.batching.table import Table
from registry_core.errors import PluginError

log = logging.getLogger(__name__)

_Array = npt.NDArray[Any]


class PaddedReader(BatchReader[Examples]):
    def __init__(
        self,
        tables: Mapping[str, Table],
        settings: BatchSettings,
        mixed: bool,
        form: Form | None,
        planned_form: Form | None,
    ) -> None:
        def examples(form: Form | None) -> list[Examples]:
            return [Examples(each, settings, form, title, mixed) for title, each in tables.items()]

        sources = planned = examples(planned_form)
        for source in planned:
            source.report_too_long()
        if form != planned_form:
            sources = examples(form)
            if not all(_fits(*pair, settings) for pair in zip(sources, planned, strict=True)):
                sources = planned
                log.warning(
                    "The tokenizer's frame does not fit the rows that the state was saved with, so "
                    "they stay as they were. A run that starts without the state has the frame."
                )
        self._with_added = {
            field: None
            for source in sources
            for field, framing in source.framings.items()
            if framing.frame and not (settings.packs or settings.objective)
            if framing.adds_eos or (framing.adds_start and settings.shift and framing.is_shifted)
        }
        """The fields whose rows may have a start token or an EOS that is not the tokenizer's."""
        super().__init__(sources, planned, settings, mixed)

    def examples_in(self, batch: Mapping[str, Any], row: int, source: int) -> Sequence[int]:
        return [index for index in np.atleast_1d(batch["index"][row]).tolist() if index >= 0]

    def _collator(self, field: str) -> Collator:
        settings, framings = self.settings, [source.framings[field] for source in self.sources]
        fills = self._fills(field, has_mask=settings.join)
        has_types = any(each.frame and each.frame.single_types for each in framings)
        if any(any(part.types) for each in framings for part in each.parts):
            fills[f"{field}_types"] = 0
        return Collator(
            field,
            fills,
            shifts=settings.shift and framings[0].is_shifted and not settings.objective,
            isolates=settings.packs,
            has_zero_types=has_types and f"{field}_types" not in fills,
            for_objective=settings.objective is not None,
        )

    def _read(self, batches: Sequence[Ints]) -> Iterator[Batch]:
        fetched, described = self._fetch(np.concatenate(batches))
        rows = slices_of(batches)
        fields = [self._collated(collator, fetched, rows) for collator in self._collators]
        for here, batch, *others in zip(rows, *fields, strict=True):
            for other in others:
                batch |= other
            for key, array in described.items():
                batch[key] = _served(array[here])
            yield batch

    def _collated(
        self, collator: Collator, fetched: Mapping[str, Fetched], batches: Sequence[slice]
    ) -> Iterator[Batch]:
        """One field's part of each batch."""
        ids, own = fetched[collator.field], [(key, fetched[key]) for key in collator.fills]
        previous = ids.previous() if collator.shifts else None
        widths = np.maximum.reduceat(np.append(ids.lengths, 1), [here.start for here in batches])
        for here, longest in zip(batches, widths.tolist(), strict=True):
            width = longest if here.stop > here.start else 1
            arrays = {key: rows.matrix(here, width) for key, rows in own}
            first = None if previous is None else previous[here]
            yield collator.collate(Grid(arrays, ids.lengths[here], first))

    def _fetch(self, numbers: Ints) -> tuple[dict[str, Fetched], dict[str, _Array]]:
        """The rows of every key, and what a batch says of each beside them."""
        keys, sources = {c.field: c.fills for c in self._collators}, self._by_source(numbers)
        places = [where for _, where, _ in sources]
        selections, added = zip(*(each.select(own, keys) for each, _, own in sources), strict=True)
        fetched = {
            key: fetch_together([s[key] for s in selections], places) for key in selections[0]
        }
        examples = [source.examples_of(own)[0] for source, _, own in sources]
        described = {"index": merge(examples, places).astype(np.int64)}
        if self._mixed:
            described["origin"] = numbers >> UNIT_BITS
        for name in self.table.values:
            parts = [
                s.table.values[name](own) for (s, *_), own in zip(sources, examples, strict=True)
            ]
            arrays = [np.array(part, object) if isinstance(part, list) else part for part in parts]
            described[name] = merge(arrays, places)
        for field in self._with_added:
            described[f"{field}_added"] = merge([each[field] for each in added], places)
        return fetched, described


class PackedReader(PaddedReader):
    def _read(self, batches: Sequence[Ints]) -> Iterator[Batch]:
        held = [(rows if rows.ndim == 2 else rows[:, None]) >= 0 for rows in batches]
        counts = np.concatenate([each.sum(axis=1) for each in held])
        numbers = np.concatenate([rows[rows >= 0] for rows in batches])
        (fetched, described), firsts = self._fetch(numbers), offsets_of(counts)
        origins = described.pop("origin", None)
        if origins is not None and (origins != origins[firsts[:-1]].repeat(counts)).any():
            raise PluginError(
                f"The layout {self.settings.name!r} puts several sources in a row. Give it a "
                "plan_round that packs each of units.sources by itself."
            )
        grid = self._grid(fetched, counts)
        rows = slices_of(batches)
        for batch, here, is_held in zip(self._cut(grid, rows, {}), rows, held, strict=True):
            examples = slice(firsts[here.start], firsts[here.stop])
            for key, values in described.items():
                fill = -1 if key == "index" else "" if values.dtype == object else 0
                lines = np.full((len(is_held), self.most_per_row), fill, values.dtype)
                lines[:, : is_held.shape[1]][is_held] = values[examples]
                batch[key] = _served(lines)
            if origins is not None:
                batch["origin"] = origins[firsts[here]]
            yield batch

    def _grid(self, fetched: Mapping[str, Fetched], counts: Ints) -> Grid:
        """The examples end to end, `counts[i]` of them in row `i`."""
        ids = fetched[self._collators[0].field]
        shape = (len(counts), self.settings.layout.row_length or 1)
        tokens_before = offsets_of(ids.lengths)
        row_offsets = tokens_before[offsets_of(counts)]
        if (lengths := np.diff(row_offsets)).max(initial=0) > shape[1]:
            raise PluginError(f"The layout {self.settings.name!r} overfills a row of {shape[1]:,}.")
        filler_before = np.arange(shape[0]) * shape[1] - row_offsets[:-1]
        places = tokens_before[:-1] + filler_before.repeat(counts)
        arrays = {key: np.empty(shape, rows.ids.dtype) for key, rows in fetched.items()}
        copy_rows([*fetched.values()], [array.ravel() for array in arrays.values()], places)
        example_starts, openers = np.zeros(shape, np.bool_), np.empty(shape, ids.ids.dtype)
        example_starts.ravel()[places], openers.ravel()[places] = True, ids.previous()
        return Grid(arrays, lengths, None, example_starts, openers)


def _fits(source: Examples, planned: Examples, settings: BatchSettings) -> bool:
    """Whether the rows of `source` can take the places that were planned for those of `planned`."""
    if settings.too_long == "split":
        return not (source.num_too_long or planned.num_too_long or settings.packs)
    pairs = zip(source.framings.values(), planned.framings.values(), strict=True)
    if settings.packs and any(new.extra > old.extra for new, old in pairs):
        return False
    may_cut = settings.too_long == "truncate" or settings.bare
    return may_cut or source.num_too_long <= planned.num_too_long


def _served(array: _Array) -> Any:
    """Strings go out as a list."""
    return array.tolist() if array.dtype == object else array
