"""Origins: the file and line from which each row of a block was read."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from registry_core.arrays import Ints


@attrs.frozen(eq=False)
class Origins:
    """Row `i` is on line `lines[i]` of the file `names[files[i]]`. Line 0 means unknown."""

    names: tuple[str, ...]
    files: Ints
    lines: Ints

    @classmethod
    def in_file(cls, name: str, lines: Ints) -> Self:
        return cls((name,), np.zeros(len(lines), np.int64), lines)

    @classmethod
    def concatenate(cls, pieces: Sequence[Self]) -> Self:
        numbers: dict[str, int] = {}
        files = [
            np.array([numbers.setdefault(name, len(numbers)) for name in each.names])[each.files]
            for each in pieces
        ]
        lines = np.concatenate([each.lines for each in pieces])
        return cls(tuple(numbers), np.concatenate(files), lines)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.names, self.files[rows], self.lines[rows])

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, row: int) -> tuple[str, int]:
        return self.names[self.files[row]], int(self.lines[row])
