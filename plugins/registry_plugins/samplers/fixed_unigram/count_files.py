"""Read the counts of a vocabulary file: on each line, what follows the last comma.

A line without a comma is all count, and a blank line is skipped.
"""

import math
import re
import reprlib
from pathlib import Path

import numpy as np
import numpy.typing as npt

import registry_core as rc

_NUMBER = re.compile(r'("?)(\+?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)\1', re.ASCII)
_THOUSANDS = re.compile(r", ?\d{1,3},\d{3}$", re.ASCII)
_COUNT_THEN_CR = re.compile(r"(?:^|,) ?[\d.]+\r", re.ASCII)
_EXACT_DIGITS = 15  # What a float64 always holds.


def read_counts(path: Path) -> npt.NDArray[np.float64]:
    blocks, first_line = [np.empty(0)], 1
    # The words are not used, so they may be in any encoding: Latin-1 lets every byte through.
    for lines in rc.read_lines(path, encoding="latin-1"):
        counts = _plain_counts(lines)
        rest = np.flatnonzero(np.isnan(counts))
        for row, line in zip(rest.tolist(), lines.take(rest), strict=True):
            try:
                counts[row] = _count_of(line)
            except ValueError as error:
                raise rc.DataError(f"{path}, line {first_line + row}: {error}") from None
        blocks.append(counts[~np.isnan(counts)])
        first_line += len(lines)
    return np.concatenate(blocks)


def _count_of(raw: str) -> float:
    """One line's count, or NaN if it is blank."""
    line = (raw if raw.isascii() else raw.encode("latin-1").decode("utf-8-sig", "replace")).strip()
    if not line:
        return math.nan
    if _COUNT_THEN_CR.search(line):
        raise ValueError("entries are parted by CR alone. Save the file with LF or CRLF line ends.")
    if _THOUSANDS.search(line):
        raise ValueError(
            f"the count in {reprlib.repr(line)} may hold a thousands separator. Remove it or, if "
            "the comma belongs to the word, put the word in double quotes."
        )
    number = _NUMBER.fullmatch(line.rpartition(",")[2].strip())
    if number is None or math.isinf(count := float(number[2])):
        raise ValueError(
            f"{reprlib.repr(line)} does not give a count, which is a finite number of at least 0. "
            "Write each line as `word,count` or a bare count, with no header."
        )
    return count


def _plain_counts(lines: rc.Texts) -> npt.NDArray[np.float64]:
    """`_count_of` for all the lines whose count is just digits, at once; NaN for the others."""
    data, starts, ends = lines.array, lines.offsets[:-1], lines.offsets[1:]
    if not len(data) or b"\r" in lines.buffer:
        return np.full(len(lines), np.nan)
    commas = np.concatenate(([-1, -1], np.flatnonzero(data == ord(","))))
    last = np.searchsorted(commas, ends) - 1
    digits = ends - np.maximum(starts, commas[last] + 1)
    maybe_thousands = (digits == 3) & (commas[last - 1] >= starts)
    plain = (digits > 0) & (digits <= _EXACT_DIGITS) & ~maybe_thousands
    counts = np.zeros(len(lines))
    for place in range(digits.max(initial=0, where=plain)):
        digit = (data.take(ends - 1 - place, mode="clip") - ord("0")) * (place < digits)
        plain &= digit < 10  # Bytes below "0" have wrapped round.
        counts += digit * 10.0**place
    return np.where(plain, counts, np.nan)
