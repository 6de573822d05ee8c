"""Take columns out of records that are dicts, as JSON's objects are."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from registry_core.arrays import Ints
from registry_core.errors import DataError, quote
from registry_core.io.formats.columns import Cells, Column, RawBlock, first_missing

_ABSENT = object()
_ITEM = re.compile(r"-?[0-9]{1,9}")


class Picker:
    """Takes `columns` from the records of one range, of which the first shows what the file has."""

    def __init__(self, columns: Sequence[Column], place: Callable[[int], str], at_top: bool):
        self._columns, self._place, self._at_top = columns, place, at_top
        self._first: tuple[Any, int] | None = None

    def block(self, records: list[Any], lines: Ints) -> RawBlock:
        if not all(issubclass(kind, Mapping) for kind in set(map(type, records))):
            row = next(n for n, record in enumerate(records) if not isinstance(record, Mapping))
            found = "an array" if isinstance(records[row], list) else quote(records[row])
            raise DataError(
                f"{self._place(int(lines[row]))}: this is {found}, not an object with the field "
                f"{quote(self._columns[0].name)}."
            )
        if records and not self._first:
            first = records[0], int(lines[0])
            missing = first_missing(self._columns, lambda c: _found(records[0], c) is not _ABSENT)
            if missing and self._at_top:
                raise missing.missing(self._absence(missing, *first))
            self._first = first
        cells = [self._cells(column, records, lines) for column in self._columns]
        return RawBlock(cells, lines, self._place)

    def _cells(self, column: Column, records: list[Any], lines: Ints) -> Cells:
        cells = _all_found(records, str(column.name))
        absent = []
        if cells is None:
            cells = [_found(record, column) for record in records]
            absent = [row for row, cell in enumerate(cells) if cell is _ABSENT]
        may_be_lacking = column.kind == "text" and not column.is_required
        if may_be_lacking and self._first and _found(self._first[0], column) is _ABSENT:
            if len(absent) < len(records):  # The file has it, so its first row should.
                raise DataError(self._absence(column, *self._first))
            return [None] * len(records)
        if absent and (column.is_required or column.kind == "text"):
            raise DataError(self._absence(column, records[absent[0]], int(lines[absent[0]])))
        return [None if cell is _ABSENT else cell for cell in cells] if absent else cells

    def _absence(self, column: Column, record: Mapping[Any, Any], line: int) -> str:
        lists = [key for key, value in record.items() if _is_list_of_objects(value)]
        advice = column.absence("field", _names(record))
        if lists and "for the problem" not in advice:
            advice += f" If the rows are the items of {quote(lists[0])}, save that array by itself."
        return f"{self._place(line)}: there is {advice}"


def as_plain_values(cells: Cells, column: Column) -> Cells:
    """Whole values from Arrow or pandas, as JSON would have given them."""
    return list(map(_plain, cells)) if column.kind in ("json", "list") else cells


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        # Arrow gives every object the keys of all the others, as nulls.
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [item if isinstance(item, str) else _plain(item) for item in value]
    return None if value != value else value  # pandas writes a gap as NaN.


def without_surrogates(raw: RawBlock) -> RawBlock:
    """JSON's escapes and Python's strings can hold half of a character. UTF-8 cannot."""
    import msgspec

    encode = msgspec.json.Encoder(enc_hook=str).encode
    for line, *cells in zip(raw.lines.tolist(), *raw.cells, strict=True):
        try:
            encode(cells)
        except UnicodeEncodeError as error:
            raise DataError(
                f"{raw.place(line)}: this holds half of a character, the surrogate "
                f"{error.object[error.start]!a}. Remove or complete it."
            ) from error
    return raw


def _all_found(records: list[Any], name: str) -> list[Any] | None:
    """The usual case, at no call for each record: all have the field, and not within a list."""
    for keys in ([name], name.split(".")):
        with contextlib.suppress(LookupError, TypeError):
            cells = records
            for key in keys:
                cells = [cell[key] for cell in cells]
            return cells
    return None


def _found(record: Mapping[Any, Any], column: Column) -> Any:
    """What lies within null, or past the end of a list, is null."""
    name = str(column.name)
    value: Any = record
    for key in [name] if name in record else name.split("."):
        if isinstance(value, list | tuple | np.ndarray) and _ITEM.fullmatch(key):
            value = value[int(key)] if -len(value) <= int(key) < len(value) else None
        elif value is not None:
            value = value.get(key, _ABSENT) if isinstance(value, dict | Mapping) else _ABSENT
    return value


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def _names(record: Mapping[Any, Any]) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, Mapping) and value:
            yield from (f"{key}.{inner}" for inner in _names(value))
        else:
            is_list = isinstance(value, list) and not _is_list_of_objects(value)
            yield f"{key}.0" if is_list else str(key)
