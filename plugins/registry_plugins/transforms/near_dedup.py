"""The transform `near_dedup`."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.transforms._words import Hashes, Numbers, loose_words
from registry_plugins.transforms.dedup import Dedup

_CHUNK = 2**14  # Shingles at a time, so that a band's products stay in the processor's cache.
_NO_HASH = np.iinfo(np.uint32).max


@attrs.frozen
class NearDedup(Dedup):
    """Drops near copies by MinHash, over the whole split. The first of each cluster stays.

    A row is the set of its runs of `ngram` words, in every field or in `fields`, without regard to
    case, accents, punctuation or the value of numbers. Two rows match if all `band_size` hashes
    agree in any of `bands` bands, and matches chain. `seed` picks the hashes. With the defaults,
    which are FineWeb's, 56% of the pairs that share 70% of their runs match, and 99% of those that
    share 85%. A row of under `ngram` words always stays.
    """

    ngram: int = 5
    bands: int = 14
    band_size: int = 8
    seed: int = 1

    def __attrs_post_init__(self) -> None:
        for option, most in {"ngram": 10_000, "bands": 1000, "band_size": 100}.items():
            rc.check_integer(option, getattr(self, option), 1, most)
        rc.check_integer("seed", self.seed, 0)

    def survey(self, survey: rc.Survey, split: str) -> Sequence[Any]:
        return survey.repeats(split, self._keys, chains=True)

    def signatures(self, shingles: Hashes, offsets: Numbers) -> npt.NDArray[np.uint32]:
        """Of shape [bands, band_size, rows]: each hash's least value on a row's shingles."""
        # Multiplying by an odd number permutes the odd numbers, and the shingles are random ones.
        factors = rc.stable_hash(np.arange(self.bands * self.band_size), self.seed) | np.uint64(1)
        bands = factors.astype(np.uint32).reshape(self.bands, self.band_size, 1)
        values = (shingles >> np.uint64(32)).astype(np.uint32) | np.uint32(1)
        least = np.full((self.bands, self.band_size, len(offsets) - 1), _NO_HASH, np.uint32)
        filled = np.flatnonzero(np.diff(offsets))
        starts = offsets[filled]
        for start in range(0, len(values), _CHUNK):
            chunk = values[start : start + _CHUNK]
            first = starts.searchsorted(start, "right") - 1
            rows = slice(first, starts.searchsorted(start + _CHUNK))
            cuts = np.maximum(starts[rows] - start, 0)
            found = np.array([np.minimum.reduceat(band * chunk, cuts, axis=1) for band in bands])
            least[..., filled[rows]] = np.minimum(least[..., filled[rows]], found)
        return least

    def _keys(self, block: rc.Block) -> tuple[Any, Any]:
        shingles = (loose_words(texts).runs_by_row(self.ngram) for texts in self.texts(block))
        least = np.minimum.reduce([self.signatures(*each) for each in shingles])
        rows = np.flatnonzero((least != _NO_HASH).any(axis=(0, 1)))
        bands = np.ascontiguousarray(least[..., rows].transpose(2, 0, 1), "<u4")
        keys = rc.io.hash_bytes(bands.view(f"V{4 * self.band_size}").ravel().tolist())
        return np.repeat(rows, self.bands), keys


@rc.hookimpl
def register_transforms() -> dict[str, type[rc.Transform]]:
    return {"near_dedup": NearDedup}
