"""A split whose units are stretches of its stream, which a `StreamLayout` chooses."""

import numpy as np

from registry_core.arrays import Ints
from registry_core.batching.examples import Sizes, Volume
from registry_core.batching.masks import ScoredTokens
from registry_core.batching.table import Table
from registry_core.kinds.layout import StreamLayout


class Stretches:
    num_too_long = 0

    def __init__(self, table: Table, layout: StreamLayout, extra: int | None) -> None:
        """`extra` counts the ids that a frame adds. In a framed row, a stored EOS is not text."""
        self.table, self.fields = table, tuple(table.columns)
        self._layout, self._extra = layout, extra
        (self.column,) = table.columns.values()
        self._mask = next((ScoredTokens(mask.column) for mask in table.masks.values()), None)
        self.longest = layout.row_length
        predicted = table.scored_tokens - (0 if extra is None else table.num_rows)
        self.volume = Volume(len(self), len(self) * self.longest, predicted)

    def __len__(self) -> int:
        return self._layout.count(self.column.num_tokens)

    def spans(self, units: Ints) -> tuple[Ints, Ints, Ints | None]:
        return self._layout.spans(units, self.column.num_tokens)

    def measure(self, units: Ints) -> Sizes:
        starts, lengths, unscored = self.spans(units)
        skipped = 0 if unscored is None else unscored
        if self._mask:
            return Sizes(lengths, [self._mask.between(starts + skipped, starts + lengths)])
        if self._extra is None:
            return Sizes(lengths, [lengths - skipped])
        ends = self.column.rows_at(starts + lengths)[0] - self.column.rows_at(starts)[0]
        return Sizes(lengths + self._extra, [lengths - ends])

    def examples_in(self, unit: int) -> range:
        starts, lengths, _ = self.spans(np.array([unit]))
        if lengths[0] < 1:
            return range(0)
        first, last = self.column.rows_at(np.append(starts, starts + lengths - 1))[0].tolist()
        return range(first, last + 1)
