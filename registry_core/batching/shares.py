"""The share of a mixture's tokens that each source is to have, at each point of a run."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from registry_core.batching.sizes import Volume
from registry_core.errors import ConfigError, check_integer, quote, suggest
from registry_core.registry.values import convert

Weights = Mapping[str, float]


class Stage(NamedTuple):
    end: int  # In tokens from the start of the run. The last stage goes on past its end.
    shares: tuple[float, ...]  # In the order of the sources. They add up to 1.


class Drawn(NamedTuple):
    """What a run takes from one source."""

    tokens: int
    share: float  # Of the tokens of all sources.
    passes: float  # How many times the source is gone through.
    lost: float = 0.0  # The share of its tokens that `too_long` cuts off or skips in each pass.


def make_stages(
    sizes: Mapping[str, int],
    weights: Weights | None,
    temperature: float,
    stages: Sequence[tuple[int, Weights | None]] | None,
) -> tuple[Stage, ...]:
    """Check the arguments of `mix`. The last stage goes on until the run ends."""
    temperature = convert(temperature, float, "temperature")
    if not temperature > 0:
        raise ConfigError(f"temperature must be above 0, not {temperature}.")
    if stages is not None and weights is not None:
        raise ConfigError("weights cannot apply, since each of the stages has its own.")
    what = "stages, pairs of tokens and weights,"
    given = convert([(1, weights)] if stages is None else stages, list[tuple[object, object]], what)
    if not given:
        raise ConfigError("stages is empty. Give at least one pair of tokens and weights.")
    if temperature != 1 and all(each is not None for _, each in given):
        raise ConfigError("temperature cannot apply, since weights are given.")
    largest = max(sizes.values())
    by_size = {name: (size / largest) ** (1 / temperature) for name, size in sizes.items()}
    made, end = [], 0
    for tokens, each in given:
        check_integer("A stage's tokens", tokens, 1, 2**53)
        end += int(tokens)
        made.append(Stage(end, _shares(by_size if each is None else each, list(sizes))))
    return tuple(made)


def drawn(
    names: Sequence[str], tokens: Sequence[float], volumes: Sequence[Volume]
) -> dict[str, Drawn]:
    total = sum(tokens) or 1
    return {
        name: Drawn(round(count), count / total, count / max(1, volume.predicted), volume.lost)
        for name, count, volume in zip(names, tokens, volumes, strict=True)
    }


def tokens_by_source(stages: Sequence[Stage], tokens: int) -> list[float]:
    """What each source gives in a run of `tokens`."""
    check_integer("tokens", tokens, 1, 2**53)
    totals, done = np.zeros(len(stages[0].shares)), 0
    for stage in stages:
        end = tokens if stage is stages[-1] else min(stage.end, tokens)
        totals += np.array(stage.shares) * (end - done)
        done = end
    return list(totals.tolist())


def _shares(given: Weights, names: list[str]) -> tuple[float, ...]:
    weights: dict[str, float] = convert(given, dict[str, float], "weights")
    for name, weight in weights.items():
        if name not in names:
            raise ConfigError(
                f"weights names {quote(name)}, which is not a source. {suggest(name, names)}"
            )
        if not 0 <= weight < math.inf:
            raise ConfigError(f"The weight of {quote(name)} must be finite and 0 or more.")
    if missing := [name for name in names if name not in weights]:
        raise ConfigError(f"weights lacks {quote(missing[0])}. Give it 0 to leave it out.")
    if not (largest := max(weights.values())):
        raise ConfigError("The weights are all zero. At least one must be above zero.")
    total = math.fsum(weight / largest for weight in weights.values())
    # Rounded, because a power may differ in its last bit between machines.
    return tuple(round(weights[name] / largest / total, 12) for name in names)
