"""The layout `skip_grams`."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.layouts._options import a_count, a_length

_SENTENCE = 1000  # word2vec's longest. So a block needs no more than this on either side.


class _Subsampled(NamedTuple):
    split: rc.Split
    tokens: int
    chances: np.ndarray  # Of each id, that subsampling keeps it.


@attrs.frozen
class SkipGrams(rc.StreamLayout):
    """word2vec's pairs of a word and a word near it, as the flat arrays `center` and `context`.

    A batch has the pairs of `batch_size` consecutive words. Common words are dropped first: the
    lower `subsample` is, the more of them, and with 0 none. Each centre then pairs with the words
    within a reach of 1 to `window`, in its own sentence. Special ids are never paired.
    """

    batch_size: int = attrs.field(default=1024, validator=a_length)
    window: int = attrs.field(default=5, validator=a_count)
    subsample: float = 1e-3
    _sources: Sequence[_Subsampled] = attrs.field(default=(), kw_only=True, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if not 0 <= self.subsample < 1:
            raise rc.ConfigError(
                f"subsample is a share of the text, from 0 up to 1, not {self.subsample}."
            )

    @property
    def row_length(self) -> int:
        return self.batch_size + 2 * _SENTENCE

    @property
    def units_per_batch(self) -> int:
        return 1

    def count(self, tokens: int) -> int:
        return -(-tokens // self.batch_size)

    def spans(self, units: np.ndarray, tokens: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        firsts = units * self.batch_size
        starts = np.maximum(firsts - _SENTENCE, 0)
        lengths = np.minimum(firsts + self.batch_size + _SENTENCE, tokens) - starts
        return starts, lengths, lengths - np.minimum(self.batch_size, tokens - firsts)

    def plan(self, units: rc.Units) -> rc.Plan:
        return rc.Plan.in_order(units.shuffled(), 1)

    def bind(self, splits: Sequence[rc.Split]) -> Self:
        return attrs.evolve(self, sources=list(map(self._source, splits)))

    def finish(self, batch: dict[str, Any], noise: rc.Noise) -> dict[str, Any]:
        pairs: Sequence[np.ndarray] = np.empty(0, np.int64), np.empty(0, np.int64)
        if len(noise):
            source = self._sources[int(batch["origin"][0]) if "origin" in batch else 0]
            pairs = self._pairs(batch[source.split.fields[0]][0], source, noise)
        traced = {key: array for key, array in batch.items() if key in ("index", "origin")}
        return dict(zip(("center", "context"), pairs, strict=True)) | traced

    def _source(self, split: rc.Split) -> _Subsampled:
        counts = split.counts().astype(np.float64)
        tokens = int(counts.sum())
        special = [*split.encoder_of().special_tokens().values(), *split.specials]
        counts[[number for number in special if number is not None]] = 0
        chances = np.sign(counts)
        if self.subsample:
            ratios = self.subsample * counts.sum() / counts.clip(min=1)
            chances *= np.sqrt(ratios) + ratios
        return _Subsampled(split, tokens, chances)

    def _pairs(
        self, ids: np.ndarray, source: _Subsampled, noise: rc.Noise
    ) -> tuple[np.ndarray, np.ndarray]:
        (start,), (length,), _ = self.spans(noise.units, source.tokens)
        # Noise goes by a word's place in the stream, so that neighbouring blocks agree on it.
        row = np.zeros(1, np.int64)
        by_place = attrs.evolve(noise, units=row)
        places = np.arange(start, start + length)
        is_kept = by_place.at(row, places) < source.chances[ids[:length]]
        places, words = places[is_kept], ids[:length][is_kept]
        depths = source.split.examples_at(places)[1]
        sentences = places - depths % _SENTENCE

        first = noise.units[0] * self.batch_size
        centers = np.arange(*places.searchsorted([first, first + self.batch_size]))
        reaches = 1 + (by_place.at(row, places[centers], draw=1) * self.window).astype(np.int64)
        own = sentences[centers]
        lefts = np.maximum(centers - reaches, sentences.searchsorted(own))
        rights = np.minimum(centers + reaches + 1, sentences.searchsorted(own, "right"))
        counts = rights - lefts - 1
        contexts = rc.Ragged.gather(np.arange(len(words)), lefts, counts).values
        centers = np.repeat(centers, counts)
        return words[centers], words[contexts + (contexts >= centers)]


@rc.hookimpl
def register_layouts() -> dict[str, type[rc.Layout]]:
    return {"skip_grams": SkipGrams}
