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
_WANTED = {
    "int": ((numbers.Integral,), "a whole number of up to 64 bits"),
    "float": ((numbers.Real,), "a number"),
    "str": ((str,), "a string"),
    "label": ((str, numbers.Integral), "a string or a whole number"),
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
    if (checked := _converted(column, kind)) is not None:
        return checked
    rows = enumerate(column, first_row + 1)
    row, value = next(pair for pair in rows if _converted([pair[1]], kind) is None)
    found = "missing" if value is None or value != value else quote(value)
    raise DataError(f"{what} is {found} in row {row:,}, and must be {_WANTED[kind][1]}.")


def _converted(column: Any, kind: ValueType) -> Any:
    """None if any cell is unsound."""
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind != "O":
        classes = {column.dtype.type}
    else:
        classes = {str} if isinstance(column, Texts) else set(map(type, column))
    if not all(issubclass(each, _WANTED[kind][0]) and each is not bool for each in classes):
        return None
    if kind == "str" or any(issubclass(each, str) for each in classes):
        return Texts.of(column if classes == {str} else map(str, column)).refuse_surrogates()
    if kind == "float":
        return None if np.isnan(floats := np.asarray(column, np.float64)).any() else floats
    fits = np.asarray(column).dtype.kind == "i" or all(-(2**63) <= int(n) < 2**63 for n in column)
    return np.asarray(column, np.int64) if fits else None
