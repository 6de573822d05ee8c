"""Draw ids by weight, in constant time for each."""

from typing import Any

import numpy as np
import numpy.typing as npt


class AliasTable:
    """Walker's alias method: column `i` is 1 wide, and is shared by the id `i` and one other."""

    def __init__(self, weights: npt.NDArray[Any]) -> None:
        size = len(weights)
        widths = weights * (size / weights.sum())
        # Rounding can leave equal weights all just under 1.
        wide = np.flatnonzero(widths >= min(1, widths.max())).astype(np.int32)

        # Lay the narrow ids' gaps end to end, and the wide ids' surpluses beside them. A wide id
        # fills every gap that starts beside its surplus; the next wide id makes up its overdraft.
        edges = np.zeros(size + 1)
        np.subtract(1, widths, out=edges[1:])
        edges[wide + 1] = 0
        np.cumsum(edges, out=edges)
        surplus_ends = np.cumsum(np.maximum(widths[wide] - 1, 0))
        filled = np.minimum(np.searchsorted(edges, surplus_ends), size)
        filled[-1] = size
        others = np.repeat(wide, np.diff(filled, prepend=0))
        others[wide] = np.append(wide[1:], wide[-1])
        widths[wide] = 1 - (edges[filled] - surplus_ends)

        # Side by side, so that a draw misses the processor's cache once and not twice.
        ids = np.arange(size, dtype=np.int32)
        self._columns = np.empty(size, [("border", np.float64), ("jump", np.int64)])
        np.add(widths, ids, out=self._columns["border"])
        np.subtract(others, ids, out=self._columns["jump"])  # From a column's id to its other one.

    def at(self, points: npt.NDArray[np.float64]) -> npt.NDArray[np.int64]:
        """The id that owns each of `points`, which run from 0 to below the number of ids."""
        ids = points.astype(np.int64)
        # Nothing wraps here or below: that mode is the fastest at reading from a large table.
        columns = self._columns.take(ids, mode="wrap")
        ids += columns["jump"] * (points >= columns["border"])
        return ids
