"""Check every combination of a `[sweep]`, then run those that have not finished."""

import contextlib
import itertools
import logging
import math
import os
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

from registry_core.errors import ConfigError, Error, naming, quote
from registry_core.experiment.config import Config, Once
from registry_core.experiment.experiment import Experiment
from registry_core.experiment.files import with_changes
from registry_core.experiment.job import INTERRUPTED, RunJob, imported_libraries
from registry_core.experiment.processes import run_here, run_on
from registry_core.experiment.ranks import has_ranks, run_together
from registry_core.experiment.records import FAILED, FINISHED, STATUS, record_failure, status_of
from registry_core.experiment.resolved_file import Tables, identity
from registry_core.experiment.run_folder import claim
from registry_core.io.cache import cache_folder
from registry_core.io.outputs import RESOLVED
from registry_core.registry.discovery import registered_modules
from registry_core.store.dataset import Dataset
from registry_core.urls import without_credentials

log = logging.getLogger(__name__)

MOST_COMBINATIONS = 10_000


class Sweep:
    """Making one checks all its combinations. Then call `prepare`, and then `run`."""

    def __init__(self, tables: Tables, base: Path) -> None:
        grid = tables.get("sweep", {})
        if (count := math.prod(map(len, grid.values()))) > MOST_COMBINATIONS:
            raise ConfigError(
                f"The sweep has {quote(count)} combinations, which is over the limit of "
                f"{MOST_COMBINATIONS:,}. Sweep fewer keys or values."
            )
        fixed = {name: table for name, table in tables.items() if name != "sweep"}
        once = Once()
        self._base = base
        # As they are before any runner is imported.
        self._modules = set(sys.modules)
        self._path = list(sys.path)
        self._configs: list[tuple[str, Config]] = []
        for values in itertools.product(*grid.values()):
            changes = dict(zip(grid, values, strict=True))
            shown = (f"{key}={quote(value)}" for key, value in without_credentials(changes).items())
            label = ", ".join(shown) or "the config"
            with naming(f"With {label}"):
                config = Config(with_changes(fixed, changes), base, once)
                Experiment(config).check()
            self._configs.append((label, config))
        _refuse_shared_folders([config for _, config in self._configs])
        self.folders: dict[Path, str] = {}  # The label of each run, by its folder.
        self._ready: dict[Path, Config] = {}

    def prepare(self, executor: Executor | None = None) -> Iterator[tuple[str, Dataset]]:
        """Give each run its data and its folder. Yields each dataset once, with its name."""
        shown: set[Path] = set()
        for label, config in self._configs:
            # A run's folder is named after its ids, so one that gets no data needs another.
            settings = config.described() | {"resolved": {"code": ""}}
            without_data = config.run.runs / identity(settings)
            try:
                datasets = config.datasets(executor)
                out = Experiment(config)._start()
            except Error as error:
                record_failure(claim(config, settings, without_data), error)
                self.folders[without_data] = label
                log.info("%s: failed", label)
                continue
            with contextlib.suppress(OSError):  # An earlier attempt may have failed in that way.
                (without_data / RESOLVED).unlink()
                (without_data / STATUS).unlink()
                without_data.rmdir()
            self.folders[out] = label
            self._ready[out] = config
            yield from ((name, each) for name, each in datasets.items() if each.path not in shown)
            shown.update(each.path for each in datasets.values())

    def run(self, at_once: int = 1, executor: Executor | None = None) -> None:
        jobs = self._unfinished_jobs(is_logged=at_once > 1 or executor is not None)
        if skipped := len(self._ready) - len(jobs):
            log.info("Skipping %s of %s runs, which have finished", skipped, len(self.folders))
        if executor:
            ended = run_on(executor, jobs)
        else:
            ended = run_together(jobs) if has_ranks() else run_here(jobs, at_once)
        with contextlib.closing(ended):
            for number, (job, code) in enumerate(ended, 1):
                if code not in (0, INTERRUPTED) and status_of(job.out) not in (FAILED, FINISHED):
                    cause = f"signal {-code}" if code < 0 else f"exit code {code}"
                    record_failure(job.out, f"Its process ended with {cause}.")
                label = self.folders[job.out]
                log.info("[%s/%s] %s: %s", number, len(jobs), label, status_of(job.out))

    def _unfinished_jobs(self, is_logged: bool) -> list[RunJob]:
        plugins = [file for m in registered_modules() if (file := getattr(m, "__file__", None))]
        own = {file for each in self._ready.values() if each.target for file in each.target.files}
        # A runner that puts a folder first on the path may mean its own copy of a library.
        is_reordered = sys.path[: len(self._path)] != self._path
        libraries = [] if is_reordered else imported_libraries(self._modules, own)
        passed_on = os.environ.keys() & {"REGISTRY_CORE_OFFLINE", "REGISTRY_CORE_DISABLE"}
        environment = {name: os.environ[name] for name in passed_on}
        environment["REGISTRY_CORE_CACHE"] = str(cache_folder())
        shared = plugins, Path.cwd(), self._path, libraries, environment, is_logged
        return [
            RunJob(config.tables, self._base, out, _folders(config), *shared)
            for out, config in self._ready.items()
            if status_of(out) != FINISHED
        ]


def _folders(config: Config) -> dict[str, Path]:
    return {name: dataset.path for name, dataset in config.data.prepare().items()}


def _refuse_shared_folders(configs: list[Config]) -> None:
    outs = [config.run.out for config in configs if config.run.out]
    if len(set(outs)) < len(outs):
        raise ConfigError("run.out is one folder, and a sweep needs many. Set run.runs instead.")
    pairs = {(config.run.data, config.data) for config in configs if config.run.data}
    if len({folder for folder, _ in pairs}) < len(pairs):
        raise ConfigError(
            "run.data holds one dataset, and this sweep needs several. Leave it unset, and "
            "they go to the cache."
        )
