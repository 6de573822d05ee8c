"""Pack and unpack a stream as the end of its name says."""

import bz2
import contextlib
import gzip
import importlib
import io
import lzma
import sys
import zlib
from collections.abc import Callable
from typing import IO, Any, Protocol

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd")
"""The file name endings that are decompressed when read, such as ".gz"."""
# What the libraries raise for data that is cut short or damaged.
STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)

HAS_ZSTD = sys.version_info >= (3, 14)

_INPUT_BYTES = 2**16
_LONGEST_ZSTD_WINDOW_LOG = 31


class NamedFile(Protocol):
    """A `Path` or an `rc.io.Source`."""

    @property
    def name(self) -> str: ...


def is_compressed(file: NamedFile) -> bool:
    """Whether the file's name ends in one of `rc.COMPRESSED_SUFFIXES`."""
    return file.name.lower().endswith(COMPRESSED_SUFFIXES)


def plain_name(name: str) -> str:
    """`name` without the suffix of a compression."""
    return name.rpartition(".")[0] if name.lower().endswith(COMPRESSED_SUFFIXES) else name


def compressed(file: IO[bytes], like: NamedFile, mode: str) -> Any:
    """`file`, unpacked ("rb") or packed ("wb") as the name of `like` says. Use it in `with`."""
    if not is_compressed(like):
        return contextlib.nullcontext(file)
    suffix, is_reading = like.name.lower().rpartition(".")[2], mode == "rb"
    if suffix == "gz":
        # With no name or time in it, the same contents give the same bytes.
        return gzip.GzipFile("", mode, 6, file, mtime=0)
    if suffix == "bz2":
        return _unpacking(file, bz2.BZ2Decompressor) if is_reading else bz2.BZ2File(file, "wb")
    if suffix == "xz":
        return _unpacking(file, lzma.LZMADecompressor) if is_reading else lzma.LZMAFile(file, "wb")
    zstd = importlib.import_module(f"{'compression' if HAS_ZSTD else 'backports'}.zstd")
    if not is_reading:
        return zstd.ZstdFile(file, "wb", options={zstd.CompressionParameter.checksum_flag: True})
    options = {zstd.DecompressionParameter.window_log_max: _LONGEST_ZSTD_WINDOW_LOG}
    return _unpacking(file, lambda: zstd.ZstdDecompressor(options=options), zstd.ZstdError)


def _unpacking(file: IO[bytes], start: Callable[[], Any], *errors: type[Exception]) -> Any:
    return io.BufferedReader(_JoinedStreams(file, start, errors))


class _JoinedStreams(io.RawIOBase):
    """Every stream of a file. The libraries' readers drop a damaged second one in silence."""

    def __init__(self, file: IO[bytes], start: Callable[[], Any], errors: Any) -> None:
        self._file, self._start, self._errors = file, start, errors
        self._stream, self._place = start(), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._place

    def readinto(self, buffer: Any) -> int:
        plain = b""
        while not plain:
            packed = b""
            if self._stream.eof:
                if not (packed := self._stream.unused_data or self._file.read(_INPUT_BYTES)):
                    break
                self._stream = self._start()
            elif self._stream.needs_input and not (packed := self._file.read(_INPUT_BYTES)):
                raise EOFError("the last stream has no end")
            try:
                plain = self._stream.decompress(packed, len(buffer))
            except self._errors as error:
                raise OSError(str(error)) from error
        buffer[: len(plain)] = plain
        self._place += len(plain)
        return len(plain)
