"""Read a part once, and serve its blocks from a file after that.

A split that is cut from train is a few rows of many files, and `prepare` needs it several times.
"""

import collections
import pickle
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from registry_core.rows.blocks import Block, collecting_tallies, tally
from registry_core.rows.workplace import writing_in

T = TypeVar("T")


def with_tallies(items: Iterator[T]) -> Iterator[tuple[T | None, collections.Counter[str]]]:
    """Each item with what was tallied in making it, and last None with what was tallied after."""
    while True:
        with collecting_tallies() as tallies:  # Not across the yield: the caller may tally too.
            item = next(items, None)
        yield item, tallies
        if item is None:
            return


def replayed(path: Path, blocks: Iterator[Block]) -> Iterator[Block]:
    """`blocks` and their tallies, which are read only if `path` does not hold them yet."""
    import cloudpickle

    if not path.exists():
        with writing_in(path.parent):
            with (partial := path.with_suffix(f".{secrets.token_hex(8)}")).open("wb") as written:
                for record in with_tallies(blocks):
                    cloudpickle.dump(record, written)
            partial.replace(path)
    with path.open("rb") as file:
        while file.peek(1):
            block, tallies = pickle.load(file)
            for what, count in tallies.items():
                tally(what, count, even_zero=True)
            if block:
                yield block
