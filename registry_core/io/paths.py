"""Paths on disk: their spelling, and the files that a folder or a glob stands for."""

import functools
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from registry_core.errors import ConfigError, DataError
from registry_core.io.cache import cache_folder
from registry_core.io.outputs import is_run, own_names

# What Windows and macOS add to a folder or an archive, and hide from their own users.
_HIDDEN = {"thumbs.db", "desktop.ini", "__macosx"}
_URL_AS_PATH = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)

_Filter = Callable[[Path], bool]


def expand_path(path: str | os.PathLike[str]) -> Path:
    """`path` with ~ or ~user as that home folder. A name such as ~notes.txt stays as it is.

    A URL is refused: it would pass for a folder called https: or s3:.
    """
    given = Path(path)
    if (url := _URL_AS_PATH.match(given.as_posix())) and not os.path.lexists(given.parts[0]):
        raise ConfigError(f"A path on disk is needed here, not a URL ({url[0]}/...).")
    if not str(given).startswith("~"):
        return given
    # Path.expanduser raises for an unknown user, and on Windows any name passes for a user.
    user, *rest = given.parts
    home = Path(os.path.expanduser(user))  # noqa: PTH111
    return home.joinpath(*rest) if user == "~" or os.path.isdir(home) else given  # noqa: PTH112


def absolute_path(path: Path) -> Path:
    """One path for one file. Links after the last ".." stay, since a name may decide a format."""
    path = path.absolute()
    if ".." not in path.parts:
        return path
    rest = path.parts[len(path.parts) - path.parts[::-1].index("..") :]
    return path.parents[len(rest) - 1].resolve().joinpath(*rest) if rest else path.resolve()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _HIDDEN


def leads_outside(path: Path, folder: Path) -> bool:
    """Whether `path`, once links and .. are followed, lies anywhere but in `folder`."""
    return not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def find_local_files(path: Path) -> list[Path]:
    """`find_files` for what is on disk, which may be nothing.

    The standard library's glob does what fsspec's does not: it follows links to folders, and
    leaves hidden files out.
    """
    names_in, cache = functools.cache(own_names), cache_folder().resolve()

    def is_left_out(entry: Path) -> bool:
        if entry.name.lower() in _HIDDEN or entry.name in names_in(entry.parent):
            return True
        return entry.is_dir() and (is_run(entry) or entry.resolve() == cache)

    try:
        matches = [path] if os.path.lexists(path) else _matches(path, is_left_out)
        # With **, a pattern can match a folder and also what is in it.
        found = {file for match in matches for file in _files_in(match, is_left_out)}
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    # Paths themselves compare without case on Windows, which would change the order.
    return sorted(found, key=lambda file: file.parts)


def _matches(path: Path, is_left_out: _Filter) -> Iterator[Path]:
    # Folders that exist are literal, whatever brackets their names hold.
    root = next((parent for parent in path.parents if os.path.lexists(parent)), Path(path.anchor))
    pattern = str(path.relative_to(root))
    for name in glob.iglob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
        steps = list(itertools.accumulate(Path(name).parts, Path.joinpath, initial=root))
        if "**" in pattern:
            _refuse_loop(steps)
        if not any(map(is_left_out, steps[1:])):
            yield root / name


def _files_in(path: Path, is_left_out: _Filter, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir():
        _refuse_loop([*above, path])
        for entry in path.iterdir():
            if not entry.name.startswith(".") and not is_left_out(entry):
                yield from _files_in(entry, is_left_out, (*above, path))
    elif path.exists():
        raise DataError(f"{path} is not a regular file. Save the text to a file first.")
    else:
        raise DataError(f"{path} is a link to something that does not exist.")


def _refuse_loop(steps: list[Path]) -> None:
    """Refuse a way down on which a link leads back: its files would be read again and again."""
    for depth, step in enumerate(steps):
        if step.is_symlink() and step.is_dir() and any(map(step.samefile, steps[:depth])):
            raise DataError(f"{step} is a link to a folder that holds it.")
