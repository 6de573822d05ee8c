"""Keep track of what a run writes into its output folder, so that it removes nothing else.

Before a file takes its place in a dataset, a receipt that lists it goes to
`.registry-core/NAME/`. Receipts mark work as finished for a run that resumes, and they are
the only licence to delete: a file goes if a receipt lists it and the manifest does not.
"""

import contextlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import attrs
import msgspec

from registry_core.errors import DataError, Error
from registry_core.io.atomic import atomic_write, flush
from registry_core.io.cache import locked
from registry_core.io.outputs import DATASET_MARK
from registry_core.io.paths import leads_outside
from registry_core.store.checks import find_faults
from registry_core.store.manifest import MANIFEST, File, Manifest, from_json, to_json

T = TypeVar("T")


@attrs.frozen
class Workspace:
    """The unfinished work on the subfolder `name` of the output folder `out`."""

    out: Path
    name: str

    @property
    def scratch(self) -> Path:
        return self.out / DATASET_MARK / self.name

    @property
    def surveys(self) -> Path:
        return self.scratch / "surveys"

    def deliver(self, name: str, record: object, files: dict[File, Path]) -> None:
        """Move finished files from `scratch` to their places, and note `record` under `name`."""
        (self.scratch / f"{name}.done").unlink(missing_ok=True)
        self._note(f"{name}.receipt", list(files))
        for file, finished in files.items():
            (self.out / file.path).parent.mkdir(parents=True, exist_ok=True)
            if (self.out / file.path).exists():  # The manifest may list it already.
                flush(finished)
            finished.replace(self.out / file.path)
        self._note(f"{name}.done", record)

    def claims(self, name: str) -> bool:
        """Whether an earlier run says that it delivered this work."""
        return (self.scratch / f"{name}.done").exists()

    def delivered(self, name: str, cls: type[T]) -> T | None:
        """The record of work that an earlier run delivered, if its files are still sound."""
        receipt = _read(self.scratch / f"{name}.receipt", list[File])
        sound = receipt is not None and not find_faults(self.out, receipt, read=True)
        return _read(self.scratch / f"{name}.done", cls) if sound else None

    def begin(self, stamp: str) -> None:
        """Start or resume. Work is resumed only if its sources have not been touched since."""
        note = self.scratch / "sources"
        self.scratch.mkdir(parents=True, exist_ok=True)
        if not note.exists() or note.read_text() != stamp:
            for done in self.scratch.glob("*.done"):
                done.unlink()
            shutil.rmtree(self.surveys, ignore_errors=True)
            note.write_text(stamp)
        self.surveys.mkdir(exist_ok=True)
        for partial in self.scratch.glob("*.partial"):
            shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)

    @contextlib.contextmanager
    def flushing(self) -> Iterator[Callable[[Iterable[File]], object]]:
        """Gives files a head start on their way to disk, so that `publish` waits little."""
        thread = ThreadPoolExecutor(1)
        try:
            yield lambda files: [thread.submit(flush, self.out / file.path) for file in files]
        finally:
            thread.shutdown(wait=False, cancel_futures=True)

    def publish(self, manifest: Manifest, replaced: Manifest | None) -> Manifest:
        """Make the dataset appear, and then remove the one that it replaces."""
        # Only now, since `delivered` checks the files of an earlier run whatever ended it.
        before = set(replaced.files()) if replaced else set()
        for file in set(manifest.files()) - before:
            flush(self.out / file.path)
        if replaced:
            self._note(f"replaced {replaced.fingerprint}.receipt", list(before))
        with atomic_write(self.out / MANIFEST, scratch=self.scratch) as temporary:
            temporary.write_bytes(to_json(manifest))
        tidy(self.out, keep=manifest)
        return manifest

    def _note(self, name: str, record: object) -> None:
        # A note that is cut short is not valid JSON, and so counts as absent.
        (self.scratch / name).write_bytes(to_json(record))


@contextlib.contextmanager
def lock(out: Path) -> Iterator[None]:
    """Be the only process that changes `out`, and explain a failure to write there."""
    try:
        (out / DATASET_MARK).mkdir(parents=True, exist_ok=True)
        with locked(out / DATASET_MARK / "lock", out):
            yield
    except OSError as error:
        raise cannot_write(out, error) from error


def cannot_write(out: Path, error: OSError) -> DataError:
    return DataError(
        f"Cannot write to {out}: {error.strerror or error}. Fix that and run again, which keeps "
        "the finished shards, or choose another folder."
    )


def unfinished(out: Path) -> list[Path]:
    """The scratch folders that runs have left in `out`."""
    found = (out / DATASET_MARK).glob("[0-9a-f]" * 32)
    return [path for path in found if path.is_dir() and not leads_outside(path, out)]


def tidy(out: Path, keep: Manifest | None, spare: str = "") -> None:
    """Discard the unfinished work of every subfolder but `spare`."""
    kept = {file.path for file in keep.files()} if keep else set()
    for scratch in unfinished(out):
        if scratch.name != spare:
            receipts = filter(None, (_read(path, list[File]) for path in scratch.glob("*.receipt")))
            remove(out, (f for receipt in receipts for f in receipt if f.path not in kept))
            shutil.rmtree(scratch, ignore_errors=True)


def remove(out: Path, files: Iterable[File]) -> None:
    """Delete files of ours, and the folders that this leaves empty."""
    folders: set[Path] = set()
    for file in files:
        path = Path(file.path)
        if not leads_outside(out / path.parent, out):
            (out / path).unlink(missing_ok=True)
            folders.update(path.parents[:-1])
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):  # Someone else's file is in it.
            (out / folder).rmdir()


def _read(path: Path, cls: type[T]) -> T | None:
    try:
        return from_json(path.read_bytes(), cls)
    except (OSError, ValueError, msgspec.ValidationError, Error):
        return None
