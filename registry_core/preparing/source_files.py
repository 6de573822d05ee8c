"""List the files behind each split, and tell when they have changed."""

import collections
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from registry_core.errors import DataError
from registry_core.io.archives import ARCHIVE_SUFFIX
from registry_core.io.checksums import content_digests, digest_of, stamp
from registry_core.io.compression import is_compressed
from registry_core.io.sources import Source
from registry_core.kinds.problem import Problem, all_files, if_at_hand
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.workers import Workers
from registry_core.registry import identity


class SourceFiles:
    """A file is a path, or else an object with a `name` and a `version()`, such as a remote one."""

    def __init__(
        self, problem: Transformed, wanted: Sequence[str], needs_train: bool, workers: Workers
    ) -> None:
        files = _files_by_split(problem, wanted, needs_train)
        listed = dict.fromkeys(file for each in files.values() for file in each)
        nested = identity.with_nested(problem)
        named = [Source.of(file).path for each in nested for file in identity.named_files(each)]
        # A file that an option names counts even if `files` forgets it, unless it is an archive.
        others = (file for file in named if file and file not in listed and file.is_file())
        self.unlisted: list[Any] = [f for f in others if not ARCHIVE_SUFFIX.search(f.name)]
        self.stamps = _stamps([*listed, *self.unlisted])
        self._versions = self.stamps | content_digests(self.sizes(), workers.hash_pieces)
        # With the default `files`, nothing says which names the problem goes by.
        folders = named if type(problem.problem).files is Problem.files else []
        # For each split, a digest of its files, or None where they are not at hand.
        self.digests: dict[str, str | None] = dict.fromkeys(problem.splits)
        for split, each in files.items():
            contents = self.versions_of(each + self.unlisted)
            self.digests[split] = digest_of([_labels(each, folders), contents])[:32]
        # And one of their names, which only origins depend on.
        self.names = {split: digest_of(_relative_names(each))[:16] for split, each in files.items()}

    def sizes(self) -> dict[Path, int]:
        return {file: each[0] for file, each in self.stamps.items() if isinstance(file, Path)}

    def versions_of(self, files: Iterable[Any]) -> list[Any]:
        return [self._versions.get(file) or version_of(file) for file in files]

    def require_unchanged(self) -> None:
        """Refuse a file that has been touched since it was hashed."""
        for file, now in _stamps(self.stamps).items():
            if now != self.stamps[file]:
                raise DataError(f"{file} changed while it was being read. Run the command again.")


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
    files = list(map(path_if_local, all_files(problem, split)))
    for file in files:
        if isinstance(file, Path) and not file.is_file():
            raise DataError(f"{file}, which the split {split!r} needs, is missing or not a file.")
    return files


def path_if_local(file: Any) -> Any:
    if isinstance(file, Source):
        local = file.resolved().path if file.path else None
        return local or file
    return file if hasattr(file, "version") else Path(file).absolute()


def version_of(file: Any) -> str:
    version: str = (Source.of(file) if isinstance(file, str | Path) else file).version()
    return version


def _stamps(files: Iterable[Any]) -> dict[Any, Any]:
    """What changes whenever each file does. Servers are asked side by side."""
    stamps: dict[Any, Any] = dict.fromkeys(files)  # A file that is gone has None.
    stamps |= {file: stamp(file) for file in stamps if isinstance(file, Path) and file.exists()}
    remote = [file for file in stamps if not isinstance(file, Path)]
    with ThreadPoolExecutor(16) as threads:
        stamps |= zip(remote, threads.map(version_of, remote), strict=True)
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
        has_siblings = isinstance(file, Path) and siblings[file.parent.parent] > 1
        name = Path(file.name.lower())
        suffixes = "".join(name.suffixes[-2 if is_compressed(name) else -1 :])
        return f"{file.parent.name}/{suffixes}" if has_siblings else suffixes

    return list(map(label, files))
