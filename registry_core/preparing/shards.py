"""Read one part, encode it and write it as one shard. This is nearly all that a worker does."""

import collections
import contextlib
import functools
import secrets
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from registry_core.arrays import Ints, Ragged, Texts
from registry_core.errors import quote
from registry_core.preparing.comparing import RowsDigest
from registry_core.preparing.encoding import BlockEncoder, EncodedBlock, with_texts
from registry_core.preparing.overlap import OwnOverlap
from registry_core.preparing.part_keys import is_surveyed
from registry_core.preparing.workspace import Workspace, cannot_write
from registry_core.rows.blocks import (
    Block,
    collecting_tallies,
    copy_of,
    fields_of,
    join_blocks,
    origins_of,
)
from registry_core.rows.origins import LINES_PASSED
from registry_core.rows.stream import blocks_of
from registry_core.rows.tracks import FILLS, TRACK_DTYPES
from registry_core.rows.values import value_types
from registry_core.store.manifest import dtype_for
from registry_core.store.npy import ArrayWriter
from registry_core.store.provenance import write_origins
from registry_core.store.shard_records import (
    Counts,
    FieldFiles,
    File,
    PartRecord,
    Shard,
    TrackFile,
    ValueFiles,
)
from registry_core.store.values import DTYPES

_USUAL_BYTES = 2**20  # A word cache wastes time on few new words a call.
_HEAP_BYTES = 30 * 2**20

MapBlocks = Callable[[Callable[[Block], EncodedBlock], Iterator[Block]], Iterable[EncodedBlock]]


@attrs.frozen
class Written:
    """What one part became. `context` is a digest of the vocabularies and classes."""

    shard: Shard
    part: PartRecord
    context: str = ""

    def files(self) -> list[File]:
        return [*self.shard.files(), self.part.origins]

    def contents(self) -> tuple[object, ...]:
        """Equal where the examples and all that is recorded of them are."""
        counts = [column.counts for column in self.shard.columns.values()]
        notes = *self.shard.tallies.items(), self.part.files, self.part.lines_passed
        return *(file.sha256 for file in self.files()), *counts, *notes


@attrs.frozen
class Task:
    """One part to encode."""

    split: str
    number: int
    part: Any
    key: str | None

    @property
    def name(self) -> str:
        return f"{self.split}-{self.number:05d}"

    def __str__(self) -> str:
        return f"part {self.number} of {self.split!r} ({quote(self.part, 200)})"


@attrs.frozen
class ShardWriter:
    encode: BlockEncoder
    workspace: Workspace
    context: str
    overlap: OwnOverlap

    def write(self, task: Task, map_blocks: MapBlocks = map) -> Written:
        # Checked here, not by the parent, so that resuming reads finished shards in parallel.
        finished = self.workspace.delivered(task.name, Written)
        if finished and finished.context == self.context:
            return finished
        with self._scratch([*self._arrays, "origins"]) as paths:
            with contextlib.ExitStack() as stack:
                writers = {
                    name: stack.enter_context(ArrayWriter(paths[name], dtype))
                    for name, dtype in self._arrays.items()
                }
                sink = _ShardSink(writers, self.encode)
                part, tallies = self._read(task, paths["origins"], sink.add, map_blocks)
            prefix = f"{self.workspace.name}/{task.name}"
            files = {name: File.of(paths[name], f"{prefix}.{name}.npy") for name in writers}
            written = Written(sink.shard(part.examples, tallies, files), part, self.context)
            moves = {file: paths[n] for n, file in (files | {"origins": part.origins}).items()}
            self.workspace.deliver(task.name, written, moves)
        return written

    def digest(self, task: Task, map_blocks: MapBlocks = map) -> tuple[PartRecord, str]:
        """Encode a part and keep only its origins, and a digest of its examples."""
        digest = RowsDigest()
        with self._scratch(["origins"]) as paths:
            part, _ = self._read(
                task, paths["origins"], lambda b: digest.add(b.columns), map_blocks
            )
            self.workspace.deliver(f"{task.name}.origins", part, {part.origins: paths["origins"]})
        return part, digest.hexdigest()

    def rows_digest(self, task: Task) -> str:
        """Of the text of a surveyed part, which is read and not encoded."""
        collections.deque(self._blocks(task, digest := RowsDigest()), maxlen=0)
        return digest.hexdigest()

    def _blocks(self, task: Task, digest: RowsDigest) -> Iterator[Block]:
        blocks = blocks_of(self.encode.problem, task.part, self.encode.titles[""], str(task))
        for block in self.overlap.watching(task.split, task.number, _joined(blocks)):
            if is_surveyed(task.part) and (origins := origins_of(block)):
                digest.add({**block, "@files": origins.numbers, "@lines": origins.lines})
            yield block

    def _read(
        self, task: Task, path: Path, sink: Callable[[EncodedBlock], None], map_blocks: MapBlocks
    ) -> tuple[PartRecord, dict[str, int]]:
        """Give each encoded block of a part to `sink`, and write their origins to `path`."""
        # Freeing one large array tells glibc to keep that much memory between blocks. Otherwise
        # it may return and refault each block's arrays, which costs a third of the time.
        np.empty(_HEAP_BYTES, np.uint8)
        digest, place = RowsDigest(), str(task)
        blocks = self._blocks(task, digest)
        names: dict[str, int] = {}
        examples = 0
        with collecting_tallies() as tallies, path.open("wb") as file:
            for block in map_blocks(functools.partial(self.encode, task.split, place), blocks):
                tallies.update(block.tallies)
                if len(block.origins):
                    sink(block)
                    write_origins(file, block.origins, names)
                    examples += len(block.origins)
        origins = File.of(path, f"{self.workspace.name}/{task.name}.origins")
        rows = digest.hexdigest() if is_surveyed(task.part) else None
        passed, copies = tallies.pop(LINES_PASSED, None), self.overlap.memo(task.split, task.number)
        part = PartRecord(examples, tuple(names), origins, passed, task.key, rows, copies)
        return part, dict(sorted(tallies.items()))

    @contextlib.contextmanager
    def _scratch(self, names: list[str]) -> Iterator[dict[str, Path]]:
        stem = secrets.token_hex(8)
        paths = {name: self.workspace.scratch / f"{stem}.{name}.partial" for name in names}
        try:
            yield paths
        except OSError as error:
            raise cannot_write(self.workspace.out, error) from error
        finally:
            for path in paths.values():
                path.unlink(missing_ok=True)

    @functools.cached_property
    def _arrays(self) -> dict[str, str]:
        """The type of each array in a shard, by the middle of its file's name."""
        problem = self.encode.problem
        arrays = {f"{n}.track": TRACK_DTYPES[track.word] for n, track in problem.tracks.items()}
        for field, encoder in self.encode.encoders.items():
            arrays |= {f"{field}.ids": dtype_for(encoder), f"{field}.offsets": "int64"}
        for name, kind in value_types(problem.values).items():
            arrays[f"{name}.values"] = DTYPES[kind]
            arrays |= {f"{name}.offsets": "int64"} if kind == "str" else {}
        return arrays


class _ShardSink:
    """Appends encoded blocks to the arrays of one shard, and counts what they hold."""

    def __init__(self, writers: dict[str, ArrayWriter], encode: BlockEncoder) -> None:
        self._writers, self._problem = writers, encode.problem
        self._counts = dict.fromkeys(encode.encoders, Counts())
        self._marked: collections.Counter[str] = collections.Counter()
        for name, writer in writers.items():
            writer.append(np.zeros(int(name.endswith(".offsets")), np.int64))

    def add(self, block: EncodedBlock) -> None:
        for name, column in block.columns.items():
            if track := self._problem.tracks.get(name):
                self._writers[f"{name}.track"].append(column.values)
                self._marked[name] += int(np.count_nonzero(column.values != FILLS[track.word]))
            elif isinstance(column, Ragged):
                self._append(name, "ids", column.values, column.offsets)
                self._counts[name] += block.counts[name]
            elif isinstance(column, Texts):
                self._append(name, "values", column.array, column.offsets)
            else:
                self._writers[f"{name}.values"].append(column)

    def _append(self, name: str, role: str, values: Ints, offsets: Ints) -> None:
        data = self._writers[f"{name}.{role}"]
        self._writers[f"{name}.offsets"].append(offsets[1:] + data.length)
        data.append(values)

    def shard(self, examples: int, tallies: dict[str, int], files: dict[str, File]) -> Shard:
        values, tracks = self._problem.values, self._problem.tracks
        return Shard(
            examples,
            tallies,
            {
                f: FieldFiles(c, files[f"{f}.ids"], files[f"{f}.offsets"])
                for f, c in self._counts.items()
            },
            {n: ValueFiles(files[f"{n}.values"], files.get(f"{n}.offsets")) for n in values},
            {n: TrackFile(files[f"{n}.track"], self._marked[n]) for n in tracks},
        )


def _joined(blocks: Iterator[Block]) -> Iterator[Block]:
    """The same rows, with fields as `Texts`, and neighbours joined up to the usual size."""
    run: list[Block] = []
    held = 0
    for block in map(with_texts, blocks):
        fields = {field: block[field] for field in fields_of(block)}
        size = max(len(texts.buffer) + len(texts) for texts in fields.values())
        if any(type(texts) is not Texts for texts in fields.values()):
            size = _USUAL_BYTES  # Joining would lose what the reader knows of its words.
        if run and held + size > _USUAL_BYTES:
            yield join_blocks(run)
            run, held = [], 0
        run.append(copy_of(block))
        held += size
    if run:
        yield join_blocks(run)
