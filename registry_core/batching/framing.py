"""Work out from lengths alone how stored text becomes a row: framed, joined and cut.

A row is a slice of a sequence: its parts end to end, each a text with ids before and after it.
The id before the slice is the model's first input, so a sequence opens with the start token.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Ints
from registry_core.batching.settings import BatchSettings
from registry_core.batching.table import Flags, Table
from registry_core.errors import ConfigError
from registry_core.kinds.frame import Frame

Counts = Any  # An array with a number for each row, or one number for all.


class Form(NamedTuple):
    """The settings that decide what a frame adds to a row. None stands for no frame."""

    bare: bool
    shift: bool


class FramedText(NamedTuple):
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
    """The rule for one `field` of a batch, which is made of the `stored` ones."""

    def __init__(
        self,
        field: str,
        stored: list[str],
        table: Table,
        settings: BatchSettings,
        form: Form | None,
    ) -> None:
        objective, is_whole = settings.objective, table.whole_rows
        self.field, self.marks_text = field, objective is not None
        is_shifted = is_whole or stored[-1] == list(table.columns)[-1]
        shift = bool(form and form.shift and is_shifted)
        is_unframed = is_whole or bool(objective and not objective.framed)
        self.frame = frame = table.frames[stored[0]] if form and not is_unframed else None
        is_bare = bool(frame and form and form.bare)
        self.is_exact = is_bare or bool(frame and frame.after)
        """Whether it is joined and cut as the tokenizer does it, and not for a causal model."""

        parts = _parts(stored, frame or Frame(), self.is_exact)
        eos, (_, _, after, types) = table.specials[stored[-1]].eos or 0, parts[-1]
        self._adds_eos = not (is_bare or is_unframed or eos in after)
        if self._adds_eos:
            parts[-1] = parts[-1]._replace(after=(*after, eos), types=(*types, 0))
        _, before, _, types = parts[0]
        adds_start = not (shift and (is_whole or before[:1] == (table.start,)))
        if adds_start:
            parts[0] = parts[0]._replace(before=(table.start, *before), types=(0, *types))
        self.parts = parts
        # A prompt's first id is not scored, so it needs no input of ours.
        self._skips_start = bool(shift and frame and len(parts) > 1 and adds_start)
        self.extra = sum(len(each.types) - 1 for each in parts) - 1 - self._skips_start
        """How many more ids a row has than its text."""
        self.opener = before[-1] if before else table.start if shift > self._skips_start else None
        """The id before the text, which the text must not repeat."""

        has_inputs = settings.shift and is_shifted and not objective
        self._adds_input = bool(frame and adds_start and has_inputs)
        is_alone = bool(frame) and not (settings.packs or objective)
        self.keys = {
            f"{field}_input": has_inputs,
            f"{field}_mask": bool(objective) or len(parts) > 1 or field in table.masks,
            f"{field}_types": any(any(part.types) for part in parts),
            f"{field}_zero_types": bool(frame and frame.single_types),  # These need no fetch.
            f"{field}_added": is_alone and (self._adds_eos or self._adds_input),
        }
        """Which of a batch's optional keys the field needs."""

        is_split = settings.too_long == "split"
        if is_split:  # A piece gets no EOS, unless the model needs the frame on both sides.
            self._keeps_frame = bool(objective or is_bare or (before and after))
        else:
            self._keeps_frame = bool(objective or self.is_exact or settings.keep_eos > is_whole)
        self._cuts_left = bool(frame and frame.truncates_left and self.is_exact and not is_split)
        self.hidden = int(bool(settings.max_length) and self.is_exact and not adds_start)
        """1 if the frame opens with an id that is only an input, which `max_length` counts."""
        self.limit = (settings.limit or sys.maxsize) - self.hidden
        if self._keeps_frame and self.limit < self.extra + is_split:
            raise ConfigError(f"max_length or length, {settings.limit}, is too low for the frame.")

    def whole(self, texts: list[Ints]) -> Cut:
        """The rows with nothing cut off, from the length of each part's text."""
        return self._cut([0] * len(texts), texts)

    def count_pieces(self, text: Ints) -> Ints:
        if self._keeps_frame:
            return np.maximum(1, -(-text // (self.limit - self.extra)))
        return np.maximum(1, -(-(text + self.extra) // self.limit))

    def cut(self, texts: list[Ints], piece: Counts) -> Cut:
        """The rows within the limit: these pieces of them, of which truncation keeps the first."""
        if len(texts) > 1:
            return self._cut_pair(texts)
        (text,), room = texts, self.limit - self.extra
        if self._keeps_frame:
            count = np.minimum(text - piece * room, room)
            return self._cut([text - count if self._cuts_left else piece * room], [count])
        first, opening = 1 + piece * self.limit, len(self.parts[0].before)
        stop = np.minimum(1 + text + self.extra, first + self.limit)
        skip = np.clip(first - 1 - opening, 0, text)
        count = np.clip(stop - opening, 0, text) - skip
        return Cut([skip], [count], first - skip, np.maximum(stop - first, 1))

    def loses_target(self, texts: list[Ints]) -> Counts:
        """Which joined rows a cut would leave with none of their target."""
        if len(self.parts) == 1 or self.is_exact:
            return False
        return self.whole(texts).context + self._keeps_frame >= self.limit

    def added(self, cut: Cut, opened: Counts) -> Flags:
        """For each row, whether its first input and its last id are not the tokenizer's."""
        ends = np.zeros((len(cut.lengths), 2), np.bool_)
        if self._adds_input:
            ends[:, 0] = (cut.first == 1) & (opened == 0)
        if self.frame and self._adds_eos:
            size = sum(len(each.types) - 1 for each in self.parts) + sum(cut.counts)
            ends[:, 1] = cut.first + cut.lengths == size
        return ends

    def _cut_pair(self, texts: list[Ints]) -> Cut:
        source, target = texts
        room = self.limit - self.extra - (self._skips_start & (source == 0))
        if self.frame and self.is_exact:
            counts = list(self.frame.pair_lengths(source, target, room + len(self.frame.pair) - 2))
            skips = [(a - b) * self._cuts_left for a, b in zip(texts, counts, strict=True)]
            return self._cut(skips, counts)
        # Without its frame, the row ends in one more id of the target, before the EOS is cut off.
        target = np.clip(room - source + (not self._keeps_frame), 0, target)
        cut = self._cut([0, 0], [source, target])
        return cut._replace(lengths=np.minimum(cut.lengths, self.limit))

    def _cut(self, skips: list[Counts], counts: list[Ints]) -> Cut:
        if len(counts) == 1:
            lengths = counts[0] + self.extra
            return Cut(skips, counts, 1, lengths if self.extra > 0 else np.maximum(lengths, 1))
        (source, target), (opening, closing) = counts, self.parts
        first = 1 + (source > 0) if self._skips_start else 1
        context = len(opening.before) + source + len(opening.after) - first
        return Cut(skips, counts, first, context + target + len(closing.after), context)


def _parts(fields: list[str], frame: Frame, is_exact: bool) -> list[FramedText]:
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
        return [FramedText(fields[0], before, after, types)]
    opening = FramedText(fields[0], before, between, types[: max(last, first + 1)])
    return [opening, FramedText(fields[1], (), after, types[last:])]
