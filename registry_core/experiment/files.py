"""Read a config, the files that it extends and its overrides into one set of tables."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from registry_core.batching.settings import with_batch_changes
from registry_core.errors import ConfigError, quote
from registry_core.experiment.resolved_file import Tables, deciding, read_tables, without_none
from registry_core.io.outputs import DATA_TABLES, SETTINGS
from registry_core.registry.components import plain
from registry_core.registry.discovery import registered_modules
from registry_core.registry.registration import register
from registry_core.registry.settings import (
    ConfigText,
    as_tables,
    dotted,
    map_leaves,
    merged,
    parse_settings,
    require_bounded,
)
from registry_core.registry.values import convert

NO_COMPONENT = ("", {"name": ""})  # An empty name removes one that was inherited.
# Every other table describes one component.
_NOT_COMPONENTS = (*SETTINGS, "dataset", "mix", "transforms", "encoders")
# Each way to name the data, with the inherited keys that it leaves without a use.
_REPLACES = {
    "problem.name": ("mix", "dataset"),
    "mix.sources": ("problem", "dataset"),
    "dataset": DATA_TABLES,
}


class Fallback(dict[str, Any]):
    """An inherited `[encoder]`, which the `[encoders]` put on top of it may leave without a use."""


def read_config(path: Path, overrides: Iterable[str]) -> Tables:
    changes = ConfigText.throughout(Path.cwd(), parse_settings(overrides))
    return with_changes(_extended(read_tables(path), path), changes)


def read_dict(table: Mapping[str, Any], base: Path) -> Tables:
    """The tables of a config that is in memory. Its relative paths start at `base`."""
    if not isinstance(table, Mapping):
        raise ConfigError(f"A config is a dict of tables, not {quote(table)}.")
    try:
        content = plain(table, other_as=lambda value: value)
    except RecursionError:
        raise ConfigError("The config nests tables too deep, or contains itself.") from None
    map_leaves(require_bounded(content, "The config"), _require_plain)
    return _extended(ConfigText.throughout(base, without_none(content)), "the config")


def with_changes(tables: Tables, changes: Mapping[str, Any]) -> Tables:
    """`tables` with the values of some dotted keys changed."""
    # A component's name leaves the options that were set before it.
    settings = {f"{k}.name" if _is_name(k, v) else k: v for k, v in changes.items()}
    return _layered(tables, _checked(as_tables(settings), "the overrides"))


def parse_sweeps(sweeps: Iterable[str]) -> dict[str, Any]:
    """The changes to `[sweep]` that each KEY=A,B,... stands for."""
    grid = {}
    for sweep in sweeps:
        (key,) = parse_settings([sweep])
        text = sweep.partition("=")[2]
        if key in grid:
            raise ConfigError(f"{key} is swept twice. Give all its values at once: {key}=A,B.")
        values = parse_settings([f"{key}=[{text}]"])[key]
        if not isinstance(values, list) or text.rstrip().endswith(","):  # Bare words, or none.
            values = [parse_settings([f"{key}={each.strip()}"])[key] for each in text.split(",")]
        grid[key] = ConfigText.throughout(Path.cwd(), values)
    return {"sweep": grid} if grid else {}


def _require_plain(key: str, value: object) -> None:
    if not isinstance(value, str | int | float | None):
        raise ConfigError(f"{key} is {quote(value)}, which a config file could not hold.")


def _extended(content: Tables, origin: object, seen: tuple[str, ...] = ()) -> Tables:
    """`content` on top of the file that it extends. `seen` has the files that led here."""
    if "extends" not in content:
        return _checked(content, origin)
    base = convert(content.pop("extends"), Path, f"{origin}: extends")
    if (real := os.path.realpath(base)) in seen:
        raise ConfigError(f"{base} extends itself, directly or through another file.")
    return _layered(_extended(read_tables(base), base, (*seen, real)), _checked(content, origin))


def _is_name(key: str, value: object) -> bool:
    is_component = re.fullmatch(r"(encoders\.)?[^.]+", key) and key not in _NOT_COMPONENTS
    return bool(is_component) and isinstance(value, str)


def _checked(content: Mapping[str, Any], origin: object) -> Tables:
    """`content` as tables. A component's name stands for its table."""
    tables = {name: {"name": t} if _is_name(name, t) else t for name, t in content.items()}
    for name, table in tables.items():
        if not isinstance(table, dict) and name not in ("transforms", "transform", "dataset"):
            raise ConfigError(f"In {origin}: {name} must be a table, not {quote(table)}.")
    if "sweep" in tables:
        tables["sweep"] = dotted(tables["sweep"])  # Its keys may or may not be written in quotes.
    for key, values in tables.get("sweep", {}).items():
        if not isinstance(values, list) or not values or key.split(".")[0] == "sweep":
            raise ConfigError(f"sweep: {quote(key)} must be a setting with a list of values.")
    return tables


def _layered(base: Tables, changes: Tables) -> Tables:
    if "layout" in changes.get("batches", ()):  # Only its plugin knows which settings it takes.
        _register_plugins(base.get("run", {}) | changes.get("run", {}))
    tables: Tables = merged(base, changes, kept=_kept)
    if "resolved" in base and "resolved" in tables and deciding(tables) != deciding(base):
        tables["resolved"] = {"code": ""} | tables["resolved"]  # It is no longer the recorded run.
    return tables


def _register_plugins(run: Tables) -> None:
    loaded = {getattr(module, "__file__", None) for module in registered_modules()}
    for path in convert(run.get("plugins") or [], tuple[Path, ...], "run.plugins"):
        if str(path.resolve()) not in loaded:
            register(path)


def _kept(key: str, old: Tables, changes: Tables) -> Tables:
    """What an inherited table keeps when `changes` are put on top of it."""
    if key == "batches":
        return {name: old[name] for name in with_batch_changes(old, changes) if name in old}
    if key.partition(".")[0] in ("params", "run", "sweep", "resolved"):
        return old
    if not key or re.fullmatch(r"mix\.sources\.[^.]+", key):
        return _kept_tables(old, changes)
    # A default encoder has options but no name, and still loses them to another.
    is_component = "name" in old or re.fullmatch(r"encoder|encoders\.[^.]+", key)
    is_other = any(changes.get(name, old.get(name)) != old.get(name) for name in ("name", "from"))
    return {} if is_component and is_other else old


def _kept_tables(old: Tables, changes: Tables) -> Tables:
    """`_kept` for a whole config, or for one source of a mixture."""
    dropped = [name for key in _REPLACES if _sets(changes, key) for name in _REPLACES[key]]
    if isinstance(changes.get("problem"), str):
        dropped.append("dataset")
    if changes.keys() & set(DATA_TABLES):
        dropped.append("resolved")  # It describes other data.
    kept = {name: table for name, table in old.items() if name not in dropped}
    if "encoders" in changes and "encoder" in kept:
        kept["encoder"] = Fallback(kept["encoder"])  # A change to it makes it plain again.
    if "sweep" in kept:
        kept["sweep"] = {key: each for key, each in old["sweep"].items() if not _sets(changes, key)}
    return kept


def _sets(changes: Any, key: str) -> bool:
    name, _, rest = key.partition(".")
    is_set = isinstance(changes, dict) and name in changes
    return is_set and (not rest or _sets(changes[name], rest))
