"""The steps of one run on a folder: learn, list the parts, encode them, and publish."""

import collections
import logging
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import attrs

from registry_core.errors import blaming
from registry_core.io.checksums import digest_of
from registry_core.io.sources import Source
from registry_core.kinds.encoder import Encoder
from registry_core.preparing.encoding import BlockEncoder
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.labels import Classes, find_classes
from registry_core.preparing.markup import refuse_markup
from registry_core.preparing.overlap import Overlap
from registry_core.preparing.shards import ShardMaker, ShardTask, Written
from registry_core.preparing.vocabulary import stored
from registry_core.preparing.workers import Workers
from registry_core.preparing.workspace import Workspace
from registry_core.rows.stream import empty_split
from registry_core.rows.values import value_types
from registry_core.store.checks import require_sound
from registry_core.store.columns import ShardedColumn
from registry_core.store.manifest import Manifest, TrackRecord, Vocabulary
from registry_core.store.manifest_file import to_json
from registry_core.store.shard_records import File, SplitRecord
from registry_core.store.stored_encoder import restore_encoder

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


class Build:
    """A run that checks `splits`, and that keeps what `base` learned unless it must `relearn`.

    If it is `apart`, it writes into a subfolder that no earlier manifest has used. `head` is the
    new manifest but for its splits.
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
        self._job = job
        inputs = job.inputs
        name = inputs.fingerprint
        if apart:
            name = digest_of([name, to_json(job.old).decode()])[:32]
        self.workspace = Workspace(job.out, name, inputs.stamp())
        self.workspace.begin(job.old)
        scratch = self.workspace.scratch
        workplace = job.workers.share(scratch, inputs.components(), inputs.files.sizes())
        self._problem = problem = inputs.problem.as_stored(workplace)

        with blaming(inputs.title, "to check its splits"):
            self._notes = problem.audit([s for s in problem.splits if s in splits], problem)
            at_hand = [split for split, digest in inputs.files.digests.items() if digest]
            overlap = Overlap.within(problem, splits, at_hand, workplace)
        kept = base.classes if base and not relearn else {}
        classes = find_classes([problem], {**inputs.classes, **kept}, workplace)
        fitted = {group: self._fitted(group, base, relearn) for group in inputs.encoders.groups}
        vocabularies, encoders = {}, {}
        for field in problem.fields:
            vocabularies[field], encoders[field] = fitted[inputs.encoders.group_of(field)]
        for transform in problem.transforms:
            transform.check_encoders(encoders)

        self.head = self._head(base, classes, vocabularies, encoders[problem.fields[-1]])
        self._learned = [classes, [each.contents() for each in vocabularies.values()]]
        encode = BlockEncoder(problem, encoders, classes)
        self.maker = ShardMaker(self.head, encode, self.workspace, overlap)

    def _fitted(
        self, fields: tuple[str, ...], base: Manifest | None, relearn: bool
    ) -> tuple[Vocabulary, Encoder]:
        """The encoder that `fields` share, once it is stored."""
        job = self._job
        given = job.inputs.encoders.groups[fields]
        held = base.vocabulary_of(fields[-1]) if base else None
        if held and given.needs_fit and not relearn and job.is_sound(held.files):
            require_sound(job.out, held.files, read=True)
            encoder = restore_encoder(type(given), job.out / held.path)
            return Vocabulary.of(encoder, held.files, held.folder), encoder
        name = "encoder" if self._problem.fields[-1] in fields else f"encoder-{fields[-1][:70]}"
        return stored(
            given, lambda: job.inputs.learn(fields, self._problem), self.workspace, name, held
        )

    def _head(
        self, base: Manifest | None, classes: Classes, stored: dict[str, Vocabulary], last: Encoder
    ) -> Manifest:
        """`base` knows the files of any splits that are no longer at hand."""
        problem, inputs = self._problem, self._job.inputs
        digests, names = (base.sources, base.file_names) if base else ({}, {})
        with blaming(inputs.title, "to give its remarks and template"):
            remarks = tuple(problem.remarks())
            template = problem.chat_template(last)
        return Manifest(
            fingerprint=inputs.fingerprint,
            recipe=inputs.recipe,
            sources={name: now or digests.get(name) for name, now in inputs.files.digests.items()},
            file_names=dict(sorted((names | inputs.files.names).items())),
            fields=tuple(problem.fields),
            values=value_types(problem.values),
            tracks={name: TrackRecord(t.field, t.word) for name, t in problem.tracks.items()},
            whole_rows=problem.encodes_itself,
            chat_template=template,
            classes=classes,
            remarks=remarks,
            vocabulary=stored[problem.fields[-1]],
            field_vocabularies={field: stored[field] for field in inputs.recipe.field_encoders},
            splits={},
        )

    def tasks(self, splits: Collection[str], old: Mapping[str, SplitRecord]) -> list[ShardTask]:
        """The parts of `splits`, each with the shard of `old` that may stand in for it."""
        inputs = self._job.inputs
        tasks = []
        for split in self._in_order(splits):
            with blaming(inputs.title, "to list its parts", sparing=OSError):
                if not (parts := self._problem.parts(split)):
                    raise empty_split(split)
                keys = inputs.part_keys(split, parts, digest_of(self._learned))
            by_place = dict(enumerate(_written(old[split]) if split in old else ()))
            by_key = {each.part.key: each for each in by_place.values() if each.part.key}
            for number, (part, key) in enumerate(zip(parts, keys, strict=True)):
                before = by_key.get(key or "", by_place.get(number))
                is_unchanged = key in by_key and self._job.is_sound(by_key[key].files())
                tasks.append(ShardTask(split, number, part, key, before, is_unchanged))
        return tasks

    def encode(
        self, splits: Collection[str], old: Mapping[str, SplitRecord]
    ) -> dict[str, SplitRecord]:
        """Make the shards of `splits`, but for those of `old` that are still good."""
        tasks = self.tasks(splits, old)
        todo = [task for task in tasks if not task.kept]
        done = len(tasks) - sum(not self.workspace.claims(task.name) for task in todo)
        parts = "1 part" if len(tasks) == 1 else f"{len(tasks):,} parts"
        log.info("Encoding %s%s", parts, f", of which {done:,} are done" if done else "")
        made = iter(list(self.run(self.maker.make, todo, "Encoding")))
        written = collections.defaultdict(list)
        for task in tasks:
            written[task.split].append(task.kept or next(made))
        records = {}
        for split, own in written.items():
            shards = [each.shard for each in own]
            origins = tuple(each.part for each in own)
            records[split] = record = SplitRecord.of(shards, self.head.fields, {}, parts=origins)
            if not record.examples:
                counts = [f"{what} ({count:,})." for what, count in record.tallies.items()]
                raise empty_split(split, *(self._problem.losses(0, record.tallies) or counts))
        return records

    def run(
        self, work: Callable[..., T], tasks: Sequence[ShardTask], doing: str
    ) -> Generator[T, None, None]:
        """The result of each task, in order."""
        sizes = []
        if self._job.workers.can_stream:
            # Each part's share of the bytes of its files, as far as the problem names them.
            files = [[*(self._problem.part_files(task.part) or {}).values()] for task in tasks]
            sharing = collections.Counter(file for own in files for file in own)
            shares = {file: (Source.of(file).size or 0) / count for file, count in sharing.items()}
            sizes = [sum(shares[file] for file in own) for own in files]
        return self._job.workers.each_sharing_largest(work, tasks, sizes, doing)

    def publish(self, records: Mapping[str, SplitRecord], **changes: Any) -> Manifest:
        """Make the dataset appear, with these splits and these changes to `head`."""
        problem, fields = self._problem, self.head.fields
        memos = [part.copies for part in records["train"].parts] if "train" in records else []
        overlaps = self.maker.overlap.notes(problem, memos)
        splits = {}
        for name in self._in_order(records):
            record = records[name]
            with blaming(self._job.inputs.title, "to give its published counts"):
                published = dict(problem.published_counts(name))
            losses = problem.losses(record.examples, record.tallies)
            notes = (*self._notes.get(name, ()), *overlaps.get(name, ()), *losses)
            percentiles = record.percentiles or {
                f: ShardedColumn(self.workspace.path, record.shards, f, "uint8").percentiles()
                for f in fields
            }
            splits[name] = SplitRecord.of(
                record.shards,
                fields,
                published,
                notes=notes,
                percentiles=percentiles,
                parts=record.parts,
            )
        if not problem.citation and not any(split.published for split in splits.values()):
            refuse_markup(problem, splits, self.maker.encode.encoders.values())
        self._job.inputs.files.require_unchanged()
        manifest = attrs.evolve(self.head, splits=splits, **changes)
        return self.workspace.publish(manifest, self._job.old)

    def _in_order(self, splits: Collection[str]) -> list[str]:
        return [split for split in self._problem.splits if split in splits]


def _written(split: SplitRecord) -> list[Written]:
    """Each shard with its part; none if the two are cut in different places."""
    if [shard.examples for shard in split.shards] != [part.examples for part in split.parts]:
        return []
    return list(map(Written, split.shards, split.parts))
