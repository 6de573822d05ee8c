"""Decode many rows at once with array operations: 10 MB are exported in 0.2 s and not 0.7."""

from collections.abc import Collection, Sequence

import numpy as np

import registry_core as rc
from registry_plugins.encoders.subword.definition import END


class Joiner:
    """Spells the rows that hold no escape and none of the ids `unusual`."""

    def __init__(self, entries: Sequence[str], unusual: Collection[int]) -> None:
        stems = [entry.removesuffix(END) for entry in entries]
        # The second half has each entry with a space in front.
        spelt = rc.Texts.of([*stems, *(f" {stem}" for stem in stems)])
        self._spelt = rc.Ragged(spelt.array, spelt.offsets)
        self._is_empty = spelt.lengths[: len(stems)] == 0
        self._ends_token = np.array([entry.endswith(END) for entry in entries])
        self._starts_word = np.array([stem[:1].isalnum() for stem in stems])
        self._is_unusual = np.array(["\\" in stem or END in stem for stem in stems])
        self._is_unusual |= self._is_empty & ~self._ends_token
        self._is_unusual[list(unusual)] = True

    def decode(self, rows: rc.Ragged) -> tuple[list[str], list[int]]:
        """The text of each row, and the numbers of the rows for which that text does not hold."""
        ids = rows.values.astype(np.int64)
        starts_token = np.append(True, self._ends_token.take(ids))
        starts_token[rows.offsets] = True
        firsts = np.flatnonzero(starts_token[:-1] & ~self._is_empty.take(ids))
        is_word = self._starts_word.take(ids.take(firsts))
        follows_word = np.append(False, is_word)
        follows_word[firsts.searchsorted(rows.offsets)] = False
        left_out = rows.rows_where(self._is_unusual.take(ids)).tolist()
        ids[firsts[is_word & follows_word[:-1]]] += len(self._is_empty)
        spelt = self._spelt.take(ids)
        return list(rc.Texts(spelt.values.tobytes(), spelt.offsets[rows.offsets])), left_out
