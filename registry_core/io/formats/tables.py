"""Read tables whose cells may be in a spreadsheet's quotes: CSV, and some tab-separated files."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from registry_core.errors import DataError, quote
from registry_core.io import lines
from registry_core.io.formats.columns import BadCellError, Cells, Column, Tally, blank_rows
from registry_core.io.formats.headers import names_sides
from registry_core.io.formats.regular_rows import split_regular
from registry_core.io.ranges import FileRange

_LINES_LOOKED_AT = 1000
_CHARACTERS_LOOKED_AT = 2**20
_DELIMITERS = ",;\t"
_NO_DELIMITER = "\x1f"


class Layout(NamedTuple):
    delimiter: str
    header: int | None  # Its line, from 0.
    width: int
    places: list[int]
    quoted: bool | None = True
    is_spaced: bool = False  # Whether a space after a delimiter belongs to it.


def top_lines(file: FileRange) -> Iterator[tuple[int, str]]:
    """The lines that may be the header: the first that are not blank, with their rows."""
    count = size = 0
    every = (line for block in file.whole().lines() for line in block.as_bytes())
    for row, line in enumerate(map(bytes.decode, every)):
        if line.strip():
            yield row, line
            count, size = count + 1, size + len(line)
            if count == _LINES_LOOKED_AT or size > _CHARACTERS_LOOKED_AT:
                return


def first_lines(top: Iterator[tuple[int, str]]) -> list[tuple[int, str]]:
    """Enough of `top_lines` to tell how a table is laid out."""
    return list(itertools.islice(top, 20))


def cells_in(line: str, delimiter: str) -> list[str]:
    """The cells of one line by itself, for recognising a header."""
    try:
        return next(
            csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True)
        )
    except csv.Error:
        return []


def find_header(
    file: FileRange, top: Iterable[tuple[int, str]], columns: Sequence[Column], delimiters: str
) -> Layout | None:
    """The first line that holds all the columns. Letter case counts only where it must."""
    names = [str(column.name) for column in columns]
    for (row, line), delimiter in ((each, d) for each in top for d in delimiters):
        if not all(name.casefold() in line.casefold() for name in names):
            continue
        exact = [cell.strip() for cell in cells_in(line, delimiter)]
        folded = [cell.casefold() for cell in exact]
        found = [(exact, name) if name in exact else (folded, name.casefold()) for name in names]
        if all(name in heads for heads, name in found):
            for heads, name in found:
                if heads.count(name) > 1:
                    raise file.whole().fault(row, f"the header has {quote(name)} twice.")
            places = [heads.index(name) for heads, name in found]
            is_spaced = line.count(f"{delimiter} ") == line.count(delimiter) > 0
            return Layout(delimiter, row, len(exact), places, is_spaced=is_spaced)
    return None


def by_place(
    file: FileRange, cells: list[str], columns: Sequence[Column], delimiter: str
) -> Layout:
    """For columns that are numbers, in a file whose first row is `cells`."""
    places = [int(column.name) for column in columns]
    if cells and max(places) >= len(cells):
        raise DataError(f"{file.source} has {len(cells)} columns, so none is number {max(places)}.")
    return Layout(delimiter, None, max(len(cells), max(places) + 1), places)


def no_header(
    file: FileRange,
    top: list[tuple[int, str]],
    columns: Sequence[Column],
    delimiters: str,
    advice: str,
) -> DataError:
    """The error for the first column that the likeliest header lacks."""
    names = {str(column.name).casefold() for column in columns}
    rows = [[c.strip() for c in cells_in(line, d)] for _, line in top for d in delimiters]
    heads = max(rows, key=lambda cells: (len(names & set(map(str.casefold, cells))), len(cells)))
    column = next(c for c in columns if str(c.name).casefold() not in map(str.casefold, heads))
    absence = column.absence("column", [quote(head, 30)[1:-1] for head in heads[:50]])
    return column.missing(f"{file.source} has {absence} {advice}")


def read_csv(
    file: FileRange, columns: Sequence[Column], keep_blank: bool, tally: Tally
) -> Iterator[list[Cells]]:
    further = top_lines(file)
    if not (top := first_lines(further)):
        return iter(())
    if isinstance(columns[0].name, int):
        delimiter = max(_DELIMITERS, key=lambda d: min(len(cells_in(x, d)) for _, x in top))
        layout = by_place(file, first := cells_in(top[0][1], delimiter), columns, delimiter)
        pairs = zip(columns, layout.places, strict=True)
        heads = [first[place] for column, place in pairs if first and column.kind == "text"]
        if names_sides(heads) or heads == ["text"]:
            raise file.fault(
                top[0][0],
                f"this looks like a header ({', '.join(map(quote, heads))}). Name the columns by "
                "it, in place of the option `columns`. If it is a row, add a header above it.",
            )
    elif found := find_header(file, itertools.chain(top, further), columns, _DELIMITERS):
        # With one column, a comma can only be text.
        layout = found._replace(delimiter=_NO_DELIMITER) if found.width == 1 else found
    else:
        advice = "If it has no header, give the columns' numbers in the option `columns`."
        raise no_header(file, top, columns, _DELIMITERS, advice)
    return read_quoted(file, layout, columns, keep_blank, tally)


def read_quoted(
    file: FileRange, layout: Layout, columns: Sequence[Column], keep_blank: bool, tally: Tally
) -> Iterator[list[Cells]]:
    csv.field_size_limit(max(csv.field_size_limit(), lines.MAX_LINE_BYTES))
    keeps_blank = keep_blank and all(column.kind == "text" for column in columns)
    blocks, line, rest = file.blocks(), layout.header or 0, b""
    tally("rows above the header skipped", line)
    header: list[str] = []
    if layout.header is not None:
        for _ in range(layout.header):
            rest = (rest or next(blocks)).partition(b"\n")[2]
        [header], taken, rest = _parsed(file, line, rest or next(blocks), blocks, layout, least=1)
        layout, line = layout._replace(width=len(header)), line + taken
    while data := rest + next(blocks, b""):
        if regular := _regular(data, layout, columns, header):
            cells, used = regular
            taken, rest = lines.count_lines(data) - data.count(b"\n", used), data[used:]
        else:
            batch, taken, rest = _parsed(file, line, data, blocks, layout, lines.count_lines(data))
            rows = [row for row in batch if row != header or not row]
            tally("repeated headers skipped", len(batch) - len(rows))
            empty = [[""] * layout.width] * keeps_blank
            kept = [each for row in rows for each in ([row] if "".join(row).strip() else empty)]
            tally(blank_rows(columns), len(rows) - len(kept))
            try:
                cells = _checked(kept, layout, columns)
            except BadCellError as error:
                raise file.fault(_line_of(kept[error.row], batch, line), error) from None
        yield cells
        line += taken


def _regular(
    data: bytes, layout: Layout, columns: Sequence[Column], header: list[str]
) -> tuple[list[Cells], int] | None:
    """The cells of the whole rows in `data` and their size, if none needs a closer look."""
    found = not layout.is_spaced and split_regular(
        data, layout.delimiter, layout.width, layout.places
    )
    if not found:
        return None
    texts, used = found
    head = header[layout.places[0]] if header else ""
    if head and head in list(texts[0].take(np.flatnonzero(texts[0].lengths == len(head.encode())))):
        return None
    try:
        return [column.of_texts(each) for column, each in zip(columns, texts, strict=True)], used
    except BadCellError:
        return None


def _checked(rows: list[list[str]], layout: Layout, columns: Sequence[Column]) -> list[Cells]:
    for number, row in enumerate(rows):
        if len(row) != layout.width:
            raise BadCellError(_miscounted(len(row), layout), number)
    pairs = zip(columns, layout.places, strict=True)
    return [column.of_texts([row[place] for row in rows]) for column, place in pairs]


def _miscounted(cells: int, layout: Layout) -> str:
    return (
        f"the row has {cells} cell{'s' * (cells != 1)}, but the "
        f"{'first row' if layout.header is None else 'header'} has {layout.width}. A cell that "
        f"holds {quote(layout.delimiter)} or a line break must be in double quotes."
    )


def _parsed(
    file: FileRange, line: int, data: bytes, blocks: Iterator[bytes], layout: Layout, least: int
) -> tuple[list[list[str]], int, bytes]:
    """The rows that begin in the `least` first lines of `data`, their lines, and what is left.

    The last of them may go on into `blocks`.
    """
    text = io.StringIO()

    def text_lines() -> Iterator[str]:
        nonlocal text
        for block in itertools.chain([data], blocks):
            text = io.StringIO(block.decode(), newline="\n")
            yield from iter(text.readline, "")

    rows = []
    reader = csv.reader(
        text_lines(), delimiter=layout.delimiter, skipinitialspace=layout.is_spaced, strict=True
    )
    try:
        while reader.line_num < least:
            rows.append(next(reader))
    except csv.Error as error:
        raise file.fault(
            _line_of(None, rows, line),
            f"the row cannot be read ({str(error).partition(' - ')[0]}). A cell that starts with "
            "a quote must end with one, and the quotes within it must be doubled.",
        ) from error
    return rows, reader.line_num, text.read().encode()


def _line_of(wanted: list[str] | None, rows: list[list[str]], line: int) -> int:
    before = itertools.takewhile(lambda row: row is not wanted, rows)
    return line + sum(1 + "".join(row).count("\n") for row in before)
