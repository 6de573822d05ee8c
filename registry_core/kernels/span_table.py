"""Map strings to integers, and look up whole blocks of spans without making a string for each.

The keys are the bytes themselves, so a match is exact. Three tiers serve ever rarer strings: one
probe for early ones of up to 8 bytes, open addressing for up to 16, and a dict for the rest.
Without the first tier, preparing English text with a given vocabulary takes 8% longer.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Texts
from registry_core.kernels.spans import Spans

_Words = npt.NDArray[np.uint64]
_Values = npt.NDArray[np.int64]

_SLOTS_PER_ENTRY, _MOST_NARROW_BITS = 4, 17
# Arrays of this many spans stay in the processor's cache, together with the busiest slots.
_CHUNK = 2**14
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# A key's bytes are inverted, so that none is 0 (UTF-8 never holds 0xFF), and are followed by
# zeros. No key has a zero before another byte, so this marks a free slot.
_FREE = np.uint64(0x0100_0000_0000_0001)
_LEAST_OF_LENGTH = np.array([256**n for n in range(8)], np.uint64)
_KEEP = np.tril(np.full((17, 16), 0xFF, np.uint8), -1).view(np.uint64)


class SpanTable:
    """A hash table from byte strings to integers, which looks up many spans at once.

    Entries cannot be removed. Add the commonest strings first, since those are found soonest.
    """

    def __init__(self, values: Mapping[str, int] | None = None) -> None:
        self._long: dict[bytes, int] = {}
        # Rows of two key words and a value, in order of arrival. Row 0 stands for a free slot.
        # NumPy copies rows of 32 bytes faster than rows of 24, so there is a spare column.
        self._entries, self._count = np.full((1, 4), _FREE), 0
        self._resize(bits=10)
        if values:
            self.add(values, list(values.values()))

    def __len__(self) -> int:
        return self._count + len(self._long)

    def add(self, strings: Iterable[str], values: npt.ArrayLike) -> None:
        """Map each of `strings`, which must be new and all different, to its value."""
        texts, values = Texts.of(strings), np.asarray(values, np.int64)
        starts, lengths = texts.offsets[:-1], texts.lengths
        long = np.flatnonzero(lengths > 16)
        slices = _slices(texts, starts[long], texts.offsets[long + 1])
        self._long.update(zip(slices, values[long].tolist(), strict=True))
        keys = _wide_keys(_inverted(texts), starts, lengths)
        entries = np.column_stack([keys, values.view(np.uint64)])[lengths <= 16]
        first, self._count = self._count + 1, self._count + len(entries)
        if self._count >= len(self._entries):
            earlier, self._entries = self._entries, np.empty((2 * self._count, 4), np.uint64)
            self._entries[:first] = earlier[:first]
        self._entries[first : self._count + 1, :3] = entries
        if self._count * _SLOTS_PER_ENTRY > len(self._wide):
            self._resize(bits=(self._count * _SLOTS_PER_ENTRY).bit_length())
        else:
            self._insert(first)

    def find(self, texts: Texts, spans: Spans, missing: int = -1) -> _Values:
        """The value of the string in each span, or `missing`."""
        words = _inverted(texts)
        starts, ends = (np.asarray(places, np.int64) for places in (spans.starts, spans.ends))
        values, unsettled = np.empty(len(starts), np.int64), np.empty(len(starts), bool)
        for first in range(0, len(values), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            keys = _narrow_keys(words, starts[chunk], ends[chunk])
            slots = self._narrow.take(_home(keys, len(self._narrow)), axis=0, mode="clip")
            np.not_equal(slots[:, 0], keys, out=unsettled[chunk])
            values[chunk] = slots[:, 1].view(np.int64)
        rest = np.flatnonzero(unsettled)
        starts, ends = starts.take(rest), ends.take(rest)
        values[rest] = self._probe(_wide_keys(words, starts, ends - starts), missing)
        long = np.flatnonzero(ends - starts > 16)
        slices = _slices(texts, starts[long], ends[long])
        values[rest[long]] = [self._long.get(string, missing) for string in slices]
        return values

    def find_or_add(
        self, texts: Texts, spans: Spans, values_of: Callable[[Texts], npt.ArrayLike]
    ) -> _Values:
        """As `find`, after adding the new strings with their `values_of`, none of them negative."""
        values = self.find(texts, spans)
        unseen = np.flatnonzero(values < 0)
        while len(unseen):
            starts, ends = spans.starts.take(unseen), spans.ends.take(unseen)
            # One string of each hash. Another with the same hash is added on the next turn.
            hashes = _hashes(texts, starts, ends)
            order = np.argsort(hashes)
            firsts = np.flatnonzero(np.r_[True, np.diff(hashes.take(order)) != 0])
            counts = np.diff(firsts, append=len(order))
            new = order.take(firsts.take(np.argsort(-counts)))
            strings = Spans(starts.take(new), ends.take(new), spans.offsets).texts(texts)
            self.add(strings, values_of(strings))
            values[unseen] = found = self.find(texts, Spans(starts, ends, spans.offsets))
            unseen = unseen[found < 0]
        return values

    def _probe(self, keys: _Words, missing: int) -> _Values:
        places = self._wide_home(keys)
        values, pending = self._look_at(places, keys, missing)
        while len(pending):
            places[pending] += 1
            some = keys.take(pending, axis=0)
            values[pending], going = self._look_at(places.take(pending), some, missing)
            pending = pending[going]
        return values

    def _look_at(self, places: Ints, keys: _Words, missing: int) -> tuple[_Values, Ints]:
        """The value of each key if it is in its slot, and which slots hold another key."""
        numbers = self._wide.take(places, mode="wrap")
        entries = self._entries.take(numbers, axis=0, mode="clip")
        differs = (entries[:, 0] != keys[:, 0]) | (entries[:, 1] != keys[:, 1])
        values, wrong = entries[:, 2].astype(np.int64), np.flatnonzero(differs)
        values[wrong] = missing
        return values, wrong[numbers[wrong] != 0]

    def _wide_home(self, keys: _Words) -> Ints:
        mixed = keys[:, 1] * _MULTIPLIER + keys[:, 0]
        return _home(mixed ^ mixed >> np.uint64(32), len(self._wide))

    def _resize(self, bits: int) -> None:
        self._narrow = np.full((2 ** min(bits, _MOST_NARROW_BITS), 2), _FREE)
        self._wide = np.zeros(2**bits, np.int32)
        self._insert(first=1)

    def _insert(self, first: int) -> None:
        """Give slots to the entries from `first` on."""
        # Of several writes to one slot the last stands, so the earliest entries go last.
        entries = self._entries[first : self._count + 1][::-1]
        short = np.flatnonzero((entries[:, 1] == 0) & (entries[:, 0] != 0))
        keys = entries[short, 0]
        keys <<= (8 * (8 - _LEAST_OF_LENGTH.searchsorted(keys, "right"))).view(np.uint64)
        places = _home(keys, len(self._narrow))
        free = np.flatnonzero(self._narrow[places, 0] == _FREE)
        self._narrow[places[free]] = np.column_stack([keys[free], entries[short[free], 2]])
        numbers, places = np.arange(self._count, first - 1, -1), self._wide_home(entries)
        while len(numbers):
            free = np.flatnonzero(self._wide.take(places) == 0)
            self._wide[places.take(free)] = numbers.take(free)
            lost = np.flatnonzero(self._wide.take(places) != numbers)
            numbers, places = numbers.take(lost), (places.take(lost) + 1) % len(self._wide)


def _home(keys: _Words, slots: int) -> Ints:
    mixed = keys * _MULTIPLIER
    mixed >>= np.uint64(65 - slots.bit_length())
    return mixed.view(np.int64)


def _inverted(texts: Texts) -> _Words:
    """The buffer's bytes, inverted, as whole words with some to spare at the end."""
    words = np.empty(len(texts.buffer) // 8 + 3, "<u8")
    np.invert(texts.array, out=words.view(np.uint8)[: len(texts.buffer)])
    return words


def _hashes(texts: Texts, starts: Ints, ends: Ints) -> _Values:
    keys = _wide_keys(_inverted(texts), starts, ends - starts)
    hashes = (keys[:, 1] * _MULTIPLIER + keys[:, 0]).view(np.int64)
    long = np.flatnonzero(ends - starts > 16)
    hashes[long] = list(map(hash, _slices(texts, starts[long], ends[long])))
    return hashes


def _slices(texts: Texts, starts: Ints, ends: Ints) -> list[bytes]:
    buffer = texts.buffer
    return [buffer[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def _narrow_keys(words: _Words, starts: Ints, ends: Ints) -> _Words:
    """Each span's bytes at the top of a word; 0 for a span that is empty or over 8 bytes."""
    # Two aligned reads are quicker than one that is not. NumPy makes a shift past 63 give 0.
    index, bits = starts >> 3, starts & 7
    shift = bits.view(np.uint64)
    bits <<= 3
    keys, following = words.take(index, mode="clip"), words[1:].take(index, mode="clip")
    keys >>= shift
    np.subtract(64, bits, out=bits)
    following <<= shift
    keys |= following
    np.subtract(starts, ends, out=bits)
    bits += 8
    bits <<= 3
    keys <<= shift
    return keys


def _wide_keys(words: _Words, starts: Ints, lengths: Ints) -> _Words:
    """The first 16 bytes of each span, as two words."""
    # Element i of this view is the 16 bytes that start at byte i.
    windows = np.ndarray(words.nbytes - 15, "V16", words, strides=(1,))
    keys: _Words = windows[starts].view("<u8").reshape(-1, 2)
    keys &= _KEEP.take(lengths, axis=0, mode="clip")
    return keys
