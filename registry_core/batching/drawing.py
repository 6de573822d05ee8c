"""Draw the units of a mixture's round from its sources, by their weights.

Saved states depend on the result, so it must never change.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.epochs import Epochs
from registry_core.batching.order import Order, Position
from registry_core.batching.round_start import RoundStart
from registry_core.kernels.hashing import stable_hash, stable_uniform

_BATCHES_PER_ROUND = 256
_MOST_IDS_PER_ROUND = 2**26
_MOST_UNITS_PER_ROUND = 2**20
_MOST_UNITS_AT_ONCE = 2**16
_FEISTEL_ROUNDS = 4


class Queue(NamedTuple):
    """Units that have been drawn."""

    numbers: Ints  # As the reader takes them.
    places: Ints  # In their sources' endless orders.
    widths: Ints
    scored: Ints  # A line for each field.

    @classmethod
    def concatenate(cls, queues: Sequence["Queue"]) -> "Queue":
        if len(queues) == 1:
            return queues[0]
        return cls(*(np.concatenate(each, axis=-1) for each in zip(*queues, strict=True)))

    def take(self, chosen: Ints) -> "Queue":
        return Queue(*(array.take(chosen, axis=-1) for array in self))


class _Supply(NamedTuple):
    """A source's next units, from the place `cursor` on."""

    cursor: int
    queue: Queue
    tokens_before: Ints
    # A unit falls due at a random one of its tokens, so that sources take turns in no pattern.
    tokens_early: Any

    def reaches(self, cursor: int, tokens: float) -> bool:
        done = self.tokens_before[self.queue.places.searchsorted(cursor)]
        return bool(self.cursor <= cursor and done + tokens <= self.tokens_before[-1])


class Drawer:
    def __init__(self, order: Order) -> None:
        self._tables, self._form = order.tables, order.form
        self._reader, self._settings = order.reader, order.settings
        self._sources = dict(zip(order.tables, order.planned, strict=True))
        self._origins = {name: origin for origin, name in enumerate(order.tables)}
        self._supplies: dict[tuple[str, int, int | None], _Supply] = {}
        self._begun: dict[tuple[str, int], Ints] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_supplies": {}, "_begun": {}}

    def alone(self, name: str) -> Epochs:
        """The order of a run on one of the sources."""
        return Epochs(self._tables[name], attrs.evolve(self._settings, tokens=None), self._form)

    def ids_per_batch(self, names: Iterable[str]) -> float:
        count = self._settings.layout.count_batches
        sources = [self._sources[name] for name in names]
        return max(
            each.volume.ids / count(each.volume.units, each.volume.ids) * len(each.fields)
            for each in sources
        )

    def draw(self, start: RoundStart) -> tuple[list[Queue], Ints, RoundStart]:
        """Each source's next units, which of them all make the round, and the next round's start.

        They are not merged here, since a seek may need only their number.
        """
        horizon = self._horizon(start)
        numbers = [number for number, weight in enumerate(start.weights) if weight]
        while True:
            queues, turns = zip(*(self._due(start, n, horizon) for n in numbers), strict=True)
            order = np.concatenate(turns).argsort(kind="stable")
            # A round ends with a full batch, unless the end of a stage or of the run cuts it short.
            count = len(order) - len(order) % (self._settings.layout.units_per_batch or 1)
            room = (start.stop or math.inf) - sum(start.drawn)
            if start.stop and room <= sum(queue.scored[-1].sum() for queue in queues):
                tokens = np.concatenate([queue.scored[-1] for queue in queues])[order]
                count = min(count, int(np.cumsum(tokens).searchsorted(room)) + 1)
            if start.begun is not None:
                # A round shuffles its units, so it stops before a source leaves its first pass.
                repeats = []
                for number, queue in zip(numbers, queues, strict=True):
                    is_later = queue.places >= self._end_of_first_pass(start, number)
                    repeats.append(is_later & ~is_later[:1])
                if (is_repeat := np.concatenate(repeats)[order]).any():
                    count = min(count, int(is_repeat.argmax()))
            if count:
                break
            horizon *= 2
        # What is left over is the last of each source's units.
        ends = offsets_of([len(each) for each in turns])[1:]
        left = np.bincount(ends.searchsorted(order[count:], "right"), minlength=len(ends)).tolist()
        cursors, taken = list(start.cursors), [0] * len(start.sources)
        for number, queue, unused in zip(numbers, queues, left, strict=True):
            if used := len(queue.places) - unused:
                cursors[number] = int(queue.places[used - 1]) + 1
                taken[number] = int(queue.scored[-1, :used].sum())
        return list(queues), order[:count], start.following(cursors, taken)

    def _horizon(self, start: RoundStart) -> float:
        """About how many tokens the round has."""
        weights = {n: w for n, w in zip(start.sources, start.weights, strict=True) if w is not None}
        volumes = [(weight, self._sources[name].volume) for name, weight in weights.items()]
        count = self._settings.layout.count_batches
        batches_per_token = math.fsum(w * count(v.units, v.ids) / v.predicted for w, v in volumes)
        units_per_token = math.fsum(w * v.units / v.predicted for w, v in volumes)
        batches = min(
            _BATCHES_PER_ROUND,
            _MOST_IDS_PER_ROUND // max(1, int(self.ids_per_batch(weights))) + 1,
            int(_MOST_UNITS_PER_ROUND * batches_per_token / units_per_token) + 1,
        )
        return batches / batches_per_token

    def _due(self, start: RoundStart, number: int, horizon: float) -> tuple[Queue, Any]:
        """A source's units for the first `horizon` tokens of the round, and their turns.

        A unit's turn is the number of tokens, of all sources, at which its source is due for it.
        """
        name, cursor, owed = start.sources[number], start.cursors[number], start.owed[number]
        weight, volume = start.weights[number] or 0, self._sources[name].volume
        tokens = math.ceil(owed + weight * horizon)
        supply = self._supplies.get(key := (name, number, start.begun))
        if name in start.served:
            supply = self._supply(start, number, tokens)  # It holds for this state alone.
        elif not (supply and supply.reaches(cursor, tokens)):
            # Measuring for more and more rounds at once makes a seek 2 to 4 times as quick.
            most = weight * _MOST_UNITS_AT_ONCE * volume.predicted / volume.units
            rounds = min(2 * supply.tokens_before[-1], most) // max(1, tokens) if supply else 1
            supply = self._supplies[key] = self._supply(start, number, tokens * max(1, rounds))
        first = int(supply.queue.places.searchsorted(cursor))
        done = supply.tokens_before[first]
        stop = max(first, int(supply.tokens_before.searchsorted(done + tokens)))
        so_far = supply.tokens_before[first + 1 : stop + 1] - done
        turns = (so_far - supply.tokens_early[first:stop] - owed) / weight
        count = int(turns.searchsorted(horizon))
        return Queue(*(array[..., first : first + count] for array in supply.queue)), turns[:count]

    def _supply(self, start: RoundStart, number: int, tokens: float) -> _Supply:
        """Enough of a source's units to predict `tokens`, less those served or skipped."""
        name, first, settings = start.sources[number], start.cursors[number], self._settings
        source, served, cursor = self._sources[name], start.served_by(name), first
        pieces: list[Queue] = []
        while not pieces or tokens > 0:
            expected = max(tokens, 0) * len(source) / source.volume.predicted
            count = min(int(expected + 3 * math.sqrt(expected)) + 1, _MOST_UNITS_AT_ONCE)
            places = np.arange(cursor, cursor + count)
            units = self._units_at(start, number, places)
            numbers = self._reader.numbers(self._origins[name], units, places // len(source))
            piece = Queue(numbers, places, *source.measure(units))
            unwanted = piece.widths > (settings.limit or math.inf)
            earlier = served[cursor - first :][:count]
            unwanted[: len(earlier)] |= earlier
            pieces.append(piece.take(np.flatnonzero(~unwanted)) if unwanted.any() else piece)
            cursor += count
            tokens -= int(pieces[-1].scored[-1].sum())
        queue = Queue.concatenate(pieces)
        chances = stable_uniform(queue.places, settings.seed, number, 1)
        return _Supply(first, queue, offsets_of(queue.scored[-1]), chances * queue.scored[-1])

    def _units_at(self, start: RoundStart, number: int, places: Ints) -> Ints:
        """The source's units at these consecutive places of its endless order."""
        name, seed = start.sources[number], self._settings.seed
        size, end = len(self._sources[name]), self._end_of_first_pass(start, number)
        if self._settings.shuffle:
            units = rows_at(int(places[0]), len(places), size, seed, number)
        else:
            units = places % size
        if start.begun is not None and number == 0 and places[0] < end:
            if (key := (name, start.begun)) not in self._begun:
                self._begun = {key: self.alone(name).units_from(Position(start.begun, 0))}
            # The epoch that the run began alone keeps its order, and ends where the pass does.
            units[places < end] = self._begun[key].take(places[places < end] - end, mode="wrap")
        return units

    def _end_of_first_pass(self, start: RoundStart, number: int) -> int:
        """The place at which the pass ends that a source was in when it joined the mixture."""
        epoch = 0 if number else start.begun or 0
        return (epoch + 1) * len(self._sources[start.sources[number]])


def rows_at(first: int, count: int, size: int, *seeds: int) -> Ints:
    """`count` places of an endless order, in which each run of `size` is a new permutation."""
    # A Feistel network permutes the cells of the smallest square that holds `size` numbers.
    side = math.isqrt(size - 1) + 1
    first_pass, last_pass = first // size, (first + count - 1) // size
    cells = np.arange(first_pass * side, (last_pass + 1) * side)
    hashes = stable_hash(cells * _FEISTEL_ROUNDS + np.arange(_FEISTEL_ROUNDS)[:, None], *seeds)
    shifts = (hashes % np.uint64(side)).astype(np.int64)

    places = np.arange(count) + first % size
    passes = places // size
    rows = _permute(places - passes * size, passes * side, shifts, side)
    # Cycle walking: a number outside the range is permuted again until it falls inside.
    while len(outside := np.flatnonzero(rows >= size)):
        rows[outside] = _permute(rows[outside], passes[outside] * side, shifts, side)
    return rows


def _permute(numbers: Ints, pass_starts: Ints, shifts: Ints, side: int) -> Ints:
    left = numbers // side
    right = numbers - left * side
    for table in shifts:
        left += table.take(pass_starts + right)
        left -= side * (left >= side)
        left, right = right, left
    permuted: Ints = left * side + right
    return permuted
