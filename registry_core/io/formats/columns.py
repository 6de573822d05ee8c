"""The columns that are wanted from a file, and the check of the cells that a reader found."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Texts
from registry_core.errors import DataError, quote, suggest
from registry_core.io.lines import Tally
from registry_core.rows.blocks import take_rows, with_origins
from registry_core.rows.values import first_fault, is_missing

Cells = Sequence[Any]
PATH_ADVICE = (
    'With `unit` set to "file", the values folder and file come from the path, as in '
    '`values = {folder = "label"}`.'
)

# Columns that show a file to be of another problem than the one that looks for a text in it.
_PROBLEMS = {
    **dict.fromkeys(["chosen", "rejected"], "preferences"),
    **dict.fromkeys(["messages", "conversations", "instruction", "completion"], "chat"),
    "tokens": "tagged",
}
# What stands for no value in a file, beside null and NaN.
_GAPS: dict[str, Cells] = {"label": [""], "int": [""], "float": ["", np.inf, -np.inf]}
# U+3000 is the last character that Unicode counts as white space.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_IS_BYTE_OF_SPACE = np.isin(np.arange(256), list(_SPACES.encode()))


class MissingColumnError(DataError):
    """A whole file lacks `column`."""

    column: "Column"
    """The column that was asked for."""


class Column(NamedTuple):
    """A column to read from a file of rows."""

    name: str | int
    """Its name in the file, or its position from 0 in a table with no header.

    In JSON and Parquet, a dot reaches into an object or a list: answers.text.0.
    """
    kind: Literal["text", "str", "int", "float", "label", "list", "json"] = "text"
    """Its type. "text" is what will be encoded, and a row is blank if all its text is.

    "json" is any value as it is, and None in a row that lacks it.
    """
    option: str = ""
    """The option that names the column, for messages."""
    default: Any = None
    """Unless None, what stands for a value that a row lacks, or a text that a whole file lacks."""

    @property
    def is_required(self) -> bool:
        """Whether a file must have it."""
        return self.default is None and self.kind != "json"

    def missing(
        self, place: object, noun: str, present: Iterable[str], advice: str = ""
    ) -> MissingColumnError:
        """The error for a file that lacks this column, with suggestions from those `present`."""
        names = list(present)
        named = f", which the option `{self.option}` names" if self.option else ""
        hint = _problem_hint(names) if self.kind == "text" else ""
        error = MissingColumnError(
            f"{place}: there is no {noun} {quote(self.name)}{named}. "
            f"{suggest(str(self.name), names)}{hint or advice}"
        )
        error.column = self
        return error


class RawBlock(NamedTuple):
    """Some rows of one file, as they were found."""

    cells: list[Cells]  # For each column that was asked for. None stands for a missing cell.
    lines: Ints  # Of each row, from 1 at the start of the range that was read.
    place: Callable[[int], str]  # The file and a line, in words.
    blanks: int = 0  # How many blank rows the reader has already left out.


def first_missing(columns: Sequence[Column], is_there: Callable[[Column], bool]) -> Column | None:
    """A column that a file must have and lacks. Of those of the kind json, it needs any one."""
    lacking = (column for column in columns if column.is_required and not is_there(column))
    optional = [column for column in columns if column.kind == "json"]
    has_none = optional and not any(map(is_there, optional))
    return next(lacking, optional[0] if has_none else None)


def _problem_hint(names: Iterable[str]) -> str:
    """A sentence on the problem that reads columns of these names, if there is one."""
    tops = {name.partition(".")[0] for name in names}
    key = next((each for each in _PROBLEMS if each in tops), None)
    return f" Rows with {key!r} are for the problem {_PROBLEMS[key]}." if key else ""


def checked(
    raw: RawBlock, columns: Mapping[str, Column], file: str, keep_blank: bool, tally: Tally
) -> Iterator[Any]:
    """The block, if it has rows. Texts come first, since a blank row's values do not matter."""
    count = len(raw.lines) + raw.blanks
    found = dict(zip(columns, raw.cells, strict=True))
    block: Any = with_origins(found, file, raw.lines, raw.place)
    texts = [key for key, column in columns.items() if column.kind == "text"]
    for key in texts:
        block[key] = Texts.of(_typed(block[key], columns[key], raw))
    blanks = np.array([] if keep_blank else [_is_blank(block[key]) for key in texts])
    if blanks.any():
        is_kept = ~blanks.all(axis=0)
        block, raw = take_rows(block, is_kept), raw._replace(lines=raw.lines[is_kept])
        for key, is_blank in zip(texts, blanks, strict=True):
            if is_blank[is_kept].any():  # The blank side of a pair becomes the empty string.
                block[key] = Texts.of("" if text.isspace() else text for text in block[key])
    tally(f"blank {'pairs' if texts[1:] else 'lines'} skipped", count - len(raw.lines))
    for key, column in columns.items():
        if column.kind not in ("text", "json"):
            block[key] = _typed(block[key], column, raw)
    if len(raw.lines):
        yield block


def _is_blank(texts: Texts) -> npt.NDArray[np.bool_]:
    blank: npt.NDArray[np.bool_] = texts.lengths == 0
    rows = np.flatnonzero(~blank)
    # The first and last bytes clear nearly every row. That saves 4 to 20% of a `prepare`.
    rows = rows[_IS_BYTE_OF_SPACE[texts.array[texts.offsets[rows]]]]
    rows = rows[_IS_BYTE_OF_SPACE[texts.array[texts.offsets[rows + 1] - 1]]]
    blank[rows] = [text.isspace() for text in texts.take(rows)]
    return blank


def _typed(cells: Cells, column: Column, raw: RawBlock) -> Cells:
    gaps = _GAPS.get(column.kind, ())
    if not first_fault(cells, column.kind) and not any(gap in cells for gap in gaps):
        return cells
    cells = [_as_meant(cell, column) for cell in cells]
    if fault := first_fault(cells, column.kind):
        row, cause = fault
        advice = f", or name another in the option `{column.option}`." if column.option else "."
        if column.kind == "text" and isinstance(cells[row], list):
            advice += _problem_hint([str(column.name)]) or f" Its first item is {column.name}.0."
        raise DataError(
            f"{raw.place(raw.lines[row])}: {quote(column.name)} {cause}. Fix it{advice}"
        )
    return cells


def _as_meant(cell: Any, column: Column) -> Any:
    """Files have several spellings of a gap, and pandas writes whole numbers as floats."""
    if is_missing(cell) or (np.isscalar(cell) and cell in _GAPS.get(column.kind, ())):
        return {"text": "", "list": []}.get(column.kind, column.default)
    if isinstance(cell, bool) and column.kind == "label":
        return str(cell).lower()
    is_whole = isinstance(cell, float | np.floating) and cell.is_integer()
    return int(cell) if is_whole and column.kind in ("int", "label") else cell
