"""Recognise what registry-core wrote, and its config files, so that they are never input."""

import contextlib
import os
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

# Every prepared dataset holds this folder.
DATASET_MARK = ".registry-core"
# A file that lists, one a line, the names in its folder that a command wrote.
WRITTEN_LIST = ".registry-core-written"
# What a dataset consists of, where it was written straight into the folder of its text.
DATASET_ENTRY = re.compile(r"manifest\.json|[0-9a-f]{32}")
# The files of a run.
RESOLVED, RESULTS, PARAMS, OUTPUT = "resolved.toml", "results.json", "params.json", "output.log"
# What a run writes beside its resolved config, over any file of that name.
RUN_RECORDS = (RESULTS, PARAMS)

# The tables of a config. Any other describes one plugin, such as [sampler].
SETTINGS = ("batches", "run", "params", "sweep", "resolved")
DATA_TABLES = ("problem", "dataset", "mix", "transforms", "encoder", "encoders")
# One of these marks a config, whatever else it holds.
_MAIN_TABLES = {"problem", "dataset", "mix", "extends"}
_LARGEST_CONFIG = 2**20


def record_written(folder: Path, names: Iterable[str]) -> None:
    # Appended to, since another command may be writing to the same folder.
    with (folder / WRITTEN_LIST).open("a+b") as file:
        file.seek(0)
        listed = set(file.read().splitlines())
        file.write(b"".join(n + b"\n" for n in map(os.fsencode, names) if n not in listed))


def is_run(folder: Path) -> bool:
    return "resolved" in _config(folder / RESOLVED)


def written_names(folder: Path) -> list[str]:
    """The exports and plots that were written into `folder`."""
    file = folder / WRITTEN_LIST
    return file.read_text("utf-8", "surrogateescape").split("\n") if file.exists() else []


def own_names(folder: Path) -> set[str]:
    """The names in `folder` of outputs, of config files, and of the scripts that these run."""
    listed = {entry.name for entry in folder.iterdir()}
    names = {"__pycache__", *written_names(folder)}
    if DATASET_MARK in listed:
        names.update(filter(DATASET_ENTRY.fullmatch, listed))
    if RESOLVED in listed and is_run(folder):
        names.update([*RUN_RECORDS, OUTPUT])
    for name in listed:
        if name.lower().endswith(".toml") and (tables := _config(folder / name)):
            names.update([name, *_scripts(tables)])
    return names


def dataset_files(names: Collection[str]) -> set[str]:
    """Those of a remote folder's files that are of a dataset, which has no hidden folder there."""
    found: set[str] = set()
    for name in names:
        inside = re.match(r"(.*/|)[0-9a-f]{32}/", name)
        if inside and (manifest := f"{inside[1]}manifest.json") in names:
            found.update([name, manifest])
    return found


def _config(file: Path) -> dict[str, Any]:
    """The tables of `file` if it is a config file, one that others extend, or one of corpora."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if file.is_file() and file.stat().st_size <= _LARGEST_CONFIG:
            tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            are_corpora = all(isinstance(t, dict) and "problem" in t for t in tables.values())
            are_ours = tables.keys() <= {*SETTINGS, *DATA_TABLES, "sampler"}
            if are_corpora or are_ours or tables.keys() & _MAIN_TABLES:
                return tables
    return {}


def _scripts(tables: dict[str, Any]) -> list[str]:
    with contextlib.suppress(AttributeError, TypeError):  # Running it will say what is wrong.
        run = tables.get("run", {})
        named = [run.get("target", "").rpartition(":")[0], *run.get("plugins", [])]
        return [name.removeprefix("./") for name in named if name.endswith(".py")]
    return []
