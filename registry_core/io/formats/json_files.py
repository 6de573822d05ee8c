"""Read JSON a piece at a time: one object a line, an array of objects, or indented objects."""

import contextlib
import functools
import itertools
import json
import re
import typing
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from registry_core.arrays import Ints
from registry_core.errors import DataError
from registry_core.io import lines
from registry_core.io.formats.columns import Column, RawBlock
from registry_core.io.formats.objects import Picker, without_surrogates
from registry_core.io.lines import FileRange

# An array, or an object that does not end on its first line.
NOT_BY_LINE = re.compile(rb"\s*(\[|\{[ \t]*\n|\{[^\n]*[\[{,:][ \t]*\n)")
_SPACES = " \t\r\n\ufeff"
_BETWEEN_OBJECTS = re.compile(rf"[{_SPACES},\[\]]*")
# What must end a file, by what would have had to come before one more object.
_ENDINGS = {"[": "[]", ",": "]", "": ""}
_SHAPES = "The file must have one object a line, or be one array of objects."
_FAILURES = ValueError, msgspec.MsgspecError, RecursionError
_parse = json.JSONDecoder().raw_decode


def read(
    file: FileRange, head: bytes, blocks: Iterator[bytes], columns: Sequence[Column]
) -> Iterator[RawBlock]:
    done = 0
    if not file.start and NOT_BY_LINE.match(head):
        opening = "[" if head.lstrip().startswith(b"[") else ""
        picker = Picker(columns, functools.partial(_place_of_item, file, opening), at_top=True)
        for records, _ in _batches(file, blocks, opening, in_runs=bool(opening)):
            yield without_surrogates(picker.block(records, np.arange(len(records)) + done + 1))
            done += len(records)
        return
    decoder = _decoder(*(str(column.name) for column in columns))
    picker = Picker(columns, file.place, at_top=not file.start)
    for data in blocks:
        count, raw = lines.count_lines(data), None
        with contextlib.suppress(*_FAILURES, DataError):
            if len(records := decoder.decode_lines(data)) == count:
                raw = picker.block(records, np.arange(done + 1, done + count + 1))
        raw = raw or without_surrogates(picker.block(*_one_by_one(file, data, done)))
        yield raw._replace(blanks=count - len(raw.lines))
        done += count


@functools.lru_cache
def _decoder(*names: str) -> msgspec.json.Decoder[Any]:
    """One that passes over the fields that are not wanted."""
    keys = {key: Any for name in names for key in (name, name.partition(".")[0])}
    return msgspec.json.Decoder(typing.cast(Any, typing.TypedDict)("Wanted", keys, total=False))


def _one_by_one(file: FileRange, data: bytes, done: int) -> tuple[list[Any], Ints]:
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


def _batches(
    file: FileRange, blocks: Iterator[bytes], opening: str, in_runs: bool
) -> Iterator[tuple[list[Any], list[int]]]:
    """The objects that end in each block, and the line of each, or `in_runs` of each run."""
    text, line, tried, expected = "", 1, 0, opening
    for data, following in itertools.pairwise(itertools.chain(blocks, [b"", b""])):
        text += data.decode()
        if opening and following.endswith(b"\n"):  # The last item is no block by itself.
            continue
        if data and len(text) < 2 * tried:  # So that a long object is not parsed again and again.
            continue
        records: list[Any] = []
        starts, done = [], 0
        while (start := _BETWEEN_OBJECTS.match(text, done).end()) < len(text):  # type: ignore[union-attr]
            first_line = line + text.count("\n", done, start)
            if text[start] != "{" or text[done:start].strip(_SPACES) != expected:
                raise file.fault(first_line - 1, f"this is not valid JSON for rows. {_SHAPES}")
            try:
                found, end = _objects(text, start, in_runs and not records)
            except _FAILURES as error:
                if data and len(text) - start <= lines.MAX_LINE_BYTES:
                    break  # It may only be cut off by the end of the block.
                limit = f", or an object is over {lines.MAX_LINE_BYTES >> 20} MiB" if data else ""
                cause = f"this is not valid JSON ({getattr(error, 'msg', error)}){limit}."
                lines_on = text.count("\n", start, getattr(error, "pos", start))
                raise file.fault(first_line + lines_on - 1, cause) from error
            records += found
            starts.append(first_line)
            line, done = first_line + text.count("\n", start, end), end
            expected = "," if opening else ""
        yield records, starts
        text, tried = text[done:], len(text) - done
    if "".join(text.split()) != _ENDINGS[expected]:
        raise file.fault(line - 1, f"this is not valid JSON: it is cut short or runs on. {_SHAPES}")


def _objects(text: str, start: int, try_run: bool) -> tuple[list[Any], int]:
    """The objects from `start` on that one call of msgspec parses, and their end; else just one."""
    # A cut within an object leaves no valid array. Python's NaN is left to `json` as well.
    if try_run and (end := text.rfind("},", start) + 1) > start:
        with contextlib.suppress(*_FAILURES):
            return msgspec.json.decode(f"[{text[start:end]}]"), end
    record, end = _parse(text, start)
    return [record], end


def _place_of_item(file: FileRange, opening: str, item: int) -> str:
    """An item's origin is its number, but a person needs its line, so the file is read again."""
    batches = _batches(file, file.blocks(is_json=True), opening, in_runs=False)
    starts = (line for _, found in batches for line in found)
    line = next(itertools.islice(starts, item - 1, None))
    return file.place(line) + (f", item {item}" if line < item else "")
