"""Cut many short strings into entries at once: each round takes one longest match from each."""

from collections.abc import Sequence

import numpy as np

import registry_core as rc
from registry_plugins.encoders.subword.definition import END, Vocabulary, escape, split

# Rounds cost the same however few strings are left, so few or long ones go one at a time.
_FEWEST, _LONGEST = 200, 24


class Segmenter:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        # An entry with the end marker inside it could only match across two tokens.
        usable = {entry: n for n, entry in enumerate(vocabulary.entries) if END not in entry[:-1]}
        self._entries = rc.SpanTable(usable)

    def encode(self, strings: Sequence[str]) -> rc.Ragged:
        """`Vocabulary.encode` for each string."""
        is_short = np.array([len(string) <= _LONGEST for string in strings])
        short, long = np.flatnonzero(is_short), np.flatnonzero(~is_short)
        if len(short) < _FEWEST or not (
            rows := self._segment([strings[n] for n in short.tolist()])
        ):
            return rc.Ragged.from_rows(map(self._vocabulary.encode, strings))
        rest = rc.Ragged.from_rows(self._vocabulary.encode(strings[n]) for n in long.tolist())
        return rc.Ragged.concatenate([rows, rest]).take(np.argsort(np.r_[short, long]))

    def _segment(self, strings: list[str]) -> rc.Ragged | None:
        """None if the vocabulary cannot spell one of them, which the definition then explains."""
        alphabet = self._vocabulary.alphabet
        escaped = rc.Texts.of(
            escape(string, alphabet)
            if string.isalnum()
            else "".join([escape(token, alphabet) for token in split(string)])
            for string in strings
        )
        id_at = np.full(len(escaped.buffer), -1)
        places, ends = escaped.offsets[:-1], escaped.offsets[1:]
        while len(going := np.flatnonzero(places < ends)):
            places, ends = places[going], ends[going]
            firsts = rc.offsets_of(ends - places)
            starts = np.repeat(places, ends - places)
            stops = np.repeat(places + 1 - firsts[:-1], ends - places) + np.arange(firsts[-1])
            ids = self._entries.find(escaped, rc.Spans(starts, stops, firsts))
            best = np.maximum.reduceat(np.where(ids < 0, -1, np.arange(len(ids))), firsts[:-1])
            if best.min() < 0:
                return None
            id_at[places], places = ids[best], stops[best]
        starts = np.flatnonzero(id_at >= 0)
        return rc.Ragged(id_at[starts], starts.searchsorted(escaped.offsets))
