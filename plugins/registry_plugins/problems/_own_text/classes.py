"""Find the class that a cell stands for, where the classes are known beforehand."""

from collections.abc import Iterable
from typing import Any

import attrs

import registry_core as rc

ClassNames = tuple[str, ...] | dict[str, str]
"""The names in order, or in order by how the files spell them."""


def numbers_by_cell(classes: ClassNames, numbers_first: bool = False) -> dict[object, int]:
    """A file may hold a class's name or its number; -1 marks a row with no class.

    CSV cannot tell 1 from "1", so `numbers_first` says which wins where a name is a number.
    """
    by_name: dict[object, int] = {name: number for number, name in enumerate(classes)}
    if isinstance(classes, dict):
        spelt = {int(name): n for n, name in enumerate(classes) if name.lstrip("-").isdecimal()}
        return {-1: -1, "-1": -1} | by_name | spelt
    by_number = {spell(n): n for n in range(-1, len(classes)) for spell in (int, str)}
    return by_name | by_number if numbers_first else by_number | by_name


def not_a_class(
    block: rc.Block, row: int, label: str, cell: object, classes: ClassNames
) -> rc.DataError:
    cause = f"is {rc.quote(cell)}, which is not one of its {len(classes):,} classes"
    return fault(block, row, f"{rc.quote(label)} {cause}. {rc.suggest(str(cell), classes)}")


def fault(block: rc.Block, row: int, cause: str, lines_on: int = 0) -> rc.DataError:
    """An error that names the row's file and line, or one `lines_on` further."""
    if not (origins := rc.origins_of(block)):
        return rc.DataError(cause)
    moved = attrs.evolve(origins, lines=origins.lines + lines_on)
    return rc.DataError(f"{moved.place(row)}: {cause}")


def classes_of_features(features: Iterable[tuple[str, Any]]) -> dict[str, list[str]]:
    """The names of each column that is a ClassLabel of the datasets library, or a list of them."""
    inner = {column: getattr(each, "feature", each) for column, each in features}
    return {column: list(each.names) for column, each in inner.items() if hasattr(each, "names")}
