"""The table `[mix]`: its sources, and how much is drawn from each."""

import re
from typing import Any

import attrs

from registry_core.batching.shares import make_stages
from registry_core.errors import ConfigError, check_integer, naming, quote
from registry_core.experiment.resolved_file import Tables, without_none
from registry_core.registry.components import build, check_options
from registry_core.registry.options import option_values


@attrs.frozen
class _MixKeys:
    sources: dict[str, dict[str, Any]]
    temperature: float = 1.0
    tokens: int | None = None
    stages: list[Any] | None = None


@attrs.frozen
class _SourceKeys:
    problem: Any = None
    dataset: Any = None
    transforms: Any = None
    weight: float | None = None


@attrs.frozen
class _StageKeys:
    tokens: int
    weights: dict[str, float] | None = None


class MixTable:
    """Making one checks the keys. The rules for weights and stages are those of `rc.mix`."""

    def __init__(self, table: Tables) -> None:
        keys = build(_MixKeys, table, "[mix]", "mix.")
        # In order of name, so that the order of the tables does not change the batches.
        self.sources = {name: _source(name, keys.sources[name]) for name in sorted(keys.sources)}
        if not self.sources or len({name.lower() for name in self.sources}) < len(self.sources):
            raise ConfigError("mix.sources needs names that differ in more than case.")
        # The weights are taken out, so that runs which differ only in them share their datasets.
        weights = {n: each.pop("weight") for n, each in self.sources.items() if "weight" in each}
        stages = keys.stages and [_stage(number, each) for number, each in enumerate(keys.stages)]
        self.tokens: int | None = keys.tokens
        self.staged_tokens: int = sum(stage["tokens"] for stage in stages or ())
        self.arguments = {  # Those of `Mixture`.
            "weights": weights or None,
            "temperature": keys.temperature,
            "stages": stages and [(each["tokens"], each.get("weights")) for each in stages],
        }
        weighted = {name: {"weight": weight} for name, weight in weights.items()}
        self.described = without_none(option_values(keys) | {"sources": weighted, "stages": stages})
        if self.tokens is not None:
            check_integer("mix.tokens", self.tokens, 1, 2**53)
        with naming("[mix]"):
            make_stages(dict.fromkeys(self.sources, 1), **self.arguments)

    def end(self, batch_tokens: int | None) -> int | None:
        """After how many tokens the run ends, given `batches.tokens`, which may say so instead."""
        if self.tokens and batch_tokens:
            raise ConfigError("Set mix.tokens or batches.tokens, not both.")
        tokens = self.tokens or batch_tokens
        if tokens and tokens < self.staged_tokens:
            key = "mix.tokens" if self.tokens else "batches.tokens"
            raise ConfigError(
                f"{key} is {tokens:,}, and mix.stages add up to {self.staged_tokens:,}, so the run "
                "would end before they do. Raise the one, or shorten the others."
            )
        return tokens


def _source(name: str, table: Tables) -> Tables:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ConfigError(
            f"mix.sources: {quote(name)} may name a folder, so use at most 64 letters, digits, "
            "_ and -."
        )
    return without_none(check_options(_SourceKeys, table, "A source", f"mix.sources.{name}."))


def _stage(number: int, given: Any) -> Tables:
    if isinstance(given, list) and len(given) == 2:
        given = {"tokens": given[0], "weights": given[1]}
    if not isinstance(given, dict):
        raise ConfigError(f"mix.stages.{number} must hold tokens and weights, not {quote(given)}.")
    return without_none(option_values(build(_StageKeys, given, "A stage", f"mix.stages.{number}.")))
