"""Store the file and line of each example, in a fraction of a byte, and find them again.

A part's file is a series of chunks. Each has a header and then, compressed with zlib, two arrays:
each row's place among the part's files, and the step from the line of the row before.
"""

import os
import struct
import zlib
from typing import IO

import numpy as np

from registry_core.arrays import offsets_of
from registry_core.rows.origins import Origins
from registry_core.store.npy import Fetch, damaged, open_stored
from registry_core.store.shard_records import SplitRecord

_HEADER = struct.Struct("<qqBq")  # Rows, the first row's line, bytes a number, compressed bytes.


def write_origins(file: IO[bytes], origins: Origins, names: dict[str, int]) -> None:
    """Append a chunk. `names` numbers the part's files, and gains those that are new."""
    places = np.array([names.setdefault(each.name, len(names)) for each in origins.files])
    steps = np.diff(origins.lines, prepend=origins.lines[0])
    width = np.min_scalar_type(-1 - max(len(names), int(np.abs(steps).max()))).itemsize
    arrays = [places.astype(f"<i{width}")[origins.numbers], steps.astype(f"<i{width}")]
    data = zlib.compress(b"".join(array.tobytes() for array in arrays), 1)
    file.write(_HEADER.pack(len(origins), origins.lines[0], width, len(data)) + data)


class Provenance:
    """Gives the file and line of one example of a split."""

    def __init__(self, fetch: Fetch, split: SplitRecord) -> None:
        self._fetch, self._parts = fetch, split.parts
        self._first_rows = offsets_of([each.examples for each in split.parts or split.shards])
        self._lines_before = [0]
        for passed in (part.lines_passed for part in split.parts):
            self._lines_before.append(0 if passed is None else self._lines_before[-1] + passed)

    def __call__(self, row: int) -> tuple[str, int]:
        number = int(self._first_rows.searchsorted(row, "right")) - 1
        row -= int(self._first_rows[number])
        if not self._parts:  # It is older than format 3.
            return f"part {number}", row + 1
        part = self._parts[number]
        path = self._fetch(part.origins)
        try:
            with open_stored(path) as file:
                place, line = _read(file, row)
            return part.files[place] or f"part {number}", self._lines_before[number] + line
        except (struct.error, zlib.error, ValueError, TypeError, IndexError) as error:
            raise damaged(path) from error


def _read(file: IO[bytes], row: int) -> tuple[int, int]:
    while True:
        rows, first_line, width, size = _HEADER.unpack(file.read(_HEADER.size))
        if not 0 < size <= os.fstat(file.fileno()).st_size:
            raise ValueError(size)
        if row < rows:
            data = zlib.decompress(file.read(size))
            places, steps = np.frombuffer(data, f"<i{width}").reshape(2, rows)
            return int(places[row]), first_line + int(steps[: row + 1].sum(dtype=np.int64))
        row -= rows
        file.seek(size, os.SEEK_CUR)
