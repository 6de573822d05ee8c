"""The steps of one run on a folder: learn, list the parts, encode them, and publish."""

import collections
import contextlib
import functools
import logging
import secrets
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import attrs

from registry_core.errors import Error, blaming
from registry_core.io.checksums import digest_of
from registry_core.io.sources import Source
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.encoding import BlockEncoder
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.labels import find_classes
from registry_core.preparing.markup import refuse_markup
from registry_core.preparing.overlap import OwnOverlap
from registry_core.preparing.part_keys import PartKeys
from registry_core.preparing.shards import ShardWriter, Task, Written
from registry_core.preparing.vocabulary import fitted
from registry_core.preparing.workers import LEAST_BYTES_SHARED, Workers
from registry_core.preparing.workspace import Workspace, tidy
from registry_core.rows.stream import empty_split
from registry_core.rows.values import value_types
from registry_core.rows.workplace import Workplace
from registry_core.store.columns import ShardedColumn
from registry_core.store.manifest import Manifest, TrackRecord, to_json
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


@contextlib.contextmanager
def building(
    job: Job, splits: Collection[str], base: Manifest | None, *, relearn: bool, apart: bool
) -> Iterator["Build"]:
    """Start or resume a run. Unless it must `relearn`, it keeps what `base` has learned.

    `apart` asks for a subfolder that no reader of this or an earlier manifest has used.
    """
    inputs, name = job.inputs, job.inputs.fingerprint
    if apart:
        name = digest_of([name, to_json(job.old).decode()])[:32]
    stamps = [(str(file), stamp) for file, stamp in inputs.stamps.items()]
    stamp = digest_of([__version__, stamps]) if inputs.identified else secrets.token_hex()
    workspace = Workspace(job.out, name, stamp)
    tidy(job.out, keep=job.old, spare=workspace.scratch)
    workspace.begin()
    job.workers.share(workspace.scratch, inputs.components(), inputs.sizes())
    try:
        yield Build(job, workspace, splits, base, relearn)
    except Error:
        inputs.require_same_sources()  # The likelier cause, if it is so.
        raise


class Build:
    """`head` is the new manifest but for its splits."""

    def __init__(
        self,
        job: Job,
        workspace: Workspace,
        splits: Collection[str],
        base: Manifest | None,
        relearn: bool,
    ) -> None:
        workplace = Workplace(
            workspace.surveys, functools.partial(job.workers.map, doing="Surveying")
        )
        self._job, self._problem = job, (problem := job.inputs.problem.as_stored(workplace))
        self._inputs = inputs = attrs.evolve(job.inputs, problem=problem)
        self._culprit = inputs.recipe.problem.title("problem")
        with blaming(self._culprit, "to look its splits over"):
            self._notes = problem.audit([s for s in problem.splits if s in splits], problem)
            at_hand = [split for split, digest in inputs.sources.items() if digest]
            overlap = OwnOverlap(problem, splits, at_hand, workplace)
        kept = base.classes if base and not relearn else {}
        classes = find_classes([problem], {**inputs.classes, **kept}, workplace)
        stored: dict[str, Any] = {}
        for fields in inputs.encoders.groups:
            held = base.vocabulary_of(fields[-1]) if base else None
            keep = bool(held and not relearn and job.is_sound(held.files))
            stored |= dict.fromkeys(fields, fitted(inputs, fields, workspace, held, keep))
        vocabularies, encoders = ({f: stored[f][n] for f in problem.fields} for n in (0, 1))
        Transformed(problem).check_encoders(encoders)
        last, known = problem.fields[-1], base.sources if base else {}
        names = (base.file_names if base else {}) | inputs.file_names
        with blaming(self._culprit, "to give its remarks and template"):
            remarks, template = tuple(problem.remarks()), problem.chat_template(encoders[last])
        self.head = Manifest(
            fingerprint=inputs.fingerprint,
            recipe=inputs.recipe,
            sources={name: now or known.get(name) for name, now in inputs.sources.items()},
            file_names=dict(sorted(names.items())),
            fields=tuple(problem.fields),
            values=value_types(problem.values),
            tracks={name: TrackRecord(t.field, t.word) for name, t in problem.tracks.items()},
            whole_rows=problem.encodes_itself,
            chat_template=template,
            classes=classes,
            remarks=remarks,
            vocabulary=vocabularies[last],
            field_vocabularies={f: vocabularies[f] for f in inputs.recipe.field_encoders},
            splits={},
        )
        context = digest_of([classes, [each.contents() for each in vocabularies.values()]])
        self.writer = ShardWriter(
            BlockEncoder(problem, encoders, classes), workspace, context, overlap
        )

    def tasks(self, splits: Collection[str]) -> list[Task]:
        key_of, tasks = PartKeys(self._inputs, self.writer.context), []
        with blaming(self._culprit, "to list its parts", sparing=OSError):
            for split in (split for split in self._problem.splits if split in splits):
                if not (parts := self._problem.parts(split)):
                    raise empty_split(split)
                tasks += [Task(split, n, p, key_of(split, n, p)) for n, p in enumerate(parts)]
        return tasks

    def encode(self, tasks: Sequence[Task], kept: Mapping[str, Written]) -> dict[str, Written]:
        """Each task's shard by its name. Those that are not `kept` are written."""
        todo, done = [task for task in tasks if task.name not in kept], dict(kept)
        before = len(tasks) - sum(not self.writer.workspace.claims(task.name) for task in todo)
        said = f", of which {before:,} are done" if before else ""
        log.info("Encoding %s part%s%s", f"{len(tasks):,}", "s" * (len(tasks) != 1), said)
        with self.writer.workspace.flushing() as flush:
            for task, written in zip(
                todo, self.run(self.writer.write, todo, "Encoding"), strict=True
            ):
                done[task.name] = written
                flush(written.files())
        return done

    def run(
        self, work: Callable[..., T], tasks: Sequence[Task], doing: str
    ) -> Generator[T, None, None]:
        """The result of each task, in order. One that is most of the work is read here, and the
        workers help to encode its blocks."""
        workers = self._job.workers
        sizes = self._sizes(tasks) if workers.can_stream else []
        if sizes and max(sizes) > max(LEAST_BYTES_SHARED, 0.6 * sum(sizes)):
            largest = sizes.index(max(sizes))
            yield from workers.each(work, tasks[:largest], doing)
            yield work(tasks[largest], workers.stream)
            tasks = tasks[largest + 1 :]
        yield from workers.each(work, tasks, doing)

    def _sizes(self, tasks: Sequence[Task]) -> list[float]:
        """Each part's share of the bytes of its files, as far as the problem names them."""
        files = [[*(self._problem.part_files(task.part) or {}).values()] for task in tasks]
        sharing = collections.Counter(file for own in files for file in own)
        return [sum((Source.of(f).size or 0) / sharing[f] for f in own) for own in files]

    def records(self, tasks: Sequence[Task], done: Mapping[str, Written]) -> dict[str, SplitRecord]:
        records = {}
        for split in dict.fromkeys(task.split for task in tasks):
            own = [done[task.name] for task in tasks if task.split == split]
            shards, parts = [each.shard for each in own], tuple(each.part for each in own)
            records[split] = SplitRecord.of(shards, self.head.fields, {}, parts=parts)
            if not records[split].examples:
                raise empty_split(split)
        return records

    def publish(self, records: Mapping[str, SplitRecord], **changes: Any) -> Manifest:
        """Make the dataset appear, with these splits and these changes to `head`."""
        problem, overlaps, splits = self._problem, dict(self.writer.overlap.notes()), {}
        for name in (name for name in problem.splits if name in records):
            record, fields = records[name], self.head.fields
            with blaming(self._culprit, "to give its published counts"):
                published = dict(problem.published_counts(name))
            notes = [*self._notes.get(name, ()), *([overlaps[name]] if name in overlaps else [])]
            notes += Transformed(problem).losses(record.examples, record.tallies)
            percentiles = record.percentiles or {
                f: ShardedColumn(self._job.out, record.shards, f, "uint8").percentiles()
                for f in fields
            }
            rest = {"notes": tuple(notes), "percentiles": percentiles, "parts": record.parts}
            splits[name] = SplitRecord.of(record.shards, fields, published, **rest)
        if not problem.citation and not any(split.published for split in splits.values()):
            refuse_markup(problem, splits, self.writer.encode.encoders.values())
        self._inputs.require_same_sources()
        manifest = attrs.evolve(self.head, splits=splits, **changes)
        return self.writer.workspace.publish(manifest, self._job.old)
