"""Work out from lengths alone how stored text becomes a row: framed, joined and cut.

A row is a slice of a sequence: its parts end to end, each a text with ids before and after it.
The id before the slice is the model's first input, so a sequence opens with the start token.
"""

from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Ints
from registry_core.batching.settings import BatchSettings
from registry_core.batching.table import Table
from registry_core.errors import ConfigError
from registry_core.kinds.frame import Frame

Counts = Any  # An array with a number for each row, or one number for all.


class Form(NamedTuple):
    """The settings that decide what a frame adds to a row. None stands for no frame."""

    bare: bool
    shift: bool


class Part(NamedTuple):
    field: str
    before: tuple[int, ...]
    after: tuple[int, ...]
    types: tuple[int, ...]  # Of each id before, of the text, and of each id after.


class Cut(NamedTuple):
    """The rows are `lengths` ids from `first` in their sequences."""

    skips: list[Counts]  # For each part, the ids at the start of its text that are left out,
    counts: list[Ints]  # and the ids that are taken.
    first: Counts
    lengths: Ints
    context: Counts = 0  # The ids of a joined row that come before its target.


class Framing:
    """The rule for one field of a batch, which is made of the stored `fields`."""

    def __init__(
        self, table: Table, fields: list[str], settings: BatchSettings, form: Form | None
    ) -> None:
        objective, is_whole = settings.objective, table.whole_rows
        is_unframed = is_whole or (objective is not None and not objective.framed)
        self.frame = frame = table.frames.get(fields[0]) if form and not is_unframed else None
        self.is_shifted = is_whole or fields[-1] == list(table.columns)[-1]
        shift = bool(form and form.shift) and self.is_shifted
        # Such a row is all the tokenizer's. Any other is for a causal model, and is cut at its end.
        is_exact = bool(form and frame and (form.bare or frame.after))
        parts = _parts(fields, frame or Frame(), is_exact)

        eos, (*others, last) = table.specials[fields[-1]].eos or 0, parts
        is_bare = is_unframed or bool(form and frame and form.bare)
        self.adds_eos = not is_bare and eos not in last.after
        if self.adds_eos:
            parts = [*others, last._replace(after=(*last.after, eos), types=(*last.types, 0))]
        first, *others = parts
        self.adds_start = not (shift and (is_whole or first.before[:1] == (table.start,)))
        if self.adds_start:
            first = first._replace(before=(table.start, *first.before), types=(0, *first.types))
        self.parts = [first, *others]
        # A prompt's first id is not scored, so it needs no input of ours.
        self._skips_start = bool(shift and frame and others and self.adds_start)
        self.extra = sum(len(p.before) + len(p.after) for p in self.parts) - 1 - self._skips_start
        """How many more ids a row has than its text."""
        has_opener = len(first.before) > self.adds_start or (shift and not self._skips_start)
        self.opener = first.before[-1] if has_opener and first.before else None
        """The id before the text, which the text must not repeat."""

        self.is_exact, self._splits = is_exact, settings.too_long == "split"
        self._keeps_frame = bool(objective or (settings.keep_eos and not is_whole) or is_exact)
        if self._splits:  # A piece gets no EOS, unless the model needs the frame on both sides.
            is_enclosed = bool(frame and frame.before and frame.after)
            self._keeps_frame = bool(objective or is_enclosed or (is_bare and frame))
        self.limit = settings.limit
        if settings.max_length and is_exact and not self.adds_start:
            self.limit = settings.max_length - 1  # The frame counts, even where it is an input.
        if self.limit is not None and self._keeps_frame and self.limit < self.extra + self._splits:
            raise ConfigError(
                f"A limit of {settings.limit} ids is too low for the frame. Raise it."
            )

    def whole(self, texts: list[Ints]) -> Cut:
        """The rows with nothing cut off, from the length of each part's text."""
        return self._cut([0] * len(texts), texts)

    def count_pieces(self, text: Ints) -> Ints:
        assert self.limit
        size, step = (
            (text, self.limit - self.extra)
            if self._keeps_frame
            else (
                text + self.extra,
                self.limit,
            )
        )
        return np.maximum(1, -(-size // step))

    def cut(self, texts: list[Ints], piece: Counts) -> Cut:
        """The rows within the limit: these pieces of them, of which truncation keeps the first."""
        assert self.limit is not None
        if len(texts) > 1:
            return self._cut_pair(texts, self.limit)
        (text,), room = texts, self.limit - self.extra
        if self._keeps_frame:
            count = np.minimum(text - piece * room, room)
            return self._cut([text - count if self._cuts_left else piece * room], [count])
        first, opening = 1 + piece * self.limit, len(self.parts[0].before)
        stop = np.minimum(1 + text + self.extra, first + self.limit)
        skip = np.clip(first - 1 - opening, 0, text)
        count = np.clip(stop - opening, 0, text) - skip
        return Cut([skip], [count], first - skip, np.maximum(stop - first, 1))

    def loses_target(self, whole: Cut) -> Counts:
        """Which joined rows a cut would leave with none of their target."""
        if len(self.parts) == 1 or self.is_exact:
            return False
        return whole.context + self._keeps_frame >= self.limit

    @property
    def _cuts_left(self) -> bool:
        return self.is_exact and not self._splits and bool(self.frame and self.frame.truncates_left)

    def _cut_pair(self, texts: list[Ints], limit: int) -> Cut:
        source, target = texts
        room = limit - self.extra - (self._skips_start & (source == 0))
        if self.frame and self.is_exact:
            counts = list(self.frame.pair_lengths(source, target, room + len(self.frame.pair) - 2))
            skips = [(a - b) * self._cuts_left for a, b in zip(texts, counts, strict=True)]
            return self._cut(skips, counts)
        cut = self._cut(
            [0, 0], [source, np.clip(room - source + (not self._keeps_frame), 0, target)]
        )
        return cut._replace(lengths=np.minimum(cut.lengths, limit))

    def _cut(self, skips: list[Counts], counts: list[Ints]) -> Cut:
        if len(counts) == 1:
            lengths = counts[0] + self.extra
            return Cut(skips, counts, 1, lengths if self.extra > 0 else np.maximum(lengths, 1))
        (source, target), (opening, closing) = counts, self.parts
        first = 1 + (source > 0) if self._skips_start else 1
        context = len(opening.before) + source + len(opening.after) - first
        return Cut(skips, counts, first, context + target + len(closing.after), context)


def _parts(fields: list[str], frame: Frame, is_exact: bool) -> list[Part]:
    """The tokenizer's frame of one text or a pair. A causal model's pair is one text."""
    if len(fields) > 1 and is_exact:
        ids, types = frame.pair, frame.pair_types or (0,) * len(frame.pair)
    else:
        ids, types = frame.single, frame.single_types or (0,) * len(frame.single)
    places = [place for place, number in enumerate(ids) if number is None]
    first, last = places[0], places[-1]
    before, between, after = (
        tuple(n for n in each if n is not None)
        for each in (ids[:first], ids[first:last], ids[last:])
    )
    if len(fields) == 1:
        return [Part(fields[0], before, after, types)]
    opening = Part(fields[0], before, between, types[: max(last, first + 1)])
    return [opening, Part(fields[1], (), after, types[last:])]
