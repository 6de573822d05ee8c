"""Compare runs: the settings in which they differ, their status and their results."""

import collections
import contextlib
import json
import math
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from registry_core.errors import ConfigError, DataError, Error, quote, suggest
from registry_core.experiment.resolved_file import DATA_TABLES, read_resolved, settings_in
from registry_core.experiment.results import FINISHED, as_json, read_json, status_of
from registry_core.io.outputs import PARAMS, RESOLVED, RESULTS
from registry_core.registry.lookup import find
from registry_core.registry.options import options_of
from registry_core.urls import without_credentials


@attrs.frozen
class RunRow:
    """One run, or several that were taken together. `settings` and `results` have dotted keys."""

    runs: list[str]
    status: str
    settings: dict[str, Any]
    results: dict[str, Any]
    error: str = ""

    def cells(self) -> dict[str, Any]:
        own = {"run": self.runs[0], "runs": len(self.runs), "status": self.status}
        return own | self.settings | self.results | {"error": self.error}


class RunTable(NamedTuple):
    rows: list[RunRow]
    settings: list[str]
    results: list[str]
    is_averaged: bool

    @property
    def columns(self) -> list[str]:
        return ["runs" if self.is_averaged else "run", *self.settings, "status", *self.results]

    def sorted_by(self, key: str) -> "RunTable":
        """Smallest first, or largest for "-KEY". Runs that have no number come after the others."""
        is_reversed = key.startswith("-") and key not in self.columns
        name = column(key[is_reversed:], self.columns)
        rows = sorted(self.rows, key=lambda row: order(row.cells().get(name)), reverse=is_reversed)
        rows.sort(key=lambda row: order(row.cells().get(name))[0])
        return self._replace(rows=rows)


def column(key: str, known: Sequence[str]) -> str:
    """The one of `known` that `key` names. Among averaged runs, a result stands for its mean."""
    for name in (key, f"{key}.mean"):
        if name in known:
            return name
    raise ConfigError(f"The table has no such column as {quote(key)}. {suggest(key, known)}")


def find_runs(folder: Path) -> list[Path]:
    """The folders of the runs in `folder`, or itself if it is one."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give the one that holds the runs.")
    found = [each for each in (folder, *sorted(folder.iterdir())) if (each / RESOLVED).is_file()]
    if not found:
        hint = f" Did you mean {folder / 'runs'}?" * (folder / "runs").is_dir()
        raise DataError(f"{folder} holds no runs, which are folders with a {RESOLVED}.{hint}")
    return found


def tabulate(folders: Iterable[Path], over: Sequence[str] = ()) -> RunTable:
    """A row for each run, or one for all that differ only in the settings `over`."""
    read = [_read(folder) for folder in folders]
    recorded = [row.settings for row, _ in read if row.settings]
    _add_defaults(recorded)
    # A default of the runner is known only once it has started, so its absence says nothing.
    rows = [attrs.evolve(row, settings=defaults | row.settings) for row, defaults in read]
    settings = _shown_settings(rows, _differing(recorded), over)
    rows = list(map(_averaged, _grouped(rows, settings))) if over else rows
    taken = {"run", "runs", "status", "error", *settings}
    rows = [
        attrs.evolve(
            row,
            settings=without_credentials({key: row.settings.get(key) for key in settings}),
            results={(f"results.{k}" if k in taken else k): v for k, v in row.results.items()},
        )
        for row in rows
    ]
    rows.sort(key=lambda row: ([order(value) for value in row.settings.values()], row.runs))
    results = list(dict.fromkeys(key for row in rows for key in row.results))
    return RunTable(rows, settings, results, bool(over))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def order(value: Any) -> tuple[int, Any]:
    """A sort key for any value: numbers, then the others as text, then what is missing."""
    return (0, value) if is_number(value) else (1 + (value is None), str(value))


def _read(folder: Path) -> tuple[RunRow, dict[str, Any]]:
    """A run with all its settings, and apart from them the values that `params_as` gave it."""
    name = [folder.resolve().name]
    try:
        settings = _flat(as_json(settings_in(read_resolved(folder))))
    except (OSError, ValueError, TypeError) as error:
        return RunRow(name, "unreadable", {}, {}, str(error)), {}
    # A list, such as the loss at every step, does not fit in a cell.
    results = {k: v for k, v in _flat(read_json(folder / RESULTS)).items() if type(v) is not list}
    (status, cause), defaults = status_of(folder), _flat(read_json(folder / PARAMS), "params.")
    return RunRow(name, status, settings, results, cause), defaults


def _shown_settings(rows: list[RunRow], differing: list[str], over: Sequence[str]) -> list[str]:
    """Those that differ, but for `over`. Digests come only where nothing else parts two runs."""
    known = list(dict.fromkeys(key for row in rows for key in row.settings))
    ignored = [column(key, known) for key in over]
    if any(key.partition(".")[0] in DATA_TABLES for key in over):  # The data changes with them.
        ignored += [key for key in known if key.startswith(("resolved.ids", "resolved.files"))]
    varying = dict.fromkeys([*differing, *(key for key in known if _varies(key, rows))])
    keys = [key for key in varying if key not in ignored]
    settings = [key for key in keys if not key.startswith("resolved.")]
    alike = _grouped(rows, settings)
    return settings + [key for key in keys if any(_varies(key, group) for group in alike)]


def _grouped(rows: Sequence[RunRow], keys: Sequence[str]) -> list[list[RunRow]]:
    groups: dict[str, list[RunRow]] = {}
    for row in rows:
        is_read = bool(row.settings)
        groups.setdefault(_spelt([is_read, *map(row.settings.get, keys)]), []).append(row)
    return list(groups.values())


def _averaged(rows: Sequence[RunRow]) -> RunRow:
    """The mean, the sample's standard deviation and the count of each number of finished runs."""
    numbers: dict[str, list[float]] = {}
    for key, value in (pair for r in rows if r.status == FINISHED for pair in r.results.items()):
        if is_number(value) or value in ("nan", "inf", "-inf"):
            numbers.setdefault(key, []).append(float(value))
    results: dict[str, Any] = {}
    for key, values in numbers.items():
        mean = sum(values) / len(values)
        spread = statistics.stdev(values) if len(values) > 1 and math.isfinite(mean) else None
        results |= {f"{key}.mean": mean, f"{key}.deviation": spread, f"{key}.count": len(values)}
    counts = collections.Counter(row.status for row in rows).most_common()
    status = counts[0][0] if len(counts) == 1 else ", ".join(f"{n} {name}" for name, n in counts)
    failed = [f"{row.runs[0]}: {row.error}" for row in rows if row.error]
    names = [row.runs[0] for row in rows]
    return RunRow(names, status, rows[0].settings, as_json(results), "\n".join(failed))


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

    def plugins(run: Mapping[str, Any], key: str) -> str:
        names = (f"{key[:place]}.name" for place, letter in enumerate(key) if letter == ".")
        return _spelt([run.get(name) for name in names if name != key])

    keys = []
    for key in dict.fromkeys(key for run in runs for key in run):
        lacking = [run for run in runs if key not in run]
        having = {plugins(run, key) for run in runs if key in run} if lacking else set()
        is_unset = any(plugins(run, key) in having for run in lacking)
        if is_unset or len({_spelt(run[key]) for run in runs if key in run}) > 1:
            keys.append(key)
    return keys


def _add_defaults(runs: Sequence[dict[str, Any]]) -> None:
    """For the settings that only some runs record: they were unset, or an upgrade added them."""
    for key in dict.fromkeys(key for run in runs for key in run):
        for run in (run for run in runs if key not in run):
            with contextlib.suppress(KeyError, Error):  # Its plugin has no such option.
                run[key] = _default(run, key)


def _default(run: Mapping[str, Any], key: str) -> Any:
    if key == "batches.layout":
        return "windows" if "batches.length" in run else "padded"
    table, _, option = key.rpartition(".")
    kind = re.sub(r"^mix\.sources\.[^.]+\.", "", table).partition(".")[0]
    factory = find(kind, str(run[f"{table}.name"])).factory
    default = options_of(factory)[option].default
    return None if default is attrs.NOTHING else as_json(default)


def _varies(key: str, rows: Iterable[RunRow]) -> bool:
    return len({_spelt(row.settings[key]) for row in rows if key in row.settings}) > 1


def _spelt(value: object) -> str:
    return json.dumps(value, sort_keys=True)
