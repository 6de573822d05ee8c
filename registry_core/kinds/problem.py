"""The contract of a dataset plugin."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from registry_core.errors import ConfigError, DataError, NotFoundError, check_integer, suggest
from registry_core.kinds.blocks import Block, checked_length
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.mixing import even_sample, shuffled
from registry_core.sources.files import find_files


class Problem(abc.ABC):
    """A source of text. Write `splits` and `read`; the rest is optional."""

    # Read-only for type checkers, so that a plugin may use a constant, a field or a property.
    if TYPE_CHECKING:

        @property
        def splits(self) -> Sequence[str]: ...
        @property
        def fields(self) -> Sequence[str]: ...
        @property
        def citation(self) -> str: ...
        @property
        def license(self) -> str: ...

    else:
        fields = ("text",)  # The last is the one that a model predicts.
        citation = ""
        license = ""

    @abc.abstractmethod
    def read(self, part: Any) -> Iterator[Block]:
        """The rows of one part, in blocks of `{field: strings}`, the same on every call."""

    def parts(self, split: str) -> Sequence[Any]:
        """The split's units of parallel work, in order. Each is picklable and read by itself."""
        return [split]

    def files(self, split: str) -> Sequence[Path]:
        """Every file that the split is read from; a dataset is rebuilt when one changes."""
        return find_files(path_options(self))

    def default_encoder(self) -> Encoder | str:
        """The encoder, or the name of the one, to use where the user names none."""
        return "subword"

    def fit_texts(self) -> Iterator[Block]:
        """The blocks that a vocabulary is learned from: up to 16 MiB spread over train."""
        if "train" not in self.splits:
            raise ConfigError(
                "There is no train split to learn a vocabulary from. Give one, or use an encoder "
                "that needs none, such as that of another dataset (--encoder-from DIR)."
            )
        return even_sample([self._blocks(part) for part in self.parts("train")])

    def published_counts(self, split: str) -> Mapping[str, int]:
        """The split's official `examples` or `words`; a copy that differs is marked as such."""
        return {}

    def remarks(self) -> Sequence[str]:
        """What else a reader of results should know about this copy; kept in the manifest."""
        return ()

    def examples(
        self,
        split: str,
        *,
        num_samples: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        num_shards: int = 1,
        shard_id: int = 0,
        equal_shards: bool = False,
    ) -> Iterator[dict[str, str]]:
        """The rows of `split`, or of every split for "all", as `{field: text}`.

        Shards are runs of the unshuffled rows, disjoint and complete unless `equal_shards` wraps
        the last ones round. `shuffle` reorders the shard, and `num_samples` then cuts it short.
        """
        _check_selection(num_samples, num_shards, shard_id)
        parts = self._parts_of(split)
        if num_shards == 1:
            streams = [self._blocks(part) for part in parts]
        else:
            sizes = self._sizes(split, parts)
            wanted = _shard_rows(sum(sizes), num_shards, shard_id, equal_shards)
            streams = [self._slice(parts[number], rows) for number, rows in _cuts(sizes, wanted)]
        rows = self._rows(streams, shuffle, seed)
        if num_shards == 1:
            rows = self._at_least_one(rows, split)
        fields = self.fields
        return (dict(zip(fields, row, strict=True)) for row in itertools.islice(rows, num_samples))

    def count(
        self,
        split: str,
        *,
        num_samples: int | None = None,
        num_shards: int = 1,
        shard_id: int = 0,
        equal_shards: bool = False,
    ) -> int:
        """How many rows `examples` yields with the same arguments, counted from the files."""
        _check_selection(num_samples, num_shards, shard_id)
        total = sum(self._sizes(split, self._parts_of(split)))
        return len(_shard_rows(total, num_shards, shard_id, equal_shards)[:num_samples])

    def _parts_of(self, split: str) -> list[Any]:
        return [part for name in named_splits(self, [split]) for part in self.parts(name)]

    def _blocks(self, part: Any) -> Iterator[Block]:
        for block in self.read(part):
            if checked_length(block, self.fields, f"{type(self).__name__}.read({part!r})"):
                yield block

    def _sizes(self, split: str, parts: list[Any]) -> list[int]:
        sizes = [sum(len(block[self.fields[0]]) for block in self._blocks(part)) for part in parts]
        if not any(sizes):
            raise empty_split(split)
        return sizes

    def _slice(self, part: Any, rows: range) -> Iterator[Block]:
        first = 0
        for block in self._blocks(part):
            start, stop = max(0, rows.start - first), rows.stop - first
            first += len(block[self.fields[0]])
            if first > rows.start:
                yield {field: column[start:stop] for field, column in block.items()}
            if first >= rows.stop:
                return

    def _rows(
        self, streams: list[Iterator[Block]], shuffle: bool, seed: int
    ) -> Iterator[tuple[str, ...]]:
        if shuffle:
            return shuffled(streams, self.fields, seed)
        return itertools.chain.from_iterable(
            zip(*(block[field] for field in self.fields), strict=True)
            for stream in streams
            for block in stream
        )

    @staticmethod
    def _at_least_one(rows: Iterator[tuple[str, ...]], split: str) -> Iterator[tuple[str, ...]]:
        first = next(rows, None)
        if first is None:
            raise empty_split(split)
        return itertools.chain([first], rows)


def named_splits(problem: Problem, names: Sequence[str]) -> list[str]:
    """The splits that `names` stand for, in the problem's order; "all" is every one."""
    for name in names:
        if name != "all" and name not in problem.splits:
            raise NotFoundError(
                f"There is no split {name!r}. {suggest(name, [*problem.splits, 'all'])}"
            )
    everything = "all" in names and "all" not in problem.splits
    return [split for split in problem.splits if everything or split in names]


def path_options(component: object) -> list[Path]:
    """The paths among a component's options, in the order of its fields."""
    cls = type(component)
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    values = [getattr(component, field.name) for field in fields if field.init]
    items = (value if isinstance(value, tuple | list) else [value] for value in values)
    return [item for item in itertools.chain.from_iterable(items) if isinstance(item, Path)]


def empty_split(split: str) -> DataError:
    return DataError(f"The split {split!r} has no examples: its files are empty or all blank.")


def _check_selection(num_samples: int | None, num_shards: int, shard_id: int) -> None:
    if num_samples is not None:
        check_integer("num_samples", num_samples, 1)
    check_integer("num_shards", num_shards, 1)
    check_integer("shard_id", shard_id, 0)
    if shard_id >= num_shards:
        raise ConfigError(f"shard_id must be below num_shards, {num_shards}, not {shard_id}.")


def _shard_rows(total: int, num_shards: int, shard_id: int, equal: bool) -> range:
    """The shard's row numbers; those from `total` up wrap round to the start."""
    if not equal:
        return range(shard_id * total // num_shards, (shard_id + 1) * total // num_shards)
    size = -(-total // num_shards)
    start = shard_id * size % total
    return range(start, start + size)


def _cuts(sizes: list[int], wanted: range) -> Iterator[tuple[int, range]]:
    """Each part that holds some of the `wanted` rows, with their numbers within it."""
    first = 0
    for number, size in [*enumerate(sizes)] * 2:
        if rows := range(max(wanted.start - first, 0), min(wanted.stop - first, size)):
            yield number, rows
        first += size
