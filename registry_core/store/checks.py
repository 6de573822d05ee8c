"""Tell whether a dataset's files are the ones that its manifest lists."""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from registry_core.errors import DataError
from registry_core.io.checksums import sha256_of
from registry_core.io.paths import leads_outside
from registry_core.store.shard_records import File

_MOST_NAMED = 10


def require_inside(path: Path, folder: Path) -> None:
    if leads_outside(path, folder):
        raise DataError(f"Something in {folder} points outside the dataset, at {path}.")


def find_faults(folder: Path, files: Iterable[File], *, read: bool) -> dict[File, str]:
    """What is wrong with each faulty file. Without `read`, only what its size and place show."""
    files = list(files)
    is_outside = functools.cache(lambda path: leads_outside(path, folder))
    faults = {f: fault for f in files if (fault := _plain_fault(folder / f.path, f, is_outside))}
    if read:
        whole = [file for file in files if file not in faults]
        # One core hashes under 1 GB a second, and hashlib releases the GIL.
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
            hashes = threads.map(sha256_of, [folder / file.path for file in whole])
            for file, found in zip(whole, hashes, strict=True):
                if found != file.sha256:
                    faults[file] = "has changed: its SHA-256 is not the one recorded"
    return faults


def require_sound(folder: Path, files: Iterable[File], *, read: bool) -> None:
    faults = find_faults(folder, files, read=read)
    if faults:
        lines = [f"{folder / file.path} {fault}" for file, fault in faults.items()]
        if len(lines) > _MOST_NAMED:
            lines[_MOST_NAMED:] = [f"and {len(lines) - _MOST_NAMED} more"]
        raise DataError(
            f"The dataset in {folder} is damaged:\n  " + "\n  ".join(lines) + "\n"
            "Prepare it again with --force, which rebuilds only what is damaged."
        )


def _plain_fault(path: Path, file: File, is_outside: Callable[[Path], bool]) -> str:
    if is_outside(path if path.is_symlink() else path.parent):
        return "is a link that points outside the dataset"
    if not path.is_file():
        return "is missing"
    size = path.stat().st_size
    return "" if size == file.size else f"has {size:,} bytes, not {file.size:,}"
