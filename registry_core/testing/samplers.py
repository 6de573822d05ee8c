"""The checks of a Sampler. They are seeded, so each always passes or always fails."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.kinds.sampler import Sampler
from registry_core.testing.contract import Contract, repickled, require, require_pickles

_DRAWS = 200_000
_CELLS = 64
_LARGEST = 2**24
# A correct sampler is this many standard deviations off once in a million seeds.
_MOST_DEVIATIONS = 4.75


class SamplerContract(Contract[Sampler]):
    """The checks for a sampler."""

    @classmethod
    def options_for(cls, plugin: type[Sampler], given: Mapping[str, Any]) -> dict[str, Any]:
        return {**plugin.options_from(given, 100, lambda: np.arange(100)), **given}

    def test_probabilities_sum_to_one(self, tmp_path: Path) -> None:
        sampler = self.instance(tmp_path)
        chances = _chances(sampler)
        require(
            chances.shape == (sampler.size,) and (chances >= 0).all(),
            "probability(ids) must return one number, never negative or NaN, for each id.",
        )
        require(
            abs(chances.sum() - 1) < 1e-6,
            f"The probabilities sum to {chances.sum():.8g}. Divide the weights by their total.",
        )

    def test_draws_are_ids_below_size(self, tmp_path: Path) -> None:
        sampler = self.instance(tmp_path)
        ids = _draw(sampler, _DRAWS)
        require(
            isinstance(ids, np.ndarray) and ids.shape == (_DRAWS,) and ids.dtype.kind in "iu",
            "draw(n, rng) must return a flat NumPy array of n integers.",
        )
        require(
            ids.min() >= 0 and ids.max() < sampler.size,
            f"draw gave ids from {ids.min()} to {ids.max()}. Keep them below size, {sampler.size}.",
        )

    def test_the_same_seed_gives_the_same_draws(self, tmp_path: Path) -> None:
        sampler = self.instance(tmp_path)
        require(
            np.array_equal(_draw(sampler), _draw(sampler)),
            "The same seed gave other draws. Take all randomness from the rng that draw is given.",
        )

    def test_draws_match_the_probabilities(self, tmp_path: Path) -> None:
        sampler = self.instance(tmp_path)
        chances, ids = _chances(sampler), _draw(sampler, _DRAWS)
        require(
            (chances[ids] > 0).all() and _deviations(chances, ids) < _MOST_DEVIATIONS,
            "Ids are not drawn as often as probability says, so sampled losses would be biased. "
            "Make draw and probability describe the same distribution.",
        )

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        require_pickles(self._taught(tmp_path), lambda sampler: _draw(sampler).tolist())

    def test_what_it_learns_is_in_its_state(self, tmp_path: Path) -> None:
        sampler, restored = self._taught(tmp_path), self.instance(tmp_path)
        restored.load_state_dict(repickled(sampler.state_dict()))
        require(
            np.allclose(_chances(restored), _chances(sampler), rtol=1e-12, atol=0),
            "A new sampler that loads the state has other probabilities. Make state_dict and "
            "load_state_dict carry all that update changes.",
        )

    def _taught(self, tmp_path: Path) -> Sampler:
        sampler = self.instance(tmp_path)
        sampler.update(np.array([0, 0, 0, sampler.size - 1]))
        return sampler


def _chances(sampler: Sampler) -> npt.NDArray[np.float64]:
    require(sampler.size <= _LARGEST, f"Check an instance whose size is at most {_LARGEST:,}.")
    return np.asarray(sampler.probability(np.arange(sampler.size)), np.float64)


def _draw(sampler: Sampler, count: int = 1000) -> npt.NDArray[Any]:
    return sampler.draw(count, np.random.default_rng(0))


def _deviations(chances: npt.NDArray[np.float64], ids: npt.NDArray[Any]) -> float:
    """A chi-square statistic, as standard deviations of a normal variable (Wilson and Hilferty)."""
    # Runs of ids of about equal mass, each parted into odd and even to show errors of one.
    runs = np.minimum((np.cumsum(chances) - chances) * _CELLS, _CELLS - 1).astype(np.int64)
    cell = 2 * runs + np.arange(len(chances)) % 2
    expected = np.bincount(cell, chances) * len(ids)
    observed = np.bincount(cell[ids], minlength=len(expected))
    rare = expected < 20
    expected = np.append(expected[~rare], max(expected[rare].sum(), 1e-9))
    observed = np.append(observed[~rare], observed[rare].sum())
    # The pool of rare cells may itself be rare, and then must not turn one draw into a failure.
    statistic = ((observed - expected) ** 2 / np.maximum(expected, 20)).sum()
    freedom = max(len(expected) - 1, 1)
    variance = 2 / (9 * freedom)
    return float(((statistic / freedom) ** (1 / 3) - 1 + variance) / variance**0.5)
