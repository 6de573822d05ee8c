"""Say which columns are wanted from a file, and hold what a reader found for them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from registry_core.arrays import Ints
from registry_core.errors import DataError, quote, suggest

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

    def absence(self, noun: str, present: Iterable[str]) -> str:
        """For a message: that this column is not among those `present`, with suggestions."""
        names = list(present)
        named = f", which the option `{self.option}` names" if self.option else ""
        hint = problem_hint(names) if self.kind == "text" else ""
        return f"no {noun} {quote(self.name)}{named}. {suggest(str(self.name), names)}{hint}"

    def missing(self, message: object) -> MissingColumnError:
        """The error to raise when a whole file lacks this column."""
        error = MissingColumnError(message)
        error.column = self
        return error


class RawBlock(NamedTuple):
    """Some rows of one file, as they were found."""

    cells: list[Cells]  # For each column that was asked for. None stands for a missing cell.
    lines: Ints  # Of each row, from 1 at the start of the range that was read.
    place: Callable[[int], str]  # The file and a line, in words.


def first_missing(columns: Sequence[Column], is_there: Callable[[Column], bool]) -> Column | None:
    """A column that a file must have and lacks. Of those of the kind json, it needs any one."""
    lacking = (column for column in columns if column.is_required and not is_there(column))
    optional = [column for column in columns if column.kind == "json"]
    has_none = optional and not any(map(is_there, optional))
    return next(lacking, optional[0] if has_none else None)


def problem_hint(names: Iterable[str]) -> str:
    """A sentence on the problem that reads columns of these names, if there is one."""
    tops = {name.partition(".")[0] for name in names}
    key = next((each for each in _PROBLEMS if each in tops), None)
    return f" Rows with {key!r} are for the problem {_PROBLEMS[key]}." if key else ""
