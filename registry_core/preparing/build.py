"""The steps of one run on a folder: learn, list the parts, encode them, and publish."""

import collections
import functools
import logging
import secrets
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import attrs

from registry_core.errors import blaming
from registry_core.io.checksums import digest_of
from registry_core.io.sources import Source
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.encoding import BlockEncoder
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.labels import find_classes
from registry_core.preparing.markup import refuse_markup
from registry_core.preparing.overlap import Overlap
from registry_core.preparing.part_keys import part_keys
from registry_core.preparing.shards import ShardMaker, Task, Written
from registry_core.preparing.vocabulary import fitted
from registry_core.preparing.workers import Workers
from registry_core.preparing.workspace import Workspace
from registry_core.rows.stream import empty_split
from registry_core.rows.workplace import Workplace
from registry_core.store.columns import ShardedColumn
from registry_core.store.manifest import Manifest
from registry_core.store.manifest_file import to_json
from registry_core.store.shard_records import File, SplitRecord
from registry_core.version import __version__

log = logging.getLogger(__name__)

T = TypeVar("T")


class Job(NamedTuple):
    """What is asked for, and what the folder `out` holds. The caller has the folder's lock."""

    inputs: Inputs
    workers: Workers
    out: Path
    old: Manifest | None
    damaged: Collection[File] = ()

    @property
    def held(self) -> dict[str, SplitRecord]:
        """The old splits that the problem still has."""
        splits = self.old.splits if self.old else {}
        return {name: splits[name] for name in self.inputs.problem.splits if name in splits}

    def is_sound(self, files: Iterable[File]) -> bool:
        return not any(file in self.damaged for file in files)

    def workspace(self, *, apart: bool) -> Workspace:
        """Start or resume work; if `apart`, in a subfolder that no earlier manifest has used."""
        inputs, name = self.inputs, self.inputs.fingerprint
        if apart:
            name = digest_of([name, to_json(self.old).decode()])[:32]
        stamps = [(str(file), stamp) for file, stamp in inputs.stamps.items()]
        stamp = digest_of([__version__, stamps]) if inputs.identified else secrets.token_hex()
        workspace = Workspace(self.out, name, stamp)
        workspace.begin(self.old)
        self.workers.share(workspace.scratch, inputs.components(), inputs.sizes())
        return workspace


class Build:
    """A run that looks `splits` over, and that keeps what `base` learned unless it must `relearn`.

    `head` is the new manifest but for its splits.
    """

    def __init__(
        self,
        job: Job,
        splits: Collection[str],
        base: Manifest | None,
        *,
        relearn: bool,
        apart: bool,
    ) -> None:
        self.workspace = workspace = job.workspace(apart=apart)
        survey = functools.partial(job.workers.map, doing="Surveying")
        workplace = Workplace(workspace.surveys, survey)
        self._problem = problem = job.inputs.problem.as_stored(workplace)
        self._inputs = inputs = attrs.evolve(job.inputs, problem=problem)
        self._job, self._culprit = job, inputs.recipe.problem.title("problem")
        with blaming(self._culprit, "to look its splits over"):
            self._notes = problem.audit([s for s in problem.splits if s in splits], problem)
            at_hand = [split for split, digest in inputs.sources.items() if digest]
            overlap = Overlap.within(problem, splits, at_hand, workplace)
        kept = base.classes if base and not relearn else {}
        classes = find_classes([problem], {**inputs.classes, **kept}, workplace)
        stored: dict[str, Any] = {}
        for fields in inputs.encoders.groups:
            held = base.vocabulary_of(fields[-1]) if base else None
            keep = bool(held and not relearn and job.is_sound(held.files))
            stored |= dict.fromkeys(fields, fitted(inputs, fields, workspace, held, keep))
        vocabularies, encoders = ({f: stored[f][n] for f in problem.fields} for n in (0, 1))
        Transformed(problem).check_encoders(encoders)
        self.head = inputs.manifest(base, classes, vocabularies, encoders[problem.fields[-1]])
        context = digest_of([classes, [each.contents() for each in vocabularies.values()]])
        encode = BlockEncoder(problem, encoders, classes)
        self.maker = ShardMaker(self.head, encode, workspace, context, overlap)

    def tasks(self, splits: Collection[str], old: Mapping[str, SplitRecord]) -> list[Task]:
        """The parts of `splits`, each with the shard of `old` that may stand in for it."""
        tasks = []
        for split in (split for split in self._problem.splits if split in splits):
            with blaming(self._culprit, "to list its parts", sparing=OSError):
                if not (parts := self._problem.parts(split)):
                    raise empty_split(split)
                keys = part_keys(self._inputs, self.maker.context, split, parts)
            by_place = dict(enumerate(_written(old[split]) if split in old else ()))
            by_key = {each.part.key: each for each in by_place.values()}
            for number, (part, key) in enumerate(zip(parts, keys, strict=True)):
                same = by_key.get(key) if key else None
                is_unchanged = bool(same and self._job.is_sound(same.files()))
                tasks += [
                    Task(split, number, part, key, same or by_place.get(number), is_unchanged)
                ]
        return tasks

    def encode(self, tasks: Sequence[Task]) -> dict[str, SplitRecord]:
        todo, done = [task for task in tasks if not task.kept], collections.defaultdict(list)
        before = len(tasks) - sum(not self.workspace.claims(task.name) for task in todo)
        said = f", of which {before:,} are done" if before else ""
        log.info("Encoding %s part%s%s", f"{len(tasks):,}", "s" * (len(tasks) != 1), said)
        made = {}
        with self.workspace.flushing() as flush:
            for task, new in zip(todo, self.run(self.maker.make, todo, "Encoding"), strict=True):
                made[task.name] = new
                flush(new.files())
        for task in tasks:
            done[task.split].append(task.kept or made[task.name])
        records = {}
        for split, own in done.items():
            shards, parts = [each.shard for each in own], tuple(each.part for each in own)
            records[split] = SplitRecord.of(shards, self.head.fields, {}, parts=parts)
            if not records[split].examples:
                tallies = records[split].tallies
                losses = Transformed(self._problem).losses(0, tallies)
                raise empty_split(split, *(losses or (f"{k} ({n:,})." for k, n in tallies.items())))
        return records

    def run(
        self, work: Callable[..., T], tasks: Sequence[Task], doing: str
    ) -> Generator[T, None, None]:
        """The result of each task, in order."""
        if not (workers := self._job.workers).can_stream:
            return workers.each(work, tasks, doing)
        # Each part's share of the bytes of its files, as far as the problem names them.
        files = [[*(self._problem.part_files(task.part) or {}).values()] for task in tasks]
        sharing = collections.Counter(file for own in files for file in own)
        sizes = {file: (Source.of(file).size or 0) / count for file, count in sharing.items()}
        shares = [sum(sizes[file] for file in own) for own in files]
        return workers.each_sharing_largest(work, tasks, shares, doing)

    def publish(self, records: Mapping[str, SplitRecord], **changes: Any) -> Manifest:
        """Make the dataset appear, with these splits and these changes to `head`."""
        problem, splits = self._problem, {}
        memos = [part.copies for part in records["train"].parts] if "train" in records else []
        overlaps = dict(self.maker.overlap.notes(problem, memos))
        for name in (name for name in problem.splits if name in records):
            record, fields = records[name], self.head.fields
            with blaming(self._culprit, "to give its published counts"):
                published = dict(problem.published_counts(name))
            notes = [*self._notes.get(name, ()), *([overlaps[name]] if name in overlaps else [])]
            notes += Transformed(problem).losses(record.examples, record.tallies)
            percentiles = record.percentiles or {
                f: ShardedColumn(self.workspace.path, record.shards, f, "uint8").percentiles()
                for f in fields
            }
            rest = {"notes": tuple(notes), "percentiles": percentiles, "parts": record.parts}
            splits[name] = SplitRecord.of(record.shards, fields, published, **rest)
        if not problem.citation and not any(split.published for split in splits.values()):
            refuse_markup(problem, splits, self.maker.encode.encoders.values())
        self._inputs.require_same_sources()
        manifest = attrs.evolve(self.head, splits=splits, **changes)
        return self.workspace.publish(manifest, self._job.old)


def _written(split: SplitRecord) -> list[Written]:
    """Each shard with its part; none if the two are cut in different places."""
    if [shard.examples for shard in split.shards] != [part.examples for part in split.parts]:
        return []
    return list(map(Written, split.shards, split.parts))
