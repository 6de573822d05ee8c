"""What the tests of samplers share."""

import json

import attrs
import numpy as np
from scipy import stats

import registry_core as rc

# With fixed seeds a test always passes or always fails; a sound sampler falls below this for one
# seed in ten thousand.
SIGNIFICANCE = 1e-4


@attrs.frozen
class Weighted(rc.Sampler):
    """A stranger's sampler: `size`, `draw` and `probability`, and nothing else."""

    weights: tuple[float, ...]

    @property
    def size(self):
        return len(self.weights)

    def draw(self, n, rng):
        return rng.choice(self.size, n, p=self.probability(np.arange(self.size)))

    def probability(self, ids):
        return (np.array(self.weights) / sum(self.weights))[ids]


def recorded(shared):
    """What TensorFlow gave."""
    return json.loads((shared / "expected" / "samplers.json").read_text())


def chances_of(sampler):
    return sampler.probability(np.arange(sampler.size))


def reported_chances(sampler, ids=None):
    """The probabilities as TensorFlow shows them: expected counts in a draw of one."""
    ids = np.arange(sampler.size) if ids is None else ids
    return sampler.sample(1, true_ids=ids, rng=0).true_expected


def fit(ids, chances):
    """The p-value of a chi-square test, with rare ids pooled; 0 if an impossible id was drawn."""
    observed = np.bincount(ids, minlength=len(chances))
    if observed[chances == 0].any():
        return 0.0
    expected = chances / chances.sum() * len(ids)
    rare = expected < 5
    observed, expected = (np.append(each[~rare], each[rare].sum()) for each in (observed, expected))
    return stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue
