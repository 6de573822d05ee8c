"""Origins: the file and line from which each row of a block was read."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from registry_core.arrays import Ints

LINES_PASSED = "@lines passed"
"""Where a file is cut into several parts, each counts its lines from its own start, and all but
the last tally their number of lines under this name, even if it is 0."""


class Dropped(NamedTuple):
    """A row that a split lost, as `problem.dropped` gives it."""

    row: dict[str, Any]
    """Its fields and values, as they reached the transform."""
    rule: str
    """The transform's name, with the rule in brackets if it has several."""
    file: str | None
    """The name of its file, if the problem gives origins."""
    line: int | None
    """Its line there, from 1."""


class OriginFile(NamedTuple):
    name: str
    place: Callable[[int], str] | None  # Words for one of its lines, for a message.


@attrs.frozen(eq=False)
class Origins:
    """Row `i` is on line `lines[i]` of `files[numbers[i]]`."""

    files: tuple[OriginFile, ...]
    numbers: Ints
    lines: Ints

    @classmethod
    def concatenate(cls, pieces: Sequence[Self]) -> Self:
        files = {file.name: file for each in pieces for file in each.files}
        places = {name: number for number, name in enumerate(files)}
        numbers = [np.array([places[f.name] for f in each.files])[each.numbers] for each in pieces]
        lines = np.concatenate([each.lines for each in pieces])
        return cls(tuple(files.values()), np.concatenate(numbers), lines)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.files, self.numbers[rows], self.lines[rows])

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, row: int) -> tuple[str, int]:
        return self.files[self.numbers[row]].name, int(self.lines[row])

    def place(self, row: int) -> str:
        """Where the row is, for a message. It may be slow."""
        file, line = self.files[self.numbers[row]], int(self.lines[row])
        return file.place(line) if file.place else f"{file.name}, line {line:,}"
