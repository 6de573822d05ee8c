"""Work out from lengths alone how stored text becomes a row: framed, joined and cut.

A row is a slice of a sequence: its parts end to end, each a text with ids before and after it.
The id before the slice is the model's first input, so a sequence opens with the start token.
"""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Flags, Ints
from registry_core.batching.settings import BatchSettings
from registry_core.errors import ConfigError
from registry_core.kinds.frame import Frame
from registry_core.store.table import Table

PerRow = Any  # An array with a number for each row, or one number for all.


class Form(NamedTuple):
    """The settings that decide what a frame adds to a row. None stands for no frame."""

    bare: bool
    shift: bool


class PartFrame(NamedTuple):
    """The ids round the text of one stored field."""

    field: str
    before: tuple[int, ...]
    after: tuple[int, ...]
    types: tuple[int, ...]  # Of each id before, of the text, and of each id after.


class Text(NamedTuple):
    """Where some examples lie in a field's stream, without the ids that a frame supplies."""

    starts: Ints
    lengths: Ints
    opened: PerRow = 0  # 1 where it is stored with the frame's opening id.

    def kept(self, skip: PerRow, lengths: Ints) -> "Text":
        return Text(self.starts + skip, lengths, self.opened)


class Rows(NamedTuple):
    """Each is `lengths` ids from `first` in the sequence of these `texts`, one for each part."""

    texts: list[Text]
    first: PerRow
    lengths: Ints
    context: PerRow = 0  # The ids of a joined row that come before its target.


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
        objective, is_whole, is_pair = settings.objective, table.whole_rows, len(stored) > 1
        is_predicted = is_whole or stored[-1] == table.last_field
        is_shifted = bool(form and form.shift and is_predicted)
        is_unframed = is_whole or bool(objective and not objective.framed)
        frame = table.frames[stored[0]] if form and not is_unframed else None
        is_bare = bool(frame and form and form.bare)
        self.field, self.frame, self.has_objective = field, frame, bool(objective)
        self.is_exact = is_bare or bool(frame and frame.after)
        """Whether it is joined and cut as the tokenizer does it, and not for a causal model."""

        self.parts = parts = _parts(stored, frame or Frame(), self.is_exact)
        before, after, eos = parts[0].before, parts[-1].after, table.specials[stored[-1]].eos or 0
        self._adds_eos = not (is_bare or is_unframed or eos in after)
        if self._adds_eos:
            parts[-1] = parts[-1]._replace(after=(*after, eos), types=(*parts[-1].types, 0))
        adds_start = not (is_shifted and (is_whole or before[:1] == (table.start,)))
        if adds_start:
            parts[0] = parts[0]._replace(before=(table.start, *before), types=(0, *parts[0].types))
        # A prompt's first id is not scored, so it needs no input of ours.
        self._skips_start = bool(is_shifted and frame and is_pair and adds_start)
        self.extra = sum(len(p.before) + len(p.after) for p in parts) - 1 - self._skips_start
        """How many more ids a row has than its text."""
        self.opener = table.start if is_shifted and not self._skips_start else None
        """The id before the text, which the text must not repeat."""
        if before:
            self.opener = before[-1]

        has_inputs = settings.shift and is_predicted and not objective
        self._adds_input = adds_start and has_inputs
        is_alone = frame and not (settings.packs or objective)
        endings = {
            "input": has_inputs,
            "mask": objective or is_pair or field in table.masks,
            "types": any(any(part.types) for part in parts),
            "zero_types": frame and frame.single_types,  # Not fetching them saves an eighth.
            "added": is_alone and (self._adds_eos or self._adds_input),
        }
        self.keys = {f"{field}_{ending}" for ending, is_needed in endings.items() if is_needed}
        """Those of a batch's optional keys that the field needs."""

        is_split = settings.too_long == "split"
        if is_split:  # A piece gets no EOS, unless the model needs the frame on both sides.
            self._keeps_frame = bool(objective or is_bare or (before and after))
        else:
            keeps_eos = settings.keep_eos and not is_whole
            self._keeps_frame = bool(objective or self.is_exact or keeps_eos)
        self._cuts_left = bool(frame and frame.truncates_left and self.is_exact and not is_split)
        self.hidden = int(bool(settings.max_length) and self.is_exact and not adds_start)
        """1 if the frame opens with an id that is only an input, which `max_length` counts."""
        self.limit = (settings.limit or sys.maxsize) - self.hidden
        self._room = self.limit - self.extra  # For the text of a row that keeps its frame.
        if self._keeps_frame and self._room < (1 if is_split else 0):
            raise ConfigError(f"max_length or length, {settings.limit}, is too low for the frame.")

    def whole(self, texts: Mapping[str, Text]) -> Rows:
        """The rows with nothing cut off, from the text of each stored field."""
        return self._framed([texts[part.field] for part in self.parts])

    def count_pieces(self, text: Text) -> Ints:
        if self._keeps_frame:
            return np.maximum(1, -(-text.lengths // self._room))
        return np.maximum(1, -(-(text.lengths + self.extra) // self.limit))

    def cut(self, whole: Rows, piece: PerRow) -> Rows:
        """The rows within the limit: these pieces of them, of which truncation keeps the first."""
        if len(self.parts) > 1:
            return self._cut_pair(*whole.texts)
        (text,), room = whole.texts, self._room
        if self._keeps_frame:
            count = np.minimum(text.lengths - piece * room, room)
            skip = text.lengths - count if self._cuts_left else piece * room
            return self._framed([text.kept(skip, count)])
        first, opening = 1 + piece * self.limit, len(self.parts[0].before)
        stop = np.minimum(1 + text.lengths + self.extra, first + self.limit)
        skip = np.clip(first - 1 - opening, 0, text.lengths)
        count = np.clip(stop - opening, 0, text.lengths) - skip
        return Rows([text.kept(skip, count)], first - skip, np.maximum(stop - first, 1))

    def loses_target(self, whole: Rows) -> PerRow:
        """Which joined rows a cut would leave with none of their target."""
        if len(self.parts) == 1 or self.is_exact:
            return False
        return whole.context >= (self.limit - 1 if self._keeps_frame else self.limit)

    def added(self, rows: Rows) -> Flags:
        """For each row, whether its first input and its last id are not the tokenizer's."""
        ends = np.zeros((len(rows.lengths), 2), np.bool_)
        if self.frame and self._adds_input:
            ends[:, 0] = (rows.first == 1) & (rows.texts[0].opened == 0)
        if self.frame and self._adds_eos:
            uncut = self._framed(rows.texts)
            ends[:, 1] = rows.first + rows.lengths == uncut.first + uncut.lengths
        return ends

    def _cut_pair(self, source: Text, target: Text) -> Rows:
        room = self._room - (self._skips_start & (source.lengths == 0))
        if self.frame and self.is_exact:
            limit = room + len(self.frame.pair) - 2
            counts = self.frame.pair_lengths(source.lengths, target.lengths, limit)
            kept = [
                text.kept(text.lengths - count if self._cuts_left else 0, count)
                for text, count in zip((source, target), counts, strict=True)
            ]
            return self._framed(kept)
        if not self._keeps_frame:  # One more id of the target takes the place of the EOS.
            room = room + 1
        count = np.clip(room - source.lengths, 0, target.lengths)
        rows = self._framed([source, target.kept(0, count)])
        return rows._replace(lengths=np.minimum(rows.lengths, self.limit))

    def _framed(self, texts: list[Text]) -> Rows:
        if len(texts) == 1:
            lengths = texts[0].lengths + self.extra
            return Rows(texts, 1, lengths if self.extra > 0 else np.maximum(lengths, 1))
        (source, target), (opening, closing) = texts, self.parts
        first = 1 + (source.lengths > 0) if self._skips_start else 1
        context = len(opening.before) + source.lengths + len(opening.after) - first
        return Rows(texts, first, context + target.lengths + len(closing.after), context)


def _parts(fields: list[str], frame: Frame, is_exact: bool) -> list[PartFrame]:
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
        return [PartFrame(fields[0], before, after, types)]
    opening = PartFrame(fields[0], before, between, types[: max(last, first + 1)])
    return [opening, PartFrame(fields[1], (), after, types[last:])]
