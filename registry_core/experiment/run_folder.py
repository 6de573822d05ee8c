"""Find the folder of a run, even one that another version of ours began, or else make it."""

import contextlib
from pathlib import Path

from registry_core.errors import ConfigError, DataError, Error
from registry_core.experiment.config import Config
from registry_core.experiment.resolved import plugin_files, settings_of
from registry_core.experiment.resolved_file import (
    CORE,
    Tables,
    deciding,
    identity,
    read_resolved,
    write_resolved,
)
from registry_core.io.outputs import RESOLVED, RUN_RECORDS
from registry_core.registry.code import is_shipped
from registry_core.version import __version__

_UNREADABLE = (Error, OSError, ValueError, TypeError, KeyError)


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
        try:
            out.mkdir(parents=True, exist_ok=True)
            write_resolved(out, tables)
        except OSError as error:
            raise DataError(f"Cannot write to {out}: {error.strerror}. Set run.out.") from error
    return out


def _of_other_versions(runs: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for file in sorted(runs.glob(f"*/{RESOLVED}")):
        with contextlib.suppress(*_UNREADABLE):
            if f'\n{CORE} = "{__version__}"'.encode() not in file.read_bytes():
                found.setdefault(_outline(read_resolved(file.parent)), []).append(file.parent)
    return found


def _outline(tables: Tables) -> str:
    """A digest of what every version records alike."""
    alike = {name: tables.get(name, {}) for name in ("run", "params")}
    return identity(alike | {"ids": tables["resolved"].get("ids", {})})


def _differences(folder: Path, config: Config, tables: Tables) -> list[str]:
    ours, theirs = deciding(tables), {}
    with contextlib.suppress(*_UNREADABLE):
        theirs = deciding(recorded := read_resolved(folder))
        is_other_version = recorded["resolved"]["versions"][CORE] != __version__
        if ours != theirs and is_other_version and _outline(recorded) == _outline(tables):
            # Plugins gain options, so its settings are spelt out again as they would be today.
            settings = settings_of(Config.of(recorded, folder, config.once))
            theirs = deciding(settings | {"resolved": recorded["resolved"]})
            theirs |= {key: ours[key] for key in _digests_that_still_hold(folder, config)}
    return sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))


def _digests_that_still_hold(folder: Path, config: Config) -> list[str]:
    """Some digests depend on the version that took them. The files' times then have to tell."""
    began, tables = (folder / RESOLVED).stat().st_mtime, config.components.values()
    files = {"resolved.files": [file.path for each in tables for file in each.files()]}
    if any(is_shipped(cls) for each in tables for cls in each.classes()):
        runner = config.target.files if config.target else []
        files["resolved.code"] = [*runner, *plugin_files(config)]
    return [key for key in files if all(f and f.stat().st_mtime <= began for f in files[key])]
