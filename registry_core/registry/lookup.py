"""From a name to the plugin that provides it, importing no others."""

import contextlib
from typing import Any, NamedTuple, cast

from registry_core.errors import NotFoundError, PluginError, quote, suggest
from registry_core.registry.discovery import disabled, plugins_of
from registry_core.registry.kinds import KIND, Factory, Kind
from registry_core.registry.plugins import Plugin


class Entry(NamedTuple):
    """A name, with what it builds and who provides it."""

    name: str
    factory: Factory
    plugin: Plugin

    @property
    def title(self) -> str:
        return f"The {self.plugin.kind.label} {self.name!r}"


def kind_named(name: str | Kind) -> Kind:
    """The kind called `name`, in the singular or the plural."""
    if isinstance(name, Kind):
        return name
    name = name.replace("-", "_")
    if name.endswith("s") and name not in (p.name for p in plugins_of(KIND)):
        with contextlib.suppress(NotFoundError):
            return cast(Kind, find(KIND, name[:-1]).factory)
    return cast(Kind, find(KIND, name).factory)


def all_kinds() -> list[Kind]:
    """Every kind that can be loaded, in the order of its hook."""
    kinds: dict[str, Any] = {}
    for plugin in plugins_of(KIND):
        with contextlib.suppress(PluginError):
            kinds |= {n: kind for n, kind in plugin.factories().items() if not disabled(plugin, n)}
    return list(kinds.values())


def kind_of(cls: type) -> Kind | None:
    """The kind whose base class is the nearest to `cls`."""
    kinds = {kind.base: kind for kind in all_kinds()}
    return next((kinds[base] for base in cls.__mro__[:-1] if base in kinds), None)


def find(kind: str | Kind, name: str) -> Entry:
    """Look `name` up, importing only the plugins whose entry points may serve it."""
    kind = kind_named(kind)
    candidates = [p for p in plugins_of(kind) if p.serves(name) and not disabled(p, name)]
    found: list[Entry] = []
    failures: dict[Plugin, PluginError] = {}
    for plugin in candidates:
        try:
            factory = plugin.factory_of(name)
        except PluginError as error:
            failures[plugin] = error
            continue
        is_new = not any(factory == other.factory for other in found)
        if factory and is_new and not disabled(plugin, plugin.key_of(name) or name):
            found.append(Entry(name, factory, plugin))
    claimants = [entry.plugin for entry in found] + [p for p in failures if p.name == name]
    if len(claimants) > 1:
        ways = (f"REGISTRY_CORE_DISABLE={each.distribution}:{name}" for each in claimants)
        raise PluginError(
            f"The {kind.label} {name!r} is claimed by {' and by '.join(map(str, claimants))}. "
            "Rename or remove one (leave out --plugin if it is installed now), or disable the "
            f"one that you do not want: {' or '.join(ways)}"
        )
    if found:
        return found[0]
    if failures:
        raise next(iter(failures.values()))
    family = [entry.name for p in candidates if p.entry_point for entry in entries_of(p)]
    known = family or known_names(kind)
    raise NotFoundError(f"There is no {kind.label} {quote(name)}. {suggest(name, known)}")


def entries_of(plugin: Plugin) -> list[Entry]:
    """The names that lead to this plugin."""
    return [
        Entry(name, factory, plugin)
        for name, factory in plugin.factories().items()
        if plugin.serves(name) and not disabled(plugin, name)
    ]


def known_names(kind: str | Kind) -> list[str]:
    """Every name of a kind. This imports all its plugins."""
    names = []
    for plugin in plugins_of(kind_named(kind)):
        try:
            names += [entry.name for entry in entries_of(plugin)]
        except PluginError:
            names.append(plugin.name)
    return names
