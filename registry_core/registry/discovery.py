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

from registry_core.errors import NotFoundError, PluginError, explain
from registry_core.io.paths import expand_path
from registry_core.registry.kinds import Kind
from registry_core.registry.plugins import Plugin

_DISABLE = "REGISTRY_CORE_DISABLE"
# What `register` was given, by the module's name.
registered: dict[str, list[Plugin]] = {}


def plugins_of(kind: Kind) -> list[Plugin]:
    """The installed and the registered plugins of a kind, less those that are disabled."""
    # A folder's time changes when a package is installed into it.
    folders = tuple((folder, _changed(folder)) for folder in sys.path)
    every = [*_installed(folders, kind), *(p for each in registered.values() for p in each)]
    return [p for p in every if p.kind.name == kind.name and not disabled(p, p.name)]


def disabled(plugin: Plugin, name: str) -> bool:
    """Whether REGISTRY_CORE_DISABLE, a list of `dist` or `dist:name`, rules this name out."""
    for rule in os.environ.get(_DISABLE, "").replace(",", " ").split():
        distribution, _, only = rule.partition(":")
        if only in ("", name) and _normal(distribution) == _normal(plugin.distribution):
            return True
    return False


def registered_modules() -> list[object]:
    return [plugins[0].registered for plugins in registered.values()]


def import_file(path: Path, role: str) -> ModuleType:
    """Run a Python file as a module. `role` is what messages call it."""
    path = expand_path(path).resolve()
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


# Each plugin remembers what its hook gave. Without this cache, a short run takes 7% longer.
@functools.lru_cache(maxsize=64)
def _installed(folders: tuple[tuple[str, int], ...], kind: Kind) -> list[Plugin]:
    # As with imports, the first folder that has a package wins.
    packages = {_normal(each[0]): each for folder in folders[::-1] for each in _packages_in(folder)}
    plugins = [
        Plugin(kind, point.name, distribution, version, point)
        for distribution, version, points in packages.values()
        for point in points
        if point.group == kind.group
    ]
    return sorted(plugins, key=lambda plugin: plugin.name)


@functools.lru_cache(maxsize=256)  # Without it, a short run takes 12% longer.
def _packages_in(folder: tuple[str, int]) -> list[tuple[str, str, metadata.EntryPoints]]:
    """The name, version and entry points of each package that has plugins."""
    found = []
    for package in metadata.distributions(path=[folder[0]]):
        if "registry_core." in (package.read_text("entry_points.txt") or ""):  # Parsing is slow.
            fields = package.metadata
            found.append((fields["Name"], fields["Version"], package.entry_points))
    return found


def _changed(folder: str) -> int:
    try:
        return os.stat(folder or ".").st_mtime_ns  # noqa: PTH116  A Path takes five times as long.
    except OSError:
        return 0


def _normal(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()
