"""Load one plugin and call its hook, turning each way that can fail into a `PluginError`."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from importlib import metadata
from typing import Any

import attrs
import pluggy

from registry_core.errors import PluginError, explain, quote, suggest
from registry_core.registry.kinds import Factory, Kind, check_factory, class_of, is_open, presets_of
from registry_core.version import __version__

PROJECT = "registry_core"
hookimpl = pluggy.HookimplMarker(PROJECT)
"""The decorator that marks a plugin's hooks, such as `register_problems`."""


@attrs.define(eq=False)
class Plugin:
    """An entry point, or a module given to `register`, as a source of names of one kind.

    A registered module's name stands for both the entry point's and the distribution's.
    """

    kind: Kind
    name: str
    distribution: str
    version: str = ""
    entry_point: metadata.EntryPoint | None = None
    registered: object = None
    _factories: dict[str, Factory] | None = attrs.field(init=False, default=None)

    @property
    def module(self) -> str:
        return self.entry_point.module if self.entry_point else self.name

    def __str__(self) -> str:
        if self.entry_point:
            return f"{self.distribution} {self.version} ({self.module})"
        return f"the module {getattr(self.registered, '__file__', None) or self.name}"

    def serves(self, name: str) -> bool:
        """Whether looking `name` up leads here: the entry point has that name, or its family's."""
        return not self.entry_point or self.entry_point.name in (name, name.partition("/")[0])

    def load(self) -> object:
        """The module, or other object, that holds the hooks."""
        if not self.entry_point:
            return self.registered
        if self.entry_point.dist and self.distribution != "registry-core":
            _check_requirements(self.entry_point.dist)
        return self.entry_point.load()

    def factories(self) -> dict[str, Factory]:
        """All that the hook's implementations return. The first call imports the plugin."""
        if self._factories is None:
            with self.loading():
                self._factories = self._call_hook()
        return self._factories

    def key_of(self, name: str) -> str | None:
        """The hook's name that covers `name`: itself, or else the nearest that ends in /*."""
        keys = self.factories()
        # The star stands for at least one character.
        families = (key for key in keys if is_open(key) and name[:-1].startswith(key[:-1]))
        return name if name in keys else max(families, key=len, default=None)

    def factory_of(self, name: str) -> Factory | None:
        if (key := self.key_of(name)) is None:
            return None
        factory = self.factories()[key]
        return _for_member(factory, name.removeprefix(key[:-1])) if is_open(key) else factory

    def first_name(self, name: str) -> str:
        """`name`, or the one that it is an alias of."""
        key = self.key_of(name) or name
        factories = self.factories()
        first = next(k for k in factories if factories[k] is factories[key])
        return first[:-1] + name.removeprefix(key[:-1]) if is_open(key) else first

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        # A plugin that calls sys.exit must not take the others with it.
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, PluginError) else explain(error)
            raise PluginError(
                f"The {self.kind.label} plugin {self.name!r} from {self} cannot be loaded: {cause}"
            ) from error

    def _call_hook(self) -> dict[str, Factory]:
        hooks = hooks_of(self.load())
        hook = self.kind.hook
        if hook not in hooks:
            near = "".join(f" It has {name}. {suggest(name, [hook])}" for name in hooks)
            raise PluginError(f"it has no function {hook} marked with @rc.hookimpl.{near}")
        if any(each.argnames for each in hooks[hook].get_hookimpls()):
            raise PluginError(f"{hook} takes no arguments.")
        found: dict[str, Factory] = {}
        for answer in hooks[hook]()[::-1] or [None]:
            if not isinstance(answer, Mapping) or not all(isinstance(name, str) for name in answer):
                raise PluginError(
                    f"{hook} must return a dict of names and classes, not {quote(answer)}."
                )
            for name, factory in answer.items():
                check_factory(self.kind, name, factory)
                if found.setdefault(name, factory) is not factory:
                    raise PluginError(f"two of its hooks give the name {name!r}.")
        if not any(map(self.serves, found)):
            raise PluginError(
                f"{hook} returns the names {list(found)}, and none is that of the entry "
                "point. Name the entry point after one of them, or after the part before the '/'."
            )
        return found


@functools.cache  # Factories are compared by identity.
def _for_member(factory: Factory, member: str) -> Factory:
    return functools.partial(class_of(factory), **presets_of(factory) | {"member": member})


def hooks_of(source: object) -> dict[str, Any]:
    """A caller for each hook that `source` implements."""
    # One manager a plugin: each call then has one known author, and one failure no others.
    manager = pluggy.PluginManager(PROJECT)
    manager.register(source)
    return dict(vars(manager.hook))


def require_core(specifier: str) -> None:
    """Stop a plugin from loading unless the core's version fits `specifier`, such as ">=0.2"."""
    from packaging.specifiers import SpecifierSet

    if not SpecifierSet(specifier).contains(__version__, prereleases=True):
        raise PluginError(
            f"it needs registry-core{specifier}, and this is {__version__}. "
            "Install versions of the two that fit."
        )


def _check_requirements(distribution: metadata.Distribution) -> None:
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    for requirement in map(Requirement, distribution.requires or ()):
        applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if applies and canonicalize_name(requirement.name) == "registry-core":
            require_core(str(requirement.specifier))
