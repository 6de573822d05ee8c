"""List the files behind each split, and tell when they have changed."""

import collections
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from registry_core.errors import DataError
from registry_core.io.archives import ARCHIVE_SUFFIX
from registry_core.io.checksums import Stamp, content_digests, digest_of, stamp
from registry_core.io.compression import is_compressed
from registry_core.io.sources import Source
from registry_core.kinds.problem import Problem, if_at_hand
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.workers import Workers
from registry_core.registry import identity

Stamps = dict[Any, Stamp | str]


class SourceFiles(NamedTuple):
    digests: dict[str, str | None]  # Of each split's files, or None where they are not at hand.
    names: dict[str, str]  # A digest of their names, which only origins depend on.
    versions: dict[Any, Any]  # Of each file's contents.
    stamps: Stamps
    unlisted: list[Path]  # Those that an option names and `files` does not.


def source_files(
    problem: Problem, wanted: Sequence[str], needs_train: bool, workers: Workers
) -> SourceFiles:
    files = _files_by_split(problem, wanted, needs_train)
    nested = identity.with_nested(problem)
    named = [Source.of(file).path for each in nested for file in identity.named_files(each)]
    # A file that an option names counts even if `files` forgets it, unless it is an archive.
    listed = {file for each in files.values() for file in each}
    unlisted = [
        f
        for f in named
        if f and f not in listed and f.is_file() and not ARCHIVE_SUFFIX.search(f.name)
    ]
    stamps = stamps_of(file for each in (*files.values(), unlisted) for file in each)
    local = [file for file in stamps if isinstance(file, Path)]
    versions: dict[Any, Any] = {**stamps, **content_digests(local, workers.hash_pieces)}
    # With the default `files`, nothing says which names the problem goes by.
    reader = problem.problem if isinstance(problem, Transformed) else problem
    folders = named if type(reader).files is Problem.files else []
    sources: dict[str, str | None] = dict.fromkeys(problem.splits)
    for split, each in files.items():
        contents = [versions[file] for file in each + unlisted]
        sources[split] = digest_of([_labels(each, folders), contents])[:32]
    names = {split: digest_of(_relative_names(each))[:16] for split, each in files.items()}
    return SourceFiles(sources, names, versions, stamps, unlisted)


def _relative_names(files: Sequence[Any]) -> list[str]:
    names = [str(f).partition("?")[0] if isinstance(f, Path | Source) else f.name for f in files]
    shared = len(os.path.dirname(os.path.commonprefix(names)))  # noqa: PTH120, RUF071 (URLs too.)
    return [name[shared:] for name in names]


def _files_by_split(
    problem: Problem, wanted: Sequence[str], needs_train: bool
) -> dict[str, list[Any]]:
    files = {split: files_of(problem, split) for split in wanted}
    if needs_train and "train" in problem.splits and "train" not in files:
        try:
            files["train"] = files_of(problem, "train")
        except DataError as error:
            raise DataError(
                f"{error}\nThe split train is needed to learn the vocabulary and any classes. "
                "Without it, use an encoder that has one already (--encoder, --encoder-from)."
            ) from error
    # Other splits count too, so that they can be added later, but only if they are here.
    for split in problem.splits:
        if split not in files:
            with if_at_hand():
                files[split] = files_of(problem, split)
    return files


def files_of(problem: Problem, split: str) -> list[Any]:
    """Paths, and for remote files or rows in memory, objects with a `name` and a `version()`."""
    listed = [*problem.files(split), *problem.nested_files(split)]
    files = list(map(path_if_local, listed))
    for file in files:
        if isinstance(file, Path) and not file.is_file():
            raise DataError(f"{file}, which the split {split!r} needs, is missing or not a file.")
    return files


def path_if_local(file: Any) -> Any:
    if isinstance(file, Source):
        return (file.path and file.resolved().path) or file
    return file if hasattr(file, "version") else Path(file).absolute()


def version_of(file: Any) -> str:
    version: str = (Source.of(file) if isinstance(file, str | Path) else file).version()
    return version


def stamps_of(files: Iterable[Any]) -> Stamps:
    """What changes whenever each file does. Servers are asked side by side."""
    stamps: dict[Any, Any] = {
        f: f.exists() and stamp(f) if isinstance(f, Path) else None for f in files
    }
    if remote := [file for file, found in stamps.items() if found is None]:
        with ThreadPoolExecutor(16) as threads:
            stamps |= zip(remote, threads.map(lambda file: file.version(), remote), strict=True)
    return stamps


def _labels(files: Sequence[Any], folders: Sequence[Path | None]) -> list[str]:
    """The part of each file's name that may decide how it is read, or what its rows say."""
    parents = {file.parent for file in files if isinstance(file, Path)}
    siblings = collections.Counter(parent.parent for parent in parents)

    def label(file: Any) -> str:
        for number, folder in enumerate(folders):
            if folder and isinstance(file, Path) and folder in file.parents:
                return f"{number}/{file.relative_to(folder).as_posix()}"
        # Folders side by side, such as pos and neg, may name classes.
        prefix = (
            f"{file.parent.name}/"
            if isinstance(file, Path) and siblings[file.parent.parent] > 1
            else ""
        )
        name = Path(file.name.lower())
        return prefix + "".join(name.suffixes[-2 if is_compressed(name) else -1 :])

    return list(map(label, files))
