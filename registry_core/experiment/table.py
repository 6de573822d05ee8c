"""Compare runs: the settings in which they differ, their status and their results."""

import collections
import json
import math
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from registry_core.batching.settings import layout_in
from registry_core.errors import ConfigError, DataError, Error, quote, suggest
from registry_core.experiment.records import FINISHED, STATUS, as_json, read_json, status_of
from registry_core.experiment.resolved_file import Tables, read_tables, settings_in
from registry_core.io.outputs import DATA_TABLES, PARAMS, RESOLVED, RESULTS
from registry_core.registry.lookup import find
from registry_core.registry.options import options_of
from registry_core.registry.settings import dotted
from registry_core.urls import without_credentials


@attrs.define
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


class RunTable:
    """A row for each run, or one for all that differ only in the settings `over`."""

    def __init__(self, folders: Iterable[Path], over: Sequence[str] = ()) -> None:
        read = {folder: _read(folder) for folder in folders}
        rows = list(read.values())
        self.is_averaged = bool(over)
        self.settings = _shown(_differing(read), rows, over)
        self.rows = list(map(_averaged, _grouped(rows, self.settings))) if over else rows
        taken = {"run", "runs", "status", "error", *self.settings}
        for row in self.rows:
            row.settings = without_credentials({k: row.settings.get(k) for k in self.settings})
            row.results = {f"results.{k}" if k in taken else k: v for k, v in row.results.items()}
        self.rows.sort(key=lambda row: (list(map(order, row.settings.values())), row.runs))
        self.results = list(dict.fromkeys(key for row in self.rows for key in row.results))
        self.columns = ["runs" if over else "run", *self.settings, "status", *self.results]

    def grid(self, columns: list[str]) -> list[list[Any]]:
        """A header, and each row's cells under it."""
        return [columns, *(list(map(row.cells().get, columns)) for row in self.rows)]

    def sorted_by(self, key: str) -> list[RunRow]:
        """Smallest first, or largest for "-KEY". Runs that have no number come after the others."""
        is_reversed = key.startswith("-") and key not in self.columns
        name = column(key[1:] if is_reversed else key, self.columns)
        rows = sorted(self.rows, key=lambda row: order(row.cells().get(name)), reverse=is_reversed)
        return sorted(rows, key=lambda row: order(row.cells().get(name))[0])


def find_runs(folder: Path) -> list[Path]:
    """The folders of the runs in `folder`, or itself if it is one."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give the one that holds the runs.")
    found = [each for each in (folder, *sorted(folder.iterdir())) if (each / RESOLVED).is_file()]
    if not found:
        hint = f" Did you mean {folder / 'runs'}?" if (folder / "runs").is_dir() else ""
        raise DataError(f"{folder} holds no runs, which are folders with a {RESOLVED}.{hint}")
    return found


def column(key: str, known: Sequence[str]) -> str:
    """The one of `known` that `key` names. Among averaged runs, a result stands for its mean."""
    for name in (key, f"{key}.mean"):
        if name in known:
            return name
    raise ConfigError(f"The table has no such column as {quote(key)}. {suggest(key, known)}")


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def order(value: Any) -> tuple[int, Any]:
    """A sort key for any value: numbers, then the others as text, then what is missing."""
    if is_number(value):
        return 0, value
    return (2, "") if value is None else (1, str(value))


def _read(folder: Path) -> RunRow:
    name = [folder.resolve().name]
    try:
        recorded = as_json(settings_in(read_tables(folder / RESOLVED)))
    except (ValueError, TypeError) as error:
        return RunRow(name, "unreadable", {}, {}, str(error))
    # A list, such as the loss at every step, does not fit in a cell.
    results = {k: v for k, v in dotted(read_json(folder / RESULTS)).items() if type(v) is not list}
    cause = str(read_json(folder / STATUS).get("error", ""))
    return RunRow(name, status_of(folder), dotted(recorded, "", "transforms"), results, cause)


def _differing(runs: Mapping[Path, RunRow]) -> list[str]:
    """The settings that differ: those of the configs first, and then the runners' defaults.

    Each run is given its value for the settings that only other runs record.
    """
    readable = {folder: row for folder, row in runs.items() if row.settings}
    rows = list(readable.values())
    recorded = _keys(rows)
    for key in recorded:
        if not key.startswith("resolved."):
            _fill(key, [row.settings for row in rows])
    differing = [key for key in recorded if _varies(key, rows)]
    # A default of the runner is known only once it has started, so its absence says nothing.
    for folder, row in readable.items():
        used = dotted(read_json(folder / PARAMS), "params", "transforms")
        row.settings |= {key: value for key, value in used.items() if row.settings.get(key) is None}
    return differing + [key for key in _keys(rows) if key not in differing and _varies(key, rows)]


def _fill(key: str, runs: Sequence[Tables]) -> None:
    """A run that lacks `key` left it unset, or predates it, or has a plugin with no such option."""

    def plugins(run: Tables) -> str:
        """The names of the plugins whose tables hold `key`."""
        names = (f"{key[:place]}.name" for place, letter in enumerate(key) if letter == ".")
        return _spelt([run.get(name) for name in names if name != key])

    lacking = [run for run in runs if key not in run]
    having = {plugins(run) for run in runs if key in run} if lacking else set()
    for run in lacking:
        try:
            run[key] = _default(run, key)
        except (KeyError, Error):
            if plugins(run) in having:
                run[key] = None


def _default(run: Tables, key: str) -> Any:
    if key == "batches.layout":
        return layout_in({"length": run.get("batches.length")})
    table, _, option = key.rpartition(".")
    kind = re.sub(r"^mix\.sources\.[^.]+\.", "", table).partition(".")[0]
    if not isinstance(name := run[f"{table}.name"], str):
        raise KeyError(key)
    default = options_of(find(kind, name).factory)[option].default
    return None if default is attrs.NOTHING else as_json(default)


def _shown(differing: list[str], rows: list[RunRow], over: Sequence[str]) -> list[str]:
    """`differing` less `over`. A digest is shown only where no setting tells two runs apart."""
    known = _keys(rows)
    ignored = [column(key, known) for key in over]
    if any(key.partition(".")[0] in DATA_TABLES for key in over):  # The data changes with them.
        ignored += [key for key in known if key.startswith(("resolved.ids", "resolved.files"))]
    keys = [key for key in differing if key not in ignored]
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
    for row in rows:
        for key, value in row.results.items():
            if row.status == FINISHED and (is_number(value) or value in ("nan", "inf", "-inf")):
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


def _keys(rows: Iterable[RunRow]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row.settings))


def _varies(key: str, rows: Iterable[RunRow]) -> bool:
    return len({_spelt(row.settings[key]) for row in rows if key in row.settings}) > 1


def _spelt(value: object) -> str:
    return json.dumps(value, sort_keys=True)
