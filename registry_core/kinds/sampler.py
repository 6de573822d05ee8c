"""The contract of a plugin that draws candidate ids."""

import abc
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt


class Sample(NamedTuple):
    """One draw of candidates, with how often each id is expected in it."""

    ids: npt.NDArray[np.int64]
    expected: npt.NDArray[np.float64]
    true_expected: npt.NDArray[np.float64] | None
    tries: float


class Sampler(abc.ABC):
    """A distribution over the ids below `size`. Write `size`, `draw` and `probability`."""

    @abc.abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> npt.NDArray[Any]:
        """`n` independent ids."""

    @abc.abstractmethod
    def probability(self, ids: npt.NDArray[Any]) -> npt.NDArray[Any]:
        """The chance that one draw gives each of `ids`."""
