"""Describe what is registered, for people and for JSON. This imports every plugin it covers."""

import contextlib
import inspect
import json
import re
from typing import Any

import attrs

from registry_core.errors import ConfigError, NotFoundError, PluginError, suggest
from registry_core.registry.components import plain
from registry_core.registry.discovery import plugins_of
from registry_core.registry.kinds import Kind, class_of
from registry_core.registry.lookup import Entry, all_kinds, entries_of, find, known_names
from registry_core.registry.options import Option, options_of
from registry_core.registry.plugins import Plugin
from registry_core.registry.search import matches
from registry_core.registry.values import in_words


@attrs.frozen
class Listing:
    """One name, or a family of names such as the language pairs of a corpus."""

    kind: str
    name: str
    names: tuple[str, ...]
    summary: str
    distribution: str
    version: str
    alias_of: str | None = None
    error: str | None = None
    task: str = ""
    languages: tuple[str, ...] = ()
    size: str = ""
    description: str = ""
    citation: str = ""
    license: str = ""
    checked: str | None = None  # What was checked on a corpus's real files; None for other plugins.
    options: tuple[dict[str, Any], ...] = ()  # Only `details` looks them up.


def listings(kind: Kind, search: str = "", task: str = "") -> list[Listing]:
    """Every name of `kind`, or those that the words of `search` and `task` fit."""
    found: dict[Listing, None] = {}
    for plugin in plugins_of(kind):
        try:
            groups = ([each for each in group if _fits(search, each)] for group in _groups(plugin))
            found |= dict.fromkeys(map(_listing, filter(None, groups)))
        except PluginError as error:
            about = (plugin.distribution, plugin.version)
            if matches(search, plugin.name):
                found[Listing(kind.name, plugin.name, (), "", *about, error=str(error))] = None
    # By their first letters, so that "summarization" finds "summarisation".
    starts = [word[:5] for word in re.findall("[a-z]+", task.lower())]
    fitting = (each for each in found if all(f" {s}" in f" {each.task.lower()}" for s in starts))
    return sorted(fitting, key=lambda listing: listing.name)


def details(name: str) -> list[Listing]:
    """What each kind has under `name`, which may be a family's."""
    found: list[Listing] = []
    for kind in all_kinds():
        if any(plugin.serves(name) for plugin in plugins_of(kind)):
            with contextlib.suppress(NotFoundError):
                found.append(_details([find(kind, name)]))
                continue
        family = name.removesuffix("/*")  # As `list` shows it.
        for plugin in plugins_of(kind):
            if f"{plugin.name}/".startswith(f"{family}/") or not plugin.entry_point:
                groups = [g for g in _groups(plugin) if g[0].name.startswith(f"{family}/")]
                found += map(_details, groups)
    if not found:
        known = [each for kind in all_kinds() for each in known_names(kind)]
        raise NotFoundError(f"No plugin or dataset is called {name!r}. {suggest(name, known)}")
    return found


def _groups(plugin: Plugin) -> list[list[Entry]]:
    groups: dict[tuple[str, type], list[Entry]] = {}
    for entry in entries_of(plugin):
        key = entry.name.partition("/")[0], class_of(entry.factory)
        groups.setdefault(key, []).append(entry)
    return list(groups.values())


def _fits(search: str, entry: Entry) -> bool:
    return not search or matches(
        search, entry.name, f"{_description(entry)} {_fact(entry, 'task')}", _languages(entry)
    )


def _fact(entry: Entry, name: str) -> str:
    """What a class says of itself, unless only an instance could."""
    return fact if isinstance(fact := getattr(class_of(entry.factory), name, ""), str) else ""


def _languages(entry: Entry) -> tuple[str, ...]:
    codes = getattr(class_of(entry.factory), "languages", ())
    return tuple(map(str, codes)) if isinstance(codes, tuple | list) else ()


def _listing(entries: list[Entry]) -> Listing:
    name, factory, plugin = entry = entries[0]
    first_name = plugin.first_name(name)
    return Listing(
        kind=plugin.kind.name,
        name=name if len(entries) == 1 else f"{name.partition('/')[0]}/*",
        names=tuple(each.name for each in entries),
        summary=_description(entry).partition("\n")[0],
        distribution=plugin.distribution,
        version=plugin.version,
        alias_of=None if first_name == name else first_name,
        languages=_languages(entry),
        description=_description(entry),
        checked=_fact(entry, "checked") if hasattr(class_of(factory), "checked") else None,
        task=_fact(entry, "task"),
        size=_fact(entry, "size"),
        citation=_fact(entry, "citation"),
        license=_fact(entry, "license"),
    )


def _description(entry: Entry) -> str:
    return inspect.cleandoc(vars(class_of(entry.factory)).get("__doc__") or "")


def _details(entries: list[Entry]) -> Listing:
    options = tuple(map(_option, options_of(entries[0].factory).values()))
    return attrs.evolve(_listing(entries), options=options)


def _option(option: Option) -> dict[str, Any]:
    required = option.default is attrs.NOTHING
    try:
        default = None if required else plain(option.default)
    except (TypeError, ConfigError):
        default = repr(option.default)
    return {
        "name": option.name,
        "type": in_words(option.type),
        "required": required,
        "default": default,
    }


def default_in_words(option: dict[str, Any]) -> str:
    if option["required"]:
        return "required"
    unset = option["default"] is None or option["default"] == []
    return "" if unset else json.dumps(option["default"], ensure_ascii=False)
