"""Work on stretches of a `Texts` buffer, such as words, without making a string for each."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Texts

Mask = npt.NDArray[np.bool_]
_Keys = npt.NDArray[np.uint64]


class Spans(NamedTuple):
    """Byte ranges in a buffer. Those of row `i` are numbered `offsets[i]` to `offsets[i + 1]`."""

    starts: Ints
    ends: Ints
    offsets: Ints

    def strings(self, texts: Texts) -> list[str]:
        buffer, bounds = texts.buffer, zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [buffer[start:end].decode("utf-8", "surrogatepass") for start, end in bounds]


def mark_non_ascii(texts: Texts, mask: Mask, test: Callable[[Any], Mask]) -> None:
    """Set `mask` at the bytes of each non-ASCII character to `test`, such as np.strings.isalpha."""
    places = np.flatnonzero(texts.array >= 0x80)
    if len(places):
        # Taken together, these bytes are the UTF-8 of the non-ASCII characters alone.
        wide = texts.array[places]
        codes = wide.tobytes().decode("utf-8", "surrogatepass").encode("utf-32-le", "surrogatepass")
        character_of_byte = np.cumsum(wide >= 0xC0) - 1
        mask[places] = test(np.frombuffer(codes, "<U1"))[character_of_byte]


def find_words(texts: Texts) -> Spans:
    """Where the words of `str.split()` lie."""
    in_word = _in_word(texts)
    joined = _joined(texts, in_word)
    starts = np.flatnonzero(in_word > joined[:-1])
    ends = np.flatnonzero(in_word > joined[1:])
    ends += 1
    return Spans(starts, ends, np.searchsorted(starts, texts.offsets))


def count_words(texts: Texts) -> int:
    """How many words `str.split()` finds in all the rows."""
    in_word = _in_word(texts)
    return int(np.count_nonzero(in_word) - np.count_nonzero(_joined(texts, in_word)))


def _in_word(texts: Texts) -> Mask:
    data = texts.array
    in_word = data > 0x20
    if len(data) and data.min() < 0x20:
        # Of the control characters, only 0x09-0x0D and 0x1C-0x1F are white space.
        in_word |= (data < 0x09) | ((data > 0x0D) & (data < 0x1C))
    mark_non_ascii(texts, in_word, lambda characters: ~np.strings.isspace(characters))
    return in_word


def _joined(texts: Texts, in_word: Mask) -> Mask:
    """For each place between two bytes, both ends included: is it inside a word?"""
    joined = np.empty(len(in_word) + 1, np.bool_)
    np.logical_and(in_word[:-1], in_word[1:], out=joined[1:-1])
    joined[texts.offsets] = False
    return joined


_KEY_BYTES = 16
# Row n sets every byte after the first n to 0xFF, which UTF-8 never holds, so keys are exact.
_FILL = np.triu(np.full((_KEY_BYTES + 1, _KEY_BYTES), 0xFF, np.uint8)).view(np.uint64)
_NO_KEY = np.frombuffer(b"\xfe" * _KEY_BYTES, np.uint64)
_SLOTS_PER_ENTRY = 4


class SpanTable:
    """Numbers strings from 0 as they are added, and looks whole blocks of spans up at once.

    An open-addressing hash table keyed by the bytes themselves. Strings over 16 bytes, which are
    rare among words, go to a dict.
    """

    def __init__(self, strings: Iterable[str] = ()) -> None:
        self._size = 0
        self._long: dict[bytes, int] = {}
        self._resize(bits=10, keys=np.empty((0, 2), np.uint64))
        self.add(strings)

    def __len__(self) -> int:
        return self._size

    def add(self, strings: Iterable[str]) -> None:
        """Give the next numbers to `strings`, which must be new and all different."""
        texts = Texts.of(strings)
        starts, lengths = texts.offsets[:-1], texts.lengths
        first, keys = self._size, _keys(texts, starts, lengths)
        for row in np.flatnonzero(lengths > _KEY_BYTES).tolist():
            self._long[texts.buffer[starts[row] : starts[row] + lengths[row]]] = first + row
            keys[row] = _NO_KEY
        self._size += len(texts)
        if self._size * _SLOTS_PER_ENTRY > len(self._slots):
            bits = (self._size * _SLOTS_PER_ENTRY).bit_length()
            self._resize(bits, np.concatenate([self._keys[:first], keys]))
        else:
            self._insert(first, keys)

    def find(self, texts: Texts, spans: Spans) -> Ints:
        """The number of the string in each span, or -1."""
        lengths = spans.ends - spans.starts
        keys = _keys(texts, spans.starts, lengths)
        slots = self._home(keys)
        numbers = self._slots.take(slots).astype(np.intp)
        pending = self._taken_by_others(numbers, keys)
        while len(pending):
            slots[pending] += 1
            numbers[pending] = found = self._slots.take(slots[pending], mode="wrap")
            pending = pending[self._taken_by_others(found, keys.take(pending, axis=0))]
        long = np.flatnonzero(lengths > _KEY_BYTES)
        bounds = zip(spans.starts[long].tolist(), spans.ends[long].tolist(), strict=True)
        numbers[long] = [self._long.get(texts.buffer[a:b], -1) for a, b in bounds]
        return numbers

    def _taken_by_others(self, numbers: Ints, keys: _Keys) -> Ints:
        """The places where a slot is in use and holds another key."""
        differs = (self._keys.take(numbers, axis=0) != keys).view(np.uint16).ravel()
        wrong = np.flatnonzero(differs != 0)
        return wrong[numbers[wrong] >= 0]

    def _home(self, keys: _Keys) -> Ints:
        mixed = keys[:, 1] * np.uint64(0xC2B2AE3D27D4EB4F)
        mixed += keys[:, 0]
        mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed >>= np.uint64(64 - self._bits)
        return mixed.view(np.int64)

    def _resize(self, bits: int, keys: _Keys) -> None:
        self._bits = bits
        self._slots = np.full(2**bits, -1, np.int32)
        # An empty slot's -1 selects the spare last row, which matches nothing.
        self._keys = np.tile(_NO_KEY, (2**bits // _SLOTS_PER_ENTRY + 1, 1))
        self._insert(0, keys)

    def _insert(self, first: int, keys: _Keys) -> None:
        self._keys[first : first + len(keys)] = keys
        # Backwards, so that the earliest, which tend to be the commonest, win their home slots.
        rows = np.flatnonzero(keys[:, 0] != _NO_KEY[0])[::-1]
        numbers, slots = first + rows, self._home(keys[rows])
        while len(numbers):
            free = self._slots[slots] < 0
            self._slots[slots[free]] = numbers[free]
            lost = self._slots[slots] != numbers
            numbers, slots = numbers[lost], (slots[lost] + 1) % len(self._slots)


def _keys(texts: Texts, starts: Ints, lengths: Ints) -> _Keys:
    """The first 16 bytes of each span, as two integers."""
    padded = texts.buffer + bytes(_KEY_BYTES)
    # Element i of this view is the 16 bytes that start at byte i.
    windows = np.ndarray(len(texts.buffer) + 1, f"V{_KEY_BYTES}", padded, strides=(1,))
    keys: _Keys = windows[starts].view(np.uint64).reshape(-1, 2)
    keys |= _FILL.take(lengths, axis=0, mode="clip")
    return keys
