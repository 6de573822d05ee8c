"""A kind of plugin: a base class, with an entry-point group and a hook named after it.

The hook maps names to attrs classes, which `functools.partial` may preset:

    @rc.hookimpl
    def register_problems():
        return {"proverbs": Proverbs}

Kinds are themselves plugins, of the kind `kind`.
"""

import functools
import inspect
import pkgutil
import re
from collections.abc import Callable
from typing import Any, cast

import attrs

from registry_core.errors import ConfigError, PluginError, quote

Factory = Callable[..., Any]


@attrs.frozen
class Kind:
    """A kind of plugin, such as "model", whose plugins are attrs subclasses of `base`."""

    name: str
    """Its name in the singular, such as "model"."""
    _base: type | str
    contract: type | str | None = None
    """The class of checks for `registry-core check`, or its "module:name"."""
    attributes: tuple[str, ...] = ()
    """The attributes that a plugin must have besides the abstract methods."""

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name):
            raise ConfigError(
                f"{quote(self.name)} cannot name a kind. Start with a small letter, and go on with "
                "small letters, digits and _."
            )

    @functools.cached_property
    def base(self) -> type:
        """The base class of its plugins. Given as "module:name", it is imported when needed."""
        base = self._base
        return base if isinstance(base, type) else cast(type, pkgutil.resolve_name(base))

    @property
    def label(self) -> str:
        """The name as messages spell it."""
        return self.name.replace("_", " ")

    @property
    def group(self) -> str:
        """The entry-point group of its plugins."""
        return f"registry_core.{self.name}s"

    @property
    def hook(self) -> str:
        """The name of the hook that registers its plugins."""
        return f"register_{self.name}s"


KIND = Kind("kind", Kind)
# Observers are found as other plugins are, but register no names.
EVENT = Kind("event", object)


def class_of(factory: Factory) -> type:
    return cast(type, factory.func if isinstance(factory, functools.partial) else factory)


def presets_of(factory: Factory) -> dict[str, Any]:
    return factory.keywords if isinstance(factory, functools.partial) else {}


def is_open(name: str) -> bool:
    """Whether a hook's name, such as hf/*, stands for all that start as it does."""
    return name.endswith("/*")


def check_factory(kind: Kind, name: str, factory: Any) -> None:
    if kind is KIND:
        if not isinstance(factory, Kind) or factory.name != name or name in (KIND.name, EVENT.name):
            raise PluginError(f"{kind.hook} must give rc.Kind({name!r}, base=...) for {name!r}.")
        return
    cls = class_of(factory)
    if not inspect.isclass(cls) or not issubclass(cls, kind.base):
        ours = "rc." if kind.base.__module__.startswith("registry_core.") else ""
        raise PluginError(
            f"{kind.hook} must give a subclass of {ours}{kind.base.__name__}, or a "
            f"functools.partial of one, for {name!r}, not {quote(factory)}."
        )
    if not attrs.has(cls):
        raise PluginError(f"{cls.__name__} must be an attrs class. Mark it with @attrs.frozen.")
    fields = attrs.fields_dict(cls)
    missing = [each for each in kind.attributes if not hasattr(cls, each) and each not in fields]
    missing += sorted(getattr(cls, "__abstractmethods__", ()))
    if is_open(name) and "_member" not in fields:
        missing.append(f"the field `_member: str`, for what the * of {name!r} stands for")
    if missing:
        raise PluginError(f"{cls.__name__} lacks {', '.join(missing)}.")
