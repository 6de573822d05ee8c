"""List and remove what the cache holds."""

import contextlib
import re
import shutil
from pathlib import Path

import attrs

from registry_core.errors import DataError
from registry_core.io.cache import cache_folder, working_on
from registry_core.io.checksums import MEMO_FILE, MEMO_FOLDER
from registry_core.io.outputs import DATASET_MARK
from registry_core.io.sources import SOURCE_NOTE
from registry_core.preparing.workspace import lock
from registry_core.store.manifest_file import MANIFEST, read_manifest

_SECTIONS = {
    "downloads": "download",
    "unpacked": "unpacked",
    "datasets": "dataset",
    "vocabularies": "vocabulary",
    "surveys": "survey",
}


@attrs.frozen
class CacheEntry:
    kind: str
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def size(self) -> int:
        total = 0
        for path in self.folder.rglob("*"):
            with contextlib.suppress(FileNotFoundError):  # Another process may be at work.
                total += 0 if path.is_dir() else path.lstat().st_size
        return total

    @property
    def about(self) -> str:
        """The file that was downloaded or unpacked, or the problem and encoder of a dataset."""
        if self.kind == "hashes":
            return "the remembered hashes of input files"
        if self.kind in ("vocabulary", "survey"):
            return "made from the sources of a [mix]"
        with contextlib.suppress(OSError, DataError):
            if self.kind == "download":
                return ", ".join(sorted(path.name for path in self.folder.glob("[!.]*"))) or "empty"
            if self.kind == "unpacked":
                return (self.folder / SOURCE_NOTE).read_text(encoding="utf-8", errors="replace")
            recipe = read_manifest(self.folder).recipe
            return f"{recipe.problem.name} with {recipe.encoder.name}"
        return "unfinished"

    def remove(self) -> None:
        """Wait for any process that is writing the entry, and delete it."""
        if self.kind == "hashes":
            for file in _hash_files():
                file.unlink(missing_ok=True)
        elif self.kind == "dataset":
            self._remove_dataset()
        else:
            with working_on(self.folder):
                # Renamed first, so that a removal cut short cannot leave half an entry in use.
                doomed = self.folder.with_name(f"{self.name}.removing")
                shutil.rmtree(doomed, ignore_errors=True)
                self.folder.rename(doomed)
            shutil.rmtree(doomed)

    def _remove_dataset(self) -> None:
        # Its lock lies inside it, and Windows renames no folder that holds an open file.
        mark = self.folder / DATASET_MARK
        with lock(self.folder):
            (self.folder / MANIFEST).unlink(missing_ok=True)  # From here on it is no dataset.
            for path in [*mark.iterdir(), *self.folder.iterdir()]:
                if path not in (mark, mark / "lock"):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        with contextlib.suppress(OSError):  # Another process has begun to prepare it again.
            (mark / "lock").unlink(missing_ok=True)
            mark.rmdir()
            self.folder.rmdir()


def cache_entries() -> list[CacheEntry]:
    entries = [
        CacheEntry(kind, folder)
        for section, kind in _SECTIONS.items()
        for folder in sorted((cache_folder() / section).glob("*/"))
        if _is_ours(kind, folder)
    ]
    if _hash_files():
        entries.append(CacheEntry("hashes", cache_folder() / MEMO_FOLDER))
    return entries


def _hash_files() -> list[Path]:
    """The file of hashes, and those that release 0.1.0 left: one for each input."""
    folder = cache_folder() / MEMO_FOLDER
    return [*folder.glob(f"{MEMO_FILE}*"), *folder.glob("[0-9a-f]" * 32)]


def _is_ours(kind: str, folder: Path) -> bool:
    """The cache may be a folder that has a `datasets` or `downloads` of the user's own."""
    name = re.fullmatch(r"(.+-)?([0-9a-f]{16}|[0-9a-f]{32})(\.removing)?", folder.name)
    if not name or folder.is_symlink() or not folder.is_dir():
        return False
    return (folder / DATASET_MARK).is_dir() if kind == "dataset" else not name[1]
