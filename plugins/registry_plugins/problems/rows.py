"""The problem `rows`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import attrs

import registry_core as rc
from registry_plugins.problems._own_text import OwnText
from registry_plugins.problems._own_text.memory import RowsInMemory


class ListOrTable(RowsInMemory):
    """Here a list of strings is rows too, where other problems take it for files."""

    @classmethod
    def from_option(cls, value: Any, folder: Path) -> Self:
        if isinstance(value, str | bytes | Mapping | set) or not hasattr(value, "__len__"):
            raise rc.ConfigError(
                "A split of the problem rows is a list of strings or dicts, a pandas or Arrow "
                f"table, or a Hugging Face dataset, not {type(value).__name__}. For files, use "
                "the problem text."
            )
        return cls(value)


@attrs.frozen(kw_only=True)
class ListedRows(OwnText):
    """Rows that are already in memory, for use from Python.

    `train`, `valid` and `test` are each a list of strings or dicts, a pandas or Arrow table, or a
    Hugging Face dataset. `field` is the column that holds the text. For pairs, give `source_field`
    and `target_field`, unless the columns are called source and target. `values`, `classes`,
    `keep_blank` and `valid_fraction` are as for the problem text.
    """

    train: ListOrTable | None = None  # type: ignore[assignment]
    valid: ListOrTable | None = None  # type: ignore[assignment]
    test: ListOrTable | None = None  # type: ignore[assignment]
    allow_overlap: bool = True
    field: str | None = None
    source_field: str | None = None
    target_field: str | None = None

    def __attrs_post_init__(self) -> None:
        if not (table := self.train or self.valid or self.test):
            raise rc.ConfigError('No rows were given, as in rc.problem("rows", train=["a", "b"]).')
        if self.field and (self.source_field or self.target_field):
            raise rc.ConfigError("Give field, or else source_field and target_field.")
        if not (self.field or self.source_field or self.target_field):
            first = next(table.records(0, min(1, len(table.rows)), ["text"]), None)
            if isinstance(first, Mapping) and "source" in first and "text" not in first:
                object.__setattr__(self, "source_field", "source")
        super().__attrs_post_init__()

    @property
    def fields(self) -> tuple[str, ...]:
        return ("source", "target") if self.source_field or self.target_field else ("text",)


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"rows": ListedRows}
