"""Keep track of what a run writes into its output folder, so that it removes nothing else.

Before a file takes its place in a dataset, a receipt that lists it goes to a scratch folder in
`.registry-core/`. Receipts mark work as finished for a run that resumes, and they are
the only licence to delete: a file goes if a receipt lists it and the manifest does not.
"""

import contextlib
import json
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import attrs
import msgspec

from registry_core.errors import Error
from registry_core.io.atomic import atomic_write, flush
from registry_core.io.cache import locked
from registry_core.io.checksums import digest_of, sha256_of
from registry_core.io.outputs import DATASET_MARK
from registry_core.io.paths import leads_outside
from registry_core.rows.workplace import writing_in
from registry_core.store.checks import find_faults
from registry_core.store.manifest import Manifest
from registry_core.store.manifest_file import MANIFEST, to_json
from registry_core.store.shard_records import File

T = TypeVar("T")


@attrs.frozen
class _Receipt:
    files: list[File]
    record: Any = None


@attrs.frozen
class Workspace:
    """The unfinished work on the subfolder `name` of the output folder `out`.

    A later run resumes it only if it has the same `stamp`, which stands for the files it reads.
    """

    out: Path
    name: str
    stamp: str = ""

    @property
    def scratch(self) -> Path:
        return self.out / DATASET_MARK / digest_of([self.name, self.stamp])[:32]

    def begin(self, held: Manifest | None = None) -> None:
        """Discard all other unfinished work, but no file of the dataset that is `held`."""
        tidy(self.out, keep=held, spare=self.scratch)
        self.scratch.mkdir(parents=True, exist_ok=True)
        for partial in self.scratch.glob("*.partial"):
            if partial.is_dir():
                shutil.rmtree(partial)
            else:
                partial.unlink(missing_ok=True)

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """A temporary folder that stands for the dataset's subfolder until files are delivered."""
        folder = self.scratch / f"{secrets.token_hex(8)}.partial"
        with writing_in(self.out):
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def path(self, file: File) -> Path:
        return self.out / file.path

    def file(self, path: Path) -> File:
        """The record of a file in a draft."""
        place = "/".join([self.name, *path.relative_to(self.scratch).parts[1:]])
        return File(place, path.stat().st_size, sha256_of(path))

    def deliver(
        self, name: str, record: object, files: Sequence[File] = (), drafts: Sequence[Path] = ()
    ) -> None:
        """Move `drafts` to those places of `files` that lack them, and note `record` as `name`."""
        receipt = self._note(name, _Receipt(list(files), record))
        for file in find_faults(self.out, files, read=True):
            target = self.path(file)
            target.parent.mkdir(parents=True, exist_ok=True)
            finished = drafts[files.index(file)]
            if file.subfolder != self.name:  # It is a repair: the manifest lists it already.
                flush(finished)
            finished.replace(target)
        receipt.replace(receipt.with_suffix(".done"))

    def claims(self, name: str) -> bool:
        """Whether an earlier run says that it delivered this work."""
        return (self.scratch / f"{name}.done").exists()

    def delivered(self, name: str, cls: type[T]) -> T | None:
        """The record of work that an earlier run delivered, if its files are still sound."""
        receipt = _read(self.scratch / f"{name}.done")
        if receipt.record is None or find_faults(self.out, receipt.files, read=True):
            return None
        return msgspec.convert(receipt.record, cls)

    def publish(self, manifest: Manifest, replaced: Manifest | None) -> Manifest:
        """Make the dataset appear, and then remove the one that it replaces."""
        # Files need no flush before this: a run that resumes checks them by their hashes.
        before = set(replaced.files()) if replaced else set()
        # Where a flush takes 10 ms, threads make a `prepare` of 100 MB take 0.9 s for 1.7.
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(flush, map(self.path, set(manifest.files()) - before)))
        self._note("replaced", _Receipt(list(before)))
        with atomic_write(self.out / MANIFEST, scratch=self.scratch) as temporary:
            temporary.write_bytes(to_json(manifest))
        tidy(self.out, keep=manifest)
        return manifest

    def _note(self, name: str, receipt: _Receipt) -> Path:
        path = self.scratch / f"{name}.receipt"
        path.write_bytes(to_json(receipt))
        return path


@contextlib.contextmanager
def lock(out: Path) -> Iterator[None]:
    """Be the only process that changes `out`, and explain a failure to write there."""
    with writing_in(out):
        (out / DATASET_MARK).mkdir(parents=True, exist_ok=True)
        with locked(out / DATASET_MARK / "lock", out):
            yield


def unfinished(out: Path) -> list[Path]:
    """The scratch folders that runs have left in `out`."""
    found = (out / DATASET_MARK).glob("[0-9a-f]" * 32)
    return [path for path in found if path.is_dir() and not leads_outside(path, out)]


def tidy(out: Path, keep: Manifest | None, spare: Path | None = None) -> None:
    """Discard all unfinished work but that in the scratch folder `spare`."""
    kept = {file.path for file in keep.files()} if keep else set()
    for scratch in set(unfinished(out)) - {spare}:
        receipts = map(_read, [*scratch.glob("*.receipt"), *scratch.glob("*.done")])
        remove(out, (f for receipt in receipts for f in receipt.files if f.path not in kept))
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


def _read(path: Path) -> _Receipt:
    """One that is missing or was cut short is empty."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), _Receipt)
    except (OSError, ValueError, msgspec.ValidationError, Error):
        return _Receipt([])
