"""Copy rows into memory with their frames, and merge those of several sources."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.framing import Framing, Rows
from registry_core.rows.tracks import FILLS
from registry_core.store.columns import cover, window_width
from registry_core.store.table import Table

Arrays = dict[str, npt.NDArray[Any]]


class Fetched(NamedTuple):
    """One field's rows: flat arrays of its ids, mask, tracks and so on, by their keys in a batch.

    Row `i` is at `starts[i]` in every array, and the longest row would fit there too. What lies
    between rows means nothing.
    """

    arrays: Arrays
    starts: Ints
    lengths: Ints

    def surround(self, key: str, before: Sequence[int], after: Sequence[int | None]) -> None:
        """Write these values next to each row. None leaves what is there."""
        array, ends = self.arrays[key], self.starts + self.lengths
        for place, opening in enumerate(before, -len(before)):
            array[self.starts + place] = opening
        for place, closing in enumerate(after):
            if closing is not None:
                array[ends + place] = closing


def fetch_rows(
    table: Table, framing: Framing, rows: Rows, wanted: Collection[str], marks_text: bool
) -> Fetched:
    """The ids and `wanted` arrays. With `marks_text`, the mask is on all text and on no frame."""
    field, width = framing.field, window_width(rows.texts[-1].lengths)
    parts: list[tuple[Fetched, Ints]] = []
    for part, text in zip(framing.parts, rows.texts, strict=True):
        is_last, after = part is framing.parts[-1], part.after
        sizes = len(part.before) + text.lengths + len(after)
        if is_last:
            after = after or (table.specials[part.field].eos or 0,)  # For a row that is empty.
            margin: Any = len(part.before)
            sizes += 1
            sizes[-1:] += rows.lengths.max(initial=0)
        else:  # A source ends where its last window does, so that the target's can follow.
            margin = len(part.before) + -sizes % width
        windows, bounds = cover(text.starts - margin, sizes, width)
        ids = table.columns[part.field].windows(windows, width).ravel()
        own = Fetched({field: ids}, bounds[:-1] * width + margin, text.lengths)
        own.surround(field, part.before, after)

        opening, closing = len(part.before), len(after)
        if (key := f"{field}_types") in wanted:
            own.arrays[key] = np.full(len(ids), part.types[opening], np.uint8)
            own.surround(key, part.types[:opening], part.types[len(part.types) - closing :])
        if (key := f"{field}_mask") in wanted and field not in table.masks:
            own.arrays[key] = np.full(len(ids), is_last or marks_text, np.uint8)
            if marks_text:
                own.surround(key, [0] * opening, [0] * closing)
        for key, track in table.manifest.tracks.items():
            if track.field == field:
                own.arrays[key] = table.tracks[key].windows(windows, width).ravel()
                fill = FILLS[track.type]
                on_eos = None if part.after and not fill else fill  # A mask covers EOS; a tag not.
                own.surround(key, [fill] * opening, [on_eos, *[fill] * (closing - 1)])
        parts.append((own, bounds))

    (arrays, starts, _), bounds = parts[0]
    if len(parts) > 1:  # Each source's windows, and then its target's.
        target, target_bounds = parts[1]
        numbers = [np.arange(len(starts)).repeat(np.diff(b)) for b in (bounds, target_bounds)]
        order = np.concatenate(numbers).argsort(kind="stable")
        for key in arrays:
            both = np.concatenate([arrays[key], target.arrays[key]]).reshape(-1, width)
            arrays[key] = both.take(order, axis=0).ravel()
        starts = starts + target_bounds[:-1] * width
    return Fetched(arrays, starts + (rows.first - len(framing.parts[0].before)), rows.lengths)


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
    lengths, arrays = merge([part.lengths for part in parts], places), {}
    for key, array in parts[0].arrays.items():
        pieces = [part.arrays[key] for part in parts]
        arrays[key] = np.concatenate([*pieces, np.empty(lengths.max(), array.dtype)])
    firsts = offsets_of([len(piece) for piece in pieces])
    starts = [part.starts + first for part, first in zip(parts, firsts, strict=False)]
    return Fetched(arrays, merge(starts, places), lengths)
