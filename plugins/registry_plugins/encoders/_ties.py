"""Tell when a word's pieces in a unigram model are the same in any context.

The library keeps the best score of the text so far as a float32. Where two ways to cut a word
score nearly the same, as in 833333, rounding picks one, and it depends on the text before. The
margin between the two best ways bounds the length of a row in which that cannot happen.
"""

import itertools

import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.encoders._model_file import ModelFacts
from registry_plugins.encoders._trie import Trie, terminated

_ROUNDING = 2.0**-24
_MOST_PIECES = 32


class Ties:
    def __init__(self, model: ModelFacts) -> None:
        texts = rc.Texts.of(model.pieces)
        self._texts = rc.Ragged(texts.array, texts.offsets)
        # The library scores other pieces by rules of its own. NaN spreads to any word with one.
        self._scores = np.where(model.is_normal, model.scores, np.nan)
        self._largest_score = np.nanmax(np.abs(self._scores), initial=1)
        sought = [*np.flatnonzero(model.is_normal).tolist(), *model.user_defined]
        ids = {model.pieces[number]: number for number in sought}
        # A character that is no piece by itself may also be taken as unknown.
        self._trie = Trie(dict.fromkeys(set("".join(ids)), int(model.is_normal.argmin())) | ids)

    def longest_row(self, words: rc.Ragged) -> npt.NDArray[np.float64]:
        """For the ids of each word, the most ids that a row may have for them to be certain."""
        is_plain = (words.lengths > 0) & (words.lengths <= _MOST_PIECES)
        is_plain[words.rows_where(np.isnan(self._scores.take(words.values)))] = False
        plain = words.take(np.flatnonzero(is_plain))
        spelt = self._texts.take(plain.values)
        texts = rc.Ragged(spelt.values, spelt.offsets[plain.offsets])
        # Each piece of either way adds one rounding, of a sum of at most this many scores.
        additions = plain.lengths + texts.lengths
        most_scores = self._margins(texts) / (additions * _ROUNDING * self._largest_score)
        longest = np.zeros(len(words))
        longest[is_plain] = np.nan_to_num(most_scores - texts.lengths)
        return longest

    def _margins(self, words: rc.Ragged) -> npt.NDArray[np.float64]:
        """How far the best score for each row of bytes is above the second best."""
        words = terminated(words)
        found = list(self._trie.matches(words)) or [(words.offsets[:0], words.offsets[:0])]
        starts, ids = map(np.concatenate, zip(*found, strict=True))
        ends = np.concatenate([each + size for size, (each, _) in enumerate(found, 1)])
        # Matches that start equally far into their words all end in different places.
        depth_at = np.arange(len(words.values)) - np.repeat(words.offsets[:-1], words.lengths)
        depths = depth_at.take(starts).astype(np.uint16)  # NumPy sorts this type by radix.
        order = np.argsort(depths, kind="stable")
        sources, targets = starts.take(order), ends.take(order)
        scores = self._scores.take(ids.take(order))
        best, second = np.full((2, len(words.values)), -np.inf)
        best[words.offsets[:-1]] = 0
        for first, stop in itertools.pairwise(rc.offsets_of(np.bincount(depths)).tolist()):
            source, target, score = sources[first:stop], targets[first:stop], scores[first:stop]
            new, old = best.take(source) + score, best.take(target)
            runners_up = np.maximum(second.take(source) + score, second.take(target))
            second[target] = np.maximum(runners_up, np.minimum(new, old))
            best[target] = np.maximum(new, old)
        margins: npt.NDArray[np.float64] = (
            best[words.offsets[1:] - 1] - second[words.offsets[1:] - 1]
        )
        return margins
