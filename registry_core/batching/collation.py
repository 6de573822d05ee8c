"""Turn rows of ids into the arrays that a batch has for one field. Every layout does it here."""

from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Ints
from registry_core.batching.fetching import runs
from registry_core.batching.table import Flags

Batch = dict[str, Any]


class Grid(NamedTuple):
    """Rows of ids and of their tracks, by a batch's keys. What is past a row's length is junk."""

    arrays: dict[str, Any]
    lengths: Ints
    previous: Ints | None = None  # The input for each row's first id.
    example_starts: Flags | None = None  # If a row may hold several examples.
    openers: Ints | None = None  # At `example_starts`, the input for the example's first id.

    def rows(self, chosen: slice) -> "Grid":
        arrays = {key: array[chosen] for key, array in self.arrays.items()}
        others = [None if each is None else each[chosen] for each in self[2:]]
        return Grid(arrays, self.lengths[chosen], *others)  # type: ignore[arg-type]


class Collator(NamedTuple):
    field: str
    fills: dict[str, int | bool]  # For each array of a grid. An array takes the type of its fill.
    shifts: bool
    isolates: bool  # Whether each example is a segment, and not each row.
    has_zero_types: bool
    for_objective: bool  # It gets the rows' lengths in place of a segment for each.

    def collate(self, grid: Grid) -> Batch:
        field, fills = self.field, self.fills
        arrays = {key: array.astype(type(fills[key])) for key, array in grid.arrays.items()}
        ids = arrays[field]
        if self.shifts:
            arrays[f"{field}_input"] = inputs = shifted(ids, grid.previous)
            if grid.openers is not None:
                inputs[grid.example_starts] = grid.openers[grid.example_starts]
        width = ids.shape[1]
        if not np.count_nonzero(grid.lengths != width):
            holds_token = np.ones(ids.shape, np.bool_)
        else:
            step = runs(np.arange(2 * width) < width, width)  # Copying beats comparing.
            holds_token = step[width - grid.lengths].view(np.bool_).reshape(ids.shape)
            filler = ~holds_token
            for key, array in arrays.items():
                array[filler] = fills.get(key, fills[field])
        if self.for_objective:
            arrays[f"{field}_lengths"] = grid.lengths.astype(np.int64)
        if self.isolates or (f"{field}_mask" in arrays and not self.for_objective):
            found = _segments(grid, holds_token) if self.isolates else one_segment(holds_token)
            arrays[f"{field}_segments"], arrays[f"{field}_positions"] = found
        arrays.setdefault(f"{field}_mask", holds_token)
        if self.has_zero_types:
            arrays[f"{field}_types"] = np.zeros(ids.shape, np.int64)
        return arrays


def shifted(ids: Ints, previous: Ints | int | None) -> Ints:
    """The id before each place."""
    inputs = np.empty(ids.shape, ids.dtype)
    inputs.ravel()[1:] = ids.ravel()[:-1]
    if previous is not None:
        inputs[:, 0] = previous
    return inputs


def one_segment(holds_token: Flags) -> tuple[Ints, Ints]:
    segments = holds_token.astype(np.int64)
    return segments, segments * np.arange(segments.shape[1])


def _segments(grid: Grid, holds_token: Flags) -> tuple[Ints, Ints]:
    """Each place's example, counted from 1 in its row, and its position in that example."""
    assert grid.example_starts is not None
    shape, size = holds_token.shape, holds_token.size
    row_starts = np.arange(0, size, shape[1])
    # The flat grid is cut into pieces: the examples of each row, and then its filler.
    is_cut = np.append(grid.example_starts, True)
    is_cut[row_starts] = is_cut[row_starts + grid.lengths] = True
    cuts = np.flatnonzero(is_cut)
    starts, sizes = cuts[:-1], cuts[1:] - cuts[:-1]
    numbers = np.arange(1, len(cuts)) - cuts.searchsorted(row_starts)[starts // shape[1]]
    numbers *= holds_token.ravel()[starts]
    positions = np.arange(size)
    positions -= starts.repeat(sizes)
    positions[~holds_token.ravel()] = 0
    return numbers.repeat(sizes).reshape(shape), positions.reshape(shape)
