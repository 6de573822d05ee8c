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
        self._list = np.zeros(max(2 * len(older_counts), 2**14), np.int32)
        self._table, self._listed = AliasTable(older_counts), 0

    @property
    def counts(self) -> Ints:
        return self._counts[:-1]

    @property
    def recent(self) -> npt.NDArray[np.int32]:
        """The ids that are among `counts` but not yet in the table."""
        return self._list[: self._listed]

    def add(self, ids: Ints) -> None:
        np.add.at(self.counts, ids, 1)
        self._total += len(ids)
        end = self._listed + len(ids)
        if end > len(self._list):
            self._table, self._listed = AliasTable(self.counts), 0
        else:
            self._list[self._listed : end] = ids
            self._listed = end

    def draw(self, n: int, rng: np.random.Generator) -> Ints:
        places = (rng.random(n) * float(self._total)).astype(np.int64)
        ids = self._list.take(np.minimum(places, self._listed), mode="wrap").astype(np.int64)
        older = (places >= self._listed).nonzero()[0]
        ids[older] = self._table.draw(len(older), rng)
        return ids

    def probability(self, ids: npt.NDArray[Any]) -> npt.NDArray[np.float64]:
        return look_up(self._counts, ids).astype(np.float64) / float(self._total)
