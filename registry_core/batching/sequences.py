"""Fetch the rows that a `Framing` has cut: their ids, tracks, types and places to score."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.fetching import Fetched
from registry_core.batching.framing import Cut, FramedText, Framing
from registry_core.batching.table import IdColumn, Located, Table


def fetch_rows(
    table: Table,
    framing: Framing,
    wanted: Collection[str],
    located: Mapping[str, Located],
    cut: Cut,
) -> Fetched:
    contents = [_contents(table, framing, part, wanted) for part in framing.parts]
    texts = []
    for part, own, skips, counts in zip(framing.parts, contents, *cut[:2], strict=True):
        columns = {key: text for key, (_, text, _) in own.items() if not isinstance(text, int)}
        # There is room for the frame, and for one id more in a row that would be empty.
        before, size = len(part.before), counts + len(part.types)
        column, rows = table.columns[part.field], located[part.field]
        arrays, starts = column.gather(columns, rows, skips - before, size)
        texts.append(Fetched(arrays, starts + before, counts))
    sizes = np.array([[len(arrays[framing.field])]])
    if len(texts) > 1:
        texts, sizes = _joined(texts, framing.parts)
    arrays = texts[0].arrays
    for key in contents[0]:
        if key not in arrays:
            values = np.array([own[key][1] for own in contents], np.uint8)
            arrays[key] = np.tile(values, len(sizes)).repeat(sizes.ravel())
        for text, own in zip(texts, contents, strict=True):
            text.surround(key, own[key][0], own[key][2])
    starts = texts[0].starts + (cut.first - len(framing.parts[0].before))
    return Fetched(arrays, starts, cut.lengths)


def _contents(
    table: Table, framing: Framing, part: FramedText, wanted: Collection[str]
) -> dict[str, tuple[Sequence[int], IdColumn | int, Sequence[int | None]]]:
    """For each key, what stands before the part's text, on it, and after it."""
    field, is_last, closing = framing.field, part is framing.parts[-1], part.after
    if is_last and not closing:  # For a row that would be empty.
        closing = (table.specials[part.field].eos or 0,)
    before, after = len(part.before), len(closing)
    contents: dict[str, tuple[Sequence[int], IdColumn | int, Sequence[int | None]]]
    contents = {field: (part.before, table.columns[part.field], closing)}
    if f"{field}_types" in wanted:
        types = part.types
        contents[f"{field}_types"] = types[:before], types[before], types[len(types) - after :]
    if f"{field}_mask" in wanted:  # An objective may change any text. Otherwise the target counts.
        frame, text = (0, 1) if framing.marks_text else (int(is_last), int(is_last))
        contents[f"{field}_mask"] = [frame] * before, text, [frame] * after
    for name, (own_field, column, fill, _) in table.tracks.items():
        if own_field == field:
            on_eos = None if part.after and not fill else fill  # Unlike a tag, a mask covers EOS.
            contents[name] = [fill] * before, column, [on_eos, *[fill] * (after - 1)]
    return contents


def _joined(texts: list[Fetched], parts: list[FramedText]) -> tuple[list[Fetched], Ints]:
    """Each source before its target in the same arrays, and the places that each takes there."""
    (source, target), (opening, closing) = texts, parts
    sizes = np.zeros((len(source.lengths) + 1, 2), np.int64)
    sizes[:-1, 0] = source.lengths + (len(opening.before) + len(opening.after))
    sizes[:-1, 1] = target.lengths + (len(closing.after) + 1)
    sizes[-1] = sizes.max() + 1  # So that the longest row fits at the last start.
    starts = offsets_of(sizes.ravel())[:-1].reshape(-1, 2)[:-1]
    arrays = source.empty_arrays(int(sizes.sum()))
    source = source.moved(arrays, starts[:, 0] + len(opening.before))
    return [source, target.moved(arrays, starts[:, 1])], sizes
