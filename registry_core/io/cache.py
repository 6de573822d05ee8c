"""The cache folder, which holds downloads, unpacked archives and datasets that have no `out`."""

import contextlib
import contextvars
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from registry_core.errors import os_errors
from registry_core.io.atomic import publish

log = logging.getLogger(__name__)

# Not an argument, since it must pass through `Problem.files`, which plugins write.
_suspended = contextvars.ContextVar("downloads_suspended", default=False)


def offline() -> bool:
    """Whether downloads are forbidden, as by REGISTRY_CORE_OFFLINE=1."""
    setting = os.environ.get("REGISTRY_CORE_OFFLINE", "").lower()
    return _suspended.get() or setting not in ("", "0", "false", "no")


@contextlib.contextmanager
def downloads_suspended() -> Iterator[None]:
    token = _suspended.set(True)
    try:
        yield
    finally:
        _suspended.reset(token)


def cache_folder() -> Path:
    chosen = os.environ.get("REGISTRY_CORE_CACHE")
    if chosen:
        return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 (It never raises.)
    import platformdirs

    return platformdirs.user_cache_path("registry-core")


def dataset_folder(name: str, digest: str) -> Path:
    """Where the cache keeps the dataset with this digest."""
    plain_name = re.sub(r"[^\w.-]", "-", name)
    return cache_folder() / "datasets" / f"{plain_name}-{digest[:16]}"


@contextlib.contextmanager
def locked(lock_file: Path, guarded: Path) -> Iterator[None]:
    """Take turns with other processes at `guarded`. The lock ends with its process."""
    import filelock

    lock = filelock.FileLock(lock_file)
    try:
        held = lock.acquire(timeout=0)
    except filelock.Timeout:
        log.info("Waiting for another process that is working on %s", guarded)
        held = lock.acquire()
    with held:
        yield


@contextlib.contextmanager
def working_on(entry: Path) -> Iterator[None]:
    """Hold the lock of one entry of the cache, and explain a failure to write there."""
    advice = "Free some space there, or set REGISTRY_CORE_CACHE to another folder."
    with os_errors(f"write {entry}", advice):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with locked(entry.with_name(f".{entry.name}.lock"), entry):
            yield


def cached(
    entry: Path,
    name: str,
    make: Callable[[Path], object],
    is_ready: Callable[[Path], bool] = Path.exists,
) -> Path:
    """The file or folder `name` of an entry. `make` writes it once, and it appears whole."""
    path, scratch = entry / name, entry / ".partial"
    if is_ready(path):
        return path
    with working_on(entry):
        if not is_ready(path):  # Another process may have made it while this one waited.
            path.parent.mkdir(parents=True, exist_ok=True)
            if scratch.exists():  # A killed process left it.
                shutil.rmtree(scratch)
            scratch.mkdir()
            try:
                make(scratch / path.name)
                publish({scratch / path.name: path})
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return path
