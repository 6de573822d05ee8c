"""Read a JSON array of objects a piece at a time, so that its size does not matter."""

import codecs
import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any

from registry_core.errors import DataError
from registry_core.io import lines
from registry_core.io.formats.columns import Cells, Column
from registry_core.io.formats.objects import cells_of
from registry_core.io.opening import open_file
from registry_core.io.ranges import FileRange

_CHUNK_BYTES = 2**18
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
# The characters that may come after each one, and after a record.
_NEXT = {"": "[", "[": "{]", "{": ",]", ",": "{", "]": ""}
_parse = json.JSONDecoder().raw_decode


def is_array(file: FileRange) -> bool:
    return lines.head_of(file.source, file.encoding).lstrip().startswith("[")


def read(file: FileRange, columns: Sequence[Column]) -> Iterator[list[Cells]]:
    with open_file(file.source) as stream:
        at_top = True
        for text, line, records in _batches(file, stream):

            def fault(row: int, cause: str) -> DataError:
                return file.fault(line + text.count("\n", 0, _start(text, row)), cause)  # noqa: B023

            yield cells_of(records, columns, fault, at_top)
            at_top = at_top and not records


def _start(text: str, row: int) -> int:
    """Where the record numbered `row` starts in the text of a batch."""
    place = text.index("{")
    for _ in range(row):
        place = text.index("{", _parse(text, place)[1])
    return place


def _run_of_records(text: str, place: int) -> tuple[list[Any], int]:
    """The records from `place` on that one call parses, and their end. Else the next alone."""
    import msgspec

    # A cut within a record leaves no valid array. Python's NaN is left to `json` as well.
    if (end := text.rfind("},", place) + 1) > place:
        with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
            if set(map(type, records := msgspec.json.decode(f"[{text[place:end]}]"))) == {dict}:
                return records, end
    return _one_record(text, place)


def _one_record(text: str, place: int) -> tuple[list[Any], int]:
    record, end = _parse(text, place)
    return [record], end


def _batches(file: FileRange, stream: IO[bytes]) -> Iterator[tuple[str, int, list[Any]]]:
    """Some of the text, the row of its first line, and the records in it."""
    decoder = codecs.getincrementaldecoder(file.encoding)()
    text, line, last, more = "", 0, "", True
    while more:
        chunk = stream.read(max(_CHUNK_BYTES, len(text)))
        more = bool(chunk)
        try:
            text += decoder.decode(chunk, final=not more)
        except UnicodeError as error:
            row = line + text.count("\n") + chunk.count(b"\n", 0, getattr(error, "start", 0))
            raise file.fault(row, lines.not_valid(file.encoding)) from error
        place = 0
        records: list[Any] = []
        while (place := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
            if text[place] not in _NEXT[last]:
                wanted = " or ".join(_NEXT[last]) or "the end of the file"
                cause = f"this is not valid JSON for an array of objects: expected {wanted}."
                raise file.fault(line + text.count("\n", 0, place), cause)
            end = place + 1
            if text[place] == "{":
                try:
                    found, end = (_one_record if records else _run_of_records)(text, place)
                except (ValueError, RecursionError) as error:
                    if more and len(text) - place <= lines.MAX_LINE_BYTES:
                        break  # It may only be cut off by the end of the chunk.
                    limit = f", or an object is over {lines.MAX_LINE_BYTES >> 20} MiB" * more
                    cause = f"this is not valid JSON ({getattr(error, 'msg', error)}){limit}."
                    row = line + text.count("\n", 0, getattr(error, "pos", place))
                    raise file.fault(row, cause) from error
                records += found
            last, place = text[place], end
        yield text, line, records
        text, line = text[place:], line + text.count("\n", 0, place)
    if last != "]":
        raise file.fault(line, "this is not valid JSON: the array is cut short.")
