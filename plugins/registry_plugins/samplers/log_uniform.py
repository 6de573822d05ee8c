"""The sampler `log_uniform`."""

import math

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.samplers._base import ALMOST_ONE, MOST_IDS, BaseSampler, Floats, Ids


@attrs.frozen
class LogUniform(BaseSampler):
    """Zipf's law over the ids below `size`: the lower the id, the likelier.

    The id i has the probability log((i + 2) / (i + 1)) / log(size + 1). That assumes ids in falling
    order of frequency, which holds for `word` vocabularies. For the others (subword, byte,
    SentencePiece, Hugging Face), use `fixed_unigram` with the dataset's counts, or
    `learned_unigram`.
    """

    size: int

    def __attrs_post_init__(self) -> None:
        rc.check_integer("size", self.size, 1, MOST_IDS)

    def draw(self, n: int, rng: np.random.Generator) -> Ids:
        # Just short of the end, so that no rounding gives `size` itself.
        return np.expm1(rng.random(n) * (math.log1p(self.size) * ALMOST_ONE)).astype(np.int64)

    def _expected_in(self, draws: float, ids: Ids) -> Floats:
        ranks = ids.astype(np.float64) + 1.0
        return np.log1p(np.reciprocal(ranks)) * (draws / math.log1p(self.size))


@rc.hookimpl
def register_samplers() -> dict[str, type[rc.Sampler]]:
    return {"log_uniform": LogUniform}
