"""Put the blocks of one part through a transform, and hold it to its contract."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Flags, Ints, Texts
from registry_core.errors import ConfigError, PluginError, blaming
from registry_core.kinds.transform import Transform
from registry_core.rows.blocks import (
    Block,
    Columns,
    add_tallies,
    collecting_tallies,
    origins_of,
    riders_of,
    rows_of,
    size_of,
    take_rows,
    with_riders,
)
from registry_core.rows.copies import remembering_fields
from registry_core.rows.origins import LINES_PASSED, Dropped
from registry_core.rows.stream import PartReader
from registry_core.rows.workplace import RecordFile

_NUMBERS = "@numbers"  # A rider that `take_rows` carries through a transform.

Rules = Mapping[str, Flags]  # The rows that each rule drops. A transform's only rule is "".


class Step(NamedTuple):
    """A transform in its place in a chain. The last four fields are set for each part."""

    transform: Transform
    name: str
    label: str  # Of the rows that it drops, in the summary.
    columns: Columns  # Those that come out.
    splits: Sequence[str] = ()
    fixed: Sequence[str] = ()  # The fields that it must not rewrite.
    spares_rows: bool = False  # Whether the rows that it drops are put back.
    is_strict: bool = True  # Whether it is an error if that cannot be done.
    finding: Any = None
    # Keeps what `flag` gave for later passes. It halves `quality` followed by `near_dedup`.
    memo: RecordFile | None = None

    def __str__(self) -> str:
        return f"The transform {self.name!r}"

    def run(
        self, blocks: Iterator[Block], place: str, dropped: list[Dropped] | None
    ) -> Iterator[Block]:
        """What is left of each block. `dropped` gets the other rows."""
        flagged: dict[range, Rules] = dict(self.memo.load()) if self.memo else {}
        first_row = 0
        for block in blocks:
            rows = range(first_row, first_row + size_of(block))
            if not rows:
                yield block
                continue
            with blaming(str(self), f"in {place}"):
                rules = flagged.get(rows)
                if rules is None:
                    rules = self.transform.flag(block, self.finding, first_row)
                if rules is not None and self.memo:
                    flagged[rows] = rules
                result, rules = self._outcome(block, first_row, rules)
            self._tally(len(rows) - size_of(result), rules)
            if dropped is not None:
                dropped += self._dropped(block, rules)
            first_row = rows.stop
            yield result
        if flagged and self.memo and self.memo.is_usable():
            self.memo.save(flagged.items())

    def commonest_rule(self, tallies: Mapping[str, int]) -> str:
        """The rule that dropped the most rows. A stored shard has it only in a tally's label."""
        prefix = f"{self.label} ("
        labels = [label for label in tallies if label.startswith(prefix)]
        return max(labels, key=tallies.__getitem__, default="").removeprefix(prefix)[:-1]

    def _tally(self, dropped: int, rules: Rules) -> None:
        add_tallies({f"{self.label} ({r})": int(np.sum(mask)) for r, mask in rules.items() if r})
        if dropped or self.transform.drops_rows:
            add_tallies({self.label: dropped})

    def _dropped(self, block: Block, rules: Rules) -> Iterator[Dropped]:
        numbers = np.flatnonzero(_breaking_any(block, rules))
        lost = take_rows(block, numbers)
        origins = origins_of(lost)
        for row, cells in enumerate(rows_of(lost, list(lost))):
            broken = ", ".join(rule for rule, mask in rules.items() if mask[numbers[row]])
            rule = f"{self.name} ({broken})" if broken else self.name
            origin = origins[row] if origins and origins[row][0] else (None, None)
            yield Dropped(dict(zip(lost, cells, strict=True)), rule, *origin)

    def _outcome(self, block: Block, first_row: int, rules: Rules | None) -> tuple[Block, Rules]:
        """What is left of the block, and the rows that it loses. `rules` come from `flag`."""
        if rules is not None:
            rules = {} if self.spares_rows else rules
            return take_rows(block, ~_breaking_any(block, rules)), rules
        size = size_of(block)
        result = self._applied(block, first_row)
        kept = self._kept_rows(block, first_row, result)
        before = block if np.array_equal(kept, np.arange(size)) else take_rows(block, kept)
        rewritten = [name for name in {**block, **result} if _differ(before, result, name)]
        if fixed := [name for name in rewritten if name in self.fixed]:
            raise ConfigError(
                f"{self} rewrites {fixed[0]!r}, whose tracks or conversation would then no longer "
                "match it. Leave it out, or change the files themselves."
            )
        if self.spares_rows and len(kept) < size:
            if not rewritten:
                return block, {}
            if self.is_strict:
                raise PluginError(
                    f"{self} both drops and rewrites rows, which would change the rows of a "
                    "held-out split. Make it two transforms, or name its splits in the option "
                    "`splits`."
                )
        riders = riders_of(remembering_fields(before) if rewritten else before)
        return with_riders(result, riders), {"": np.bincount(kept, minlength=size) == 0}

    def _applied(self, block: Block, first_row: int) -> Block:
        size = size_of(block)
        numbered = with_riders(block, {_NUMBERS: np.arange(size)})
        result = self.transform.apply_finding(numbered, self.finding, first_row)
        result = self.columns.checked(result, str(self), first_row)
        if size_of(result) > size or (
            size_of(result) < size and self.transform.drops_rows is False
        ):
            raise PluginError(
                f"{self} turned {size} rows into {size_of(result)}. It may only drop rows, and "
                "then says drops_rows = True."
            )
        return result

    def _kept_rows(self, block: Block, first_row: int, result: Block) -> Ints:
        """Which rows of `block` are those of `result`, even if that is a dict of its own."""
        size = size_of(block)
        if _NUMBERS in riders_of(result) or size_of(result) == size:
            return np.asarray(riders_of(result).get(_NUMBERS, np.arange(size)))
        kept = _places_among(block, result)
        if kept is None:  # It rewrote rows too, so only one row at a time shows which it drops.
            singly = (self._applied(take_rows(block, [n]), first_row + n) for n in range(size))
            with collecting_tallies():
                kept = [number for number, each in enumerate(singly) if size_of(each)]
        if len(kept) != size_of(result):
            raise PluginError(f"{self} keeps other rows each time. Keep nothing between blocks.")
        return np.array(kept, np.int64)


def dropped_rows(parts: Iterable[PartReader]) -> Iterator[Dropped]:
    """The rows that the parts of a split lose, in the order of their lines."""
    lines_before = 0
    for part in parts:
        dropped: list[Dropped] = []
        blocks = part.run(dropped)
        tallies = collections.Counter[str]()
        while True:
            with collecting_tallies(tallies):  # Not across a yield: the caller may tally too.
                if next(blocks, None) is None:
                    break
            for row in sorted(dropped, key=lambda row: (row.file or "", row.line or 0)):
                yield row if row.line is None else row._replace(line=row.line + lines_before)
            dropped.clear()
        lines_before = lines_before + tallies[LINES_PASSED] if LINES_PASSED in tallies else 0


def _places_among(block: Block, result: Block) -> list[int] | None:
    """The number in `block` of each row of `result`, if all of them are there in that order."""
    names = list(block)
    if list(result) != names:
        return None
    rows = enumerate(rows_of(block, names))  # Each search goes on where the last one ended.
    places = [next((n for n, row in rows if row == each), -1) for each in rows_of(result, names)]
    return None if -1 in places else places


def _breaking_any(block: Block, rules: Rules) -> Flags:
    return np.asarray(np.any([np.zeros(size_of(block), np.bool_), *rules.values()], axis=0))


def _differ(before: Block, after: Block, name: str) -> bool:
    old, new = before.get(name), after.get(name)
    if old is new or old is None or new is None:
        return old is not new
    if isinstance(old, Texts) and isinstance(new, Texts):
        return old.buffer != new.buffer or not np.array_equal(old.offsets, new.offsets)
    return any(a != b for a, b in zip(rows_of(before, [name]), rows_of(after, [name]), strict=True))
