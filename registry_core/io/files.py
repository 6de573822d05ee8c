"""Turn paths, URLs, globs and archives into the files that they stand for."""

import contextlib
import contextvars
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, overload

import attrs

from registry_core.errors import DataError, DownloadError
from registry_core.io.archives import archive_stem
from registry_core.io.compression import COMPRESSED_SUFFIXES, plain_name
from registry_core.io.downloads import Download
from registry_core.io.outputs import DATASET_MARK, dataset_files
from registry_core.io.paths import find_local_files, is_hidden
from registry_core.io.remote import remote
from registry_core.io.sources import File, Source
from registry_core.urls import split_query

_Name = str | os.PathLike[str]
# The folders before the first one with a wildcard, and the rest.
_GLOB = re.compile(r"(.*?://[^/]*[^*?\[]*)/([^/]*[*?\[].*)")
# Not an argument, since it must pass through `Problem.files` and `parts`, which plugins write.
_listings: contextvars.ContextVar[dict[object, list[Source]]] = contextvars.ContextVar("listings")


@overload
def find_files(paths: _Name | Iterable[_Name]) -> list[Path]: ...
@overload
def find_files(paths: File | Iterable[File]) -> list[Path | Source]: ...
def find_files(paths: Any) -> Any:
    """The files that each of `paths` stands for, in name order within a folder or glob.

    A name that exists is never taken as a glob. Within a folder, subfolders are searched, and
    hidden files, config files and what registry-core wrote are left out. A file on disk is given
    as a `Path`, and one at a URL as a `Source`.
    """
    return [file.path or file for file in find_sources(paths, unpack=False)]


def find_sources(places: File | Iterable[File], *, unpack: bool = True) -> list[Source]:
    """As `find_files`, but each is a `Source`, and with `unpack` an archive counts as a folder."""
    every = [places] if isinstance(places, Source | str | os.PathLike) else places
    found = []
    for place in map(Source.of, every):
        files = _files(place)
        names = set(map(Source.as_posix, files))
        for file in files:
            # One archive in another is unpacked only if it is named, so that there is an end.
            is_opened = unpack and archive_stem(file.name) and (len(files) == 1 or not file.archive)
            members = _files(file.unpacked()) if is_opened else [file]
            if unpack:
                _refuse_twice(file, members, names)
            found += members
    return found


@contextlib.contextmanager
def listing_once() -> Iterator[None]:
    """Within this, each folder, pattern or URL is listed only once."""
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def _files(place: Source) -> list[Source]:
    known = _listings.get({})
    key = place, place.info, place.archive, repr({**place.storage_options})
    if key not in known:
        known[key] = _looked_up(place)
    return known[key]


def _looked_up(place: Source) -> list[Source]:
    found = place.resolved()
    if found.info:
        return [found]
    files = list(map(found.at, find_local_files(found.path))) if found.path else _listed(place)
    if files:
        return files
    if found.path and os.path.isdir(found.path):  # noqa: PTH112 (It never raises.)
        but = " but a prepared dataset" if (found.path / DATASET_MARK).is_dir() else ""
        raise DataError(f"{place} holds no files{but}.")
    if re.search(r"[*?\[]", str(place)):
        raise DataError(f"The pattern {place} matches no file.")
    raise DataError(f"{place} does not exist.")


def _listed(place: Source) -> list[Source]:
    from concurrent.futures import ThreadPoolExecutor

    base, query = split_query(place.location)
    glob = _GLOB.fullmatch(base)
    folder = place.at(glob[1] + query) if glob else place
    store = remote(folder.location, place.storage_options)
    listing = store.retrying(store.listing, glob[2] if glob else None)
    names = sorted(listing.keys() - dataset_files(listing), key=lambda name: name.split("/"))
    files = [
        attrs.evolve(folder / name, info=listing[name])
        for name in names
        if not any(map(is_hidden, name.split("/")))
    ]
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(Source.resolved, files))


def _refuse_twice(packed: Source, members: list[Source], names: set[str]) -> None:
    """An archive or a compressed file often lies beside what was unpacked from it."""
    here = packed.as_posix()
    for member in members:
        inner = member.as_posix().removeprefix(here)
        folders = [here.rpartition("/")[0], archive_stem(here)] if inner else [plain_name(here)]
        for twin in (folder + inner for folder in folders):
            if twin != here and twin in names:
                raise DataError(
                    f"{twin} is also in {packed}, and would be read twice. Name only one of them."
                )


def locate(path: Source | None, name: str, download: Download | None = None) -> Source:
    """The file `name` of a published corpus: in the user's `path`, or else from `download`.

    `path` is the file itself, or a folder or an archive that holds it at any depth, compressed or
    not, or a folder that holds the download. `download` is the file, or an archive that holds it.
    """
    if path is None:
        if download is None:
            raise DataError(f"{name} cannot be downloaded. Name your copy in the option `path`.")
        try:
            path = Source(str(download.fetch()))
        except DownloadError as error:
            raise DownloadError(f"{error}\nor name your copy in the option `path`.") from error
        if not archive_stem(path.name):
            return path
    wanted = plain_name(PurePosixPath(name).name)
    top = path.resolved()
    if top.is_file() and not archive_stem(top.name):
        found = [top] if plain_name(top.name) == wanted else []
    else:
        found = _named(top.unpacked() if top.is_file() else top, name, download)
    if len(found) > 1:
        raise DataError(
            f"{path} holds {wanted} twice: {found[0]} and {found[1]}. Give the folder of one."
        )
    if not found:
        exists = not top.path or top.path.exists()
        raise DataError(f"{path} does not {f'hold {wanted}' if exists else 'exist'}.")
    return found[0]


def _named(folder: Source, name: str, download: Download | None) -> list[Source]:
    """The files in `folder` that have the most of `name`'s own folders before their name."""
    steps = plain_name(name).split("/")
    tails = ["/".join(steps[first:]) for first in range(len(steps))]
    # The likely places come first, since a server may have no index, and a folder may be huge.
    for suffix, tail in itertools.product(("", *COMPRESSED_SUFFIXES), tails):
        if (file := (folder / f"{tail}{suffix}").resolved()).is_file():
            return [file]
    if download and archive_stem(packed := download.path.name) and (folder / packed).is_file():
        return [locate(folder / packed, name)]
    with contextlib.suppress(DataError):
        files = _files(folder)
        for tail in tails:
            if found := [f for f in files if plain_name(f.as_posix()).endswith(f"/{tail}")]:
                return found
    return []
