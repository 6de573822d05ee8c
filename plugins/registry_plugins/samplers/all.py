"""The sampler `all`."""

import functools
from typing import Any

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.samplers._base import MOST_TABLE_IDS, Floats, Ids
from registry_plugins.samplers.uniform import Uniform


@attrs.frozen
class All(Uniform):
    """Every id below `size`, once and in order, which turns sampled softmax into the full one.

    It is not random: k must equal `size`, and nothing can be avoided. Every sample has the same
    read-only arrays of ids and expected counts.
    """

    def __attrs_post_init__(self) -> None:
        rc.check_integer("size", self.size, 1, MOST_TABLE_IDS)

    def sample(
        self,
        k: int,
        *,
        true_ids: Any = None,
        unique: bool = False,
        avoid: Any = None,
        rng: np.random.Generator | int | None = None,
        update: bool = True,
    ) -> rc.Sample:
        rc.check_integer("k", k, 1, MOST_TABLE_IDS)
        if k != self.size:
            raise rc.ConfigError(
                f"The sampler 'all' gives every id, so k must be its size, {self.size}, not {k}."
            )
        if avoid is not None and self.check_ids(avoid, "avoid").size:
            raise rc.ConfigError("The sampler 'all' gives every id, so avoid must be empty.")
        true = None if true_ids is None else np.ones(self.check_ids(true_ids, "true_ids").shape)
        return rc.Sample(*_ids_and_ones(self.size), true, float(k))


@functools.lru_cache(4)
def _ids_and_ones(size: int) -> tuple[Ids, Floats]:
    """Shared by all samples, since making them anew takes 100 times as long at LM1B's size."""
    ids, ones = np.arange(size), np.ones(size)
    ids.flags.writeable = ones.flags.writeable = False
    return ids, ones


@rc.hookimpl
def register_samplers() -> dict[str, type[rc.Sampler]]:
    return {"all": All}
