"""The sampler `zipf`."""

import functools

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc


@attrs.frozen
class Zipf(rc.Sampler):
    """Id i has a chance in proportion to 1 / (i + 1) ** `exponent`."""

    size: int = attrs.field(validator=attrs.validators.gt(0))
    exponent: float = 1.0

    def draw(self, n: int, rng: np.random.Generator) -> npt.NDArray[np.intp]:
        points = rng.uniform(0, float(self._totals[-1]), size=n)
        return np.searchsorted(self._totals[:-1], points, side="right")

    def probability(self, ids: npt.NDArray[np.int64]) -> npt.NDArray[np.float64]:
        return (ids + 1.0) ** -self.exponent / float(self._totals[-1])

    @functools.cached_property
    def _totals(self) -> npt.NDArray[np.float64]:
        return np.cumsum(np.arange(1.0, self.size + 1) ** -self.exponent)


@rc.hookimpl
def register_samplers() -> dict[str, type[rc.Sampler]]:
    return {"zipf": Zipf}
