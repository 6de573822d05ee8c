"""Read JSON a piece at a time: one object a line, an array of objects, or indented objects."""

import contextlib
import functools
import itertools
import json
import re
import typing
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from registry_core.errors import DataError
from registry_core.io import lines
from registry_core.io.formats.cells import blank_rows
from registry_core.io.formats.columns import Column, RawBlock
from registry_core.io.formats.objects import Picker, without_surrogates
from registry_core.io.lines import FileRange, Tally, with_head

# An array, or an object that does not end on its first line.
_NOT_BY_LINE = re.compile(rb"\s*(\[|\{[ \t]*\n|\{[^\n]*[\[{,:][ \t]*\n)")
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
# The characters that may come after each one; "{" stands for a whole object.
_NEXT_IN_ARRAY = {"": "[", "[": "{]", "{": ",]", ",": "{", "]": ""}
_NEXT_OF_OBJECTS = {"": "{", "{": "{"}
_SHAPES = "The file must have one object a line, or be one array of objects."
_parse = json.JSONDecoder().raw_decode


def is_by_line(head: bytes) -> bool:
    return not _NOT_BY_LINE.match(head)


def read(
    file: FileRange, blocks: Iterator[bytes], columns: Sequence[Column], tally: Tally
) -> Iterator[RawBlock]:
    head, blocks = with_head(blocks)
    if file.start or is_by_line(head):
        yield from _by_line(file, blocks, columns, tally)
        return
    picker, done = Picker(columns, functools.partial(_place_of_item, file), at_top=True), 0
    for text, _, records in _batches(file, blocks):
        raw = picker.block(records, np.arange(len(records)) + done + 1)
        yield without_surrogates(raw) if "\\ud" in text or "\\uD" in text else raw
        done += len(records)


def _by_line(
    file: FileRange, blocks: Iterator[bytes], columns: Sequence[Column], tally: Tally
) -> Iterator[RawBlock]:
    import msgspec

    # With this type, msgspec passes over the fields that are not wanted.
    keys = {key: Any for c in columns for key in (str(c.name), str(c.name).partition(".")[0])}
    wanted = typing.cast(Any, typing.TypedDict)("Wanted", keys, total=False)
    picker, done = Picker(columns, file.place, at_top=not file.start), 0
    for data in blocks:
        count, raw = lines.count_lines(data), None
        with contextlib.suppress(ValueError, msgspec.MsgspecError, RecursionError, DataError):
            if len(records := msgspec.json.Decoder(wanted).decode_lines(data)) == count:
                raw = picker.block(records, np.arange(done + 1, done + count + 1))
        raw = raw or without_surrogates(picker.block(*_one_by_one(file, data, done)))
        tally(blank_rows(columns), count - len(raw.lines))
        yield raw
        done += count


def _one_by_one(file: FileRange, data: bytes, done: int) -> tuple[list[Any], Any]:
    """Slower, but it knows each line and all its fields, and takes blank lines and Python's NaN."""
    records, numbers = [], []
    for row, line in enumerate(data.decode().split("\n"), done):
        try:
            # Files that were joined may each have had a byte-order mark.
            if (record := line.removeprefix("\ufeff")).strip():
                records.append(json.loads(record))
                numbers.append(row + 1)
        except (ValueError, RecursionError) as error:
            at = isinstance(error, json.JSONDecodeError) and f"{error.msg}: column {error.colno}"
            raise file.fault(row, f"this is not valid JSON ({at or error}). {_SHAPES}") from error
    return records, np.array(numbers, np.int64)


def _batches(file: FileRange, blocks: Iterator[bytes]) -> Iterator[tuple[str, int, list[Any]]]:
    """Some of the text, the row of its first line, and the objects in it."""
    text, line, last, tried = "", 0, "", 0
    for data in itertools.chain(blocks, [b""]):
        text += data.decode()
        if data and len(text) < 2 * tried:  # So that a long object is not parsed again and again.
            continue
        place = 0
        records: list[Any] = []
        while (place := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
            if not last:
                follows = _NEXT_IN_ARRAY if text[place] == "[" else _NEXT_OF_OBJECTS
            if text[place] not in follows[last]:
                wanted = " or ".join(follows[last]) or "the end of the file"
                cause = f"this is not valid JSON for rows: expected {wanted}. {_SHAPES}"
                raise file.fault(line + text.count("\n", 0, place), cause)
            end = place + 1
            if text[place] == "{":
                try:
                    found, end = _objects(text, place, "," in follows and not records)
                except (ValueError, RecursionError) as error:
                    if data and len(text) - place <= lines.MAX_LINE_BYTES:
                        break  # It may only be cut off by the end of the block.
                    limit = (
                        f", or an object is over {lines.MAX_LINE_BYTES >> 20} MiB" if data else ""
                    )
                    cause = f"this is not valid JSON ({getattr(error, 'msg', error)}){limit}."
                    row = line + text.count("\n", 0, getattr(error, "pos", place))
                    raise file.fault(row, cause) from error
                records += found
            last, place = text[place], end
        yield text, line, records
        text, line, tried = text[place:], line + text.count("\n", 0, place), len(text) - place
    if last and "]" in follows and last != "]":
        raise file.fault(line - 1, "this is not valid JSON: the array is cut short.")


def _objects(text: str, place: int, try_many: bool) -> tuple[list[Any], int]:
    """The objects from `place` on that one call of msgspec parses, and their end; else just one."""
    import msgspec

    # A cut within an object leaves no valid array. Python's NaN is left to `json` as well.
    if try_many and (end := text.rfind("},", place) + 1) > place:
        with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
            if set(map(type, records := msgspec.json.decode(f"[{text[place:end]}]"))) == {dict}:
                return records, end
    record, end = _parse(text, place)
    return [record], end


def _place_of_item(file: FileRange, item: int) -> str:
    """An item's origin is its number, but a person needs its line, so the file is read again."""
    done, batches = 0, _batches(file, file.blocks(is_json=True))
    for text, line, records in batches:
        if done + len(records) >= item:
            place = text.index("{")
            for _ in range(item - done - 1):
                place = text.index("{", _parse(text, place)[1])
            number = line + text.count("\n", 0, place) + 1
            return file.place(number) + (f", item {item}" if number < item else "")
        done += len(records)
    return f"{file.source}, item {item}"
