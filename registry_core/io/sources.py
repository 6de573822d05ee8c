"""A file wherever it lies: on disk, at a URL, or in an archive."""

import contextlib
import functools
import hashlib
import io
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self, cast
from urllib.parse import unquote

import attrs

from registry_core.errors import ConfigError, DataError, os_errors, quote
from registry_core.io.archives import ARCHIVE_SUFFIX, check_growth, growth_limit, unpack
from registry_core.io.cache import cache_folder, cached
from registry_core.io.checksums import digest_of, remembered_sha256, stamp
from registry_core.io.compression import STREAM_ERRORS, compressed, is_compressed
from registry_core.io.paths import absolute_path, expand_path
from registry_core.io.remote import Info, remote
from registry_core.io.remote_file import RemoteFile
from registry_core.urls import is_url, is_web, lasting_part, public_options, public_url, split_query

log = logging.getLogger(__name__)

# fsspec's spelling of a member: zip://inner.txt::outer.zip.
_CHAINED_MEMBER = re.compile(r"(?:zip|tar)://(.*?)::(.+)")
_LONGEST_LFS_POINTER = 1024
SOURCE_NOTE = "source.txt"


def _as_text(location: str | os.PathLike[str]) -> str:
    return str(os.fspath(location))


@attrs.frozen(repr=False)
class Source:
    """A path or a URL. It may go on into an archive, as corpus.zip/train.txt does.

    As an option it may also be a folder or a glob, which `find_sources` turns into files. `str`
    gives it without credentials.
    """

    location: str = attrs.field(converter=_as_text)
    """The path or URL as given, which may hold credentials."""
    storage_options: Mapping[str, Any] = attrs.field(factory=dict, eq=False)
    """Settings for fsspec's driver, or `headers` for HTTP."""
    archive: tuple[str, str] | None = attrs.field(default=None, eq=False, kw_only=True)
    """For an unpacked member: its archive's folder in the cache, and the archive's name."""
    info: Info | None = attrs.field(default=None, eq=False, kw_only=True)
    """A remote file's size and version when it was found. Reading another version is an error."""

    @classmethod
    def of(cls, file: "File") -> "Source":
        """`file` as a `Source`; itself if it already is one."""
        return file if isinstance(file, Source) else cls(file)

    @classmethod
    def from_option(cls, value: object, folder: Path = Path()) -> Self:
        """From a path, a URL, or a table of `url` and `storage_options`."""
        if isinstance(value, Mapping):
            if not {"url"} <= set(value) <= {"url", "storage_options"}:
                raise ConfigError(
                    "A table that names a file has the keys url and storage_options, not "
                    f"{quote(list(value))}."
                )
            options = dict(StorageOptions.from_option(value.get("storage_options", {})))
            return attrs.evolve(cls.from_option(value["url"], folder), storage_options=options)
        if not isinstance(value, str | os.PathLike) or value == "" or "\0" in str(value):
            raise TypeError("not a path or a URL")
        text = str(os.fspath(value))
        if not os.path.lexists(folder / text):
            if chained := _CHAINED_MEMBER.fullmatch(text):
                return cls.from_option(chained[2], folder) / chained[1]
            if text.startswith("file://"):
                text = unquote(text.removeprefix("file://"))
            elif is_url(text):
                return cls(text)
        return cls(str(absolute_path(folder / expand_path(text))))

    def to_option(self) -> Path | str:
        """How a config records it: a path, or a URL without credentials."""
        return str(self) if is_url(str(self)) else Path(str(self))

    def __str__(self) -> str:
        if self.archive:  # The user knows a member by its place in the archive.
            return self.location.replace(*self.archive, 1)
        return self.location if self.path else public_url(self.location)

    def __repr__(self) -> str:
        return f"Source({str(self)!r})"

    def as_posix(self) -> str:
        """As `str`, with forward slashes on any system."""
        return str(self).replace(os.sep, "/")

    def __truediv__(self, name: object) -> Self:
        if self.path:
            return self.at(self.path / str(name))
        base, query = split_query(self.location)
        return self.at(f"{base.rstrip('/')}/{name}{query}")

    @property
    def parent(self) -> Self:
        """The folder that holds it."""
        if self.path:
            return self.at(self.path.parent)
        base, query = split_query(self.location)
        return self.at(base.rstrip("/").rpartition("/")[0] + query)

    def at(self, location: str | Path) -> Self:
        """Another place on the same server, or in the same archive."""
        return type(self)(location, self.storage_options, archive=self.archive)

    @functools.cached_property
    def path(self) -> Path | None:
        """Its path, unless it is a URL."""
        is_remote = is_url(self.location) and not os.path.lexists(self.location)
        return None if is_remote else Path(self.location)

    @functools.cached_property
    def name(self) -> str:
        """The last part of its path."""
        if self.path:
            return self.path.name
        name = PurePosixPath(split_query(self.location)[0].partition("::")[2] or str(self)).name
        return unquote(name) if is_web(self.location) else name

    @property
    def size(self) -> int | None:
        """Its size in bytes as stored, or None if a server does not say."""
        found = self._existing()
        return found.info.size if found.info else stamp(Path(found.location))[0]

    @property
    def seekable(self) -> bool:
        """Whether a range of it can be read without what comes before."""
        return info.seekable if (info := self._existing().info) else True

    def is_file(self) -> bool:
        """Whether it exists and is not a folder."""
        found = self.resolved()
        return os.path.isfile(found.location) if found.path else bool(found.info)  # noqa: PTH113

    def resolved(self) -> "Source":
        """The same file: unpacked if it is a member, and tied to its version if it is remote."""
        if self.info or (self.path and os.path.lexists(self.location)):
            return self
        base, query = (self.location, "") if self.path else split_query(self.location)
        for end in ARCHIVE_SUFFIX.finditer(base):
            outer = self.at(base[: end.end()] + query)
            if (inner := base[end.end() + 1 :]) and outer.is_file():
                return (outer.unpacked() / inner).resolved()
        if self.path:
            return self
        store = remote(self.location, self.storage_options)
        return attrs.evolve(self, info=store.retrying(store.info))

    def version(self) -> str:
        """A checksum, ETag or commit that changes with the contents. It is never cached."""
        found = attrs.evolve(self, info=None)._existing()
        if not found.info:
            return remembered_sha256(Path(found.location))
        if found.info.version:
            # An ETag need only tell apart the versions of one address.
            return digest_of([lasting_part(self.location), found.size, found.info.version])
        log.warning(
            "%s has no checksum or ETag, so it is read whole to see if it has changed", self
        )
        with found.open() as file:
            return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()

    @contextlib.contextmanager
    def open(self, *, stop: int | None = None) -> Iterator[IO[bytes]]:
        """Its bytes as stored; `open_file` unpacks them. `stop` is about where reading will end."""
        found = self._existing()
        if found.info:
            file: Any = RemoteFile(remote(self.location, self.storage_options), found.info, stop)
        else:
            with os_errors(f"read {self}"):
                file = Path(found.location).open("rb")  # noqa: SIM115
        try:
            with file:
                yield file.decoded(self.name) if found.info else file
        except STREAM_ERRORS as error:
            if getattr(error, "errno", None):  # A decompressor's OSError has no number.
                raise
            raise DataError(f"{self} is cut short or damaged ({error}).") from error

    def unpacked(self) -> "Source":
        """The folder in the cache that holds the members of this archive."""
        folder = str(extract(self))
        return Source(folder, archive=(folder, str(self)))

    def fetch(self) -> Path:
        """A local file with its contents. A remote one is copied into the cache, once."""
        found = self._existing()
        if found.path:
            return found.path

        def copy(new: Path) -> None:
            with found.open() as source, new.open("wb") as target:
                shutil.copyfileobj(source, target)

        entry = cache_folder() / "downloads" / found.version()[:16]
        return cached(entry, Path(self.name).name or "file", copy)

    def _existing(self) -> "Source":
        found = self.resolved()
        if not found.info and not os.path.lexists(found.location):
            raise DataError(f"Cannot read {self}: there is no such file.")
        return found


File = Source | str | os.PathLike[str]


@contextlib.contextmanager
def open_file(file: File, *, stop: int | None = None, as_is: bool = False) -> Iterator[IO[bytes]]:
    """The bytes of `file`, unpacked. A failure to open or to read it is an `rc.DataError`.

    `stop` is about where reading will end. A Git LFS pointer is refused, unless taken `as_is`.
    """
    source = Source.of(file).resolved()
    with os_errors(f"read {source}"), source.open(stop=stop) as raw:
        if not as_is or is_compressed(source):
            refuse_lfs_pointer(source, raw)
        with compressed(raw, source, "rb") as plain:
            yield plain


def refuse_lfs_pointer(source: Source, file: Any) -> None:
    is_small = (source.size or 0) <= _LONGEST_LFS_POINTER
    if is_small and file.peek().startswith(b"version https://git-lfs.github.com/spec/"):
        raise DataError(
            f"{source} is a Git LFS pointer, not the data. Fetch that with `git lfs pull`."
        )


@contextlib.contextmanager
def seekable_copy(source: Source, stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """A temporary file with the rest of `stream`, which reads `source`."""
    with tempfile.TemporaryFile() as copy:
        while chunk := stream.read(2**20):
            copy.write(chunk)
            check_growth(source, copy.tell(), growth_limit(source.size))
        copy.seek(0)
        yield copy


def extract(archive: File, *, max_bytes: int | None = None) -> Path:
    """Unpack `archive` into the cache, once, and return the folder that holds its members.

    Links, devices and paths that lead outside are refused. So is an archive that unpacks to more
    than `max_bytes`: by default 100 times its size, or 256 MiB if that is more.
    """
    source = Source.of(archive)._existing()
    is_dated = source.info and source.info.modified and not source.info.version
    version = _dated_version(source, source.info) if is_dated else source.version()
    entry = cache_folder() / "unpacked" / version[:32]

    def make(folder: Path) -> None:
        log.info("Unpacking %s", source)
        folder.mkdir()
        limit = growth_limit(source.size) if max_bytes is None else max_bytes
        with source.open() as file:
            refuse_lfs_pointer(source, file)
            can_seek = source.seekable and file.seekable()
            with contextlib.nullcontext(file) if can_seek else seekable_copy(source, file) as whole:
                unpack(whole, str(source), folder, limit)
        (entry / SOURCE_NOTE).write_bytes(os.fsencode(source.name))

    return cached(entry, "files", make)


@functools.lru_cache(maxsize=256)
def _dated_version(source: Source, _: Info) -> str:
    """A run lists an archive many times. With no ETag, each would read all of it to hash it."""
    return source.version()


class StorageOptions(dict[str, Any]):
    """An option that holds a driver's settings. Credentials in it are never recorded or shown."""

    @classmethod
    def from_option(cls, value: object, folder: Path = Path()) -> Self:
        """From the table that the user gave."""
        if not isinstance(value, Mapping):
            # Not the usual refusal, which would quote the value.
            raise ConfigError("The option storage_options must be a table.")
        return cls(value)

    def to_option(self) -> dict[str, Any]:
        """The settings that may be recorded, which hold no credentials."""
        return public_options(self)

    def __repr__(self) -> str:
        return repr(self.to_option())
