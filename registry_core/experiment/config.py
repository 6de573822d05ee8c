"""Check every table of a config before any work starts. A mistake names its key."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, TypeVar, cast

import attrs

from registry_core.batching.settings import BatchSettings
from registry_core.errors import ConfigError, DataError, quote, suggest
from registry_core.experiment.components import ComponentTable, SamplerTable
from registry_core.experiment.data import Data
from registry_core.experiment.files import NO_COMPONENT
from registry_core.experiment.mix import MixTable
from registry_core.experiment.records import recordable
from registry_core.experiment.resolved_file import CORE, Tables, without_none
from registry_core.experiment.target import Target
from registry_core.io.outputs import DATA_TABLES, SETTINGS
from registry_core.registry.components import build, describe, plain
from registry_core.registry.lookup import all_kinds
from registry_core.registry.options import leaves, option_values
from registry_core.registry.registration import register
from registry_core.registry.settings import merged
from registry_core.store.dataset import Dataset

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


@attrs.frozen
class Recorded:
    """The table `[resolved]`, which a run writes."""

    fingerprint: str = ""
    ids: dict[str, str] = attrs.field(factory=dict)
    code: str | None = None
    files: str = ""
    versions: dict[str, str] = attrs.field(factory=dict)
    nulls: tuple[str, ...] = ()  # The keys whose "null" stands for None.
    starts: dict[str, str] = attrs.field(factory=dict)  # The folder of each string of [params].

    def released_datasets(self) -> list[str] | None:
        """The fingerprints, if they are of a version that found fewer copies of held-out rows."""
        return self.fingerprint.split() if self.versions.get(CORE) in ("0.1.0", "0.2.0") else None


class Once:
    """Remembers calls. The configs of a sweep share one, so that they load each thing once.

    Twelve short runs with one subword vocabulary take 1.1 s instead of 1.7.
    """

    def __init__(self) -> None:
        self._results: dict[object, Any] = {}

    def __call__(self, make: Callable[..., T], *arguments: object) -> T:
        # Equal strings from two files may name different paths.
        folders = tuple(getattr(each, "folder", None) for each in leaves(arguments))
        key = make, repr(arguments), folders
        if key not in self._results:
            self._results[key] = make(*arguments)
        return cast(T, self._results[key])


class Config:
    """Making one checks the tables. `base` is the folder of the config's file."""

    def __init__(self, tables: Tables, base: Path, once: Once | None = None) -> None:
        if tables.get("sweep"):
            raise ConfigError(
                "This config has a [sweep], and an Experiment is one run. Use `registry-core run`, "
                f"or give {', '.join(tables['sweep'])} one value each with overrides."
            )
        self.tables = tables
        self.once = once = once or Once()
        given = {"runs": base / "runs"} | without_none(tables.get("run", {}))
        self.run = run = build(RunSettings, given, "[run]", "run.")
        self.target = None if run.target is None else once(Target, given["target"])
        self.recorded = build(Recorded, tables.get("resolved", {}), "[resolved]", "resolved.")
        for plugin in run.plugins:
            once(register, plugin)
        self.components = {
            kind: once(SamplerTable if kind == "sampler" else ComponentTable, kind, tables[kind])
            for kind in _other_kinds(tables)
        }
        self.batches = _batches(tables["batches"]) if "batches" in tables else None
        self.mix = MixTable(tables["mix"]) if "mix" in tables else None
        batch_tokens = self.batches.tokens if self.batches else None
        self.tokens = self.mix.end(batch_tokens) if self.mix else None  # Where a mixture ends.
        # Last, since a problem's default encoder may need a download.
        own = {name: tables[name] for name in DATA_TABLES if name in tables and name != "mix"}
        sources = self.mix.sources if self.mix else None
        released = self.recorded.released_datasets()
        self.data = once(Data, own, sources, run.data, run.splits, run.workers, released)
        if self.batches:
            with _naming_batch_keys(tables["batches"]):
                self.batches.require_possible(self.data.fields, bool(self.mix))
        has_train = all("train" in splits for splits in self.data.splits.values())
        if getattr(self.components.get("sampler"), "needs_counts", False) and not has_train:
            raise ConfigError("run.splits must include train, whose counts the sampler needs.")

    @functools.cached_property
    def plugin_tables(self) -> list[ComponentTable]:
        """The plugins that decide a run but not its ids, so that their code and files name it."""
        tables = [self.components[kind] for kind in sorted(self.components)]
        for kind in ("layout", "objective"):
            if plugin := getattr(self.batches, kind, None):
                tables.append(ComponentTable(kind, describe(plugin)))
        return tables

    def datasets(self, executor: Executor | None = None) -> dict[str, Dataset]:
        """Each source's, prepared or reused. They must have the ids that `[resolved]` records."""
        datasets = self.data.prepare(executor)
        for name, digest in self.data.digests().items():
            if self.recorded.ids.get(name, digest) != digest:
                raise DataError(
                    f"resolved.ids.{name}: the ids are not those that this config ran on; the text "
                    "or a plugin has changed. Remove the table [resolved] to run on the new ones."
                )
        return datasets

    def described(self) -> Tables:
        """Every table but `[resolved]`, with every default. They need no data."""
        tables = self.data.described()
        if self.mix:
            tables["mix"] = merged(tables["mix"], self.mix.described)
        tables |= {kind: each.described() for kind, each in self.components.items()}
        if self.batches:
            tables["batches"] = self.batches.table()
        run = plain(option_values(self.run)) | {"target": self.target.name if self.target else None}
        return tables | {
            "run": without_none(run),
            "params": recordable(self.tables.get("params", {})),
        }


def _batches(table: Tables) -> BatchSettings:
    is_removed = table.get("objective") in NO_COMPONENT
    with _naming_batch_keys(table):
        return BatchSettings.of(table | {"objective": None} if is_removed else table, "batches.")


@contextlib.contextmanager
def _naming_batch_keys(table: Tables) -> Iterator[None]:
    """An error about an argument of `batches` opens with its name, which here is a key."""
    try:
        yield
    except ConfigError as error:
        if re.split(r"\W", str(error))[0] in table:
            error.args = (f"batches.{error}",)
        elif "batches." not in str(error):
            error.args = (f"[batches]: {error}",)
        raise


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
