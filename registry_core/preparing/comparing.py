"""Tell whether newly encoded examples are those of a dataset, wherever its shards are cut."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xxhash

from registry_core.arrays import Ragged, Texts
from registry_core.errors import Error
from registry_core.store.split import Split


class MismatchError(Error):
    """The plugins now give something else than the dataset holds."""


class RowsDigest:
    """A digest of some examples, which does not depend on the blocks in which they come."""

    def __init__(self) -> None:
        self._hashes: dict[tuple[str, str], Any] = collections.defaultdict(xxhash.xxh3_128)

    def add(self, columns: Mapping[str, Any], first: int = 0, stop: int | None = None) -> None:
        """Take in these rows of columns such as `Split.take` gives."""
        for name, column in columns.items():
            if isinstance(column, np.ndarray):
                data = column[first:stop]
            else:
                rows = column if isinstance(column, Ragged) else Texts.of(column)
                offsets = rows.offsets[first : None if stop is None else stop + 1]
                values = rows.values if isinstance(rows, Ragged) else rows.array
                data = values[offsets[0] : offsets[-1]]
                self._hashes[name, "lengths"].update(np.diff(offsets).data)
            self._hashes[name, data.dtype.name].update(np.ascontiguousarray(data).data)

    def hexdigest(self) -> str:
        found = sorted((key, each.hexdigest()) for key, each in self._hashes.items())
        return xxhash.xxh3_128_hexdigest(repr(found).encode())


class Comparison:
    """Goes through a stored split in order, beside the parts that are encoded again.

    With `Split.take` for each part, comparing `byte` ids would take a tenth longer.
    """

    def __init__(self, split: Split) -> None:
        self._split, self._left = split, len(split)
        self._blocks: Iterator[dict[str, Any]] = split.blocks()
        self._block: dict[str, Any] = {}
        self._used = self._size = 0

    def expect(self, examples: int, hexdigest: str) -> None:
        """Require that the next examples have this digest."""
        digest = RowsDigest()
        self._left -= examples
        while examples and self._left >= 0:
            if self._used == self._size:
                self._block = next(self._blocks)
                self._used, self._size = 0, len(self._block[self._split.fields[0]])
            step = min(examples, self._size - self._used)
            digest.add(self._block, self._used, self._used + step)
            self._used += step
            examples -= step
        if digest.hexdigest() != hexdigest:
            raise MismatchError(f"its split {self._split.name!r} has other ids or values")

    def finish(self) -> None:
        if self._left:
            raise MismatchError(f"its split {self._split.name!r} has more examples")
