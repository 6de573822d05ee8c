"""The checks of a Transform, on a small invented problem."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from registry_core.errors import ConfigError
from registry_core.kinds.problem import Problem
from registry_core.kinds.transform import Transform
from registry_core.rows.values import Label
from registry_core.testing.contract import Contract, Invented, require, require_pickles
from registry_core.testing.problems import read_starts

_TEXTS = (
    "The owl keeps the lantern.",
    "",
    " two  Spaces\t",
    "naïve ﬁne 中文 🦉",
    "moss " * 90,
    "moss",
)
_ROWS = 240  # Of train. Enough that blocks of half of them are not merged on their way.


def _invented(fields: Sequence[str], rows_per_block: int) -> Problem:
    """The splits share their first 12 rows."""

    def block(split: str, rows: Sequence[int]) -> dict[str, Any]:
        texts = [_TEXTS[n % 6] + (f" {split} {n // 12}" if n >= 12 else "") for n in rows]
        values = {"label": ["ab"[n % 2] for n in rows], "score": [n % 4 / 4 for n in rows]}
        return dict.fromkeys(fields, texts) | values

    starts = range(0, _ROWS, rows_per_block)
    train = [block("train", range(_ROWS)[start : start + rows_per_block]) for start in starts]
    held_out = {split: [[block(split, range(12))]] for split in ("valid", "test")}
    return Invented({"train": [train], **held_out}, tuple(fields), {"label": Label, "score": float})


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
        return _invented(self.fields, _ROWS)

    def test_it_gives_the_columns_that_it_declares(self, tmp_path: Path) -> None:
        self._rows(self.problem(tmp_path), self.instance(tmp_path))

    def test_a_second_pass_gives_the_same_rows(self, tmp_path: Path) -> None:
        problem, transform = self.problem(tmp_path), self.instance(tmp_path)
        require(
            self._rows(problem, transform) == self._rows(problem, transform),
            "A second pass gave other rows. Keep nothing between blocks, and seed anything random.",
        )

    def test_the_size_of_blocks_does_not_matter(self, tmp_path: Path) -> None:
        if isinstance(problem := self.problem(tmp_path), Invented):
            smaller = _invented(self.fields, _ROWS // 2 - 1)
            require(
                self._rows(problem, self.instance(tmp_path))
                == self._rows(smaller, self.instance(tmp_path)),
                "Smaller blocks gave other rows. Treat each row by itself, or write a survey.",
            )

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        rows = self.problem(tmp_path).then(self.instance(tmp_path))
        require_pickles(rows.part_readers(rows.splits[0]), read_starts)

    def _rows(self, problem: Problem, transform: Transform) -> list[dict[str, Any]]:
        try:
            return list(problem.then(transform).examples("all"))
        except ConfigError as error:
            raise ConfigError(
                f"{error}\nThe checks use rows with the fields {', '.join(problem.fields)} and the "
                f"values {', '.join(problem.values) or '(none)'}. Set options that suit them, or "
                "subclass TransformContract and write problem(tmp_path)."
            ) from error
