"""Add and remove plugins that are not installed."""

import os
from pathlib import Path
from types import ModuleType
from typing import Any

import registry_core
from registry_core.errors import PluginError, suggest
from registry_core.io.paths import expand_path
from registry_core.registry.discovery import import_file, registered
from registry_core.registry.events import EVENTS, check_observer
from registry_core.registry.kinds import EVENT, KIND
from registry_core.registry.lookup import all_kinds
from registry_core.registry.plugins import Plugin, hookimpl, hooks_of


def register(module: object) -> None:
    """Add a plugin that is not installed: a module, its path, or any object with hooks.

    A path that ends in .toml is a file of corpora, as `rc.corpora` reads it.
    Registering a module again, as when a notebook cell is rerun, replaces what it gave before.
    """
    if isinstance(module, str | os.PathLike):
        path = Path(module)
        module = _corpus_module(path) if path.suffix == ".toml" else import_file(path, "plugin")
    name = getattr(module, "__name__", None) or f"{type(module).__name__}-{id(module):x}"
    refusal = f"The plugin {getattr(module, '__file__', None) or name} cannot be loaded:"
    hooks = hooks_of(module)
    # A module may declare a kind and plugins of it at once.
    own: Any = Plugin(KIND, name, name, registered=module).factories() if KIND.hook in hooks else {}
    known = {kind.hook: kind for kind in (*all_kinds(), *own.values(), KIND)}
    known |= dict.fromkeys(EVENTS, EVENT)
    for hook, caller in hooks.items():
        if hook not in known and not all(each.optionalhook for each in caller.get_hookimpls()):
            raise PluginError(f"{refusal} there is no hook called {hook}. {suggest(hook, known)}")
    kinds = dict.fromkeys(known[hook] for hook in hooks if hook in known)
    if not kinds:
        raise PluginError(
            f"{refusal} it has no function marked with @rc.hookimpl. "
            f"Write one of {', '.join(known)}."
        )
    plugins = [Plugin(kind, name, name, registered=module) for kind in kinds]
    for plugin in plugins:
        if plugin.kind is EVENT:
            check_observer(plugin)
        else:
            plugin.factories()
    registered[name] = plugins


def _corpus_module(path: Path) -> ModuleType:
    corpora = registry_core.corpora(path)
    module = ModuleType(str(expand_path(path).resolve()))
    vars(module).update(__file__=module.__name__, register_problems=hookimpl(lambda: corpora))
    return module


def unregister(module: object) -> None:
    """Take back a `register`."""
    for name, plugins in list(registered.items()):
        if plugins[0].registered is module:
            del registered[name]
