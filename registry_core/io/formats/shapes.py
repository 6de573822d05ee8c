"""Find from the start of a table how it is split, where its header is, and where each column is.

The header is the first row with the columns asked for, in their exact letter case if any row has
that. Every row above it must be shorter, or end in an empty cell, as titles do.
"""

import functools
import itertools
from collections.abc import Sequence

import attrs

from registry_core.errors import DataError, quote
from registry_core.io.formats.cells import NUMBER
from registry_core.io.formats.columns import PATH_ADVICE, Column, first_missing
from registry_core.io.formats.headers import may_be_header
from registry_core.io.formats.tables import SAY_IF_QUOTED, TableShape, split_rows
from registry_core.io.lines import CR_LINE_ENDS, FileRange

_Rows = dict[int, list[str]]  # The first rows that are not blank, by their lines.
_MOST_ROWS = 1000
# In how many rows a header is sought, and whether in its exact case. The first nearly always does.
_SEARCHES = (5, True), (_MOST_ROWS, True), (_MOST_ROWS, False)
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"


@attrs.frozen
class TableStart:
    """The start of a table, with the options that say how to read it."""

    file: FileRange
    head: bytes
    columns: Sequence[Column]
    format: str  # "lines" for a file with the name of plain text.
    delimiter: str | None
    quoted: bool | None
    column_names: Sequence[str]

    def shape(self) -> TableShape | None:
        """None if there are no rows."""
        delimiters = self.delimiter or (_DELIMITERS if self.format == "csv" else "\t")
        if self.quoted is None and (self.format == "csv" or delimiters != "\t"):
            return attrs.evolve(self, quoted=True).shape()
        # A delimiter that is not there gives one column, as any other such would.
        tried = [each for each in delimiters if each.encode() in self.head] or [delimiters[0]]

        @functools.cache
        def first(count: int) -> dict[str, _Rows]:
            return {each: rows for each in tried if (rows := self._first_rows(each, count))}

        if isinstance(self.columns[0].name, str) and not self.column_names:
            for count, is_exact in _SEARCHES:
                splits = first(count)
                found = {each: self._header_line(rows, is_exact) for each, rows in splits.items()}
                if best := min(filter(found.get, found), key=found.__getitem__, default=None):
                    return self._with_header(best, found[best], splits[best][found[best]])
        return self._headerless(first(_MOST_ROWS)) if first(_MOST_ROWS) else None

    def _first_rows(self, delimiter: str, count: int) -> _Rows:
        head = self.head.replace(b"\r", b" ")  # A lone CR is for reading to refuse.
        rows = split_rows(self.file, [head], TableShape(delimiter, self.quoted), 0, strict=False)
        filled = ((line, row) for line, row in rows if "".join(row).strip())
        return dict(itertools.islice(filled, count))

    def _header_line(self, rows: _Rows, is_exact: bool) -> int:
        """0 if no row is the header."""
        above: list[list[str]] = []
        for line, row in rows.items():
            if all(_may_be_title(each, row) for each in above) and not self._missing(row, is_exact):
                return line
            above.append(row)
        return 0

    def _missing(self, row: Sequence[str], is_exact: bool = False) -> Column | None:
        heads = _heads(row)
        if is_exact:
            return first_missing(self.columns, lambda column: column.name in heads)
        return first_missing(self.columns, lambda column: _place(column, heads) is not None)

    def _with_header(self, delimiter: str, line: int, header: list[str]) -> TableShape | None:
        if self.quoted is None and any(cell.startswith('"') for cell in header):
            return attrs.evolve(self, quoted=True).shape()
        last = line + "".join(header).count("\n")
        as_written = b"".join(self.head.split(b"\n", last)[line - 1 : last])
        # On Windows, csv.writer often ends rows with CR CR LF, which `csv` reads.
        if b"\r" in (as_written.removesuffix(b"\r") if self.quoted else as_written):
            raise self.file.fault(line - 1, CR_LINE_ENDS)
        heads = _heads(header)
        places = [_place(column, heads) for column in self.columns]
        for place in places:
            if place is not None and heads.count(heads[place]) > 1:
                raise self.file.fault(line - 1, f"the header has {quote(heads[place])} twice.")
        is_spaced = {cell[:1] for cell in header[1:]} == {" "}
        # With one column, a comma can only be text.
        delimiter = delimiter if header[1:] or not self.quoted else _NO_DELIMITER
        return TableShape(delimiter, self.quoted, len(header), places, header, line, is_spaced)

    def _headerless(self, splits: dict[str, _Rows]) -> TableShape:
        even = [each for each, rows in splits.items() if _is_even([*rows.values()])]
        delimiter = max(even or splits, key=lambda each: _usual_width(splits[each]))
        line, first = next(iter(splits[delimiter].items()))
        numbers, rows = self._numbers(splits[delimiter]), [*splits[delimiter].values()]
        if even[1:]:
            raise DataError(
                f"{self.file.source} splits evenly at {' and at '.join(map(quote, even))}. Name "
                "one in the option `delimiter`."
            )
        places = [n if n is not None and n < len(first) else None for n in numbers]
        found = dict(zip(self.columns, places, strict=True))
        lacks = any(place is None and column.is_required for column, place in found.items())
        if lacks or len(first) < len(self.column_names):
            raise self.file.fault(
                line - 1,
                f"the table has {len(first)} columns here, and more are asked for. Columns are "
                "numbered from 0. Remove any title above the rows, or set the option `delimiter`.",
            )
        if not (self.file.as_is or self.column_names):
            texts = [place or 0 for column, place in found.items() if column.kind == "text"]
            self._refuse_odd_first_row(line, rows, texts)
        # R and pandas leave numbers bare.
        words = [cell for row in rows for cell in row if cell and not NUMBER.fullmatch(cell)]
        if self.quoted is None and {cell[0] + cell[-1] for cell in words} == {'""'}:
            raise self.file.fault(line - 1, f"all the cells are in quotes, {SAY_IF_QUOTED}")
        return TableShape(delimiter, self.quoted, len(first), places, self.column_names)

    def _numbers(self, rows: _Rows) -> Sequence[int | None]:
        """The number of each column, if the options or the layout tell it without a header."""
        names, width = [column.name for column in self.columns], _usual_width(rows)
        if isinstance(names[0], int):
            return list(map(int, names))
        if self.column_names:
            if column := self._missing(self.column_names):
                absence = column.absence("column", self.column_names)
                raise column.missing(f"The option column_names has {absence}")
            return [_place(column, self.column_names) for column in self.columns]
        first, is_tabbed = next(iter(rows.values())), self.format != "csv" or self.delimiter
        is_unnamed = _place(self.columns[0], _heads(first)) is None and names not in rows.values()
        if is_unnamed and is_tabbed and width == 2 and names == ["source", "target"]:
            return [0, 1]
        is_lines = self.format == "lines" and all(len(row) == 1 for row in rows.values())
        wants_one_text = not any(column.kind in ("text", "json") for column in self.columns[1:])
        if self.delimiter or not (is_lines and wants_one_text):
            raise self._no_header(rows)
        if column := first_missing(self.columns[1:], lambda _: False):
            raise column.missing(
                f"{self.file.source} is plain lines, with no column {quote(column.name)}. "
                f"{PATH_ADVICE} If it is a table, set `delimiter`."
            )
        return range(len(names))  # Held-out texts that have no labels.

    def _refuse_odd_first_row(self, line: int, rows: list[list[str]], texts: list[int]) -> None:
        first, *rest = rows
        if may_be_header(rows, texts):
            fields = "`source_field` and `target_field`" if texts[1:] else "`field`"
            kind, advice = "header", f"name the columns by it, in {fields}, and give no numbers"
        elif rest and not any(first[1:]) and all(any(row[1:]) for row in rest):
            kind, advice = "title", "remove it"
        else:
            return
        is_tabbed = self.format != "csv" and not self.delimiter
        other = '`format` to "lines"' if is_tabbed else "`column_names`, with a name for each"
        cells = ", ".join(quote(cell, 30) for cell in first[:50])
        raise self.file.fault(
            line - 1, f"this looks like a {kind} ({cells}). If so, {advice}. If not, set {other}."
        )

    def _no_header(self, rows: _Rows) -> DataError:
        """The error for the first column that the likeliest header lacks."""
        # The first row of the usual width, unless that is a title, padded with empty cells.
        width = _usual_width(rows)
        wide = {line: row for line, row in rows.items() if len(row) >= width}
        line = next((line for line in [*wide][:20] if wide[line][-1].strip()), min(wide))
        column = self._missing(wide[line]) or self.columns[0]
        heads = [quote(head, 30)[1:-1] for head in _heads(wide[line][:50])]
        advice = [column.absence("column", heads)]
        if width == 1:
            advice.append("To say what separates the cells, set `delimiter`.")
        if not may_be_header([row for n, row in wide.items() if n >= line], []):
            advice.append("If that line is no header, give numbers from 0 in the option `columns`.")
        if width == 2 and len(self.columns) == 1:
            advice.append("Pairs are read by the problem parallel.")
        lower = [n for n, row in rows.items() if not self._missing(row)]
        # Below a row of names, a cell that spells the column is only data.
        if lower and (width == 1 or not all(map(str.isidentifier, heads))):
            advice.append(f"If line {lower[0]} is the header, remove the lines above it.")
        return column.missing(f"{self.file.place(line)}: there is {' '.join(advice)}")


def _may_be_title(row: list[str], header: list[str]) -> bool:
    """Where the header too ends in an empty cell, a title must end in more of them."""
    if len(row) < len(header):
        return True
    return not row[-1].strip() and _empty_end(row) > _empty_end(header)


def _empty_end(row: list[str]) -> int:
    return next(n for n, cell in enumerate(reversed(row)) if cell.strip())


def _usual_width(rows: _Rows) -> int:
    return sorted(map(len, rows.values()))[len(rows) // 2]


def _is_even(rows: list[list[str]]) -> bool:
    """The last of many rows does not count, since the head may end within it."""
    return {*map(len, rows[:-1] if rows[9:] else rows)} == {len(rows[0])} != {1}


def _heads(row: Sequence[str]) -> list[str]:
    return [cell.strip().strip('"') for cell in row]


def _place(column: Column, heads: Sequence[str]) -> int | None:
    name, folded = str(column.name), [head.casefold() for head in heads]
    if name in heads:
        return heads.index(name)
    return folded.index(name.casefold()) if name.casefold() in folded else None
