"""Keep in a file what one pass over a part has worked out, for the other passes of that run.

The file's folder is gone outside `prepare`, and then nothing is kept.
"""

import collections
import pickle
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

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


def replayed(path: Path | None, blocks: Iterator[Block]) -> Iterator[Block]:
    """`blocks` and their tallies, which are read only if `path` does not hold them yet."""
    if not path or not path.parent.exists():
        yield from blocks
        return
    if not path.exists():
        save_records(path, with_tallies(blocks))
    for block, tallies in saved_records(path):
        for what, count in tallies.items():
            tally(what, count, even_zero=True)
        if block:
            yield block


def save_records(path: Path, records: Iterable[Any]) -> None:
    import cloudpickle

    with writing_in(path.parent):
        with (partial := path.with_suffix(f".{secrets.token_hex(8)}")).open("wb") as file:
            for record in records:
                cloudpickle.dump(record, file)
        partial.replace(path)


def saved_records(path: Path | None) -> Iterator[Any]:
    if path and path.exists():
        with path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)
