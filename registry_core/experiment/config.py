"""Check every table of a config before any work starts. A mistake names its key."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import attrs

from registry_core.batching.settings import BatchSettings
from registry_core.errors import ConfigError, quote, suggest
from registry_core.experiment.components import NO_COMPONENT, ComponentTable, SamplerTable
from registry_core.experiment.data import Data
from registry_core.experiment.mix import MixTable
from registry_core.experiment.resolved_file import (
    DATA_TABLES,
    SETTINGS,
    Recorded,
    Tables,
    without_none,
)
from registry_core.experiment.target import Target
from registry_core.registry.components import build, describe
from registry_core.registry.lookup import all_kinds
from registry_core.registry.options import leaves
from registry_core.registry.registration import register

T = TypeVar("T")

# As tables of their own, these kinds would be checked and never applied.
_ELSEWHERE = {
    "transform": "[[transforms]]",
    "layout": "batches.layout",
    "objective": "batches.objective",
}


@attrs.frozen
class RunSettings:
    """The table `[run]`."""

    runs: Path
    target: str | None = None
    out: Path | None = None
    data: Path | None = None
    splits: tuple[str, ...] | None = None
    workers: int | None = None
    plugins: tuple[Path, ...] = ()


class Once(dict[Any, Any]):
    """Remembers calls. The configs of a sweep share one, so that they load each thing once."""

    def __call__(self, make: Callable[..., T], *arguments: object) -> T:
        key = make, repr(arguments), tuple(getattr(x, "folder", 0) for x in leaves(arguments))
        if key not in self:
            self[key] = make(*arguments)
        return cast(T, self[key])


@attrs.frozen
class Config:
    tables: Tables
    data: Data
    mix: MixTable | None
    components: dict[str, ComponentTable]
    batches: BatchSettings | None
    run: RunSettings
    recorded: Recorded
    target: Target | None
    once: Once

    @classmethod
    def of(cls, tables: Tables, base: Path, once: Once | None = None) -> Self:
        """`base` is the folder of the config's file."""
        once = Once() if once is None else once
        if tables.get("sweep"):
            raise ConfigError(
                "This config has a [sweep], and an Experiment is one run. Use `registry-core run`, "
                f"or give {', '.join(tables['sweep'])} one value each with overrides."
            )
        given = {"runs": base / "runs"} | without_none(tables.get("run", {}))
        run = build(RunSettings, given, "[run]", "run.")
        target = None if run.target is None else once(Target.named, given["target"])
        run = attrs.evolve(run, target=target and target.name)
        recorded = build(Recorded, tables.get("resolved", {}), "[resolved]", "resolved.")
        for plugin in run.plugins:
            once(register, plugin)
        components = {
            kind: once(SamplerTable if kind == "sampler" else ComponentTable, kind, tables[kind])
            for kind in _other_kinds(tables)
        }
        batches = _batches(tables["batches"]) if "batches" in tables else None
        mix = MixTable.of(tables["mix"]) if "mix" in tables else None
        if mix and (rivals := tables.keys() & {"problem", "dataset"}):
            raise ConfigError(f"A config has a {min(rivals)} or [mix], not both.")
        if mix and mix.tokens and batches and batches.tokens:
            raise ConfigError("Set mix.tokens or batches.tokens, not both.")
        if mix and (tokens := mix.tokens or (batches and batches.tokens)):
            mix.require_room_for_stages(tokens)
        # Last, since a problem's default encoder may need a download.
        own = {name: tables[name] for name in DATA_TABLES if name in tables and name != "mix"}
        sources, released = mix and mix.data_tables(), recorded.released_datasets()
        data = once(Data, own, sources, run.data, run.splits, run.workers, released)
        if batches:
            batches.require_possible(data.fields, bool(mix), "batches.")
        has_train = all("train" in splits for splits in data.splits.values())
        if getattr(components.get("sampler"), "needs_counts", False) and not has_train:
            raise ConfigError("run.splits must include train, whose counts the sampler needs.")
        return cls(tables, data, mix, components, batches, run, recorded, target, once)

    @functools.cached_property
    def plugin_tables(self) -> list[ComponentTable]:
        """The plugins that decide a run but not its ids, so that their code and files name it."""
        tables = [self.components[kind] for kind in sorted(self.components)]
        for kind in ("layout", "objective"):
            if plugin := getattr(self.batches, kind, None):
                tables.append(ComponentTable(kind, describe(plugin)))
        return tables


def _batches(table: Tables) -> BatchSettings:
    is_removed = table.get("objective") in NO_COMPONENT
    return BatchSettings.of(table | {"objective": None} if is_removed else table, "batches.")


def _other_kinds(tables: Tables) -> list[str]:
    """The kinds that have a table and do not make the data."""
    ours = [*DATA_TABLES, *SETTINGS]
    others = [name for name in tables if name not in ours]
    kinds = [kind.name for kind in all_kinds()] if others else []
    known = [name for name in (*ours, *kinds) if name not in _ELSEWHERE]
    for name in others:
        if name not in known:
            hint = f"Write {_ELSEWHERE[name]}." if name in _ELSEWHERE else suggest(name, known)
            raise ConfigError(f"A config has no table {quote(name)}. {hint}")
    return [name for name in others if tables[name] and tables[name] not in NO_COMPONENT]
