"""Copy scattered rows of ids into memory, and from there into place."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, offsets_of


class Selection(NamedTuple):
    """Rows not yet read. Once `copy_to` has filled `size` ids, row `i` is at `starts[i]` there."""

    starts: Ints
    lengths: Ints
    size: int
    copy_to: Callable[[Ints], None]
    dtype: np.dtype[Any]


class Fetched(NamedTuple):
    """Row `i` is at `starts[i]` in `ids`, and the longest row would fit there too."""

    ids: Ints
    starts: Ints
    lengths: Ints

    def matrix(self, rows: slice, width: int) -> Ints:
        """`width` ids from the start of each row. Past a row's end they mean nothing."""
        return runs(self.ids, width)[self.starts[rows]].view(self.ids.dtype).reshape(-1, width)

    def previous(self) -> Ints:
        """The id before each row."""
        return self.ids[self.starts - 1]


def copy_rows(sources: Sequence[Fetched], outs: Sequence[Ints], places: Ints) -> None:
    """Write the rows of each source, which have the same lengths, at their places in its `out`."""
    # Rows of one length are copied in one call.
    order = np.argsort(narrowed(sources[0].lengths), kind="stable")
    lengths, places = sources[0].lengths[order], places[order]
    bounds = np.flatnonzero(np.diff(lengths, prepend=0, append=0)).tolist()
    groups = [(int(lengths[a]), slice(a, b)) for a, b in itertools.pairwise(bounds)]
    for source, out in zip(sources, outs, strict=True):
        starts = source.starts[order]
        for width, here in groups:
            runs(out, width)[places[here]] = runs(source.ids, width)[starts[here]]


def fetch_together(selections: Sequence[Selection], places: Sequence[Ints]) -> Fetched:
    """Read the selections into one array. Each one's rows go to its `places` among all the rows."""
    bounds = offsets_of([each.size for each in selections]).tolist()
    lengths = merge([each.lengths for each in selections], places)
    ids = np.empty(bounds[-1] + lengths.max(initial=1), selections[0].dtype)
    starts = []
    for selection, (first, stop) in zip(selections, itertools.pairwise(bounds), strict=True):
        selection.copy_to(ids[first:stop])
        starts.append(selection.starts + first)
    return Fetched(ids, merge(starts, places), lengths)


def merge(parts: Sequence[Any], places: Sequence[Ints]) -> Any:
    """One array with the rows of each part at that part's places."""
    if len(parts) == 1:
        return parts[0]
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    merged = np.empty(shape, np.result_type(*(part.dtype for part in parts)))
    for part, where in zip(parts, places, strict=True):
        merged[where] = part
    return merged


def runs(ids: npt.NDArray[Any], width: int) -> npt.NDArray[np.void]:
    """A view whose element `i` is the `width` ids from place `i`. Indexing it copies whole runs."""
    size = ids.itemsize
    return np.ndarray(len(ids) - width + 1, f"V{width * size}", ids, 0, (size,))


def narrowed(lengths: Ints) -> Ints:
    """`lengths` in a small signed type, which saves memory and sorts faster."""
    return lengths.astype(np.result_type(np.int16, np.min_scalar_type(-1 - lengths.max(initial=0))))
