"""Send a function to workers once, as a temporary file that each loads and keeps."""

import contextlib
import hashlib
import importlib
import pickle
import secrets
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from registry_core.errors import DataError, PluginError
from registry_core.registry.code import code_digest, core_digest
from registry_core.registry.components import entry_of
from registry_core.registry.pickling import pickled

_Job = Callable[[Any], Any]

_loading = threading.Lock()
_loaded: dict[Path, _Job] = {}
# For threads of the process that wrote the file: loading it there would rewrite the user's classes.
_written_here: dict[Path, _Job] = {}


class JobFile(NamedTuple):
    """Names the file. This and the function's argument are all that travels with each task."""

    path: Path
    sha256: str
    core_code: str

    def run(self, argument: Any) -> Any:
        # For every task: the file is also gone once its run has ended.
        if not self.path.is_file():
            raise cannot_see(self.path)
        with _loading:
            if not (job := _written_here.get(self.path) or _loaded.get(self.path)):
                _loaded.clear()
                job = _loaded[self.path] = self._load()
        return job(argument)

    def _load(self) -> _Job:
        worker = f"A worker on {socket.gethostname()}"
        if core_digest() != self.core_code:
            raise PluginError(f"{worker} has another version of registry-core. Install the same.")
        data = self.path.read_bytes()
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise DataError(f"The job file {self.path} was changed after it was written.")
        installed, sizes, payload = pickle.loads(data)
        for title, module, name, digest in installed:
            try:
                found = code_digest(getattr(importlib.import_module(module), name))
            except Exception as error:
                raise PluginError(f"{worker} cannot import the {title}: {error}") from error
            if found != digest:
                raise PluginError(f"{worker} has another version of the {title}. Install the same.")
        for path, size in sizes.items():
            if not path.is_file() or path.stat().st_size != size:
                raise cannot_see(path)
        try:
            job: _Job = pickle.loads(payload)
        except Exception as error:
            raise PluginError(
                f"{worker} cannot load the plugins ({error!r}). Try one worker."
            ) from error
        return job


@contextlib.contextmanager
def job_file(
    folder: Path, components: Sequence[object], sizes: dict[Path, int], function: _Job
) -> Iterator[JobFile]:
    """A worker that loads it checks that it has these `components`, and files of these `sizes`."""
    installed, by_value = [], []
    by_class: dict[type, object] = {type(each): each for each in components}
    for cls, component in by_class.items():
        entry, digest = entry_of(component), code_digest(cls)
        if entry and entry.plugin.entry_point and digest and "." not in cls.__qualname__:
            plugin = entry.plugin
            title = f"{plugin.kind.label} plugin {entry.name!r} ({plugin.distribution})"
            installed.append((title, cls.__module__, cls.__name__, digest))
        else:
            by_value.append(cls)
    try:
        data = pickle.dumps((installed, sizes, pickled(function, by_value)))
    except Exception as error:
        raise PluginError(
            f"The plugins cannot be sent to workers: {error}. Open files and make locks "
            "inside methods, or use one worker."
        ) from error
    path = folder / f"job-{secrets.token_hex(8)}.partial"
    _written_here[path] = function
    try:
        path.write_bytes(data)
        yield JobFile(path, hashlib.sha256(data).hexdigest(), core_digest())
    finally:
        del _written_here[path]
        path.unlink(missing_ok=True)


def cannot_see(path: Path) -> DataError:
    return DataError(
        f"A worker on {socket.gethostname()} cannot see {path}, or sees another file there. "
        "The text, the cache and the output must have the same paths on every machine, and must "
        "not be changed during the run."
    )
