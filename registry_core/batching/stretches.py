"""A split whose units are stretches of its stream, which a `StreamLayout` chooses."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs
import numpy as np

from registry_core.arrays import Ints
from registry_core.batching.fetching import Arrays, Fetched
from registry_core.batching.settings import BatchSettings
from registry_core.batching.sizes import ScoredTokens, Sizes, Volume
from registry_core.errors import ConfigError
from registry_core.kinds.frame import Frame
from registry_core.kinds.layout import StreamLayout
from registry_core.store.table import Table


class Stretches:
    """Rows get a frame only for an objective that asks. A stored EOS is then not text."""

    num_too_long = 0

    def __init__(self, table: Table, settings: BatchSettings) -> None:
        layout, objective = settings.layout, settings.objective
        assert isinstance(layout, StreamLayout)
        self.table, self.fields = table, tuple(table.columns)
        ((field, self._column),) = table.columns.items()
        self._is_framed = bool(objective and objective.framed)
        self._frame = (table.frames[field] if self._is_framed else None) or Frame()
        self._extra = len(self._frame.single) - 1
        overlaps = layout.spans(np.zeros(1, np.int64), 1)[2] is not None
        if objective:
            length = objective.raw_length(layout.row_length) - self._extra
            if overlaps or not hasattr(layout, "length") or length < 1:
                raise ConfigError("objective needs windows with no stride, and a length with room.")
            layout = attrs.evolve(layout, length=length)  # type: ignore[misc]
        self._layout, self.longest = layout, layout.row_length
        self.width = layout.row_length + self._extra
        self._mask = ScoredTokens(table.masks[field]) if table.masks else None
        endings = {
            "input": settings.shift and not objective,
            "mask": overlaps or objective or self._mask,
            "segments": settings.segments,
        }
        self.keys = {f"{field}_{ending}" for ending, is_needed in endings.items() if is_needed}
        predicted = table.scored_tokens - (table.num_rows if self._is_framed else 0)
        self.volume = Volume(len(self), len(self) * self.longest, predicted)

    def __len__(self) -> int:
        return self._layout.count(self._column.num_tokens)

    def measure(self, units: Ints) -> Sizes:
        starts, lengths, unscored = self._spans(units)
        skipped = 0 if unscored is None else unscored
        if self._mask:
            scored = self._mask.between(starts + skipped, starts + lengths)
        elif self._is_framed:
            ends = self._column.rows_at(starts + lengths)[0] - self._column.rows_at(starts)[0]
            scored = lengths - ends
        else:
            scored = lengths - skipped
        return Sizes(lengths + self._extra, scored[None])

    def read(self, units: Ints, wanted: Collection[str]) -> tuple[dict[str, Fetched], Arrays]:
        (field,), table, frame = self.fields, self.table, self._frame
        mask, inputs, segments = (f"{field}_{ending}" for ending in ("mask", "input", "segments"))
        starts, lengths, unscored = self._spans(units)
        # Each window is read with room before it for the first input, and round it for the frame.
        margin, width = 1 + len(frame.before), 1 + self.width
        firsts = starts - margin
        columns = table.columns | table.tracks
        grids: Arrays = {key: column.windows(firsts, width) for key, column in columns.items()}
        grids[field][firsts == -1, 0] = table.start
        if self._is_framed:
            grids[mask] = ~self._column.row_starts(firsts + 1, width)
        elif mask in wanted and mask not in grids:
            grids[mask] = np.ones((len(units), width), np.uint8)
        if unscored is not None:
            grids[mask] &= np.arange(width) >= margin + unscored[:, None]
        if segments in wanted:  # The first id of a whole row is only the input of its second.
            is_late = table.whole_rows and inputs in wanted
            grids[segments] = self._column.row_starts(firsts - is_late, width)
            grids[segments][:, : margin + 1] = False
        # Where the start token is EOS, the end of the example before already supplies it.
        if inputs in wanted and table.start != table.specials[field].eos:
            grids[inputs] = np.roll(grids[field], 1)
            if not table.whole_rows:
                grids[inputs][self._column.row_starts(firsts, width)] = table.start
        arrays = {key: grid.ravel() for key, grid in grids.items()}
        row_starts = 1 + width * np.arange(len(units))
        if self._extra:
            texts = Fetched(arrays, row_starts + len(frame.before), lengths)
            for key in arrays:
                texts.surround(key, [0] * len(frame.before), [0] * len(frame.after))
            texts.surround(field, frame.before, frame.after)
        rows = Fetched(arrays, row_starts, lengths + self._extra)
        if not self._layout.continues:
            return {field: rows}, {"index": units}
        window, part = np.divmod(units, self._layout.units_per_batch or 1)
        return {field: rows}, {"index": part, "window": window}

    def examples_in(self, batch: Mapping[str, Any], row: int) -> range:
        unit = batch["index"][row]
        if self._layout.continues:
            unit += batch["window"][row] * self._layout.units_per_batch
        starts, lengths, _ = self._spans(np.array([unit]))
        if lengths[0] < 1:
            return range(0)
        first, last = self._column.rows_at(np.append(starts, starts + lengths - 1))[0].tolist()
        return range(first, last + 1)

    def _spans(self, units: Ints) -> tuple[Ints, Ints, Ints | None]:
        return self._layout.spans(units, self._column.num_tokens)
