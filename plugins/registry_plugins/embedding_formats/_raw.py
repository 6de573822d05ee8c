"""Read and write a matrix whose floats lie one after another, as in Paddle's and NumPy's files."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

import registry_core as rc
from registry_plugins.embedding_formats._files import CHUNK_BYTES, known_size
from registry_plugins.embedding_formats._numbers import Floats


def check_size(path: Path, start: int, count: int, itemsize: int, size: int | None) -> None:
    """Refuse a file of `size` bytes, if known, unless just `count` floats follow byte `start`."""
    expected = start + count * itemsize
    if size not in (None, expected):
        found = ((size or 0) - start) // itemsize
        raise rc.DataError(
            f"{path}, byte {size}: the header declares {count} values, so the file should have "
            f"{expected} bytes, but it has {size}, which hold {found}. "
            "It is cut short or damaged, or of another format."
        )


def read_rows(
    file: IO[bytes], path: Path, start: int, shape: tuple[int, int], dtype: np.dtype[Any]
) -> Iterator[Floats]:
    """The rest of `file`, which stands at byte `start`, as blocks of rows: at least one."""
    rows, dim = shape
    step, size = max(1, CHUNK_BYTES // (dim * dtype.itemsize)), start
    for first in range(0, max(rows, 1), step):
        wanted = min(step, rows - first) * dim * dtype.itemsize
        data = file.read(wanted)
        size += len(data)
        if len(data) < wanted:
            break
        yield np.frombuffer(data, dtype).reshape(-1, dim)
    # The size of a compressed file or a pipe is known only now.
    if known_size(path) is None:
        size += sum(map(len, iter(lambda: file.read(CHUNK_BYTES), b"")))
    check_size(path, start, rows * dim, dtype.itemsize, size)


def little_endian(vectors: Floats) -> bytes:
    return vectors.astype(vectors.dtype.newbyteorder("<"), copy=False).tobytes()
