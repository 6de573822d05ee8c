"""What the iterator needs from an order, which says which units make which batch.

An order knows nothing of ranks, so a position in it means the same to any number of them.
"""

import abc
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.example_readers import PackedReader, PaddedReader
from registry_core.batching.framing import Form
from registry_core.batching.settings import BatchSettings
from registry_core.batching.shares import Drawn
from registry_core.batching.stream_reader import StreamReader
from registry_core.batching.table import Table
from registry_core.errors import ConfigError, check_integer, quote
from registry_core.kinds.layout import StreamLayout
from registry_core.kinds.planning import Plan

State = Mapping[str, Any]

_IDS_AT_ONCE = 2**21


class Position(NamedTuple):
    """`cursor` counts the batches taken from the epoch or, in a mixture, from its `round`."""

    epoch: int
    cursor: int
    round: Any = None


# A batch's rows: a number for each or, if they are packed, a line of numbers. Then the scored
# tokens of each field, and the position after it.
PlannedBatch = tuple[Ints, Sequence[int], Position]


class Order(abc.ABC):
    def __init__(
        self, tables: Mapping[str, Table], settings: BatchSettings, mixed: bool, form: Form | None
    ) -> None:
        """Rows are planned in this `form`, whatever form the settings give them."""
        self.tables, self.settings, self.form = dict(tables), settings, form
        titled = {f"the source {quote(n)}" if mixed else repr(n): t for n, t in tables.items()}
        for title, table in titled.items():
            settings.require_possible(list(table.columns), mixed)
            if not table.num_rows:
                raise ConfigError(f"There are no examples in {title} to make batches of.")
        self.reader: StreamReader | PaddedReader
        if isinstance(settings.layout, StreamLayout):
            self.reader = StreamReader(list(tables.values()), settings, mixed)
        else:
            kind = PackedReader if settings.packs else PaddedReader
            self.reader = kind(titled, settings, mixed, form_of(tables.values(), settings), form)

    @property
    def num_batches(self) -> int | None:
        """The same in every epoch. None where it is not known ahead."""
        return None

    @abc.abstractmethod
    def first(self) -> Position: ...

    @abc.abstractmethod
    def rest_of_epoch(self, position: Position) -> Iterator[PlannedBatch]: ...

    @abc.abstractmethod
    def after(self, position: Position, batches: int) -> Position:
        """Where so many batches later is, or else the end of the epoch."""

    @abc.abstractmethod
    def forecast(self, tokens: int | None) -> dict[str, Drawn]: ...

    @abc.abstractmethod
    def _save(self, position: Position) -> dict[str, Any]:
        """The data and `position`, as JSON values."""

    @abc.abstractmethod
    def _restore(self, state: State) -> Position:
        """The inverse of `_save`."""

    def state_at(self, position: Position) -> dict[str, Any]:
        state = self._save(position) | self.settings.deciding_the_order()
        if self.form:
            state["frame"] = list(itertools.compress(Form._fields, self.form))
        return state

    def position_in(self, state: State) -> Position:
        """Where a state from `state_at` stands. One from other batches is refused."""
        if not isinstance(state, Mapping) or not {"version", "data", "cursor"} <= state.keys():
            raise ConfigError(f"This is not a state from Batches.state_dict(): {quote(state)}")
        if state["version"] not in (1, 2):
            raise ConfigError("The state has a later version. Upgrade registry-core to resume it.")
        ours = self.settings.deciding_the_order()
        for key in [*ours, *(key for key in state if key not in POSITION_KEYS)]:
            # The first release saved too_long even where there was no limit.
            if state.get(key) != ours.get(key) and (key != "too_long" or self.settings.limit):
                raise ConfigError(
                    f"The state cannot be resumed: it was saved with {key}="
                    f"{_show(state.get(key))}, not {_show(ours.get(key))}."
                )
        check_integer("The state's cursor", state["cursor"], 0)
        return self._restore(state)

    def _batches(
        self,
        plan: Plan,
        start: Position,
        end: Position,
        numbers_of: Callable[[Ints], Ints],
        scored: Sequence[Ints],
    ) -> Iterator[Iterator[PlannedBatch]]:
        """The plan's batches from `start`, some at a time. `scored` may have the units' counts."""
        count = min(256, _IDS_AT_ONCE // self.reader.ids_per_batch + 1)
        for first in range(start.cursor, len(plan), count):
            some = plan.take(slice(first, first + count))
            units = some.units()
            rows = numbers_of(units.values)
            if scored and self.reader.scores_as_planned:
                tokens: Sequence[Ints] = [field.take(units.values) for field in scored]
            else:
                tokens = self.reader.scored(rows)
            sums = (np.add.reduceat(each, units.offsets[:-1], dtype=np.int64) for each in tokens)
            if plan.contents is not None:
                rows = _in_lines(rows, some)
            bounds = offsets_of(some.stops - some.starts).tolist()
            cursors = range(first + 1, first + 1 + len(some))
            after = [Position(start.epoch, cursor, start.round) for cursor in cursors]
            if cursors[-1] == len(plan):
                after[-1] = end
            yield zip(
                [rows[a:b] for a, b in itertools.pairwise(bounds)],
                zip(*(each.tolist() for each in sums), strict=True),
                after,
                strict=True,
            )


def form_of(
    tables: Iterable[Table], settings: BatchSettings, state: State | None = None
) -> Form | None:
    """The form of rows that `state` was planned for, if it has begun, or else the settings' own."""
    if isinstance(settings.layout, StreamLayout) or not any(each.has_forms for each in tables):
        return None
    if isinstance(state, Mapping) and any(state.get(key) for key in ("epoch", "round", "cursor")):
        saved = state.get("frame")
        return Form(*(word in saved for word in Form._fields)) if isinstance(saved, list) else None
    if settings.objective:
        return Form(bare=True, shift=False)
    return Form(settings.bare, settings.shift)


POSITION_KEYS = (
    *("version", "data", "frame", "epoch", "cursor", "round", "sources", "cursors", "drawn"),
    *("owed", "weights", "stop", "served", "begun", "now"),
)


def _in_lines(examples: Ints, plan: Plan) -> Ints:
    """The examples of packed batches with a line for each row, filled with -1."""
    assert plan.contents is not None
    rows = Plan(plan.rows, plan.starts, plan.stops).units().values
    counts = plan.contents.offsets[rows + 1] - plan.contents.offsets[rows]
    lines = np.full((len(rows), counts.max()), -1)
    lines[np.arange(lines.shape[1]) < counts[:, None]] = examples
    return lines


def _show(setting: object) -> str:
    return "its default" if setting is None else quote(setting)
