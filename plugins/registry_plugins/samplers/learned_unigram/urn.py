"""Draw ids in proportion to counts that keep growing.

Older counts lie in an alias table. Ids added since lie in a list, once for each occurrence, so an
even draw from the list is in proportion too. The table is rebuilt only when the list has outgrown
it, which keeps the cost of adding an id constant on average, whatever the size.
"""

import numpy as np
import numpy.typing as npt

from registry_plugins.samplers._alias import AliasTable
from registry_plugins.samplers._base import Ids


class Urn:
    """Equal `counts` and `recent` give equal draws."""

    def __init__(self, older_counts: Ids) -> None:
        self.counts = older_counts
        self.total = int(older_counts.sum())
        self._list = np.zeros(max(8 * len(older_counts), 2**14), np.int32)
        self._table, self._listed = AliasTable(older_counts), 0

    @property
    def recent(self) -> npt.NDArray[np.int32]:
        """The ids that are among `counts` but not yet in the table."""
        return self._list[: self._listed]

    def add(self, ids: Ids) -> None:
        np.add.at(self.counts, ids, 1)
        self.total += len(ids)
        end = self._listed + len(ids)
        if end > len(self._list):
            self._table, self._listed = AliasTable(self.counts), 0
        else:
            self._list[self._listed : end] = ids
            self._listed = end

    def draw(self, n: int, rng: np.random.Generator) -> Ids:
        # The list lies on one line with the table's columns, after the last of them.
        size = float(len(self.counts))
        counts_per_column = (self.total - self._listed) / size
        points = rng.random(n)
        points *= size + self._listed / counts_per_column
        beyond = (points >= size).nonzero()[0]
        places = (points.take(beyond) - size) * counts_per_column
        points[beyond] = 0.0
        ids = self._table.at(points)
        ids[beyond] = self._list.take(places.astype(np.int64), mode="wrap")
        return ids
