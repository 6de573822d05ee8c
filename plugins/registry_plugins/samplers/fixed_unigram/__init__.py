"""The sampler `fixed_unigram`."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.samplers._alias import AliasTable
from registry_plugins.samplers._base import MOST_IDS, MOST_TABLE_IDS, BaseSampler, Floats, Ids
from registry_plugins.samplers.fixed_unigram.count_files import read_counts


@attrs.frozen
class FixedUnigram(BaseSampler):
    """Ids in proportion to known counts, raised to the power `distortion`.

    Give either `counts`, one for each id, or `vocab`, a file with `word,count` or a bare count on
    each line. An id whose count is zero is never drawn. `num_reserved` puts that many such ids
    before the first count. With `num_shards`, the sampler holds only the ids that leave the
    remainder `shard`, and every id going in or out is local: global = local * num_shards + shard.
    """

    counts: npt.NDArray[Any] | None = attrs.field(
        default=None, eq=attrs.cmp_using(np.array_equal, require_same_type=False), hash=False
    )
    vocab: Path | None = None
    distortion: float = 1.0
    num_reserved: int = 0
    num_shards: int = 1
    shard: int = 0
    size: int = attrs.field(init=False)
    _chances: Floats = attrs.field(init=False, eq=False, repr=False)
    _table: AliasTable = attrs.field(init=False, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        self._check_options()
        counts = _checked(self.counts) if self.vocab is None else read_counts(self.vocab)
        counts = counts[(self.shard - self.num_reserved) % self.num_shards :: self.num_shards]
        if not counts.any():
            part = f" in shard {self.shard} of {self.num_shards}" if self.num_shards > 1 else ""
            error = rc.ConfigError if self.vocab is None else rc.DataError
            raise error(
                f"{self.vocab or 'The option counts'} has no count above zero{part}, "
                "so nothing could be drawn."
            )
        reserved = -((self.shard - self.num_reserved) // self.num_shards)
        rc.check_integer("size", reserved + len(counts), 1, MOST_TABLE_IDS)
        weights = np.pad(_distorted(counts, self.distortion), (reserved, 0))
        object.__setattr__(self, "size", len(weights))
        object.__setattr__(self, "_chances", weights / weights.sum())
        object.__setattr__(self, "_table", AliasTable(weights))

    @classmethod
    def options_from(
        cls, given: Mapping[str, Any], vocab_size: int, counts: Callable[[], npt.NDArray[Any]]
    ) -> dict[str, Any]:
        return {} if "vocab" in given else super().options_from(given, vocab_size, counts)

    def draw(self, n: int, rng: np.random.Generator) -> Ids:
        return self._table.at(rng.random(n) * float(self.size))

    def _expected_in(self, draws: float, ids: Ids) -> Floats:
        return self._chances.take(ids, mode="wrap") * draws

    def _check_options(self) -> None:
        if (self.counts is None) == (self.vocab is None):
            given = "neither" if self.vocab is None else "both"
            raise rc.ConfigError(
                f"The sampler 'fixed_unigram' needs either counts or vocab, and was given {given}."
            )
        if not math.isfinite(self.distortion):
            raise rc.ConfigError(f"distortion must be a finite number, not {self.distortion}.")
        rc.check_integer("num_reserved", self.num_reserved, 0, MOST_IDS)
        rc.check_integer("num_shards", self.num_shards, 1, MOST_IDS)
        if not 0 <= self.shard < self.num_shards:
            raise rc.ConfigError(f"shard must be below num_shards and from 0, not {self.shard}.")


def _checked(given: Any) -> Floats:
    counts = np.asarray(given, np.float64)
    if counts.ndim != 1:
        raise rc.ConfigError(f"counts must be flat, one for each id, not of shape {counts.shape}.")
    sound = np.isfinite(counts) & (counts >= 0)
    if not sound.all():
        first = sound.argmin()
        raise rc.ConfigError(
            f"counts[{first}] is {counts[first]}; a count must be finite and not negative."
        )
    return counts


@np.errstate(over="ignore", under="ignore")
def _distorted(counts: Floats, distortion: float) -> Floats:
    """`counts ** distortion`, scaled so that the largest is 1 and none overflows; 0 stays 0."""
    seen = counts > 0
    logs = np.log(counts[seen])
    weights = np.zeros(len(counts))
    weights[seen] = np.exp(distortion * (logs - (logs.max() if distortion > 0 else logs.min())))
    return weights


@rc.hookimpl
def register_samplers() -> dict[str, type[rc.Sampler]]:
    return {"fixed_unigram": FixedUnigram}
