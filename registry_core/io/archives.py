"""Unpack tar and zip archives so that nothing can land outside the target folder."""

import importlib
import posixpath
import re
import stat
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from registry_core.errors import DataError, quote
from registry_core.io.compression import HAS_ZSTD, compressed

# Text shrinks three to ten times; an archive far beyond that is built to fill a disk.
_MAX_GROWTH = 100
_ALWAYS_ALLOWED_BYTES = 2**28
_BYTES_PER_ENTRY = 4096
_TAR_BLOCK_BYTES = 512
ARCHIVE_SUFFIX = re.compile(
    r"\.(zip|tgz|tbz2?|txz|tzst|tar(\.(gz|bz2|xz|zstd?))?)(?=[/\\]|$)", re.IGNORECASE
)


def archive_stem(name: str) -> str:
    """`name` without the suffix of an archive; empty if it has none."""
    ends = (each for each in ARCHIVE_SUFFIX.finditer(name) if each.end() == len(name))
    return next((name[: each.start()] for each in ends), "")


def growth_limit(packed_bytes: int | None) -> int:
    """How many bytes a file of this size, which a server may not tell, may unpack to."""
    return max(_ALWAYS_ALLOWED_BYTES, _MAX_GROWTH * (packed_bytes or _ALWAYS_ALLOWED_BYTES))


def check_growth(name: object, unpacked_bytes: int, limit: int) -> None:
    if unpacked_bytes > limit:
        raise DataError(
            f"{name} unpacks to more than the limit of {limit:,} bytes. "
            "If you trust it, unpack it yourself and give that instead."
        )


def unpack(file: IO[bytes], archive: str, folder: Path, limit: int) -> None:
    """Write the members of the seekable `file` into `folder`. Messages call it `archive`."""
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
        check_growth(archive, total, limit)
        return path

    start = file.read(4)
    file.seek(0)
    try:
        if start.startswith(b"PK") and start[2] < 0x20:
            _unzip(file, folder, admitted)
        elif start == b"\x28\xb5\x2f\xfd":  # Ours takes a longer window than tarfile's.
            plain = compressed(file, Path("tar.zst"), "rb")
            _untar(tarfile.open(fileobj=plain, mode="r|"), folder, admitted)
        else:
            _untar(tarfile.open(fileobj=file), folder, admitted)
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise DataError(f"{archive} holds one name both as a file and as a folder.") from error
    except RuntimeError as error:  # It is encrypted, or packed by an unknown method.
        raise DataError(f"Cannot unpack {archive}: {error}. Unpack it yourself.") from error
    except (tarfile.TarError, zipfile.BadZipFile) as error:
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
        if stream.tell() - packed.offset < _TAR_BLOCK_BYTES or any(stream.read(2**20)):
            raise EOFError("its end marker is missing")
