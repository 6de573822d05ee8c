"""Find the ids of words that come numbered by that number, with no second look at their bytes.

A space next to a letter or digit parts tokens. So a word's ids depend only on the word and on
whether its punctuation takes in a space on the left or right, unless that space leads to more
punctuation. Such chains, and words not met before, are looked up by their bytes.

With `rc.WordCache` alone, preparing LM1B takes about a quarter longer.
"""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt

import registry_core as rc

_LEFT, _RIGHT = np.uint8(1), np.uint8(2)


class ByNumber:
    def __init__(self, encode: Callable[[rc.Texts], rc.Ragged], vocab_size: int) -> None:
        self._encode_words = encode
        self._lock = threading.Lock()
        self._ids = np.empty(0, np.min_scalar_type(vocab_size))
        self._start(lexicon=())

    def encode(self, texts: rc.NumberedWords) -> rc.Ragged:
        with self._lock:
            if texts.lexicon is not self._lexicon:
                self._start(texts.lexicon)
            places = self._find(texts)
            by_word = rc.Ragged.gather(self._ids, places >> 32, places & 0xFFFFFFFF)
        return rc.Ragged(by_word.values, by_word.offsets[texts.words.offsets])

    def _start(self, lexicon: Sequence[str]) -> None:
        self._lexicon = lexicon
        left = np.where([word[:1].isalnum() for word in lexicon], 0, _LEFT)
        right = np.where([word[-1:].isalnum() for word in lexicon], 0, _RIGHT)
        self._open_edges = (left | right).astype(np.uint8)
        # A place is `start << 32 | length` in `_ids`, for each word with each choice of spaces.
        self._places = np.full(4 * len(lexicon), -1, np.int64)
        self._ids_held = 0

    def _find(self, texts: rc.NumberedWords) -> npt.NDArray[np.int64]:
        """Where each word's ids are. Those of a chain go to its first word; the others get none."""
        words, spaces = texts.words, self._open_edges.take(texts.numbers)
        rows = np.flatnonzero(np.diff(words.offsets))
        spaces[words.offsets[rows]] &= ~_LEFT
        spaces[words.offsets[rows + 1] - 1] &= ~_RIGHT
        slots = np.multiply(spaces, len(self._lexicon), dtype=np.int64)
        slots += texts.numbers
        places = self._places.take(slots)

        links = np.flatnonzero((spaces[:-1] >> 1 & spaces[1:]) != 0)
        chain_firsts = links[np.diff(links, prepend=-2) > 1]
        chain_lasts = links[np.diff(links, append=len(spaces) + 1) > 1] + 1
        places[links] = places[links + 1] = 0
        unseen = np.flatnonzero(places < 0)
        new = unseen[np.unique(slots[unseen], return_index=True)[1]]

        firsts, lasts = np.concatenate([new, chain_firsts]), np.concatenate([new, chain_lasts])
        starts = words.starts[firsts] - (spaces[firsts] & _LEFT)
        ends = words.ends[lasts] + (spaces[lasts] >> 1)
        found = self._encode_words(rc.Spans(starts, ends, words.offsets).texts(texts))
        start, stop = self._ids_held, self._ids_held + len(found.values)
        if stop > len(self._ids):
            self._ids = np.pad(self._ids, (0, stop))
        self._ids[start:stop] = found.values
        self._ids_held += int(found.offsets[len(new)])  # The ids of chains are not kept.
        places[firsts] = (start + found.offsets[:-1]) << 32 | found.lengths
        self._places[slots[new]] = places[new]
        places[unseen] = self._places[slots[unseen]]
        return places
