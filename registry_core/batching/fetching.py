"""Copy scattered rows of ids into memory, and from there into place."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, offsets_of

if TYPE_CHECKING:
    from registry_core.batching.table import Column, Located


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


def surrounded(
    column: "Column",
    rows: "Located",
    skips: Ints | int,
    counts: Ints,
    before: Sequence[int],
    after: Sequence[int | None],
) -> Selection:
    """`counts` ids of each row after its first `skips`, between others. None leaves a stored id."""
    selection = column.select(rows, skips - len(before), counts + (len(before) + len(after)))

    def copy_to(out: Ints) -> None:
        selection.copy_to(out)
        for place, opening in enumerate(before):
            out[place:][selection.starts] = opening
        ends = selection.starts + counts
        for place, closing in enumerate(after, len(before)):
            if closing is not None:
                out[place:][ends] = closing

    return selection._replace(copy_to=copy_to)


def end_to_end(first: Selection, second: Selection) -> Selection:
    """Each row of `first`, followed by that of `second`."""
    lengths = first.lengths + second.lengths
    offsets = offsets_of(lengths)

    def copy_to(out: Ints) -> None:
        for each, places in ((first, offsets[:-1]), (second, offsets[:-1] + first.lengths)):
            copy_rows([fetch_together([each], [])], [out], places)

    return Selection(offsets[:-1], lengths, int(offsets[-1]), copy_to, first.dtype)


def repeated(runs: Sequence[tuple[int, Ints | int]], rows: int) -> Selection:
    """Rows that hold each run's small value its count of times."""
    merged = itertools.groupby(runs, operator.itemgetter(0))
    values, counts = zip(*((value, sum(n for _, n in same)) for value, same in merged), strict=True)
    table = np.empty((rows, len(values)), np.int64)
    for place, count in enumerate(counts):
        table[:, place] = count
    lengths = np.zeros(rows, np.int64) + sum(counts)
    offsets = offsets_of(lengths)

    def copy_to(out: Ints) -> None:
        out[:] = np.tile(np.array(values, np.uint8), rows).repeat(table.ravel())

    return Selection(offsets[:-1], lengths, int(offsets[-1]), copy_to, np.dtype(np.uint8))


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


def runs(ids: Ints, width: int) -> npt.NDArray[np.void]:
    """A view whose element `i` is the `width` ids from place `i`. Indexing it copies whole runs."""
    size = ids.itemsize
    return np.ndarray(len(ids) - width + 1, f"V{width * size}", ids, 0, (size,))


def narrowed(lengths: Ints) -> Ints:
    """`lengths` in a small signed type, which saves memory and sorts faster."""
    return lengths.astype(np.result_type(np.int16, np.min_scalar_type(-1 - lengths.max(initial=0))))
