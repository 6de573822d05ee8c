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

from registry_core.io.formats.columns import Cells, Column, RawBlock
from registry_core.io.lines import MAX_LINE_BYTES, FileRange, Tally, count_lines

_INTEGER = re.compile(r"[+-]?[0-9]{1,30}(?=(\.0*)?$)")
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# A tab-separated cell in quotes. It may go on after the block's end.
_IN_QUOTES = re.compile(rb'"(?<![^\t\n]")((?:[^"]++|"")*+)(?:"(?![^\t\n])|\Z)')
# Where files were joined, a row may start with a byte-order mark, which makes quotes text.
_FIRST_CELLS = "{}", "\ufeff{}", '\ufeff"{}"'
_MISCOUNTED = (
    "the table has {} columns, and the row has {}. A cell that holds a delimiter or a line "
    "break must be in double quotes, and in TSV the option `quoted` must then be true."
)
SAY_IF_QUOTED = (
    "as a spreadsheet writes them. Set the option `quoted` to true to take such quotes off, or "
    "to false to keep them as text."
)


class TableShape(NamedTuple):
    delimiter: str
    quoted: bool | None  # None takes quotes as text, unless they may be a spreadsheet's.
    width: int = 0
    places: Sequence[tuple[Column, int | None]] = ()  # Of each column asked for, if it is there.
    header: Sequence[str] = ()
    header_line: int = 0  # From 1; 0 if the file has none.
    is_spaced: bool = False  # Whether a space after a delimiter belongs to it.


def first_rows(
    file: FileRange, head: bytes, delimiter: str, quoted: bool | None
) -> Iterator[tuple[int, list[str]]]:
    """Up to 1,000 rows that are not blank. Nothing is refused, since this split is only a guess."""
    rows = _rows(file, [head.replace(b"\r", b" ")], TableShape(delimiter, quoted), 0, strict=False)
    return itertools.islice(((line, row) for line, row in rows if "".join(row).strip()), 1000)


def is_even(rows: Sequence[list[str]]) -> bool:
    """Whether all have one width, of several cells. The last of many may be cut short."""
    return {*map(len, rows[:-1] if rows[9:] else rows)} == {len(rows[0])} != {1}


def _rows(
    file: FileRange, blocks: Iterable[bytes], shape: TableShape, titles: int, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line, below so many lines of titles."""
    every = itertools.chain.from_iterable(map(io.BytesIO, blocks))
    lines, line = map(bytes.decode, itertools.islice(every, titles, None)), titles + 1
    if not shape.quoted:
        bare = map(str.removesuffix, lines, itertools.repeat("\n"))
        yield from enumerate(map(str.split, bare, itertools.repeat(shape.delimiter)), line)
        return
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    reader = csv.reader(
        lines, delimiter=shape.delimiter, skipinitialspace=shape.is_spaced, strict=strict
    )
    try:
        for row in reader:
            yield line, row
            line = titles + 1 + reader.line_num
    except csv.Error as error:
        raise file.fault(
            line - 1,
            f"the row cannot be read ({str(error).partition(' - ')[0]}). A cell that starts with "
            "a quote must end with one, and the quotes within it must be doubled.",
        ) from error


def read(
    file: FileRange, blocks: Iterator[bytes], shape: TableShape, keep_blank: bool, tally: Tally
) -> Iterator[RawBlock]:
    """A block holds the rows that end in one of `blocks`."""
    blocks_read = 0

    def counted(data: bytes) -> bytes:
        nonlocal blocks_read
        blocks_read += 1
        return data

    if shape.quoted is None:
        blocks = _refusing_quotes(file, blocks, shape.width)
    header_line = 0 if file.start else shape.header_line
    tally("rows above the header skipped", titles := max(0, header_line - 1))
    if shape.quoted and header_line:  # As in 0.2.0: block ends decide shared vocabularies.
        blocks = itertools.chain([next(blocks) + next(blocks, b"")], blocks)
    rows = _rows(file, map(counted, blocks), shape, titles, strict=True)
    header = next(rows)[1] if header_line else list(shape.header)
    keeps_blank = keep_blank and all(column.kind == "text" for column, _ in shape.places)
    # Its last cell clears nearly every row of being blank or a header.
    suspects = {"", *(form.format(name).lower() for name in header for form in _FIRST_CELLS)}
    width, short = shape.width, max(map(len, suspects))
    for _, block in itertools.groupby(rows, lambda _: blocks_read):
        cells, lines, blanks = [], [], 0  # The cells are row after row.
        for line, row in block:
            if len(row) != width or (len(row[-1]) <= short and row[-1].lower() in suspects):
                is_blank = not "".join(row).strip()
                if is_blank and not keeps_blank:
                    blanks += 1
                    continue
                if not is_blank and len(row) != width:
                    raise file.fault(line - 1, _MISCOUNTED.format(width, len(row)))
                if _repeats(header, row, file, line):
                    tally("repeated headers skipped", 1)
                    continue
                row = row if len(row) == width else [""] * width
            cells += row
            lines.append(line)
        found = [
            [None] * len(lines) if place is None else _parsed(cells[place::width], column)
            for column, place in shape.places
        ]
        yield RawBlock(found, np.array(lines, np.int64), file.place, blanks)


def _repeats(header: list[str], row: list[str], file: FileRange, line: int) -> bool:
    """Whether `row` is the header again, as where files were joined."""
    if len(header) == 1:  # One word in another letter case may well be a text.
        return row in [[form.format(header[0])] for form in _FIRST_CELLS]
    names, cells = ([cell.strip('\ufeff"').lower() for cell in each] for each in (header, row))
    if cells != names and sorted(cells) == sorted(names):
        raise file.fault(line - 1, "the header comes again in another order. Split the file here.")
    return bool(header) and cells == names


def _parsed(cells: Sequence[str], column: Column) -> Cells:
    """A table spells its numbers out. What is no number stays a string, and is refused later."""
    if column.kind == "label":
        # pandas writes whole numbers as 1.0 once their column has had a gap.
        names = map(str.strip, cells)
        return [n[:-2] if n.endswith(".0") and n.lstrip("-")[:-2].isdecimal() else n for n in names]
    if column.kind == "int":
        return [int(digits[0]) if (digits := _INTEGER.match(c.strip())) else c for c in cells]
    if column.kind == "float":
        return [float(cell) if NUMBER.fullmatch(cell.strip()) else cell for cell in cells]
    return cells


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
    is_open = False
    for data in file.blocks():
        stretches = (b"\n" + data).split(b'"')
        if any((each[:1] + each[-1:]).strip(b"\t\n") for each in stretches[is_open::2]):
            return False
        is_open ^= len(stretches) % 2 == 0
    return not is_open
