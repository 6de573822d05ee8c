"""Read tab-separated lines.

Corpora keep their quotes as text, while spreadsheets wrap cells in them. Where a file could be of
either kind, the option `quoted` must say which it is.
"""

import functools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from registry_core.arrays import Ints, Ragged, Texts, offsets_of
from registry_core.errors import quote
from registry_core.io.formats import tables
from registry_core.io.formats.blanks import is_blank
from registry_core.io.formats.columns import BadCellError, Cells, Column, Tally, blank_rows
from registry_core.io.formats.headers import names_sides
from registry_core.io.formats.regular_rows import cut_out
from registry_core.io.formats.tables import Layout
from registry_core.io.ranges import FileRange

# Fewer lines than this may all be speech, in quotes that belong to it.
_LEAST_QUOTED_LINES = 3
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
# R puts a backslash before a quote where the others double it.
_CELL = rf'(?>{_QUOTED.pattern}(?![^\t])|"(?:[^"\\]|\\.)*+"|[^"\t]*+)'
_SPREADSHEET_ROW = re.compile(rf"{_CELL}(?:\t{_CELL})*", re.DOTALL)
_MOST_LINES_A_ROW = 1000
_SAY_IF_QUOTED = (
    "as a spreadsheet writes them. Set the option `quoted` to true to take such quotes off, or "
    "to false to keep them as text."
)


def find_layout(file: FileRange, columns: Sequence[Column], quoted: bool | None) -> Layout:
    """Columns are known by a header or by their numbers. A plain pair needs neither."""
    file, names = file.whole(), [column.name for column in columns]
    top = tables.first_lines(tables.top_lines(file))
    is_pair, rows = names == ["source", "target"], [line.split("\t") for _, line in top]
    if isinstance(names[0], int):
        layout = tables.by_place(file, rows[0] if rows else [], columns, "\t")
    elif found := tables.find_header(file, top, columns, "\t"):
        if is_pair and found.header != top[0][0]:  # What is above it may be pairs.
            raise file.fault(found.header or 0, "this is a header. Remove the lines above it.")
        is_quoted = all(map(_QUOTED.fullmatch, dict(top)[found.header or 0].split("\t")))
        return found._replace(quoted=True if quoted is None and is_quoted else quoted)
    elif not top or (is_pair and top[0][1].casefold() != "source"):
        layout = Layout("\t", None, len(columns), list(range(len(columns))))
    else:
        advice = (
            "It is read as tab-separated lines, and its first line is not a header with the "
            f"columns {' and '.join(map(quote, names))}. Add one, give the columns' numbers in the "
            "option `columns`, or name the file's format in the option `format`. Pairs are read "
            "by the problem parallel."
        )
        raise tables.no_header(file, top, columns, "\t", advice)
    heads = [cells[place] for cells in rows[:1] for place in layout.places if place < len(cells)]
    if not file.as_is and names_sides(heads):
        raise file.fault(
            top[0][0],
            f"{' and '.join(map(quote, heads))} look like a header. If so, name them in the "
            "options `source_field` and `target_field`. If they are a pair, set `format` to "
            '"lines".',
        )
    all_quoted = all(_QUOTED.fullmatch(cell) for cells in rows for cell in cells)
    if quoted is None and all_quoted and len(top) >= _LEAST_QUOTED_LINES and _may_be_quoted(file):
        raise file.fault(top[0][0], f"all the cells are in quotes, {_SAY_IF_QUOTED}")
    return layout._replace(quoted=quoted)


def read(
    file: FileRange, columns: Sequence[Column], quoted: bool | None, keep_blank: bool, tally: Tally
) -> Iterator[list[Cells]]:
    layout = find_layout(file, columns, quoted)
    if layout.quoted:
        yield from tables.read_quoted(file, layout, columns, keep_blank, tally)
        return
    may_be_quoted = functools.cache(lambda: _may_be_quoted(file.whole()))
    first_row = 0 if file.start or layout.header is None else layout.header + 1
    tally("rows above the header skipped", max(0, first_row - 1))
    done = 0
    for lines in file.lines():
        skipped = min(len(lines), max(0, first_row - done))
        lines, done = lines[skipped:] if skipped else lines, done + skipped
        blank = is_blank(lines)
        places = np.flatnonzero(lines.array == 0x09)
        tabs = Ragged(places, places.searchsorted(lines.offsets))
        if len(wrong := np.flatnonzero(~blank & (tabs.lengths != layout.width - 1))):
            raise file.fault(done + int(wrong[0]), _miscounted(len(tabs[wrong[0]]), layout))
        row = _first_with_doubled_quotes(lines) if layout.quoted is None else None
        if row is not None and may_be_quoted():
            raise file.fault(done + row, f"a cell has doubled quotes, {_SAY_IF_QUOTED}")
        rows = np.flatnonzero(~blank)
        cells = [_cells(lines, tabs, rows, place, layout.width) for place in layout.places]
        if keep_blank and all(column.kind == "text" for column in columns):
            cells = [_spread(each, ~blank) for each in cells]
        tally(blank_rows(columns), len(lines) - len(cells[0]))
        try:
            yield [column.of_texts(each) for column, each in zip(columns, cells, strict=True)]
        except BadCellError as error:
            raise file.fault(done + int(rows[error.row]), error) from None
        done += len(lines)


def _cells(lines: Texts, tabs: Ragged, rows: Ints, place: int, width: int) -> Texts:
    """One column of the `rows`. `tabs` has the places of each line's tabs."""
    after = tabs.offsets[rows] + place
    starts = tabs.values[after - 1] + 1 if place else lines.offsets[rows]
    ends = tabs.values[after] if place < width - 1 else lines.offsets[rows + 1]
    return cut_out(lines.array, starts, ends)


def _spread(texts: Texts, filled: np.ndarray) -> Texts:
    """`texts` in the `filled` rows, and empty strings in the others."""
    lengths = np.zeros(len(filled), np.int64)
    lengths[filled] = texts.lengths
    return Texts(texts.buffer, offsets_of(lengths))


def _may_be_quoted(file: FileRange) -> bool:
    """False if a row shows that no spreadsheet wrote the file: it has a quote outside a pair."""
    row: list[str] = []
    for lines in file.lines():
        for line in lines if row or b'"' in lines.buffer else ():
            row.append(line)
            text = "\n".join(row)
            if _SPREADSHEET_ROW.fullmatch(text):
                row = []
            # Unless a quoted cell goes on in the next line.
            elif len(row) > _MOST_LINES_A_ROW or not _SPREADSHEET_ROW.fullmatch(text + '"'):
                return False
    return not row


def _first_with_doubled_quotes(lines: Texts) -> int | None:
    is_quote = lines.array == ord('"')
    doubled = np.flatnonzero(is_quote[:-1] & is_quote[1:])
    for row in dict.fromkeys((lines.offsets.searchsorted(doubled, "right") - 1).tolist()):
        if any('""' in cell[1:-1] and _QUOTED.fullmatch(cell) for cell in lines[row].split("\t")):
            return int(row)
    return None


def _miscounted(tabs: int, layout: Layout) -> str:
    found = f"the row has {tabs} tab{'s' * (tabs != 1)}"
    breaks = "If cells in quotes hold tabs or line breaks, set the option `quoted` to true."
    if not tabs and layout.header is None:
        breaks = f'For commas or semicolons, set the option `format` to "csv". {breaks}'
    if layout.header is not None:
        return f"{found}, but the header has {layout.width - 1}. {breaks}"
    return (
        f"{found}, not {layout.width - 1}. Every row needs equally many. To pick two of more "
        f"columns, give their numbers in the option `columns`, such as [0, 1]. {breaks}"
    )
