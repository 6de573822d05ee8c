"""Unpack tar and zip archives so that nothing can land outside the target folder."""

import contextlib
import importlib
import posixpath
import re
import stat
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Protocol

from registry_core.errors import DataError, quote
from registry_core.io.compression import HAS_ZSTD, STREAM_ERRORS, NamedFile, compressed

# Text shrinks three to ten times; an archive far beyond that is built to fill a disk.
_MAX_GROWTH = 100
_ALWAYS_ALLOWED_BYTES = 2**28
_BYTES_PER_ENTRY = 4096
_TAR_BLOCK_BYTES = 512
_CHUNK_BYTES = 2**20
_LONGEST_LFS_POINTER = 1024
ARCHIVE_SUFFIX = re.compile(
    r"\.(zip|tgz|tbz2?|txz|tzst|tar(\.(gz|bz2|xz|zstd?))?)(?=[/\\]|$)", re.IGNORECASE
)


class Packed(NamedFile, Protocol):
    """What unpacking needs of an `rc.io.Source`, which itself opens archives."""

    @property
    def size(self) -> int | None: ...

    @property
    def seekable(self) -> bool: ...

    def open(self) -> Any: ...


def archive_stem(name: str) -> str:
    """`name` without the suffix of an archive; empty if it has none."""
    ends = (each for each in ARCHIVE_SUFFIX.finditer(name) if each.end() == len(name))
    return next((name[: each.start()] for each in ends), "")


def refuse_lfs_pointer(source: Packed, file: Any) -> None:
    is_small = (source.size or 0) <= _LONGEST_LFS_POINTER
    if is_small and file.peek().startswith(b"version https://git-lfs.github.com/spec/"):
        raise DataError(
            f"{source} is a Git LFS pointer, not the data. Fetch that with `git lfs pull`."
        )


@contextlib.contextmanager
def seekable_copy(source: Packed, stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """A temporary file with the rest of `stream`, which reads `source`."""
    with tempfile.TemporaryFile() as copy:
        while chunk := stream.read(_CHUNK_BYTES):
            copy.write(chunk)
            _check_growth(source, copy.tell())
        copy.seek(0)
        yield copy


def _check_growth(source: Packed, unpacked_bytes: int, limit: int | None = None) -> None:
    if limit is None:
        limit = max(_ALWAYS_ALLOWED_BYTES, _MAX_GROWTH * (source.size or _ALWAYS_ALLOWED_BYTES))
    if unpacked_bytes > limit:
        raise DataError(
            f"{source} unpacks to more than the limit of {limit:,} bytes. "
            "If you trust it, unpack it yourself and give that instead."
        )


def unpack(archive: Packed, folder: Path, max_bytes: int | None) -> None:
    # The backport is Python 3.14's tarfile, whose filter early releases of 3.11 lack.
    tarfile = importlib.import_module("tarfile" if HAS_ZSTD else "backports.zstd.tarfile")
    total = 0

    def admitted(name: str, size: int, is_plain: bool) -> str:
        nonlocal total
        path = name.replace("\\", "/")  # As some Windows programs write them.
        if not is_plain:
            raise DataError(f"{archive} holds a link or a device, {quote(name)}, which is refused.")
        if posixpath.normpath(path).partition("/")[0] in ("", ".."):
            raise DataError(f"{archive} holds a path that leads outside it, {quote(name)}.")
        total += size + _BYTES_PER_ENTRY
        _check_growth(archive, total, max_bytes)
        return path

    try:
        with contextlib.ExitStack() as stack:
            file: Any = stack.enter_context(archive.open())
            refuse_lfs_pointer(archive, file)
            if not (archive.seekable and file.seekable()):
                file = stack.enter_context(seekable_copy(archive, file))
            start = file.read(4)
            file.seek(0)
            if start.startswith(b"PK") and start[2] < 0x20:
                _unzip(file, folder, admitted)
            elif start == b"\x28\xb5\x2f\xfd":  # Ours takes a longer window than tarfile's.
                plain = stack.enter_context(compressed(file, Path("tar.zst"), "rb"))
                _untar(tarfile.open(fileobj=plain, mode="r|"), folder, admitted)
            else:
                _untar(tarfile.open(fileobj=file), folder, admitted)
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise DataError(f"{archive} holds one name both as a file and as a folder.") from error
    except RuntimeError as error:  # It is encrypted, or packed by an unknown method.
        raise DataError(f"Cannot unpack {archive}: {error}. Unpack it yourself.") from error
    except (tarfile.TarError, zipfile.BadZipFile, *STREAM_ERRORS) as error:
        # The decompressors report bad data as an OSError with no number.
        if getattr(error, "errno", None) is not None:
            raise
        reason = str(error).partition("\n")[0].rstrip(":")
        raise DataError(
            f"{archive} is cut short, damaged or not a tar or zip archive ({reason}). "
            "Fetch it again."
        ) from error


def _unzip(file: IO[bytes], folder: Path, admitted: Callable[[str, int, bool], str]) -> None:
    with zipfile.ZipFile(file) as packed:
        for info in packed.infolist():
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            info.filename = admitted(info.filename, info.file_size, not is_link)
            packed.extract(info, folder)


def _untar(packed: Any, folder: Path, admitted: Callable[[str, int, bool], str]) -> None:
    with packed:
        for info in packed:
            info.name = admitted(info.name, info.size, info.isfile() or info.isdir())
            packed.extract(info, folder, set_attrs=False, filter="data")
        # tarfile takes a missing or garbled header for the end, and stops before gzip's checksum.
        stream = packed.fileobj
        if stream.tell() - packed.offset < _TAR_BLOCK_BYTES or any(stream.read(_CHUNK_BYTES)):
            raise EOFError("its end marker is missing")
