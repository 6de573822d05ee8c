"""What the iterator needs from an order, which says which units make which batch.

An order knows nothing of ranks, so a position in it means the same to any number of them.
"""

import abc
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.collation import PackedValues
from registry_core.batching.examples import Examples
from registry_core.batching.framing import Form
from registry_core.batching.reader import BatchReader, UnitSource
from registry_core.batching.settings import BatchSettings
from registry_core.batching.shares import Drawn, drawn
from registry_core.batching.stretches import Stretches
from registry_core.errors import ConfigError, check_integer, quote
from registry_core.kinds.layout import StreamLayout
from registry_core.kinds.planning import Plan
from registry_core.store.table import Table

log = logging.getLogger(__name__)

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


class Schedule(NamedTuple):
    """The batches of an epoch, or of a mixture's round."""

    plan: Plan
    numbers_of: Callable[[Ints], Ints]  # Turns the plan's units into what the reader takes.
    scored: Ints | None  # A line for each field, with the tokens of each unit, if they are at hand.
    end: Position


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
        self.mixed = mixed
        self.planned, sources = _sources(titled, settings, mixed, form)
        self.reader = BatchReader(sources, settings, mixed)

    @property
    def num_batches(self) -> int | None:
        """The same in every epoch. None where it is not known ahead."""
        return None

    @abc.abstractmethod
    def first(self) -> Position: ...

    @abc.abstractmethod
    def _schedule_at(self, position: Position) -> Schedule: ...

    @abc.abstractmethod
    def after(self, position: Position, batches: int) -> Position:
        """Where so many batches later is, or else the end of the epoch."""

    @abc.abstractmethod
    def expected_tokens(self, tokens: int | None) -> Sequence[float]:
        """What each source gives in the run, or in so many tokens."""

    @abc.abstractmethod
    def tokens_until(self, position: Position) -> Sequence[int]:
        """What each source has given."""

    @abc.abstractmethod
    def _save(self, position: Position) -> dict[str, Any]:
        """The data and `position`, as JSON values."""

    @abc.abstractmethod
    def _restore(self, state: State) -> Position:
        """The inverse of `_save`."""

    def as_drawn(self, tokens: Sequence[float]) -> dict[str, Drawn]:
        return drawn(list(self.tables), tokens, [source.volume for source in self.planned])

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

    def rest_of_epoch(self, position: Position) -> Iterator[PlannedBatch]:
        epoch = position.epoch
        count = min(256, _IDS_AT_ONCE // self.reader.ids_per_batch + 1)
        while position.epoch == epoch:
            schedule = self._schedule_at(position)
            for first in range(position.cursor, len(schedule.plan), count):
                rows, totals = self._batches(schedule, slice(first, first + count))
                cursors = range(first + 1, first + 1 + len(rows))
                after = [Position(epoch, cursor, position.round) for cursor in cursors]
                if cursors[-1] == len(schedule.plan):
                    after[-1] = schedule.end
                yield from zip(rows, totals, after, strict=True)
            position = schedule.end

    def _batches(self, schedule: Schedule, chosen: slice) -> tuple[list[Ints], list[list[int]]]:
        """The rows and the totals of some batches."""
        plan, scored = schedule.plan.take(chosen), schedule.scored
        units = plan.units()
        rows = schedule.numbers_of(units.values)
        if scored is None or self.reader.sources is not self.planned or self.settings.objective:
            tokens = self.reader.scored(rows)
        else:
            tokens = scored.take(units.values, axis=1)
        totals = np.add.reduceat(tokens, units.offsets[:-1], axis=1, dtype=np.int64)
        if plan.contents is not None:
            own = attrs.evolve(plan, contents=None).units().values
            counts = plan.contents.offsets[own + 1] - plan.contents.offsets[own]
            rows = PackedValues(rows, offsets_of(counts), counts.max(), -1)[0 : len(own)]
        bounds = offsets_of(plan.stops - plan.starts).tolist()
        return [rows[a:b] for a, b in itertools.pairwise(bounds)], totals.T.tolist()


def other_data(where: str) -> ConfigError:
    return ConfigError(
        f"The state cannot be resumed: it was saved with other data than {where} has. To go on "
        "with more files, keep the old dataset, and mix in the new ones as a source of their own."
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


def _sources(
    tables: Mapping[str, Table], settings: BatchSettings, mixed: bool, planned_form: Form | None
) -> tuple[Sequence[UnitSource], Sequence[UnitSource]]:
    """The sources as they are planned, which an older state may decide, and as they are served."""
    if isinstance(settings.layout, StreamLayout):
        stretches = [Stretches(table, settings) for table in tables.values()]
        return stretches, stretches

    def examples(form: Form | None) -> list[Examples]:
        return [Examples(table, settings, form, title, mixed) for title, table in tables.items()]

    planned, form = examples(planned_form), form_of(tables.values(), settings)
    for source in planned:
        source.report_too_long()
    if form != planned_form:
        if all(map(Examples.fits_plan_of, served := examples(form), planned)):
            return planned, served
        log.warning(
            "The tokenizer's frame does not fit the rows that the state was saved with, so "
            "they stay as they were. A run that starts without the state has the frame."
        )
    return planned, planned


def _show(setting: object) -> str:
    return "its default" if setting is None else quote(setting)
