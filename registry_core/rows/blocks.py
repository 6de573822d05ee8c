"""Blocks, the unit in which a problem hands its rows over: equally long columns, by name.

A block's keys are its fields and values, which is all that a transform sees. Any other column,
such as the rows' origins or the spans of a track, is a rider: it follows its rows out of sight.
"""

import collections
import contextlib
import contextvars
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Texts
from registry_core.errors import PluginError, quote
from registry_core.rows.origins import OriginFile, Origins
from registry_core.rows.values import TYPES, ValueType, checked_values, value_types

Block = Mapping[str, Any]
"""Some rows, as a dict from each column's name to its cells. All columns are equally long."""

_ORIGINS = "@origins"  # No column can have this name.
_tallies: contextvars.ContextVar[collections.Counter[str]] = contextvars.ContextVar("tallies")


class _FullBlock(dict[str, Any]):
    """A block that also knows its fields and its riders."""

    def __init__(self, columns: Block, fields: Sequence[str], riders: Block) -> None:
        super().__init__(columns)
        self.fields, self.riders = fields, riders


def fields_of(block: Block) -> Sequence[str]:
    """Which of a block's columns are fields, as against values."""
    return block.fields if isinstance(block, _FullBlock) else tuple(block)


def riders_of(block: Block) -> Block:
    return block.riders if isinstance(block, _FullBlock) else {}


def with_riders(block: Block, riders: Block) -> Block:
    """A shallow copy of the block, with these riders in place of its own."""
    return _FullBlock(block, fields_of(block), riders)


def with_columns(block: Block, columns: Block) -> Block:
    """A shallow copy of the block, with these columns added or replaced."""
    return _FullBlock({**block, **columns}, fields_of(block), riders_of(block))


def with_origins(
    block: Block, file: str, lines: npt.ArrayLike, place: Callable[[int], str] | None = None
) -> Block:
    """From `read`: the block, with the name of its file and each row's line there, from 1.

    The name is stored in the dataset, so make it relative, and leave out any credential.
    `place` may put a line into fuller words for messages.
    """
    lines = np.asarray(lines, np.int64)
    origins = Origins((OriginFile(file, place),), np.zeros(len(lines), np.int32), lines)
    return with_riders(block, {**riders_of(block), _ORIGINS: origins})


def origins_of(block: Block) -> Origins | None:
    """If the block's reader gave origins, a sequence of each row's `(file, line)`.

    Its method `place(row)` gives the words for a message.
    """
    return riders_of(block).get(_ORIGINS)


class Columns(NamedTuple):
    """What every block of a stream must hold."""

    fields: tuple[str, ...]
    values: dict[str, ValueType]
    riders: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, fields: Sequence[str], values: Mapping[str, Any], riders: Sequence[str] = ()
    ) -> Self:
        columns = cls(tuple(fields), value_types(values), tuple(riders))
        names = (*columns.names, *riders)
        is_sound = all(map(is_column_name, names)) and len(set(names)) == len(names)
        if isinstance(fields, str) or not fields or not is_sound:
            raise PluginError(
                "The fields must be a tuple of names, and all fields and values must have "
                "different names made of letters, digits, spaces and _.+-. They are "
                f"{quote(names)}."
            )
        return columns

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.fields, *self.values)

    @property
    def types(self) -> dict[str, type]:
        return {name: TYPES[kind] for name, kind in self.values.items()}

    def checked(self, block: Block, origin: str, first_row: int) -> Block:
        """A block that `origin` made, with its values as arrays or `Texts`."""
        wanted = [*self.names, *(name for name in self.riders if name not in riders_of(block))]
        if not isinstance(block, Mapping) or set(block) != set(wanted):
            found = list(block) if isinstance(block, Mapping) else type(block).__name__
            raise PluginError(f"{origin} must yield dicts with the keys {wanted}, not {found}.")
        columns = {name: block[name] for name in wanted}
        for name, column in columns.items():
            must = f"{origin} must yield a list of {'strings' if name in self.fields else 'values'}"
            if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
                raise PluginError(f"{must} for {name!r}, not {type(column).__name__}.")
            if name in self.values:
                what = f"{origin} gave a bad value: {name!r}"
                columns[name] = checked_values(column, self.values[name], what, first_row)
            elif name in self.fields and not isinstance(column, Texts):
                for kind in set(map(type, column)):
                    if not issubclass(kind, str):
                        raise PluginError(f"{must} for {name!r}, not of {kind.__name__}.")
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            raise PluginError(f"{origin} yielded columns of unequal length: {lengths}.")
        # A reader that wraps another may change the rows of its block, and not their riders.
        riders = {k: v for k, v in riders_of(block).items() if len(v) == lengths[wanted[0]]}
        riders |= {name: columns.pop(name) for name in wanted[len(self.names) :]}
        return _FullBlock(columns, self.fields, riders)


def is_plain_name(name: object) -> bool:
    """Whether a split may have this name, which becomes part of file names."""
    return isinstance(name, str) and re.fullmatch(r"\w[\w.+-]{0,79}", name) is not None


def is_column_name(name: object) -> bool:
    """A plain name that may also have spaces within, as the headers of tables do."""
    return isinstance(name, str) and is_plain_name(re.sub(r"(?<=\S) (?=\S)", "_", name))


def size_of(block: Block) -> int:
    return len(next(iter(block.values())))


def take_rows(block: Block, rows: npt.ArrayLike) -> Block:
    """The block's rows with these numbers, or those for which a mask is true."""
    chosen = np.asarray(rows)
    if chosen.dtype.kind == "b" and chosen.all():
        return block
    numbers = np.flatnonzero(chosen) if chosen.dtype.kind == "b" else chosen.astype(np.int64)
    return _each_column(block, lambda column: _taken(column, numbers))


def copy_of(block: Block) -> Block:
    """The block, with a copy of each column that could be changed."""
    return _each_column(block, lambda c: c.copy() if isinstance(c, list | np.ndarray) else c)


def _each_column(block: Block, change: Callable[[Any], Any]) -> Block:
    riders = {name: change(column) for name, column in riders_of(block).items()}
    return _FullBlock({name: change(block[name]) for name in block}, fields_of(block), riders)


def _taken(column: Any, rows: Ints) -> Any:
    if isinstance(column, Texts | np.ndarray | Origins):
        return column.take(rows)
    return [column[row] for row in rows.tolist()]


def joined(blocks: Iterable[Block], weigh: Callable[[Block], float], most: int) -> Iterator[Block]:
    """The same rows, with light neighbours joined until their weights add up to over `most`."""
    run: list[Block] = []
    held = 0.0
    for block in blocks:
        weight = weigh(block)
        # One file may give a label as numbers, and the next as names.
        is_unlike = run and list(map(type, block.values())) != list(map(type, run[0].values()))
        if is_unlike or (run and weight > most):
            yield _concatenated(run)
            run, held = [], 0.0
        run.append(block)
        held += weight
        if held > most:
            yield _concatenated(run)
            run, held = [], 0.0
    if run:
        yield _concatenated(run)


def _concatenated(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    riders = _end_to_end([riders_of(block) for block in blocks])
    return _FullBlock(_end_to_end(blocks), fields_of(blocks[0]), riders)


def _end_to_end(blocks: Sequence[Block]) -> Block:
    joined: dict[str, Any] = {}
    shared = [name for name in blocks[0] if all(name in block for block in blocks)]
    for name in shared:
        columns = [block[name] for block in blocks]
        if all(isinstance(column, np.ndarray) for column in columns):
            joined[name] = np.concatenate(columns)
        elif all(isinstance(column, Texts) for column in columns):
            joined[name] = Texts.concatenate(columns)
        elif name == _ORIGINS:
            joined[name] = Origins.concatenate(columns)
        else:
            joined[name] = list(itertools.chain.from_iterable(columns))
    return joined


def rows_of(block: Block, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Each row as a tuple of plain Python values. `names` may be those of riders too."""
    columns = (block[name] if name in block else riders_of(block)[name] for name in names)
    return zip(*(c.tolist() if isinstance(c, np.ndarray) else c for c in columns), strict=True)


def tally(what: str, count: int = 1) -> None:
    """From `read` or `encode_batch`: count something, such as "blank lines", for the summary."""
    if count:
        add_tallies({what: int(count)})


def add_tallies(counts: Mapping[str, int]) -> None:
    """Several at once. Here a count of 0 is recorded too."""
    _tallies.get(collections.Counter()).update(counts)


@contextlib.contextmanager
def collecting_tallies(
    counts: collections.Counter[str] | None = None,
) -> Iterator[collections.Counter[str]]:
    token = _tallies.set(collections.Counter() if counts is None else counts)
    try:
        yield _tallies.get()
    finally:
        _tallies.reset(token)
