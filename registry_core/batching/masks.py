"""Count the scored tokens of any stretch of a split, without reading its mask again."""

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.table import IdColumn

_CHUNK = 2**18


class ScoredTokens:
    """It keeps where the runs of scored tokens start and end: a few numbers for each reply."""

    def __init__(self, mask: IdColumn) -> None:
        found, done, last = [np.zeros(1, np.int64)], 0, 0
        for flags in mask.ids(_CHUNK):
            if flags[0] != last:
                found.append(np.array([done]))
            found.append(done + 1 + np.flatnonzero(flags[1:] != flags[:-1]))
            done, last = done + len(flags), flags[-1]
        edges = np.append(np.concatenate(found), done)
        runs = np.diff(edges)
        runs[::2] = 0  # Unscored and scored runs take turns.
        self._edges, self._before = edges.astype(np.float64), offsets_of(runs).astype(np.float64)

    def between(self, starts: Ints, stops: Ints) -> Ints:
        first, last = (np.interp(each, self._edges, self._before) for each in (starts, stops))
        return np.maximum(last - first, 0).astype(np.int64)
