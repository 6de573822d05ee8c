"""Cut large files into pieces and gather small ones, so that parts are of about one size.

Where a large file is cut depends on that file alone, and small ones are grouped by their names. So
a file that is added, changed or removed leaves most parts as they were.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from registry_core.arrays import offsets_of
from registry_core.io.compression import is_compressed
from registry_core.io.formats.tables import TableShape
from registry_core.io.lines import FileRange
from registry_core.io.sources import Source

# Enough parts to keep many workers busy on one file, but not too many shards for many files.
_PARTS_A_FILE = 32
LEAST_PART_BYTES = 2**22
_MOST_PART_BYTES = 2**27
_USUAL_COMPRESSION = 4
_COST_OF_OPENING = 2**12


class Piece(NamedTuple):
    """One range, or two that are read side by side. In Parquet, a range counts row groups."""

    format: str
    ranges: tuple[FileRange, ...]
    names: tuple[str, ...]  # Of the files, as origins give them.
    size: int  # Of the whole files' text, roughly.
    shape: TableShape | None = None  # Of a table that was cut.

    @property
    def is_whole(self) -> bool:
        return not self.ranges[0].start and self.ranges[0].stop is None


class Part(NamedTuple):
    """A unit of work for one worker."""

    pieces: tuple[Piece, ...]
    """The files to read in order, or one range of a large file."""

    @property
    def files(self) -> dict[str, Source]:
        """The files that it is read from, by name: what `Problem.part_files` returns."""
        pairs = (zip(piece.names, piece.ranges, strict=True) for piece in self.pieces)
        return {name: file.source for pair in pairs for name, file in pair}

    def __repr__(self) -> str:
        more = f" and {len(self.pieces) - 1:,} more" if len(self.pieces) > 1 else ""
        return f"{self.pieces[0].ranges[0].source}{more}"


def part_size(text_size: int) -> int:
    """Into parts of how many bytes to cut one file, or two that are read side by side."""
    return min(max(LEAST_PART_BYTES, text_size // _PARTS_A_FILE), _MOST_PART_BYTES)


def gather(pieces: Sequence[Piece]) -> list[Part]:
    """Runs of neighbours that fit in a part. A longer run is cut at its least name by hash."""
    # A range of a large file fills its part, however short it is.
    sizes = [piece.size if piece.is_whole else LEAST_PART_BYTES for piece in pieces]
    ends = offsets_of([size + _COST_OF_OPENING for size in sizes])
    digests = (hashlib.sha256(ascii(piece.names).encode()).digest()[:8] for piece in pieces)
    hashes = np.frombuffer(b"".join(digests), "<u8")
    parts, left = [], [(0, len(pieces))] if pieces else []
    while left:
        first, stop = left.pop()
        if stop - first == 1 or ends[stop] - ends[first] <= LEAST_PART_BYTES:
            parts.append(Part(tuple(pieces[first:stop])))
        else:
            cut = first + 1 + int(hashes[first + 1 : stop].argmin())
            left += [(cut, stop), (first, cut)]
    return parts


def text_size(file: Source) -> int:
    size = LEAST_PART_BYTES if (stored := file.size) is None else stored
    return size * (_USUAL_COMPRESSION if is_compressed(file) else 1)
