"""The one stream of checked blocks that `examples`, learning and `prepare` all read."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry_core.arrays import Texts
from registry_core.errors import DataError, NotFoundError, PluginError, blaming, quote, suggest
from registry_core.registry.components import entry_of
from registry_core.rows.blocks import (
    Block,
    Columns,
    copy_of,
    fields_of,
    is_plain_name,
    join_blocks,
    origins_of,
    size_of,
    with_origins,
)
from registry_core.rows.tracks import Track

if TYPE_CHECKING:
    from registry_core.kinds.problem import Problem

_FEW_ROWS, _TINY, _GATHERED, _ROW_COST = 32, 2**14, 2**18, 50


def blocks_of(problem: "Problem", part: Any, culprit: str = "", place: str = "") -> Iterator[Block]:
    """The rows of a part, in blocks that are neither empty nor tiny. Messages blame `culprit`.

    Rows whose reader gives no origins get their numbers in the part, and "" for a file.
    """
    culprit = culprit or f"The problem {type(problem).__name__}"
    place = place or f"the part {quote(part, 200)}"
    done, in_words = 0, functools.partial("{}, row {:,}".format, place)
    with blaming(culprit, f"in {place}"):
        for block in _gathered(problem, part, f"{culprit}, in {place},"):
            first, done = done + 1, done + size_of(block)
            has_origins = origins_of(block) is not None
            yield (
                block
                if has_origins
                else with_origins(block, "", np.arange(first, done + 1), in_words)
            )


def _gathered(problem: "Problem", part: Any, origin: str) -> Iterator[Block]:
    """Checked blocks. NumPy's cost for each call would swamp those of a line or two."""
    columns = Columns.of(problem.fields, problem.values, problem.riders)
    held: list[Block] = []
    first_row = size = 0
    for given in problem.read(part):
        block = columns.checked(given, origin, first_row)
        first_row += (rows := size_of(block))
        added = _size(block) if rows < _FEW_ROWS else _TINY
        if (is_tiny := added < _TINY) and rows:
            size += added
            held.append(copy_of(block))  # A reader may fill the same lists again.
        if size and (not is_tiny or size > _GATHERED):
            yield columns.checked(join_blocks(held), origin, 0)
            held, size = [], 0
        if not is_tiny:
            yield block
    if size:
        yield columns.checked(join_blocks(held), origin, 0)


def title_of(component: object, kind: str = "problem") -> str:
    entry = entry_of(component)
    return entry.title if entry else f"The {kind} {type(component).__name__}"


def check_declaration(problem: "Problem") -> None:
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


def named_splits(problem: "Problem", names: Sequence[str]) -> list[str]:
    """The splits that `names` stand for, in the problem's order; "all" is every one."""
    for name in names:
        if name != "all" and name not in problem.splits:
            hint = suggest(str(name), [*problem.splits, "all"])
            raise NotFoundError(f"There is no split {quote(name)}. {hint}")
    everything = "all" in names and "all" not in problem.splits
    return [split for split in problem.splits if everything or split in names]


def empty_split(split: str) -> DataError:
    return DataError(
        f"The split {split!r} has no examples: its files are empty or all blank, or a filter "
        "drops every row."
    )


def _size(block: Block) -> int:
    texts = [block[field] for field in fields_of(block)]
    sizes = (len(c.buffer) if isinstance(c, Texts) else sum(map(len, c)) for c in texts)
    return sum(sizes) + _ROW_COST * sum(map(len, block.values()))
