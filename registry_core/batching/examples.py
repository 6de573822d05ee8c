"""A split whose units are examples: measure them, and select their ids as rows."""

import functools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.fetching import Selection, end_to_end, narrowed, repeated, surrounded
from registry_core.batching.framing import Counts, Cut, Form, Framing
from registry_core.batching.masks import ScoredTokens
from registry_core.batching.settings import BatchSettings
from registry_core.batching.table import Flags, Located, Table
from registry_core.errors import ConfigError, quote

log = logging.getLogger(__name__)

_UNITS_AT_ONCE = 2**18
_JOINS_TRIED = 64


class Sizes(NamedTuple):
    widths: Ints  # The length of each unit's longest field. Over the limit, the unit is skipped.
    scored: Sequence[Ints]  # For each field, the tokens of each unit that are scored.

    @classmethod
    def concatenate(cls, pieces: Sequence["Sizes"]) -> "Sizes":
        scored = zip(*(piece.scored for piece in pieces), strict=True)
        widths = np.concatenate([piece.widths for piece in pieces])
        return cls(widths, [np.concatenate(field) for field in scored])

    def take(self, units: Ints | Flags | slice) -> "Sizes":
        return Sizes(self.widths[units], [field[units] for field in self.scored])


class Volume(NamedTuple):
    """What one pass over a source serves."""

    units: int
    ids: int  # Roughly, in the widest field.
    predicted: int
    lost: float = 0  # The share of the tokens that are cut off or skipped.


class _Text(NamedTuple):
    """The text of one stored field in some examples, without the ids that a frame supplies."""

    starts: Counts  # In the stream, where there is a mask to count.
    lengths: Ints
    opened: Counts  # 1 where it is stored with the frame's opening id.


class Examples:
    """A unit is an example or, with `too_long="split"`, a piece of one."""

    def __init__(self, table: Table, settings: BatchSettings, form: Form | None, title: str):
        self.table, self._settings, self._title = table, settings, title
        stored = list(table.columns)
        groups = {"text": stored} if settings.join else {field: [field] for field in stored}
        self.framings = {key: Framing(table, own, settings, form) for key, own in groups.items()}
        self.fields = tuple(groups)
        if settings.join:
            _require_joinable(table, title, self.framings["text"])
        self._masks = {f: ScoredTokens(mask.column) for f, mask in table.masks.items()}
        # A text may be stored with the very id that goes before or after it, which it gets once.
        self._opened, self._closed = {}, {}
        for each in self.framings.values() if form else ():
            first = each.parts[0].field
            if (opened := table.texts_with(first, each.opener, at_end=False)) is not None:
                self._opened[first] = opened
            for field, _, after, _ in each.parts:
                if (closed := table.texts_with(field, next(iter(after), None), True)) is not None:
                    self._closed[field] = closed
        combine, columns = sum if settings.join else max, table.columns.values()
        self._ids = combine(column.num_tokens for column in columns)
        self.longest = combine(column.longest for column in columns)
        """No row has more ids."""
        self.longest += max(0, *(each.extra - 1 for each in self.framings.values()))
        self._sizes: Sizes | None = None
        self._first_pieces: Ints | None = None
        self.num_too_long = 0
        limits = [each.limit for each in self.framings.values() if each.limit is not None]
        self._may_be_too_long = self.longest > min(limits, default=self.longest)
        if self._may_be_too_long:
            self._count_too_long()

    def __len__(self) -> int:
        return self.table.num_rows if self._first_pieces is None else int(self._first_pieces[-1])

    def examples_of(self, units: Ints) -> tuple[Ints, Counts]:
        """Each unit's example, and which piece of it the unit is."""
        if self._first_pieces is None:
            return units, 0
        examples = self._first_pieces.searchsorted(units, "right") - 1
        return examples, units - self._first_pieces[examples]

    def measure(self, units: Ints) -> Sizes:
        if self._sizes is not None:
            return self._sizes.take(units)
        examples, pieces = self.examples_of(units)
        return self._measure(self._locate(examples)[1], pieces)

    def measure_all(self) -> Sizes:
        """The sizes of all the units, which it then keeps."""
        if self._sizes is None:
            self._sizes = Sizes.concatenate(
                [
                    Sizes(narrowed(each.widths), [*map(narrowed, each.scored)])
                    for each in self._scan()
                ]
            )
        return self._sizes

    @functools.cached_property
    def volume(self) -> Volume:
        """It reads nothing if the totals of the stored ids say enough."""
        if not (self._may_be_too_long or self._masks or self._opened or self._closed):
            *_, framing = self.framings.values()
            *_, column = self.table.columns.values()
            closing = len(framing.parts[-1].after) if self._settings.join else framing.extra
            added = (0 if self._settings.objective else closing) - (not self.table.whole_rows)
            return Volume(len(self), self._ids, column.num_tokens + added * len(self))
        totals = np.zeros(2 + len(self.fields), np.int64)
        for widths, scored in self._scan():
            kept = widths <= (self._settings.limit or self.longest)
            totals += kept.sum(), *(each.sum(where=kept) for each in (widths, *scored))
        units, ids, *tokens = totals.tolist()
        lost = max(0, 1 - sum(tokens) / max(1, self._all_tokens)) if self.num_too_long else 0
        return Volume(units, ids, tokens[-1], lost)

    def report_too_long(self) -> None:
        """Refuse examples that are over the limit, or say what becomes of them."""
        settings, choice = self._settings, self._settings.too_long
        if not self.num_too_long or choice == "split":
            return
        bound = settings.layout.limit
        name = bound[0] if bound and not settings.max_length else "max_length"
        found = (
            f"{self.num_too_long:,} of the {len(self):,} examples of {self._title} have more "
            f"than {name}={settings.limit:,} ids (the longest has {self.longest:,})"
        )
        if choice == "error":
            raise ConfigError(
                f'{found}. Raise {name}, or set too_long="skip", "truncate" or "split".'
            )
        if not (self.volume.units and self.volume.predicted):
            cause = "skipping them" if choice == "skip" else "cutting them to their prompts"
            raise ConfigError(f"{found}, so {cause} leaves none to score. Raise {name}.")
        outcome = "skipped" if choice == "skip" else "truncated"
        if choice == "truncate" and (skipped := len(self) - self.volume.units):
            outcome += f", but {skipped:,} whose source leaves no room for the target are skipped"
        lost = f"{self.volume.lost:.1%}"
        log.warning("%s: they are %s, which loses %s of the tokens.", found, outcome, lost)

    def select(
        self, units: Ints, keys: Mapping[str, Iterable[str]]
    ) -> tuple[dict[str, Selection], dict[str, Any]]:
        """The rows of each field's `keys`, and for each field which of their ends are ours."""
        examples, pieces = self.examples_of(units)
        (located, texts), selections, added = self._locate(examples), {}, {}
        for field, framing in self.framings.items():
            own = [texts[part.field] for part in framing.parts]
            cut = self._cut(framing, own, pieces)
            skips = [skip + text.opened for skip, text in zip(cut.skips, own, strict=True)]
            for key in keys[field]:
                sequences = self._sequences(field, key, located, cut._replace(skips=skips))
                starts = sequences.starts + cut.first
                selections[key] = sequences._replace(starts=starts, lengths=cut.lengths)
            added[field] = ends = np.zeros((len(units), 2), np.bool_)
            if framing.frame and framing.adds_start and self._settings.shift and framing.is_shifted:
                ends[:, 0] = (cut.first == 1) & (own[0].opened == 0)
            if framing.frame and framing.adds_eos:
                size = sum(len(p.before) + len(p.after) for p in framing.parts) + sum(cut.counts)
                ends[:, 1] = cut.first + cut.lengths == size
        return selections, added

    def _sequences(
        self, field: str, key: str, located: Mapping[str, Located], cut: Cut
    ) -> Selection:
        """Each row's whole sequence: of ids, of a track, of types or of the places to score."""
        parts, table = self.framings[field].parts, self.table
        if key == field:
            eos = (table.specials[parts[-1].field].eos or 0,)  # For a row that would be empty.
            selections = [
                surrounded(
                    table.columns[part.field],
                    located[part.field],
                    skip,
                    count,
                    part.before,
                    part.after or (eos if part is parts[-1] else ()),
                )
                for part, skip, count in zip(parts, cut.skips, cut.counts, strict=True)
            ]
            return functools.reduce(end_to_end, selections)
        if track := table.tracks.get(key):
            (part,), (skip,), (count,), fill = parts, cut.skips, cut.counts, (track.fill,)
            after: tuple[int | None, ...] = fill * max(1, len(part.after))
            if part.after and not track.fill:  # Unlike a label, it is stored for EOS too.
                after = (None, *after[1:])
            before = fill * len(part.before)
            return surrounded(track.column, located[field], skip, count, before, after)
        runs: list[tuple[int, Counts]] = []
        for part, count in zip(parts, cut.counts, strict=True):
            before, after = [1] * len(part.before), [1] * len(part.after)
            if key == f"{field}_types":
                values = list(part.types)
            elif self._settings.objective:  # Only text is marked.
                values = [0] * len(before) + [1] + [0] * len(after)
            else:
                values = [part is parts[-1]] * len(part.types)
            runs += zip(values, [*before, count, *after], strict=True)
        of_an_empty_row = 0 if self._settings.objective else runs[-1][0]
        return repeated([*runs, (of_an_empty_row, 1)], len(cut.lengths))

    def _locate(self, examples: Ints) -> tuple[dict[str, Located], dict[str, _Text]]:
        located, texts = {}, {}
        for field, column in self.table.columns.items():
            located[field] = rows = column.locate(examples)
            starts = column.starts_of(rows) if field in self._masks else 0
            texts[field] = self._text(field, examples, starts, rows.lengths)
        return located, texts

    def _text(self, field: str, examples: Ints | slice, starts: Counts, stored: Ints) -> _Text:
        lengths = stored if self.table.whole_rows else stored - 1
        if field in self._closed:
            lengths = lengths - self._closed[field][examples]
        if field not in self._opened:
            return _Text(starts, lengths, 0)
        opened = self._opened[field][examples] & (lengths > 0)
        return _Text(starts + opened, lengths - opened, opened)

    def _cut(self, framing: Framing, texts: list[_Text], pieces: Counts) -> Cut:
        lengths = [text.lengths for text in texts]
        return framing.cut(lengths, pieces) if self.num_too_long else framing.whole(lengths)

    def _measure(self, texts: Mapping[str, _Text], pieces: Counts) -> Sizes:
        widths, scored = [], []
        for framing in self.framings.values():
            own = [texts[part.field] for part in framing.parts]
            cut = self._cut(framing, own, pieces)
            widths.append(cut.lengths)
            scored.append(self._scored(framing, own, cut))
            if self.num_too_long and self._settings.too_long != "split":
                whole = framing.whole([text.lengths for text in own])
                is_lost = self._settings.too_long != "truncate" or framing.loses_target(whole)
                over = np.maximum(whole.lengths, (self._settings.limit or 0) + 1)
                widths.append(over * (is_lost & (whole.lengths > (framing.limit or 0))))
        return Sizes(functools.reduce(np.maximum, widths), scored)

    def _scored(self, framing: Framing, texts: list[_Text], cut: Cut) -> Ints:
        part = framing.parts[0]
        if self._settings.objective:
            return functools.reduce(np.add, cut.counts)
        if part.field not in self._masks:
            return np.maximum(cut.lengths - cut.context, 0) if len(texts) > 1 else cut.lengths
        start, first = texts[0].starts + cut.skips[0], cut.first - len(part.before)
        stop = np.minimum(first + cut.lengths, cut.counts[0] + bool(part.after))
        return self._masks[part.field].between(start + np.maximum(first, 0), start + stop)

    def _shards(self) -> Iterator[dict[str, _Text]]:
        columns, done = self.table.columns, 0
        tokens = dict.fromkeys(columns, 0)
        for shard in zip(*(column.lengths() for column in columns.values()), strict=True):
            examples, texts = slice(done, done := done + len(shard[0])), {}
            for field, stored in zip(columns, shard, strict=True):
                starts: Counts = 0
                if field in self._masks:
                    offsets = tokens[field] + offsets_of(stored)
                    starts, tokens[field] = offsets[:-1], int(offsets[-1])
                texts[field] = self._text(field, examples, starts, stored)
            yield texts

    def _scan(self) -> Iterator[Sizes]:
        """The sizes of all the units, some at a time."""
        if self._sizes is None and self._first_pieces is None:
            yield from (self._measure(texts, 0) for texts in self._shards())
        else:
            for first in range(0, len(self), _UNITS_AT_ONCE):
                yield self.measure(np.arange(first, min(first + _UNITS_AT_ONCE, len(self))))

    def _count_too_long(self) -> None:
        pieces, self.longest, self._all_tokens = [], 0, 0
        for texts in self._shards():
            is_over: Counts = False
            for framing in self.framings.values():
                own = [texts[part.field] for part in framing.parts]
                whole = framing.whole([text.lengths for text in own])
                is_over |= whole.lengths > (framing.limit or 0)
                hidden = (self._settings.limit or 0) - (framing.limit or 0)
                self.longest = max(self.longest, int(whole.lengths.max()) + hidden)
                self._all_tokens += int(self._scored(framing, own, whole).sum())
                if self._settings.too_long == "split":
                    pieces.append(framing.count_pieces(own[0].lengths))
            self.num_too_long += int(np.count_nonzero(is_over))
        if pieces and self.num_too_long:
            self._first_pieces = offsets_of(np.concatenate(pieces))


def _require_joinable(table: Table, title: str, framing: Framing) -> None:
    if len(set(table.vocabularies.values())) > 1:
        raise ConfigError(
            f"join puts the fields of {title} in one row, and their vocabularies differ. "
            "Prepare them with one encoder."
        )
    if table.tracks or table.whole_rows:
        raise ConfigError(f"join does not apply to {title}, whose fields are whole rows or tagged.")
    if not framing.frame or framing.is_exact:
        return
    # Some tokenizers open every text with a space, which then stands in the middle of the row.
    encoder = table.encoder(framing.parts[0].field)
    for row in range(0, table.num_rows, table.num_rows // _JOINS_TRIED + 1):
        source, target = (column.row(row)[:-1].tolist() for column in table.columns.values())
        apart, joined = (
            encoder.decode(source) + encoder.decode(target),
            encoder.decode(source + target),
        )
        if joined != apart:
            raise ConfigError(
                f"join would change the text of {title}: with this tokenizer, {quote(apart)} "
                f"becomes {quote(joined)}. Use the problem `chat`, which encodes a prompt and "
                "its completion as one text."
            )
