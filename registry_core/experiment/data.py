"""The tables of a config that decide its datasets: check them, spell them out, prepare them."""

import contextlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from registry_core.batching.mixture import require_alike
from registry_core.errors import ConfigError, DataError, naming, quote
from registry_core.experiment.components import problem_in, transforms_in
from registry_core.experiment.copies import mixed_problems, report_overlap, shared_workplace
from registry_core.experiment.encoder_tables import EncoderTables
from registry_core.experiment.resolved_file import Tables
from registry_core.io.cache import dataset_folder
from registry_core.io.sources import Source
from registry_core.kinds.problem import Problem
from registry_core.preparing.prepare import prepare
from registry_core.preparing.vocabulary import learn_shared
from registry_core.preparing.workers import Workers
from registry_core.registry.components import describe, name_of, plain
from registry_core.registry.values import convert
from registry_core.rows.stream import named_splits
from registry_core.rows.values import value_types
from registry_core.store.dataset import Dataset, load


class Data:
    """Making one checks the tables. The runs of a sweep that agree on them share it.

    `sources` are those of `[mix]`, or None where `tables` is the only source. `released` has the
    fingerprints that a resolved config of 0.2.0 or before names, and is None for any other config.
    """

    def __init__(
        self,
        tables: Tables,
        sources: Mapping[str, Tables] | None,
        out: Path | None,
        splits: Sequence[str] | None,
        workers: int | None,
        released: Sequence[str] | None,
    ) -> None:
        self._out = out
        self._workers = workers
        self._released = released
        self._is_mix = sources is not None
        if self._is_mix and (rivals := tables.keys() & {"problem", "dataset"}):
            raise ConfigError(f"A config has a {min(rivals)} or [mix], not both.")
        self._for_all = transforms_in(tables) if self._is_mix else []
        # Each source is in `problems`, with all its transforms, or else in `loaded`.
        self.loaded: dict[str, Dataset] = {}
        self._tables: dict[str, Tables] = {}
        self._own: dict[str, tuple[Problem, list[Any]]] = {}
        for name, table in (sources or {"": tables}).items():
            self._add_source(name, table, f"mix.sources.{name}." if name else "")
        self.problems = mixed_problems(self._own, self._for_all, self.loaded, released is not None)
        self.sources = {name: (self.problems | self.loaded)[name] for name in self._tables}
        self.splits = _splits({name: each.splits for name, each in self.sources.items()}, splits)
        self.fields = tuple(next(iter(self.sources.values())).fields)
        if self._is_mix:
            _require_mixable(self.sources)
        problems = list(self.problems.values())
        beside = next(iter(self.loaded.values()), None)
        if not problems:
            _refuse_for_dataset(tables, {"transforms", "encoder", "encoders"})
        self._encoders = EncoderTables(tables, problems, beside) if problems else None
        self._datasets: dict[str, Dataset] = {}

    def prepare(self, executor: Executor | None = None) -> dict[str, Dataset]:
        if not self._datasets:
            found = self.loaded | (self.released_datasets() or self._prepared(executor))
            self._datasets = {name: found[name] for name in self.sources}
        return self._datasets

    def use(self, folders: Mapping[str, Path]) -> None:
        """Take the datasets that another process has prepared from these tables."""
        self._datasets = {n: self.loaded.get(n) or load(folder) for n, folder in folders.items()}

    def digests(self) -> dict[str, str]:
        """That of the ids of each split, named as in the table `[resolved.ids]`."""
        return {
            f"{name}/{split}" if self._is_mix else split: dataset[split].digest
            for name, dataset in self.prepare().items()
            for split in self.splits[name]
        }

    def described(self) -> Tables:
        """The tables with every default. Of `[mix]`, only the data of each source."""
        sources = {name: self._described_source(name) for name in self.sources}
        mixed = {"mix": {"sources": sources}} | _transforms_table(self._for_all)
        tables = mixed if self._is_mix else next(iter(sources.values()))
        return tables | (self._encoders.described() if self._encoders else {})

    def _add_source(self, name: str, table: Tables, prefix: str) -> None:
        if "dataset" in table:
            _refuse_for_dataset(table, {"problem", "transforms"}, prefix)
            table = {"dataset": convert(table["dataset"], Source, f"{prefix}dataset")}
            dataset = load(table["dataset"])
            name = name or dataset.manifest.recipe.problem.name
            self.loaded[name] = dataset
        elif "problem" in table:
            problem = problem_in(table, prefix)
            name = name or name_of(problem)
            self._own[name] = problem, transforms_in(table, prefix)
        else:
            raise ConfigError(f"The config needs {prefix}problem, or {prefix}dataset.")
        self._tables[name] = table

    def _prepared(self, executor: Executor | None) -> dict[str, Dataset]:
        encoders = self._encoders.encoders if self._encoders else None
        options: dict[str, Any] = {"workers": self._workers, "executor": executor}

        def prepared(name: str, problem: Problem) -> Dataset:
            folder, splits = self._folder(name), self.splits[name]
            return prepare(problem, encoders, out=folder, splits=splits, **options)

        if not self._is_mix:
            return {name: prepared(name, problem) for name, problem in self.problems.items()}
        with (
            Workers(self._workers, executor) as pool,
            shared_workplace(self.problems, self.splits, encoders, pool) as workplace,
        ):
            problems = {name: each.as_stored(workplace) for name, each in self.problems.items()}
            if encoders:
                encoders = learn_shared(encoders, [*problems.values()], pool)
            datasets = {}
            for name, problem in problems.items():
                with naming(f"mix.sources.{name}", DataError):
                    datasets[name] = prepared(name, problem)
            if self._released is None:
                report_overlap(problems, self.loaded | datasets, workplace)
        return datasets

    def released_datasets(self) -> dict[str, Dataset]:
        """Those that `released` names, if all are there. Preparing may now keep other rows."""
        found = {}
        for name, fingerprint in zip(self.problems, self._released or (), strict=False):
            in_cache = dataset_folder(name_of(self._own[name][0]), fingerprint)
            with contextlib.suppress(DataError):
                dataset = load(self._folder(name) or in_cache)
                if dataset.fingerprint == fingerprint and set(self.splits[name]) <= set(dataset):
                    found[name] = dataset
        return found if len(found) == len(self.problems) else {}

    def _folder(self, name: str) -> Path | None:
        return self._out / name if self._out and self._is_mix else self._out

    def _described_source(self, name: str) -> Tables:
        if name in self.loaded:
            return {"dataset": plain(self._tables[name]["dataset"])}
        problem, transforms = self._own[name]
        given = self._tables[name]["problem"]
        table = describe(problem)
        # A description only sums up some lists, such as rows that are written in the config.
        listed = [k for k in table if isinstance(given, dict) and isinstance(given.get(k), list)]
        table |= {key: given[key] for key in listed if isinstance(table[key], str)}
        return {"problem": table, **_transforms_table(transforms)}


def _refuse_for_dataset(table: Tables, keys: set[str], prefix: str = "") -> None:
    if unused := table.keys() & keys:
        raise ConfigError(f"A dataset is used as it was prepared. Remove {prefix}{min(unused)}.")


def _transforms_table(transforms: Sequence[Any]) -> Tables:
    return {"transforms": list(map(describe, transforms))} if transforms else {}


def _splits(own: Mapping[str, Sequence[str]], wanted: Sequence[str] | None) -> dict[str, list[str]]:
    """Those of `wanted` that each source has. A source of a mixture may lack some."""
    with naming("run.splits"):
        chosen = named_splits([s for splits in own.values() for s in splits], wanted or ["all"])
    found = {name: [split for split in splits if split in chosen] for name, splits in own.items()}
    if empty := [name for name in found if not found[name]]:
        raise ConfigError(f"run.splits names no split of {quote(empty[0])}. Add train.")
    return found


def _require_mixable(sources: Mapping[str, Problem | Dataset]) -> None:
    """A vocabulary is learned from all the sources, so they must fit before they are prepared."""
    columns = {}
    for name, each in sources.items():
        if "train" not in each.splits:
            raise ConfigError(f"mix.sources.{name} has no split train to draw from.")
        values = each.value_types if isinstance(each, Dataset) else value_types(each.values)
        columns[name] = {"fields": tuple(each.fields), "values": dict(values)}
    require_alike(columns)
