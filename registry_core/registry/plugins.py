"""Load one plugin and call its hook, turning each way that can fail into a `PluginError`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from importlib import metadata
from typing import Any, cast

import attrs
import pluggy

from registry_core.errors import PluginError, explain, suggest
from registry_core.registry.hooks import KINDS, PROJECT, Factory, HookSpecs, Kind
from registry_core.version import __version__


@attrs.define(eq=False)
class Plugin:
    """An entry point, or a module given to `register`, as a source of names of one kind."""

    kind: Kind[Any]
    module: str
    entry_point: metadata.EntryPoint | None = None
    registered: object = None
    _factories: dict[str, Factory] | None = attrs.field(init=False, default=None)

    @property
    def name(self) -> str:
        return self.entry_point.name if self.entry_point else self.module

    @property
    def distribution(self) -> str:
        return self._package()[0]

    @property
    def version(self) -> str:
        return self._package()[1]

    def __str__(self) -> str:
        if self.entry_point:
            return f"{self.distribution} {self.version} ({self.module})"
        return f"the module {getattr(self.registered, '__file__', None) or self.module}"

    def serves(self, name: str) -> bool:
        """Whether looking `name` up leads here: the entry point has that name, or its family's."""
        return not self.entry_point or self.entry_point.name in (name, name.partition("/")[0])

    def factories(self) -> dict[str, Factory]:
        """All that the hook returns. The first call imports the plugin."""
        if self._factories is None:
            try:
                self._factories = self._call_hook()
            # A plugin that calls sys.exit must not take the others with it.
            except (Exception, SystemExit) as error:
                cause = error if isinstance(error, PluginError) else explain(error)
                raise PluginError(
                    f"The {self.kind.label} plugin {self.name!r} from {self} cannot be loaded: "
                    f"{cause}"
                ) from error
        return self._factories

    def _package(self) -> tuple[str, str]:
        if self.entry_point and self.entry_point.dist:
            return _name_and_version(self.entry_point.dist)
        return self.module, ""

    def _call_hook(self) -> dict[str, Factory]:
        source = self.registered
        if self.entry_point:
            if self.entry_point.dist and self.distribution != "registry-core":
                _check_requirements(self.entry_point.dist)
            source = self.entry_point.load()
        if self.kind not in kinds_hooked(source):
            raise PluginError(f"it has no function {self.kind.hook} marked with @rc.hookimpl.")
        (found,) = getattr(_manager(source).hook, self.kind.hook)() or [None]
        if not isinstance(found, Mapping) or not all(isinstance(name, str) for name in found):
            raise PluginError(
                f"{self.kind.hook} must return a dict of names and classes, not {found!r}."
            )
        for name, factory in found.items():
            check_factory(self.kind, name, factory)
        if not any(map(self.serves, found)):
            raise PluginError(
                f"{self.kind.hook} returns the names {list(found)}, and none is that of the entry "
                "point. Name the entry point after one of them, or after the part before the '/'."
            )
        return dict(found)


def class_of(factory: Factory) -> type:
    return cast(type, factory.func if isinstance(factory, functools.partial) else factory)


def kinds_hooked(source: object) -> list[Kind[Any]]:
    """The kinds for which `source` has a hook."""
    hooks = {name: caller.get_hookimpls() for name, caller in vars(_manager(source).hook).items()}
    known = [kind.hook for kind in KINDS]
    for name, implementations in hooks.items():
        if name not in known and not all(each.optionalhook for each in implementations):
            raise PluginError(f"there is no hook called {name}. {suggest(name, known)}")
    return [kind for kind in KINDS if hooks[kind.hook]]


def require_core(specifier: str) -> None:
    """Stop a plugin from loading unless the core's version fits `specifier`, such as ">=0.2"."""
    from packaging.specifiers import SpecifierSet

    if not SpecifierSet(specifier).contains(__version__, prereleases=True):
        raise PluginError(
            f"it needs registry-core{specifier}, and this is {__version__}. "
            "Install versions of the two that fit."
        )


def _manager(source: object) -> pluggy.PluginManager:
    # One manager a plugin: each hook call then has one known author, and one failure no others.
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(HookSpecs)
    try:
        manager.register(source)
    except pluggy.PluginValidationError as error:
        raise PluginError(f"a hook takes no arguments. {error}") from error
    return manager


@functools.cache
def _name_and_version(distribution: metadata.Distribution) -> tuple[str, str]:
    fields = distribution.metadata
    return fields["Name"], fields["Version"]


def _check_requirements(distribution: metadata.Distribution) -> None:
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    for requirement in map(Requirement, distribution.requires or ()):
        applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if applies and canonicalize_name(requirement.name) == "registry-core":
            require_core(str(requirement.specifier))


def check_factory(kind: Kind[Any], name: str, factory: Factory) -> None:
    cls, base = class_of(factory), cast(type, kind.base)
    if not inspect.isclass(cls) or not issubclass(cls, base):
        raise PluginError(
            f"{kind.hook} must give a subclass of rc.{base.__name__}, or a functools.partial of "
            f"one, for {name!r}, not {factory!r}."
        )
    if not attrs.has(cls):
        raise PluginError(f"{cls.__name__} must be an attrs class. Mark it with @attrs.frozen.")
    fields = attrs.fields_dict(cls)
    missing = [each for each in kind.attributes if not hasattr(cls, each) and each not in fields]
    missing += sorted(getattr(cls, "__abstractmethods__", ()))
    if missing:
        raise PluginError(f"{cls.__name__} lacks {', '.join(missing)}.")
