"""The one stream of checked blocks that `examples`, learning and `prepare` all read."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from registry_core.arrays import Texts
from registry_core.errors import DataError, NotFoundError, PluginError, blaming, quote, suggest
from registry_core.registry.components import entry_of
from registry_core.rows.blocks import (
    Block,
    Columns,
    fields_of,
    is_plain_name,
    joined,
    origins_of,
    size_of,
    with_origins,
)
from registry_core.rows.source import RowSource
from registry_core.rows.tracks import Track

_FEW_ROWS, _TINY, _GATHERED, _ROW_COST = 32, 2**14, 2**18, 50


def blocks_of(problem: RowSource, part: Any, culprit: str = "", place: str = "") -> Iterator[Block]:
    """The rows of a part, in blocks that are neither empty nor tiny. Messages blame `culprit`.

    Rows whose reader gives no origins get their numbers in the part, and "" for a file.
    """
    culprit = culprit or f"The problem {type(problem).__name__}"
    place = place or f"the part {quote(part, 200)}"
    done, in_words = 0, functools.partial("{}, row {:,}".format, place)
    with blaming(culprit, f"in {place}"):
        # NumPy's cost for each call would swamp blocks of a line or two.
        for block in joined(_checked(problem, part, f"{culprit}, in {place},"), _size, _GATHERED):
            first, done = done + 1, done + size_of(block)
            if origins_of(block) is None:
                block = with_origins(block, "", np.arange(first, done + 1), in_words)
            yield block


def _checked(problem: RowSource, part: Any, origin: str) -> Iterator[Block]:
    columns, first_row = Columns.of(problem.fields, problem.values, problem.riders), 0
    for given in problem.read(part):
        if rows := size_of(block := columns.checked(given, origin, first_row)):
            first_row += rows
            yield block


def title_of(component: object, kind: str = "problem") -> str:
    entry = entry_of(component)
    return entry.title if entry else f"The {kind} {type(component).__name__}"


def check_declaration(problem: RowSource) -> None:
    Columns.of(problem.fields, problem.values, list({*problem.riders, *problem.tracks}))
    for name, track in problem.tracks.items():
        if not isinstance(track, Track) or track.field not in problem.fields:
            raise PluginError(
                f"The track {name!r} must be an rc.Track of one of the fields "
                f"{quote(problem.fields)}, not {quote(track)}."
            )
    if (
        isinstance(splits := problem.splits, str)
        or not splits
        or not all(map(is_plain_name, splits))
    ):
        raise PluginError(
            f"The splits of {type(problem).__name__} must be a tuple of names made of letters, "
            f"digits and _.+-, not {quote(splits)}."
        )


def named_splits(problem: RowSource, names: Sequence[str]) -> list[str]:
    """The splits that `names` stand for, in the problem's order; "all" is every one."""
    for name in names:
        if name != "all" and name not in problem.splits:
            hint = suggest(str(name), [*problem.splits, "all"])
            raise NotFoundError(f"There is no split {quote(name)}. {hint}")
    everything = "all" in names and "all" not in problem.splits
    return [split for split in problem.splits if everything or split in names]


def empty_split(split: str, *causes: str) -> DataError:
    said = " ".join(causes) or "its files are empty or all blank, or a filter drops every row."
    return DataError(f"The split {split!r} has no examples: {said}")


def _size(block: Block) -> int:
    """A block that is not tiny counts as full."""
    if size_of(block) >= _FEW_ROWS:
        return _GATHERED
    texts = [block[field] for field in fields_of(block)]
    sizes = (len(c.buffer) if isinstance(c, Texts) else sum(map(len, c)) for c in texts)
    size = sum(sizes) + _ROW_COST * sum(map(len, block.values()))
    return size if size < _TINY else _GATHERED
