"""Say which columns are wanted from a file, and check what their cells hold."""

import itertools
import math
import numbers
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from registry_core.errors import DataError, quote, suggest

Cells = Sequence[Any]
Tally = Callable[[str, int], None]

_INTEGER = re.compile(r"[+-]?[0-9]{1,30}(?=(\.0*)?$)")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_WANTED = {"int": "a whole number of 64 bits", "float": "a number", "label": "a name or an integer"}
_SURROGATE = re.compile("[\ud800-\udfff]")


class BadCellError(Exception):
    """What is wrong in the row numbered `row` of a block."""

    def __init__(self, cause: str, row: int = 0) -> None:
        super().__init__(cause)
        self.row = row


class MissingColumnError(DataError):
    """A whole file lacks `column`."""

    column: "Column"
    """The column that was asked for."""


class Column(NamedTuple):
    """A column to read from a file of rows."""

    name: str | int
    """Its name in the file, or its position from 0 in a table with no header."""
    kind: Literal["text", "str", "int", "float", "label"] = "text"
    """Its type. "text" is what will be encoded, and a row is blank if all its text is."""
    option: str = ""
    """The option that names the column, for messages."""

    def absence(self, noun: str, present: Iterable[str]) -> str:
        """For a message: that this column is not among those `present`, with suggestions."""
        named = f", which the option `{self.option}` names" if self.option else ""
        return f"no {noun} {quote(self.name)}{named}. {suggest(str(self.name), present)}"

    def missing(self, message: object) -> MissingColumnError:
        """The error to raise when a whole file lacks this column."""
        error = MissingColumnError(message)
        error.column = self
        return error

    def of_texts(self, cells: Sequence[str]) -> Cells:
        """The cells of a table of text, in which numbers are spelt out, as this kind."""
        if self.kind in ("text", "str"):
            return cells if self.kind == "text" else list(cells)
        return self.checked([self._parsed(cell.strip()) for cell in cells])

    def checked(self, cells: list[Any]) -> list[Any]:
        """`cells` as this kind, or an error."""
        if self._are_plain(cells):
            return cells
        values = []
        for row, cell in enumerate(cells):
            value = self._value(cell)
            if value is None:
                found = "null" if cell is None else "empty" if cell == "" else quote(cell)
                or_else = f", or name another in the option `{self.option}`" if self.option else ""
                wanted = _WANTED.get(self.kind, "a string")
                raise BadCellError(
                    f"{quote(self.name)} is {found}, not {wanted}. Fix it{or_else}.", row
                )
            values.append(value)
        return values

    def _are_plain(self, cells: list[Any]) -> bool:
        """Whether the cells are sound as they are, which is seen without a call for each."""
        types = set(map(type, cells))
        if types == {str}:
            return self.kind in ("text", "str") or (self.kind == "label" and all(cells))
        if types == {int}:
            return self.kind in ("int", "label") and max(map(abs, cells)) < 2**63
        return types == {float} and self.kind == "float" and sum(map(abs, cells)) < 1e308

    def _parsed(self, cell: str) -> object:
        if self.kind == "label":
            # pandas writes whole numbers as 1.0 once their column has had a gap.
            return cell[:-2] if cell.endswith(".0") and cell[:-2].isdecimal() else cell
        if self.kind == "int":
            return int(digits[0]) if (digits := _INTEGER.match(cell)) else cell
        return float(cell) if _NUMBER.fullmatch(cell) else cell

    def _value(self, cell: Any) -> Any:
        """None if `cell` is not of this kind."""
        if isinstance(cell, str):
            return (
                str(cell)
                if self.kind in ("text", "str") or (self.kind == "label" and cell)
                else None
            )
        if isinstance(cell, bool):
            return str(cell).lower() if self.kind == "label" else None
        is_number = isinstance(cell, int | float | numbers.Real)  # The last for NumPy's.
        if self.kind in ("text", "str") or not is_number:
            return None
        if self.kind == "float":
            return float(cell) if -1e308 < cell < 1e308 else None
        is_whole = abs(cell) < 2**63 and cell == math.floor(cell)
        return int(cell) if is_whole else None


def refuse_surrogates(column: Column, cells: list[Any]) -> None:
    """JSON's escapes and Python's strings can hold half of a character. UTF-8 cannot."""
    if column.kind in ("int", "float"):
        return
    if not _SURROGATE.search("".join(itertools.filterfalse(str.isascii, map(str, cells)))):
        return
    for row, cell in enumerate(cells):
        if half := _SURROGATE.search(str(cell)):
            cause = f"{quote(column.name)} holds half of a character, the surrogate {half[0]!a}."
            raise BadCellError(f"{cause} Remove or complete it.", row)


def blank_rows(columns: Sequence[Column]) -> str:
    """What the summary calls the blank rows that were skipped."""
    return f"blank {'pairs' if sum(c.kind == 'text' for c in columns) > 1 else 'lines'} skipped"
