"""Read fields of JSON Lines: one object a line."""

import json
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import registry_core as rc
from registry_plugins.problems._aligned import Stretch

_ONE_A_LINE = (
    "Each line must be one whole JSON object; `jq -c '.[]'` turns a JSON array into such lines."
)


class _BadRecordError(Exception):
    """What is wrong with one line."""


def read_json_lines(
    stretch: Stretch, names: Mapping[str, str], encoding: str
) -> Iterator[list[rc.Texts]]:
    """A column for each of `names`, `{option: field}`. A blank line gives empty strings."""
    done = 0
    for lines in stretch.lines(encoding):
        cells: list[bytes] = []
        for row, line in enumerate(lines, done):
            if not line or line.isspace():
                cells += [b""] * len(names)
                continue
            try:
                record = _record(line)
                for option, name in names.items():
                    cells.append(_text(record, option, name))
            except _BadRecordError as error:
                raise stretch.fault(row, str(error)) from error
        done += len(lines)
        columns = (cells[place :: len(names)] for place in range(len(names)))
        yield [rc.Texts(b"".join(each), rc.offsets_of(list(map(len, each)))) for each in columns]


def _record(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        at = isinstance(error, json.JSONDecodeError) and f"{error.msg}: column {error.colno}"
        raise _BadRecordError(f"this is not valid JSON ({at or error}). {_ONE_A_LINE}") from error
    if not isinstance(record, dict):
        found = "a JSON array" if isinstance(record, list) else reprlib.repr(record)
        raise _BadRecordError(f"this is {found}, not an object. {_ONE_A_LINE}")
    return record


def _text(record: dict[str, Any], option: str, name: str) -> bytes:
    value: Any = record
    for key in (name,) if name in record else name.split("."):
        if not isinstance(value, dict) or key not in value:
            raise _BadRecordError(
                f"there is no field {name!r}, which the option `{option}` names. "
                + rc.suggest(name, _field_names(record))
            )
        value = value[key]
    if not isinstance(value, str):
        found = "null" if value is None else reprlib.repr(value)
        raise _BadRecordError(
            f"the field {name!r} is {found}, not a string. Mend the line, or name another field "
            f"in the option `{option}`."
        )
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        raise _BadRecordError(
            f"the field {name!r} holds half of a character, the surrogate "
            f"{value[error.start]!a}. Remove or complete it."
        ) from error


def _field_names(record: dict[str, Any]) -> Iterator[str]:
    for key, value in record.items():
        yield from (f"{key}.{inner}" for inner in value) if isinstance(value, dict) else [key]
