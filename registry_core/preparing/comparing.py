"""Tell whether newly encoded examples are those of a dataset, wherever its shards are cut."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xxhash

from registry_core.arrays import Ragged, Texts
from registry_core.store.split import Split

_BLOCK_IDS = 2**18


class RowsDigest:
    """A digest of some examples, which does not depend on the blocks in which they come."""

    def __init__(self) -> None:
        self._hashes: dict[tuple[str, str], Any] = collections.defaultdict(xxhash.xxh3_128)

    def add(self, columns: Mapping[str, Any]) -> None:
        """Take in columns such as `Split.take` gives."""
        for name, data in columns.items():
            if not isinstance(data, np.ndarray):
                rows = data if isinstance(data, Ragged) else Texts.of(data)
                self._hashes[name, "lengths"].update(rows.lengths.data)
                data = rows.values if isinstance(rows, Ragged) else rows.array
            self._hashes[name, data.dtype.name].update(np.ascontiguousarray(data).data)

    def hexdigest(self) -> str:
        found = sorted((key, each.hexdigest()) for key, each in self._hashes.items())
        return xxhash.xxh3_128_hexdigest(repr(found).encode())


def stored_blocks(split: Split, rows: range) -> Iterator[dict[str, Any]]:
    """These examples of a split, a block at a time."""
    size = max(1, _BLOCK_IDS * len(split) // split.totals().tokens)
    return (split.take(np.arange(first, min(first + size, rows.stop))) for first in rows[::size])


def stored_digest(split: Split, rows: range) -> str:
    digest = RowsDigest()
    for block in stored_blocks(split, rows):
        digest.add(block)
    return digest.hexdigest()
