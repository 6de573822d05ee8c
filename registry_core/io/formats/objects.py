"""Take columns out of records that are dicts, as JSON's objects are."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from registry_core.arrays import Ints, Texts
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
        if records and not self._first:
            missing = first_missing(self._columns, lambda c: _found(records[0], c) is not _ABSENT)
            if missing and self._at_top:
                raise self._absence(missing, records[0], lines[0])
            self._first = records[0], lines[0]
        cells = [self._cells(column, records, lines) for column in self._columns]
        return RawBlock(cells, lines, self._place)

    def _cells(self, column: Column, records: list[Any], lines: Ints) -> Cells:
        try:  # The usual case, at no call for each record.
            cells, absent = records, []
            for key in _keys(records[0], column):
                cells = [cell[key] for cell in cells]
        except (LookupError, TypeError):
            cells = [_found(record, column) for record in records]
            absent = [row for row, cell in enumerate(cells) if cell is _ABSENT]
        if column.is_required or column.kind == "text":
            # A text that a file may lack, as a test set may its target, is in all rows or in none.
            first = None if column.is_required else self._first
            if first and _found(first[0], column) is _ABSENT:
                if len(absent) < len(records):
                    raise DataError(self._absence(column, *first))
            elif absent:
                raise DataError(self._absence(column, records[absent[0]], lines[absent[0]]))
        return [None if cell is _ABSENT else cell for cell in cells] if absent else cells

    def _absence(self, column: Column, record: Any, line: int) -> DataError:
        place = self._place(int(line))
        if not isinstance(record, Mapping):
            return DataError(f"{place}: {quote(record)} is not an object with fields.")
        key = next((key for key, value in record.items() if _is_list_of_objects(value)), None)
        advice = f" If the rows are the items of {quote(key)}, save that array by itself."
        names = _names(record, ".0" if column.kind == "text" else "")
        return column.missing(place, "field", names, advice if key else "")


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

    try:
        msgspec.json.encode(raw.cells, enc_hook=str)
    except UnicodeEncodeError:
        spell = json.JSONEncoder(ensure_ascii=False, default=str).encode
        rows = Texts.of(map(spell, zip(*raw.cells, strict=True)))
        rows.refuse_surrogates(lambda row: f"{raw.place(raw.lines[row])}: the row")
    return raw


def _found(record: Any, column: Column) -> Any:
    """What lies within null, or past the end of a list, is null."""
    if not isinstance(record, dict | Mapping):
        return _ABSENT
    value: Any = record
    for key in _keys(record, column):
        if isinstance(value, list | tuple | np.ndarray) and _ITEM.fullmatch(key):
            value = value[int(key)] if -len(value) <= int(key) < len(value) else None
        elif value is not None:
            value = value.get(key, _ABSENT) if isinstance(value, dict | Mapping) else _ABSENT
    return value


def _keys(record: Any, column: Column) -> list[str]:
    name = str(column.name)
    return [name] if name in record else name.split(".")


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def _names(record: Mapping[Any, Any], item: str) -> Iterator[str]:
    """Every name that reaches a value, with `item` after that of a list."""
    for key, value in record.items():
        if isinstance(value, Mapping) and value:
            yield from (f"{key}.{inner}" for inner in _names(value, item))
        else:
            is_list = isinstance(value, list) and not _is_list_of_objects(value)
            yield f"{key}{item if is_list else ''}"
