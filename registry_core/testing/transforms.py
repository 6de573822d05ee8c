"""The checks of a Transform, on a small invented problem."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from registry_core.errors import ConfigError
from registry_core.kinds.problem import Problem
from registry_core.kinds.transform import Transform
from registry_core.rows.blocks import Block
from registry_core.rows.values import Label
from registry_core.testing.contract import Contract, repickled, require

_TEXTS = (
    "The owl keeps the lantern.",
    "",
    " two  Spaces\t",
    "naïve ﬁne 中文 🦉",
    "moss " * 90,
    "moss",
)
_ROWS = 240  # Of train. Enough that blocks of half of them are not merged on their way.


@attrs.frozen
class _InventedRows(Problem):
    """Train is read `step` rows at a time."""

    fields: tuple[str, ...]
    step: int = _ROWS
    splits = ("train", "valid", "test")
    values = {"label": Label, "score": float}  # noqa: RUF012

    def read(self, split: str) -> Iterator[Block]:
        size = _ROWS if split == "train" else 2 * len(_TEXTS)
        for first in range(0, size, self.step):
            rows = range(first, min(first + self.step, size))
            texts = [_TEXTS[n % len(_TEXTS)] + f" {split} {n // 12}" * (n > 11) for n in rows]
            values = {"label": ["ab"[n % 2] for n in rows], "score": [n % 4 / 4 for n in rows]}
            yield dict.fromkeys(self.fields, texts) | values


class TransformContract(Contract[Transform]):
    """The checks for a transform.

    The rows have the `fields` given here, and the values `label` and `score`. For other columns, or
    text that suits the transform better, write `problem(tmp_path)`.
    """

    fields: Sequence[str] = ("text", "source", "target")
    """The fields of the rows that the checks use."""
    input_errors = (*Contract.input_errors, ConfigError)

    def problem(self, tmp_path: Path) -> Problem:
        """The rows that the transform is checked on."""
        return _InventedRows(tuple(self.fields))

    def test_it_gives_the_columns_that_it_declares(self, tmp_path: Path) -> None:
        self._rows(self.problem(tmp_path), self.instance(tmp_path))

    def test_a_second_pass_gives_the_same_rows(self, tmp_path: Path) -> None:
        problem, transform = self.problem(tmp_path), self.instance(tmp_path)
        require(
            self._rows(problem, transform) == self._rows(problem, transform),
            "A second pass gave other rows. Keep nothing between blocks, and seed anything random.",
        )

    def test_the_size_of_blocks_does_not_matter(self, tmp_path: Path) -> None:
        if isinstance(problem := self.problem(tmp_path), _InventedRows):
            require(
                self._rows(problem, self.instance(tmp_path))
                == self._rows(attrs.evolve(problem, step=_ROWS // 2 - 1), self.instance(tmp_path)),
                "Smaller blocks gave other rows. Treat each row by itself, or write a survey.",
            )

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        rows = self.problem(tmp_path).then(self.instance(tmp_path))
        copy, parts = repickled((rows, rows.parts(rows.splits[0])))
        require(
            [list(b[copy.fields[0]]) for part in parts for b in copy.read(part)]
            == [list(b[rows.fields[0]]) for p in rows.parts(rows.splits[0]) for b in rows.read(p)],
            "A pickled copy gave other rows. Keep all that decides them in attrs fields.",
        )

    def _rows(self, problem: Problem, transform: Transform) -> list[dict[str, Any]]:
        try:
            return list(problem.then(transform).examples("all"))
        except ConfigError as error:
            raise ConfigError(
                f"{error}\nThe checks use rows with the fields {', '.join(problem.fields)} and the "
                f"values {', '.join(problem.values) or '(none)'}. Set options that suit them, or "
                "subclass TransformContract and write problem(tmp_path)."
            ) from error
