"""Rows that are already in memory, as the value of an option such as `train`."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import attrs

import registry_core as rc
from registry_plugins.problems._own_text.classes import classes_of_features

_LEAST_PART_ROWS, _PARTS_WANTED, _SLICE_ROWS = 2**14, 256, 2**10


class RowRange(NamedTuple):
    split: str
    start: int
    stop: int

    def __repr__(self) -> str:
        return f"rows {self.start + 1:,} to {self.stop:,}"


class RowsInMemory:
    """A list of dicts or a table. A manifest records the number of rows, never the rows."""

    option_words = "rows in memory"

    def __init__(self, rows: Any) -> None:
        self.rows = rows

    @classmethod
    def from_option(cls, value: Any, folder: Path) -> Self:
        first = value[0] if isinstance(value, list | tuple) and value else None
        is_row = isinstance(first, Mapping) and not set(first) <= {"url", "storage_options"}
        if not (is_row or (_column_names(value) and hasattr(value, "__len__"))):
            raise TypeError("not rows")
        return cls(value)

    def to_option(self) -> str:
        return f"<{len(self.rows):,} rows in memory>"

    @property
    def classes(self) -> dict[str, list[str]]:
        features = None if self._is_transformed else getattr(self.rows, "features", None)
        return classes_of_features(features.items()) if isinstance(features, dict) else {}

    def ranges(self, split: str) -> list[RowRange]:
        count = len(self.rows)
        size = max(_LEAST_PART_ROWS, count // _PARTS_WANTED)
        return [RowRange(split, at, min(at + size, count)) for at in range(0, count or 1, size)]

    def read(
        self, part: RowRange, reader: rc.io.Reader, tally: Callable[[str, int], None]
    ) -> Iterator[dict[str, Any]]:
        names = [str(column.name) for column in reader.columns.values()]
        records = self.records(part.start, part.stop, names)
        return reader.read_rows(records, f"{part.split} (in memory)", part.start, tally)

    def records(self, start: int, stop: int, names: Sequence[str]) -> Iterator[Any]:
        """A dict for each row. Of a table, only the columns `names` are converted."""
        rows, heads = self.rows, _column_names(self.rows)
        wanted = [head for head in heads if any(f"{n}.".startswith(f"{head}.") for n in names)]
        # A column that is missing will be named beside all that there are.
        wanted = wanted if len(wanted) >= len({n.partition(".")[0] for n in names}) else heads
        for first in range(start, stop, _SLICE_ROWS):
            some = slice(first, min(first + _SLICE_ROWS, stop))
            if self._is_transformed:
                yield from map(rows.__getitem__, range(some.start, some.stop))
            elif hasattr(rows, "with_format"):  # Hugging Face.
                yield from rows.with_format("arrow")[some].select(wanted).to_pylist()
            elif heads:
                is_pandas = hasattr(rows, "iloc")
                part = rows.iloc[some][wanted] if is_pandas else rows[some].select(wanted)
                yield from part.to_dict("records") if is_pandas else part.to_pylist()
            else:
                part = getattr(rows, "iloc", rows)[some]
                items = part.to_pylist() if hasattr(part, "to_pylist") else part
                yield from (x if isinstance(x, Mapping) else {names[0]: x} for x in items)

    @property
    def _is_transformed(self) -> bool:
        """Whether it is a Hugging Face dataset after `with_transform`."""
        return hasattr(self.rows, "with_transform") and self.rows.format["type"] == "custom"


@attrs.frozen(eq=False)
class RowsAsFile:
    """Stands in for a split's file, so that a dataset is reused only for the same rows."""

    name: str
    rows: RowsInMemory
    reader: rc.io.Reader

    def version(self) -> str:
        digest, every = hashlib.sha256(), RowRange(self.name, 0, len(self.rows.rows))
        for block in self.rows.read(every, self.reader, lambda *_: None):
            digest.update(repr([list(column) for column in block.values()]).encode())
        return digest.hexdigest()

    def __str__(self) -> str:
        return f"The split {self.name}"


def _column_names(table: Any) -> list[str]:
    is_table = not isinstance(table, Mapping)  # A DatasetDict has column names too.
    names = getattr(table, "column_names", None) or getattr(table, "columns", ())
    return list(names) if is_table else []
