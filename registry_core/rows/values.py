"""Values: the columns that are kept as they are, beside the fields that are encoded."""

import numbers
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from registry_core.arrays import Texts
from registry_core.errors import DataError, PluginError, quote

ValueType = Literal["int", "float", "str", "label"]


class Label:
    """The type of a value that names a class. It is stored as its place in `dataset.classes`."""


TYPES: dict[ValueType, type] = {"int": int, "float": float, "str": str, "label": Label}
_WANTED: dict[str, tuple[tuple[type, ...], str]] = {
    "int": ((numbers.Integral,), "a whole number of up to 64 bits"),
    "float": ((numbers.Real,), "a number"),
    "str": ((str,), "a string"),
    "label": ((str, numbers.Integral), "a string or a whole number"),
    # Only the readers of files have columns of these kinds.
    "text": ((str,), "a string"),
    "list": ((list,), "a list"),
}


def value_types(values: Mapping[str, Any]) -> dict[str, ValueType]:
    """A declaration's types as words. It may spell each as a word or as a class."""
    words: dict[Any, ValueType] = {key: word for word, cls in TYPES.items() for key in (word, cls)}
    if not isinstance(values, Mapping) or not all(kind in list(words) for kind in values.values()):
        raise PluginError(
            f"values must map names to int, float, str or rc.Label, not {quote(values)}."
        )
    return {name: words[kind] for name, kind in values.items()}


def checked_values(column: Any, kind: ValueType, what: str, first_row: int) -> Any:
    """Numbers as an int64 or float64 array, and strings as `Texts`."""
    if fault := first_fault(column, kind):
        raise DataError(f"{what} {fault[1]}, in row {first_row + fault[0] + 1:,}.")
    classes = _classes_in(column)
    if kind == "str" or any(issubclass(each, str) for each in classes):
        return Texts.of(column if classes == {str} else map(str, column)).refuse_surrogates()
    return np.asarray(column, np.float64 if kind == "float" else np.int64)


def first_fault(column: Any, kind: str) -> tuple[int, str] | None:
    """The first row, from 0, whose cell is not of this kind, and words such as "is 5, not ..."."""
    if _is_sound(column, kind):
        return None
    row, cell = next(pair for pair in enumerate(column) if not _is_sound([pair[1]], kind))
    found = "missing" if is_missing(cell) else quote(cell)
    return row, f"is {found}, not {_WANTED[kind][1]}"


def is_missing(cell: Any) -> bool:
    """pandas writes a gap as NaN."""
    return cell is None or (isinstance(cell, float | np.floating) and cell != cell)


def _is_sound(column: Any, kind: str) -> bool:
    classes = _classes_in(column)
    if bool in classes or not all(issubclass(each, _WANTED[kind][0]) for each in classes):
        return False
    if kind == "float":
        try:
            return not np.isnan(np.asarray(column, np.float64)).any()
        except OverflowError:
            return False
    if not all(issubclass(each, numbers.Integral) for each in classes):
        return True
    return np.asarray(column).dtype.kind == "i" or all(-(2**63) <= int(n) < 2**63 for n in column)


def _classes_in(column: Any) -> set[type]:
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind != "O":
        return {column.dtype.type}
    return {str} if isinstance(column, Texts) else set(map(type, column))
