"""Find from the start of a table how it is split, where its header is, and where each column is.

The header is the first row with the columns asked for, in their exact letter case if any row has
that. Every row above it must be shorter, or end in an empty cell, as titles do.
"""

import heapq
import itertools
import re
from collections.abc import Sequence

import attrs

from registry_core.errors import DataError, quote
from registry_core.io.formats.columns import PATH_ADVICE, Column, first_missing
from registry_core.io.formats.tables import NUMBER, SAY_IF_QUOTED, TableShape, first_rows, is_even
from registry_core.io.lines import CR_LINE_ENDS, FileRange

_Rows = dict[int, list[str]]  # The first rows that are not blank, by their lines.
_NO_DELIMITER = "\x1f"
# ISO 639-1, other codes and names of languages, and the usual names of a pair's sides.
_SIDE_WORDS = (
    "aa ab af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de "
    "dv dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz "
    "ia id ie ig ii ik io is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li "
    "ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn no nr nv ny oc oj om or os "
    "pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta te "
    "tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu cn jp "
    "afr amh ara arb ben bul cat ces chi cmn cze dan deu dut ell eng epo est eus fas fin fra "
    "fre ger glg gre guj hau heb hin hrv hun hye ibo ind isl ita jpn kan kat kaz khm kor lat "
    "lav lit mal mar msa mya nep nld nob nor pan pes pol por ron rum rus sin slk slv som spa srp "
    "swa swe swh tam tel tgl tha tur ukr urd uzb vie xho yor yue zho zul "
    "arabic bengali chinese czech danish dutch english finnish french german greek hebrew hindi "
    "hungarian indonesian italian japanese korean persian polish portuguese romanian russian "
    "spanish swahili swedish tamil thai turkish ukrainian urdu vietnamese "
    "src tgt trg source target input output original translation question answer prompt response"
).replace(" ", "|")
# A language or a side, as in de-DE, zh_Hans, source_sentence, and any code before a script.
_SIDE = rf"(?i:({_SIDE_WORDS})([-_][a-z0-9]+){{0,2}})|[a-z]{{3}}_[A-Z][a-z]{{3}}"
_IDENTIFIER = re.compile(r"[a-z_][a-z0-9_]*")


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
        delimiters = self.delimiter or (",;\t|" if self.format == "csv" else "\t")
        if self.quoted is None and (self.format == "csv" or delimiters != "\t"):
            return attrs.evolve(self, quoted=True).shape()
        # A delimiter that is not there gives one column, as any other such would.
        tried = [each for each in delimiters if each.encode() in self.head] or [delimiters[0]]
        if isinstance(self.columns[0].name, str) and not self.column_names:
            for is_exact in (True, False):
                if shape := self._by_header(tried, is_exact):
                    return shape
        splits = {each: dict(first_rows(self.file, self.head, each, self.quoted)) for each in tried}
        splits = {each: rows for each, rows in splits.items() if rows}
        return self._headerless(splits) if splits else None

    def _by_header(self, delimiters: list[str], is_exact: bool) -> TableShape | None:
        """The splits are read side by side, so that the first row is usually the only one read."""
        splits = [
            zip(first_rows(self.file, self.head, each, self.quoted), itertools.repeat(each))
            for each in delimiters
        ]
        above: dict[str, list[list[str]]] = {each: [] for each in delimiters}
        for (line, row), delimiter in heapq.merge(*splits, key=lambda pair: pair[0][0]):
            is_below_titles = all(_may_be_title(each, row) for each in above[delimiter])
            if is_below_titles and not self._missing(row, is_exact):
                return self._with_header(delimiter, line, row)
            above[delimiter].append(row)
        return None

    def _missing(self, row: Sequence[str], is_exact: bool = False) -> Column | None:
        fold = str if is_exact else str.casefold
        heads = set(map(fold, _heads(row)))
        return first_missing(self.columns, lambda column: fold(str(column.name)) in heads)

    def _with_header(self, delimiter: str, line: int, header: list[str]) -> TableShape | None:
        if self.quoted is None and any(cell.startswith('"') for cell in header):
            return attrs.evolve(self, quoted=True).shape()
        last = line + "".join(header).count("\n")
        as_written = b"".join(self.head.split(b"\n", last)[line - 1 : last])
        # On Windows, csv.writer often ends rows with CR CR LF, which `csv` reads.
        if b"\r" in (as_written.removesuffix(b"\r") if self.quoted else as_written):
            raise self.file.fault(line - 1, CR_LINE_ENDS)
        heads = _heads(header)
        places = [(column, _place(column, heads)) for column in self.columns]
        for _, place in places:
            if place is not None and heads.count(heads[place]) > 1:
                raise self.file.fault(line - 1, f"the header has {quote(heads[place])} twice.")
        is_spaced = {cell[:1] for cell in header[1:]} == {" "}
        # With one column, a comma can only be text.
        delimiter = delimiter if header[1:] or not self.quoted else _NO_DELIMITER
        return TableShape(delimiter, self.quoted, len(header), places, header, line, is_spaced)

    def _headerless(self, splits: dict[str, _Rows]) -> TableShape:
        even = [each for each, rows in splits.items() if is_even([*rows.values()])]
        delimiter = max(even or splits, key=lambda each: _usual_width(splits[each]))
        line, first = next(iter(splits[delimiter].items()))
        numbers, rows = self._numbers(splits[delimiter]), [*splits[delimiter].values()]
        if even[1:]:
            raise DataError(
                f"{self.file.source} splits evenly at {' and at '.join(map(quote, even))}. Name "
                "one in the option `delimiter`."
            )
        present = [n if n is not None and n < len(first) else None for n in numbers]
        places = list(zip(self.columns, present, strict=True))
        lacks = any(place is None and column.is_required for column, place in places)
        if lacks or len(first) < len(self.column_names):
            raise self.file.fault(
                line - 1,
                f"the table has {len(first)} columns here, and more are asked for. Columns are "
                "numbered from 0. Remove any title above the rows, or set the option `delimiter`.",
            )
        texts = [place or 0 for column, place in places if column.kind == "text"]
        is_title = rows[1:] and not any(first[1:]) and all(any(row[1:]) for row in rows[1:])
        is_said_to_be_row = self.file.as_is or self.column_names
        if not is_said_to_be_row and (is_title or _may_be_header(rows, texts)):
            raise self.file.fault(
                line - 1,
                f"this looks like a header or a title: {quote(first, 200)}. Remove a title. With a "
                "header, give no numbers, and name the columns in `field`, or in `source_field` "
                "and `target_field`. If it is a row, name every column in `column_names`, or for "
                'tabs set `format` to "lines".',
            )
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
                raise column.missing("The option column_names", "column", self.column_names)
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
            advice = f" The file is plain lines. {PATH_ADVICE} If it is a table, set `delimiter`."
            raise column.missing(self.file.source, "column", [], advice)
        return range(len(names))  # Held-out texts that have no labels.

    def _no_header(self, rows: _Rows) -> DataError:
        """The error for the first column that the likeliest header lacks."""
        # The first row of the usual width, unless that is a title, padded with empty cells.
        width = _usual_width(rows)
        wide = {line: row for line, row in rows.items() if len(row) >= width}
        line = next((line for line in [*wide][:20] if wide[line][-1].strip()), min(wide))
        column = self._missing(wide[line]) or self.columns[0]
        heads = [quote(head, 30)[1:-1] for head in _heads(wide[line][:50])]
        advice = " To say what separates the cells, set `delimiter`." if width == 1 else ""
        if not _may_be_header([row for n, row in wide.items() if n >= line], []):
            advice += " If that line is no header, give numbers from 0 in the option `columns`."
        if width == 2 and len(self.columns) == 1:
            advice += " Pairs are read by the problem parallel."
        lower = [n for n, row in rows.items() if not self._missing(row)]
        # Below a row of names, a cell that spells the column is only data.
        if lower and (width == 1 or not all(map(str.isidentifier, heads))):
            advice += f" If line {lower[0]} is the header, remove the lines above it."
        return column.missing(self.file.place(line), "column", heads, advice)


def _may_be_header(rows: Sequence[list[str]], texts: Sequence[int]) -> bool:
    """Whether the first of `rows` is unlike the others. `texts` are the places of the texts."""
    first, *rest = ([cell.strip() for cell in row] for row in rows if len(row) == len(rows[0]))
    heads = [first[place].strip('"') for place in texts]
    if heads == ["text"] or (len({*heads}) == 2 and all(re.fullmatch(_SIDE, h) for h in heads)):
        return True
    if not rest:
        return False
    is_named, is_next_named = (all(map(_IDENTIFIER.fullmatch, row)) for row in (first, rest[0]))
    if first[1:] and is_named and not is_next_named:
        return True
    # A name above a column of numbers.
    others = (place for place in range(len(first)) if first[place] and place not in texts)
    return not any(map(NUMBER.fullmatch, first)) and any(
        all(NUMBER.fullmatch(row[place]) for row in rest) for place in others
    )


def _may_be_title(row: list[str], header: list[str]) -> bool:
    """Where the header too ends in an empty cell, a title must end in more of them."""
    return len(row) < len(header) or (not row[-1].strip() and _empty_end(row) > _empty_end(header))


def _empty_end(row: list[str]) -> int:
    return next(n for n, cell in enumerate(reversed(row)) if cell.strip())


def _usual_width(rows: _Rows) -> int:
    return sorted(map(len, rows.values()))[len(rows) // 2]


def _heads(row: Sequence[str]) -> list[str]:
    return [cell.strip().strip('"') for cell in row]


def _place(column: Column, heads: Sequence[str]) -> int | None:
    name, folded = str(column.name), [head.casefold() for head in heads]
    if name in heads:
        return heads.index(name)
    return folded.index(name.casefold()) if name.casefold() in folded else None
