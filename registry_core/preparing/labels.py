"""Find the classes of each label, and turn names into their numbers."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from registry_core.arrays import Ints
from registry_core.errors import ConfigError, DataError, PluginError, quote, suggest
from registry_core.kinds.problem import Problem
from registry_core.rows.blocks import Block, riders_of
from registry_core.rows.survey import Survey
from registry_core.rows.values import value_types
from registry_core.rows.workplace import Array, Workplace

Classes = dict[str, tuple[str | int, ...]]

_MOST_CLASSES = 2**20
_LONGEST_NAME = 1000
_UNLABELLED = -1


def labels_of(problem: Problem) -> list[str]:
    """The values and tracks that name classes."""
    kinds = value_types(problem.values) | {n: track.word for n, track in problem.tracks.items()}
    return [name for name, kind in kinds.items() if kind == "label"]


def check_classes(problem: Problem, classes: Classes) -> None:
    """Refuse classes that a user gave for no label, or that name one class twice."""
    for label, names in classes.items():
        if label not in (labels := labels_of(problem)):
            raise ConfigError(
                f"classes names {quote(label)}, which is not a label. {suggest(label, labels)}"
            )
        if len(set(map(str, names))) < len(names):
            raise ConfigError(f"The classes of {quote(label)} must all be different.")


def find_classes(
    problems: Sequence[Problem],
    given: Mapping[str, Sequence[str | int]] | None = None,
    workplace: Workplace | None = None,
) -> Classes:
    """For each label that `given` lacks, the problems' own classes, or else the sorted names in
    train, before any filter."""
    classes: Classes = {}
    for label in dict.fromkeys(label for problem in problems for label in labels_of(problem)):
        having = [problem for problem in problems if label in labels_of(problem)]
        known = [name for problem in having for name in problem.classes.get(label, ())]
        if given and label in given:
            classes[label] = tuple(given[label])
            continue
        if all(label in problem.classes for problem in having):
            classes[label] = tuple(dict.fromkeys(known))
            continue
        names = set(known)
        for problem in (each for each in having if label not in each.classes):
            if "train" not in problem.splits:
                raise ConfigError(
                    f"The classes of {label!r} come from train, and there is no such split. Take "
                    "them from another dataset (--encoder-from DIR), or give `classes`."
                )
            with Survey(problem.unfiltered(), f"classes of {label}", workplace) as survey:
                for results in survey.scan("train", functools.partial(_names_in, label)):
                    names.update(name[:-1] for name in results.load().tolist())
                    _require_few(label, len(names))
        classes[label] = _ordered(label, names)
    return classes


class LabelNumbers:
    """The place of each name among the classes of one label.

    Where the problem lists its `known` classes, a number stands for that one of them.
    """

    def __init__(self, label: str, classes: Sequence[str | int], known: Sequence[str]) -> None:
        self._label = label
        self._numbers = {str(name): number for number, name in enumerate(classes)}
        pairs = enumerate(map(self._numbers.get, map(str, known)))
        by_place = {str(place): number for place, number in pairs if number is not None}
        self._for_numbers = by_place if known else self._numbers
        self._for_names = by_place | self._numbers
        self._has_known = bool(known)

    def __call__(self, column: Any, place: str, is_held_out: bool = False) -> Ints:
        """-1 marks a row with no label, in a held-out split or where the classes are known."""
        numbers = self._for_numbers if isinstance(column, np.ndarray) else self._for_names
        spared = {str(_UNLABELLED): _UNLABELLED} if is_held_out or self._has_known else {}
        try:
            found = [numbers[n] if n in numbers else spared[n] for n in _as_names(column)]
            return np.array(found, np.int64)
        except KeyError as error:
            (name,) = error.args
            hint = suggest(name, self._numbers) if len(self._numbers) <= 1000 else ""
            raise DataError(
                f"The label {self._label!r} is {quote(name)} in {place}, which is not one of its "
                f"{len(self._numbers):,} classes. Those come from train, or from the dataset whose "
                f"encoder is used. {hint}"
            ) from None


def _as_names(column: Any) -> Iterable[str]:
    return map(str, column.tolist()) if isinstance(column, np.ndarray) else column


def names_in_block(label: str, block: Block) -> set[str]:
    if label in block:
        return set(_as_names(block[label]))
    if label not in riders_of(block):
        raise PluginError(f"The track {label!r} has no column of spans, so it needs `classes`.")
    return {str(span[-1]) for row in riders_of(block)[label] for span in row}


def _names_in(label: str, blocks: Iterator[Block]) -> Iterator[Array]:
    names: set[str] = set()
    for block in blocks:
        names.update(names_in_block(label, block))
        _require_few(label, len(names))
    if len(longest := max(names, key=len, default="")) > _LONGEST_NAME:
        raise DataError(
            f"The label {label!r} is {quote(longest)}, which is over {_LONGEST_NAME:,} characters. "
            "Make it a str."
        )
    yield np.array([f"{name}." for name in sorted(names)], np.str_)  # NumPy would drop a final NUL.


def _ordered(label: str, names: set[str]) -> tuple[str | int, ...]:
    if not names or not all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in names):
        return tuple(sorted(names))
    numbers = list(map(int, names))  # They keep their numbers, so every lower one is a class too.
    if min(numbers) < 0:
        raise DataError(
            f"The label {label!r} is {min(numbers)} in train, and a class cannot be negative. Make "
            "it an int."
        )
    _require_few(label, max(numbers))
    return tuple(range(max(numbers) + 1))


def _require_few(label: str, count: int) -> None:
    if count > _MOST_CLASSES:
        raise DataError(
            f"The label {label!r} has more than {_MOST_CLASSES:,} classes. Make it a str or an int."
        )
