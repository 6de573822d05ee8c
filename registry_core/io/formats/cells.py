"""Check the cells that a reader found: skip blank rows, and give each column its type."""

import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Texts
from registry_core.errors import DataError, quote
from registry_core.io.formats.columns import Cells, Column, RawBlock, problem_hint
from registry_core.io.lines import Tally

# U+3000 is the last character that Unicode counts as white space.
_SPACES = [chr(code).encode() for code in range(0x3001) if chr(code).isspace()]
_OPENS_SPACE = np.isin(np.arange(256), [space[0] for space in _SPACES])
_ENDS_SPACE = np.isin(np.arange(256), [space[-1] for space in _SPACES])
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}(?=(\.0*)?$)")
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_WANTED = {
    "int": "a whole number of 64 bits",
    "float": "a number",
    "label": "a name or an integer",
    "list": "a list",
}


def checked(raw: RawBlock, columns: Sequence[Column], keep_blank: bool, tally: Tally) -> RawBlock:
    """Texts come first, so that the values of a blank row do not matter."""
    texts = {n: Texts.of(_typed(raw, n, c)) for n, c in enumerate(columns) if c.kind == "text"}
    raw = raw._replace(cells=[texts.get(n, cells) for n, cells in enumerate(raw.cells)])
    blanks = {} if keep_blank else {n: _is_blank(cells) for n, cells in texts.items()}
    if any(blank.any() for blank in blanks.values()):
        raw = _without_blanks(raw, blanks)
        tally(blank_rows(columns), len(texts[min(texts)]) - len(raw.lines))
    return raw._replace(cells=[_typed(raw, n, column) for n, column in enumerate(columns)])


def blank_rows(columns: Sequence[Column]) -> str:
    """What the summary calls the blank rows that were skipped."""
    return f"blank {'pairs' if sum(c.kind == 'text' for c in columns) > 1 else 'lines'} skipped"


def parsed(cells: Sequence[str], column: Column) -> Cells:
    """A table's cells, in which numbers are spelt out. What is no number is left for `checked`."""
    if column.kind == "label":
        # pandas writes whole numbers as 1.0 once their column has had a gap.
        names = map(str.strip, cells)
        return [n[:-2] if n.endswith(".0") and n.lstrip("-")[:-2].isdecimal() else n for n in names]
    if column.kind == "int":
        return [int(digits[0]) if (digits := _INTEGER.match(c.strip())) else c for c in cells]
    if column.kind == "float":
        return [float(cell) if NUMBER.fullmatch(cell.strip()) else cell for cell in cells]
    return cells


def _is_blank(texts: Texts) -> npt.NDArray[np.bool_]:
    blank: npt.NDArray[np.bool_] = texts.lengths == 0
    rows = np.flatnonzero(~blank)
    # The first and the last byte clear nearly every row, with no string made.
    rows = rows[_OPENS_SPACE[texts.array[texts.offsets[rows]]]]
    rows = rows[_ENDS_SPACE[texts.array[texts.offsets[rows + 1] - 1]]]
    blank[rows] = [text.isspace() for text in texts.take(rows)]
    return blank


def _without_blanks(raw: RawBlock, blanks: dict[int, npt.NDArray[np.bool_]]) -> RawBlock:
    """The rows that have any text. In those, a blank text becomes the empty string."""
    rows = np.flatnonzero(~np.all(list(blanks.values()), axis=0))
    kept: list[Cells] = []
    for n, cells in enumerate(raw.cells):
        taken = cells.take(rows) if isinstance(cells, Texts) else [cells[r] for r in rows.tolist()]
        if n in blanks and blanks[n][rows].any():
            taken = ["" if text.isspace() else text for text in taken]
        kept.append(taken)
    return RawBlock(kept, raw.lines[rows], raw.place)


def _typed(raw: RawBlock, number: int, column: Column) -> Cells:
    cells = raw.cells[number]
    if column.kind == "json" or _are_plain(cells, column):
        return cells
    values = [_value(cell, column) for cell in cells]
    if None in values:
        cell = cells[row := values.index(None)]
        found = "null" if cell is None else "empty" if isinstance(cell, str) and not cell else None
        advice = f", or name another in the option `{column.option}`." if column.option else "."
        if column.kind == "text" and isinstance(cell, list):
            advice += problem_hint([str(column.name)]) or f" Its first item is {column.name}.0."
        raise DataError(
            f"{raw.place(int(raw.lines[row]))}: {quote(column.name)} is {found or quote(cell)}, "
            f"not {_WANTED.get(column.kind, 'a string')}. Fix it{advice}"
        )
    return values


def _are_plain(cells: Cells, column: Column) -> bool:
    """Whether the cells are sound as they are, which is seen without a call for each."""
    types = {str} if isinstance(cells, Texts) else set(map(type, cells))
    if types == {str}:
        return column.kind in ("text", "str") or (column.kind == "label" and all(cells))
    if types == {int}:
        return column.kind in ("int", "label") and max(map(abs, cells)) < 2**63
    return types == {float} and column.kind == "float" and sum(map(abs, cells)) < 1e308


def _value(cell: Any, column: Column) -> Any:
    """None if `cell` is not of the column's kind."""
    kind = column.kind
    if kind == "list":
        return [] if cell is None else cell if isinstance(cell, list) else None
    if isinstance(cell, str) and (kind in ("text", "str") or (kind == "label" and cell)):
        return str(cell)
    if isinstance(cell, bool):
        return str(cell).lower() if kind == "label" else None
    is_number = isinstance(cell, int | float | numbers.Real)  # The last for NumPy's.
    # pandas writes a gap as NaN.
    if cell is None or (isinstance(cell, str) and not cell) or (is_number and cell != cell):
        return "" if kind == "text" else column.default
    if kind in ("text", "str") or not is_number:
        return None
    if kind == "float":
        return float(cell) if -1e308 < cell < 1e308 else None
    return int(cell) if abs(cell) < 2**63 and cell == math.floor(cell) else None
