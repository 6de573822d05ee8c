"""One split of a prepared dataset."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Offsets, Ragged, cut_rows
from registry_core.batching.calls import Batchable
from registry_core.batching.table import Table, TrackColumn
from registry_core.errors import ConfigError, DataError, NotFoundError, suggest
from registry_core.io.checksums import digest_of
from registry_core.kinds.encoder import Encoder, Specials
from registry_core.rows.tracks import FILLS, TRACK_DTYPES
from registry_core.store.columns import ShardedColumn
from registry_core.store.contents import Contents
from registry_core.store.manifest import Manifest
from registry_core.store.provenance import Provenance
from registry_core.store.shard_records import Counts
from registry_core.store.values import ValueColumn

_BLOCK_TOKENS = 2**20


class Schema:
    """The columns of a dataset, and of each of its splits."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        """The contents of manifest.json."""
        self.fields = manifest.fields
        """The names of the encoded columns. The last is the one predicted."""
        self.value_types: Mapping[str, str] = manifest.values
        """The type of each column that is not encoded: "int", "float", "str" or "label"."""
        self.tracks = manifest.tracks
        """The `field` and `type` of each track: "bool", "int" or "label"."""
        self.classes = manifest.classes
        """For each label or track of labels, the names of its classes in order."""
        self.vocab_size = self.vocab_size_of(None)
        """How many ids the encoder of the last field has."""
        self.specials = self.specials_of(None)
        """The special ids of the encoder of the last field."""

    def vocab_size_of(self, field: str | None) -> int:
        """How many ids the encoder of `field` has."""
        return self.manifest.vocabulary_of(self._field(field)).size

    def specials_of(self, field: str | None) -> Specials:
        """The special ids of the encoder of `field`."""
        return Specials(**self.manifest.vocabulary_of(self._field(field)).specials)

    def _field(self, field: str | None) -> str:
        if field is not None and field not in self.fields:
            raise NotFoundError(f"There is no field {field!r}. {suggest(field, self.fields)}")
        return field or self.fields[-1]


class Split(Schema, Batchable):
    """The examples of one split: `split[7]` has each field's ids, each track and each value.

    Ids end in EOS, unless the problem encoded them for itself.
    Where a method takes a `field`, the default is the last, which is the one predicted.
    """

    def __init__(self, contents: Contents, name: str) -> None:
        super().__init__(manifest := contents.manifest)
        self.name = name
        """Such as "train"."""
        self._contents, self._record = contents, manifest.splits[name]
        fetch, shards = contents.fetch, self._record.shards
        self._columns = {
            f: ShardedColumn(fetch, shards, f, manifest.vocabulary_of(f).dtype) for f in self.fields
        } | {
            name: ShardedColumn(fetch, shards, track.field, TRACK_DTYPES[track.type], name)
            for name, track in self.tracks.items()
        }
        self._values = {n: ValueColumn(fetch, shards, n, t) for n, t in manifest.values.items()}
        self._provenance = Provenance(fetch, self._record)

    def __len__(self) -> int:
        return self._record.examples

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = self._row(index)
        example: dict[str, Any] = {name: column.row(row) for name, column in self._columns.items()}
        for name, read in self._values.items():
            example[name] = _listed(read(np.array([row])))[0]
        return example

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for block in self.blocks():
            columns = [(ids.astype(np.int64) for ids in block[name]) for name in self._columns]
            rows = zip(*columns, *(_listed(block[name]) for name in self._values), strict=True)
            yield from map(dict, map(zip, itertools.repeat(tuple(block)), rows))

    def _row(self, index: int) -> int:
        row, size = operator.index(index), self._record.examples
        if not -size <= row < size:
            raise IndexError(f"The split {self.name!r} has {size:,} examples; no row {row}.")
        return row % size

    def __repr__(self) -> str:
        return f"<Split {self.name}: {len(self):,} examples of {', '.join(self.fields)}>"

    @property
    def digest(self) -> str:
        """A hash of the split's contents."""
        shards = self._record.shards
        return digest_of([file.sha256 for shard in shards for file in shard.files()])[:32]

    def totals(self, field: str | None = None) -> Counts:
        """The field's `tokens`, `words` and `bytes`, each with one more for every EOS."""
        return self._record.counts[self._field(field)]

    def scored_tokens(self, field: str | None = None) -> int:
        """How many of the field's tokens count in a loss: all, unless it has a loss mask."""
        first_ids = len(self) if self.manifest.whole_rows else 0  # They are only inputs.
        unmasked = self.totals(field).tokens - first_ids
        return self._record.marked.get(self._mask_of(self._field(field)), unmasked)

    def _mask_of(self, field: str) -> str:
        track = self.tracks.get(name := f"{field}_mask")
        return name if track and (track.field, track.type) == (field, "bool") else ""

    def length_percentiles(self, field: str | None = None) -> tuple[int, int, int]:
        """The median, the 99th percentile and the greatest of the examples' numbers of ids."""
        column = self._columns[field := self._field(field)]
        return *(self._record.percentiles.get(field) or column.percentiles()), column.longest

    def provenance(self, index: int) -> tuple[str, int]:
        """The file and line, from 1, of an example; or "part N" and its row there, if unknown."""
        return self._provenance(self._row(index))

    def examples_at(self, places: Ints, field: str | None = None) -> tuple[Ints, Ints]:
        """The example at each place of the ids laid end to end, and how far into it that is."""
        return self._columns[self._field(field)].rows_at(places)

    def encoder_of(self, field: str | None = None) -> Encoder:
        """The fitted encoder of `field`. Its plugin must be installed."""
        return self._contents.encoder(self._field(field))

    def blocks(self, max_tokens: int = _BLOCK_TOKENS) -> Iterator[dict[str, Any]]:
        """All the examples in order, about `max_tokens` ids at a time, as `take` gives them."""
        done = 0
        for shard in zip(*(column.shards() for column in self._columns.values()), strict=True):
            tokens_before = np.add.reduce([offsets for _, offsets in shard[: len(self.fields)]])
            for first, stop in cut_rows(tokens_before, max_tokens):
                block: dict[str, Any] = {}
                for name, (ids, offsets) in zip(self._columns, shard, strict=True):
                    at = offsets[first : stop + 1]
                    block[name] = Ragged(ids[at[0] : at[-1]].copy(), at - at[0])
                rows = done + np.arange(first, stop)
                yield block | {name: read(rows) for name, read in self._values.items()}
            done += len(tokens_before) - 1

    def take(self, rows: npt.ArrayLike) -> dict[str, Any]:
        """The examples with these numbers: an `rc.Ragged` for each field and track, and values."""
        numbers = np.asarray(rows)
        if numbers.size and not (
            numbers.dtype.kind in "iu" and numbers.min() >= 0 and numbers.max() < len(self)
        ):
            raise IndexError(f"Rows must be whole numbers from 0 to {len(self) - 1}.")
        numbers = numbers.astype(np.int64).ravel()
        ids = {f: column.take(numbers) for f, column in self._columns.items()}
        return {**ids, **{name: read(numbers) for name, read in self._values.items()}}

    def lengths(self, field: str | None = None) -> Offsets:
        """Each example's number of ids, EOS included."""
        return np.concatenate(list(self._columns[self._field(field)].lengths()))

    def counts(self, field: str | None = None) -> npt.NDArray[np.int64]:
        """How often each id of the vocabulary occurs."""
        size = self.vocab_size_of(field)
        counts = np.zeros(size, np.int64)
        for ids in self._columns[self._field(field)].ids(max(_BLOCK_TOKENS, 4 * size)):
            if ids.max() >= size:
                raise DataError(
                    f"The dataset in {self._contents.path} holds the id {ids.max()}, which is "
                    "outside its vocabulary. `registry-core verify` names the damaged file."
                )
            counts += np.bincount(ids.astype(np.intp), minlength=size)
        return counts

    @functools.cached_property
    def _table(self) -> Table:
        vocabularies = {field: self._contents.vocabulary(field) for field in self.fields}
        last = vocabularies[self.fields[-1]]
        frames = {field: vocabulary.frame for field, vocabulary in vocabularies.items()}
        if len(self.fields) > 1:
            frames[self.fields[-1]] = last.target_frame
        starts, marked = (last.start, self.specials.bos, self.specials.eos), self._record.marked
        return Table(
            name=self.name,
            digest=self.digest,
            num_shards=len(self._record.shards),
            columns={field: self._columns[field] for field in self.fields},
            specials={field: self.specials_of(field) for field in self.fields},
            start=next(start for start in starts if start is not None),
            values=self._values,
            vocabularies={field: self.manifest.encoder_digest(field) for field in self.fields},
            classes={name: tuple(map(str, classes)) for name, classes in self.classes.items()},
            tracks={
                name: TrackColumn(t.field, self._columns[name], FILLS[t.type], marked[name])
                for name, t in self.tracks.items()
            },
            whole_rows=self.manifest.whole_rows,
            provenance=self._provenance,
            frames=dict.fromkeys(frames) if self.manifest.whole_rows else frames,
            encoder=self._contents.encoder,
            reserves=any(
                self.manifest.recipe.encoder_of(f).options.get("reserved") for f in self.fields
            ),
        )

    def word_perplexity(self, total_nll: float, *, num_tokens: int) -> float:
        """exp(`total_nll` / words), from the summed loss in nats over every scored token."""
        per_word = self._whole_loss(total_nll, num_tokens) / self._scored_text.words
        return math.inf if per_word > 709 else math.exp(per_word)

    def bits_per_byte(self, total_nll: float, *, num_tokens: int) -> float:
        """`total_nll`, as for `word_perplexity`, in bits for each byte of UTF-8 or line end."""
        return self._whole_loss(total_nll, num_tokens) / math.log(2) / self._scored_text.bytes

    def _whole_loss(self, total_nll: float, num_tokens: int) -> float:
        tokens = self.scored_tokens()
        framed = (self.batches(batch_size=1, shift=each).forecast() for each in (True, False))
        if num_tokens != tokens and all(num_tokens != each[self.name].tokens for each in framed):
            skipped_one = num_tokens == tokens - len(self)
            cause = "one token of each example went unscored; " if skipped_one else ""
            raise ConfigError(
                f"The loss covers {int(num_tokens):,} tokens, and the split {self.name!r} has "
                f"{tokens:,}: {cause}the result would not compare with published ones. Score "
                "every token, the first and the EOS too, as batches(shift=True) does."
            )
        return float(total_nll)

    @functools.cached_property
    def _scored_text(self) -> Counts:
        """Under a loss mask, each run of scored tokens counts as an example would."""
        if not (mask := self._mask_of(field := self.fields[-1])):
            return self.totals()
        encoder, counts = self._contents.encoder(field), Counts()
        special = set(encoder.special_tokens().values())
        for row in self:
            edges = np.flatnonzero(np.diff(row[mask], prepend=0, append=0))
            for run in np.split(row[field], edges)[1::2]:
                text = encoder.decode([number for number in run.tolist() if number not in special])
                counts += Counts(words=len(text.split()) + 1, bytes=len(text.encode()) + 1)
        return counts


def _listed(values: npt.NDArray[Any] | list[str]) -> list[Any]:
    return values if isinstance(values, list) else list(values.tolist())
