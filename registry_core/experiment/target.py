"""Find, identify and import the function that `run.target` names."""

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from registry_core.errors import ConfigError, Error, explain, quote, suggest
from registry_core.io.checksums import digest_of, sha256_of
from registry_core.registry.code import source_files
from registry_core.registry.discovery import import_file
from registry_core.registry.settings import ConfigText
from registry_core.registry.values import convert

# What each source file of a target held when this process last looked.
_seen: dict[Path, str] = {}


class Target:
    """A function in a file, or in a module that can be imported."""

    def __init__(self, text: str) -> None:
        where, _, self._function_name = text.rpartition(":")
        is_file = where.endswith(".py")
        if not self._function_name.isidentifier() or not (is_file or all(where.split("."))):
            raise ConfigError(
                'run.target must look like "train.py:main" or "package.module:main", '
                f"not {quote(text)}."
            )
        self._where = _file(where, getattr(text, "folder", Path())) if is_file else where
        self.name = f"{self._where}:{self._function_name}"

    @functools.cached_property
    def files(self) -> list[Path]:
        """Its module, and the helpers which that imports from beside it."""
        origin = self._where if isinstance(self._where, Path) else self._origin(self._where)
        return list(filter(Path.is_file, source_files([Path(origin).resolve()] if origin else [])))

    @functools.cached_property
    def code(self) -> str:
        digests = {file: sha256_of(file) for file in self.files}
        # In a notebook, what was imported before an edit must not run under the new digest.
        if any(_seen.get(file, digest) != digest for file, digest in digests.items()):
            for name, module in list(sys.modules.items()):
                file = getattr(module, "__dict__", {}).get("__file__")
                if name != "__main__" and file and Path(file).resolve() in digests:
                    del sys.modules[name]
        _seen.update(digests)
        return digest_of(list(digests.values()))

    @functools.cached_property
    def function(self) -> Callable[[Any], object]:
        self.code  # noqa: B018 - taken now, since the file may be edited while data is prepared.
        where, name = self._where, self._function_name
        with self._importing():
            if isinstance(where, Path):
                module = import_file(where, "target")
            else:
                module = importlib.import_module(where)
        function: Callable[[Any], object] | None = getattr(module, name, None)
        if not callable(function):
            known = [key for key, value in vars(module).items() if callable(value)]
            raise ConfigError(
                f"run.target: {where} has no function {quote(name)}. {suggest(name, known)}"
            )
        return function

    def _origin(self, module: str) -> str | None:
        if module.partition(".")[0] in sys.stdlib_module_names:
            return None
        if module in sys.modules:
            return getattr(sys.modules[module], "__file__", None)
        with self._importing():
            spec = importlib.util.find_spec(module)
        return spec.origin if spec and spec.has_location else None

    @contextlib.contextmanager
    def _importing(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:
            cause = error if isinstance(error, ImportError) else explain(error)
            raise ConfigError(f"run.target: cannot import {self._where}: {cause}") from error


def _file(text: str, folder: Path) -> Path:
    file: Path = convert(ConfigText.at(folder, text), Path, "run.target")
    if not os.path.isfile(file):  # noqa: PTH113 - Path's raises for a very long name.
        raise ConfigError(f"run.target: {file} does not exist.")
    return file.resolve()
