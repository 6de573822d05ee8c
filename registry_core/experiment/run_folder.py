"""Give a run its folder.

A run that another version of registry-core began is found by resolving its config again.
"""

import contextlib
from pathlib import Path

from registry_core.errors import ConfigError, Error, os_errors
from registry_core.experiment.config import Config
from registry_core.experiment.resolved import digest_of_code, digest_of_files
from registry_core.experiment.resolved_file import (
    CORE,
    Tables,
    deciding,
    identity,
    read_tables,
    write_resolved,
)
from registry_core.io.outputs import RESOLVED, RUN_RECORDS
from registry_core.version import __version__

_UNREADABLE = (Error, OSError, ValueError, TypeError, KeyError)
# The SHA-256 of each file behind the samplers of release 0.2.0, whose digests of code covered them.
_SIZES = "6955872c209ac354f5f0ed7460b8dc7c1cdb98e726aeb66004fc2cdc1e1b14ed"
_TABLES = "dfbd5dff5ca17a8126cf08d80a38e2780fd03807eaa3e465fb5c45409e8b7694"
_RELEASED_SAMPLERS = {
    "all": ["eafe1c90ac8c2364164b0ff81b46445d9b491b73c7c47ecae656b9ed4e1d6293", _SIZES],
    "uniform": ["7e174899407d91f56c41a89092f4ba884bd06fdf0dc7f6daecfaa36524f1f1d4", _SIZES],
    "log_uniform": ["4e1ee984c628b6f0205086d21a6dc9e9cd7f1eb5f0928cf7a93236aa5f90f6c2", _SIZES],
    "fixed_unigram": [
        "500012ab9eb979491f53191a793651ca7646a04db99fcc05ba89ec5cd28f8d16",
        "4ef7d112db6684ad9f7aaedd6b9c724064a402da319e4bc45c24d2627648323b",
        _SIZES,
        _TABLES,
    ],
    "learned_unigram": [
        "0a1545f1424690699ac7e1ca2c0260e6722e822307dfddfd849e999f768ca787",
        "0053066dd2907c80daea9df6eba8c4144fe50bca5afc435d03c34e4cb194747a",
        _SIZES,
        _TABLES,
    ],
}


def claim(config: Config, tables: Tables, out: Path | None) -> Path:
    """The folder of the run that `config` resolves to `tables`: `out`, or one in `run.runs`."""
    if out is None:
        out = config.run.runs / identity(tables)
        others = {} if out.exists() else config.once(_of_other_versions, config.run.runs)
        for folder in others.get(_outline(tables), ()):
            if not _differences(folder, config, tables):
                return folder
    if (out / RESOLVED).exists():
        if changed := _differences(out, config, tables):
            raise ConfigError(
                f"run.out: {out} holds a run that differs in {', '.join(changed[:5])}. Choose "
                "another folder, or leave run.out unset so that each config gets its own."
            )
    elif taken := [name for name in RUN_RECORDS if (out / name).exists()]:
        raise ConfigError(
            f"run.out: {out} holds a {taken[0]} that no run wrote, and this one would replace it. "
            "Move it, or choose another folder."
        )
    else:
        with os_errors(f"write to {out}", "Set run.out."):
            out.mkdir(parents=True, exist_ok=True)
            write_resolved(out, tables)
    return out


def _of_other_versions(runs: Path) -> dict[str, list[Path]]:
    """The folders of the runs that other versions began, by their outline."""
    found: dict[str, list[Path]] = {}
    for file in sorted(runs.glob(f"*/{RESOLVED}")):
        with contextlib.suppress(*_UNREADABLE):
            # Parsing each file would add 0.2 s for a thousand runs.
            if f'\n{CORE} = "{__version__}"'.encode() not in file.read_bytes():
                found.setdefault(_outline(read_tables(file)), []).append(file.parent)
    return found


def _outline(tables: Tables) -> str:
    """A digest of what every version records alike."""
    alike = {name: tables.get(name, {}) for name in ("run", "params")}
    return identity(alike | {"ids": tables["resolved"].get("ids", {})})


def _differences(folder: Path, config: Config, tables: Tables) -> list[str]:
    ours = deciding(tables)
    theirs = {}
    with contextlib.suppress(*_UNREADABLE):
        recorded = read_tables(folder / RESOLVED)
        theirs = deciding(recorded)
        is_other_version = recorded["resolved"]["versions"][CORE] != __version__
        if ours != theirs and is_other_version and _outline(recorded) == _outline(tables):
            theirs = deciding(_as_of_today(Config(recorded, folder, config.once), tables))
    return sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))


def _as_of_today(old: Config, today: Tables) -> Tables:
    """Another version's record, with today's defaults, and `today`'s digests where its own hold."""
    resolved = dict(old.tables["resolved"])
    if old.recorded.code == digest_of_code(old, _RELEASED_SAMPLERS):
        resolved["code"] = today["resolved"]["code"]
    # Equal ids speak for the data. The digest of other files can be taken again only together
    # with the datasets that the run had.
    names_files = any(each.files for each in old.plugin_tables)
    datasets = old.data.released_datasets()
    if not names_files or (datasets and old.recorded.files == digest_of_files(old, datasets)):
        resolved["files"] = today["resolved"]["files"]
    return old.described() | {"resolved": resolved}
