"""A dataset at a URL, whose files are copied into the cache as they are first needed."""

import hashlib
from pathlib import Path

from registry_core.errors import DataError
from registry_core.io.cache import cached, dataset_folder
from registry_core.io.outputs import DATASET_MARK
from registry_core.io.sources import Source
from registry_core.store.manifest_file import MANIFEST, parse_manifest
from registry_core.store.shard_records import File


class RemoteFolder:
    """`path` is its copy in the cache. Each version of a dataset has a copy of its own."""

    def __init__(self, source: Source) -> None:
        with (source / MANIFEST).open() as file:
            data = file.read()
        self.source, self.manifest = source, parse_manifest(data, source / MANIFEST)
        name = f"copy-of-{self.manifest.recipe.problem.name[:80]}"
        self.path = dataset_folder(name, hashlib.sha256(data).hexdigest())
        cached(self.path, DATASET_MARK, Path.mkdir)
        cached(self.path, MANIFEST, lambda new: new.write_bytes(data))

    def __str__(self) -> str:
        return str(self.source)

    def fetch(self, file: File) -> Path:
        """The file's copy, which appears only once it has been checked."""
        return cached(self.path, file.path, lambda new: _download(self.source, file, new))

    def adopt(self, folder: Path, files: set[File]) -> None:
        """Move `files`, which lie in `folder`, into the copy, so that they need no fetching."""
        for file in files.intersection(self.manifest.files()):
            (self.path / file.path).parent.mkdir(parents=True, exist_ok=True)
            (folder / file.path).replace(self.path / file.path)


def _download(folder: Source, expected: File, copy: Path) -> None:
    remote, digest = folder / expected.path, hashlib.sha256()
    with remote.open() as source, copy.open("wb") as target:
        while target.tell() <= expected.size and (chunk := source.read(2**20)):
            digest.update(chunk)
            target.write(chunk)
    if digest.hexdigest() != expected.sha256:
        raise DataError(
            f"{remote} is damaged: its SHA-256 is not the one in the manifest. "
            "Prepare it again with --force."
        )
