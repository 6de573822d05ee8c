"""Settings written as TOML, or as KEY=VALUE on the command line."""

import datetime
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from registry_core.errors import ConfigError, quote

_DEEPEST = 50


class ConfigText(str):
    """A string from a config file. If it turns out to be a path, it starts at that file."""

    folder: Path

    @classmethod
    def at(cls, folder: Path, text: str) -> Self:
        located = cls(text)
        located.folder = folder
        return located

    @classmethod
    def throughout(cls, folder: Path, value: Any) -> Any:
        """`value`, which was read from TOML or JSON, with each string marked as from `folder`."""
        return map_leaves(value, lambda _, v: cls.at(folder, v) if isinstance(v, str) else v)


def with_plain_strings(value: Any) -> Any:
    """A copy of `value` in which every string is a plain one."""
    return map_leaves(value, lambda _, leaf: str(leaf) if isinstance(leaf, str) else leaf)


def read_toml_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8, which TOML must be. Save it as UTF-8.") from error


def parse_toml(text: str, origin: object) -> dict[str, Any]:
    try:
        return require_bounded(tomllib.loads(text), origin)
    except RecursionError:
        raise _too_deep(origin) from None
    except ConfigError:
        raise
    except ValueError as error:
        raise ConfigError(f"{origin} is not valid TOML: {str(error)[:200]}") from error


def require_bounded(table: dict[str, Any], origin: object) -> dict[str, Any]:
    """Refuse what later steps could not walk through or print: deep tables and huge integers."""
    level: list[Any] = [table]
    for _ in range(_DEEPEST):
        if any(isinstance(each, int) and not -(2**63) <= each < 2**64 for each in level):
            raise ConfigError(f"{origin} holds a whole number that does not fit in 64 bits.")
        nested = (each for each in level if isinstance(each, dict | list))
        level = [v for each in nested for v in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return table
    raise _too_deep(origin)


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """Each setting's key and value. A value is TOML, or else a string."""
    parsed: dict[str, Any] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise ConfigError(f"A setting has the form KEY=VALUE, not {quote(setting)}.")
        parsed |= require_bounded({key.strip(): _value(text)}, f"The setting {quote(key)}")
    return parsed


def as_tables(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested tables: `a.b = 1` is `a = {b = 1}`."""
    tables: dict[str, Any] = {}
    # The shortest first, so that `a = NAME` does not replace an `a.b` given before it.
    for key, value in sorted(settings.items(), key=lambda setting: setting[0].count(".")):
        for name in reversed(key.split(".")):
            value = {name: value}
        tables = merged(tables, require_bounded(value, f"The setting {quote(key)}"))
    return tables


def merged(
    old: Any, changes: Any, key: str = "", kept: Callable[[str, Any, Any], Any] | None = None
) -> Any:
    """The value of `key` with single keys changed, at any depth. A list's keys are its places.

    `kept(key, table, changes)` gives the part of a table that stays under those changes.
    """
    if not isinstance(changes, dict):
        return changes
    if isinstance(old, list) and all(map(str.isdigit, changes)):
        items = {str(place): item for place, item in enumerate(old)}
        if extra := changes.keys() - items.keys():
            raise ConfigError(f"There is no {key}.{min(extra)}: {key} has {len(old)}, from 0.")
        return list(merged(items, changes, key, kept).values())
    old = {"name": old} if isinstance(old, str) else old  # A component's name, then an option.
    if not isinstance(old, dict):
        return changes
    old = kept(key, old, changes) if kept else old
    return old | {k: merged(old.get(k), v, _joined(key, k), kept) for k, v in changes.items()}


def map_leaves(value: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    """A copy of nested tables and lists, with `change(dotted key, value)` for each single value."""
    if isinstance(value, dict):
        return {name: map_leaves(item, change, _joined(key, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, change, _joined(key, place)) for place, item in enumerate(value)]
    return change(key, value)


def dotted(table: Mapping[str, Any], key: str = "", numbered: str | None = None) -> dict[str, Any]:
    """The values of nested tables by dotted keys. Only lists called `numbered` are entered."""
    found: dict[str, Any] = {}
    for name, value in table.items():
        if name == numbered and isinstance(value, list):
            value = dict(enumerate(value))
        inner = _joined(key, name)
        found |= dotted(value, inner, numbered) if isinstance(value, dict) else {inner: value}
    return found


def _joined(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)


def _value(text: str) -> Any:
    try:
        # The brackets keep "1 # or 2" from being read as a number and a comment.
        (value,) = tomllib.loads(f"value = [{text}]")["value"]
    except (ValueError, RecursionError):
        return text
    # No option takes a date, and folders are often named after one.
    return text if isinstance(value, datetime.date | datetime.time) or text[-1] == "," else value


def _too_deep(origin: object) -> ConfigError:
    return ConfigError(f"{origin} nests tables or lists more than {_DEEPEST} deep.")
