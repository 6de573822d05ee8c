"""Remember the ids of words, so that a tokenizer sees each distinct word only once."""

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Ragged, Texts
from registry_core.kernels.span_table import SpanTable
from registry_core.kernels.spans import Spans

_BLOCK_BYTES = 2**20
_WORDS_AT_ONCE = 2**19
# The cache starts afresh past either limit, so it never grows with the corpus.
_MOST_WORDS, _MOST_BYTES = 2**20, 2**25
# It does not pay for a small call, for the first few, or for text with few places to cut.
_SMALLEST_CALL, _FIRST_BYTES, _LONGEST_MEAN_WORD = 2**10, 2**16, 32
# Nor while most of the bytes go to the tokenizer anyway. It then pauses, and tries again.
_TRIAL_BYTES, _PAUSE_BYTES = 2**21, 2**24
# A word's entry is `longest row << 48 | start << 16 | length`; the last two locate its ids.
_LONGEST_WORD, _LONGEST_ROW = 2**16 - 1, 2**15 - 1


class WordCache:
    """Gives what `encode` gives for a list of texts, provided that no token crosses a cut.

    Texts are cut before each single space between two printable ASCII characters. The space stays
    with the next word, or is dropped if not `keep_spaces`. `split` may find other words instead.
    The ids of a text must be those of its words, each encoded alone. Where that holds only in rows
    of up to some number of ids, `longest_row` gives that number from the ids of each word.
    """

    def __init__(
        self,
        encode: Callable[[Texts], Ragged | Iterable[Sequence[int]]],
        *,
        keep_spaces: bool = True,
        split: Callable[[Texts], Spans] | None = None,
        longest_row: Callable[[Ragged], npt.ArrayLike] | None = None,
    ) -> None:
        self._tokenizer, self._longest_row = encode, longest_row
        self._split = split or functools.partial(_cut_at_spaces, keep_spaces=keep_spaces)
        self._lock = threading.Lock()
        self._pause = _FIRST_BYTES
        self._bytes_tried = self._bytes_sent = 0
        self._forget()

    def __reduce__(self) -> tuple[Any, ...]:
        empty = functools.partial(WordCache, split=self._split, longest_row=self._longest_row)
        return empty, (self._tokenizer,)

    def encode_batch(self, texts: Sequence[str]) -> Ragged:
        """The ids of each text. Only words that are not in the cache go to `encode`."""
        texts = Texts.of(texts)
        if len(texts.buffer) < _SMALLEST_CALL:
            return self._tokenize(texts)
        with self._lock:
            return Ragged.concatenate(map(self._encode_block, texts.blocks(_BLOCK_BYTES)))

    def _forget(self) -> None:
        self._table, self._ids = SpanTable(), np.empty(0, np.uint16)
        self._bytes_held = self._ids_held = 0

    def _tokenize(self, texts: Texts) -> Ragged:
        rows = self._tokenizer(texts)
        return rows if isinstance(rows, Ragged) else Ragged.from_rows(rows)

    def _encode_block(self, texts: Texts) -> Ragged:
        size = len(texts.buffer)
        self._pause -= size
        words = self._split(texts) if self._pause < 0 else None
        if words is None or size >= _LONGEST_MEAN_WORD * len(words.starts):
            return self._tokenize(texts)
        rows, doubtful = self._look_up(texts, words)
        if len(doubtful):
            whole = texts.take(doubtful)
            rows = rows.replacing(doubtful, self._tokenize(whole))
            self._bytes_sent += len(whole.buffer)
        self._bytes_tried += size
        if self._bytes_tried >= _TRIAL_BYTES:
            self._pause = _PAUSE_BYTES if self._bytes_sent > 0.75 * self._bytes_tried else 0
            self._bytes_tried = self._bytes_sent = 0
        return rows

    def _look_up(self, texts: Texts, words: Spans) -> tuple[Ragged, Ints]:
        """The rows, and those that must be encoded whole. A huge row is looked up in slices."""
        slices, entries = [], []
        for first in range(0, len(words.starts), _WORDS_AT_ONCE):
            if len(self._table) > _MOST_WORDS or self._bytes_held > _MOST_BYTES:
                self._forget()
            here = slice(first, first + _WORDS_AT_ONCE)
            some = Spans(words.starts[here], words.ends[here], words.offsets)
            found = self._table.find_or_add(texts, some, self._remember)
            entries.append(found)
            slices.append(Ragged.gather(self._ids, found >> 16 & 0xFFFFFFFF, found & 0xFFFF))
        by_word = Ragged.concatenate(slices)
        rows = Ragged(by_word.values, by_word.offsets[words.offsets])
        filled = np.flatnonzero(np.diff(words.offsets))
        longest = np.minimum.reduceat(np.concatenate(entries), words.offsets[filled]) >> 48
        return rows, filled[longest < (rows.lengths[filled] if self._longest_row else 1)]

    def _remember(self, words: Texts) -> Ints:
        """Store the ids of new words, and return their entries."""
        rows, start = self._tokenize(words), self._ids_held
        self._ids_held += len(rows.values)
        self._bytes_held += len(words.buffer)
        self._bytes_sent += len(words.buffer)
        # The narrowest type that holds the ids keeps more of them in the processor's cache.
        dtype = self._ids.dtype
        while (rows.values.astype(dtype) != rows.values).any():
            dtype = np.dtype(f"i{2 * dtype.itemsize}")
        if self._ids_held > len(self._ids) or dtype != self._ids.dtype:
            self._ids = np.pad(self._ids[:start].astype(dtype), (0, 2 * self._ids_held - start))
        self._ids[start : self._ids_held] = rows.values
        longest = self._longest_row(rows) if self._longest_row else _LONGEST_ROW
        fits = rows.lengths <= _LONGEST_WORD
        longest = np.where(fits, np.clip(longest, 0, _LONGEST_ROW), 0).astype(np.int64)
        entries: Ints = longest << 48 | (start + rows.offsets[:-1]) << 16
        return entries | np.minimum(rows.lengths, _LONGEST_WORD)


def _cut_at_spaces(texts: Texts, keep_spaces: bool) -> Spans:
    data = texts.array
    printable = data - ord("!") <= ord("~") - ord("!")
    is_bound = np.zeros(len(data) + 1, np.bool_)
    is_bound[1:-2] = (data[1:-1] == ord(" ")) & printable[:-2] & printable[2:]
    is_bound[texts.offsets - 1] = False  # What follows a row's last byte is another row.
    is_bound[texts.offsets] = True
    bounds = np.flatnonzero(is_bound)
    starts, offsets = bounds[:-1], bounds.searchsorted(texts.offsets)
    if not keep_spaces:
        firsts = offsets[offsets < len(starts)]
        starts = starts + 1
        starts[firsts] = bounds[firsts]
    return Spans(starts, bounds[1:], offsets)
