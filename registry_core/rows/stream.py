"""The one stream of checked blocks that `examples`, learning and `prepare` all read.

Where blocks end decides the order of shuffled examples, and the rows from which several problems
learn one vocabulary. To move those ends changes users' ids.
"""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Texts
from registry_core.errors import DataError, NotFoundError, blaming, quote, suggest
from registry_core.rows.blocks import (
    Block,
    Columns,
    add_tallies,
    collecting_tallies,
    copy_of,
    fields_of,
    joined,
    origins_of,
    size_of,
    with_origins,
)
from registry_core.rows.origins import Dropped
from registry_core.rows.workplace import RecordFile

# NumPy's cost for each call would swamp blocks of a line or two, so tiny ones are joined.
_TINY_ROWS, _TINY_BYTES = 32, 2**14
_JOINED_BYTES = 2**18
_CELL_OVERHEAD_BYTES = 50


class PartReader(NamedTuple):
    """One part of a split, with all that it takes to read and transform it on any worker."""

    read: Callable[[Any], Iterator[Block]]
    part: Any
    columns: Columns
    title: str  # The problem's. A worker may not know the names of registered plugins.
    place: str  # Words for the part, for messages.
    # Keeps its blocks for other passes. Without it, `valid_fraction`'s check adds 36%, not 16%.
    replay: RecordFile | None = None
    steps: tuple[Callable[..., Iterator[Block]], ...] = ()
    is_surveyed: bool = False  # Whether other parts decide its rows too.

    def __repr__(self) -> str:
        return repr(self.part)

    def then(self, step: Callable[..., Iterator[Block]], is_surveyed: bool) -> "PartReader":
        return self._replace(steps=(*self.steps, step), is_surveyed=self.is_surveyed or is_surveyed)

    def blocks(self) -> Iterator[Block]:
        """The rows that are left after the steps, in blocks that are neither empty nor tiny."""
        return _gathered(self.run(None)) if self.steps else self.run(None)

    def run(self, dropped: list[Dropped] | None) -> Iterator[Block]:
        """What is left of each block, which may be nothing. `dropped` gets the other rows."""
        blocks = self._replayed(self.replay) if self.replay else self._as_read()
        for step in self.steps:
            blocks = step(blocks, self.place, dropped)
        return blocks

    def _replayed(self, file: RecordFile) -> Iterator[Block]:
        if not file.is_usable():
            yield from self._as_read()
        elif not file.path.exists():
            with collecting_tallies() as tallies:
                file.save(itertools.chain(self._as_read(), [tallies]))
        for record in file.load():
            if isinstance(record, collections.Counter):
                add_tallies(record)
            else:
                yield record

    def _as_read(self) -> Iterator[Block]:
        """Rows whose reader gives no origins get their numbers in the part, and "" for a file."""
        in_words = functools.partial("{}, row {:,}".format, self.place)
        done = 0
        with blaming(self.title, f"in {self.place}"):
            for block in _gathered(self._checked()):
                if origins_of(block) is None:
                    block = with_origins(block, "", done + 1 + np.arange(size_of(block)), in_words)
                done += size_of(block)
                yield block

    def _checked(self) -> Iterator[Block]:
        first_row = 0
        for given in self.read(self.part):
            block = self.columns.checked(given, f"{self.title}, in {self.place},", first_row)
            first_row += size_of(block)
            yield block


def _gathered(blocks: Iterator[Block]) -> Iterator[Block]:
    # Copies, since a problem or a transform may fill the same lists again.
    return joined(map(copy_of, filter(size_of, blocks)), _weight, _JOINED_BYTES)


def _weight(block: Block) -> float:
    """A block that is not tiny is too heavy to join another."""
    if size_of(block) >= _TINY_ROWS:
        return math.inf
    texts = [block[field] for field in fields_of(block)]
    sizes = (len(c.buffer) if isinstance(c, Texts) else sum(map(len, c)) for c in texts)
    size = sum(sizes) + _CELL_OVERHEAD_BYTES * len(block) * size_of(block)
    return size if size < _TINY_BYTES else math.inf


def named_splits(splits: Sequence[str], names: Sequence[str]) -> list[str]:
    """Those of `splits` that `names` stand for, in their order; "all" is every one."""
    for name in names:
        if name != "all" and name not in splits:
            hint = suggest(str(name), [*splits, "all"])
            raise NotFoundError(f"There is no split {quote(name)}. {hint}")
    everything = "all" in names and "all" not in splits
    return [split for split in splits if everything or split in names]


def empty_split(split: str, *causes: str) -> DataError:
    said = " ".join(causes) or "its files are empty or all blank, or a filter drops every row."
    return DataError(f"The split {split!r} has no examples: {said}")
