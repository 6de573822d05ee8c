"""Tracks: arrays with a place for each id of a field, made from spans of its characters."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from registry_core.arrays import Ints, Ragged
from registry_core.errors import PluginError, quote
from registry_core.rows.values import Label

TrackType = Literal["bool", "int", "label"]

_WORDS: dict[type, TrackType] = {bool: "bool", int: "int", Label: "label"}
FILLS: dict[TrackType, int] = {"bool": 0, "int": 0, "label": -100}
TRACK_DTYPES: dict[TrackType, str] = {"bool": "uint8", "int": "int32", "label": "int32"}


@attrs.frozen
class Track:
    """Declares an array with a place for each id of `field`, as a value of `Problem.tracks`.

    The block's column of the track's name lists each row's spans of characters. For `bool` they
    are `(start, end)`, and every token that they touch is 1. For `int` they are
    `(start, end, number)`. Other tokens are 0, and EOS goes with the text's last character. For
    `rc.Label` they are `(start, end, name)`: the first token has the class, and the rest -100.

    A `bool` track named `FIELD_mask` is that field's loss mask.
    """

    field: str
    """The field whose ids it lies beside."""
    type: Any = attrs.field(default=bool)
    """`bool`, `int` or `rc.Label`."""

    @type.validator
    def _check_type(self, _: object, given: object) -> None:
        if given not in list(_WORDS):
            raise PluginError(f"A track's type must be bool, int or rc.Label, not {quote(given)}.")

    @property
    def word(self) -> TrackType:
        """Its type as the manifest spells it."""
        return _WORDS[self.type]

    def from_spans(
        self, spans: Sequence[Sequence[Sequence[int]]], starts: Ragged, ends: Ragged
    ) -> Ragged:
        """The track of rows whose tokens run from the characters `starts` to `ends`.

        A label's spans hold the numbers of its classes. Of two spans on one token, the first wins.
        """
        width = 2 if self.type is bool else 3
        flat = np.array([span for row in spans for span in row], np.int64).reshape(-1, width)
        rows = np.repeat(np.arange(len(spans)), [len(row) for row in spans])
        # Rows are laid end to end on one line of characters, so that one search serves them all.
        step = 1 + max(int(ends.values.max(initial=0)), int(flat[:, :2].max(initial=0)))
        shifts = np.repeat(np.arange(len(starts)) * step, starts.lengths)
        token_starts = np.maximum.accumulate(starts.values + shifts)
        token_ends = np.maximum.accumulate(ends.values + shifts)
        firsts = token_ends.searchsorted(flat[:, 0] + rows * step, "right")
        counts = np.maximum(token_starts.searchsorted(flat[:, 1] + rows * step) - firsts, 0)
        counts = np.minimum(counts, 1) if self.type is Label else counts
        counts[flat[:, 0] == flat[:, 1]] = 0
        places = Ragged.gather(np.arange(len(shifts)), firsts, counts).values
        track = np.full(len(shifts), FILLS[self.word], TRACK_DTYPES[self.word])
        track[places[::-1]] = 1 if self.type is bool else np.repeat(flat[:, 2], counts)[::-1]
        return Ragged(track, starts.offsets)


class Encoded(NamedTuple):
    """What `Problem.encode` returns: whole rows, which are stored as they are."""

    columns: Mapping[str, Ragged]
    """The ids of each field, and each track with the lengths of its field."""
    rows: Ints | None = None
    """The block's row that each comes from, in rising order. None means one for each."""
    markup: int = 0
    """How many examples spell a special token as plain text, which `prepare` may refuse."""
