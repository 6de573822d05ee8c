"""Encode whole blocks with NumPy: find the tokens, look them up, and gather their ids.

A token is cut into entries only the first time that it is seen.
"""

import collections
import threading

import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders.subword.definition import Vocabulary
from registry_plugins.encoders.subword.numbered import ByNumber, Places
from registry_plugins.encoders.subword.segmenting import Segmenter

_BLOCK_BYTES = 2**21
_MOST_AT_ONCE = 2**19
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
        self._segmenter = Segmenter(vocabulary)
        self._lock = threading.Lock()
        self._forget()

    def encode(self, texts: rc.Texts) -> rc.Ragged:
        with self._lock:
            return rc.Ragged.concatenate(map(self._encode, texts.blocks(_BLOCK_BYTES)))

    def _forget(self) -> None:
        # A token's value in the table is `start << 32 | length`, the place of its ids in `_ids`.
        self._table = rc.SpanTable()
        self._ids = np.empty(1024, np.min_scalar_type(len(self._vocabulary.entries)))
        self._bytes = self._used = 0
        self._by_number: ByNumber | None = None

    def _encode(self, texts: rc.Texts) -> rc.Ragged:
        if len(self._table) > _MOST_TOKENS or self._bytes > _MOST_BYTES:
            self._forget()
        if isinstance(texts, rc.NumberedWords):
            if self._by_number is None or self._by_number.lexicon is not texts.lexicon:
                self._by_number = ByNumber(texts.lexicon)
            places = self._by_number.places(texts, self._look_up)
            return self._rows(places, texts.words.offsets)
        starts, ends, offsets = find_tokens(texts)
        if len(texts) > 1:
            return self._rows(self._look_up(texts, rc.Spans(starts, ends, offsets)), offsets)
        # One row may be many megabytes, so it goes in slices.
        pieces = [self._ids[:0]]
        for first in range(0, len(starts), _MOST_AT_ONCE):
            here = slice(first, first + _MOST_AT_ONCE)
            places = self._look_up(texts, rc.Spans(starts[here], ends[here], offsets))
            pieces.append(self._rows(places, np.array([0, len(places)])).values)
        return rc.Ragged(np.concatenate(pieces), [0, sum(map(len, pieces))])

    def _rows(self, places: Places, offsets: npt.NDArray[np.integer]) -> rc.Ragged:
        by_token = rc.Ragged.gather(self._ids, places >> 32, places & 0xFFFFFFFF)
        return rc.Ragged(by_token.values, by_token.offsets[offsets])

    def _look_up(self, texts: rc.Texts, spans: rc.Spans) -> Places:
        places = self._table.find(texts, spans)
        unseen = np.flatnonzero(places < 0)
        if len(unseen):
            bounds = zip(spans.starts[unseen].tolist(), spans.ends[unseen].tolist(), strict=True)
            places[unseen] = self._learn([texts.buffer[start:end] for start, end in bounds])
        return places

    def _learn(self, occurrences: list[bytes]) -> list[int]:
        """Remember the new tokens, and return the value of each occurrence."""
        # The commonest go first, and so get the table's quickest slots.
        new = [token for token, _ in collections.Counter(occurrences).most_common()]
        tokens = rc.Texts(b"".join(new), rc.offsets_of(list(map(len, new))))
        rows = self._segmenter.encode(list(tokens))
        places = (self._used + rows.offsets[:-1]) << 32 | rows.lengths
        used = self._used + len(rows.values)
        if used > len(self._ids):
            self._ids = np.resize(self._ids, 2 * used)
        self._ids[self._used : used] = rows.values
        self._used, self._bytes = used, self._bytes + len(tokens.buffer)
        self._table.add(tokens, places)
        place_of = dict(zip(new, places.tolist(), strict=True))
        return [place_of[token] for token in occurrences]
