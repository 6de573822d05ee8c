"""Draw ids in proportion to counts that keep growing.

Older counts lie in an alias table. Ids added since lie in a list, once for each occurrence, so an
even draw from the list is in proportion too. The table is rebuilt only when the list has outgrown
it, which keeps the cost of adding an id constant on average, whatever the size.
"""

from typing import Any

import numpy as np
import numpy.typing as npt

from registry_plugins.samplers._tables import AliasTable, look_up, with_final_zero

Ints = npt.NDArray[np.int64]


class Urn:
    """Equal `counts` and `recent` give equal draws."""

    def __init__(self, older_counts: Ints) -> None:
        self._counts = with_final_zero(older_counts)
        self._total = int(older_counts.sum())
        self._list = np.zeros(max(8 * len(older_counts), 2**14), np.int32)
        self._table, self._listed = AliasTable(older_counts), 0

    @property
    def counts(self) -> Ints:
        return self._counts[:-1]

    @property
    def recent(self) -> npt.NDArray[np.int32]:
        """The ids that are among `counts` but not yet in the table."""
        return self._list[: self._listed]

    @property
    def may_be_certain(self) -> bool:
        """Whether a probability can be 1, or round to it."""
        return len(self._counts) == 2 or self._total > 2**50

    def add(self, ids: Ints) -> None:
        np.add.at(self._counts, ids, 1)
        self._total += len(ids)
        end = self._listed + len(ids)
        if end > len(self._list):
            self._table, self._listed = AliasTable(self.counts), 0
        else:
            self._list[self._listed : end] = ids
            self._listed = end

    def draw(self, n: int, rng: np.random.Generator) -> Ints:
        # The list lies on one line with the table's columns, after the last of them.
        size = len(self._counts) - 1.0
        counts_per_column = (self._total - self._listed) / size
        points = rng.random(n)
        points *= size + self._listed / counts_per_column
        beyond = (points >= size).nonzero()[0]
        places = (points.take(beyond) - size) * counts_per_column
        points[beyond] = 0.0
        ids = self._table.at(points)
        ids[beyond] = self._list.take(places.astype(np.int64), mode="wrap")
        return ids

    def expected_in(self, draws: float, ids: Ints) -> npt.NDArray[np.float64]:
        """`draws * probability(ids)`, for ids known to be in range."""
        expected = self._counts.take(ids, mode="wrap").astype(np.float64)
        expected *= draws / self._total
        return expected

    def probability(self, ids: npt.NDArray[Any]) -> npt.NDArray[np.float64]:
        chances = look_up(self._counts, ids).astype(np.float64)
        chances /= float(self._total)
        return chances
