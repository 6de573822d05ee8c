"""Compare runs: the settings in which they differ, their status and their results."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from registry_core.errors import ConfigError, DataError, Error, quote, suggest
from registry_core.experiment.resolved_file import read_resolved, settings_in
from registry_core.experiment.results import as_json, read_json, status_of
from registry_core.io.outputs import PARAMS, RESOLVED, RESULTS
from registry_core.registry.lookup import find
from registry_core.registry.options import options_of
from registry_core.urls import without_credentials


@attrs.frozen
class Row:
    """One run. `settings` and `results` have dotted keys."""

    run: str
    status: str
    settings: dict[str, Any]
    results: dict[str, Any]
    error: str = ""

    def cells(self) -> dict[str, Any]:
        return {"run": self.run, **self.settings, "status": self.status, **self.results}


class RunTable(NamedTuple):
    rows: list[Row]
    settings: list[str]
    results: list[str]

    @property
    def columns(self) -> list[str]:
        return ["run", *self.settings, "status", *self.results]

    def column(self, key: str, known: Sequence[str]) -> str:
        if key not in known:
            raise ConfigError(
                f"The table has no such column as {quote(key)}. {suggest(key, known)}"
            )
        return key

    def sorted_by(self, key: str) -> "RunTable":
        """Smallest first, or largest for "-KEY". Runs that have no number come after the others."""
        name = key if key in self.columns else self.column(key.removeprefix("-"), self.columns)
        rows = sorted(self.rows, key=lambda row: order(row.cells().get(name)), reverse=name != key)
        rows.sort(key=lambda row: order(row.cells().get(name))[0])
        return self._replace(rows=rows)


def find_runs(folder: Path) -> list[Path]:
    """The folders of the runs in `folder`, or itself if it is one."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give the one that holds the runs.")
    found = [each for each in (folder, *sorted(folder.iterdir())) if (each / RESOLVED).is_file()]
    if not found:
        hint = f" Did you mean {folder / 'runs'}?" * (folder / "runs").is_dir()
        raise DataError(f"{folder} holds no runs, which are folders with a {RESOLVED}.{hint}")
    return found


def tabulate(folders: Iterable[Path]) -> RunTable:
    read = [_read(folder) for folder in folders]
    differing = _differing([row.settings for row, _ in read if row.settings])
    settings = [key for key in differing if not key.startswith("resolved.")]
    # A default of the runner is known only once it has started, so its absence says nothing.
    rows = [attrs.evolve(row, settings=defaults | row.settings) for row, defaults in read]
    for key in dict.fromkeys(key for _, defaults in read for key in defaults):
        settings += [key] * (key not in settings and _varies(key, (row.settings for row in rows)))
    alike: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        alike.setdefault(_spelt([row.settings.get(k) for k in settings]), []).append(row.settings)
    # Digests of code and data are shown only where nothing else tells two runs apart.
    settings += [
        key
        for key in differing
        if key.startswith("resolved.") and any(_varies(key, each) for each in alike.values())
    ]
    taken = {"run", "status", "error", *settings}
    rows = [
        attrs.evolve(
            row,
            settings=without_credentials({key: row.settings.get(key) for key in settings}),
            results={"results." * (k in taken) + k: v for k, v in row.results.items()},
        )
        for row in rows
    ]
    rows.sort(key=lambda row: ([order(value) for value in row.settings.values()], row.run))
    return RunTable(rows, settings, list(dict.fromkeys(key for row in rows for key in row.results)))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def order(value: Any) -> tuple[int, Any]:
    """A sort key for any value: numbers, then the others as text, then what is missing."""
    return (0, value) if is_number(value) else (1 + (value is None), str(value))


def _read(folder: Path) -> tuple[Row, dict[str, Any]]:
    """A run with all its settings, and apart from them the values that `params_as` gave it."""
    name = folder.resolve().name
    try:
        settings = _flat(as_json(settings_in(read_resolved(folder))))
    except (OSError, ValueError, TypeError) as error:
        return Row(name, "unreadable", {}, {}, str(error)), {}
    # A list, such as the loss at every step, does not fit in a cell.
    results = {k: v for k, v in _flat(read_json(folder / RESULTS)).items() if type(v) is not list}
    status, cause = status_of(folder)
    return Row(name, status, settings, results, cause), _flat(read_json(folder / PARAMS), "params.")


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if str(key) == "transforms" and isinstance(value, list):
            value = dict(enumerate(value))
        flat |= (
            _flat(value, f"{prefix}{key}.") if type(value) is dict else {f"{prefix}{key}": value}
        )
    return flat


def _differing(runs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys that differ, less the options that some runs lack for having another plugin."""
    keys = []
    for key in dict.fromkeys(key for run in runs for key in run):
        having = [run for run in runs if key in run]
        names = [f"{key[:place]}.name" for place, letter in enumerate(key) if letter == "."]
        plugins = {_spelt([run.get(name) for name in names if name != key]) for run in having}
        lacking = (run for run in runs if key not in run)
        if _varies(key, having) or any(
            _spelt([run.get(name) for name in names if name != key]) in plugins or _takes(run, key)
            for run in lacking
        ):
            keys.append(key)
    return keys


def _takes(run: Mapping[str, Any], key: str) -> bool:
    """Whether the run's plugin has the option `key`, which it then left unset."""
    table, _, option = key.rpartition(".")
    kind = re.sub(r"^mix\.sources\.[^.]+\.", "", table).partition(".")[0]
    try:
        return option in options_of(find(kind, str(run[f"{table}.name"])).factory)
    except (KeyError, Error):
        return False


def _varies(key: str, runs: Iterable[Mapping[str, Any]]) -> bool:
    return len({_spelt(run[key]) for run in runs if key in run}) > 1


def _spelt(value: object) -> str:
    return json.dumps(value, sort_keys=True)
