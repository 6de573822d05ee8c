"""Make one part's shard, unless there is one that is still good. This is a worker's job."""

import collections
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import attrs

from registry_core.arrays import Texts, keep_freed_memory
from registry_core.io.checksums import digest_of
from registry_core.preparing.comparing import RowsDigest
from registry_core.preparing.encoding import BlockEncoder, EncodedBlock, with_texts
from registry_core.preparing.overlap import Overlap
from registry_core.preparing.workspace import Workspace
from registry_core.rows.blocks import Block, collecting_tallies, fields_of, joined, origins_of
from registry_core.rows.origins import LINES_PASSED
from registry_core.rows.stream import PartReader
from registry_core.store.manifest import Manifest
from registry_core.store.provenance import write_origins
from registry_core.store.shard_records import File, PartRecord, Shard
from registry_core.store.shard_writer import ShardWriter

# A word cache wastes time on few new words a call. On 2,000 small files: 0.8 s for 2.7.
# Four blocks of a file pass this size, and stay within the 1 MiB that the cache takes at once.
_USUAL_BYTES = 800_000

MapBlocks = Callable[[Callable[[Block], EncodedBlock], Iterator[Block]], Iterable[EncodedBlock]]


@attrs.frozen
class Written:
    """What one part became."""

    shard: Shard
    part: PartRecord

    def files(self) -> list[File]:
        return [*self.shard.files(), self.part.origins]

    def contents(self) -> list[object]:
        """Equal where the examples and all that the shard records of them are."""
        counts = [column.counts for column in self.shard.columns.values()]
        return [*(file.sha256 for file in self.files()), counts, self.shard.tallies]


class ShardTask(NamedTuple):
    """One part to encode. `old` is what it became before, or else the part in its place."""

    split: str
    number: int
    part: PartReader
    key: str | None
    old: Written | None
    is_unchanged: bool  # Whether `old` has the same key, and is sound.

    @property
    def name(self) -> str:
        return f"{self.split}-{self.number:05d}"

    @property
    def kept(self) -> Written | None:
        """`old`, if it is good for certain. A survey may now keep other rows of the same file."""
        is_certain = self.is_unchanged and not self.part.is_surveyed
        return self.old if is_certain and self.old and not self.old.part.rows else None


class ShardMaker(NamedTuple):
    head: Manifest
    encode: BlockEncoder
    workspace: Workspace
    overlap: Overlap

    def make(self, task: ShardTask, map_blocks: MapBlocks = map) -> Written:
        # Checked here, not by the parent, so that resuming reads finished shards in parallel.
        finished = self.workspace.delivered(task.name, Written)
        if finished and finished.part.key == task.key:
            return finished
        old = task.old
        if old and task.is_unchanged:  # Reading it shows whether a survey keeps the same rows.
            rows = RowsDigest()
            with collecting_tallies() as read_tallies:
                collections.deque(self._blocks(task, rows, set()), maxlen=0)
            if old.part.rows == _rows_digest(task, rows, read_tallies):
                return old
        with self.workspace.draft() as draft:
            with ShardWriter(draft / task.name, self.head) as writer:
                part, tallies = self._encode(
                    task, draft, lambda block: writer.add(block.columns, block.counts), map_blocks
                )
            written = Written(writer.record(tallies, self.workspace.file), part)
            paths = [draft / Path(file.path).name for file in written.files()]
            # A shard that comes out as before keeps its place, which repairs it if it is damaged.
            if old and old.contents() == written.contents():
                written = Written(old.shard, attrs.evolve(part, origins=old.part.origins))
            self.workspace.deliver(task.name, written, written.files(), paths)
        return written

    def digest(self, task: ShardTask, map_blocks: MapBlocks = map) -> tuple[PartRecord, str]:
        """Encode a part and keep only its origins, and a digest of its examples."""
        digest = RowsDigest()
        with self.workspace.draft() as draft:
            part, _ = self._encode(task, draft, lambda b: digest.add(b.columns), map_blocks)
            self.workspace.deliver(f"{task.name}.origins", None, [part.origins], [*draft.iterdir()])
        return part, digest.hexdigest()

    def _blocks(self, task: ShardTask, digest: RowsDigest, copied: set[int]) -> Iterator[Block]:
        """The part's blocks. `copied` gets the held-out keys that a part of train has too."""
        for block in joined(map(with_texts, task.part.blocks()), _size, _USUAL_BYTES):
            if task.split == "train":
                copied.update(self.overlap.places_in(block))
            if task.part.is_surveyed and (origins := origins_of(block)):
                digest.add({**block, "@files": origins.numbers, "@lines": origins.lines})
            yield block

    def _encode(
        self,
        task: ShardTask,
        draft: Path,
        sink: Callable[[EncodedBlock], None],
        map_blocks: MapBlocks,
    ) -> tuple[PartRecord, dict[str, int]]:
        """Give each encoded block of a part to `sink`, and write their origins into `draft`."""
        keep_freed_memory()
        path = draft / f"{task.name}.origins"
        digest = RowsDigest()
        examples = 0
        copied: set[int] = set()
        encode = functools.partial(self.encode, task.split, task.part.place)
        names: dict[str, int] = {}
        tallies: collections.Counter[str] = collections.Counter()
        with collecting_tallies() as in_reading, path.open("wb") as file:
            for block in map_blocks(encode, self._blocks(task, digest, copied)):
                tallies.update(block.tallies)
                if len(block.origins):
                    sink(block)
                    write_origins(file, block.origins, names)
                    examples += len(block.origins)
        tallies.update(in_reading)
        part = PartRecord(
            examples=examples,
            files=tuple(names),
            origins=self.workspace.file(path),
            lines_passed=tallies.pop(LINES_PASSED, None),
            key=task.key,
            rows=_rows_digest(task, digest, in_reading),
            copies=self.overlap.memo(copied) if task.split == "train" else None,
        )
        return part, dict(sorted(tallies.items()))


def _rows_digest(task: ShardTask, rows: RowsDigest, tallies: dict[str, int]) -> str | None:
    """The tallies count too, since another transform may now be the one that drops a row."""
    digest = digest_of([rows.hexdigest(), sorted(tallies.items())])[:32]
    return digest if task.part.is_surveyed else None


def _size(block: Block) -> float:
    columns = [block[field] for field in fields_of(block)]
    if any(type(texts) is not Texts for texts in columns):
        return math.inf  # Joining would lose what the reader knows of its words.
    return max(len(texts.buffer) + len(texts) for texts in columns)
