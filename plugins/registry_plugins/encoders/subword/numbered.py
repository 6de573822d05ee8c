"""Find the ids of words that come numbered by that number, with no second look at their bytes.

A space next to a letter or digit parts tokens. So a word's ids depend only on the word and on
whether its punctuation takes in a space on the left or right, unless that space leads to more
punctuation. Such chains, and words not met before, are looked up by their bytes.
"""

from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt

import registry_core as rc

Places = npt.NDArray[np.int64]

_LEFT, _RIGHT = np.uint8(1), np.uint8(2)


class ByNumber:
    def __init__(self, lexicon: Sequence[str]) -> None:
        self.lexicon = lexicon
        edges = [(not word[:1].isalnum()) + 2 * (not word[-1:].isalnum()) for word in lexicon]
        self._open_edges = np.array(edges, np.uint8)
        self._places = np.full((4, len(lexicon)), -1, np.int64)

    def places(
        self, texts: rc.NumberedWords, look_up: Callable[[rc.Texts, rc.Spans], Places]
    ) -> Places:
        """Where each word's ids are. Those of a chain go to its first word; the others get none."""
        words, spaces = texts.words, self._open_edges.take(texts.numbers)
        rows = np.flatnonzero(np.diff(words.offsets))
        spaces[words.offsets[rows]] &= ~_LEFT
        spaces[words.offsets[rows + 1] - 1] &= ~_RIGHT
        slots = np.multiply(spaces, len(self.lexicon), dtype=np.int64)
        slots += texts.numbers
        places = self._places.take(slots)

        links = np.flatnonzero((spaces[:-1] >> 1 & spaces[1:]) != 0)
        chain_firsts = links[np.diff(links, prepend=-2) > 1]
        chain_lasts = links[np.diff(links, append=len(spaces) + 1) > 1] + 1
        places[links] = places[links + 1] = 0
        new = np.flatnonzero(places < 0)

        firsts, lasts = np.concatenate([new, chain_firsts]), np.concatenate([new, chain_lasts])
        starts = words.starts[firsts] - (spaces[firsts] & _LEFT)
        ends = words.ends[lasts] + (spaces[lasts] >> 1)
        places[firsts] = look_up(texts, rc.Spans(starts, ends, np.array([0, len(starts)])))
        self._places.put(slots[new], places[new])
        return places
