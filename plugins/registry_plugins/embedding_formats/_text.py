"""Read and write rows of numbers as lines of text."""

import collections
import itertools
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.embedding_formats._base import CHUNK_BYTES, Floats, is_like_ascii, undecodable

MOST_DECIMALS = 1074  # No float64 has more than its smallest, 2**-1074.
NUMBER = re.compile(rb"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf)", re.IGNORECASE)


class Lines(NamedTuple):
    """A block of lines that are not blank, without their trailing spaces."""

    path: Path
    rows: list[bytes]
    numbers: list[int]
    encoding: str  # Of `rows`.

    def error(self, row: int, message: str) -> rc.DataError:
        return rc.DataError(f"{self.path}, line {self.numbers[row]}: {message}")

    def decoded(self, spellings: Sequence[bytes], errors: str) -> list[str]:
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
    def numbers_in(self, row: int, fields: list[bytes], dtype: npt.DTypeLike, gaps: str) -> Floats:
        """The `fields` of one row as numbers. `gaps` tells, for errors, what separates them."""
        # float() alone would also take "1_0" and "infinity".
        doubles = [float(field) if NUMBER.fullmatch(field) else np.inf for field in fields]
        values = np.array(doubles).astype(dtype)
        for place in np.flatnonzero(np.isinf(values)).tolist():
            is_number = NUMBER.fullmatch(field := fields[place])
            if not is_number or not field.lower().endswith(b"inf"):
                fault = f"is too large for {values.dtype}" if is_number else "is not a number"
                raise self.error(
                    row,
                    f"value {place + 1} of {len(fields)}, {rc.quote(field)}, {fault}. "
                    f"Expected numbers such as -0.25 or 1e-05, with {gaps} between them.",
                )
        return values


@np.errstate(over="ignore", under="ignore")
def parse_as_json(rows: Sequence[bytes], dim: int, gap: bytes, dtype: npt.DTypeLike) -> Any:
    """The matrix of `rows`, or None unless each is `dim` finite numbers as JSON spells them.

    Nearly all files are so, and take a seventh of the time of `Lines.numbers_in`.
    """
    text = b"[[%b]]" % (b"]%b[" % gap).join(rows)
    if b"\t" in text or b"\r" in text or (gap == b" " and b"," in text):
        return None
    codes = np.frombuffer(text, np.uint8)
    # Each gap becomes a comma. With bytes.replace, reading would take a quarter longer.
    codes = codes + (codes == ord(gap)) * np.uint8(ord(",") - ord(gap))
    try:
        lists = msgspec.json.decode(codes.data, type=list[list[float]])
        doubles = b"".join(itertools.starmap(struct.Struct(f"{dim}d").pack, lists))
    except (msgspec.DecodeError, struct.error):
        return None
    values = np.frombuffer(doubles).astype(dtype).reshape(-1, dim)
    if len(values) != len(rows) or not np.isfinite(values).all():
        return None
    # JSON takes -0 for the integer 0, which has no sign.
    with_zeros = (rows[row] for row in np.flatnonzero(~values.all(axis=1)).tolist())
    return None if any(re.search(rb"-0(?![.\d])", row) for row in with_zeros) else values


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

    def rest() -> Iterator[Lines]:
        last = top
        if len(top.rows) > 1:
            yield top._replace(rows=top.rows[1:], numbers=top.numbers[1:])
        for last in blocks:
            yield last
        _refuse_cut_number(top, last)

    return top._replace(rows=top.rows[:1]), rest()


def _refuse_cut_number(top: Lines, last: Lines) -> None:
    """Refuse a last number that has no line end, and fewer decimals than all the others seen."""
    rows = top.rows if last is top else top.rows + last.rows
    if len(top.rows) > 1 and re.fullmatch(rb"[-\d ,]+", rows[0]):  # It may be a header.
        rows = rows[1:]
    *others, final = b" ".join(rows).replace(b",", b" ").split(b" ")
    decimals = (len(field.partition(b".")[2]) for field in others if NUMBER.fullmatch(field))
    usual = next(decimals, 0)
    is_short = len(final.partition(b".")[2]) < usual and all(n == usual for n in decimals)
    is_unfinished = re.fullmatch(rb"[+-]?\d*(\.\d*)?", final) and (is_short or final.endswith(b"."))
    if is_unfinished and _may_end_in_number(last.path):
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


def format_rows(vectors: Floats, gap: str, decimals: int | None) -> list[str]:
    """Each row as text, which reads back to the same bits unless `decimals` rounds it."""
    if decimals is not None:
        number = f"%.{decimals}f"
    else:
        # The shortest form of a float32 may read back wrong by way of float64; nine digits never.
        number = "%.9g" if vectors.itemsize == 4 else "%.17g"
    form = gap.join([number] * vectors.shape[1])
    return [form % tuple(row) for row in vectors.tolist()]
