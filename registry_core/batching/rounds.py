"""The order of a mixture: rounds, each of which takes the next units of every source.

A round follows from a few numbers for each source, so nothing here grows with the data.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from registry_core.arrays import Ints, keep_freed_memory
from registry_core.batching.drawing import Drawer, Queue
from registry_core.batching.examples import Examples
from registry_core.batching.framing import Form
from registry_core.batching.order import Order, Position, Schedule, State, other_data
from registry_core.batching.reader import UNIT_BITS
from registry_core.batching.round_start import RoundStart
from registry_core.batching.settings import BatchSettings
from registry_core.batching.shares import Stage, tokens_by_source
from registry_core.batching.sizes import narrowed
from registry_core.errors import ConfigError, quote
from registry_core.io.checksums import digest_of
from registry_core.kinds.planning import Plan, Units
from registry_core.registry.values import convert, to_plain
from registry_core.store.table import Table

_DIGEST_LENGTH = 16


class _Round(NamedTuple):
    start: RoundStart
    queue: Queue
    sources: Ints  # Each unit's source, as the state numbers them.
    plan: Plan
    following: RoundStart


class Rounds(Order):
    """The whole run is epoch 0, so steps and groups of steps carry on from round to round."""

    def __init__(
        self,
        tables: Mapping[str, Table],
        stages: Sequence[Stage],
        settings: BatchSettings,
        form: Form | None,
    ) -> None:
        super().__init__(tables, settings, True, form)
        if len(stages) > 1 and (settings.tokens or math.inf) <= stages[-2].end:
            raise ConfigError(
                f"tokens, {settings.tokens:,}, would end the run before its last stage. "
                f"The stages add up to {stages[-1].end:,}."
            )
        self._stages, self._drawer = stages, Drawer(self)
        self.reader.expect_batches_of(self._drawer.ids_per_batch(tables))
        self.reader.most_per_row = settings.layout.row_length or 1
        self._last: _Round | None = None

    def first(self) -> Position:
        return self._position_at(self._for_this_run(RoundStart()))

    def _schedule_at(self, position: Position) -> Schedule:
        _, queue, _, plan, following = self._round(position.round)
        return Schedule(plan, queue.numbers.take, queue.scored, self._position_at(following))

    def after(self, position: Position, batches: int) -> Position:
        cursor, size = position.cursor + batches, self.settings.layout.units_per_batch
        for source in self.planned:
            # On a long way, a table of all the lengths takes a quarter less time than the files.
            if isinstance(source, Examples) and len(source) < 16 * batches:
                source.measure_all()
        keep_freed_memory()
        while position.epoch == 0:
            if size:  # Then the batches can be counted without a plan, in half the time.
                _, order, following = self._drawer.draw(position.round)
                count = -(-len(order) // size)
                following = self._for_this_run(following)
            else:
                *_, plan, following = self._round(position.round)
                count = len(plan)
            if cursor < count:
                return Position(0, cursor, position.round)
            position, cursor = self._position_at(following), cursor - count
        return position

    def expected_tokens(self, tokens: int | None) -> list[float]:
        tokens = tokens or self.settings.tokens
        if tokens is None:
            raise ConfigError("This mixture has no end. Give forecast a number of tokens.")
        return tokens_by_source(self._stages, tokens)

    def tokens_until(self, position: Position) -> list[int]:
        now = self._broken_off(position)
        return [now.drawn[now.sources.index(name)] for name in self.tables]

    def _save(self, position: Position) -> dict[str, Any]:
        state = {"version": 2, **to_plain(position.round), "cursor": position.cursor}
        if position.cursor:  # For a run that cannot make this round again, as it lacks a source.
            now = to_plain(self._broken_off(position))
            state["now"] = {key: now[key] for key in ("cursors", "drawn", "served")}
        return state

    def _restore(self, state: State) -> Position:
        if "sources" not in state:
            return self._position_at(self._for_this_run(self._after_one_split(state)))
        if state["version"] == 1:
            state = {**state, "data": self._digests_of_version_1(state)}
        start, cursor = RoundStart.of(state), int(state["cursor"])
        for name, digest in zip(start.sources, start.data, strict=True):
            if name in self.tables and digest != self._digest(name):
                raise other_data(f"the source {quote(name)}")
        current = self._for_this_run(start)
        if not cursor:
            return self._position_at(current)
        if current.weights == start.weights or state["version"] == 1:
            if cursor >= len((saved := self._round(start)).plan):
                raise ConfigError("The state's cursor is past the end of its round.")
            end = min(start.stop or math.inf, sum(saved.following.drawn) + 1)
            if current.weights == start.weights and end <= (current.stop or math.inf):
                return Position(0, cursor, start)
            now = self._broken_off(Position(0, cursor, start))
        else:
            now = RoundStart.of({**state, **convert(state.get("now"), dict[str, Any], "Its `now`")})
        # What the round has not served comes first in the next, which has this run's weights.
        now = attrs.evolve(now, round=start.round + 1, owed=(0.0,) * len(start.owed))
        return self._position_at(self._for_this_run(now))

    def _digest(self, name: str) -> str:
        return self.tables[name].digest[:_DIGEST_LENGTH]

    def _digests_of_version_1(self, state: State) -> list[str]:
        """Such a state has one digest for all its sources, so it needs them all."""
        names: list[str] = convert(state["sources"], list[str], "The state's sources")
        if missing := [name for name in names if name not in self.tables]:
            raise ConfigError(
                f"This state of an earlier release needs the source {quote(missing[0])}. Give it "
                "the weight 0; it can be removed once the run has saved a new state."
            )
        if digest_of([self.tables[name].digest for name in names])[:32] != state["data"]:
            raise other_data(f"the source {' or '.join(map(quote, names))}")
        return list(map(self._digest, names))

    def _after_one_split(self, state: State) -> RoundStart:
        """The start of a mixture whose run began on one of its sources alone."""
        name = next((n for n, table in self.tables.items() if table.digest == state["data"]), None)
        if name is None:
            raise other_data("any of the sources")
        alone = self._drawer.alone(name)
        position = alone.position_in(state)
        cursor = (position.epoch + 1) * len(alone.planned[0]) - len(alone.units_from(position))
        start = RoundStart(begun=position.epoch).with_sources({name: self._digest(name)})
        return attrs.evolve(start, cursors=(cursor,), drawn=tuple(alone.tokens_until(position)))

    def _for_this_run(self, start: RoundStart) -> RoundStart:
        """`start` with any new sources, and the weights and the end of its stage in this run."""
        start = start.with_sources(
            {n: self._digest(n) for n in self.tables if n not in start.sources}
        )
        *earlier, last = self._stages
        stage = next((each for each in earlier if sum(start.drawn) < each.end), last)
        shares = dict(zip(self.tables, stage.shares, strict=True))
        ends = (self.settings.tokens, None if stage is last else stage.end)
        weights = tuple(map(shares.get, start.sources))
        return attrs.evolve(start, weights=weights, stop=min(filter(None, ends), default=None))

    def _position_at(self, start: RoundStart) -> Position:
        ended = start.stop is not None and sum(start.drawn) >= start.stop
        return Position(int(ended), 0, start)

    def _broken_off(self, position: Position) -> RoundStart:
        """The counts if the round ended at `position`."""
        if not position.cursor:
            start: RoundStart = position.round
            return start
        start, queue, sources, plan, _ = self._round(position.round)
        taken = plan.take(slice(position.cursor)).units().values
        tokens = np.bincount(sources[taken], queue.scored[-1][taken], len(start.sources))
        places = [queue.places[taken[sources[taken] == n]] for n in range(len(start.sources))]
        return start.having_served(places, tokens.astype(np.int64).tolist())

    def _round(self, start: RoundStart) -> _Round:
        """Draw the round's units, and put them in batches."""
        if self._last is None or self._last.start != start:
            queues, order, following = self._drawer.draw(start)
            queue = Queue.concatenate(queues).take(order)
            settings = self.settings
            numbers = {name: number for number, name in enumerate(start.sources)}
            sources = np.array([numbers.get(n, 0) for n in self.tables])[queue.numbers >> UNIT_BITS]
            seeds = (settings.seed, start.round)
            units = Units(narrowed(queue.widths), seeds, settings.shuffle, sources, queue.scored)
            plan = settings.layout.plan_round(units)
            self._last = _Round(start, queue, sources, plan, self._for_this_run(following))
        return self._last
