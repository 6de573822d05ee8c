"""From a name to a component, and from a component back to its name."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import attrs

from registry_core.errors import ConfigError, NotFoundError, PluginError, suggest
from registry_core.kinds.embedding_format import EmbeddingFormat
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.exporter import Exporter
from registry_core.kinds.problem import Problem
from registry_core.kinds.sampler import Sampler
from registry_core.registry import hooks
from registry_core.registry.code import code_digest
from registry_core.registry.discovery import disabled, plugins_of
from registry_core.registry.hooks import Factory, Kind
from registry_core.registry.options import build, check_options, refusing_values
from registry_core.registry.plugins import Plugin, class_of

T = TypeVar("T")


class Entry(NamedTuple):
    """A name, with what it builds and who provides it."""

    name: str
    factory: Factory
    plugin: Plugin

    @property
    def title(self) -> str:
        return f"The {self.plugin.kind.label} {self.name!r}"


def problem(name: str, /, **options: Any) -> Problem:
    """The dataset called `name`, such as "lm1b/subword"."""
    return create(hooks.PROBLEM, name, options)


def encoder(name: str, /, **options: Any) -> Encoder:
    """The encoder called `name`, such as "subword"."""
    return create(hooks.ENCODER, name, options)


def sampler(name: str, /, **options: Any) -> Sampler:
    """The candidate sampler called `name`, such as "log_uniform"."""
    return create(hooks.SAMPLER, name, options)


def exporter(name: str, /, **options: Any) -> Exporter:
    """The exporter called `name`, such as "parquet"."""
    return create(hooks.EXPORTER, name, options)


def embedding_format(name: str, /, **options: Any) -> EmbeddingFormat:
    """The embedding file format called `name`, such as "glove"."""
    return create(hooks.EMBEDDING_FORMAT, name, options)


def create(kind: Kind[T], name: str, options: Mapping[str, Any], prefix: str = "") -> T:
    entry = find(kind, name)
    if kind in (hooks.PROBLEM, hooks.ENCODER):
        code_digest(class_of(entry.factory))  # Now, while the files still hold the running code.
    component: T = build(entry.factory, options, entry.title, prefix)
    return component


def evolve(kind: Kind[T], component: T, options: Mapping[str, Any], prefix: str = "") -> T:
    """`component` with some options changed; with those alone, if they contradict its own."""
    entry = entry_of(kind, component)
    title = entry.title if entry else f"The {kind.label} {type(component).__name__}"
    checked = check_options(type(component), options, title, prefix)
    try:
        with refusing_values(title):
            return attrs.evolve(component, **checked)  # type: ignore[misc]
    except ConfigError as refusal:
        with contextlib.suppress(ConfigError):
            afresh: T = build(type(component), options, title, prefix)
            return afresh
        raise refusal


def find(kind: Kind[Any], name: str) -> Entry:
    """Look `name` up, importing only the plugins whose entry points may serve it."""
    candidates = [p for p in plugins_of(kind) if p.serves(name) and not disabled(p, name)]
    found: list[Entry] = []
    failures: dict[Plugin, PluginError] = {}
    for plugin in candidates:
        try:
            factory = plugin.factories().get(name)
        except PluginError as error:
            failures[plugin] = error
            continue
        if factory and not any(factory is other.factory for other in found):
            found.append(Entry(name, factory, plugin))
    claimants = [entry.plugin for entry in found] + [p for p in failures if p.name == name]
    if len(claimants) > 1:
        raise PluginError(
            f"The {kind.label} {name!r} is claimed by {' and by '.join(map(str, claimants))}. "
            "Remove one, or set it aside, as in "
            f"REGISTRY_CORE_DISABLE={claimants[-1].distribution}:{name}"
        )
    if found:
        return found[0]
    if failures:
        raise next(iter(failures.values()))
    family = [entry.name for p in candidates if p.entry_point for entry in entries_of(p)]
    known = family or known_names(kind)
    raise NotFoundError(f"There is no {kind.label} {name!r}. {suggest(name, known)}")


def entries_of(plugin: Plugin) -> list[Entry]:
    """The names that lead to this plugin."""
    return [
        Entry(name, factory, plugin)
        for name, factory in plugin.factories().items()
        if plugin.serves(name) and not disabled(plugin, name)
    ]


def known_names(kind: Kind[Any]) -> list[str]:
    """Every name of a kind. This imports all its plugins."""
    names = []
    for plugin in plugins_of(kind):
        try:
            names += [entry.name for entry in entries_of(plugin)]
        except PluginError:
            names.append(plugin.name)
    return names


def entry_of(kind: Kind[Any], component: object) -> Entry | None:
    """The name that best describes `component`, if its class is registered; never an alias."""
    cls = type(component)
    plugins = plugins_of(kind)
    # The class is nearly always in the plugin's own module, which is then imported already.
    near = [p for p in plugins if not p.entry_point or f"{cls.__module__}.".startswith(p.module)]
    for group in (near, plugins):
        entries = []
        for plugin in group:
            with contextlib.suppress(PluginError):
                ranks = {name: rank for rank, name in enumerate(plugin.factories())}
                entries += [
                    (_misfit(entry.factory, component), ranks[entry.name], entry)
                    for entry in entries_of(plugin)
                    if class_of(entry.factory) is cls
                ]
        if entries:
            return min(entries, key=lambda scored: scored[:2])[2]
    return None


def _misfit(factory: Factory, component: Any) -> tuple[int, int]:
    """Lowest for the preset that agrees with the component in the most settings."""
    preset = factory.keywords if isinstance(factory, functools.partial) else {}
    names = {field.alias: field.name for field in attrs.fields(type(component))}
    agree = [(getattr(component, names[key]) == value) is True for key, value in preset.items()]
    return agree.count(False), -agree.count(True)
