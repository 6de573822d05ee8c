"""Make a file, or several, appear whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from registry_core.errors import DataError

# Its first bytes are valid in no format, text included.
PLACEHOLDER = b"\xff\0registry-core was stopped while it wrote these files. Run it again.\n"


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str], *, scratch: Path | None = None) -> Iterator[Path]:
    """Give a temporary path to write to, which replaces `path` if no error occurs.

    A file that is replaced keeps its permissions. The temporary path lies in a hidden folder
    beside `path`, or within `scratch`, which must be on the same file system.
    """
    target = Path(path)
    with staging_folder(scratch or target.parent) as folder:
        yield folder / target.name
        publish({folder / target.name: target})


@contextlib.contextmanager
def write_together(*paths: str | os.PathLike[str]) -> Iterator[list[Path]]:
    """As `rc.atomic_write`, for files that make sense only together.

    After a kill, a reader finds all the old files, all the new ones, or one that it refuses.
    """
    with contextlib.ExitStack() as stack:
        targets = map(Path, paths)
        moves = {stack.enter_context(staging_folder(to.parent)) / to.name: to for to in targets}
        yield list(moves)
        publish(moves)


@contextlib.contextmanager
def staging_folder(parent: Path, exporter: str | None = None) -> Iterator[Path]:
    """An empty folder, hidden in `parent`, that is removed afterwards.

    It is locked while in use, so those left by killed processes can be told apart and removed.
    An `exporter` may have only one in `parent` at a time.
    """
    import filelock

    prefix = f".registry-core-{exporter}-" if exporter else ".registry-core-"
    own = parent / f"{prefix}{os.urandom(8).hex()}.partial"
    own.mkdir()
    try:
        with filelock.FileLock(own / "lock"):
            # `new` is made under the lock, so a folder that has it and is not locked is dead.
            for other in [new.parent for new in parent.glob(".registry-core-*.partial/new")]:
                try:
                    with filelock.FileLock(other / "lock", timeout=0):
                        pass
                    shutil.rmtree(other, ignore_errors=True)
                except OSError as error:  # It is in use, gone already or another user's.
                    is_in_use = type(error) is filelock.Timeout
                    if exporter and is_in_use and other.name.startswith(prefix):
                        message = f"Another export is writing to {parent}. Let it finish."
                        raise DataError(message) from None
            (own / "new").mkdir()
            yield own / "new"
    finally:
        shutil.rmtree(own, ignore_errors=True)


def publish(moves: Mapping[Path, Path]) -> None:
    """Move finished files to their targets. After an error, the targets are as they were.

    Only one name can change at a time, and a reader would take old files and new for one set. So
    of several, each first gets a placeholder that no reader accepts.
    """
    # A folder, which an embedding format may write, is moved in only where it replaces nothing.
    files = {new: target for new, target in moves.items() if not new.is_dir()}
    for new, target in files.items():
        _make_ready(new, target)
    with contextlib.ExitStack() as undo:
        for new, target in files.items():
            if len(moves) > 1 and not target.is_dir():
                old, placeholder = (new.with_name(f".{os.urandom(8).hex()}") for _ in range(2))
                placeholder.write_bytes(PLACEHOLDER)
                _make_ready(placeholder, target)
                if target.exists():
                    undo.callback(_put_back, old, target)
                    target.replace(old)
                else:
                    undo.callback(target.unlink, missing_ok=True)
                placeholder.replace(target)
        for new, target in moves.items():
            new.replace(target)
        undo.pop_all()


def _make_ready(new: Path, target: Path) -> None:
    flush(new)  # Or a power cut could leave the name without the contents.
    # There may be no target yet, and some file systems have no permissions to set.
    with contextlib.suppress(OSError):
        shutil.copymode(target, new)


def _put_back(old: Path, target: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        old.replace(target)


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
