"""What the shipped samplers share."""

import abc
from typing import Any

import numpy as np
import numpy.typing as npt

import registry_core as rc

Ids = npt.NDArray[np.int64]
Floats = npt.NDArray[np.float64]

MOST_IDS = 2**62
MOST_TABLE_IDS = 2**27  # For a sampler that keeps something for each id: about 60 bytes.
ALMOST_ONE = 1 - 2**-48


class BaseSampler(rc.Sampler):
    """Write `size`, `draw` and `_expected_in`.

    With few candidates, the time goes on starting NumPy's calls, so a sample makes no check twice.
    """

    @abc.abstractmethod
    def _expected_in(self, draws: float, ids: Ids) -> Floats:
        """`draws * probability(ids)` as a new array, for ids known to be in range."""

    def probability(self, ids: npt.NDArray[Any]) -> Floats:
        ids = np.asarray(ids, np.int64)
        inside = (ids >= 0) & (ids < self.size)
        chances: Floats = self._expected_in(1.0, np.ravel(ids * inside)).reshape(ids.shape) * inside
        return chances

    def expected_counts(self, ids: Ids, tries: float, unique: bool) -> Floats:
        if not unique:
            return self._expected_in(tries, ids)
        if not 1 < tries < 2**63:
            return super().expected_counts(ids, tries, unique)
        # 1 - (1 - p) ** tries. The logarithm stays finite, even for a p that rounds to 1.
        return -np.expm1(tries * np.log1p(self._expected_in(-ALMOST_ONE, ids)))
