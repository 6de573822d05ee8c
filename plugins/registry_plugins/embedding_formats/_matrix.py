"""The base of formats that hold only a matrix, and keep its words in a list beside it."""

import abc
import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.embedding_formats._base import (
    CHUNK_BYTES,
    Floats,
    StreamingFormat,
    TableStream,
    known_size,
    writing,
)
from registry_plugins.embedding_formats._text import read_filled_lines

_log = logging.getLogger(__name__)


@attrs.frozen(kw_only=True)
class MatrixFormat(StreamingFormat):
    """Write `_read_matrix` and `_header`. By default, the body is the floats as they are."""

    words: Path | None = None

    @abc.abstractmethod
    def _read_matrix(self, path: Path) -> Iterator[rc.Embeddings]: ...

    def _body(self, block: rc.Embeddings, rows_before: int, path: Path) -> bytes:
        return block.vectors.astype(block.vectors.dtype.newbyteorder("<"), copy=False).tobytes()

    def files(self, path: Path | str) -> list[Path]:
        return [Path(path), self.words or Path(f"{path}.words.txt")]

    def _read(self, path: Path) -> Iterator[rc.Embeddings]:
        blocks = self._read_matrix(path)
        if self.words is None:
            yield from blocks
            return
        word_list = read_filled_lines(self.words, self.encoding)
        words = (word for lines in word_list for word in lines.decoded(lines.rows, self.errors))
        rows = taken = 0
        for block in blocks:
            batch = list(itertools.islice(words, len(block)))
            rows, taken = rows + len(block), taken + len(batch)
            if taken == rows:
                yield attrs.evolve(block, words=batch)
        taken += sum(1 for _ in words)
        if taken != rows:
            raise rc.DataError(
                f"{self.words} has {taken} words, but {path} has {rows} rows. "
                "A word list has one word a line, one for each row."
            )

    def _write(self, table: TableStream, path: Path) -> None:
        word_list = self.files(path)[1]
        if self.words and not table.has_words:
            raise rc.ConfigError(f"Cannot write the word list {word_list}: the table has no words.")
        if os.path.realpath(word_list) == os.path.realpath(path):
            raise rc.ConfigError(f"{path} cannot be both the matrix and its word list.")
        outputs = [path, word_list] if table.has_words else [path]
        with writing(*outputs) as files, self._after_header(files[0], table, path) as body:
            if table.has_words:
                files[1].write("".encode(self.encoding))  # Any byte-order mark.
            for block in table:
                body.write(self._body(block, table.rows, path))
                if block.words:
                    self._check_words(block, table.rows, word_list)
                    files[1].write(self._lines(block.words, word_list))
        if table.has_words and not self.words:
            _log.info("%s cannot hold words, so they are in %s.", path, word_list)

    def _word_fault(self, word: str, line: int) -> str | None:
        if word.endswith((" ", "\r")):
            return "it ends in a space or a CR, which reading drops"
        return super()._word_fault(word, line)


def read_rows(
    file: IO[bytes], path: Path, shape: tuple[int, int], dtype: np.dtype[Any], start: int
) -> Iterator[Floats]:
    """The rest of `file`, which stands at byte `start`, as blocks of rows: at least one."""
    rows, dim = shape
    check_size(path, start, rows * dim, dtype, known_size(path))
    step, size = max(1, CHUNK_BYTES // (dim * dtype.itemsize)), start
    for first in range(0, max(rows, 1), step):
        wanted = min(step, rows - first) * dim * dtype.itemsize
        data = file.read(wanted)
        size += len(data)
        if len(data) < wanted:
            break
        yield np.frombuffer(data, dtype).reshape(-1, dim)
    # The size of a compressed file or a pipe is known only now.
    size += sum(map(len, iter(lambda: file.read(CHUNK_BYTES), b"")))
    check_size(path, start, rows * dim, dtype, size)


def check_size(path: Path, start: int, count: int, dtype: np.dtype[Any], size: int | None) -> None:
    """Refuse a file of `size` bytes, if known, unless just `count` floats follow byte `start`."""
    expected = start + count * dtype.itemsize
    if size is not None and size != expected:
        raise rc.DataError(
            f"{path}, byte {size}: the header declares {count} values, so the file should have "
            f"{expected} bytes, but it has {size}, which hold {(size - start) // dtype.itemsize}. "
            "It is cut short or damaged, or of another format."
        )
