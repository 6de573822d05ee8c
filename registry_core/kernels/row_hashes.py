"""128-bit hashes of rows. Among ten billion rows, two share one with a chance below 10**-18."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Flags, Ints, Texts

Hashes = npt.NDArray[np.uint64]  # Of shape [rows, 2].

END_BITS = 24
_ODD = np.uint64(0x9E3779B97F4A7C15)


def hash_bytes(strings: Iterable[bytes]) -> Hashes:
    """A 128-bit hash of each string, as a row of two uint64."""
    from xxhash import xxh3_128_digest

    return np.frombuffer(b"".join(map(xxh3_128_digest, strings)), "<u8").reshape(-1, 2)


def hash_rows(*columns: Sequence[str]) -> Hashes:
    """A hash for each row of these columns. Their order counts."""
    hashes = np.zeros((len(columns[0]), 2), np.uint64)
    for texts in map(Texts.of, columns):
        hashes = hashes * _ODD + hash_bytes(texts.as_bytes())
    return hashes


class HashSet:
    """A set of hashes that looks a whole block up at once. It takes 16 bytes for each."""

    def __init__(self, hashes: Iterable[Hashes]) -> None:
        every = np.concatenate([np.empty((0, 2), np.uint64), *hashes])
        order, is_first = sort_hashes(every)
        self.hashes = every[order[is_first]].astype(">u8")
        """Its members in order, with the high byte first so that they also sort as strings."""

    def __len__(self) -> int:
        return len(self.hashes)

    def __getstate__(self) -> dict[str, Any]:
        return {"hashes": self.hashes}

    def contains(self, hashes: Hashes) -> Flags:
        """Whether each of `hashes` is in the set."""
        return self.places(hashes) >= 0

    def places(self, hashes: Hashes) -> Ints:
        """Where each of `hashes` is among the members, or -1."""
        places = np.full(len(hashes), -1)
        rows = np.flatnonzero(self.may_contain(hashes[:, 1]))
        members, sought = (_as_strings(each) for each in (self.hashes, hashes[rows]))
        at = members.searchsorted(sought)
        places[rows] = np.where(members.take(at, mode="clip") == sought, at, -1)
        return places

    def may_contain(self, ends: npt.NDArray[np.uint64]) -> Flags:
        """A quick test that rules most hashes out by their last `END_BITS` bits alone."""
        return self._ends.take((ends & np.uint64(len(self._ends) - 1)).view(np.int64))

    @functools.cached_property
    def _ends(self) -> Flags:
        table = np.zeros(2 ** min(len(self).bit_length() + 7, END_BITS), np.bool_)
        table[self.hashes[:, 1] & np.uint64(len(table) - 1)] = True
        return table


def _as_strings(hashes: npt.NDArray[Any]) -> npt.NDArray[np.bytes_]:
    return np.ascontiguousarray(hashes, ">u8").view("S16").ravel()


def sort_hashes(hashes: Hashes) -> tuple[Ints, Flags]:
    """The stable order that sorts `hashes`, and a mask of the first of each value in that order."""
    order = np.argsort(hashes[:, 0], kind="stable")
    same_high, same_low = (np.diff(hashes[order, half]) == 0 for half in (0, 1))
    if (same_high & ~same_low).any():
        order = np.lexsort((hashes[:, 1], hashes[:, 0]))
        same_low = np.diff(hashes[order, 1]) == 0
    return order, np.r_[True, ~(same_high & same_low)][: len(order)]
