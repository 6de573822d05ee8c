"""A range of one file, which knows where its lines are in the whole."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from registry_core.arrays import Texts
from registry_core.errors import DataError
from registry_core.io.lines import count_lines, line_blocks, line_number, split_lines
from registry_core.io.sources import Source

Tally = Callable[[str, int], None]

_HEAD_LINES, _HEAD_BYTES = 2000, 2**20


def no_tally(what: str, count: int) -> None:
    pass


class FileRange(NamedTuple):
    """The lines of `source` that begin from the byte `start` up to `stop`."""

    source: Source
    """The file."""
    start: int = 0
    """The first byte at which a line of the range may begin."""
    stop: int | None = None
    """The byte from which lines belong to the next range; None for the file's end."""
    encoding: str = "utf-8"
    """The file's text encoding."""
    as_is: bool = False
    """Whether to skip the checks for a Git LFS pointer and for lines that end in CR."""
    errors: str = "strict"
    """With "replace", bytes that are not of the encoding become U+FFFD."""

    def blocks(self, tally: Tally = no_tally, *, is_json: bool = False) -> Iterator[bytes]:
        """Blocks of whole lines, as UTF-8 with LF ends. With `is_json`, an array is cut finer."""
        replaced = functools.partial(tally, "bad bytes replaced")
        return line_blocks(
            self.source,
            self.encoding,
            self.start,
            self.stop,
            as_is=self.as_is,
            on_replaced=replaced if self.errors == "replace" else None,
            is_json=is_json,
        )

    def lines(self) -> Iterator[Texts]:
        """Blocks of lines, without their ends."""
        return map(split_lines, self.blocks())

    def whole(self) -> "FileRange":
        """The range of the whole file."""
        return self._replace(start=0, stop=None)

    def line_number(self, row: int) -> int:
        """The number in the whole file of this range's line `row`. Slow: it is for messages."""
        return line_number(self.source, self.start) + row

    def place(self, line: int) -> str:
        """For a message: the file, and where this range's `line`, from 1, is in the whole."""
        return f"{self.source}, line {self.line_number(line - 1)}"

    def fault(self, row: int, cause: object) -> DataError:
        """An error that names the file and the line of this range's `row`."""
        return DataError(f"{self.place(row + 1)}: {cause}")


def with_head(blocks: Iterator[bytes], enough: int = _HEAD_BYTES) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to tell what a file is, and all its blocks, so that it is read once."""
    taken: list[bytes] = []
    lines = size = 0
    while lines < _HEAD_LINES and size < enough and (data := next(blocks, b"")):
        taken.append(data)
        lines, size = lines + count_lines(data), size + len(data)
    return b"".join(taken), itertools.chain(taken, blocks)
