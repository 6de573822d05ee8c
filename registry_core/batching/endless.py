"""An endless order of a source's units that is computed where needed, and never stored.

Saved states depend on it, so it must never change.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.examples import Sizes
from registry_core.batching.reader import Reader
from registry_core.batching.table import Flags
from registry_core.kernels.hashing import stable_hash
from registry_core.kinds.objective import as_uniform

_FEISTEL_ROUNDS = 4
_MOST_AT_ONCE = 2**16


class Queue(NamedTuple):
    """Units that have been drawn, with their places in their sources' endless orders."""

    numbers: Ints
    places: Ints
    sizes: Sizes

    @classmethod
    def concatenate(cls, queues: Sequence["Queue"]) -> "Queue":
        if len(queues) == 1:
            return queues[0]
        numbers, places, sizes = zip(*queues, strict=True)
        return cls(np.concatenate(numbers), np.concatenate(places), Sizes.concatenate(sizes))

    def take(self, chosen: Ints | Flags | slice) -> "Queue":
        return Queue(self.numbers[chosen], self.places[chosen], self.sizes.take(chosen))


class Supply:
    """The units of a source from place `cursor` on, enough of them to predict `tokens`.

    `origin` is the source's number for the reader, and `number` its number in the state.
    `is_served` picks out, from places and units, those to pass over.
    """

    def __init__(
        self,
        reader: Reader[Any],
        origin: int,
        number: int,
        cursor: int,
        tokens: float,
        is_served: Callable[[Ints, Ints], Flags] | None,
    ) -> None:
        source, settings, self._cursor = reader.planned[origin], reader.settings, cursor
        pieces: list[Queue] = []
        while not pieces or tokens > 0:
            expected = max(tokens, 0) * len(source) / source.volume.predicted
            count = min(int(expected + 3 * math.sqrt(expected)) + 1, _MOST_AT_ONCE)
            places = np.arange(cursor, cursor + count)
            passes = places // len(source)
            if settings.shuffle:
                units = rows_at(cursor, count, len(source), settings.seed, number)
            else:
                units = places - passes * len(source)
            piece = Queue(reader.numbers(origin, units, passes), places, source.measure(units))
            if is_served:
                piece = piece.take(~is_served(places, units))
            if source.num_too_long and settings.limit:
                piece = piece.take(piece.sizes.widths <= settings.limit)
            pieces.append(piece)
            cursor, tokens = cursor + count, tokens - int(piece.sizes.scored[-1].sum())
        self.queue = Queue.concatenate(pieces)
        scored = self.queue.sizes.scored[-1]
        self.tokens_before = offsets_of(scored)
        # A unit falls due at a random one of its tokens, so sources take turns in no pattern.
        self._early = as_uniform(stable_hash(self.queue.places, settings.seed, number, 1)) * scored

    def due(self, cursor: int, tokens: float) -> tuple[int, npt.NDArray[np.float64]] | None:
        """Where `cursor` is in the queue, and after how many tokens each unit from there is due.

        They cover `tokens`. None if the queue does not reach so far.
        """
        first = int(self.queue.places.searchsorted(cursor))
        done = int(self.tokens_before[first])
        stop = max(first, int(self.tokens_before.searchsorted(done + math.ceil(tokens))))
        if cursor < self._cursor or stop == len(self.tokens_before):
            return None
        return first, (self.tokens_before[first + 1 : stop + 1] - done) - self._early[first:stop]


def rows_at(first: int, count: int, size: int, *seeds: int) -> Ints:
    """`count` rows from place `first` on. Each run of `size` places is a new permutation."""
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
