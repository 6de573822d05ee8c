"""A split whose units are examples: measure them, and read them as rows."""

import functools
import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from registry_core.arrays import Flags, Ints, offsets_of
from registry_core.batching.fetching import Arrays, Fetched, fetch_rows
from registry_core.batching.framing import Form, Framing, PerRow, Rows, Text
from registry_core.batching.settings import BatchSettings
from registry_core.batching.sizes import ScoredTokens, Sizes, Volume, narrowed
from registry_core.errors import ConfigError, quote
from registry_core.store.table import Table

log = logging.getLogger(__name__)

_JOINS_TRIED = 16

_Fields = dict[Framing, Rows]  # The rows of some units in each field of a batch.


class Examples:
    """A unit is an example or, with `too_long="split"`, a piece of one."""

    def __init__(
        self, table: Table, settings: BatchSettings, form: Form | None, title: str, mixed: bool
    ) -> None:
        self.table: Table = table
        self._settings, self._title = settings, title
        stored = list(table.columns)
        groups = {"text": stored} if settings.join else {field: [field] for field in stored}
        framings = [Framing(field, own, table, settings, form) for field, own in groups.items()]
        self._framings = framings
        self.fields = tuple(groups)
        self.width = settings.layout.row_length
        self.keys = {key for each in framings for key in each.keys}
        if settings.join:
            _require_joinable(table, title, framings[0])
        self._masks = {field: ScoredTokens(mask) for field, mask in table.masks.items()}
        # A text may be stored with the very id that goes before or after it, which it gets once.
        openers = {each.parts[0].field: each.opener for each in framings if form}
        closers = {p.field: p.after[0] for each in framings for p in each.parts if form and p.after}
        self._opened, self._closed = table.texts_with(openers, 0), table.texts_with(closers, -1)

        self._sizes: Sizes | None = None
        self._first_pieces: Ints | None = None
        self.num_too_long = 0
        columns = list(table.columns.values())
        combine = sum if settings.join else max
        self.longest = combine(column.longest for column in columns)
        """No row has more ids."""
        self.longest += max(0, *(each.extra - 1 for each in framings))
        may_be_too_long = self.longest > min(each.limit for each in framings)
        if may_be_too_long or self._masks or self._opened or self._closed:
            self.volume = self._survey(keep_sizes=not mixed)
        else:  # The manifest says enough, so a mixture starts at once however large it is.
            added = 0  # How many more ids a row scores than its last field stores.
            if not settings.objective:
                added = len(framings[0].parts[-1].after) if settings.join else framings[-1].extra
            if not table.whole_rows:
                added -= 1  # The stored EOS is not text.
            ids = combine(column.num_tokens for column in columns)
            self.volume = Volume(len(self), ids, columns[-1].num_tokens + added * len(self))

    def __len__(self) -> int:
        return self.table.num_rows if self._first_pieces is None else int(self._first_pieces[-1])

    def measure(self, units: Ints) -> Sizes:
        if self._sizes:
            return self._sizes.take(units)
        _, whole, pieces = self._locate(units)
        return self._cut_sizes(whole, pieces) if self.num_too_long else self._sizes_of(whole)

    def measure_all(self) -> Sizes:
        """The sizes of all the units, which it then keeps."""
        if not self._sizes:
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
        """The rows of each field, and what a batch says of each row beside them."""
        examples, whole, pieces = self._locate(units)
        fetched = {}
        described = {name: column.take(examples) for name, column in self.table.values.items()}
        described = {"index": examples.astype(np.int64), **described}
        for framing, uncut in whole.items():
            rows = framing.cut(uncut, pieces) if self.num_too_long else uncut
            fetched[framing.field] = fetch_rows(self.table, framing, rows, wanted)
            if f"{framing.field}_added" in wanted:
                described[f"{framing.field}_added"] = framing.added(rows)
        return fetched, described

    def examples_in(self, batch: Mapping[str, Any], row: int) -> list[int]:
        return [index for index in np.atleast_1d(batch["index"][row]).tolist() if index >= 0]

    def fits_plan_of(self, planned: "Examples") -> bool:
        """Whether these rows can take the places that were planned for rows of another form."""
        settings = self._settings
        if settings.too_long == "split":
            return not (self.num_too_long or planned.num_too_long or settings.packs)
        pairs = zip(self._framings, planned._framings, strict=True)
        if settings.packs and any(new.extra > old.extra for new, old in pairs):
            return False
        may_cut = settings.too_long == "truncate" or settings.bare
        return may_cut or self.num_too_long <= planned.num_too_long

    def _locate(self, units: Ints) -> tuple[Ints, _Fields, PerRow]:
        """Each unit's example, its whole rows, and which piece of them the unit is."""
        examples = units
        pieces: PerRow = 0
        if self._first_pieces is not None:
            examples = self._first_pieces.searchsorted(units, "right") - 1
            pieces = units - self._first_pieces[examples]
        spans = [column.locate(examples) for column in self.table.columns.values()]
        return examples, self._whole(examples, spans), pieces

    def _whole(self, examples: Ints | slice, spans: Iterable[tuple[Ints, Ints]]) -> _Fields:
        """The examples with nothing cut off, from where they lie in each stored field."""
        texts = {}
        for field, (starts, stored) in zip(self.table.columns, spans, strict=True):
            lengths = stored if self.table.whole_rows else stored - 1
            if field in self._closed:
                lengths = lengths - self._closed[field][examples]
            texts[field] = Text(starts, lengths)
            if field in self._opened:
                opened = self._opened[field][examples] & (lengths > 0)
                texts[field] = Text(starts + opened, lengths - opened, opened)
        return {framing: framing.whole(texts) for framing in self._framings}

    def _sizes_of(self, fields: _Fields) -> Sizes:
        widths = functools.reduce(np.maximum, (rows.lengths for rows in fields.values()))
        return Sizes(widths, np.array([self._scored(*each) for each in fields.items()]))

    def _scored(self, framing: Framing, rows: Rows) -> Ints:
        part, text = framing.parts[0], rows.texts[0]
        if self._settings.objective:
            return functools.reduce(np.add, (each.lengths for each in rows.texts))
        if part.field not in self._masks:
            is_pair = len(rows.texts) > 1
            return np.maximum(rows.lengths - rows.context, 0) if is_pair else rows.lengths
        first = rows.first - len(part.before)
        stop = np.minimum(first + rows.lengths, text.lengths + bool(part.after))
        mask = self._masks[part.field]
        return mask.between(text.starts + np.maximum(first, 0), text.starts + stop)

    def _cut_sizes(self, whole: _Fields, pieces: PerRow) -> Sizes:
        """The sizes within the limit, but for the units to be skipped, which stay over it."""
        choice, limit = self._settings.too_long, self._settings.limit or 0
        sizes = self._sizes_of({each: each.cut(rows, pieces) for each, rows in whole.items()})
        is_useless: PerRow = choice in ("skip", "error")
        for (framing, rows), scored in zip(whole.items(), sizes.scored, strict=True):
            is_useless |= framing.loses_target(rows)
            if framing.field in self._masks and choice == "truncate":
                is_useless |= scored == 0
        skipped = np.flatnonzero(_too_long(whole) & is_useless)
        uncut = np.max([rows.lengths[skipped] for rows in whole.values()], axis=0)
        sizes.widths[skipped] = np.maximum(uncut, limit + 1)
        return sizes

    def _survey(self, keep_sizes: bool) -> Volume:
        """Measure every example, a shard at a time."""
        settings, first = self._settings, self._framings[0]
        self.num_too_long = self.longest = done = units = ids = all_tokens = 0
        kept, counts = [], []
        tokens = np.zeros(len(self.fields), np.int64)
        for spans in zip(*(column.spans() for column in self.table.columns.values()), strict=True):
            start, done = done, done + len(spans[0][0])
            whole = self._whole(slice(start, done), spans)
            sizes = self._sizes_of(whole)
            too_long = int(np.count_nonzero(_too_long(whole)))
            self.num_too_long += too_long
            self.longest = max(self.longest, int(sizes.widths.max()) + first.hidden)
            all_tokens += int(sizes.scored.sum())
            pieces: PerRow = 0
            if settings.too_long == "split":
                counts.append(first.count_pieces(whole[first].texts[0]))
                examples = np.arange(done - start).repeat(counts[-1])
                pieces = np.arange(len(examples)) - offsets_of(counts[-1])[examples]
                starts, lengths = spans[0]
                whole = self._whole(start + examples, [(starts[examples], lengths[examples])])
            served = sizes = self._cut_sizes(whole, pieces) if too_long else sizes
            if settings.limit and sizes.widths.max() > settings.limit:
                served = sizes.take(np.flatnonzero(sizes.widths <= settings.limit))
            units += len(served.widths)
            ids += int(served.widths.sum())
            tokens += served.scored.sum(axis=1)
            if keep_sizes:
                kept.append([narrowed(each) for each in sizes])
        if keep_sizes:
            self._sizes = Sizes(*(np.concatenate(each, -1) for each in zip(*kept, strict=True)))
        if counts and self.num_too_long:
            self._first_pieces = offsets_of(np.concatenate(counts))
        lost = max(0.0, 1 - int(tokens.sum()) / max(1, all_tokens))
        return Volume(units, ids, int(tokens[-1]), lost)


def _too_long(whole: _Fields) -> Flags:
    return functools.reduce(np.logical_or, (rows.lengths > f.limit for f, rows in whole.items()))


def _require_joinable(table: Table, title: str, framing: Framing) -> None:
    if len({table.manifest.encoder_digest(field) for field in table.columns}) > 1:
        raise ConfigError(
            f"join puts the fields of {title} in one row, and their vocabularies differ. "
            "Prepare them with one encoder."
        )
    if table.tracks or table.whole_rows:
        raise ConfigError(f"join does not apply to {title}, whose fields are whole rows or tagged.")
    if not framing.frame or framing.is_exact:
        return
    # Some tokenizers open every text with a space, which then stands in the middle of the row.
    encoder = table.contents.encoder(framing.parts[0].field)
    for row in range(0, table.num_rows, table.num_rows // _JOINS_TRIED + 1):
        source, target = (column.row(row)[:-1].tolist() for column in table.columns.values())
        apart = encoder.decode(source) + encoder.decode(target)
        if (joined := encoder.decode(source + target)) != apart:
            raise ConfigError(
                f"join would change the text of {title}: with this tokenizer, {quote(apart)} "
                f"becomes {quote(joined)}. Use the problem `chat`, which encodes a prompt and "
                "its completion as one text."
            )
