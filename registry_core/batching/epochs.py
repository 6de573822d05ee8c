"""The order of one split: every epoch holds each unit once."""

import math
from typing import Any

import attrs
import numpy as np

from registry_core.arrays import Ints
from registry_core.batching.examples import Examples
from registry_core.batching.framing import Form
from registry_core.batching.order import Order, Position, Schedule, State, other_data
from registry_core.batching.settings import BatchSettings
from registry_core.errors import ConfigError, PluginError, check_integer
from registry_core.kinds.planning import Plan, Units
from registry_core.store.table import Table


class Epochs(Order):
    def __init__(self, table: Table, settings: BatchSettings, form: Form | None) -> None:
        super().__init__({table.name: table}, settings, False, form)
        self._digest = table.digest
        (source,) = self.planned
        self._kept: Ints | None = None  # Where examples are skipped, the others.
        if isinstance(source, Examples):
            sizes = source.measure_all()
            key_bits = 0
            if settings.limit and sizes.widths.max() > settings.limit:
                key_bits = int(sizes.widths.max()).bit_length() + len(source).bit_length()
                self._kept = np.flatnonzero(sizes.widths <= settings.limit)
                sizes = sizes.take(self._kept)
            widths, scored = sizes
            self._units = Units(widths, (), settings.shuffle, None, scored, self._kept, key_bits)
        else:
            self._units = Units(np.broadcast_to(source.longest, len(source)), (), settings.shuffle)
        units, ids, *_ = source.volume
        batches = math.ceil(settings.layout.count_batches(units, ids))
        self.reader.expect_batches_of(ids * len(source.fields) / max(1, batches))
        self._num_batches = 0
        self._planned: dict[int, Plan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_planned": {}}

    @property
    def num_batches(self) -> int:
        return self._num_batches or len(self._plan(0))

    def first(self) -> Position:
        return Position(0, 0)

    def _schedule_at(self, position: Position) -> Schedule:
        def numbers_of(units: Ints) -> Ints:
            return self.reader.numbers(0, self._stored(units), position.epoch)

        end = Position(position.epoch + 1, 0)
        return Schedule(self._plan(position.epoch), numbers_of, self._units._scored, end)

    def after(self, position: Position, batches: int) -> Position:
        epoch, cursor = position.epoch, position.cursor + batches
        return Position(epoch, cursor) if cursor < self.num_batches else Position(epoch + 1, 0)

    def expected_tokens(self, tokens: int | None) -> list[int]:
        return [tokens or (self.settings.epochs or 1) * self.planned[0].volume.predicted]

    def tokens_until(self, position: Position) -> list[int]:
        (source,) = self.planned
        left = int(source.measure(self.units_from(position)).scored[-1].sum())
        return [(position.epoch + 1) * source.volume.predicted - left]

    def units_from(self, position: Position) -> Ints:
        """Those of the rest of the epoch, in order."""
        rest = self._plan(position.epoch).take(slice(position.cursor, None))
        return self._stored(rest.units().values)

    def _stored(self, units: Ints) -> Ints:
        return units if self._kept is None else self._kept[units]

    def _plan(self, epoch: int) -> Plan:
        if epoch not in self._planned:
            self._planned = {}  # The last epoch's plan is freed before the next is made.
            settings = self.settings
            plan = settings.layout.plan(attrs.evolve(self._units, seeds=(settings.seed, epoch)))
            if not len(plan) or len(plan) != (self._num_batches or len(plan)):
                raise PluginError(
                    f"The layout {settings.name!r} made {len(plan):,} batches of epoch {epoch}. "
                    "Every epoch must have some, and equally many."
                )
            if plan.contents is not None:
                most = int(plan.contents.lengths.max())
                self.reader.most_per_row = max(self.reader.most_per_row, most)
            self._planned[epoch], self._num_batches = plan, len(plan)
        return self._planned[epoch]

    def _save(self, position: Position) -> dict[str, Any]:
        epoch, cursor, _ = position
        return {"version": 1, "data": self._digest, "epoch": epoch, "cursor": cursor}

    def _restore(self, state: State) -> Position:
        if state["data"] != self._digest:
            raise other_data("this split")
        check_integer("The state's epoch", state.get("epoch"), 0)
        epoch, cursor = int(state["epoch"]), int(state["cursor"])
        if cursor and cursor >= (self._num_batches or len(self._plan(epoch))):
            raise ConfigError("The state's cursor is past the end of an epoch.")
        return Position(epoch, cursor)
