"""The embedding format `npy`."""

import io
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.embedding_formats._base import CHUNK_BYTES, MAX_DIM, TableStream, known_size
from registry_plugins.embedding_formats._matrix import MatrixFormat, check_size, read_rows


@attrs.frozen(kw_only=True)
class Npy(MatrixFormat):
    """NumPy's .npy files that hold a float32 or float64 matrix. Nothing is ever unpickled.

    `words` is a file with one word a line, in `encoding`; without it, a table's words are written
    to PATH.words.txt. `dim`, if given, is checked.
    """

    suffixes = (".npy",)

    def _read_matrix(self, path: Path) -> Iterator[rc.Embeddings]:
        with rc.io.open_file(path) as file:
            (rows, dim), by_column, dtype = _read_header(file, path)
            if not (by_column and rows):
                blocks = read_rows(file, path, (rows, dim), dtype, file.tell())
            elif (size := known_size(path)) is None:
                raise rc.DataError(f"{path} is stored column by column, so unpack it first.")
            else:  # As `np.save` writes a transposed matrix.
                check_size(path, file.tell(), rows * dim, dtype, size)
                matrix = np.memmap(path, dtype, "r", file.tell(), (rows, dim), order="F")
                step = max(1, CHUNK_BYTES // (dim * dtype.itemsize))
                blocks = (np.array(matrix[first : first + step]) for first in range(0, rows, step))
            yield from map(rc.Embeddings, blocks)

    def _header(self, table: TableStream) -> bytes:
        header, descr = io.BytesIO(), table.dtype.newbyteorder("<").str
        np.lib.format.write_array_header_1_0(
            header, {"descr": descr, "fortran_order": False, "shape": (table.rows, table.dim)}
        )
        return header.getvalue()


def _read_header(file: IO[bytes], path: Path) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    try:
        is_first_version = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, by_column, dtype = read(file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        cause = rc.quote(str(error))
        raise rc.DataError(f"{path}, byte 0: this is not a valid .npy header: {cause}.") from error
    is_matrix = len(shape) == 2 and shape[0] >= 0 and 1 <= shape[1] <= MAX_DIM
    if not is_matrix or dtype.kind != "f" or dtype.itemsize not in (4, 8):
        raise rc.DataError(
            f"{path} holds {dtype.name} of shape {rc.quote(shape)}. Expected a 2-D array of "
            f"float32 or float64, with 1 to {MAX_DIM:,} columns."
        )
    return shape, by_column, dtype


@rc.hookimpl
def register_embedding_formats() -> dict[str, type[rc.EmbeddingFormat]]:
    return {"npy": Npy}
