"""Make a component from its description, and describe it again.

A description is a name, or a table of `name` and options. Options may hold further descriptions.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from registry_core.errors import ConfigError, Error, NotFoundError, PluginError, quote, suggest
from registry_core.registry.discovery import plugins_of
from registry_core.registry.kinds import Factory, Kind, class_of, is_open, presets_of
from registry_core.registry.lookup import Entry, entries_of, find, kind_named, kind_of
from registry_core.registry.options import option_values, options_of
from registry_core.registry.values import convert, in_words, to_plain

# How a table spells an option that is itself called `name`.
_NAME_OPTION = "name_"
# The name that made each living component, by its id. Two names can give equal components.
_made_by: dict[int, Entry] = {}


def create(kind: str | Kind, description: Any, /, **options: Any) -> Any:
    """The component of any `kind` that `description` names. `options` go on top of its own."""
    return make(kind, description, options)


def make(kind: str | Kind, description: Any, options: Mapping[str, Any], prefix: str = "") -> Any:
    """`create`, with `prefix` before each key in messages. An instance is changed, not made."""
    kind = kind_named(kind)
    if isinstance(description, kind.base):
        return _changed(description, options, prefix) if options else description
    entry, given = read_description(kind, description, prefix)
    component = build(entry.factory, {**given, **options}, entry.title, prefix)
    with contextlib.suppress(TypeError):  # Not every class allows weak references.
        weakref.finalize(component, _made_by.pop, id(component), None)
        _made_by[id(component)] = _without_alias(entry)
    return component


def read_description(
    kind: str | Kind, description: Any, prefix: str
) -> tuple[Entry, dict[str, Any]]:
    """The plugin that a description names, and the options that it gives."""
    kind = kind_named(kind)
    if isinstance(description, str):
        return find(kind, description), {}
    if not isinstance(description, Mapping):
        raise ConfigError(
            f"The {kind.label} must be a name, a table with a name or an instance of "
            f"{kind.base.__name__}, not {quote(description)}."
        )
    if "name" not in description:
        raise ConfigError(f"{prefix}name is missing. `registry-core list {kind.name}s` shows them.")
    try:
        entry = find(kind, convert(description["name"], str, f"{prefix}name"))
    except NotFoundError as error:
        raise NotFoundError(f"{prefix}name: {error}" if prefix else error) from None
    options = options_of(entry.factory)
    renamed = {_NAME_OPTION: "name"} if "name" in options else {}
    given = {renamed.get(k) or k: value for k, value in description.items() if k != "name"}
    # Null is how Hydra unsets an option. One that cannot be None then has its default.
    for key in [key for key in options if key in given and given[key] is None]:
        try:
            convert(None, options[key].type, key)
        except Error:
            del given[key]
    return entry, given


def describe(component: object) -> dict[str, Any]:
    """The table of name and options from which `create` makes `component` again.

    What a component has learned, such as a vocabulary, is not part of it.
    """
    entry = entry_of(component)
    if entry is None:
        raise ConfigError(f"{type(component).__name__} has no name. Register it with rc.register.")
    return description_of(entry, option_values(component))


def description_of(entry: Entry, values: Mapping[str, Any]) -> dict[str, Any]:
    options = options_of(entry.factory)
    table = {"name": entry.name}
    for key, value in values.items():
        # TOML has no None, and a default that JSON cannot hold applies again by itself.
        is_default = value is options[key].default
        try:
            if value is not None or not is_default:
                table[_NAME_OPTION if key == "name" else key] = plain(value)
        except TypeError as error:
            if not is_default:
                raise ConfigError(f"{entry.title} cannot be described: {key}: {error}.") from error
    return table


def plain(
    value: object,
    path_as: Callable[[Path], Any] = str,
    other_as: Callable[[Any], Any] | None = None,
) -> Any:
    """An option's value as JSON holds it, with components as their descriptions."""
    return to_plain(value, path_as, lambda c: kind_of(type(c)) and describe(c), other_as)


def entry_of(component: Any) -> Entry | None:
    """The name that made `component`; for one made directly, the first name that could have."""
    if id(component) in _made_by:
        return _made_by[id(component)]
    cls: Any = type(component)
    kind = kind_of(cls)
    plugins = plugins_of(kind) if kind and attrs.has(cls) else []
    # The class is nearly always in the plugin's own module, which is then imported already.
    plugins.sort(key=lambda plugin: not f"{cls.__module__}.".startswith(f"{plugin.module}."))
    for plugin in plugins:
        with contextlib.suppress(PluginError):
            for entry in entries_of(plugin):
                if class_of(entry.factory) is cls and _could_make(entry.factory, component):
                    if is_open(entry.name):
                        entry = find(plugin.kind, entry.name[:-1] + component._member)
                    return _without_alias(entry)
    return None


def name_of(component: object) -> str:
    """Its registered name, or else that of its class."""
    entry = entry_of(component)
    return entry.name if entry else type(component).__name__


def title_of(component: object) -> str:
    """How a message names it, as in "The problem 'pydoc'"."""
    if entry := entry_of(component):
        return entry.title
    kind = kind_of(type(component))
    return f"The {kind.label if kind else 'plugin'} {type(component).__name__}"


def check_options(
    factory: Factory, given: Mapping[str, Any], owner: str, prefix: str = ""
) -> dict[str, Any]:
    """`given`, converted to the types of the options. Messages put `prefix` before each key."""
    options = options_of(factory)
    checked = {}
    for key, value in given.items():
        if key not in options:
            hint = suggest(str(key), options)
            raise ConfigError(f"{owner} has no option {quote(f'{prefix}{key}')}. {hint}")
        what = f"{owner}: the option '{prefix}{key}'"
        checked[key] = convert(value, options[key].type, what, _nested(f"{prefix}{key}."))
    return checked


def build(factory: Factory, given: Mapping[str, Any], owner: str, prefix: str = "") -> Any:
    checked = check_options(factory, given, owner, prefix)
    for option in options_of(factory).values():
        if option.default is attrs.NOTHING and option.name not in checked:
            raise ConfigError(
                f"{owner} needs the option '{prefix}{option.name}', {in_words(option.type)}."
            )
    with _refusing_values(owner):
        return factory(**checked)


def _nested(prefix: str) -> Callable[[Any, type], Any]:
    def made(description: Any, cls: type) -> Any:
        kind = kind_of(cls)
        return make(kind, description, {}, prefix) if kind else None

    return made


def _changed(component: Any, options: Mapping[str, Any], prefix: str) -> Any:
    """`component` with some options changed; with those alone, if they contradict its own."""
    title, cls = title_of(component), type(component)
    checked = check_options(cls, options, title, prefix)
    try:
        with _refusing_values(title):
            return attrs.evolve(component, **checked)
    except ConfigError as refusal:
        with contextlib.suppress(ConfigError):
            return build(cls, options, title, prefix)
        raise refusal


def _could_make(factory: Factory, component: Any) -> bool:
    """Whether the presets that no option can change are the component's own."""
    presets = presets_of(factory)
    fixed = (f for f in attrs.fields(type(component)) if f.name[0] == "_" and f.alias in presets)
    return all(getattr(component, field.name) == presets[field.alias] for field in fixed)


def _without_alias(entry: Entry) -> Entry:
    return entry._replace(name=entry.plugin.first_name(entry.name))


@contextlib.contextmanager
def _refusing_values(owner: str) -> Iterator[None]:
    """Report what attrs' own validators raise as a bad setting."""
    try:
        yield
    except Error:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise ConfigError(f"{owner}: {error.args[0] if error.args else repr(error)}") from error
