"""The one stream of checked blocks that `examples`, learning and `prepare` all read."""

import collections
import functools
import itertools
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
_FEW_ROWS, _TINY_BYTES, _JOINED_BYTES, _BYTES_A_CELL = 32, 2**14, 2**18, 50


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
        blocks = self.run(None)
        return joined(filter(size_of, blocks), _weight, _JOINED_BYTES) if self.steps else blocks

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
        done, in_words = 0, functools.partial("{}, row {:,}".format, self.place)
        with blaming(self.title, f"in {self.place}"):
            for block in joined(self._checked(), _weight, _JOINED_BYTES):
                first, done = done + 1, done + size_of(block)
                if origins_of(block) is None:
                    block = with_origins(block, "", np.arange(first, done + 1), in_words)
                yield block

    def _checked(self) -> Iterator[Block]:
        first_row = 0
        for given in self.read(self.part):
            block = self.columns.checked(given, f"{self.title}, in {self.place},", first_row)
            if size := size_of(block):
                first_row += size
                yield copy_of(block)  # The problem may fill the same lists again.


def _weight(block: Block) -> int:
    """A block that is not tiny counts as full."""
    if size_of(block) >= _FEW_ROWS:
        return _JOINED_BYTES
    texts = [block[field] for field in fields_of(block)]
    sizes = (len(c.buffer) if isinstance(c, Texts) else sum(map(len, c)) for c in texts)
    size = sum(sizes) + _BYTES_A_CELL * len(block) * size_of(block)
    return size if size < _TINY_BYTES else _JOINED_BYTES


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
