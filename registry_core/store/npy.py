"""Flat `.npy` files that are written as a stream and read through a bounded number of maps."""

import collections
import mmap
import os
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import IO, Any, Self

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints
from registry_core.errors import DataError
from registry_core.store.shard_records import File

HEADER_BYTES = 128

Fetch = Callable[[File], Path]
"""Gives the path of a dataset's file, which may first have to be copied from a server."""


def _header(dtype: np.dtype[Any], length: int) -> bytes:
    # Written here, not by NumPy, so that the bytes are the same in every version.
    text = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': ({length},), }}"
    size = HEADER_BYTES - 10
    return b"\x93NUMPY\x01\x00" + size.to_bytes(2, "little") + f"{text:<{size - 1}}\n".encode()


class ArrayWriter:
    def __init__(self, path: Path, dtype: npt.DTypeLike) -> None:
        self.path, self.length = path, 0
        self._dtype = np.dtype(dtype).newbyteorder("<")
        self._file = path.open("wb")
        self._file.write(bytes(HEADER_BYTES))

    def append(self, values: Ints) -> None:
        self._file.write(np.ascontiguousarray(values, self._dtype).data)
        self.length += len(values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        with self._file:
            if error is None:
                self._file.seek(0)
                self._file.write(_header(self._dtype, self.length))


def damaged(path: object) -> DataError:
    return DataError(f"{path} is damaged. Prepare it again with --force.")


def open_stored(path: Path) -> IO[bytes]:
    try:
        return path.open("rb", buffering=0)
    except FileNotFoundError:
        raise DataError(
            f"{path} is gone: the dataset was replaced or removed after it was opened. "
            "Load it again."
        ) from None


class MappedArray:
    """A file that is mapped when needed. The oldest maps are closed, since each holds a file."""

    _open: collections.deque[weakref.ref["MappedArray"]] = collections.deque()  # noqa: RUF012

    def __init__(self, fetch: Fetch, file: File, dtype: npt.DTypeLike, length: int) -> None:
        self._fetch, self.file = fetch, file
        self._dtype, self._length = np.dtype(dtype).newbyteorder("<"), length
        self._array: Ints | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedArray, (self._fetch, self.file, self._dtype, self._length)

    def get(self) -> Ints:
        array = self._array
        if array is None:
            for _ in range(len(self._open) + 1 - _most_maps()):
                if oldest := self._open.popleft()():
                    oldest._array = None
            array = self._array = self._map()
            self._open.append(weakref.ref(self))
        return array

    def once(self) -> Ints:
        """A map that ends with the array, so that a pass over all shards leaves none resident."""
        return self._map() if self._array is None else self._array

    def _map(self) -> Ints:
        header = _header(self._dtype, self._length)
        with open_stored(path := self._fetch(self.file)) as file:
            size = os.fstat(file.fileno()).st_size
            expected = HEADER_BYTES + self._length * self._dtype.itemsize
            if size != expected or file.read(HEADER_BYTES) != header:
                raise damaged(path)
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(mapped, self._dtype, self._length, HEADER_BYTES)


def _most_maps() -> int:
    if sys.platform == "win32":
        return 1024
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(1024, max(4, allowed // 4)) if allowed > 0 else 1024
