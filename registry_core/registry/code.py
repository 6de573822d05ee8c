"""Identify the code behind a plugin's class, so that an edit never meets an old dataset."""

import functools
import inspect
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from registry_core.io.checksums import digest_of, sha256_of

_CORE = Path(__file__).resolve().parent.parent
_IMPORT = re.compile(r"(?:from +(\.*)([\w.]*) +)?import[ (]((?<=\()[^)]*| *\([^)]*|(?:\\\n|.)*)")
_MODULE_ENDINGS = (".py", "/__init__.py", *EXTENSION_SUFFIXES)


class Component:
    """Notes when each subclass is defined: a file edited later no longer holds the running code."""

    _defined_at_ns = 0

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._defined_at_ns = time.time_ns()


@functools.cache
def core_digest() -> str:
    return files_digest(_package_files(_CORE))


@functools.cache
def code_digest(cls: type) -> str | None:
    """A digest of the source of `cls`, or None if the source may not say what the class does.

    So it is for a class from a script or a notebook, which can read any global, and for one made
    in a function. The first answer stands: running code does not change when its file does.
    """
    if any(c.__module__ == "__main__" or "<locals>" in c.__qualname__ for c in cls.__mro__):
        return None
    files = code_files(cls)
    now = time.time_ns()
    defined = getattr(cls, "_defined_at_ns", now)
    # A time in the future is another machine's clock, not an edit.
    if not all(
        f.is_file() and (is_installed(f) or not defined < f.stat().st_mtime_ns <= now)
        for f in files
    ):
        return None
    return files_digest(files)


@functools.cache
def code_files(cls: type) -> tuple[Path, ...]:
    """The modules that define `cls` and its bases, with the helpers that those import."""
    origins = []
    for ancestor in cls.__mro__:
        package = ancestor.__module__.partition(".")[0]
        if package != "registry_core" and package not in sys.stdlib_module_names:
            module = getattr(sys.modules.get(ancestor.__module__), "__file__", None)
            # The methods' own files too, since code that is run by `exec` may claim any module.
            methods = [
                m for n, m in vars(ancestor).items() if inspect.isfunction(m) and n[:2] != "__"
            ]
            origins += [module or "", *(inspect.unwrap(m).__code__.co_filename for m in methods)]
    return source_files(Path(origin).resolve() for origin in dict.fromkeys(origins))


def source_files(modules: Iterable[Path]) -> tuple[Path, ...]:
    """Each module, or its subpackage, and what these import from their package or beside it."""
    files = [
        f for m in modules for f in (_package_files(m.parent) if m.stem == "__init__" else [m])
    ]
    for file in files:  # The list grows as helpers are met.
        if file.suffix == ".py" and file.is_file():
            files += [each for each in dict.fromkeys(_helpers(file)) if each not in files]
    return tuple(dict.fromkeys(files))


def files_digest(files: Iterable[Path]) -> str:
    return digest_of([sha256_of(file) for file in files])[:16]


def is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def is_shipped(thing: type | str) -> bool:
    """Whether a class, or the module of this name, is part of registry-core."""
    module = thing if isinstance(thing, str) else thing.__module__
    return module.partition(".")[0] in ("registry_core", "registry_plugins")


def _helpers(file: Path) -> Iterator[Path]:
    top = file
    while (top.parent / "__init__.py").is_file() and top.parent != top:
        top = top.parent
    for dots, name in _imports(file):
        # The neighbours of an installed package are other people's packages.
        is_near = dots or name.partition(".")[0] == top.name or not is_installed(file)
        if is_near and dots <= len(file.parents) and (dots or name.partition(".")[0] != _CORE.name):
            stem = (file.parents[dots - 1] if dots else top.parent).joinpath(*name.split("."))
            found = filter(os.path.isfile, (f"{stem}{ending}" for ending in _MODULE_ENDINGS))
            yield from map(Path, found)


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """The leading dots and the name of all that `file` may import."""
    # Parsing the files would make a short run 15% longer.
    for dots, module, names in _IMPORT.findall(file.read_text("utf-8", "replace")):
        if dots or module:
            yield len(dots), module
        yield from ((len(dots), f"{module}.{n}".strip(".")) for n in re.findall(r"[\w.]+", names))


def _package_files(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and entry.name.isidentifier():
            yield from _package_files(entry)
        elif entry.suffix in (".py", ".so", ".pyd") and entry.is_file():
            yield entry
