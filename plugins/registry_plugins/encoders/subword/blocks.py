"""Encode whole blocks with NumPy: find the tokens, look them up, and gather their ids.

Only a token that has not been seen before goes through the scalar definition.
"""

import threading

import numpy as np

import registry_core as rc
from registry_plugins.encoders.subword.definition import Vocabulary

_BLOCK_BYTES = 2**19
# The memory of tokens starts afresh past either limit, so it never grows with the corpus.
_MOST_TOKENS = 2**20
_MOST_BYTES = 2**25


def find_tokens(texts: rc.Texts) -> rc.Spans:
    """Where the tokens of `definition.split` lie."""
    data = texts.array
    is_word = ((data | 0x20) - ord("a") < 26) | (data - ord("0") < 10)
    rc.mark_non_ascii(texts, is_word, np.strings.isalnum)
    # Both masks are about the places between bytes, the two ends included.
    changes = np.empty(len(data) + 1, np.bool_)
    np.not_equal(is_word[1:], is_word[:-1], out=changes[1:-1])
    changes[texts.offsets] = False
    # A space is dropped if a run ends on each side of it within its row.
    after_dropped = np.zeros(len(data) + 1, np.bool_)
    np.logical_and(changes[:-1] & changes[1:], data == 0x20, out=after_dropped[1:])
    changes[texts.offsets] = True
    changes[:-1] ^= after_dropped[1:]
    bounds = np.flatnonzero(changes)
    starts, ends = bounds[:-1], bounds[1:] - after_dropped.take(bounds[1:])
    return rc.Spans(starts, ends, starts.searchsorted(texts.offsets))


class BlockEncoder:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._lock = threading.Lock()
        self._forget()

    def encode(self, texts: rc.Texts) -> rc.Ragged:
        with self._lock:
            return rc.Ragged.concatenate(map(self._encode, texts.blocks(_BLOCK_BYTES)))

    def _forget(self) -> None:
        self._table = rc.SpanTable()
        self._bytes = self._used = 0
        # Token n has the ids `_ids[start : start + length]`, where `_runs[n]` is that pair.
        self._runs = np.empty((1024, 2), np.int32)
        self._ids = np.empty(1024, np.min_scalar_type(len(self._vocabulary.entries)))

    def _encode(self, texts: rc.Texts) -> rc.Ragged:
        if len(self._table) > _MOST_TOKENS or self._bytes > _MOST_BYTES:
            self._forget()
        tokens = find_tokens(texts)
        numbers = self._table.find(texts, tokens)
        unseen = np.flatnonzero(numbers < 0)
        if len(unseen):
            bounds = zip(tokens.starts[unseen].tolist(), tokens.ends[unseen].tolist(), strict=True)
            numbers[unseen] = self._learn([texts.buffer[start:end] for start, end in bounds])
        runs = self._runs.take(numbers, axis=0)
        by_token = rc.Ragged.gather(self._ids, runs[:, 0], runs[:, 1])
        return rc.Ragged(by_token.values, by_token.offsets[tokens.offsets])

    def _learn(self, occurrences: list[bytes]) -> list[int]:
        """Number the new tokens, and return the number of each occurrence."""
        first = len(self._table)
        numbers = {token: number for number, token in enumerate(dict.fromkeys(occurrences), first)}
        tokens = rc.Texts(b"".join(numbers), rc.offsets_of(list(map(len, numbers))))
        rows = rc.Ragged.from_rows(map(self._vocabulary.encode_token, tokens))
        stop, used = first + len(rows), self._used + len(rows.values)
        if stop > len(self._runs):
            self._runs = np.resize(self._runs, (2 * stop, 2))
        if used > len(self._ids):
            self._ids = np.resize(self._ids, 2 * used)
        self._runs[first:stop] = np.column_stack([self._used + rows.offsets[:-1], rows.lengths])
        self._ids[self._used : used] = rows.values
        self._used, self._bytes = used, self._bytes + len(tokens.buffer)
        self._table.add(tokens)
        return [numbers[token] for token in occurrences]
