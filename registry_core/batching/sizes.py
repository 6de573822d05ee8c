"""How large units are, which is all that a plan knows of them."""

from typing import NamedTuple

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.store.columns import ShardedColumn

_CHUNK = 2**18


class Sizes(NamedTuple):
    widths: Ints  # The length of each unit's longest field. Over the limit, the unit is skipped.
    scored: Ints  # A line for each field, with the tokens that each unit scores.

    def take(self, units: Ints) -> "Sizes":
        return Sizes(self.widths.take(units), self.scored.take(units, axis=1))


class Volume(NamedTuple):
    """What one pass over a source serves."""

    units: int
    ids: int  # Roughly, in the widest field.
    predicted: int
    lost: float = 0.0  # The share of the tokens that are cut off or skipped.


class ScoredTokens:
    """Counts those of any stretch of the stream, from where a mask's runs start and end."""

    def __init__(self, mask: ShardedColumn) -> None:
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


def narrowed(lengths: Ints) -> Ints:
    """`lengths` in a small signed type, which saves memory and sorts faster."""
    longest = lengths.max(initial=0)
    return lengths.astype(np.int16 if longest < 2**15 else np.min_scalar_type(-1 - longest))
