"""Encode many texts at once with array operations: split, escape, and take the longest matches.

With the definition alone behind the word cache, 42 MB of news take 1.3 s and not 0.7.
"""

import functools

import numpy as np

import registry_core as rc
from registry_plugins.encoders._trie import Trie, terminated
from registry_plugins.encoders.subword.definition import END, SubwordVocabulary, escape

# A round costs the same however few tokens are left, so few or long ones go one at a time.
_FEWEST_BYTES, _LONGEST_TOKEN = 2000, 200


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


class Segmenter:
    def __init__(self, vocabulary: SubwordVocabulary) -> None:
        self._vocabulary = vocabulary

    def encode(self, texts: rc.Texts) -> rc.Ragged:
        """`SubwordVocabulary.encode` for each text."""
        if len(texts.buffer) < _FEWEST_BYTES:
            return rc.Ragged.from_rows(map(self._vocabulary.encode, texts))
        spans = find_tokens(texts)
        is_left = spans.ends - spans.starts > _LONGEST_TOKEN
        short = spans._replace(ends=np.where(is_left, spans.starts, spans.ends))
        rows = self._segment(self._escaped(short.texts(texts)))
        # The definition also explains a token that the vocabulary cannot spell.
        is_left[rows.rows_where(rows.values < 0)] = True
        if len(rest := np.flatnonzero(is_left)):
            tokens = spans.texts(texts).take(rest)
            rows = rows.replacing(rest, rc.Ragged.from_rows(map(self._vocabulary.encode, tokens)))
        return rc.Ragged(rows.values, rows.offsets[spans.offsets])

    def _escaped(self, tokens: rc.Texts) -> rc.Ragged:
        text = tokens.buffer.decode("utf-8", "surrogatepass")
        codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        seen = np.flatnonzero(np.bincount(codes, minlength=1))
        alphabet = self._vocabulary.alphabet
        escapes = rc.Texts.of(
            escape(chr(code), alphabet).removesuffix(END) for code in seen.tolist()
        )
        number_of = np.zeros(seen.max(initial=0) + 1, np.int64)
        number_of[seen] = np.arange(len(seen))
        by_character = rc.Ragged(escapes.array, escapes.offsets).take(number_of.take(codes))
        firsts = np.flatnonzero(tokens.array & 0xC0 != 0x80).searchsorted(tokens.offsets)
        return rc.Ragged(by_character.values, by_character.offsets[firsts]).ending_in(ord(END))

    def _segment(self, escaped: rc.Ragged) -> rc.Ragged:
        """The ids of each, with -1 for a byte at which no entry starts."""
        escaped = terminated(escaped)
        offsets = escaped.offsets
        longest, id_at = np.ones(offsets[-1], np.int64), np.full(offsets[-1], -1)
        for length, (starts, ids) in enumerate(self._trie.matches(escaped), 1):
            longest[starts], id_at[starts] = length, ids
        is_start = np.zeros(len(longest), np.bool_)
        places, ends = offsets[:-1], offsets[1:] - 1
        while len(places):
            is_start[places], steps = True, longest.take(places)
            going = np.flatnonzero(places + steps < ends)
            places, ends = (places + steps).take(going), ends.take(going)
        starts = np.flatnonzero(is_start)
        return rc.Ragged(id_at.take(starts), starts.searchsorted(offsets))

    @functools.cached_property
    def _trie(self) -> Trie:
        return Trie({entry: number for number, entry in enumerate(self._vocabulary.entries)})
