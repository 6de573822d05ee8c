"""Put the blocks of one part through its transforms, and hold each to its contract."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Ints, Texts
from registry_core.errors import ConfigError, PluginError, blaming
from registry_core.kernels.row_hashes import Mask
from registry_core.kinds.problem import Problem
from registry_core.kinds.transform import Transform
from registry_core.rows.blocks import (
    Block,
    Columns,
    collecting_tallies,
    origins_of,
    riders_of,
    rows_of,
    size_of,
    take_rows,
    tally,
    with_riders,
)
from registry_core.rows.copies import remembering_fields
from registry_core.rows.origins import LINES_PASSED, Dropped
from registry_core.rows.replay import is_live, replayed, save_records, saved_records
from registry_core.rows.stream import blocks_of

COPIES = "examples dropped for repeating one of valid"
_NUMBERS = "@numbers"  # A rider that `take_rows` carries through a transform.

Rules = Mapping[str, Mask]


class Step(NamedTuple):
    """One transform at work on one part."""

    transform: Transform
    name: str
    label: str  # Of the rows that it drops, in the summary.
    columns: Columns
    fixed: tuple[str, ...] = ()  # The fields that it must not rewrite.
    spares_rows: bool = False  # Whether the rows that it drops are put back.
    is_strict: bool = True  # Whether it is an error if that cannot be done.
    finding: Any = None
    memo: Path | None = None  # For what `flag` gives: `quality` costs more than all the rest.

    def __str__(self) -> str:
        return f"The transform {self.name!r}"


class Loss(NamedTuple):
    """The rows of `block` that a step dropped, by the rule that they broke; "" if it has none."""

    name: str
    block: Block
    rules: Rules


def label_of(name: str) -> str:
    return f"rows dropped by {name}"


class PlannedPart(NamedTuple):
    """A problem's part, and the steps that its rows go through."""

    inner: Any
    title: str  # Names are found once, since a worker may not know those of registered plugins.
    place: str
    replay: Path | None  # For its blocks as they were read, if several passes need them.
    steps: tuple[Step, ...] = ()

    def __repr__(self) -> str:
        return repr(self.inner)

    def then(self, step: Step, **changes: Any) -> "PlannedPart":
        return self._replace(steps=(*self.steps, step._replace(**changes)))

    def blocks(self, problem: Problem) -> Iterator[Block]:
        return (block for block, _ in self.run(problem) if size_of(block))

    def run(self, problem: Problem) -> Iterator[tuple[Block, list[Loss]]]:
        """For each block, what is left of it, which may be nothing, and what each step dropped."""
        first_rows = [0] * len(self.steps)
        memos = [dict(saved_records(step.memo)) for step in self.steps]
        for block in replayed(self.replay, blocks_of(problem, self.inner, self.title, self.place)):
            losses = []
            for number, step in enumerate(self.steps):
                if size := size_of(block):
                    with blaming(str(step), f"in {self.place}"):
                        result, rules = _run(step, block, first_rows[number], memos[number])
                    losses.append(Loss(step.name, block, rules))
                    block, first_rows[number] = result, first_rows[number] + size
                    _count(step, size - size_of(block), rules)
            yield block, losses
        for step, memo in zip(self.steps, memos, strict=True):
            if memo and is_live(step.memo):
                save_records(step.memo, memo.items())


def dropped_rows(parts: Iterable[Iterator[tuple[Block, list[Loss]]]]) -> Iterator[Dropped]:
    """The rows that were lost, given the `run` of each part of a split."""
    lines_before = 0
    for outcomes in parts:
        counts = collections.Counter[str]()
        while True:
            with collecting_tallies() as tallies:  # Not across a yield: the caller may tally too.
                outcome = next(outcomes, None)
            counts.update(tallies)
            if not outcome:
                break
            rows = [row for loss in outcome[1] for row in _lost(loss, lines_before)]
            yield from sorted(rows, key=lambda row: (row.file or "", row.line or 0))
        lines_before = lines_before + counts[LINES_PASSED] if LINES_PASSED in counts else 0


def _count(step: Step, dropped: int, rules: Rules) -> None:
    tally(step.label, dropped, even_zero=bool(step.transform.drops_rows))
    for rule in filter(None, rules):
        tally(f"{step.label} ({rule})", int(np.sum(rules[rule])), even_zero=True)


def _lost(loss: Loss, lines_before: int) -> Iterator[Dropped]:
    numbers = np.flatnonzero(_flagged(loss.block, loss.rules))
    lost = take_rows(loss.block, numbers)
    origins = origins_of(lost)
    for row, cells in enumerate(rows_of(lost, list(lost))):
        rules = ", ".join(rule for rule, mask in loss.rules.items() if mask[numbers[row]])
        rule = f"{loss.name} ({rules})" if rules else loss.name
        file, line = origins[row] if origins else ("", 0)
        place = (file, line + lines_before) if file else (None, None)
        yield Dropped(dict(zip(lost, cells, strict=True)), rule, *place)


def _flagged(block: Block, rules: Rules) -> Mask:
    return np.asarray(np.any([np.zeros(size_of(block), np.bool_), *rules.values()], axis=0))


def _run(step: Step, block: Block, first_row: int, memo: dict[range, Rules]) -> tuple[Block, Rules]:
    """What is left of the block, and the rows that were dropped, by rule."""
    rows = range(first_row, first_row + size_of(block))
    rules = memo[rows] if rows in memo else step.transform.flag(block, step.finding, first_row)
    if rules is not None:
        rules = {} if step.spares_rows else rules
        memo |= {rows: rules} if step.memo else {}
        return take_rows(block, ~_flagged(block, rules)), rules
    result = _applied(step, block, first_row)
    kept = _kept_rows(step, block, first_row, result)
    before = block if np.array_equal(kept, np.arange(size_of(block))) else take_rows(block, kept)
    rewritten = [name for name in {**block, **result} if _differ(before, result, name)]
    if fixed := [name for name in rewritten if name in step.fixed]:
        raise ConfigError(
            f"{step} rewrites {fixed[0]!r}, whose tracks or conversation would then no longer "
            "match it. Leave it out, or change the files themselves."
        )
    if step.spares_rows and len(kept) < size_of(block):
        if not rewritten:
            return block, {}
        if step.is_strict:
            raise PluginError(
                f"{step} both drops and rewrites rows, which would change the rows of a held-out "
                "split. Make it two transforms, or name its splits in the option `splits`."
            )
    dropped = np.bincount(kept, minlength=size_of(block)) == 0
    riders = riders_of(remembering_fields(before) if rewritten else before)
    return with_riders(result, riders), {"": dropped}


def _applied(step: Step, block: Block, first_row: int) -> Block:
    numbered = with_riders(block, {_NUMBERS: np.arange(size := size_of(block))})
    result = step.transform.apply_finding(numbered, step.finding, first_row)
    result = step.columns.checked(result, str(step), first_row)
    if size_of(result) > size or (size_of(result) < size and step.transform.drops_rows is False):
        raise PluginError(
            f"{step} turned {size} rows into {size_of(result)}. It may only drop rows, and then "
            "says drops_rows = True."
        )
    return result


def _kept_rows(step: Step, block: Block, first_row: int, result: Block) -> Ints:
    """Which rows of `block` are those of `result`, even if the transform made a dict of its own."""
    if _NUMBERS in riders_of(result) or size_of(result) == size_of(block):
        return np.asarray(riders_of(result).get(_NUMBERS, np.arange(size_of(block))))
    names, kept = list(result), [-1]
    if names == list(block):
        rows = enumerate(rows_of(block, names))
        kept = [next((n for n, row in rows if row == each), -1) for each in rows_of(result, names)]
    if -1 in kept:  # It rewrote rows too, so only one row at a time shows which it drops.
        with collecting_tallies():
            singly = (
                _applied(step, take_rows(block, [n]), first_row + n) for n in range(size_of(block))
            )
            kept = [number for number, each in enumerate(singly) if size_of(each)]
    if len(kept) != size_of(result):
        raise PluginError(f"{step} keeps other rows each time. Keep nothing between blocks.")
    return np.array(kept, np.int64)


def _differ(before: Block, after: Block, name: str) -> bool:
    old, new = before.get(name), after.get(name)
    if old is new or old is None or new is None:
        return old is not new
    if isinstance(old, Texts) and isinstance(new, Texts):
        return old.buffer != new.buffer or not np.array_equal(old.offsets, new.offsets)
    return any(a != b for a, b in zip(rows_of(before, [name]), rows_of(after, [name]), strict=True))
