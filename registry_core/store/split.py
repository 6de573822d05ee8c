"""One split of a prepared dataset."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Offsets, Ragged, cut_rows
from registry_core.batching.calls import MakesBatches
from registry_core.errors import ConfigError, DataError, NotFoundError, suggest
from registry_core.kinds.encoder import Encoder, Specials
from registry_core.store.manifest import Manifest
from registry_core.store.shard_records import Counts
from registry_core.store.table import Table

if TYPE_CHECKING:
    from registry_core.batching.iterator import Batches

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


class Split(Schema, MakesBatches):
    """The examples of one split: `split[7]` has each field's ids, each track and each value.

    Ids end in EOS, unless the problem encoded them for itself.
    Where a method takes a `field`, the default is the last, which is the one predicted.
    """

    def __init__(self, table: Table) -> None:
        super().__init__(table.manifest)
        self.name = table.name
        """Such as "train"."""
        self._table, self._record = table, table.record
        self._columns = table.columns | table.tracks

    def __len__(self) -> int:
        return self._record.examples

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = self._row(index)
        example: dict[str, Any] = {name: column.row(row) for name, column in self._columns.items()}
        for name, values in self._table.values.items():
            example[name] = values.take(np.array([row])).item()
        return example

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for block in self.blocks():
            columns = [(ids.astype(np.int64) for ids in block[name]) for name in self._columns]
            values = [np.array(block[name], object) for name in self.value_types]
            rows = zip(*columns, *values, strict=True)
            # A dict for each row. With `map`, iterating takes a fifth less than with a loop.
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
        return self._table.digest

    def batches(self, **options: Any) -> "Batches":
        """Batches in any `layout`, with its options and those that all layouts share.

        By default they are padded: `batch_size` examples, or as many as fit in `max_tokens`. Each
        example comes once an epoch across all ranks; `epochs=None` never ends. `state` resumes
        from a `state_dict()`, on any number of ranks.
        """
        # Not before it is needed: most commands open a dataset, and few make batches.
        from registry_core.batching.iterator import Batches

        return Batches({self.name: self}, None, **options)

    def totals(self, field: str | None = None) -> Counts:
        """The field's `tokens`, `words` and `bytes`, each with one more for every EOS."""
        return self._record.counts[self._field(field)]

    def scored_tokens(self, field: str | None = None) -> int:
        """How many of the field's tokens count in a loss: all, unless it has a loss mask."""
        field = self._field(field)
        if field in self._table.masks:
            return self._record.marked[f"{field}_mask"]
        first_ids = len(self) if self.manifest.whole_rows else 0  # They are only inputs.
        return self.totals(field).tokens - first_ids

    def length_percentiles(self, field: str | None = None) -> tuple[int, int, int]:
        """The median, the 99th percentile and the greatest of the examples' numbers of ids."""
        column = self._columns[field := self._field(field)]
        return *(self._record.percentiles.get(field) or column.percentiles()), column.longest

    def provenance(self, index: int) -> tuple[str, int]:
        """The file and line, from 1, of an example; or "part N" and its row there, if unknown."""
        return self._table.provenance(self._row(index))

    def examples_at(self, places: Ints, field: str | None = None) -> tuple[Ints, Ints]:
        """The example at each place of the ids laid end to end, and how far into it that is."""
        return self._columns[self._field(field)].rows_at(places)

    def encoder_of(self, field: str | None = None) -> Encoder:
        """The fitted encoder of `field`. Its plugin must be installed."""
        return self._table.contents.encoder(self._field(field))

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
                yield block | self._values_of(done + np.arange(first, stop))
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
        return ids | self._values_of(numbers)

    def _values_of(self, rows: Ints) -> dict[str, Any]:
        found = {name: column.take(rows) for name, column in self._table.values.items()}
        return {name: own.tolist() if own.dtype == object else own for name, own in found.items()}

    def lengths(self, field: str | None = None) -> Offsets:
        """Each example's number of ids, EOS included."""
        return np.concatenate([own for _, own in self._columns[self._field(field)].spans()])

    def counts(self, field: str | None = None) -> npt.NDArray[np.int64]:
        """How often each id of the vocabulary occurs."""
        size = self.vocab_size_of(field)
        counts = np.zeros(size, np.int64)
        for ids in self._columns[self._field(field)].ids(max(_BLOCK_TOKENS, 4 * size)):
            if ids.max() >= size:
                raise DataError(
                    f"The dataset in {self._table.contents.path} holds the id {ids.max()}, which "
                    "is outside its vocabulary. `registry-core verify` names the damaged file."
                )
            counts += np.bincount(ids.astype(np.intp), minlength=size)
        return counts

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
        field = self.fields[-1]
        if field not in self._table.masks:
            return self.totals()
        encoder, counts = self.encoder_of(field), Counts()
        special = set(encoder.special_tokens().values())
        for row in self:
            edges = np.flatnonzero(np.diff(row[f"{field}_mask"], prepend=0, append=0))
            for run in np.split(row[field], edges)[1::2]:
                text = encoder.decode([number for number in run.tolist() if number not in special])
                counts += Counts(words=len(text.split()) + 1, bytes=len(text.encode()) + 1)
        return counts
