"""The embedding format `word2vec_binary`."""

import codecs
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, Self

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.embedding_formats._base import (
    MAX_DIM,
    Floats,
    StreamingFormat,
    TableStream,
    is_like_ascii,
    undecodable,
)
from registry_plugins.embedding_formats._files import CHUNK_BYTES, header_last, known_size, writing

HEADER = re.compile(rb" *(\d{1,30}) +(\d{1,30})\s*")
_MAX_WORD_BYTES = 2**16
_MAX_HEADER_BYTES = 256
_LF = ord("\n")
_DOUBT = "The header may be wrong, or the file is text (the format word2vec_text)."

_log = logging.getLogger(__name__)


class Word2VecHeader(NamedTuple):
    """The line `ROWS DIM` that starts word2vec's files, text and binary."""

    rows: int
    dim: int

    @classmethod
    def parse(cls, line: bytes, path: Path, number: int, least_value_bytes: int) -> Self:
        """The header in `line`, unless the file is too small for it."""
        place = f"{path}, line {number}"
        match = HEADER.fullmatch(line)
        if not match:
            raise rc.DataError(
                f"{place}: expected the header 'ROWS DIM' and found {rc.quote(line)}. "
                "A text file without one has the format glove."
            )
        rows, dim = map(int, match.groups())
        if not 1 <= dim <= MAX_DIM:
            raise rc.DataError(
                f"{place}: the header declares {rows} rows of {dim} numbers, "
                f"but a row must have from 1 to {MAX_DIM:,}."
            )
        size = known_size(path) or 0
        most = size // (dim * least_value_bytes + 1)
        # A small file is read through instead, which shows just where it goes wrong.
        if size > CHUNK_BYTES and rows > most:
            raise rc.DataError(
                f"{place}: the header declares {rows} rows of {dim} numbers, but the file's "
                f"{size} bytes hold at most {most}. It is cut short, or of another format."
            )
        return cls(rows, dim)

    @staticmethod
    def line(table: TableStream) -> bytes:
        return b"%d %d\n" % (table.rows, table.dim)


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
            header = Word2VecHeader.parse(
                line.removeprefix(codecs.BOM_UTF8), path, 1, least_value_bytes=4
            )
            yield rc.Embeddings(np.empty((0, header.dim), np.float32), [])
            yield from self._read_rows(file, path, header, offset=len(line))

    def _read_rows(
        self, file: IO[bytes], path: Path, header: Word2VecHeader, offset: int
    ) -> Iterator[rc.Embeddings]:
        """`offset` is the place in the file of the bytes in hand."""
        width, found, data = 4 * header.dim, 0, b""
        while found < header.rows:
            chunk = file.read(max(CHUNK_BYTES, width))
            if not chunk:
                raise rc.DataError(
                    f"{path}, byte {offset}: the header declares {header.rows} rows, but the file "
                    f"ends after {found} and {len(data)} more bytes. It may be cut short. {_DOUBT}"
                )
            data += chunk
            starts = _vector_starts(data, width, header.rows - found)
            if starts:
                words = self._words(data, starts, width, path, offset, found)
                # Element i of this view is the vector that starts at byte i.
                vectors = np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))
                yield rc.Embeddings(vectors[starts].view("<f4").reshape(-1, header.dim), words)
                used = starts[-1] + width
                data, offset, found = data[used:], offset + used, found + len(starts)
            elif len(data) > _MAX_WORD_BYTES + 2 + width:
                raise rc.DataError(
                    f"{path}, byte {offset}: the word of row {found + 1} is over the limit of "
                    f"{_MAX_WORD_BYTES:,} bytes. {_DOUBT}"
                )
        while data or (data := file.read(CHUNK_BYTES)):
            if rest := data.lstrip(b" \r\n"):
                raise rc.DataError(
                    f"{path}, byte {offset + len(data) - len(rest)}: the header declares "
                    f"{header.rows} rows, but more follows them. {_DOUBT}"
                )
            data, offset = b"", offset + len(data)

    def _words(
        self, data: bytes, starts: list[int], width: int, path: Path, offset: int, rows_before: int
    ) -> list[str]:
        words: list[str] = []
        place, encoding, errors = 0, self.encoding, self.errors

        def refusal(fault: str) -> rc.DataError:
            return rc.DataError(
                f"{path}, byte {offset + start - 1 - len(spelt)}: the word of row "
                f"{rows_before + len(words) + 1}, {rc.quote(spelt)}, {fault}"
            )

        for start in starts:
            spelt = data[place : start - 1].lstrip(b"\n")
            if not spelt or _LF in spelt:
                raise refusal(f"is empty or holds a line end. {_DOUBT}")
            try:
                words.append(spelt.decode(encoding, errors))
            except UnicodeError as error:
                fault = f"{undecodable(encoding)} If that is no word, check the header."
                raise refusal(fault) from error
            place = start + width
        return words

    def _write(self, table: TableStream, path: Path) -> None:
        table.require_words(path)
        with (
            writing(path) as (file,),
            header_last(file.write, path, lambda: Word2VecHeader.line(table)) as body,
        ):
            for block in table:
                words = self._spelt(block, table.rows, path)
                rows = zip(words, _as_float32(block.vectors, table.rows, path), strict=True)
                body.write(b"".join([b"%b %b\n" % (word, row.data) for word, row in rows]))
        if table.dtype != np.float32:
            _log.warning("%s can hold only float32, so the float64 values were rounded.", path)

    def _word_fault(self, word: str, row: int) -> str | None:
        if len(word.encode()) > _MAX_WORD_BYTES:
            return f"it is over the limit of {_MAX_WORD_BYTES:,} bytes"
        return "it holds a space" if " " in word else None


def _vector_starts(data: bytes, width: int, most: int) -> list[int]:
    """Where the vectors of the first whole rows in `data` start."""
    starts, place, last = [], 0, len(data) - width
    for _ in range(most):
        # Beside the word, there is room for the line end before it and the space after it.
        place = data.find(b" ", place, place + _MAX_WORD_BYTES + 2) + 1
        if not 0 < place <= last:
            break
        starts.append(place)
        place += width
    return starts


def _as_float32(vectors: Floats, rows_before: int, path: Path) -> Floats:
    with np.errstate(all="ignore"):
        rounded = np.ascontiguousarray(vectors, "<f4")
    if vectors.itemsize > 4:
        for row, column in np.argwhere(np.isinf(rounded) & np.isfinite(vectors)):
            raise rc.DataError(
                f"{path} cannot hold {vectors[row, column]}, in row {rows_before + row + 1}: "
                "it is too large for float32. Choose another format."
            )
    return rounded


@rc.hookimpl
def register_embedding_formats() -> dict[str, type[rc.EmbeddingFormat]]:
    return {"word2vec_binary": Word2VecBinary}
