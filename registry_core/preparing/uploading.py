"""Prepare a dataset at a URL: in the cache first, and then uploaded, with its manifest last."""

import logging
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from registry_core.errors import ConfigError, DataError
from registry_core.io.cache import dataset_folder, working_on
from registry_core.io.checksums import digest_of
from registry_core.io.outputs import DATASET_MARK
from registry_core.io.remote import Store, remote
from registry_core.io.sources import Source
from registry_core.preparing.changes import changes_since
from registry_core.preparing.decide import StaleError, bring_up_to_date
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.workers import Workers
from registry_core.store.manifest import Manifest
from registry_core.store.manifest_file import MANIFEST
from registry_core.store.remote import RemoteFolder
from registry_core.store.shard_records import File

log = logging.getLogger(__name__)

_THREADS = 8


def prepare_at(
    target: Source, inputs: Inputs, workers: Workers, *, force: bool, update: bool
) -> RemoteFolder:
    """As `bring_up_to_date`. Until the manifest is up, readers find the old dataset or none."""
    _store(target)
    old = RemoteFolder(target) if (target / MANIFEST).is_file() else None
    changes = old and changes_since(old.manifest, inputs)
    if old and not (force or any(changes or ())) and {*inputs.splits} <= {*old.manifest.splits}:
        log.info("Reusing the dataset at %s", target)
        return old
    # Named by all that decides its contents, so that a rerun finds it and nothing else does.
    place = [str(target), target.storage_options.get("endpoint_url"), old and old.path.name]
    work = dataset_folder("upload", digest_of([place, inputs.fingerprint, update]))
    with working_on(work):
        is_resumed = (journal := work / DATASET_MARK / "uploaded").exists()
        journal.parent.mkdir(parents=True, exist_ok=True)
        if old and changes and not (work / MANIFEST).exists():
            is_kept = not changes.settings and (update or not changes.files)
            _copy(old, old.manifest.files() if is_kept else (), work, force)
        anew = force and not is_resumed
        try:
            new = bring_up_to_date(
                work, inputs, workers, force=anew, update=update, may_replace=anew
            )
        except StaleError as error:
            shutil.rmtree(work)
            raise StaleError(error.args[0].replace(str(work), str(target))) from None
        _upload(work, new, target, journal, old.manifest.files() if old and not force else ())
        for path in {file.path for file in old.manifest.files()} if old else ():
            if not (work / path).exists():
                store = _store(target / path)
                store.retrying(store.remove)
        uploaded = RemoteFolder(target)
        uploaded.adopt(work, set(new.files()))
        shutil.rmtree(work)
    return uploaded


def _copy(old: RemoteFolder, files: Iterable[File], work: Path, force: bool) -> None:
    for file in files:
        (work / file.path).parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(old.fetch(file), work / file.path)
        except DataError:
            if not force:  # With it, a damaged file is made again.
                raise
    shutil.copyfile(old.path / MANIFEST, work / MANIFEST)


def _upload(work: Path, new: Manifest, target: Source, journal: Path, kept: Iterable[File]) -> None:
    """Send the files that are neither `kept` nor in the `journal` of a killed run."""

    def line(file: File) -> str:
        return f"{file.sha256} {file.path}\n"

    def send(file: File) -> None:
        _put(work / file.path, target / file.path)
        with journal.open("a", encoding="utf-8") as sent:
            sent.write(line(file))

    journal.touch()
    done = {*journal.read_text("utf-8").splitlines(keepends=True), *map(line, kept)}
    store = _store(target)
    present = store.retrying(store.listing, None) if done else {}
    files = [file for file in new.files() if line(file) not in done or file.path not in present]
    log.info("Uploading %s files to %s", f"{len(files):,}", target)
    with ThreadPoolExecutor(_THREADS) as threads:
        list(threads.map(send, files))
    _put(work / MANIFEST, target / MANIFEST)


def _put(file: Path, place: Source) -> None:
    store = _store(place)
    store.retrying(store.put, file)


def _store(place: Source) -> Store:
    if not isinstance(store := remote(place.location, place.storage_options), Store):
        raise ConfigError(
            f"Cannot write to {place} over HTTP. Give a URL such as s3://BUCKET/NAME."
        )
    return store
