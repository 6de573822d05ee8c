"""Put the blocks of one part through its transforms, and hold each to its contract."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Ints, Texts
from registry_core.errors import ConfigError, PluginError, blaming
from registry_core.kernels.row_hashes import Mask
from registry_core.kinds.transform import Transform
from registry_core.rows.blocks import (
    Block,
    Columns,
    collecting_tallies,
    join_blocks,
    kept_rows,
    numbered,
    origins_of,
    rows_of,
    size_of,
    take_rows,
    tally,
    with_riders_of,
)
from registry_core.rows.copies import remembering_fields
from registry_core.rows.origins import LINES_PASSED, Dropped

COPIES = "examples dropped for repeating one of valid"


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

    def __str__(self) -> str:
        return f"The transform {self.name!r}"


class Loss(NamedTuple):
    """The rows of `block` that a step dropped, by the rule that they broke; "" if it has none."""

    step: Step
    block: Block
    rules: Mapping[str, Mask]

    @property
    def dropped(self) -> Mask:
        return functools.reduce(np.logical_or, self.rules.values(), _no_rows(self.block))


def label_of(name: str) -> str:
    return f"rows dropped by {name}"


def run_steps(
    steps: Sequence[Step], blocks: Iterable[Block], place: str
) -> Iterator[tuple[Block, list[Loss]]]:
    """For each block, what is left of it, which may be nothing, and what each step dropped."""
    first_rows = [0] * len(steps)
    for block in blocks:
        losses = []
        for number, step in enumerate(steps):
            if size := size_of(block):
                with blaming(str(step), place):
                    block, loss = _run(step, block, first_rows[number])
                first_rows[number] += size
                losses.append(loss)
                tally(step.label, size - size_of(block), even_zero=bool(step.transform.drops_rows))
                for rule in filter(None, loss.rules):
                    tally(f"{step.label} ({rule})", int(loss.rules[rule].sum()), even_zero=True)
        yield block, losses


def dropped_rows(parts: Iterable[Iterator[tuple[Block, list[Loss]]]]) -> Iterator[Dropped]:
    """The rows that were lost, given `run_steps` for each part of a split."""
    lines_before = 0
    for outcomes in parts:
        passed = 0
        while True:
            with collecting_tallies() as tallies:  # Not across a yield: the caller may tally too.
                outcome = next(outcomes, None)
            passed += tallies[LINES_PASSED]
            if outcome is None:
                break
            rows = [row for loss in outcome[1] for row in _lost(loss, lines_before)]
            yield from sorted(rows, key=lambda row: (row.file or "", row.line or 0))
        lines_before = lines_before + passed if passed else 0


def _lost(loss: Loss, lines_before: int) -> Iterator[Dropped]:
    numbers = np.flatnonzero(loss.dropped)
    lost = take_rows(loss.block, numbers)
    origins, name = origins_of(lost), loss.step.name
    for row, cells in enumerate(rows_of(lost, list(lost))):
        rules = ", ".join(rule for rule, mask in loss.rules.items() if mask[numbers[row]])
        file, line = origins[row] if origins else (None, None)
        rule = f"{name} ({rules})" if rules else name
        yield Dropped(dict(zip(lost, cells, strict=True)), rule, file, line and line + lines_before)


def _run(step: Step, block: Block, first_row: int) -> tuple[Block, Loss]:
    flags = step.transform.flag(block, step.finding, first_row)
    if flags is not None:
        rules = {} if step.spares_rows else {k: np.asarray(v, np.bool_) for k, v in flags.items()}
        loss = Loss(step, block, rules)
        return take_rows(block, ~loss.dropped), loss
    result, kept = _applied(step, block, first_row)
    before = take_rows(block, kept) if len(kept) < size_of(block) else block
    rewritten = [name for name in {**block, **result} if _differ(before, result, name)]
    if fixed := [name for name in rewritten if name in step.fixed]:
        raise ConfigError(
            f"{step} rewrites {fixed[0]!r}, whose tracks or conversation would then no longer "
            "match it. Leave it out, or change the files themselves."
        )
    if step.spares_rows and before is not block:
        if not rewritten:
            return block, Loss(step, block, {})
        if step.is_strict:
            raise PluginError(
                f"{step} both drops and rewrites rows, which would change the rows of a held-out "
                "split. Make it two transforms, or name its splits in the option `splits`."
            )
    dropped = ~_no_rows(block)
    dropped[kept] = False
    result = with_riders_of(remembering_fields(block) if rewritten else block, result, kept)
    return result, Loss(step, block, {"": dropped})


def _applied(step: Step, block: Block, first_row: int) -> tuple[Block, Ints]:
    """What the transform makes of the block, and which of its rows those are."""
    result = step.transform.apply_finding(numbered(block), step.finding, first_row)
    result, size = step.columns.checked(result, str(step), first_row), size_of(block)
    if size_of(result) > size or (size_of(result) < size and step.transform.drops_rows is False):
        raise PluginError(
            f"{step} turned {size} rows into {size_of(result)}. It may only drop rows, and then "
            "says drops_rows = True."
        )
    if (kept := kept_rows(block, result)) is not None:
        return result, kept
    # It dropped rows and left no column alone, so only one row at a time shows which.
    with collecting_tallies():
        singly = [_applied(step, take_rows(block, [n]), first_row + n)[0] for n in range(size)]
    return join_blocks(singly), np.flatnonzero(list(map(size_of, singly)))


def _differ(before: Block, after: Block, name: str) -> bool:
    old, new = before.get(name), after.get(name)
    if old is new or old is None or new is None:
        return old is not new
    if isinstance(old, Texts) and isinstance(new, Texts):
        return old.buffer != new.buffer or not np.array_equal(old.offsets, new.offsets)
    return any(a != b for a, b in zip(rows_of(before, [name]), rows_of(after, [name]), strict=True))


def _no_rows(block: Block) -> Mask:
    return np.zeros(size_of(block), np.bool_)
