"""Take an even sample of a problem's rows in bounded memory, to learn a vocabulary from."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Offsets, Texts
from registry_core.kernels.hashing import permutation, stable_hash
from registry_core.rows.blocks import Block, fields_of, size_of

SAMPLE_BYTES = 2**24
_LEAST_PARTS_SAMPLED = 16
_ANY_KEY = np.uint64(2**64 - 1)


class _KeyedRows(NamedTuple):
    """Rows of one part, each with its random key."""

    part: int
    columns: dict[str, Texts]
    keys: npt.NDArray[np.uint64]

    def up_to(self, highest: np.uint64) -> "_KeyedRows":
        rows = np.flatnonzero(self.keys <= highest)
        columns = {field: column.take(rows) for field, column in self.columns.items()}
        return _KeyedRows(self.part, columns, self.keys[rows])

    def sizes(self) -> Offsets:
        rows = np.zeros(len(self.keys), np.int64)
        return sum((column.lengths + 1 for column in self.columns.values()), rows)


def even_sample(parts: Sequence[Iterable[Block]]) -> Iterator[Block]:
    """All the rows if they fit in `SAMPLE_BYTES`; else that much, taken evenly from many parts."""
    kept: list[_KeyedRows] = []
    highest, held, seen = _ANY_KEY, 0, 0
    for done, part in enumerate(permutation(len(parts)).tolist()):
        if highest < _ANY_KEY and done >= _LEAST_PARTS_SAMPLED:
            break
        for block in parts[part]:
            columns = {field: Texts.of(block[field]) for field in fields_of(block)}
            keys = stable_hash(seen + np.arange(size_of(block)))
            seen += len(keys)
            kept.append(_KeyedRows(part, columns, keys).up_to(highest))
            held += int(kept[-1].sizes().sum())
            if not len(kept[-1].keys):
                kept.pop()
            if held > 2 * SAMPLE_BYTES:
                highest = _highest_key_that_fits(kept)
                kept, held = [candidates.up_to(highest) for candidates in kept], SAMPLE_BYTES
    if held > SAMPLE_BYTES:
        highest = _highest_key_that_fits(kept)
    for candidates in sorted(kept, key=lambda candidates: candidates.part):
        if (candidates.keys <= highest).any():
            yield candidates.up_to(highest).columns


def _highest_key_that_fits(kept: list[_KeyedRows]) -> np.uint64:
    keys = np.concatenate([candidates.keys for candidates in kept])
    order = np.argsort(keys)
    totals = np.cumsum(np.concatenate([candidates.sizes() for candidates in kept])[order])
    fitting = max(1, int(np.searchsorted(totals, SAMPLE_BYTES, side="right")))
    return np.uint64(keys[order[fitting - 1]])
