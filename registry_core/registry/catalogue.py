"""Describe what is registered, for people and for JSON. This imports every plugin it covers."""

import contextlib
import inspect
import json
import re
from collections.abc import Iterable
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

_FACTS = ("task", "size", "citation", "license", "checked")  # What a class may say of itself.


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
    found: list[Listing] = []
    for plugin in plugins_of(kind):
        try:
            found += map(_listing, _families(plugin, search))
        except PluginError as error:
            about = plugin.distribution, plugin.version
            if matches(search, plugin.name):
                found.append(Listing(kind.name, plugin.name, (), "", *about, error=str(error)))
    # By their first letters, so that "summarization" finds "summarisation".
    starts = [word[:5] for word in re.findall("[a-z]+", task.lower())]
    fitting = (each for each in found if all(f" {s}" in f" {each.task.lower()}" for s in starts))
    return sorted(dict.fromkeys(fitting), key=lambda listing: listing.name)


def details(name: str) -> list[Listing]:
    """What each kind has under `name`, which may be a family's."""
    found = []
    family = name.removesuffix("/*") + "/"  # `list` shows the star.
    for kind in all_kinds():
        if any(plugin.serves(name) for plugin in plugins_of(kind)):
            with contextlib.suppress(NotFoundError):
                found.append([find(kind, name)])
                continue
        for plugin in plugins_of(kind):
            if f"{plugin.name}/".startswith(family) or not plugin.entry_point:
                found += [each for each in _families(plugin) if each[0].name.startswith(family)]
    if not found:
        known = [each for kind in all_kinds() for each in known_names(kind)]
        raise NotFoundError(f"No plugin or dataset is called {name!r}. {suggest(name, known)}")
    return [_listing(each, options_of(each[0].factory).values()) for each in found]


def default_in_words(option: dict[str, Any]) -> str:
    if option["required"]:
        return "required"
    unset = option["default"] is None or option["default"] == []
    return "" if unset else json.dumps(option["default"], ensure_ascii=False)


def _families(plugin: Plugin, search: str = "") -> list[list[Entry]]:
    """Its entries that fit `search`, grouped by their class and the part before the slash."""
    families: dict[tuple[str, type], list[Entry]] = {}
    for entry in entries_of(plugin):
        if not search or _fits(search, _listing([entry])):
            key = entry.name.partition("/")[0], class_of(entry.factory)
            families.setdefault(key, []).append(entry)
    return list(families.values())


def _fits(search: str, about: Listing) -> bool:
    return matches(search, about.name, f"{about.description} {about.task}", about.languages)


def _listing(entries: list[Entry], options: Iterable[Option] = ()) -> Listing:
    name, factory, plugin = entries[0]
    cls = class_of(factory)
    first_name = plugin.first_name(name)
    description = inspect.cleandoc(vars(cls).get("__doc__") or "")
    # A fact that is a property or an option is left out, since only an instance knows it.
    said = {fact: getattr(cls, fact, None) for fact in _FACTS}
    facts: dict[str, Any] = {fact: text for fact, text in said.items() if isinstance(text, str)}
    if isinstance(codes := getattr(cls, "languages", None), tuple | list):
        facts["languages"] = tuple(map(str, codes))
    return Listing(
        kind=plugin.kind.name,
        name=name if len(entries) == 1 else f"{name.partition('/')[0]}/*",
        names=tuple(each.name for each in entries),
        summary=description.partition("\n")[0],
        distribution=plugin.distribution,
        version=plugin.version,
        alias_of=None if first_name == name else first_name,
        description=description,
        options=tuple(map(_option, options)),
        **facts,
    )


def _option(option: Option) -> dict[str, Any]:
    required = option.default is attrs.NOTHING
    try:
        default = None if required else plain(option.default)
    except (TypeError, ConfigError):
        default = repr(option.default)
    takes = in_words(option.type)
    return {"name": option.name, "type": takes, "required": required, "default": default}
