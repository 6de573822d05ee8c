"""The embedding formats `paddle` and `paddle_text`."""

import itertools
import numbers
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.embedding_formats._base import (
    CHUNK_BYTES,
    TableStream,
    known_size,
    whole_number,
)
from registry_plugins.embedding_formats._matrix import MatrixFormat, read_rows
from registry_plugins.embedding_formats._text import (
    MOST_DECIMALS,
    Lines,
    format_rows,
    parse_as_json,
    read_table_lines,
)

_LAYOUT = struct.Struct("<iIq")
_THREE_INTEGERS = re.compile(b",".join([rb" *([+-]?\d{1,1000}) *"] * 3))
_FLOAT_SIZES = (4, 8)
_VERSIONS = range(-(2**31), 2**31)
_VERSION_KEY = "paddle_version"


class PaddleHeader(NamedTuple):
    version: int
    float_size: int
    values: int

    @classmethod
    def of(cls, table: TableStream) -> Self:
        version = table.metadata.get(_VERSION_KEY, 0)
        if not isinstance(version, numbers.Integral) or int(version) not in _VERSIONS:
            raise rc.DataError(f"{_VERSION_KEY} must be a 32-bit integer, not {rc.quote(version)}.")
        return cls(int(version), table.dtype.itemsize, table.rows * table.dim)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"<f{self.float_size}")

    @property
    def metadata(self) -> dict[str, int]:
        return {_VERSION_KEY: self.version}


@attrs.frozen(kw_only=True)
class Paddle(MatrixFormat):
    """Paddle's binary parameter files: a 16-byte header, then the floats, row by row.

    Reading needs `dim`, the length of a row, which the file does not hold. `words` is a file with
    one word a line, in `encoding`; without it, a table's words are written to PATH.words.txt.
    """

    def _read_matrix(self, path: Path) -> Iterator[rc.Embeddings]:
        if self.dim is None:
            raise rc.ConfigError(
                f"Reading {path} needs the option `dim`: a Paddle file does not say how long a "
                "row is."
            )
        with rc.io.open_file(path) as file:
            header = _parse_header(file.read(_LAYOUT.size), path)
            rows, left_over = divmod(header.values, self.dim)
            if left_over:
                raise rc.DataError(
                    f"{path}, byte 8: the header counts {header.values} values, which rows of "
                    f"dim {self.dim} do not divide. Check dim."
                )
            for vectors in read_rows(file, path, (rows, self.dim), header.dtype, _LAYOUT.size):
                yield rc.Embeddings(vectors, None, header.metadata)

    def _header(self, table: TableStream) -> bytes:
        return _LAYOUT.pack(*PaddleHeader.of(table))


@attrs.frozen(kw_only=True)
class PaddleText(MatrixFormat):
    """Paddle's text files: the line `version,float size,count`, then rows of numbers and commas.

    Reading takes line 1 as the header only if it is three plain integers and the second is 4 or 8.
    Numbers are written without loss unless `decimals` rounds them. `dim`, if given, is checked.
    `words` is a file with one word a line; without it, a table's words are written to
    PATH.words.txt. `encoding` is that of both files.
    """

    decimals: int | None = whole_number(0, MOST_DECIMALS)

    def _read_matrix(self, path: Path) -> Iterator[rc.Embeddings]:
        first, rest = read_table_lines(path, self.encoding)
        declared = _parse_text_header(first)
        header = declared or PaddleHeader(version=0, float_size=4, values=0)
        dim, found = self.dim, 0
        reason = "the given dim" if dim else "as in the first row"
        for lines in rest if declared else itertools.chain([first], rest):
            dim = dim or lines.rows[0].count(b",") + 1
            vectors = parse_as_json(lines.rows, dim, b",", header.dtype)
            if vectors is None:
                vectors = np.array(list(_parse_rows(lines, dim, reason, header.dtype)))
            yield rc.Embeddings(vectors, None, header.metadata)
            found += vectors.size
        if declared and found != header.values:
            raise _miscount(first, header, f"has {found}")
        if not found:
            yield rc.Embeddings(np.empty((0, dim or 1), header.dtype), None, header.metadata)

    def _header(self, table: TableStream) -> bytes:
        return "{},{},{}\n".format(*PaddleHeader.of(table)).encode(self.encoding)

    def _body(self, block: rc.Embeddings, rows_before: int, path: Path) -> bytes:
        return self._lines(format_rows(block.vectors, ",", self.decimals), path)


def _parse_rows(lines: Lines, dim: int, reason: str, dtype: np.dtype[Any]) -> Iterator[Any]:
    for row, line in enumerate(lines.rows):
        fields = [field.strip(b" ") for field in line.split(b",")]
        if len(fields) != dim:
            raise lines.error(row, f"expected {dim} numbers, {reason}, and found {len(fields)}.")
        yield lines.numbers_in(row, fields, dtype, "commas")


def _parse_header(data: bytes, path: Path) -> PaddleHeader:
    if len(data) < _LAYOUT.size:
        raise rc.DataError(
            f"{path}, byte {len(data)}: the file ends inside its header of {_LAYOUT.size} bytes."
        )
    header = PaddleHeader(*_LAYOUT.unpack(data))
    if header.float_size not in _FLOAT_SIZES:
        raise rc.DataError(
            f"{path}, byte 4: expected a float size of 4 or 8 and found {header.float_size}. "
            "This is not a binary Paddle file."
        )
    if header.values < 0:
        raise rc.DataError(f"{path}, byte 8: the count of values is negative, {header.values}.")
    return header


def _parse_text_header(first: Lines) -> PaddleHeader | None:
    match = _THREE_INTEGERS.fullmatch(first.rows[0])
    if not match or int(match[2]) not in _FLOAT_SIZES:
        return None
    header = PaddleHeader(*map(int, match.groups()))
    if header.version not in _VERSIONS:
        version = rc.quote(header.version)
        raise first.error(0, f"the header's version, {version}, does not fit in 32 bits.")
    size = known_size(first.path) or 0
    # A small file is read through instead, which gives the exact count.
    if size > CHUNK_BYTES and header.values > size // len("0,"):
        raise _miscount(first, header, f"has only {size} bytes")
    return header


def _miscount(first: Lines, header: PaddleHeader, found: str) -> rc.DataError:
    return first.error(
        0,
        f"the header declares {rc.quote(header.values)} values, but the file {found}. It may "
        f"be cut short. If this line is a row, write its first number as {header.version}.0.",
    )


@rc.hookimpl
def register_embedding_formats() -> dict[str, type[rc.EmbeddingFormat]]:
    return {"paddle": Paddle, "paddle_text": PaddleText}
