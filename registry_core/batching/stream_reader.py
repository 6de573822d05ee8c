"""Make batches whose rows are stretches of the stream."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from registry_core.arrays import Ints
from registry_core.batching.collation import Batch, Collator, Grid
from registry_core.batching.fetching import merge
from registry_core.batching.reader import UNIT_BITS, BatchReader, slices_of
from registry_core.batching.settings import BatchSettings
from registry_core.batching.stretches import Stretches
from registry_core.batching.table import Table
from registry_core.errors import ConfigError
from registry_core.kinds.frame import Frame
from registry_core.kinds.layout import StreamLayout


class StreamReader(BatchReader[Stretches]):
    def __init__(self, tables: Sequence[Table], settings: BatchSettings, mixed: bool) -> None:
        layout: Any = settings.layout
        assert isinstance(layout, StreamLayout)
        objective, self._frame, extra = settings.objective, None, None
        if objective and objective.framed:
            self._frame = next(iter(tables[0].frames.values()), None) or Frame()
            extra = len(self._frame.single) - 1
        self._overlaps = layout.spans(np.zeros(1, np.int64), 1)[2] is not None
        if objective:
            length = objective.raw_length(layout.row_length) - (extra or 0)
            if self._overlaps or not hasattr(layout, "length") or length < 1:
                raise ConfigError("objective needs windows with no stride, and a length with room.")
            layout = attrs.evolve(layout, length=length)  # type: ignore[misc]
        self._length, self._isolates = layout.row_length, settings.segments or layout.segments
        sources = [Stretches(table, layout, extra) for table in tables]
        super().__init__(sources, sources, settings, mixed)

    def examples_in(self, batch: Mapping[str, Any], row: int, source: int) -> Sequence[int]:
        unit = batch["index"][row]
        if self.settings.continues:
            unit += batch["window"][row] * self.settings.layout.units_per_batch
        return self.sources[source].examples_in(unit)

    def _collator(self, field: str) -> Collator:
        fills = self._fills(field, has_mask=self._overlaps)
        for_objective = self.settings.objective is not None
        shifts = self.settings.shift and not for_objective
        return Collator(field, fills, shifts, self._isolates, False, for_objective)

    def _read(self, batches: Sequence[Ints]) -> Iterator[Batch]:
        numbers = np.concatenate(batches)
        sources = self._by_source(numbers)
        described = {"index": merge([own for *_, own in sources], [at for _, at, _ in sources])}
        if self.settings.continues:
            parts = self.settings.layout.units_per_batch or 1
            described["window"], described["index"] = np.divmod(described["index"], parts)
        if self._mixed:
            described["origin"] = numbers >> UNIT_BITS
        return self._cut(self._grid(sources, len(numbers)), slices_of(batches), described)

    def _grid(self, sources: Sequence[tuple[Stretches, Ints, Ints]], count: int) -> Grid:
        (collator,), table, shape = self._collators, self.table, (count, self._length)
        field, mask = collator.field, f"{collator.field}_mask"
        # Where the start token is EOS, the end of the example before already supplies it.
        restarts = collator.shifts and table.start != table.specials[field].eos
        example_starts = np.empty(shape, np.bool_) if restarts or self._isolates else None
        ids = np.empty((count, 1 + self._length), table.columns[field].dtype)
        lengths, is_whole = np.empty(count, np.int64), np.zeros((count, 1), np.bool_)
        tracks = {name: np.empty(shape, each.column.dtype) for name, each in table.tracks.items()}
        if mask in collator.fills:
            tracks[mask] = np.ones(shape, np.uint8)
        for source, places, units in sources:
            starts, lengths[places], unscored = source.spans(units)
            source.column.windows(starts - 1, ids, places)
            ids[places[starts == 0], 0] = table.start
            for name, track in source.table.tracks.items():
                track.column.windows(starts, tracks[name], places)
            if unscored is not None:
                tracks[mask][places] &= np.arange(self._length) >= unscored[:, None]
            if self._frame:  # A stored EOS is not text.
                is_eos = source.column.row_starts(starts + 1, self._length)
                tracks[mask][places] = ~is_eos
            if example_starts is not None:
                # The first id of a whole row is the input of its second.
                is_whole[places] = late = source.table.whole_rows and collator.shifts
                example_starts[places] = source.column.row_starts(starts - late, self._length)
        openers = None
        if restarts:
            start = np.array(table.start, ids.dtype)
            mixed = np.where(is_whole, ids[:, :-1], start) if is_whole.any() else start
            openers = np.broadcast_to(mixed, shape)
        grid = Grid({field: ids[:, 1:], **tracks}, lengths, ids[:, 0], example_starts, openers)
        return _framed(grid, field, self._frame) if self._frame else grid


def _framed(grid: Grid, field: str, frame: Frame) -> Grid:
    """Each row with the frame round it, which is not text."""
    before, after = frame.before, frame.after
    margins = ((0, 0), (len(before), len(after)))
    arrays = {key: np.pad(array, margins) for key, array in grid.arrays.items()}
    rows = np.arange(len(grid.lengths))[:, None]
    closing = grid.lengths[:, None] + len(before) + np.arange(len(after))
    arrays[field][:, : len(before)], arrays[field][rows, closing] = before, after
    arrays[f"{field}_mask"][rows, closing] = False
    starts = None
    if grid.example_starts is not None:
        starts = np.pad(grid.example_starts, margins)
        starts[:, len(before)] = False  # The frame's opening belongs to the first example.
    return Grid(arrays, grid.lengths + len(before) + len(after), None, starts)
