"""Check a plugin's options against its attrs fields.

An option is a field that `__init__` takes and whose name does not start with an underscore.
"""

import contextlib
import functools
import typing
from collections import abc
from typing import Any, NamedTuple

import attrs

from registry_core.errors import ConfigError, Error, suggest
from registry_core.registry.hooks import Factory
from registry_core.registry.plugins import class_of
from registry_core.registry.values import convert, describe, typed_fields


class Option(NamedTuple):
    name: str
    type: Any
    default: Any  # attrs.NOTHING where the option is required.


@functools.cache
def options_of(factory: Factory) -> dict[str, Option]:
    cls = class_of(factory)
    preset = factory.keywords if isinstance(factory, functools.partial) else {}
    options = {}
    for field in typed_fields(cls):
        if not field.name.startswith("_"):
            default = preset.get(field.alias, field.default)
            if isinstance(default, typing.cast(Any, attrs.Factory)):
                default = None if default.takes_self else default.factory()
            options[field.alias] = Option(field.alias, field.type or Any, default)
    return options


def option_values(component: object) -> dict[str, Any]:
    """The value of each of a component's options."""
    cls = type(component)
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return {
        field.alias: getattr(component, field.name)
        for field in fields
        if field.init and not field.name.startswith("_")
    }


def check_options(
    factory: Factory, given: abc.Mapping[str, Any], owner: str, prefix: str = ""
) -> dict[str, Any]:
    """`given`, converted to the types of the options. Messages put `prefix` before each key."""
    options = options_of(factory)
    checked = {}
    for key, value in given.items():
        if key not in options:
            raise ConfigError(f"{owner} has no option '{prefix}{key}'. {suggest(key, options)}")
        checked[key] = convert(value, options[key].type, f"{owner}: the option '{prefix}{key}'")
    return checked


def build(factory: Factory, given: abc.Mapping[str, Any], owner: str, prefix: str = "") -> Any:
    checked = check_options(factory, given, owner, prefix)
    for option in options_of(factory).values():
        if option.default is attrs.NOTHING and option.name not in checked:
            raise ConfigError(
                f"{owner} needs the option '{prefix}{option.name}', {describe(option.type)}."
            )
    with refusing_values(owner):
        return factory(**checked)


@contextlib.contextmanager
def refusing_values(owner: str) -> abc.Iterator[None]:
    """Report what attrs' own validators raise as a bad setting."""
    try:
        yield
    except Error:
        raise
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{owner}: {error.args[0] if error.args else error!r}") from error
