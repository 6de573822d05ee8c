"""Read and write rows of numbers as lines of text."""

import collections
import contextlib
import itertools
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.embedding_formats._base import (
    Floats,
    is_like_ascii,
    undecodable,
    whole_number,
)
from registry_plugins.embedding_formats._files import CHUNK_BYTES

NUMBER = re.compile(rb"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf)", re.IGNORECASE)


class Lines(NamedTuple):
    """A block of lines that are not blank, without their trailing spaces."""

    path: Path
    rows: list[bytes]
    numbers: list[int]
    encoding: str  # Of `rows`.

    def error(self, row: int, message: str) -> rc.DataError:
        return rc.DataError(f"{self.path}, line {self.numbers[row]}: {message}")

    def decoded(self, spellings: list[bytes], errors: str) -> list[str]:
        """A word for each row."""
        words: list[str] = []
        try:
            for spelt in spellings:
                words.append(spelt.decode(self.encoding, errors))
        except UnicodeError:
            fault = f"the word {rc.quote(spelt)} {undecodable(self.encoding)}"
            raise self.error(len(words), fault) from None
        return words

    @np.errstate(over="ignore", under="ignore")
    def parse(self, rows: list[bytes], dim: int, separator: bytes, dtype: npt.DTypeLike) -> Floats:
        """The matrix of `rows`, each of which has `dim` fields."""
        # Most numbers are valid JSON, and msgspec takes two thirds of the time of np.loadtxt.
        text = b"[%b]" % b",".join(rows).replace(separator, b",")
        with contextlib.suppress(msgspec.DecodeError, struct.error):
            doubles = struct.pack(
                f"{len(rows) * dim}d", *msgspec.json.decode(text, type=list[float])
            )
            values = np.frombuffer(doubles).astype(dtype)
            # JSON takes a tab for padding, and -0 for the integer 0.
            is_odd = b"\t" in text or (not values.all() and re.search(rb"-0[] ,]", text))
            if not is_odd and np.isfinite(values).all():
                return values.reshape(-1, dim)
        return np.array([self._row(*each, separator, dtype) for each in enumerate(rows)])

    def _row(self, row: int, text: bytes, separator: bytes, dtype: npt.DTypeLike) -> Floats:
        fields = [field.strip(b" ") for field in text.split(separator)]
        # float() alone would also take "1_0" and "infinity".
        values = np.array([float(f) if NUMBER.fullmatch(f) else np.inf for f in fields]).astype(
            dtype
        )
        for place in np.flatnonzero(np.isinf(values)).tolist():
            is_number = NUMBER.fullmatch(field := fields[place])
            if not is_number or not field.lower().endswith(b"inf"):
                fault = f"is too large for {values.dtype}" if is_number else "is not a number"
                between = "commas" if separator == b"," else "single spaces"
                raise self.error(
                    row,
                    f"value {place + 1} of {len(fields)}, {rc.quote(field)}, {fault}. "
                    f"Expected numbers such as -0.25 or 1e-05, with {between} between them.",
                )
        return values


def read_filled_lines(path: Path, encoding: str) -> Iterator[Lines]:
    """The lines of `path` that hold anything, in blocks of at least one."""
    first, is_raw = 1, is_like_ascii(encoding)
    for block in rc.read_lines(path, encoding=None if is_raw else encoding):
        text, bounds = block.buffer, itertools.pairwise(block.offsets.tolist())
        rows = [text[start:end].rstrip(b" ") for start, end in bounds]
        if numbers := [number for number, row in enumerate(rows, first) if row]:
            yield Lines(path, list(filter(None, rows)), numbers, encoding if is_raw else "utf-8")
        first += len(block)


def read_table_lines(path: Path, encoding: str) -> tuple[Lines, Iterator[Lines]]:
    """The first line of a table of numbers, which may be a header, and blocks of the others."""
    blocks = read_filled_lines(path, encoding)
    if (top := next(blocks, None)) is None:
        raise rc.DataError(f"{path} is empty.")

    def rest(last: Lines) -> Iterator[Lines]:
        if last.rows[1:]:
            yield last._replace(rows=last.rows[1:], numbers=last.numbers[1:])
        for last in blocks:
            yield last
        _refuse_cut_number(top, last)

    return top._replace(rows=top.rows[:1]), rest(top)


def _refuse_cut_number(top: Lines, last: Lines) -> None:
    """A last number with no line end must not be shorter than all at both ends of the file."""
    is_header = len(top.rows) > 1 and re.fullmatch(rb"[-\d ,]+", top.rows[0])
    rows = top.rows[bool(is_header) :] + (last.rows if last is not top else [])
    *others, final = re.split(rb"[ ,]+", rows.pop())
    fields = itertools.chain(others, (f for row in rows for f in re.split(rb"[ ,]+", row)))
    lengths = (len(field.partition(b".")[2]) for field in fields if NUMBER.fullmatch(field))
    usual, match = next(lengths, 0), re.fullmatch(rb"[+-]?\d*(\.\d*)?", final)
    is_short = len(final.partition(b".")[2]) < usual and all(n == usual for n in lengths)
    if match and (match[1] == b"." or is_short) and _may_end_in_number(last.path):
        raise last.error(
            -1,
            f"the file seems cut short inside its last number, {rc.quote(final)}. If it is whole, "
            "save it with a line end after that.",
        )


def _may_end_in_number(path: Path) -> bool:
    if not path.is_file():  # A pipe cannot be read again.
        return True
    with rc.io.open_file(path) as file:
        tail = b"".join(collections.deque(iter(lambda: file.read(CHUNK_BYTES), b""), 2))
    # In UTF-16 and UTF-32, zero bytes may follow a character's own.
    return tail.rstrip(b"\0")[-1:] in b"0123456789."


def decimals_field() -> Any:
    # No float64 has more decimals than its smallest, 2**-1074.
    return whole_number(0, 1074)


def format_rows(vectors: Floats, separator: bytes, decimals: int | None) -> list[bytes]:
    """Each row as text, which reads back to the same bits unless `decimals` rounds it."""
    if decimals is not None:
        number = b"%%.%df" % decimals
    else:
        # The shortest form of a float32 may read back wrong by way of float64; nine digits never.
        number = b"%.9g" if vectors.itemsize == 4 else b"%.17g"
    form = separator.join([number] * vectors.shape[1])
    return [form % tuple(row) for row in vectors.tolist()]


def joined(lines: list[bytes], path: Path) -> bytes:
    if max(map(len, lines)) > rc.MAX_LINE_BYTES:
        raise rc.DataError(
            f"Cannot write {path}: a line would be over the limit of "
            f"{rc.MAX_LINE_BYTES >> 20} MiB. "
            "Choose a binary format."
        )
    return b"\n".join([*lines, b""])
