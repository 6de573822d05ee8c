"""The embedding format `word2vec_binary`."""

import codecs
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.embedding_formats._base import (
    CHUNK_BYTES,
    MAX_DIM,
    StreamingFormat,
    TableStream,
    is_like_ascii,
    known_size,
    undecodable,
)

HEADER = re.compile(rb" *(\d{1,30}) +(\d{1,30})\s*")
_BAD_WORD = re.compile(rb"\n*+( |[^ \n]++\n)")
_MAX_WORD_BYTES = 2**16
_MAX_HEADER_BYTES = 256
_DOUBT = "The header may be wrong, or the file is text (the format word2vec_text)."

_log = logging.getLogger(__name__)


def parse_header(line: bytes, path: Path, number: int, least_value_bytes: int) -> tuple[int, int]:
    """The line `ROWS DIM` that starts word2vec's files, unless the file is too small for it."""
    place = f"{path}, line {number}"
    if not (match := HEADER.fullmatch(line)):
        raise rc.DataError(
            f"{place}: expected the header 'ROWS DIM' and found {rc.quote(line)}. "
            "A text file without one has the format glove."
        )
    rows, dim = map(int, match.groups())
    declared = f"{place}: the header declares {rows} rows of {dim} numbers"
    if not 1 <= dim <= MAX_DIM:
        raise rc.DataError(f"{declared}, but a row must have from 1 to {MAX_DIM:,}.")
    size = known_size(path) or 0
    most = size // (dim * least_value_bytes + 1)
    # A small file is read through instead, which shows just where it goes wrong.
    if size > CHUNK_BYTES and rows > most:
        raise rc.DataError(
            f"{declared}, but the file's {size} bytes hold at most {most}. "
            "It is cut short, or of another format."
        )
    return rows, dim


@attrs.frozen(kw_only=True)
class Word2VecBinary(StreamingFormat):
    """word2vec's binary files: the line `ROWS DIM`, then each word, a space and its float32s.

    A word cannot hold a space. `encoding` is that of the words, and `errors="replace"` keeps a
    word that was cut inside a character. `dim`, if given, is checked.
    """

    def __attrs_post_init__(self) -> None:
        if not is_like_ascii(self.encoding):
            raise rc.ConfigError(f"A word2vec binary file cannot hold words in {self.encoding}.")

    def read(self, path: Path | str) -> rc.Embeddings:
        size = known_size(Path(path)) or 0  # Growing the matrix would double the time.
        return rc.Embeddings.concatenate(self.read_blocks(path), expected_bytes=size)

    def _read(self, path: Path) -> Iterator[rc.Embeddings]:
        with rc.io.open_file(path) as file:
            line = file.readline(_MAX_HEADER_BYTES)
            rows, dim = parse_header(
                line.removeprefix(codecs.BOM_UTF8), path, 1, least_value_bytes=4
            )
            yield rc.Embeddings(np.empty((0, dim), np.float32), [])
            yield from self._read_rows(file, path, rows, dim, offset=len(line))

    def _read_rows(
        self, file: IO[bytes], path: Path, rows: int, dim: int, offset: int
    ) -> Iterator[rc.Embeddings]:
        """`offset` is the place in the file of `data`, the bytes in hand."""
        # A row is a word, a space and its vector. The line end before it is optional.
        a_row = re.compile(rb"\n*+([^ \n]{1,%d}+) (.{%d})" % (_MAX_WORD_BYTES, 4 * dim), re.DOTALL)
        found, data = 0, b""
        while found < rows:
            chunk = file.read(max(CHUNK_BYTES, 4 * dim))
            data += chunk
            used = 0
            words, vectors = [], []
            while found < rows and (row := a_row.match(data, used)):
                try:
                    words.append(row[1].decode(self.encoding, self.errors))
                except UnicodeError as error:
                    raise rc.DataError(
                        f"{path}, byte {offset + row.start(1)}: the word of row {found + 1}, "
                        f"{rc.quote(row[1])}, {undecodable(self.encoding)} If that is no word, "
                        "check the header."
                    ) from error
                vectors.append(row[2])
                found, used = found + 1, row.end()
            data, offset = data[used:], offset + used
            if words:
                matrix = np.frombuffer(bytearray().join(vectors), "<f4").reshape(-1, dim)
                yield rc.Embeddings(matrix, words)
            elif len(data) > _MAX_WORD_BYTES + 2 + 4 * dim or _BAD_WORD.match(data):
                raise rc.DataError(
                    f"{path}, byte {offset}: the word of row {found + 1} is empty, holds a line "
                    f"end or is over the limit of {_MAX_WORD_BYTES:,} bytes. {_DOUBT}"
                )
            elif not chunk:
                raise rc.DataError(
                    f"{path}, byte {offset}: the header declares {rows} rows, but the file ends "
                    f"after {found} and {len(data)} more bytes. It may be cut short. {_DOUBT}"
                )
        while data or (data := file.read(CHUNK_BYTES)):
            if rest := data.lstrip(b" \r\n"):
                raise rc.DataError(
                    f"{path}, byte {offset + len(data) - len(rest)}: the header declares "
                    f"{rows} rows, but more follows them. {_DOUBT}"
                )
            data, offset = b"", offset + len(data)

    def _write(self, table: TableStream, path: Path) -> None:
        super()._write(table, path)
        if table.dtype != np.float32:
            _log.warning("%s can hold only float32, so the float64 values were rounded.", path)

    def _header(self, table: TableStream) -> bytes:
        return b"%d %d\n" % (table.rows, table.dim)

    @np.errstate(all="ignore")
    def _body(self, block: rc.Embeddings, rows_before: int, path: Path) -> bytes:
        rounded = np.ascontiguousarray(block.vectors, "<f4")
        if block.vectors.itemsize > 4:
            too_large = np.argwhere(np.isinf(rounded) & np.isfinite(block.vectors))
            if len(too_large):
                row, column = too_large[0]
                raise rc.DataError(
                    f"{path} cannot hold {block.vectors[row, column]}, in row "
                    f"{rows_before + row + 1}: it is too large for float32. Choose another format."
                )
        rows = zip(block.words or (), rounded, strict=True)
        return b"".join([b"%b %b\n" % (word.encode(self.encoding), row.data) for word, row in rows])

    def _word_fault(self, word: str, line: int) -> str | None:
        if len(word.encode()) > _MAX_WORD_BYTES:
            return f"it is over the limit of {_MAX_WORD_BYTES:,} bytes"
        return "it holds a space" if " " in word else None


@rc.hookimpl
def register_embedding_formats() -> dict[str, type[rc.EmbeddingFormat]]:
    return {"word2vec_binary": Word2VecBinary}
