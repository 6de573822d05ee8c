"""Select the rows that a `Framing` has cut: their ids, tracks, types or places to score."""

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.fetching import Selection, copy_rows, fetch_together
from registry_core.batching.framing import Counts, Cut, Framing
from registry_core.batching.table import IdColumn, Located, Table


def select(
    table: Table, framing: Framing, key: str, located: Mapping[str, Located], cut: Cut
) -> Selection:
    """The rows of one `key` of a batch."""
    if key == framing.field:
        whole = _ids(table, framing, located, cut)
    elif track := table.tracks.get(key):
        (part,), (skip,), (count,), fill = framing.parts, cut.skips, cut.counts, (track.fill,)
        after: tuple[int | None, ...] = fill * max(1, len(part.after))
        if part.after and not track.fill:  # Unlike a label, it is stored for EOS too.
            after = (None, *after[1:])
        before = fill * len(part.before)
        whole = _surrounded(track.column, located[part.field], skip, count, before, after)
    else:
        whole = _repeated(_runs(framing, key, cut), len(cut.lengths))
    return whole._replace(starts=whole.starts + cut.first, lengths=cut.lengths)


def _ids(table: Table, framing: Framing, located: Mapping[str, Located], cut: Cut) -> Selection:
    selections = []
    for (field, before, after, _), skip, count in zip(framing.parts, *cut[:2], strict=True):
        if not after and field == framing.parts[-1].field:  # For a row that would be empty.
            after = (table.specials[field].eos or 0,)
        column = table.columns[field]
        selections.append(_surrounded(column, located[field], skip, count, before, after))
    return functools.reduce(_end_to_end, selections)


def _runs(framing: Framing, key: str, cut: Cut) -> list[tuple[int, Counts]]:
    """The token types, or a mask that is not stored, as values and their counts."""
    runs: list[tuple[int, Counts]] = []
    for part, count in zip(framing.parts, cut.counts, strict=True):
        before, after = [1] * len(part.before), [1] * len(part.after)
        if key == f"{framing.field}_types":
            values = list(part.types)
        elif framing.marks_text:
            values = [0] * len(before) + [1] + [0] * len(after)
        else:
            values = [part is framing.parts[-1]] * len(part.types)
        runs += zip(values, [*before, count, *after], strict=True)
    of_an_empty_row = 0 if framing.marks_text else runs[-1][0]
    return [*runs, (of_an_empty_row, 1)]


def _surrounded(
    column: IdColumn,
    rows: Located,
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


def _end_to_end(first: Selection, second: Selection) -> Selection:
    """Each row of `first`, followed by that of `second`."""
    lengths = first.lengths + second.lengths
    offsets = offsets_of(lengths)

    def copy_to(out: Ints) -> None:
        for each, places in ((first, offsets[:-1]), (second, offsets[:-1] + first.lengths)):
            copy_rows([fetch_together([each], [])], [out], places)

    return Selection(offsets[:-1], lengths, int(offsets[-1]), copy_to, first.dtype)


def _repeated(runs: Sequence[tuple[int, Ints | int]], rows: int) -> Selection:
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
