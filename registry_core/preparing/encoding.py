"""Turn a block of a problem's rows into ids, tracks and the numbers of labels."""

import collections
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from registry_core.arrays import Ragged, Texts
from registry_core.errors import DataError, blaming, naming, quote
from registry_core.kernels.spans import count_words
from registry_core.kernels.token_finder import TokenFinder
from registry_core.kinds.encoder import Encoder, required_eos, reserved_tokens
from registry_core.kinds.problem import Problem
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.labels import Classes, LabelNumbers
from registry_core.preparing.markup import MARKUP
from registry_core.preparing.own_tokens import with_own_tokens
from registry_core.registry.components import title_of
from registry_core.rows.blocks import (
    Block,
    collecting_tallies,
    fields_of,
    origins_of,
    riders_of,
    size_of,
    take_rows,
    tally,
    with_columns,
)
from registry_core.rows.origins import Origins
from registry_core.rows.tracks import FILLS, TRACK_DTYPES, Encoded, Track
from registry_core.store.manifest import dtype_for
from registry_core.store.shard_records import Counts

_MOST_BYTES = 2**21  # What an encoder is given at once.


class EncodedBlock(NamedTuple):
    columns: dict[str, Any]  # An `rc.Ragged` for each field and track, and then the values.
    counts: dict[str, Counts]
    origins: Origins
    tallies: collections.Counter[str]


@attrs.frozen
class BlockEncoder:
    problem: Problem
    encoders: dict[str, Encoder]
    classes: Classes
    # Titles are found here, since a worker may not know the names of registered plugins.
    problem_title: str = attrs.field(init=False)
    encoder_titles: dict[str, str] = attrs.field(init=False)

    @problem_title.default
    def _find_problem_title(self) -> str:
        return title_of(Transformed.of(self.problem).problem)

    @encoder_titles.default
    def _find_encoder_titles(self) -> dict[str, str]:
        return {field: title_of(encoder) for field, encoder in self.encoders.items()}

    def __call__(self, split: str, place: str, block: Block) -> EncodedBlock:
        """`block` is checked, and its fields are `Texts`. `place` names its part in messages."""
        with collecting_tallies() as tallies:
            encode = self._whole_rows if self.problem.encodes_itself else self._rows_with_eos
            block, columns = encode(block, place)
        for name in self.problem.values:
            columns[name] = block[name]
            if numbers := self._labels.get(name):
                columns[name] = numbers(block[name], place, is_held_out=split != "train")
                if unlabelled := int(np.count_nonzero(columns[name] < 0)):
                    tallies[f"examples with no {name}"] += unlabelled
        counts = {f: _count(block[f], columns[f], each) for f, each in self.encoders.items()}
        origins = origins_of(block)
        assert origins is not None
        return EncodedBlock(columns, counts, origins, tallies)

    def _rows_with_eos(self, block: Block, place: str) -> tuple[Block, dict[str, Any]]:
        """The block as it is encoded, and the ids and tracks of its fields."""
        # Only the last field: a prompt that is joined to its reply keeps its own end.
        last = self.problem.fields[-1]
        trimmed = with_columns(block, {last: _without_final_eos(self.encoders[last], block[last])})
        marked = [self._markup[field].rows(block[field]) for field in self.encoders]
        tally(MARKUP, len(functools.reduce(np.union1d, marked)))
        columns: dict[str, Any] = {}
        for field in self.encoders:
            columns |= self._field(block, field, trimmed[field], place)
        return trimmed, columns

    def _field(self, block: Block, field: str, texts: Texts, place: str) -> dict[str, Ragged]:
        encoder, culprit = self.encoders[field], self.encoder_titles[field]
        tracks = {name: each for name, each in self.problem.tracks.items() if each.field == field}
        with naming(f"{culprit} failed in {place}", DataError), blaming(culprit, f"in {place}"):
            if tracks:
                tokens = encoder.encode_offsets(texts)
                for name in filter(self._labels.get, tracks):
                    spans = riders_of(block)[name]
                    tokens = with_own_tokens(encoder, texts, tokens, tracks[name], spans)
                ids, starts, ends = tokens
                ids = _as_stored(ids, len(texts), encoder)
            else:
                ids = Ragged.concatenate(
                    _as_stored(encoder.encode_batch(some), len(some), encoder)
                    for some in texts.blocks(_MOST_BYTES)
                )
        columns = {field: ids.ending_in(required_eos(encoder, "Preparing"))}
        for name, track in tracks.items():
            columns[name] = self._track(name, track, block, starts, ends, place)
        return columns

    def _track(
        self, name: str, track: Track, block: Block, starts: Ragged, ends: Ragged, place: str
    ) -> Ragged:
        spans, sizes = riders_of(block)[name], list(map(len, block[track.field]))
        with blaming(self.problem_title, f"to give spans of {name!r} in {place}"):
            for row, size in zip(spans, sizes, strict=True):
                if not all(0 <= span[0] <= span[1] <= size for span in row):
                    raise ValueError(f"{quote(row)} do not all lie within {size} characters")
            if numbers := self._labels.get(name):
                names = [str(span[2]) for row in spans for span in row]
                found = iter(numbers(names, place).tolist())
                spans = [[(start, end, next(found)) for start, end, _ in row] for row in spans]
            made = track.from_spans(spans, starts, ends).ending_in(FILLS[track.word])
        if numbers:
            lost = sum(map(len, spans)) - int(np.count_nonzero(made.values != FILLS["label"]))
            tally(f"spans of {name} that have no token of their own", lost)
        else:
            made.values[made.offsets[1:] - 1] = list(map(_last_value, spans, sizes))
        return made

    def _whole_rows(self, block: Block, place: str) -> tuple[Block, dict[str, Any]]:
        """The row of `block` behind each that the problem encodes, and their ids and tracks."""
        problem = self.problem
        given = with_columns(block, {name: riders_of(block)[name] for name in problem.riders})
        with blaming(self.problem_title, f"to encode {place}"):
            encoded = _checked(problem.encode(given, self.encoders), problem)
            block = block if encoded.rows is None else take_rows(block, encoded.rows)
            columns = {
                field: _as_stored(encoded.columns[field], size_of(block), encoder)
                for field, encoder in self.encoders.items()
            }
        tally(MARKUP, encoded.markup)
        for name, track in problem.tracks.items():
            values, offsets = encoded.columns[name].values, encoded.columns[name].offsets
            values = values != 0 if track.type is bool else values
            columns[name] = Ragged(values.astype(TRACK_DTYPES[track.word]), offsets)
            if name == f"{track.field}_mask":
                columns[name].values[offsets[:-1]] = 0  # Nothing predicts a row's first id.
        return block, columns

    @functools.cached_property
    def _labels(self) -> dict[str, LabelNumbers]:
        known = self.problem.classes
        return {n: LabelNumbers(n, names, known.get(n, ())) for n, names in self.classes.items()}

    @functools.cached_property
    def _markup(self) -> dict[str, TokenFinder]:
        return {f: TokenFinder(dict.fromkeys(e.markup(), 0)) for f, e in self.encoders.items()}


def with_texts(block: Block) -> Block:
    """The block with its fields as `Texts`."""
    fields = {field: Texts.of(block[field]) for field in fields_of(block)}
    return with_columns(block, fields)


def _without_final_eos(encoder: Encoder, texts: Texts) -> Texts:
    """The texts less a reserved EOS that ends one, since every stored example gets its own."""
    if encoder.specials.eos not in encoder.reserved_ids():
        return texts
    spellings = {number: token for token, number in reserved_tokens(encoder).items()}
    eos = spellings.get(required_eos(encoder, "Preparing"))
    if eos is None or eos.encode() not in texts.buffer:
        return texts
    return Texts.of(t.rstrip()[: -len(eos)] if t.rstrip().endswith(eos) else t for t in texts)


def _last_value(spans: Sequence[Sequence[int]], size: int) -> int:
    """What a track has for the last of `size` characters, and so for EOS."""
    for start, end, *number in spans:
        if start < end == size:
            return number[0] if number else 1
    return 0


def _checked(encoded: object, problem: Problem) -> Encoded:
    fields = {f: f for f in problem.fields} | {n: t.field for n, t in problem.tracks.items()}
    if (
        isinstance(encoded, Encoded)
        and set(found := encoded.columns) == set(fields)
        and all(isinstance(rows, Ragged) and rows.lengths.all() for rows in found.values())
        and all(np.array_equal(found[n].offsets, found[f].offsets) for n, f in fields.items())
    ):
        return encoded
    raise TypeError(
        f"encode must return an rc.Encoded with an rc.Ragged for each of {list(fields)}. No row "
        "is empty, and a track is as long as its field."
    )


def _as_stored(rows: object, count: int, encoder: Encoder) -> Ragged:
    """The ids that a plugin gave for `count` examples, checked and in the dataset's type."""
    if not isinstance(rows, Ragged) or len(rows) != count:
        raise TypeError("encode_batch and rc.Encoded need an rc.Ragged with one row for each text.")
    for extreme in (rows.values.min(initial=0), rows.values.max(initial=0)):
        if not 0 <= int(extreme) < encoder.vocab_size:
            raise ValueError(
                f"it returned the id {extreme}, which is outside the vocabulary, 0 to "
                f"{encoder.vocab_size - 1}. vocab_size must cover every id."
            )
    return Ragged(rows.values.astype(dtype_for(encoder), copy=False), rows.offsets)


def _count(texts: Texts, rows: Ragged, encoder: Encoder) -> Counts:
    specials = encoder.specials
    # GPT-2, which can spell anything, lists its EOS as its unknown token too.
    has_unknown = specials.unk not in (None, specials.eos)
    return Counts(
        tokens=len(rows.values),
        words=sum(map(count_words, texts.blocks(_MOST_BYTES))) + len(texts),
        bytes=len(texts.buffer) + len(texts),
        unknown=int(np.count_nonzero(rows.values == specials.unk)) if has_unknown else 0,
        empty=int(np.count_nonzero(texts.lengths == 0)),
        longest=int(rows.lengths.max(initial=0)),
    )
