"""`Experiment`, which a runner is handed."""

import functools
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from registry_core.batching.calls import MakesBatches
from registry_core.batching.iterator import Batches
from registry_core.batching.mixture import Mixture
from registry_core.batching.settings import with_batch_changes
from registry_core.errors import ConfigError, NotFoundError, quote, suggest
from registry_core.experiment.config import Config
from registry_core.experiment.files import read_config, read_dict
from registry_core.experiment.records import record_params, record_results, tracking
from registry_core.experiment.resolved import resolve
from registry_core.experiment.run_folder import claim
from registry_core.io.paths import expand_path
from registry_core.kinds.problem import Problem
from registry_core.kinds.sampler import Sampler
from registry_core.registry.components import build, make
from registry_core.registry.events import emit
from registry_core.registry.lookup import kind_named
from registry_core.registry.options import leaves
from registry_core.registry.settings import with_plain_strings
from registry_core.store.dataset import Dataset
from registry_core.urls import WITHHELD

log = logging.getLogger(__name__)

T = TypeVar("T")


class Experiment:
    """A checked config, which is what a runner gets. Make one with `from_file` or `from_dict`.

    The data is prepared, or reused, when something first needs it.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self.problems = dict(config.data.problems)
        """The problem of each source that has one, with its transforms, named as in `datasets`."""
        self.params: dict[str, Any] = with_plain_strings(config.tables.get("params", {}))
        """The table `[params]`, as a dict."""
        self._checked_params: list[object] = []

    def __repr__(self) -> str:
        return f"<Experiment: {', '.join(map(repr, self._config.data.sources.values()))}>"

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Self:
        """Read and check a TOML file. Each override is "table.key=value"."""
        file = expand_path(path).absolute()
        tables = read_config(file, [overrides] if isinstance(overrides, str) else overrides)
        return cls(Config(tables, file.parent))

    @classmethod
    def from_dict(cls, table: Mapping[str, Any], base: str | os.PathLike[str] = ".") -> Self:
        """Check a config that is in memory. `base` stands for the folder of its file."""
        folder = expand_path(base).absolute()
        return cls(Config(read_dict(table, folder), folder))

    @functools.cached_property
    def datasets(self) -> dict[str, Dataset]:
        """The dataset of each source of `[mix]`, or else the only one, by its problem's name."""
        return dict(self._config.datasets())

    @property
    def dataset(self) -> Dataset:
        """The prepared dataset. With several sources this is an error: use `datasets`."""
        return self.datasets[self._only_source("Use datasets[NAME]")]

    @property
    def problem(self) -> Problem:
        """`[problem]`, followed by its `[[transforms]]`."""
        if (name := self._only_source("Use problems[NAME]")) not in self.problems:
            raise ConfigError("This config names a prepared dataset, so it has no problem.")
        return self.problems[name]

    @functools.cached_property
    def mixture(self) -> Mixture | None:
        """The train splits, mixed as `[mix]` says. None without that table."""
        if not self._config.mix:
            return None
        trains = {name: each["train"] for name, each in self.datasets.items()}
        return Mixture(trains, **self._config.mix.arguments)

    @functools.cached_property
    def sampler(self) -> Sampler | None:
        """None without a `[sampler]`. The options that it lacks come from the dataset."""
        table = self._config.components.get("sampler")
        if table is None:
            return None
        size = self._any_dataset().vocab_size
        if table.given.get("size", size) < size:
            raise ConfigError(f"sampler.size is below the vocabulary's, {size:,}. Leave it unset.")
        sampler: Sampler = table.make(table.cls.options_from(table.given, size, self.counts))
        return sampler

    @functools.cached_property
    def out(self) -> Path:
        """This run's own folder, which holds its resolved config."""
        out = claim(self._config, resolve(self._config), self._config.run.out)
        for params in self._checked_params:
            record_params(out, params)
        return out

    def batches(
        self, split: str = "train", *, source: str | None = None, **changes: Any
    ) -> Batches:
        """Batches as `[batches]` describes them, with `changes`, such as `state`, made.

        With `[mix]`, train is mixed unless a `source` is named, and other splits need one.
        `epochs` and `accumulate` are for train alone: any other split is gone through once.
        """
        config = self._config
        sizes = {"max_tokens", "batch_size", "length", "layout"}
        if config.batches is None and not changes.keys() & sizes:
            raise ConfigError("batches.max_tokens or batches.batch_size is needed in the config.")
        if source is not None and source not in config.data.sources:
            hint = suggest(source, config.data.sources)
            raise NotFoundError(f"There is no source {quote(source)}. {hint}")
        table = config.batches.arguments() if config.batches else {}
        table.pop("tokens", None)
        if split != "train":
            table |= {"epochs": 1, "accumulate": 1}
        rows: MakesBatches
        if self.mixture and split == "train" and source is None:
            rows = self.mixture
            table["tokens"] = config.tokens
        else:
            source = source or self._only_source(f"For {split}, give source=NAME")
            rows = self.datasets[source][split]
        batches: Batches = rows.batches(**with_batch_changes(table, changes))
        return batches

    def counts(self) -> np.ndarray[Any, Any]:
        """How often each id occurs in train. In a mixture, each source counts by its share."""
        config = self._config
        if not config.mix or not self.mixture:
            return self.dataset["train"].counts()
        own = {name: each["train"].counts() for name, each in self.datasets.items()}
        total = sum(int(each.sum()) for each in own.values())
        # Release 0.2.0 overlooked `batches.tokens` here. Its resolved configs keep their counts.
        end = config.tokens if config.recorded.released_datasets() is None else config.mix.tokens
        tokens = end or config.mix.staged_tokens or total
        shares = {name: each.share for name, each in self.mixture.forecast(tokens).items()}
        scaled = [own[name] * (share * total / own[name].sum()) for name, share in shares.items()]
        # Rounded up, so that an id which is drawn never has a count of 0.
        counts: np.ndarray[Any, Any] = np.ceil(np.sum(scaled, axis=0).round(6)).astype(np.int64)
        return counts

    def component(self, kind: str, /, **more_options: Any) -> Any:
        """What the table `[kind]` describes, with `more_options` on top of its own."""
        if kind in ("problem", "encoder") or (kind == "sampler" and self.sampler):
            own = self._any_dataset().encoder if kind == "encoder" else getattr(self, kind)
            return make(kind, own, more_options, f"{kind}.")
        if kind not in self._config.components:
            raise ConfigError(
                f"The config needs a table [{kind}] with a name. "
                f"`registry-core list {kind_named(kind).name}s` shows them."
            )
        return self._config.components[kind].make(more_options)

    def params_as(self, cls: type[T]) -> T:
        """`[params]` as an attrs class, checked against its fields as a plugin's options are.

        Its values, with the defaults, are recorded in the run's folder.
        """
        written = self._config.tables.get("params", {})
        # Only the strings of the config know where they start, but a runner may have set others.
        given = {
            key: written[key] if key in written and written[key] == value else value
            for key, value in self.params.items()
        }
        checked: T = build(cls, given, "[params]", "params.")
        self._checked_params.append(checked)
        if "out" in vars(self):
            record_params(self.out, checked)
        return checked

    def check(self) -> None:
        """Import `run.target` without calling it. Reading a config checks all else."""
        if self._config.target:
            self._config.target.function  # noqa: B018

    def run(self) -> object:
        """Prepare the data, write the resolved config, and call `run.target` if there is one.

        What the target returns is returned, and saved as results.json if it is a dict.
        """
        self.check()
        for key, value in self.params.items():
            if any(isinstance(each, str) and WITHHELD in each for each in leaves(value)):
                raise ConfigError(
                    f"params.{key} had credentials, which are not recorded. Give it again, as in "
                    f"--set params.{key}=VALUE."
                )
        log.info("This run's folder is %s", self._start())
        with tracking(self.out):
            emit("run_started", experiment=self)
            results = self._config.target.function(self) if self._config.target else None
            record_results(self.out, results)
        emit("run_finished", experiment=self, results=results)
        return results

    def _start(self) -> Path:
        """Prepare the data and make the folder. A bad sampler leaves no folder behind."""
        self.sampler  # noqa: B018
        return self.out

    def _any_dataset(self) -> Dataset:
        """For what all the sources share, such as the vocabulary."""
        return next(iter(self.datasets.values()))

    def _only_source(self, advice: str) -> str:
        first, *others = names = self._config.data.sources
        if others:
            raise ConfigError(f"This config mixes {', '.join(names)}. {advice}.")
        return first
