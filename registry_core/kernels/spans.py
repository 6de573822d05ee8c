"""Work on stretches of a `Texts` buffer, such as words, without making a string for each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from registry_core.arrays import Flags, Ints, Offsets, Ragged, Texts, offsets_of


class Spans(NamedTuple):
    """Byte ranges in a buffer. Those of row `i` are numbered `offsets[i]` to `offsets[i + 1]`."""

    starts: Ints
    """The first byte of each span."""
    ends: Ints
    """The byte after each span."""
    offsets: Ints
    """Where each row's spans begin in `starts` and `ends`."""

    def texts(self, texts: Texts) -> Texts:
        """One row for each span."""
        rows = Ragged.gather(texts.array, self.starts, self.ends - self.starts)
        return Texts(rows.values.tobytes(), rows.offsets)

    def strings(self, texts: Texts) -> list[str]:
        """The text of each span."""
        buffer, bounds = texts.buffer, zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [buffer[start:end].decode("utf-8", "surrogatepass") for start, end in bounds]


@attrs.frozen(eq=False, repr=False)
class NumberedWords(Texts):
    """Rows of words parted by single spaces, from a reader that has looked each word up already.

    Word `i` lies in span `i` of `words` and is `lexicon[numbers[i]]`. An encoder may keep what it
    works out for a number for as long as it is handed the same `lexicon` object.
    """

    words: Spans
    """Where each word lies in the buffer."""
    numbers: Ints
    """Each word's position in `lexicon`."""
    lexicon: Sequence[str]
    """The distinct words."""


def mark_non_ascii(texts: Texts, mask: Flags, test: Callable[[Any], Flags]) -> None:
    """Set `mask` at the bytes of each non-ASCII character to `test`, such as np.strings.isalpha."""
    places, characters, character_of_byte = texts.non_ascii
    mask[places] = test(characters)[character_of_byte]


def find_words(texts: Texts) -> Spans:
    """Where the words of `str.split()` lie."""
    if isinstance(texts, NumberedWords):
        return texts.words
    in_word = _in_word(texts)
    joined = _joined(texts, in_word)
    starts = np.flatnonzero(in_word & ~joined[:-1])
    offsets = starts.searchsorted(texts.offsets)
    filled = np.flatnonzero(np.diff(offsets))
    if len(in_word) - np.count_nonzero(in_word) > len(starts) - len(filled):
        return Spans(starts, np.flatnonzero(in_word & ~joined[1:]) + 1, offsets)
    # The only white space is one byte between each two words, so the starts give the ends.
    # Without this, preparing with the encoder `word` takes 4% longer.
    ends = np.empty_like(starts)
    np.subtract(starts[1:], 1, out=ends[:-1])
    ends[offsets[filled + 1] - 1] = texts.offsets[filled + 1]
    return Spans(starts, ends, offsets)


def count_words(texts: Texts) -> int:
    """How many words `str.split()` finds in all the rows."""
    in_word = _in_word(texts)
    return int(np.count_nonzero(in_word) - np.count_nonzero(_joined(texts, in_word)))


def words_per_row(texts: Texts) -> Offsets:
    """How many words `str.split()` finds in each row."""
    return _words_per_row(texts, _in_word(texts))


def collapse_spaces(column: Sequence[str]) -> Texts:
    """Each row as `" ".join(row.split())`."""
    texts = Texts.of(column)
    in_word = _in_word(texts)
    gaps = np.maximum(_words_per_row(texts, in_word) - 1, 0).sum()
    if np.count_nonzero(texts.array == 0x20) == gaps == len(in_word) - np.count_nonzero(in_word):
        return texts
    return Texts.of([" ".join(text.split()) for text in texts])


def _words_per_row(texts: Texts, in_word: Flags) -> Offsets:
    # Word starts as bits, counted 64 at a time: a quarter of the time that listing them takes.
    starts = np.packbits(in_word & ~_joined(texts, in_word)[:-1], bitorder="little")
    groups = np.frombuffer(starts.tobytes() + bytes(8 - len(starts) % 8), "<u8")
    group, place = texts.offsets >> 6, (texts.offsets & 63).astype(np.uint64)
    within = np.bitwise_count(groups[group] & ((np.uint64(1) << place) - np.uint64(1)))
    starts_before: Offsets = offsets_of(np.bitwise_count(groups))[group] + within
    return np.diff(starts_before)


def _in_word(texts: Texts) -> Flags:
    data = texts.array
    in_word = data > 0x20
    if len(data) and data.min() < 0x20:
        # Of the control characters, only 0x09-0x0D and 0x1C-0x1F are white space.
        in_word |= (data < 0x09) | ((data > 0x0D) & (data < 0x1C))
    mark_non_ascii(texts, in_word, lambda characters: ~np.strings.isspace(characters))
    return in_word


def _joined(texts: Texts, in_word: Flags) -> Flags:
    """For each place between two bytes, both ends included: is it inside a word?"""
    joined = np.empty(len(in_word) + 1, np.bool_)
    np.logical_and(in_word[:-1], in_word[1:], out=joined[1:-1])
    joined[texts.offsets] = False
    return joined
