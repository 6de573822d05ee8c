"""Rows that have been copied into memory, and the ways to rearrange them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, offsets_of

Arrays = dict[str, npt.NDArray[Any]]

_LONG = 64


class Fetched(NamedTuple):
    """One field's rows: flat arrays of its ids, mask, tracks and so on, by their keys in a batch.

    Row `i` is at `starts[i]` in every array, and the longest row would fit there too. What lies
    between rows means nothing.
    """

    arrays: Arrays
    starts: Ints
    lengths: Ints

    def matrix(self, key: str, starts: Ints, width: int) -> npt.NDArray[Any]:
        array = self.arrays[key]
        return runs(array, width)[starts].view(array.dtype).reshape(-1, width)

    def surround(self, key: str, before: Sequence[int], after: Sequence[int | None]) -> None:
        """Write these values next to each row. None leaves what is there."""
        array, ends = self.arrays[key], self.starts + self.lengths
        for place, opening in enumerate(before, -len(before)):
            array[self.starts + place] = opening
        for place, closing in enumerate(after):
            if closing is not None:
                array[ends + place] = closing

    def empty_arrays(self, size: int) -> Arrays:
        return {key: np.empty(size, array.dtype) for key, array in self.arrays.items()}

    def moved(self, arrays: Arrays, places: Ints) -> "Fetched":
        """The rows, copied to these places in other arrays."""
        # Rows of one width take one call. Long ones seldom share a length, so they are copied as
        # two pieces that overlap, whose width is a power of two.
        powers = 1 << np.frexp(self.lengths)[1] >> 1
        widths = narrowed(np.where(self.lengths < _LONG, self.lengths, powers))
        order = np.argsort(widths, kind="stable")
        bounds = np.flatnonzero(np.diff(widths[order], prepend=0, append=0)).tolist()
        for first, stop in itertools.pairwise(bounds):
            rows, width = order[first:stop], int(widths[order[first]])
            sources, targets = self.starts[rows], places[rows]
            if width >= _LONG:
                rest = self.lengths[rows] - width
                sources, targets = (np.append(each, each + rest) for each in (sources, targets))
            for key, array in self.arrays.items():
                runs(arrays[key], width)[targets] = runs(array, width)[sources]
        return Fetched(arrays, places, self.lengths)


def merge(parts: Sequence[Any], places: Sequence[Ints]) -> Any:
    """One array with the rows of each part at that part's places."""
    if len(parts) == 1:
        return parts[0]
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    merged = np.empty(shape, np.result_type(*(part.dtype for part in parts)))
    for part, where in zip(parts, places, strict=True):
        merged[where] = part
    return merged


def merge_fetched(parts: Sequence[Fetched], places: Sequence[Ints]) -> Fetched:
    if len(parts) == 1:
        return parts[0]
    lengths = merge([part.lengths for part in parts], places)
    room = parts[0].empty_arrays(lengths.max())
    arrays = {k: np.concatenate([*(part.arrays[k] for part in parts), room[k]]) for k in room}
    firsts = offsets_of([len(next(iter(part.arrays.values()))) for part in parts])
    starts = [part.starts + first for part, first in zip(parts, firsts, strict=False)]
    return Fetched(arrays, merge(starts, places), lengths)


def runs(ids: npt.NDArray[Any], width: int) -> npt.NDArray[np.void]:
    """A view whose element `i` is the `width` ids from place `i`. Indexing it copies whole runs."""
    size = ids.itemsize
    return np.ndarray(len(ids) - width + 1, f"V{width * size}", ids, 0, (size,))


def narrowed(lengths: Ints) -> Ints:
    """`lengths` in a small signed type, which saves memory and sorts faster."""
    return lengths.astype(np.result_type(np.int16, np.min_scalar_type(-1 - lengths.max(initial=0))))
