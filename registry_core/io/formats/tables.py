"""Read the rows of a table: with `csv` if its cells may be in quotes, and else by splitting lines.

In tab-separated corpora quotes are text, while spreadsheets wrap cells in them. Where a file could
be of either kind, the option `quoted` must say which it is.
"""

import codecs
import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.errors import quote
from registry_core.io.formats.cells import blank_rows, parsed
from registry_core.io.formats.columns import Column, RawBlock
from registry_core.io.formats.shapes import SAY_IF_QUOTED, TableShape, rows_in
from registry_core.io.lines import FileRange, Tally

_Rows = tuple[list[list[str]], Ints]
# A tab-separated cell in quotes. It may go on after the block's end.
_IN_QUOTES = re.compile(r'"(?<![^\t\n]")((?:[^"]++|"")*+)(?:"(?![^\t\n])|\Z)')


def read(
    file: FileRange,
    blocks: Iterator[bytes],
    shape: TableShape,
    columns: Sequence[Column],
    keep_blank: bool,
    tally: Tally,
) -> Iterator[RawBlock]:
    is_all_text = all(column.kind == "text" for column in columns)
    header = shape.header
    is_at_header = bool(shape.header_line) and not file.start
    done = shape.header_line - 1 if is_at_header else 0
    tally("rows above the header skipped", done)
    blocks = _below_titles(blocks, done, header[0]) if header else blocks
    for rows, lines in (_parsed if shape.quoted else _split)(file, blocks, shape, done):
        if is_at_header and rows:
            # Taken again, since reading drops the spaces after delimiters.
            header, rows, lines, is_at_header = rows[0], rows[1:], lines[1:], False
        if header and header in rows:
            kept = [n for n, row in enumerate(rows) if row != header]
            tally("repeated headers skipped", len(rows) - len(kept))
            rows, lines = [rows[n] for n in kept], lines[kept]
        if set(map(len, rows)) - {shape.width} or not (is_all_text or all(map(any, rows))):
            count = len(rows)
            rows, lines = _filled(file, rows, lines, shape, keep_blank and is_all_text)
            tally(blank_rows(columns), count - len(rows))
        cells = [
            [None] * len(rows) if place is None else parsed([row[place] for row in rows], column)
            for column, place in zip(columns, shape.places, strict=True)
        ]
        yield RawBlock(cells, lines, file.place)


def _below_titles(blocks: Iterator[bytes], titles: int, first_head: str) -> Iterator[bytes]:
    """The blocks from the header on. Where files were joined, a later header loses its mark."""
    marked = re.compile(b'(?m)^%b(?="?%b)' % (codecs.BOM_UTF8, re.escape(first_head.encode())))
    for block in blocks:
        *skipped, data = block.split(b"\n", titles)
        titles -= len(skipped)
        # Searches for one byte are quick, and clear most blocks.
        if all(byte in data for byte in codecs.BOM_UTF8) and codecs.BOM_UTF8 in data:
            yield marked.sub(b"", data)
        elif data:
            yield data


def _parsed(
    file: FileRange, blocks: Iterator[bytes], shape: TableShape, done: int
) -> Iterator[_Rows]:
    """The rows that end in each block. The lines of one that goes on are held over."""
    held: list[str] = []
    tried = 0
    for data in itertools.chain(blocks, [b""]):
        held += map(bytes.decode, io.BytesIO(data))
        if data and len(held) < 2 * tried:  # So that a long cell is not parsed again and again.
            continue
        reader, failure = rows_in(held, shape.delimiter, is_spaced=shape.is_spaced), ""
        rows: list[list[str]] = []
        try:
            rows.extend(reader)
        except csv.Error as error:
            failure = str(error).partition(" - ")[0]
        is_one_a_line = len(rows) == len(held)
        sizes = np.ones(len(rows)) if is_one_a_line else ["".join(r).count("\n") + 1 for r in rows]
        starts = offsets_of(sizes)
        yield rows, done + 1 + starts[:-1]
        is_at_end = reader.line_num == len(held)
        held, done = held[starts[-1] :], done + int(starts[-1])
        tried = len(held)
        if failure and not (data and is_at_end):
            raise file.fault(
                done,
                f"the row cannot be read ({failure}). A cell that starts with a quote must end "
                "with one, and the quotes within it must be doubled.",
            )


def _split(
    file: FileRange, blocks: Iterator[bytes], shape: TableShape, done: int
) -> Iterator[_Rows]:
    may_be_quoted = functools.cache(lambda: _quotes_wrap_cells(file.whole()))
    # One column does not show which delimiter it was written for.
    needing = set('"\t\n' if shape.width > 1 else '"\t\n,;|:')
    for text in map(bytes.decode, blocks):
        if shape.quoted is None and '"' in text:
            # A spreadsheet needs no quotes round other cells, so there they are speech.
            cells = (m for m in _IN_QUOTES.finditer(text) if not m[1] or needing & {*m[1]})
            if (cell := next(cells, None)) and may_be_quoted():
                row = done + text.count("\n", 0, cell.start())
                raise file.fault(row, f"a cell is in quotes, {SAY_IF_QUOTED}")
        rows = [line.split(shape.delimiter) for line in text.split("\n")[:-1]]
        yield rows, np.arange(len(rows)) + done + 1
        done += len(rows)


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


def _filled(
    file: FileRange, rows: list[list[str]], lines: Ints, shape: TableShape, keep_blank: bool
) -> _Rows:
    """The rows that are not blank, all of which must have the table's width."""
    kept = [n for n, row in enumerate(rows) if keep_blank or "".join(row).strip()]
    for n in kept:
        if len(rows[n]) != shape.width and "".join(rows[n]).strip():
            raise file.fault(int(lines[n]) - 1, _miscounted(len(rows[n]), shape))
    empty = [""] * shape.width
    return [rows[n] if len(rows[n]) == shape.width else empty for n in kept], lines[kept]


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
