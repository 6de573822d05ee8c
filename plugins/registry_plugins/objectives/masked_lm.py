"""The objective `masked_lm`."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc

Ints = npt.NDArray[np.integer[Any]]
Flags = npt.NDArray[np.bool_]

_MASKED, _RANDOM = 0.8, 0.1
_LAST = np.iinfo(np.uint64).max


class _MaskingIds(NamedTuple):
    size: int
    mask_id: int
    word_marks: tuple[Flags, ...]


@attrs.frozen
class MaskedLM(rc.Objective):
    """BERT's masking: hide some tokens of each row, and predict them.

    `rate` of a row's length is chosen, rounded and at least one. Of those, 80% become the mask
    token, 10% a random token, and 10% stay. With `whole_words`, words are chosen whole.

    A batch has the row in `text`, the model's input in `text_input`, and the chosen places in
    `text_mask`.
    """

    rate: float = 0.15
    whole_words: bool = False
    _vocabulary: _MaskingIds = attrs.field(default=None, kw_only=True, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if not 0 < self.rate <= 1:
            raise rc.ConfigError(f"The option rate must be above 0 and at most 1, not {self.rate}.")

    def bind(self, encoder: rc.Encoder, longest: int) -> Self:
        if encoder.mask_id is None:
            raise rc.ConfigError(
                "masked_lm needs a mask token, and the encoder has none. Use a tokenizer such as "
                'BERT\'s, or learn a vocabulary with the option `reserved` set to ["<mask>"].'
            )
        marks = encoder.word_marks() if self.whole_words else ()
        return attrs.evolve(
            self, vocabulary=_MaskingIds(encoder.vocab_size, encoder.mask_id, marks)
        )

    def apply(self, ids: Ints, mask: Flags, lengths: Ints, noise: rc.Noise) -> dict[str, Any]:
        keys = noise.bits(ids.shape[1])
        budgets = self._budgets(lengths, mask.sum(1))
        if self.whole_words:
            chosen = _whole_words(keys, self._word_starts(ids, mask), mask, budgets)
        else:
            keys[~mask] = _LAST
            highest = np.sort(keys, axis=1)[np.arange(len(keys)), budgets - 1]
            chosen = (keys <= highest[:, None]) & mask
        rows, places = np.nonzero(chosen)
        draws = noise.at(rows, places, draw=1)
        # Within its tenth, a draw is still uniform, so it also picks the random token.
        randoms = ((draws - _MASKED) * (self._vocabulary.size / _RANDOM)).astype(np.int64)
        others = np.where(randoms < self._vocabulary.size, randoms, ids[rows, places])
        inputs = ids.copy()
        inputs[rows, places] = np.where(draws < _MASKED, self._vocabulary.mask_id, others)
        return {"text": ids, "text_input": inputs, "text_mask": chosen}

    def scored(self, lengths: Ints, tokens: Ints) -> dict[str, Ints] | None:
        return None if self.whole_words else {"text": self._budgets(lengths, tokens)}

    def _budgets(self, lengths: Ints, tokens: Ints) -> Ints:
        budgets: Ints = np.rint(lengths * self.rate).astype(np.int64).clip(min=1)
        return np.minimum(budgets, tokens)

    def _word_starts(self, ids: Ints, mask: Flags) -> Flags:
        joins_previous, joins_next = self._vocabulary.word_marks
        starts = mask.copy()
        starts[:, 1:] &= ~(mask[:, :-1] & (joins_previous[ids[:, 1:]] | joins_next[ids[:, :-1]]))
        return starts


def _whole_words(keys: Ints, starts: Flags, mask: Flags, budgets: Ints) -> Flags:
    """Take words in the order of their keys, passing over any that would exceed the budget."""
    words = np.cumsum(starts.ravel())[mask.ravel()] - 1
    sizes = np.zeros(starts.shape, np.int64)
    sizes[starts] = np.bincount(words)
    order = np.argsort(keys, axis=1)
    sizes = np.take_along_axis(sizes, order, axis=1)
    is_taken, left = np.zeros_like(starts), budgets[:, None]
    # Each round takes words up to the first that does not fit, so few rounds are needed.
    while (sizes := np.where(is_taken | (sizes > left), 0, sizes)).any():
        fits = (np.cumsum(sizes, axis=1) <= left) & (sizes > 0)
        is_taken |= fits
        left = left - (sizes * fits).sum(1, keepdims=True)
    np.put_along_axis(is_taken, order, is_taken.copy(), axis=1)
    chosen = np.zeros_like(mask)
    chosen[mask] = is_taken[starts][words]
    return chosen


@rc.hookimpl
def register_objectives() -> dict[str, type[rc.Objective]]:
    return {"masked_lm": MaskedLM}
