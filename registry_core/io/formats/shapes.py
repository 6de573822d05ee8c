"""Find from the start of a table how it is split, where its header is, and where each column is.

The header is the first row with the columns asked for, in their exact letter case if any row has
that. Every row above it must be shorter, or end in an empty cell, as titles do.
"""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from registry_core.errors import DataError, quote
from registry_core.io import lines
from registry_core.io.formats.cells import NUMBER
from registry_core.io.formats.columns import PATH_VALUES, Column, first_missing
from registry_core.io.formats.headers import may_be_header
from registry_core.io.lines import FileRange

_ROWS_LOOKED_AT = 1000
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
SAY_IF_QUOTED = (
    "as a spreadsheet writes them. Set the option `quoted` to true to take such quotes off, or "
    "to false to keep them as text."
)


class TableOptions(NamedTuple):
    format: str
    delimiter: str | None
    quoted: bool | None
    column_names: Sequence[str]


class TableShape(NamedTuple):
    delimiter: str
    quoted: bool | None  # None takes quotes as text, unless they may be a spreadsheet's.
    width: int
    places: list[int | None]  # Of each column that was asked for, if the table has it.
    header: list[str]
    header_line: int = 0  # From 1; 0 if the file has none.
    is_spaced: bool = False  # Whether a space after a delimiter belongs to it.


class _FirstRows(NamedTuple):
    """The first rows that are not blank, as one delimiter splits them."""

    delimiter: str
    rows: list[list[str]]
    lines: list[int]  # Of each row, from 1.

    @property
    def is_even(self) -> bool:
        """The last of many rows does not count, since the head may end within it."""
        return {*map(len, self.rows[:-1] if self.rows[9:] else self.rows)} == {self.width} != {1}

    @property
    def width(self) -> int:
        return sorted(map(len, self.rows))[len(self.rows) // 2]


def rows_in(
    text_lines: Iterable[str], delimiter: str, *, is_spaced: bool = False, strict: bool = True
) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), lines.MAX_LINE_BYTES))
    return csv.reader(text_lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=strict)


def find_shape(
    file: FileRange, head: bytes, columns: Sequence[Column], options: TableOptions
) -> TableShape | None:
    """None if the head has no rows."""
    delimiters = options.delimiter or ("\t" if options.format == "tsv" else _DELIMITERS)
    is_tsv = options.format == "tsv" and delimiters == "\t"
    quoted = options.quoted if is_tsv or options.quoted is not None else True
    text = head.decode().replace("\r", " ")  # A lone CR is for reading to refuse.
    # A delimiter that is not there gives one column, as any other such would.
    tried = [each for each in delimiters if each in text] or delimiters[0]
    if not (splits := [s for each in tried if (s := _split(text, each, quoted)).rows]):
        return None
    is_named = isinstance(columns[0].name, str) and not options.column_names
    found = [each for split in splits for each in _headers(split, columns)] if is_named else []
    if not found:
        return _headerless(file, splits, columns, options, quoted)
    _, line, split, header = min(found, key=lambda each: each[:2])
    last = line + "".join(header).count("\n")
    if b"\r" in b"".join(head.split(b"\n", last)[line - 1 : last]):
        raise file.fault(line - 1, lines.CR_LINE_ENDS)
    if quoted is None and any(cell.startswith('"') for cell in header):
        return find_shape(file, head, columns, options._replace(quoted=True))
    heads = _heads(header)
    places = [_place(column, heads) for column in columns]
    for place in places:
        if place is not None and heads.count(heads[place]) > 1:
            raise file.fault(line - 1, f"the header has {quote(heads[place])} twice.")
    is_spaced = bool(quoted and header[1:]) and all(cell.startswith(" ") for cell in header[1:])
    # With one column, a comma can only be text.
    delimiter = split.delimiter if header[1:] or not quoted else _NO_DELIMITER
    return TableShape(delimiter, quoted, len(header), places, header, line, is_spaced)


def _split(text: str, delimiter: str, quoted: bool | None) -> _FirstRows:
    split, done = _FirstRows(delimiter, [], []), 0
    source = io.StringIO(text, newline="\n")
    reader = rows_in(source, delimiter, strict=False)
    rows = reader if quoted else (line.removesuffix("\n").split(delimiter) for line in source)
    for row in rows:
        if "".join(row).strip():
            split.rows.append(row)
            split.lines.append(done + 1)
        if len(split.rows) == _ROWS_LOOKED_AT:
            break
        done = reader.line_num if quoted else done + 1
    return split


def _heads(row: list[str]) -> list[str]:
    return [cell.strip().strip('"') for cell in row]


def _place(column: Column, heads: Sequence[str]) -> int | None:
    name, folded = str(column.name), [head.casefold() for head in heads]
    if name in heads:
        return heads.index(name)
    return folded.index(name.casefold()) if name.casefold() in folded else None


def _headers(
    split: _FirstRows, columns: Sequence[Column]
) -> Iterator[tuple[bool, int, _FirstRows, list[str]]]:
    """The rows that may be the header, each with whether its letter case differs, and its line."""
    widest = widest_padded = 0
    for row, line in zip(split.rows, split.lines, strict=True):
        filled = max(n for n, cell in enumerate(row, 1) if cell.strip())
        # Where this row too ends in an empty cell, that of a row above shows nothing.
        is_below_titles = len(row) > widest and (filled == len(row) or filled > widest_padded)
        if is_below_titles and not _missing(columns, heads := _heads(row)):
            is_exact = not first_missing(columns, lambda column: column.name in heads)
            yield not is_exact, line, split, row
            if is_exact:
                return
        widest = max(widest, filled if filled == len(row) else 0)
        widest_padded = max(widest_padded, filled)


def _missing(columns: Sequence[Column], heads: Sequence[str]) -> Column | None:
    return first_missing(columns, lambda column: _place(column, heads) is not None)


def _headerless(
    file: FileRange,
    splits: list[_FirstRows],
    columns: Sequence[Column],
    options: TableOptions,
    quoted: bool | None,
) -> TableShape:
    """For columns that are numbers or in `column_names`, and for two tab-separated sides."""
    even = [split for split in splits if split.is_even]
    split = max(even or splits, key=lambda each: each.width)
    first, row = split.rows[0], split.lines[0] - 1
    names = [column.name for column in columns]
    is_pair = names == ["source", "target"] and split.width == 2
    is_pair = is_pair and (options.format == "tsv" or bool(options.delimiter))
    if isinstance(names[0], int):
        places: list[int | None] = [int(name) for name in names]
    elif options.column_names:
        if column := _missing(columns, options.column_names):
            absence = column.absence("column", options.column_names)
            raise column.missing(f"The option column_names has {absence}")
        places = [_place(column, options.column_names) for column in columns]
    elif is_pair and _place(columns[0], _heads(first)) is None and names not in split.rows:
        places = [0, 1]
    else:
        raise _no_header(file, split, columns)
    if even[1:]:
        both = " and at ".join(quote(each.delimiter) for each in even)
        raise DataError(
            f"{file.source} splits evenly at {both}. Name one in the option `delimiter`."
        )
    if len(first) < (least := max(len(options.column_names), *(1 + (p or 0) for p in places))):
        raise file.fault(
            row,
            f"the table has {len(first)} columns here, and {least} are asked for. Columns are "
            "numbered from 0. Remove any title above the rows, or set the option `delimiter`.",
        )
    texts = [p for p, c in zip(places, columns, strict=True) if c.kind == "text" and p is not None]
    if not (file.as_is or options.column_names):
        _refuse_odd_first_row(file, split, texts, options)
    if quoted is None and _all_in_quotes(split.rows):
        raise file.fault(row, f"all the cells are in quotes, {SAY_IF_QUOTED}")
    return TableShape(split.delimiter, quoted, len(first), places, [*options.column_names])


def _all_in_quotes(rows: list[list[str]]) -> bool:
    """Numbers aside, as R and pandas leave them bare."""
    cells = [cell for cell in itertools.chain(*rows) if cell and not NUMBER.fullmatch(cell)]
    return bool(cells) and all(cell[0] == cell[-1] == '"' for cell in cells)


def _refuse_odd_first_row(
    file: FileRange, split: _FirstRows, texts: list[int], options: TableOptions
) -> None:
    first, *rest = split.rows
    if may_be_header(split.rows, texts):
        fields = "`source_field` and `target_field`" if texts[1:] else "`field`"
        kind, advice = "header", f"name the columns by it, in {fields}, and give no numbers"
    elif rest and not any(first[1:]) and all(any(row[1:]) for row in rest):
        kind, advice = "title", "remove it"
    else:
        return
    is_tabbed = options.format == "tsv" and not options.delimiter
    other = '`format` to "lines"' if is_tabbed else "`column_names`, with a name for each column"
    cells = ", ".join(quote(cell, 30) for cell in first[:50])
    raise file.fault(
        split.lines[0] - 1,
        f"this looks like a {kind} ({cells}). If so, {advice}. If it is a row, set {other}.",
    )


def _no_header(file: FileRange, split: _FirstRows, columns: Sequence[Column]) -> DataError:
    """The error for the first column that the likeliest header lacks."""
    # The first row of the usual width, unless that is a title, padded with empty cells.
    wide = [n for n, row in enumerate(split.rows) if len(row) >= split.width]
    number = next((n for n in wide[:20] if split.rows[n][-1].strip()), wide[0])
    heads = _heads(split.rows[number])
    column = _missing(columns, heads) or columns[0]
    advice = [column.absence("column", [quote(head, 30)[1:-1] for head in heads[:50]])]
    if any(each.name in PATH_VALUES for each in columns):
        advice.append('With `unit` set to "file", the values folder and file come from the path.')
    if split.width == 1:
        advice.append("To say what separates the cells, set `delimiter`.")
    if not may_be_header(split.rows[number:], []):
        advice.append("If that line is no header, give numbers from 0 in the option `columns`.")
    if split.width == 2 and len(columns) == 1:
        advice.append("Pairs are read by the problem parallel.")
    if lower := [n for n, row in enumerate(split.rows) if not _missing(columns, _heads(row))]:
        advice.append(f"If line {split.lines[lower[0]]} is the header, remove the lines above it.")
    return column.missing(f"{file.place(split.lines[number])}: there is {' '.join(advice)}")
