"""Read the rows of a table whose shape is known.

In tab-separated corpora quotes are text, while spreadsheets wrap cells in them. Where a file could
be of either kind, the option `quoted` must say which it is.
"""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from registry_core.errors import quote
from registry_core.io.formats.cells import blank_rows, parsed
from registry_core.io.formats.columns import Column, RawBlock
from registry_core.io.lines import MAX_LINE_BYTES, FileRange, Tally, count_lines, with_head

_BLOCK_BYTES, _MOST_BLOCK_LINES = 2**18, 4096
# A tab-separated cell in quotes. It may go on after the block's end.
_IN_QUOTES = re.compile(rb'"(?<![^\t\n]")((?:[^"]++|"")*+)(?:"(?![^\t\n])|\Z)')
SAY_IF_QUOTED = (
    "as a spreadsheet writes them. Set the option `quoted` to true to take such quotes off, or "
    "to false to keep them as text."
)


class TableShape(NamedTuple):
    delimiter: str
    quoted: bool | None  # None takes quotes as text, unless they may be a spreadsheet's.
    width: int = 0
    places: Sequence[int | None] = ()  # Of each column that was asked for, if the table has it.
    header: Sequence[str] = ()
    header_line: int = 0  # From 1; 0 if the file has none.
    is_spaced: bool = False  # Whether a space after a delimiter belongs to it.


def split_rows(
    file: FileRange, blocks: Iterable[bytes], shape: TableShape, titles: int, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line, below so many lines of titles."""
    every = itertools.chain.from_iterable(map(io.BytesIO, blocks))
    lines = map(bytes.decode, itertools.islice(every, titles, None))
    if shape.quoted:
        return _parsed(file, lines, shape, titles, strict)
    bare = map(str.removesuffix, lines, itertools.repeat("\n"))
    return enumerate(map(str.split, bare, itertools.repeat(shape.delimiter)), titles + 1)


def _parsed(
    file: FileRange, lines: Iterator[str], shape: TableShape, titles: int, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    reader = csv.reader(
        lines, delimiter=shape.delimiter, skipinitialspace=shape.is_spaced, strict=strict
    )
    line = top = titles + 1
    try:
        for row in reader:
            yield line, row
            line = top + reader.line_num
    except csv.Error as error:
        raise file.fault(
            line - 1,
            f"the row cannot be read ({str(error).partition(' - ')[0]}). A cell that starts with "
            "a quote must end with one, and the quotes within it must be doubled.",
        ) from error


def read(
    file: FileRange,
    blocks: Iterator[bytes],
    shape: TableShape,
    columns: Sequence[Column],
    keep_blank: bool,
    tally: Tally,
) -> Iterator[RawBlock]:
    head, blocks = with_head(blocks)
    block_lines = min(count_lines(head) * _BLOCK_BYTES // (len(head) + 1), _MOST_BLOCK_LINES)
    if shape.quoted is None:
        blocks = _refusing_quotes(file, blocks, shape.width)
    header_line = 0 if file.start else shape.header_line
    tally("rows above the header skipped", titles := max(0, header_line - 1))
    rows = split_rows(file, blocks, shape, titles, strict=True)
    repeats = _repeats(next(rows)[1] if header_line else shape.header)
    keeps_empty = keep_blank and all(column.kind == "text" for column in columns)
    width, block_end = shape.width, block_lines
    # Its last cell clears nearly every row of being blank or a header.
    telling = ("", *{row[-1] for row in repeats})
    cells: list[str] = []  # Row after row.
    lines: list[int] = []
    for line, row in rows:
        if len(row) != width or row[-1] in telling:
            if row in repeats:
                tally("repeated headers skipped", 1)
                continue
            is_blank = not "".join(row).strip()
            if is_blank and not keeps_empty:
                tally(blank_rows(columns), 1)
                continue
            if len(row) != width:
                if not is_blank:
                    raise file.fault(line - 1, _miscounted(len(row), shape))
                row = [""] * width
        cells += row
        lines.append(line)
        if line >= block_end:
            yield _block(file, cells, lines, shape, columns)
            cells, lines, block_end = [], [], line + block_lines
    yield _block(file, cells, lines, shape, columns)


def _block(
    file: FileRange,
    cells: list[str],
    lines: list[int],
    shape: TableShape,
    columns: Sequence[Column],
) -> RawBlock:
    found = [
        [None] * len(lines) if place is None else parsed(cells[place :: shape.width], column)
        for column, place in zip(columns, shape.places, strict=True)
    ]
    return RawBlock(found, np.array(lines, np.int64), file.place)


def _repeats(header: Sequence[str]) -> list[list[str]]:
    """Where files were joined, the header comes again, perhaps behind a byte-order mark."""
    forms = ["{}", "\ufeff{}", '\ufeff"{}"'] if header else []
    return [[form.format(header[0]), *header[1:]] for form in forms]


def _miscounted(cells: int, shape: TableShape) -> str:
    advice = (
        f"A cell that holds {quote(shape.delimiter)} or a line break must be in double quotes."
        if shape.quoted
        else "If cells in quotes hold tabs or line breaks, set the option `quoted` to true."
    )
    return (
        f"the row has {cells} cell{'' if cells == 1 else 's'}, but the "
        f"{'header' if shape.header_line else 'first row'} has {shape.width}. {advice}"
    )


def _refusing_quotes(file: FileRange, blocks: Iterator[bytes], width: int) -> Iterator[bytes]:
    may_be_quoted = functools.cache(lambda: _quotes_wrap_cells(file.whole()))
    # A spreadsheet quotes only cells that hold these, so round others quotes are speech.
    # One column does not show which delimiter it was written for.
    needing = set(b'"\t\n' if width > 1 else b'"\t\n,;|:')
    done = 0
    for data in blocks:
        cells = (m for m in _IN_QUOTES.finditer(data) if not m[1] or needing.intersection(m[1]))
        if (cell := next(cells, None)) and may_be_quoted():
            row = done + data.count(b"\n", 0, cell.start())
            raise file.fault(row, f"a cell is in quotes, {SAY_IF_QUOTED}")
        yield data
        done += count_lines(data)


def _quotes_wrap_cells(file: FileRange) -> bool:
    """Whether a spreadsheet could have written the file: its quotes open and close whole cells."""
    is_open = 0
    for data in file.blocks():
        array = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(array == ord('"'))
        # Before the first byte comes the last, which is a line end.
        outside = np.concatenate([quotes[is_open::2] - 1, quotes[1 - is_open :: 2] + 1])
        if array[outside].tobytes().strip(b'"\t\n'):
            return False
        is_open = (is_open + len(quotes)) % 2
    return not is_open
