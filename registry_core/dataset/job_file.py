"""Send a job to workers once, as a temporary file that each of them loads and keeps."""

import contextlib
import hashlib
import importlib
import pickle
import secrets
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

import attrs

from registry_core.dataset.manifest import Shard
from registry_core.dataset.shards import Job, Task
from registry_core.errors import DataError, PluginError
from registry_core.registry.code import code_digest, code_files, core_digest, is_installed
from registry_core.registry.discovery import registered_modules

_loading = threading.Lock()
_loaded: dict[str, tuple[Job, Sequence[Task]]] = {}


@attrs.frozen
class JobFile:
    """Names the file. This and a task's number are all that travels with each task."""

    path: Path
    sha256: str
    core_code: str

    def run(self, number: int) -> Shard:
        with _loading:
            if self.sha256 not in _loaded:
                _loaded.clear()
                _loaded[self.sha256] = self._load()
            job, tasks = _loaded[self.sha256]
        return job.run(tasks[number])

    def _load(self) -> tuple[Job, Sequence[Task]]:
        worker = f"A worker on {socket.gethostname()}"
        if core_digest() != self.core_code:
            raise PluginError(f"{worker} has another version of registry-core. Install the same.")
        if not self.path.is_file():
            raise cannot_see(self.path)
        data = self.path.read_bytes()
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise DataError(f"The job file {self.path} was changed after it was written.")
        imported, sizes, payload = pickle.loads(data)
        for title, module, name, digest in imported:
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
            job_and_tasks: tuple[Job, Sequence[Task]] = pickle.loads(payload)
        except Exception as error:
            raise PluginError(f"{worker} cannot load the plugins: {error!r}") from error
        return job_and_tasks


def cannot_see(path: Path) -> DataError:
    return DataError(
        f"A worker on {socket.gethostname()} cannot see {path}, or sees another file there. "
        "The text, the cache and the output must have the same paths on every machine, and must "
        "not be changed during the run."
    )


@contextlib.contextmanager
def job_file(job: Job, tasks: Sequence[Task], sizes: dict[Path, int]) -> Iterator[JobFile]:
    """Write `job` into its workspace for the length of the block. `sizes` are of its sources."""
    imported, by_value = [], []
    for kind in ("problem", "encoder"):
        cls, component = type(getattr(job, kind)), getattr(job.recipe, kind)
        if component.distribution and component.code and "." not in cls.__qualname__:
            title = f"{kind} plugin {component.name!r} ({component.distribution})"
            imported.append((title, cls.__module__, cls.__name__, component.code))
        else:
            by_value += _own_modules(cls)
    data = pickle.dumps((imported, sizes, _pickled(job, tasks, by_value)))
    path = job.workspace.scratch / f"job-{secrets.token_hex(8)}.partial"
    try:
        path.write_bytes(data)
        yield JobFile(path, hashlib.sha256(data).hexdigest(), core_digest())
    finally:
        path.unlink(missing_ok=True)


def _own_modules(cls: type) -> list[ModuleType]:
    """The modules behind `cls` that a worker may be unable to import."""
    files = {file for file in code_files(cls) if not is_installed(file)}
    names, registered = {file.name for file in files}, registered_modules()
    modules = []
    for name, module in list(sys.modules.items()):
        if not isinstance(module, ModuleType) or module.__name__ != name:
            continue
        file = Path(vars(module).get("__file__") or "")
        is_own = file.name in names and file.resolve() in files
        if (is_own or name == cls.__module__ or module in registered) and not (
            is_installed(file) or name.partition(".")[0] in ("registry_core", "registry_plugins")
        ):
            modules.append(module)
    return modules


def _pickled(job: Job, tasks: Sequence[Task], by_value: list[ModuleType]) -> bytes:
    import cloudpickle

    already = cloudpickle.list_registry_pickle_by_value()
    added = {module for module in by_value if module.__name__ not in already}
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        payload: bytes = cloudpickle.dumps((job, tasks))
    except Exception as error:
        raise PluginError(
            f"The problem {job.recipe.problem.name!r} and the encoder {job.recipe.encoder.name!r} "
            f"cannot be sent to workers: {error}. Open files and make locks inside methods, "
            "or use one worker."
        ) from error
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
    return payload
