"""Turn the files, folders and globs that a user names into a list of files."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from registry_core.errors import DataError

# Every prepared dataset holds this folder, which keeps its ids from being read back as text.
DATASET_MARK = ".registry-core"


def find_files(paths: Path | Iterable[Path]) -> list[Path]:
    """The files that each of `paths` stands for, in name order within a folder or glob.

    A name that exists is never taken as a glob. Within a folder, subfolders are searched, and
    hidden files and prepared datasets are left out.
    """
    files: list[Path] = []
    for path in [paths] if isinstance(paths, Path) else paths:
        found = [file for match in _matches(path) for file in _files_in(match)]
        if not found:
            raise DataError(f"{path} holds no files.")
        files += found
    return files


def _matches(path: Path) -> list[Path]:
    if path.exists():
        return [path]
    # Folders that exist are literal, whatever brackets their names hold.
    root = next(parent for parent in path.parents if parent.exists())
    pattern = str(path.relative_to(root))
    if glob.escape(pattern) == pattern:
        raise DataError(f"{path} does not exist.")
    # Unlike Path.glob, this leaves hidden files out, as a shell does.
    names = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    matches = sorted(root / name for name in names)
    if "**" in pattern:
        # The pattern descends by itself; searching its folders again would repeat files.
        matches = [match for match in matches if not match.is_dir()]
    matches = [match for match in matches if not _in_dataset(match, root)]
    if not matches:
        raise DataError(f"The pattern {path} matches no file.")
    return matches


def _in_dataset(path: Path, root: Path) -> bool:
    folders = [root / parent for parent in path.relative_to(root).parents][:-1]
    return any((folder / DATASET_MARK).is_dir() for folder in [path, *folders])


def _files_in(path: Path, above: tuple[str, ...] = ()) -> list[Path]:
    if not path.is_dir():
        if not path.is_file():
            raise DataError(f"{path} is not a regular file. Save the text to a file first.")
        return [path]
    real = os.path.realpath(path)
    if real in above:
        raise DataError(f"{path} is a link to a folder that holds it.")
    try:
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    return [
        file
        for entry in entries
        if not (entry / DATASET_MARK).is_dir()
        for file in _files_in(entry, (*above, real))
    ]
