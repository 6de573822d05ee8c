"""An endless order of a source's units that is computed where needed, and never stored.

Saved states depend on it, so it must never change.
"""

import math

import numpy as np

from registry_core.arrays import Ints
from registry_core.kernels.hashing import stable_hash

_FEISTEL_ROUNDS = 4


def rows_at(first: int, count: int, size: int, *seeds: int) -> Ints:
    """`count` rows from place `first` on. Each run of `size` places is a new permutation."""
    # A Feistel network permutes the cells of the smallest square that holds `size` numbers.
    side = math.isqrt(size - 1) + 1
    first_pass, last_pass = first // size, (first + count - 1) // size
    cells = np.arange(first_pass * side, (last_pass + 1) * side)
    hashes = stable_hash(cells * _FEISTEL_ROUNDS + np.arange(_FEISTEL_ROUNDS)[:, None], *seeds)
    shifts = (hashes % np.uint64(side)).astype(np.int64)

    places = np.arange(count) + first % size
    passes = places // size
    rows = _permute(places - passes * size, passes * side, shifts, side)
    # Cycle walking: a number outside the range is permuted again until it falls inside.
    while len(outside := np.flatnonzero(rows >= size)):
        rows[outside] = _permute(rows[outside], passes[outside] * side, shifts, side)
    return rows


def _permute(numbers: Ints, pass_starts: Ints, shifts: Ints, side: int) -> Ints:
    left = numbers // side
    right = numbers - left * side
    for table in shifts:
        left += table.take(pass_starts + right)
        left -= side * (left >= side)
        left, right = right, left
    permuted: Ints = left * side + right
    return permuted
