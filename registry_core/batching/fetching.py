"""Copy rows into memory with their frames, tracks, types and places to score."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints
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


def fetch_rows(table: Table, framing: Framing, rows: Rows, wanted: Collection[str]) -> Fetched:
    width = window_width(rows.texts[-1].lengths)
    (arrays, starts, _), bounds = _fetch_part(table, framing, rows, wanted, 0, width)
    if len(framing.parts) > 1:  # Each source's windows are followed by its target's.
        targets, target_bounds = _fetch_part(table, framing, rows, wanted, 1, width)
        owners = [np.arange(len(starts)).repeat(np.diff(b)) for b in (bounds, target_bounds)]
        order = np.concatenate(owners).argsort(kind="stable")
        for key in arrays:
            windows = np.concatenate([arrays[key], targets.arrays[key]]).reshape(-1, width)
            arrays[key] = windows.take(order, axis=0).ravel()
        starts = starts + target_bounds[:-1] * width
    return Fetched(arrays, starts + (rows.first - len(framing.parts[0].before)), rows.lengths)


def _fetch_part(
    table: Table, framing: Framing, rows: Rows, wanted: Collection[str], number: int, width: int
) -> tuple[Fetched, Ints]:
    """One part's texts with their frames, in windows of `width`, and the offsets of each one's."""
    part, text = framing.parts[number], rows.texts[number]
    is_last = part is framing.parts[-1]
    opening, after = len(part.before), part.after
    sizes = text.lengths + (opening + len(after))
    if is_last:
        after = after or (table.specials[part.field].eos or 0,)  # For a row that would be empty.
        sizes += 1
        sizes[-1:] += rows.lengths.max(initial=0)  # So that the longest row fits at any start.
    # A source ends where its last window does, so that its target can follow it with no gap.
    margins = opening if is_last else opening + -sizes % width
    windows, bounds = cover(text.starts - margins, sizes, width)
    ids = table.columns[part.field].windows(windows, width).ravel()
    field, closing = framing.field, len(after)
    arrays = {field: ids}
    texts = Fetched(arrays, bounds[:-1] * width + margins, text.lengths)
    texts.surround(field, part.before, after)
    if (key := f"{field}_types") in wanted:
        arrays[key] = np.full(len(ids), part.types[opening], np.uint8)
        texts.surround(key, part.types[:opening], part.types[len(part.types) - closing :])
    if (key := f"{field}_mask") in wanted and field not in table.masks:
        # An objective may change any text, but no frame. Otherwise the target is scored.
        arrays[key] = np.full(len(ids), is_last or framing.has_objective, np.uint8)
        if framing.has_objective:
            texts.surround(key, [0] * opening, [0] * closing)
    for key, track in table.manifest.tracks.items():
        if track.field == field:
            arrays[key] = table.tracks[key].windows(windows, width).ravel()
            fill = FILLS[track.type]
            on_eos = None if part.after and not fill else fill  # Unlike a tag, a mask covers EOS.
            texts.surround(key, [fill] * opening, [on_eos, *[fill] * (closing - 1)])
    return texts, bounds
