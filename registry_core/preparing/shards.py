"""Read one part, encode it and write it as one shard. This is nearly all that a worker does."""

import contextlib
import functools
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from registry_core.arrays import Ints, Ragged, Texts
from registry_core.errors import DataError, PluginError, blaming, quote
from registry_core.kernels.spans import count_words
from registry_core.kinds.encoder import Encoder, required_eos
from registry_core.kinds.problem import Problem
from registry_core.preparing.labels import Classes, LabelNumbers
from registry_core.preparing.workspace import Workspace, cannot_write
from registry_core.rows.blocks import Block, collecting_tallies, tally
from registry_core.rows.stream import blocks_of
from registry_core.rows.values import value_types
from registry_core.store.manifest import Column, Counts, File, Recipe, Shard, ValueFiles
from registry_core.store.npy import ArrayWriter
from registry_core.store.values import DTYPES

MARKUP = "examples that spell a special token, which is kept as plain text"
# What an encoder is given at once. A word cache wastes time on few new words a call.
_USUAL_BYTES, _MOST_BYTES = 2**20, 2**21
_HEAP_BYTES = 30 * 2**20

_Writers = Mapping[tuple[str, str], ArrayWriter]


@attrs.frozen
class Task:
    """One part to encode. `expected` is the damaged shard that it stands in for, if any."""

    split: str
    number: int
    part: Any
    expected: Shard | None = None

    @property
    def name(self) -> str:
        return f"{self.split}-{self.number:05d}"

    def __str__(self) -> str:
        return f"part {self.number} of {self.split!r} ({quote(self.part, 200)})"


@attrs.frozen
class ShardWriter:
    problem: Problem
    encoders: dict[str, Encoder]
    dtypes: dict[str, str]
    classes: Classes
    recipe: Recipe
    workspace: Workspace

    def __call__(self, task: Task) -> Shard:
        # Checked here, not by the parent, so that resuming reads finished shards in parallel.
        if finished := self.workspace.delivered(task.name, Shard):
            return finished
        # Freeing one large array tells glibc to keep that much memory between blocks. Otherwise
        # it may return and refault each block's arrays, which costs a third of the time.
        np.empty(_HEAP_BYTES, np.uint8)
        stem = self.workspace.scratch / secrets.token_hex(8)
        paths = {key: stem.with_suffix(f".{'.'.join(key)}.partial") for key in self._arrays}
        try:
            shard, files = self._write(task, paths)
            if task.expected not in (None, shard):
                raise PluginError(
                    f"The problem {self.recipe.problem.name!r} or its encoder gave other ids for "
                    f"{task} than the first time, so the dataset cannot be repaired. Remove it."
                )
            self.workspace.deliver(task.name, shard, files)
        except OSError as error:
            raise cannot_write(self.workspace.out, error) from error
        finally:
            for path in paths.values():
                path.unlink(missing_ok=True)
        return shard

    @functools.cached_property
    def _arrays(self) -> dict[tuple[str, str], str]:
        """The type of each array in a shard, by its column and its role."""
        arrays: dict[tuple[str, str], str] = {}
        for field, dtype in self.dtypes.items():
            arrays |= {(field, "ids"): dtype, (field, "offsets"): "int64"}
        for name, kind in value_types(self.problem.values).items():
            arrays[name, "values"] = DTYPES[kind]
            arrays |= {(name, "offsets"): "int64"} if kind == "str" else {}
        return arrays

    def _write(
        self, task: Task, paths: dict[tuple[str, str], Path]
    ) -> tuple[Shard, dict[File, Path]]:
        counts, place = dict.fromkeys(self.encoders, Counts()), str(task)
        with contextlib.ExitStack() as stack:
            tallies = stack.enter_context(collecting_tallies())
            writers = {
                k: stack.enter_context(ArrayWriter(paths[k], t)) for k, t in self._arrays.items()
            }
            for (_, role), writer in writers.items():
                writer.append(np.zeros(int(role == "offsets"), np.int64))
            for columns in _joined(self._read(task, writers)):
                marked = [_spelling(self._markup[f], texts) for f, texts in columns.items()]
                tally(MARKUP, len(functools.reduce(np.union1d, marked)))
                for field, column in columns.items():
                    for texts in column.blocks(_MOST_BYTES):
                        rows = self._encode(field, texts, place)
                        _append(
                            writers[field, "ids"],
                            writers[field, "offsets"],
                            rows.values,
                            rows.offsets,
                        )
                        counts[field] += _count(texts, rows, self.encoders[field])
        prefix = f"{self.workspace.fingerprint}/{task.name}"
        files = {key: File.of(path, f"{prefix}.{'.'.join(key)}.npy") for key, path in paths.items()}
        shard = Shard(
            examples=writers[self.problem.fields[0], "offsets"].length - 1,
            tallies=dict(sorted(tallies.items())),
            columns={f: Column(counts[f], files[f, "ids"], files[f, "offsets"]) for f in counts},
            values={
                n: ValueFiles(files[n, "values"], files.get((n, "offsets")))
                for n in self.problem.values
            },
        )
        return shard, {files[key]: path for key, path in paths.items()}

    def _read(self, task: Task, writers: _Writers) -> Iterator[dict[str, Texts]]:
        """The fields of each block. Its values are written on the way."""
        place = str(task)
        for block in blocks_of(
            self.problem, task.part, self.recipe.problem.title("problem"), place
        ):
            self._write_values(block, writers, place)
            yield {field: Texts.of(block[field]) for field in self.encoders}

    def _encode(self, field: str, texts: Texts, place: str) -> Ragged:
        encoder, culprit = self.encoders[field], self.recipe.encoder_of(field).title("encoder")
        try:
            with blaming(culprit, f"in {place}"):
                rows = encoder.encode_batch(texts)
        except DataError as error:
            raise DataError(f"{culprit} failed in {place}: {error}") from error
        if not isinstance(rows, Ragged) or len(rows) != len(texts):
            raise PluginError(
                f"{culprit} failed in {place}: encode_batch must return an rc.Ragged with one row "
                "for each text."
            )
        for extreme in (rows.values.min(initial=0), rows.values.max(initial=0)):
            if not 0 <= int(extreme) < encoder.vocab_size:
                raise PluginError(
                    f"{culprit} returned the id {extreme} in {place}, which is outside its "
                    f"vocabulary, 0 to {encoder.vocab_size - 1}. Its vocab_size must cover every "
                    "id."
                )
        narrow = Ragged(rows.values.astype(self.dtypes[field], copy=False), rows.offsets)
        return narrow.ending_in(required_eos(encoder, "Preparing"))

    def _write_values(self, block: Block, writers: _Writers, place: str) -> None:
        for name in self.problem.values:
            column = self._labels[name](block[name], place) if name in self._labels else block[name]
            if isinstance(column, Texts):
                _append(
                    writers[name, "values"], writers[name, "offsets"], column.array, column.offsets
                )
            else:
                writers[name, "values"].append(column)

    @functools.cached_property
    def _labels(self) -> dict[str, LabelNumbers]:
        return {name: LabelNumbers(name, classes) for name, classes in self.classes.items()}

    @functools.cached_property
    def _markup(self) -> dict[str, dict[bytes, re.Pattern[bytes]]]:
        """For each field, a pattern for the special tokens that start with each byte."""
        patterns = {}
        for field, encoder in self.encoders.items():
            tokens = sorted({token.encode() for token in encoder.markup() if token})
            patterns[field] = {
                first: re.compile(b"|".join(re.escape(t) for t in tokens if t[:1] == first))
                for first in {token[:1] for token in tokens}
            }
        return patterns


def _joined(blocks: Iterator[dict[str, Texts]]) -> Iterator[dict[str, Texts]]:
    """The same rows, with neighbouring blocks joined up to the usual size."""
    run: list[dict[str, Texts]] = []
    held = 0
    for block in blocks:
        size = max(len(texts.buffer) + len(texts) for texts in block.values())
        if any(type(texts) is not Texts for texts in block.values()):
            size = _USUAL_BYTES  # Joining would lose what the reader knows of its words.
        if run and held + size > _USUAL_BYTES:
            yield _concatenated(run)
            run, held = [], 0
        run.append(block)
        held += size
    if run:
        yield _concatenated(run)


def _concatenated(blocks: Sequence[dict[str, Texts]]) -> dict[str, Texts]:
    return {field: Texts.concatenate([block[field] for block in blocks]) for field in blocks[0]}


def _spelling(patterns: Mapping[bytes, re.Pattern[bytes]], texts: Texts) -> Ints:
    """The rows that hold a match. A search for one byte clears most blocks at no cost."""
    present = [pattern for first, pattern in patterns.items() if first in texts.buffer]
    spans = [match.span() for pattern in present for match in pattern.finditer(texts.buffer)]
    starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
    rows = texts.offsets.searchsorted(starts, "right") - 1
    return np.unique(rows[ends <= texts.offsets[rows + 1]]) if spans else rows


def _append(data: ArrayWriter, ends: ArrayWriter, values: Ints, offsets: Ints) -> None:
    ends.append(offsets[1:] + data.length)
    data.append(values)


def _count(texts: Texts, rows: Ragged, encoder: Encoder) -> Counts:
    specials = encoder.specials
    # GPT-2, which can spell anything, lists its EOS as its unknown token too.
    has_unknown = specials.unk not in (None, specials.eos)
    return Counts(
        tokens=len(rows.values),
        words=count_words(texts) + len(texts),
        bytes=len(texts.buffer) + len(texts),
        unknown=int(np.count_nonzero(rows.values == specials.unk)) if has_unknown else 0,
        empty=int(np.count_nonzero(texts.lengths == 0)),
        longest=int(rows.lengths.max()),
    )
