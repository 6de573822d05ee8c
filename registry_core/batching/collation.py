"""Turn fetched rows into the arrays that a batch has for one field. Every layout does it here."""

from collections.abc import Collection, Iterable
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

from registry_core.arrays import Flags, Ints, offsets_of, runs
from registry_core.batching.fetching import Fetched
from registry_core.errors import PluginError
from registry_core.rows.tracks import FILLS
from registry_core.store.table import Table

Batch = dict[str, Any]

_ENDINGS = ("_mask", "_total", "_input", "_segments", "_positions", "_types", "_added")


def keys_beside(fields: Iterable[str]) -> set[str]:
    """The keys with which a batch may describe these fields."""
    return {field + ending for field in fields for ending in _ENDINGS}


class Collator:
    """Rows are padded to `width`, or else to the longest. `wanted` has the optional keys."""

    def __init__(
        self, field: str, table: Table, width: int | None, wanted: Collection[str]
    ) -> None:
        self.field, self._width = field, width
        self._mask, self._input = f"{field}_mask", f"{field}_input"
        self._segments, self._types = f"{field}_segments", f"{field}_types"
        self._shifts = self._input in wanted
        self._has_zero_types = f"{field}_zero_types" in wanted and self._types not in wanted
        specials = table.specials.get(field) or table.specials[table.last_field]
        pad = (specials.eos or 0) if specials.pad is None else specials.pad
        # An array takes the type of its fill.
        self._fills = {field: pad, self._input: pad, self._types: 0}
        for name, track in table.manifest.tracks.items():
            self._fills[name] = False if track.type == "bool" else FILLS[track.type]
        self._fills |= {self._mask: False, self._segments: False}

    def collate(self, fetched: Fetched, rows: slice) -> Batch:
        """Where rows hold several examples, `fetched` may have their inputs and their starts."""
        starts, lengths, fills = fetched.starts[rows], fetched.lengths[rows], self._fills
        # On the few rows of a batch, argmax, argmin and fill start quicker than max, min and ones.
        width = self._width or (lengths.item(lengths.argmax()) if len(lengths) else 1)
        arrays = {
            key: _matrix(flat, starts, width).astype(type(fills[key]))
            for key, flat in fetched.arrays.items()
        }
        ids = arrays[self.field]
        if self._shifts and self._input not in arrays:
            arrays[self._input] = inputs = np.empty(ids.shape, ids.dtype)
            inputs.ravel()[1:] = ids.ravel()[:-1]
            inputs[:, 0] = fetched.arrays[self.field][starts - 1]
        if not len(lengths) or lengths.item(lengths.argmin()) == width:
            holds_token = np.empty(ids.shape, np.bool_)
            holds_token.fill(True)
        else:  # Copying from `width` trues and as many falses is quicker than comparing.
            holds_token = _matrix(np.arange(2 * width) < width, width - lengths, width)
            filler = ~holds_token
            for key, array in arrays.items():
                array[filler] = fills[key]
        if self._segments in arrays:
            found = _segments(arrays[self._segments], lengths, holds_token)
            arrays[self._segments], arrays[f"{self.field}_positions"] = found
        elif self._mask in arrays:
            arrays[self._segments] = segments = holds_token.astype(np.int64)
            arrays[f"{self.field}_positions"] = segments * np.arange(width)
        arrays.setdefault(self._mask, holds_token)
        if self._has_zero_types:
            arrays[self._types] = np.zeros(ids.shape, np.int64)
        return arrays

    def pack(self, examples: Fetched, counts: Ints) -> Fetched:
        """The examples end to end, `counts[i]` of them in row `i`."""
        width = self._width or 1
        offsets = offsets_of(examples.lengths)
        places, row_offsets = offsets[:-1], offsets[offsets_of(counts)]
        if (lengths := np.diff(row_offsets)).max(initial=0) > width:
            raise PluginError(f"The layout overfills a row of {width:,} ids.")
        size = offsets[-1] + width
        arrays = {key: np.empty(size, flat.dtype) for key, flat in examples.arrays.items()}
        # NumPy copies all runs of one width in one call. So each example is copied as two runs
        # that overlap, its head and its tail, whose width is the largest power of two that fits.
        for power in range(width.bit_length()):
            run = 2**power
            some = np.flatnonzero(examples.lengths >> power == 1)
            for skip in (0, examples.lengths[some] - run):
                sources, targets = examples.starts[some] + skip, places[some] + skip
                for key, flat in examples.arrays.items():
                    runs(arrays[key], run)[targets] = runs(flat, run)[sources]
        arrays[self._segments] = np.zeros(size, np.bool_)
        arrays[self._segments][places] = True
        if self._shifts:
            arrays[self._input] = np.roll(arrays[self.field], 1)
            arrays[self._input][places] = examples.arrays[self.field][examples.starts - 1]
        return Fetched(arrays, row_offsets[:-1], lengths)


@attrs.frozen(eq=False)
class PackedValues:
    """A value for each example in packed rows. A slice of it has a line of `width` for each row."""

    values: npt.NDArray[Any]
    offsets: Ints
    width: int
    fill: object

    def __getitem__(self, rows: slice) -> npt.NDArray[Any]:
        offsets = self.offsets[rows.start : rows.stop + 1]
        counts = offsets[1:] - offsets[:-1]
        lines = np.full((len(counts), self.width), self.fill, self.values.dtype)
        is_held = np.arange(counts.max(initial=0)) < counts[:, None]
        lines[:, : is_held.shape[1]][is_held] = self.values[offsets[0] : offsets[-1]]
        return lines


def _matrix(flat: npt.NDArray[Any], starts: Ints, width: int) -> npt.NDArray[Any]:
    return runs(flat, width)[starts].view(flat.dtype).reshape(-1, width)


def _segments(example_starts: Flags, lengths: Ints, holds_token: Flags) -> tuple[Ints, Ints]:
    """Each place's example, counted from 1 in its row, and its position in that example."""
    shape, size = holds_token.shape, holds_token.size
    row_starts = np.arange(0, size, shape[1])
    # The flat grid is cut into pieces: the examples of each row, and then its filler.
    is_cut = np.append(example_starts, True)
    is_cut[row_starts] = is_cut[row_starts + lengths] = True
    cuts = np.flatnonzero(is_cut)
    starts, sizes = cuts[:-1], cuts[1:] - cuts[:-1]
    numbers = np.arange(1, len(cuts)) - cuts.searchsorted(row_starts)[starts // shape[1]]
    numbers *= holds_token.ravel()[starts]
    positions = np.arange(size)
    positions -= starts.repeat(sizes)
    positions[~holds_token.ravel()] = 0
    return numbers.repeat(sizes).reshape(shape), positions.reshape(shape)
