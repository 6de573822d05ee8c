"""What a tokenizer puts round a text or a pair, such as `[CLS] a [SEP] b [SEP]`."""

import attrs
import numpy as np

from registry_core.arrays import Ints


@attrs.frozen
class Frame:
    """The ids that a tokenizer adds to a text or a pair. None marks the place of a text.

    BERT's is `Frame((101, None, 102), (101, None, 102, None, 102), (0, 0, 0), (0, 0, 0, 1, 1))`.
    The default, which adds nothing, is GPT-2's.
    """

    single: tuple[int | None, ...] = (None,)
    """The ids before and after one text."""
    pair: tuple[int | None, ...] = (None, None)
    """The ids before, between and after two texts."""
    single_types: tuple[int, ...] = ()
    """The token type of each item of `single`. Empty if the model takes none."""
    pair_types: tuple[int, ...] = ()
    """The token type of each item of `pair`. Empty if the model takes none."""
    truncates_left: bool = False
    """Whether a text that is too long loses its start and not its end."""

    def __attrs_post_init__(self) -> None:
        if (self.single.count(None), self.pair.count(None)) != (1, 2):
            raise ValueError("A frame needs None once in `single` and twice in `pair`.")
        types = len(self.single_types), len(self.pair_types)
        if types not in ((0, 0), (len(self.single), len(self.pair))):
            raise ValueError("A frame needs a token type for each of its items, or for none.")

    @property
    def before(self) -> tuple[int, ...]:
        """The ids that open one text."""
        return tuple(n for n in self.single[: self.single.index(None)] if n is not None)

    @property
    def after(self) -> tuple[int, ...]:
        """The ids that close one text."""
        return tuple(n for n in self.single[self.single.index(None) :] if n is not None)

    def pair_lengths(self, first: Ints, second: Ints, max_length: int) -> tuple[Ints, Ints]:
        """How many ids each text keeps when a framed pair is cut to `max_length`, longest first."""
        room = max_length - (len(self.pair) - 2)
        shorter = np.minimum(np.minimum(first, second), room // 2)
        longer = np.minimum(np.maximum(first, second), room - shorter)
        is_first_longer = first > second
        kept_first = np.where(is_first_longer, longer, shorter)
        return kept_first, np.where(is_first_longer, shorter, longer)
