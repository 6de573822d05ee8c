"""A split whose units are examples: measure them, and read them as rows."""

import functools
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from registry_core.arrays import Ints, offsets_of
from registry_core.batching.fetching import Arrays, Fetched, narrowed
from registry_core.batching.framing import Counts, Cut, Form, Framing
from registry_core.batching.masks import ScoredTokens
from registry_core.batching.sequences import fetch_rows
from registry_core.batching.settings import BatchSettings
from registry_core.batching.table import Flags, Located, Table
from registry_core.errors import ConfigError, quote

log = logging.getLogger(__name__)

_JOINS_TRIED = 16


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
    lost: float = 0.0  # The share of the tokens that are cut off or skipped.


class _StoredText(NamedTuple):
    """The text of one stored field in some examples, without the ids that a frame supplies."""

    starts: Counts  # In the stream, where there is a mask to count.
    lengths: Ints
    opened: Counts  # 1 where it is stored with the frame's opening id.

    def take(self, rows: Ints) -> "_StoredText":
        return _StoredText(*(_at(each, rows) for each in self))


class Examples:
    """A unit is an example or, with `too_long="split"`, a piece of one."""

    def __init__(
        self, table: Table, settings: BatchSettings, form: Form | None, title: str, mixed: bool
    ) -> None:
        self.table: Table = table
        self._settings, self._title = settings, title
        stored = list(table.columns)
        groups = {"text": stored} if settings.join else {field: [field] for field in stored}
        self.framings = {f: Framing(f, own, table, settings, form) for f, own in groups.items()}
        self.fields, framings = tuple(groups), list(self.framings.values())
        self.width = settings.layout.row_length
        self.keys = {key: needed for each in framings for key, needed in each.keys.items()}
        if settings.join:
            _require_joinable(table, title, framings[0])
        self._masks = {field: ScoredTokens(mask.column) for field, mask in table.masks.items()}
        # A text may be stored with the very id that goes before or after it, which it gets once.
        openers = {each.parts[0].field: each.opener for each in framings if form}
        closers = {p.field: p.after[0] for each in framings for p in each.parts if form and p.after}
        self._opened, self._closed = table.texts_with(openers, 0), table.texts_with(closers, -1)

        self._sizes: Sizes | None = None
        self._first_pieces: Ints | None = None
        self.num_too_long = 0
        combine, columns = sum if settings.join else max, list(table.columns.values())
        self.longest = combine(column.longest for column in columns)
        """No row has more ids."""
        self.longest += max(0, *(each.extra - 1 for each in framings))
        may_be_too_long = self.longest > min(each.limit for each in framings)
        if may_be_too_long or self._masks or self._opened or self._closed:
            self.volume = self._survey(keep_sizes=not mixed)
        else:  # The totals of the stored ids say enough.
            added = len(framings[0].parts[-1].after) if settings.join else framings[-1].extra
            added = (0 if settings.objective else added) - (not table.whole_rows)
            ids = combine(column.num_tokens for column in columns)
            self.volume = Volume(len(self), ids, columns[-1].num_tokens + added * len(self))

    def __len__(self) -> int:
        return self.table.num_rows if self._first_pieces is None else int(self._first_pieces[-1])

    def measure(self, units: Ints) -> Sizes:
        if self._sizes is not None:
            return self._sizes.take(units)
        examples, pieces = self._examples_of(units)
        texts = self._locate(examples)[1]
        return self._limited(*self._whole(texts), texts, pieces)

    def measure_all(self) -> Sizes:
        """The sizes of all the units, which it then keeps."""
        if self._sizes is None:
            self._survey(keep_sizes=True)
        assert self._sizes
        return self._sizes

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
            opening = "source" if settings.join else "prompt"
            outcome += f", but {skipped:,} whose {opening} leaves no room for the rest are skipped"
        lost = f"{self.volume.lost:.1%}"
        log.warning("%s: they are %s, which loses %s of the tokens.", found, outcome, lost)

    def read(self, units: Ints, wanted: Collection[str]) -> tuple[dict[str, Fetched], Arrays]:
        examples, pieces = self._examples_of(units)
        located, texts = self._locate(examples)
        fetched: dict[str, Fetched] = {}
        described: Arrays = {"index": examples.astype(np.int64)}
        for name, read in self.table.values.items():
            values = read(examples)
            described[name] = np.array(values, object) if isinstance(values, list) else values
        for field, framing in self.framings.items():
            own = [texts[part.field] for part in framing.parts]
            lengths = [text.lengths for text in own]
            cut = framing.cut(lengths, pieces) if self.num_too_long else framing.whole(lengths)
            skips = [skip + text.opened for skip, text in zip(cut.skips, own, strict=True)]
            cut = cut._replace(skips=skips)
            fetched[field] = fetch_rows(self.table, framing, wanted, located, cut)
            if f"{field}_added" in wanted:
                described[f"{field}_added"] = framing.added(cut, own[0].opened)
        return fetched, described

    def examples_in(self, batch: Mapping[str, Any], row: int) -> list[int]:
        return [index for index in np.atleast_1d(batch["index"][row]).tolist() if index >= 0]

    def fits_plan_of(self, planned: "Examples") -> bool:
        """Whether these rows can take the places that were planned for rows of another form."""
        settings = self._settings
        if settings.too_long == "split":
            return not (self.num_too_long or planned.num_too_long or settings.packs)
        pairs = zip(self.framings.values(), planned.framings.values(), strict=True)
        if settings.packs and any(new.extra > old.extra for new, old in pairs):
            return False
        may_cut = settings.too_long == "truncate" or settings.bare
        return may_cut or self.num_too_long <= planned.num_too_long

    def _examples_of(self, units: Ints) -> tuple[Ints, Counts]:
        """Each unit's example, and which piece of it the unit is."""
        if self._first_pieces is None:
            return units, 0
        examples = self._first_pieces.searchsorted(units, "right") - 1
        return examples, units - self._first_pieces[examples]

    def _locate(self, examples: Ints) -> tuple[dict[str, Located], dict[str, _StoredText]]:
        located, texts = {}, {}
        for field, column in self.table.columns.items():
            located[field] = rows = column.locate(examples)
            starts = column.starts_of(rows) if field in self._masks else 0
            texts[field] = self._text(field, examples, starts, rows.lengths)
        return located, texts

    def _text(
        self, field: str, examples: Ints | slice, starts: Counts, stored: Ints
    ) -> _StoredText:
        lengths = stored if self.table.whole_rows else stored - 1
        if field in self._closed:
            lengths = lengths - self._closed[field][examples]
        if field not in self._opened:
            return _StoredText(starts, lengths, 0)
        opened = self._opened[field][examples] & (lengths > 0)
        return _StoredText(starts + opened, lengths - opened, opened)

    def _whole(self, texts: Mapping[str, _StoredText]) -> tuple[Sizes, Ints]:
        """The sizes of the examples with nothing cut off, and which of them are too long."""
        widths, scored, is_over = [], [], np.zeros(1, np.bool_)
        for framing in self.framings.values():
            own = [texts[part.field] for part in framing.parts]
            whole = framing.whole([text.lengths for text in own])
            widths.append(whole.lengths)
            scored.append(self._scored(framing, own, whole))
            is_over = is_over | (whole.lengths > framing.limit)
        return Sizes(functools.reduce(np.maximum, widths), scored), np.flatnonzero(is_over)

    def _limited(
        self, whole: Sizes, over: Ints, texts: Mapping[str, _StoredText], pieces: Counts
    ) -> Sizes:
        """`whole`, with the examples that are `over` the limit cut, or marked to be skipped."""
        if not len(over):
            return whole
        sizes = Sizes(whole.widths.copy(), [field.copy() for field in whole.scored])
        widths, is_skipped = [], self._settings.too_long in ("skip", "error")
        for framing, scored in zip(self.framings.values(), sizes.scored, strict=True):
            own = [texts[part.field].take(over) for part in framing.parts]
            lengths = [text.lengths for text in own]
            cut = framing.cut(lengths, _at(pieces, over))
            widths.append(cut.lengths)
            scored[over] = self._scored(framing, own, cut)
            is_skipped |= framing.loses_target(lengths)
            if framing.field in self._masks and self._settings.too_long == "truncate":
                is_skipped |= scored[over] == 0
        marks = np.maximum(whole.widths[over], (self._settings.limit or 0) + 1)
        sizes.widths[over] = np.where(is_skipped, marks, functools.reduce(np.maximum, widths))
        return sizes

    def _scored(self, framing: Framing, texts: list[_StoredText], cut: Cut) -> Ints:
        part = framing.parts[0]
        if self._settings.objective:
            return functools.reduce(np.add, cut.counts)
        if part.field not in self._masks:
            return np.maximum(cut.lengths - cut.context, 0) if len(texts) > 1 else cut.lengths
        start, first = texts[0].starts + cut.skips[0], cut.first - len(part.before)
        stop = np.minimum(first + cut.lengths, cut.counts[0] + bool(part.after))
        return self._masks[part.field].between(start + np.maximum(first, 0), start + stop)

    def _shards(self) -> Iterator[dict[str, _StoredText]]:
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

    def _survey(self, keep_sizes: bool) -> Volume:
        """Measure every example, a shard at a time."""
        settings, first = self._settings, self.framings[self.fields[0]]
        self.num_too_long = self.longest = units = ids = all_tokens = 0
        kept_sizes, pieces, tokens = [], [], np.zeros(len(self.fields), np.int64)
        for texts in self._shards():
            whole, over = self._whole(texts)
            self.num_too_long += len(over)
            self.longest = max(self.longest, int(whole.widths.max()) + first.hidden)
            all_tokens += sum(int(field.sum()) for field in whole.scored)
            piece: Counts = 0
            if settings.too_long == "split":
                pieces.append(counts := first.count_pieces(texts[first.field].lengths))
                examples = np.arange(len(counts)).repeat(counts)
                piece = np.arange(len(examples)) - offsets_of(counts)[examples]
                texts = {first.field: texts[first.field].take(examples)}
                whole, over = self._whole(texts)
            sizes = self._limited(whole, over, texts, piece)
            skipped = sizes.take(over[sizes.widths[over] > (settings.limit or 0)])
            units += len(sizes.widths) - len(skipped.widths)
            ids += int(sizes.widths.sum() - skipped.widths.sum())
            tokens += [a.sum() - b.sum() for a, b in zip(sizes.scored, skipped.scored, strict=True)]
            if keep_sizes:
                kept_sizes.append(Sizes(narrowed(sizes.widths), [*map(narrowed, sizes.scored)]))
        if keep_sizes:
            self._sizes = Sizes.concatenate(kept_sizes)
        if pieces and self.num_too_long:
            self._first_pieces = offsets_of(np.concatenate(pieces))
        return Volume(
            units, ids, int(tokens[-1]), max(0.0, 1 - int(tokens.sum()) / max(1, all_tokens))
        )


def _at(counts: Counts, rows: Ints) -> Counts:
    return counts[rows] if np.ndim(counts) else counts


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
        apart = encoder.decode(source) + encoder.decode(target)
        if (joined := encoder.decode(source + target)) != apart:
            raise ConfigError(
                f"join would change the text of {title}: with this tokenizer, {quote(apart)} "
                f"becomes {quote(joined)}. Use the problem `chat`, which encodes a prompt and "
                "its completion as one text."
            )
