"""The base of formats that move a table a block of rows at a time."""

import abc
import array
import contextlib
import itertools
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Literal

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc

Floats = npt.NDArray[np.floating[Any]]

# A block holds at least one row, so this bounds a block.
MAX_DIM = 2**24
CHUNK_BYTES = 2**20
_BLOCK_VALUES = 2**16

log = logging.getLogger(__name__)


class TableStream:
    """The blocks of a table on their way to a file, none of them large."""

    def __init__(self, blocks: Iterable[rc.Embeddings]) -> None:
        blocks = iter(blocks)
        first = next(blocks, None)
        if first is None:
            raise rc.DataError("There are no blocks to write. An empty table is one empty block.")
        if not isinstance(first, rc.Embeddings):
            raise rc.ConfigError(
                f"Expected rc.Embeddings(vectors, words), not {type(first).__name__}."
            )
        self._first, self._blocks = first, itertools.chain([first], blocks)
        self.dim, self.dtype, self.metadata = first.dim, first.vectors.dtype, first.metadata
        self.has_words = first.words is not None
        # The rows before the block in hand; in the end, all of them.
        self.rows = 0

    def __iter__(self) -> Iterator[rc.Embeddings]:
        step = max(1, _BLOCK_VALUES // self.dim)
        for block in self._blocks:
            self._first.check_joins(block)
            for start in range(0, len(block), step):
                rows = slice(start, start + step)
                words = None if block.words is None else block.words[rows]
                piece = rc.Embeddings(block.vectors[rows], words)
                yield piece
                self.rows += len(piece)


def whole_number(least: int, most: int) -> Any:
    """A field for an option that is unset or lies in this range."""

    def check(_: object, field: "attrs.Attribute[Any]", value: int | None) -> None:
        if value is not None:
            rc.check_integer(field.name, value, least, most)

    return attrs.field(default=None, validator=check)


@attrs.frozen(kw_only=True)
class StreamingFormat(rc.EmbeddingFormat):
    """Write `_read`, `_header` and `_body`."""

    file_options = ("words", "encoding", "errors")
    write_options = ("decimals",)

    dim: int | None = whole_number(1, MAX_DIM)
    encoding: str = attrs.field(default="utf-8", converter=rc.codec_name)
    errors: Literal["strict", "replace"] = "strict"

    @abc.abstractmethod
    def _read(self, path: Path) -> Iterator[rc.Embeddings]: ...

    @abc.abstractmethod
    def _header(self, table: TableStream) -> bytes: ...

    @abc.abstractmethod
    def _body(self, block: rc.Embeddings, rows_before: int, path: Path) -> bytes: ...

    def read(self, path: Path | str) -> rc.Embeddings:
        return rc.Embeddings.concatenate(self.read_blocks(path))

    def write(self, table: rc.Embeddings, path: Path | str) -> None:
        self.write_blocks([table], path)

    def read_blocks(self, path: Path | str) -> Iterator[rc.Embeddings]:
        for block in _warning_of_repeats(self._read(Path(path)), Path(path)):
            self._check_dim(block.dim, f"The rows of {path}")
            yield block

    def write_blocks(self, blocks: Iterable[rc.Embeddings], path: Path | str) -> None:
        table = TableStream(blocks)
        self._check_dim(table.dim, f"The rows to write to {path}")
        self._write(table, Path(path))

    def _write(self, table: TableStream, path: Path) -> None:
        if not table.has_words:
            raise rc.ConfigError(
                f"Cannot write {path}: it needs a word for each row, and the table has none. "
                "Read it with the option `words`, which names a file with one word a line."
            )
        with writing(path) as [file], self._after_header(file, table, path) as body:
            for block in table:
                self._check_words(block, table.rows, path)
                body.write(self._body(block, table.rows, path))

    @contextlib.contextmanager
    def _after_header(self, file: IO[bytes], table: TableStream, path: Path) -> Iterator[IO[bytes]]:
        """Where to write the body. A header counts the rows, so it is known only afterwards."""
        # Beside the output, since the folder for temporary files may be small or held in memory.
        with tempfile.TemporaryFile(dir=path.resolve().parent) as body:
            yield body
            body.seek(0)
            file.write(self._header(table))
            shutil.copyfileobj(body, file, CHUNK_BYTES)

    def _lines(self, lines: Sequence[str], path: Path) -> bytes:
        """`lines` in the encoding, with no byte-order mark, which only a file's start may have."""
        if max(len(line.encode()) for line in lines) > rc.MAX_LINE_BYTES:
            raise rc.DataError(
                f"Cannot write {path}: a line would be over the limit of "
                f"{rc.MAX_LINE_BYTES >> 20} MiB. Choose a binary format."
            )
        return "\n".join([*lines, ""]).encode(self.encoding).removeprefix("".encode(self.encoding))

    def _check_words(self, block: rc.Embeddings, rows_before: int, path: Path) -> None:
        for row, word in enumerate(block.words or (), rows_before + 1):
            if not word or "\n" in word:
                fault: str | None = "it holds a line end" if word else "it is empty"
            elif word.encode(self.encoding, "replace").decode(self.encoding, "replace") != word:
                fault = f"{self.encoding.upper()} cannot spell it"
            else:
                fault = self._word_fault(word, row)
            if fault:
                raise rc.DataError(
                    f"{path} cannot hold the word of row {row}, {rc.quote(word)}: {fault}. "
                    "Change the word, or choose another format."
                )

    def _word_fault(self, word: str, line: int) -> str | None:
        """Why `word` would not read back from this line of its file, counted from 1."""
        starts_file = line == 1 and word.startswith("\ufeff")
        return "it starts with a byte-order mark, which reading drops" if starts_file else None

    def _check_dim(self, found: int, rows: str) -> None:
        if found > MAX_DIM:
            raise rc.DataError(f"{rows} have {found} numbers, over the limit of {MAX_DIM:,}.")
        if self.dim not in (None, found):
            raise rc.DataError(f"{rows} have {found} numbers, but dim is given as {self.dim}.")


def known_size(path: Path) -> int | None:
    """How many bytes reading `path` gives, unless it is compressed or a pipe."""
    is_plain = path.is_file() and not rc.io.is_compressed(path)
    return path.stat().st_size if is_plain else None


@contextlib.contextmanager
def writing(*paths: Path) -> Iterator[list[IO[bytes]]]:
    """Files that together take the place of `paths`, or of what they link to, if all goes well."""
    for path in paths:
        if path.exists() and not path.is_file():
            raise rc.ConfigError(f"Cannot write {path}: it is not a regular file. Name a file.")
    try:
        with contextlib.ExitStack() as stack:
            new = stack.enter_context(rc.io.write_together(*map(os.path.realpath, paths)))
            files = [stack.enter_context(each.open("wb")) for each in new]
            packed = map(rc.io.compressed, files, paths, itertools.repeat("wb"))
            yield [stack.enter_context(each) for each in packed]
    except OSError as error:
        names = " and ".join(map(str, paths))
        raise rc.DataError(f"Cannot write {names}: {error.strerror or error}.") from error


def undecodable(encoding: str) -> str:
    """What to say of a word that cannot be decoded."""
    return (
        f"is not valid {encoding.upper()}. word2vec can cut a long word inside a character: the "
        'option errors="replace" (--set errors=replace) then keeps every row. If the file is in '
        "another encoding, name that in the option `encoding`."
    )


def is_like_ascii(encoding: str) -> bool:
    """Whether rows can be split before their words are decoded."""
    return " \n".encode(encoding) == b" \n"


def _warning_of_repeats(blocks: Iterable[rc.Embeddings], path: Path) -> Iterator[rc.Embeddings]:
    """The same blocks, then one warning if any word came twice. It takes 8 bytes a word."""
    with tempfile.SpooledTemporaryFile(2**20) as words:
        hashes = array.array("q")
        for block in blocks:
            if block.words:
                hashes.extend(map(hash, block.words))
                words.write(("\n".join(block.words) + "\n").encode())
            yield block
        ordered = np.frombuffer(hashes, np.int64)
        ordered.sort()
        if repeated := ordered[1:][ordered[1:] == ordered[:-1]].tolist():
            words.seek(0)
            example = next(line[:-1] for line in words if hash(line[:-1].decode()) == repeated[0])
            log.warning(
                "%s has duplicate words, such as %s (repeats: %d). "
                "All rows are kept; a look-up finds the first.",
                path,
                rc.quote(example),
                len(repeated),
            )
