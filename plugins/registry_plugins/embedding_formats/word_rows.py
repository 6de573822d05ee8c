"""The embedding formats `glove` and `word2vec_text`: a word and its numbers on each line."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.embedding_formats._base import StreamingFormat, TableStream, whole_number
from registry_plugins.embedding_formats._text import (
    MOST_DECIMALS,
    NUMBER,
    Lines,
    format_rows,
    parse_as_json,
    read_table_lines,
)
from registry_plugins.embedding_formats.word2vec_binary import HEADER, parse_header


@attrs.frozen(kw_only=True)
class WordRowsFormat(StreamingFormat):
    """The base of both formats. The last `dim` fields of a line are numbers; the rest is a word."""

    decimals: int | None = whole_number(0, MOST_DECIMALS)
    dtype: Literal["float32", "float64"] = "float32"

    def _parse(self, lines: Lines, dim: int, reason: str) -> rc.Embeddings:
        """The rows in `lines`. `reason` tells, for errors, where `dim` comes from."""
        words, _, numbers = zip(*(line.partition(b" ") for line in lines.rows), strict=True)
        vectors = parse_as_json(numbers, dim, b" ", self.dtype) if all(words) else None
        if vectors is None:  # A word may hold spaces.
            words = tuple(_word(lines, row, dim, reason) for row in range(len(words)))
            numbers = tuple(line[len(w) + 1 :] for line, w in zip(lines.rows, words, strict=True))
            vectors = parse_as_json(numbers, dim, b" ", self.dtype)
        if vectors is None:
            vectors = [
                lines.numbers_in(row, text.split(b" "), self.dtype, "single spaces")
                for row, text in enumerate(numbers)
            ]
        return rc.Embeddings(vectors, lines.decoded(words, self.errors))

    def _body(self, block: rc.Embeddings, rows_before: int, path: Path) -> bytes:
        rows = zip(block.words or (), format_rows(block.vectors, " ", self.decimals), strict=True)
        return self._lines([f"{word} {numbers}" for word, numbers in rows], path)

    def _word_fault(self, word: str, line: int) -> str | None:
        if " " in word and _ends_in_number(word.encode()):
            return "its last part would be read as one number too many"
        return super()._word_fault(word, line)


@attrs.frozen(kw_only=True)
class Glove(WordRowsFormat):
    """GloVe's text files: a word and its numbers on each line, with no header.

    Numbers are read as `dtype`, and written without loss unless `decimals` rounds them.
    `encoding` is that of the file, and `errors="replace"` keeps a word that was cut inside a
    character. `dim`, if given, is checked.
    """

    def _read(self, path: Path) -> Iterator[rc.Embeddings]:
        first, rest = read_table_lines(path, self.encoding)
        line = first.rows[0]
        dim, reason = _count_numbers(line), f"as on line {first.numbers[0]}"
        if not dim:
            raise first.error(0, f"expected a word and its numbers, and found {_shown(line)}")
        if HEADER.fullmatch(line):
            reason += " (if that is a header, the format is word2vec_text)"
        for lines in itertools.chain([first], rest):
            yield self._parse(lines, dim, reason)

    def _header(self, table: TableStream) -> bytes:
        return "".encode(self.encoding)  # Any byte-order mark.

    @contextlib.contextmanager
    def _after_header(self, file: IO[bytes], table: TableStream, path: Path) -> Iterator[IO[bytes]]:
        file.write(self._header(table))
        yield file
        if not table.rows:
            raise rc.DataError(f"Cannot write {path}: a GloVe file needs at least one row.")


@attrs.frozen(kw_only=True)
class Word2VecText(WordRowsFormat):
    """word2vec's text files and fastText's .vec: the line `ROWS DIM`, then a word and its numbers.

    Numbers are read as `dtype`, and written without loss unless `decimals` rounds them.
    `encoding` is that of the file, and `errors="replace"` keeps a word that was cut inside a
    character. `dim`, if given, is checked.
    """

    suffixes = (".vec",)

    def _read(self, path: Path) -> Iterator[rc.Embeddings]:
        first, body = read_table_lines(path, self.encoding)
        rows, dim = parse_header(first.rows[0], path, first.numbers[0], least_value_bytes=len(" 0"))
        yield rc.Embeddings(np.empty((0, dim), self.dtype), [])
        found, last = 0, first.numbers[0]
        for lines in body:
            if found + len(lines.rows) > rows:
                total = found + len(lines.rows) + sum(len(more.rows) for more in body)
                message = f"the header declares {rows} rows, but the file has {total}."
                raise lines.error(rows - found, message)
            yield self._parse(lines, dim, "as the header says")
            found, last = found + len(lines.rows), lines.numbers[-1]
        if found < rows:
            raise rc.DataError(
                f"{path}, line {last}: the header declares {rows} rows, but the file ends after "
                f"{found}. It is cut short, or the header is wrong."
            )

    def _header(self, table: TableStream) -> bytes:
        return f"{table.rows} {table.dim}\n".encode(self.encoding)

    def _word_fault(self, word: str, line: int) -> str | None:
        return super()._word_fault(word, line + 1)  # The header comes first.


def _word(lines: Lines, row: int, dim: int, reason: str) -> bytes:
    """All that comes before the last `dim` fields of a row."""
    line = lines.rows[row]
    word, *fields = line.rsplit(b" ", dim)
    if len(fields) < dim or _ends_in_number(word):
        found = max(_count_numbers(line), min(len(fields), dim - 1))
        fault = f"expected a word and {dim} numbers, {reason}, and found {found} in {_shown(line)}"
        raise lines.error(row, fault)
    if not word:
        raise lines.error(row, "expected a word before the numbers, found none.")
    return word


def _count_numbers(line: bytes) -> int:
    """How many numbers end `line`, its first field aside."""
    fields = line.split(b" ")[:0:-1]
    others = (count for count, field in enumerate(fields) if not NUMBER.fullmatch(field))
    return next(others, len(fields))


def _shown(line: bytes) -> str:
    is_odd = any(other in line for other in (b"\t", b",", b";", b"  "))
    return f"{rc.quote(line)}.{' Single spaces must separate the fields.' if is_odd else ''}"


def _ends_in_number(word: bytes) -> bool:
    # Without the strip, numbers set two spaces apart would pass as part of a word.
    _, space, last = word.rstrip(b" ").rpartition(b" ")
    return bool(space and NUMBER.fullmatch(last))


@rc.hookimpl
def register_embedding_formats() -> dict[str, type[rc.EmbeddingFormat]]:
    return {"glove": Glove, "word2vec_text": Word2VecText}
