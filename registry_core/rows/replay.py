"""Keep in a file what one pass over a part has worked out, for the other passes of that run."""

import collections
import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeGuard

from registry_core.rows.blocks import Block, collecting_tallies, tally
from registry_core.rows.workplace import writing_in


def is_live(path: Path | None) -> TypeGuard[Path]:
    """Outside `prepare`, the folder is gone before the parts are read, and nothing is kept."""
    return path is not None and path.parent.exists()


def replayed(path: Path | None, blocks: Iterator[Block]) -> Iterator[Block]:
    """`blocks` and their tallies, which are read only if `path` does not hold them yet."""
    if not is_live(path):
        yield from blocks
    elif not path.exists():
        with collecting_tallies() as tallies:
            save_records(path, itertools.chain(blocks, [tallies]))
    for record in saved_records(path):
        if isinstance(record, collections.Counter):
            for what, count in record.items():
                tally(what, count, even_zero=True)
        else:
            yield record


def save_records(path: Path, records: Iterable[Any]) -> None:
    """Only its owner can read the file, since origins may refer to a source with credentials."""
    import cloudpickle

    with writing_in(path.parent):
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            for record in records:
                cloudpickle.dump(record, file)
        Path(file.name).replace(path)


def saved_records(path: Path | None) -> Iterator[Any]:
    if path and path.exists():
        with path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)
