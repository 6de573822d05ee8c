"""The table `[mix]`: its sources, and how much is drawn from each."""

import re
from collections.abc import Mapping
from typing import Any, Self

import attrs

from registry_core.batching.mixture import Mixture
from registry_core.batching.shares import make_stages
from registry_core.errors import ConfigError, check_integer, quote
from registry_core.experiment.resolved_file import Tables, without_none
from registry_core.registry.components import build, check_options, plain
from registry_core.store.dataset import Dataset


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


@attrs.frozen
class MixTable:
    sources: dict[str, dict[str, Any]]
    temperature: float = 1.0
    tokens: int | None = None
    stages: list[Any] | None = None

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        mix: Self = build(cls, table, "[mix]", "mix.")
        # In order of name, so that the order of the tables does not change the batches.
        sources = {name: _source(name, mix.sources[name]) for name in sorted(mix.sources)}
        if not sources or len({name.lower() for name in sources}) < len(sources):
            raise ConfigError("mix.sources needs names that differ in more than case.")
        stages = mix.stages and [_stage(number, each) for number, each in enumerate(mix.stages)]
        mix = attrs.evolve(mix, sources=sources, stages=stages)
        if mix.tokens is not None:
            check_integer("mix.tokens", mix.tokens, 1, 2**53)
        try:
            make_stages(dict.fromkeys(sources, 1), **mix._shares())
        except ConfigError as error:
            raise ConfigError(f"[mix]: {error}") from None
        return mix

    def require_room_for_stages(self, tokens: int) -> None:
        if tokens < (total := sum(stage["tokens"] for stage in self.stages or ())):
            raise ConfigError(
                f"mix.tokens is {tokens:,}, and mix.stages add up to {total:,}, so the run would "
                "end before they do. Raise the one, or shorten the others."
            )

    def data_tables(self) -> dict[str, Tables]:
        """What decides each source's dataset, which its weight does not."""
        return {name: without_none(each | {"weight": None}) for name, each in self.sources.items()}

    def mixture(self, datasets: Mapping[str, Dataset]) -> Mixture:
        return Mixture({name: each["train"] for name, each in datasets.items()}, **self._shares())

    def horizon(self, size: int) -> int:
        """The run's tokens; for one with no end, those of its stages, or else `size`."""
        return self.tokens or sum(stage["tokens"] for stage in self.stages or ()) or size

    def described(self, data: Mapping[str, Tables]) -> Tables:
        """The table with every default, given the described data of each source."""
        weights = {name: {"weight": each.get("weight")} for name, each in self.sources.items()}
        sources = {name: without_none(data[name] | weights[name]) for name in self.sources}
        return without_none(attrs.asdict(self, recurse=False) | {"sources": sources})

    def _shares(self) -> dict[str, Any]:
        weights = {name: each["weight"] for name, each in self.sources.items() if "weight" in each}
        stages = self.stages and [(each["tokens"], each.get("weights")) for each in self.stages]
        return {"weights": weights or None, "temperature": self.temperature, "stages": stages}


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
    return without_none(plain(build(_StageKeys, given, "A stage", f"mix.stages.{number}.")))
