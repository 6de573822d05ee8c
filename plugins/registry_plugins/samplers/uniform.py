"""The sampler `uniform`."""

import math

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.samplers._base import MOST_IDS, BaseSampler, Floats, Ids

# Up to here, scaling a 53-bit fraction favours no id by more than one part in 2**29.
_MOST_SCALED = 2**24


@attrs.frozen
class Uniform(BaseSampler):
    """Every id below `size` is equally likely."""

    size: int

    def __attrs_post_init__(self) -> None:
        rc.check_integer("size", self.size, 1, MOST_IDS)

    def draw(self, n: int, rng: np.random.Generator) -> Ids:
        if self.size > _MOST_SCALED:
            return rng.integers(self.size, size=n)
        # `integers` takes longer to start than this takes to finish a small draw.
        points = rng.random(n)
        points *= float(self.size)
        return points.astype(np.int64)

    def _expected_in(self, draws: float, ids: Ids) -> Floats:
        expected = np.empty(ids.shape)
        expected.fill(draws / self.size)
        return expected

    def expected_counts(self, ids: Ids, tries: float, unique: bool) -> Floats:
        if unique and self.size > 1:  # As many plain draws would give each id as often.
            tries = -math.expm1(tries * math.log1p(-1 / self.size)) * self.size
        return self._expected_in(tries, ids)


@rc.hookimpl
def register_samplers() -> dict[str, type[rc.Sampler]]:
    return {"uniform": Uniform}
