"""What a layout is given, and what it answers: the units of an epoch, and their batches.

Saved states depend on the orders here, so they must never change.
"""

from typing import Self

import attrs
import numpy as np

from registry_core.arrays import Ints, Ragged
from registry_core.kernels.hashing import permutation, stable_hash

_CHUNK = 2**16
_BALANCE_BITS = 5


@attrs.frozen(eq=False)
class Units:
    """What a layout puts in batches, numbered from 0: examples, or stretches of the stream."""

    lengths: Ints
    """How many ids each has, in its longest field."""
    seeds: tuple[int, ...]
    """The run's seed, then the epoch or the mixture's round. Draw all randomness from them."""
    shuffle: bool = True
    """False if the user asked for file order."""
    sources: Ints | None = None
    """In a mixture, the number of each one's source."""
    _scored: Ints | None = None  # A line for each field.
    # Skipped examples are not units, but they keep their numbers and their bits in a sort key.
    _numbers: Ints | None = None
    _key_bits: int = 0

    def __len__(self) -> int:
        return len(self.lengths)

    def shuffled(self) -> Ints:
        """All the numbers, in a new order for each seed and epoch; in order without `shuffle`."""
        return permutation(len(self), *self.seeds, 2) if self.shuffle else np.arange(len(self))

    def longest_first(self) -> Ints:
        """The numbers by falling length; equals by how their fields compare, then at random."""
        # One integer holds all that, and the unit's number last: so no two are equal, any
        # sort gives the same order, and sorting needs no second array.
        size, longest = len(self), int(self.lengths.max())
        fields = [] if self._scored is None else list(self._scored)
        unit_bits, balance_bits = size.bit_length(), _BALANCE_BITS if len(fields) > 1 else 0
        used_bits = max(self._key_bits, longest.bit_length() + unit_bits) + balance_bits
        random_bits = max(0, 64 - used_bits)
        keys = np.empty(size, np.uint64)
        for start in range(0, size, _CHUNK):
            here, units = slice(start, start + _CHUNK), np.arange(start, min(start + _CHUNK, size))
            lengths = self.lengths[here].astype(np.int64)
            group = (longest - lengths) << balance_bits
            if balance_bits:
                lead = fields[0][here].astype(np.int64) - fields[-1][here] + lengths
                group += (lead << (balance_bits - 1)) // lengths
            numbers = units if self._numbers is None else self._numbers[here]
            random = stable_hash(numbers, *self.seeds, 0) >> np.uint64(64 - random_bits)
            keys[here] = group.astype(np.uint64) << np.uint64(random_bits) | random
            keys[here] = keys[here] << np.uint64(unit_bits) | units.astype(np.uint64)
        keys.sort()
        keys &= np.uint64(2**unit_bits - 1)
        return keys.view(np.int64)

    def with_lengths(self, lengths: Ints) -> Ints:
        """A unit for each of `lengths`, which are these units' in any order.

        Units of one length trade places in each epoch, so batches differ but keep their shapes.
        """
        units = np.empty(len(self), np.int64)
        units[np.argsort(-lengths, kind="stable")] = attrs.evolve(self, scored=None).longest_first()
        return units


@attrs.frozen(eq=False)
class Plan:
    """The batches of an epoch, with each unit once. Batch `b` is `rows[starts[b]:stops[b]]`."""

    rows: Ints
    """The numbers of units or, with `contents`, of its rows."""
    starts: Ints
    """Where each batch starts in `rows`."""
    stops: Ints
    """Where each batch ends in `rows`."""
    contents: Ragged | None = None
    """The examples in each row, for a layout with a `row_length` that packs several."""

    @classmethod
    def in_order(cls, rows: Ints, batch_size: int, contents: Ragged | None = None) -> Self:
        """Batches of the next `batch_size` rows. The last may be smaller."""
        starts = np.arange(0, len(rows), batch_size)
        return cls(np.asarray(rows), starts, np.minimum(starts + batch_size, len(rows)), contents)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, batches: Ints | slice) -> Self:
        """The batches with these numbers, in this order."""
        return attrs.evolve(self, starts=self.starts[batches], stops=self.stops[batches])

    def units(self) -> Ragged:
        """The units of each batch."""
        rows = Ragged.gather(self.rows, self.starts, self.stops - self.starts)
        if self.contents is None:
            return rows
        examples = self.contents.take(rows.values)
        return Ragged(examples.values, examples.offsets[rows.offsets])
