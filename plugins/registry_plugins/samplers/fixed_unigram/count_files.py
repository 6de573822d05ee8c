"""Read the counts of a vocabulary file: on each line, what follows the last comma.

A line without a comma is all count, and a blank line is skipped. A line that can be read in two
ways is an error.
"""

import math
import re
from pathlib import Path

import numpy as np
import numpy.typing as npt

import registry_core as rc

_PLAIN = re.compile(r"(?:[^,;\t\r]*,)?(\d{1,15})", re.ASCII)
_NUMBER = re.compile(r'("?)(\+?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)\1', re.ASCII)
_COUNT_THEN_CR = re.compile(r"(?:^|,) ?[\d.]+\r", re.ASCII)
# Numbers such as 1,200 and 1.200,5, whose comma would be taken for the end of the word.
_WITH_COMMA = r"\+?\d[\d.]*,\d+(?:\.\d+|[eE][+-]?\d+)?$"
_THOUSANDS = r"[1-9]\d{0,2},\d{3}(?:\.\d+)?$"
_AFTER_SEPARATOR = re.compile(rf", ?\d{{1,3}},\d{{3}}(?:\.\d+)?$|[;\t] ?{_WITH_COMMA}", re.ASCII)
_TWO_READINGS = (
    "the comma in {} may be a thousands separator or a decimal mark. Write each line as "
    "`word,1200.5` or, if what comes before the comma is the word, put it in double quotes."
)


def read_counts(path: Path) -> npt.NDArray[np.float64]:
    with rc.io.open_file(path) as file:  # The words are not used, so they may be in any encoding.
        every_line = file.read().decode("utf-8-sig", "replace").split("\n")
    lines = {number: line for number, line in enumerate(map(str.strip, every_line), 1) if line}
    counts = []
    for number, line in lines.items():
        try:
            counts.append(float(plain[1]) if (plain := _PLAIN.fullmatch(line)) else _count_of(line))
        except ValueError as error:
            raise rc.DataError(f"{path}, line {number}: {error}") from None
    _check_commas(lines, path)
    _check_points(lines, path)
    return np.array(counts, np.float64)


def _count_of(line: str) -> float:
    if _COUNT_THEN_CR.search(line):
        raise ValueError("the lines end in CR alone. Save the file with LF or CRLF line ends.")
    if _AFTER_SEPARATOR.search(line):
        raise ValueError(_TWO_READINGS.format(rc.quote(line)))
    number = _NUMBER.fullmatch(line.rpartition(",")[2].strip())
    if number is None or math.isinf(count := float(number[2])):
        raise ValueError(
            f"{rc.quote(line)} does not give a count, which is a finite number of at least 0. "
            "Write each line as `word,count` or a bare count, with no header."
        )
    return count


def _check_commas(lines: dict[int, str], path: Path) -> None:
    """Refuse `10,500`, or `the 1,200`, unless other lines show that a comma ends each word."""
    doubtful = f"^{_WITH_COMMA}"
    if all("," in line for line in lines.values()):
        doubtful = f"^{_THOUSANDS}|[ |:]{_WITH_COMMA}"
        if not all(re.search(doubtful, line) for line in lines.values()):
            return
    for number, line in lines.items():
        if "," in line and re.search(doubtful, line):
            raise rc.DataError(f"{path}, line {number}: {_TWO_READINGS.format(rc.quote(line))}")


def _check_points(lines: dict[int, str], path: Path) -> None:
    """Refuse 1.200 beside counts such as 35, unless another count shows a decimal point."""
    doubtful, has_integers = None, False
    for number, line in lines.items():
        count = line.rpartition(",")[2].strip(' \t"')
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", count):
            doubtful = doubtful or f"line {number}: the point in {rc.quote(line)}"
        elif len(count) <= 3 and count.isdigit():
            has_integers = True
        else:
            return
    if doubtful and has_integers:
        raise rc.DataError(
            f"{path}, {doubtful} may be a thousands separator. Remove it or, if it is a decimal "
            "point, add a zero at the end."
        )
