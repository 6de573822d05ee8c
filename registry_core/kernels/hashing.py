"""Pseudo-random numbers that are the same on every machine and in every NumPy version.

Saved positions and held-out splits depend on these values, so they must never change.
"""

import numpy as np
import numpy.typing as npt

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def stable_hash(values: npt.ArrayLike, *seeds: int) -> npt.NDArray[np.uint64]:
    """Scramble integers to 64 bits. For given seeds, different values give different results."""
    key = np.zeros(1, np.uint64)
    for seed in seeds:
        key = _splitmix(key + np.uint64(int(seed) % 2**64))
    mixed = np.array(values, ndmin=1).astype(np.uint64, copy=False)
    mixed *= _GOLDEN
    mixed += key
    return _splitmix(mixed)


def stable_uniform(values: npt.ArrayLike, *seeds: int) -> npt.NDArray[np.float64]:
    """`stable_hash` as numbers from 0 up to 1. It keeps 53 bits, so that none is rounded to 1."""
    bits = stable_hash(values, *seeds) >> np.uint64(11)
    return np.multiply(bits.view(np.int64), 2.0**-53, dtype=np.float64)


def permutation(size: int, *seeds: int) -> npt.NDArray[np.intp]:
    """The numbers below `size` in an order fixed by `seeds`."""
    # The keys are all different, so every sorting algorithm gives this order.
    return np.argsort(stable_hash(np.arange(size), *seeds))


def _splitmix(state: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    """One step of SplitMix64, in place."""
    state += _GOLDEN
    state ^= state >> np.uint64(30)
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(27)
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> np.uint64(31)
    return state
