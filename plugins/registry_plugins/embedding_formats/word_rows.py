"""The embedding formats `glove` and `word2vec_text`: a word and its numbers on each line."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.embedding_formats._base import StreamingFormat, TableStream
from registry_plugins.embedding_formats._files import header_last, text_writer, writing
from registry_plugins.embedding_formats._text import (
    NUMBER,
    Lines,
    decimals_field,
    format_rows,
    joined,
    read_table_lines,
)
from registry_plugins.embedding_formats.word2vec_binary import HEADER, Word2VecHeader


@attrs.frozen(kw_only=True)
class WordRowsFormat(StreamingFormat):
    """The base of both formats. The last `dim` fields of a line are numbers; the rest is a word."""

    decimals: int | None = decimals_field()
    dtype: Literal["float32", "float64"] = "float32"

    def _parse(self, lines: Lines, dim: int, reason: str) -> rc.Embeddings:
        """The rows in `lines`. `reason` tells, for errors, where `dim` comes from."""
        spellings, numbers = [], []
        for row, line in enumerate(lines.rows):
            spaces = line.count(b" ")
            word = line.partition(b" ")[0] if spaces == dim else line.rsplit(b" ", dim)[0]
            if spaces < dim or (spaces > dim and _ends_in_number(word)):
                found = max(_count_numbers(line), min(spaces, dim - 1))
                raise lines.error(
                    row,
                    f"expected a word and {dim} numbers, {reason}, and found {found} in "
                    f"{_shown(line)}",
                )
            if not word:
                raise lines.error(row, "expected a word before the numbers, found none.")
            spellings.append(word)
            numbers.append(line[len(word) + 1 :])
        words = lines.decoded(spellings, self.errors)
        return rc.Embeddings(lines.parse(numbers, dim, b" ", self.dtype), words)

    def _format(self, block: rc.Embeddings, rows_before: int, path: Path) -> bytes:
        """The lines of `block`, in UTF-8."""
        self._spelt(block, rows_before, path)
        rows = zip(block.words or (), format_rows(block.vectors, b" ", self.decimals), strict=True)
        return joined([b"%b %b" % (word.encode(), numbers) for word, numbers in rows], path)

    def _word_fault(self, word: str, row: int) -> str | None:
        if " " in word and _ends_in_number(word.encode()):
            return "its last part would be read as one number too many"
        return super()._word_fault(word, row)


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

    def _write(self, table: TableStream, path: Path) -> None:
        table.require_words(path)
        with writing(path) as (file,):
            write = text_writer(file, self.encoding)
            for block in table:
                write(self._format(block, table.rows, path))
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
        rows, dim = Word2VecHeader.parse(
            first.rows[0], path, first.numbers[0], least_value_bytes=len(" 0")
        )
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

    def _write(self, table: TableStream, path: Path) -> None:
        table.require_words(path)
        with writing(path) as (file,):
            write = text_writer(file, self.encoding)
            with header_last(write, path, lambda: Word2VecHeader.line(table)) as body:
                for block in table:
                    body.write(self._format(block, table.rows, path))

    def _word_fault(self, word: str, row: int) -> str | None:
        return super()._word_fault(word, row + 1)  # The header comes first.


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
