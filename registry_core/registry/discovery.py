"""Know which plugins there are, without importing any."""

import functools
import hashlib
import importlib.util
import os
import re
import sys
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from registry_core.errors import NotFoundError, PluginError, explain
from registry_core.registry.hooks import KINDS, Kind
from registry_core.registry.plugins import Plugin, kinds_hooked

_registered: dict[str, list[Plugin]] = {}


def plugins_of(kind: Kind[Any]) -> list[Plugin]:
    """The installed and the registered plugins of a kind, less those that are disabled."""
    # A folder's time changes when a package is installed into it.
    folders = tuple((folder, _changed(folder)) for folder in sys.path)
    every = [*_installed(folders), *(plugin for each in _registered.values() for plugin in each)]
    return [plugin for plugin in every if plugin.kind is kind and not disabled(plugin, plugin.name)]


def disabled(plugin: Plugin, name: str) -> bool:
    """Whether REGISTRY_CORE_DISABLE, a list of `dist` or `dist:name`, rules this name out."""
    for rule in os.environ.get("REGISTRY_CORE_DISABLE", "").replace(",", " ").split():
        distribution, _, only = rule.partition(":")
        if only in ("", name) and _normal(distribution) == _normal(plugin.distribution):
            return True
    return False


def register(module: object) -> None:
    """Add a plugin that is not installed: a module, the path of one, or any object with hooks.

    Registering a module again, as when a notebook cell is rerun, replaces what it gave before.
    """
    if isinstance(module, str | os.PathLike):
        module = import_file(Path(module), "plugin")
    name = getattr(module, "__name__", None) or f"{type(module).__name__}-{id(module):x}"
    origin = getattr(module, "__file__", None) or name
    try:
        kinds = kinds_hooked(module)
        if not kinds:
            hooks = ", ".join(kind.hook for kind in KINDS)
            raise PluginError(f"it has no function marked with @rc.hookimpl. Write one of {hooks}.")
    except PluginError as error:
        raise PluginError(f"The plugin {origin} cannot be loaded: {error}") from error
    plugins = [Plugin(kind, name, registered=module) for kind in kinds]
    for plugin in plugins:
        plugin.factories()
    _registered[name] = plugins


def unregister(module: object) -> None:
    """Take back a `register`."""
    for name, plugins in list(_registered.items()):
        if plugins[0].registered is module:
            del _registered[name]


def registered_modules() -> list[object]:
    return [plugins[0].registered for plugins in _registered.values()]


def import_file(path: Path, role: str) -> ModuleType:
    """Run a Python file as a module. `role` is what messages call it."""
    path = path.expanduser().resolve()
    if not path.is_file():
        raise NotFoundError(f"The {role} file {path} does not exist.")
    name = re.sub(r"\W", "_", path.stem)
    taken = sys.modules.get(name) or importlib.util.find_spec(name)
    if taken and str(path) not in (getattr(taken, "__file__", 0), getattr(taken, "origin", 0)):
        # A file called json.py must not stand in for the real one.
        name += "_" + hashlib.sha256(os.fsencode(path)).hexdigest()[:8]
    # As for a script, modules beside the file can be imported.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        # Not through the import system, whose cached bytecode can outlive a quick edit.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise PluginError(f"The {role} {path} cannot be loaded: {explain(error)}") from error
    return module


@functools.lru_cache(maxsize=1)
def _installed(_folders: object) -> list[Plugin]:
    entry_points = metadata.entry_points()
    return [
        Plugin(kind, entry_point.value.partition(":")[0].strip(), entry_point)
        for kind in KINDS
        for entry_point in sorted(entry_points.select(group=kind.group), key=lambda e: e.name)
    ]


def _changed(folder: str) -> int:
    try:
        return Path(folder).stat().st_mtime_ns
    except OSError:
        return 0


def _normal(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()
