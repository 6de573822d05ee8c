"""The order of a mixture: rounds, each of which takes the next units of every source.

A round follows from a few numbers for each source, so nothing here grows with the data.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.endless import Queue, Supply
from registry_core.batching.epochs import Epochs
from registry_core.batching.examples import Examples
from registry_core.batching.fetching import narrowed
from registry_core.batching.framing import Form
from registry_core.batching.order import Order, PlannedBatch, Position, State
from registry_core.batching.reader import UNIT_BITS
from registry_core.batching.round_start import RoundStart, spelt
from registry_core.batching.settings import BatchSettings
from registry_core.batching.shares import Drawn, Stage, drawn, tokens_by_source
from registry_core.batching.table import Flags, Table
from registry_core.errors import ConfigError, check_integer, quote
from registry_core.io.checksums import digest_of
from registry_core.kinds.planning import Plan, Units
from registry_core.registry.values import convert

_BATCHES_PER_ROUND = 256
_MOST_IDS_PER_ROUND = 2**26
_MOST_UNITS_PER_ROUND = 2**20
_UNITS_AHEAD = 2**17
_DIGEST_LENGTH = 16


class _Draw(NamedTuple):
    """A round's units: `order` picks them from the `spans` of the supplies, end to end."""

    spans: list[tuple[Supply, slice]]
    order: Ints
    following: RoundStart

    def queue(self) -> Queue:
        return Queue.concatenate([each.queue.take(at) for each, at in self.spans]).take(self.order)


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
        self._stages, self._origins = stages, {name: n for n, name in enumerate(tables)}
        self._volumes = dict(zip(tables, (s.volume for s in self.reader.planned), strict=True))
        self.reader.expect_batches_of(self._ids_per_batch(tables))
        self.reader.most_per_row = settings.layout.row_length or 1
        self._supplies: dict[tuple[str, int], Supply] = {}
        self._begun: dict[tuple[str, tuple[int, int]], Flags] = {}
        self._last: _Round | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_supplies": {}, "_last": None}

    def first(self) -> Position:
        return self._position_at(self._for_today(RoundStart()))

    def rest_of_epoch(self, position: Position) -> Iterator[PlannedBatch]:
        while position.epoch == 0:
            _, queue, _, plan, following = self._round(position.round)
            start, position = position, self._position_at(following)
            for some in self._batches(
                plan, start, position, queue.numbers.take, queue.sizes.scored
            ):
                yield from some

    def after(self, position: Position, batches: int) -> Position:
        cursor, size = position.cursor + batches, self.settings.layout.units_per_batch
        for source in self.reader.planned:
            # On a long way, a table of all the lengths is twice as quick as the files.
            if isinstance(source, Examples) and len(source) < 16 * batches:
                source.measure_all()
        while position.epoch == 0:
            if size:  # Then the batches can be counted without a plan.
                _, order, following = self._draw(position.round)
                count = -(-len(order) // size)
            else:
                *_, plan, following = self._round(position.round)
                count = len(plan)
            if cursor < count:
                return Position(0, cursor, position.round)
            position, cursor = self._position_at(following), cursor - count
        return position

    def forecast(self, tokens: int | None) -> dict[str, Drawn]:
        tokens = tokens or self.settings.tokens
        if tokens is None:
            raise ConfigError("This mixture has no end. Give forecast a number of tokens.")
        expected = tokens_by_source(self._stages, tokens)
        return drawn(list(self.tables), expected, list(self._volumes.values()))

    def drawn_until(self, position: Position) -> dict[str, Drawn]:
        now = self._broken_off(position)
        tokens = [now.drawn[now.sources.index(name)] for name in self.tables]
        return drawn(list(self.tables), tokens, list(self._volumes.values()))

    def _save(self, position: Position) -> dict[str, Any]:
        state = {"version": 2, **position.round.as_json(), "cursor": position.cursor}
        if position.cursor:  # For a run that cannot make this round again, as it lacks a source.
            now = self._broken_off(position).as_json()
            state["now"] = {key: now.get(key, {}) for key in ("cursors", "drawn", "served")}
        return state

    def _restore(self, state: State) -> Position:
        check_integer("The state's cursor", state["cursor"], 0)
        if "sources" not in state:
            return self._position_at(self._for_today(self._after_one_split(state)))
        if state["version"] == 1:
            state = {**state, "data": self._digests_of_version_1(state)}
        start, cursor = RoundStart.of(state), int(state["cursor"])
        for name, digest in zip(start.sources, start.data, strict=True):
            if name in self.tables and digest != self._digest(name):
                raise _changed(f"the source {quote(name)}")
        today = self._for_today(start)
        if not cursor:
            return self._position_at(today)
        if today.weights == start.weights or "now" not in state:
            if cursor >= len((saved := self._round(start)).plan):
                raise ConfigError("The state's cursor is past the end of its round.")
            end = min(start.stop or math.inf, sum(saved.following.drawn) + 1)
            if today.weights == start.weights and end <= (today.stop or math.inf):
                return Position(0, cursor, start)
            now = self._broken_off(Position(0, cursor, start))
        else:
            now = RoundStart.of({**state, **convert(state["now"], dict[str, Any], "The state")})
        # What the round has not served comes first in the next, which has today's weights.
        now = attrs.evolve(now, round=start.round + 1, owed=(0.0,) * len(start.owed))
        return self._position_at(self._for_today(now))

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
            raise _changed(f"the source {' or '.join(map(quote, names))}")
        return list(map(self._digest, names))

    def _after_one_split(self, state: State) -> RoundStart:
        """The start of a mixture whose run began on one of its sources alone."""
        name = next((n for n, table in self.tables.items() if table.digest == state["data"]), None)
        if name is None:
            raise _changed("a split, which is none of the sources")
        epochs, source = self._alone(name), self.reader.planned[self._origins[name]]
        position = epochs.position_in(state)
        tokens = int(source.measure(epochs.served(position)).scored[-1].sum())
        return RoundStart(
            sources=(name,),
            data=(self._digest(name),),
            cursors=(position.epoch * len(source),),
            drawn=(position.epoch * source.volume.predicted + tokens,),
            owed=(0.0,),
            begun=position[:2] if position.cursor else None,
        )

    def _alone(self, name: str) -> Epochs:
        return Epochs(self.tables[name], attrs.evolve(self.settings, tokens=None), self.form)

    def _for_today(self, start: RoundStart) -> RoundStart:
        """`start` with any new sources, and the weights and the end of its stage."""
        if new := tuple(name for name in self.tables if name not in start.sources):
            zeros = (0,) * len(new)
            start = attrs.evolve(
                start,
                sources=start.sources + new,
                data=start.data + tuple(map(self._digest, new)),
                cursors=start.cursors + zeros,
                drawn=start.drawn + zeros,
                owed=start.owed + tuple(map(float, zeros)),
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
        cursors, tokens, served = list(start.cursors), list(start.drawn), {}
        for number, name in enumerate(start.sources):
            own = taken[sources[taken] == number]
            places = np.append(
                np.flatnonzero(start.served_by(name)), queue.places[own] - cursors[number]
            )
            flags = np.zeros(places.max(initial=0) + 2, np.bool_)
            flags[places] = True
            served[name] = flags[flags.argmin() :]
            cursors[number] += int(flags.argmin())
            tokens[number] += int(queue.sizes.scored[-1][own].sum())
        return attrs.evolve(start, cursors=(*cursors,), drawn=(*tokens,), served=spelt(served))

    def _round(self, start: RoundStart) -> _Round:
        """Draw the round's units, and put them in batches."""
        last, settings = self._last, self.settings
        if last is None or last.start != start:
            draw = self._draw(start)
            queue = draw.queue()
            numbers = np.array(
                [start.sources.index(n) if n in start.sources else 0 for n in self.tables]
            )
            sources, (widths, scored) = numbers[queue.numbers >> UNIT_BITS], queue.sizes
            seeds = (settings.seed, start.round)
            units = Units(narrowed(widths), seeds, settings.shuffle, sources, scored)
            plan = settings.layout.plan_round(units)
            self._last = last = _Round(start, queue, sources, plan, draw.following)
        return last

    def _draw(self, start: RoundStart) -> _Draw:
        """The units of all sources in the order of their turns, up to the round's end."""
        horizon, units = self._horizon(start)
        numbers = [number for number, weight in enumerate(start.weights) if weight]
        while True:
            due = [self._due(start, number, horizon, units) for number in numbers]
            spans, turns = [span for span, _ in due], [each for _, each in due]
            order = np.concatenate(turns).argsort(kind="stable")
            # A round ends with a full batch, unless the end of a stage or of the run cuts it short.
            count = len(order) - len(order) % (self.settings.layout.units_per_batch or 1)
            room = (start.stop or math.inf) - sum(start.drawn)
            if room <= sum(s.tokens_before[at.stop] - s.tokens_before[at.start] for s, at in spans):
                tokens = np.concatenate([s.queue.sizes.scored[-1][at] for s, at in spans])[order]
                count = min(count, int(np.cumsum(tokens).searchsorted(room)) + 1)
            if count:
                break
            horizon *= 2
        # What is left over is the last of each source's units.
        ends = offsets_of([len(each) for each in turns])[1:]
        left = np.bincount(ends.searchsorted(order[count:], "right"), minlength=len(ends)).tolist()
        cursors, taken = list(start.cursors), [0] * len(start.sources)
        for number, (supply, at), unused in zip(numbers, spans, left, strict=True):
            if (stop := at.stop - unused) > at.start:
                cursors[number] = int(supply.queue.places[stop - 1]) + 1
                taken[number] = int(supply.tokens_before[stop] - supply.tokens_before[at.start])
        return _Draw(spans, order[:count], self._following(start, cursors, taken))

    def _following(self, start: RoundStart, cursors: list[int], taken: list[int]) -> RoundStart:
        total, shares = sum(taken), zip(start.owed, start.weights, taken, strict=True)
        moved = zip(start.sources, start.cursors, cursors, strict=True)
        served = {n: start.served_by(n)[new - old :] for n, old, new in moved if n in start.served}
        following = attrs.evolve(
            start,
            round=start.round + 1,
            cursors=tuple(cursors),
            drawn=tuple(map(operator.add, start.drawn, taken)),
            owed=tuple(owed + (weight or 0) * total - tokens for owed, weight, tokens in shares),
            served=spelt(served),
        )
        return self._for_today(following)

    def _horizon(self, start: RoundStart) -> tuple[float, float]:
        """About how many tokens and units the round has."""
        weights = {n: w for n, w in zip(start.sources, start.weights, strict=True) if w is not None}
        volumes = [(weight, self._volumes[name]) for name, weight in weights.items()]
        count = self.settings.layout.count_batches
        batches_per_token = math.fsum(w * count(v.units, v.ids) / v.predicted for w, v in volumes)
        units_per_token = math.fsum(w * v.units / v.predicted for w, v in volumes)
        batches = min(
            _BATCHES_PER_ROUND,
            _MOST_IDS_PER_ROUND // max(1, int(self._ids_per_batch(weights))) + 1,
            int(_MOST_UNITS_PER_ROUND * batches_per_token / units_per_token) + 1,
        )
        return batches / batches_per_token, batches / batches_per_token * units_per_token

    def _ids_per_batch(self, names: Iterable[str]) -> float:
        count, volumes = self.settings.layout.count_batches, map(self._volumes.__getitem__, names)
        return max(v.ids / count(v.units, v.ids) for v in volumes) * len(
            self.reader.planned[0].fields
        )

    def _due(
        self, start: RoundStart, number: int, horizon: float, units: float
    ) -> tuple[tuple[Supply, slice], Any]:
        """A source's units for the first `horizon` tokens of the round, and their turns.

        A unit's turn is the number of tokens, of all sources, at which its source is due for it.
        """
        name, cursor, owed = start.sources[number], start.cursors[number], start.owed[number]
        weight = start.weights[number] or 0
        tokens, is_served = owed + weight * horizon, self._served(start, number)
        supply = None if is_served else self._supplies.get((name, number))
        if supply is None or (found := supply.due(cursor, tokens)) is None:
            # A source that is asked again is measured for several rounds at once.
            ahead = weight * horizon * (_UNITS_AHEAD // units) if supply else 0
            origin = self._origins[name]
            supply = Supply(self.reader, origin, number, cursor, tokens + ahead, is_served)
            if not is_served:
                self._supplies[name, number] = supply
            found = supply.due(cursor, tokens)
        assert found
        first, turns = found[0], (found[1] - owed) / weight
        count = int(turns.searchsorted(horizon))
        return (supply, slice(first, first + count)), turns[:count]

    def _served(self, start: RoundStart, number: int) -> Callable[[Ints, Ints], Flags] | None:
        """What tells, from places and units, which of a source's the run has already served."""
        name, cursor = start.sources[number], start.cursors[number]
        size = len(self.reader.planned[self._origins[name]])
        begun = start.begun if number == 0 else None
        end_alone = (begun[0] + 1) * size if begun else 0
        if name not in start.served and cursor >= end_alone:
            return None
        flags = np.append(start.served_by(name), False)

        def is_served(places: Ints, units: Ints) -> Flags:
            found = flags.take(places - cursor, mode="clip")
            if begun and cursor < end_alone:
                found |= (places < end_alone) & self._served_alone(name, begun)[units]
            return found

        return is_served

    def _served_alone(self, name: str, begun: tuple[int, int]) -> Flags:
        if (name, begun) not in self._begun:
            epochs = self._alone(name)
            flags = np.zeros(len(epochs.reader.planned[0]), np.bool_)
            flags[epochs.served(Position(*begun))] = True
            self._begun = {(name, begun): flags}
        return self._begun[name, begun]


def _changed(what: str) -> ConfigError:
    return ConfigError(
        f"The state cannot be resumed: it was saved with other data in {what}. To go on with more "
        "files, keep the old dataset, and add the new files as a source of their own."
    )
