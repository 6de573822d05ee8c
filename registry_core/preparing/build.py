"""The four ways to bring a folder's dataset up to date: anew, extend, update and confirm."""

import collections
import contextlib
import functools
import json
import logging
import secrets
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs

from registry_core.errors import DataError, Error, blaming, quote
from registry_core.io.checksums import digest_of
from registry_core.io.compression import is_compressed
from registry_core.io.sources import Source
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.comparing import Comparison, MismatchError
from registry_core.preparing.encoding import MARKUP, BlockEncoder
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.labels import find_classes
from registry_core.preparing.overlap import OwnOverlap
from registry_core.preparing.part_keys import PartKeys, is_surveyed
from registry_core.preparing.shards import ShardWriter, Task, Written
from registry_core.preparing.vocabulary import fitted
from registry_core.preparing.workers import Workers
from registry_core.preparing.workspace import Workspace, tidy
from registry_core.rows.stream import empty_split
from registry_core.rows.values import value_types
from registry_core.rows.workplace import Workplace
from registry_core.store.columns import ShardedColumn
from registry_core.store.dataset import Dataset
from registry_core.store.manifest import (
    File,
    Manifest,
    SplitRecord,
    TrackRecord,
    Vocabulary,
    to_json,
)

log = logging.getLogger(__name__)

T = TypeVar("T")

_LEAST_BYTES_SHARED = 2**22  # Less text is encoded before a worker has started.


class Build:
    """Each way publishes a manifest in place of `old`. The caller holds the lock of `out`."""

    def __init__(
        self,
        inputs: Inputs,
        out: Path,
        old: Manifest | None,
        damaged: Collection[File],
        workers: Workers,
    ) -> None:
        self._asked, self._inputs = inputs.problem, inputs
        self._problem, self._workers = inputs.problem, workers
        self._out, self._old, self._damaged = out, old, frozenset(damaged)
        self._culprit = inputs.recipe.problem.title("problem")
        self._held = {s: old.splits[s] for s in self._problem.splits if old and s in old.splits}

    def anew(self) -> Manifest:
        """Learn and encode everything."""
        shares = {file: size / _LEAST_BYTES_SHARED for file, size in self._inputs.sizes().items()}
        # A compressed file is never cut into parts.
        self._workers.warm_up(
            int(sum(min(n, 1) if is_compressed(f) else n for f, n in shares.items()))
        )
        taken = {file.subfolder for file in self._old.files()} if self._old else ()
        with self._workspace(apart=self._inputs.fingerprint in taken) as workspace:
            head, writer = self._start(workspace, self._inputs.splits, None, relearn=True)
            records = self._encode(writer, self._tasks(writer, self._inputs.splits), {})
        return self._publish(workspace, head, writer, records)

    def extend(self) -> Manifest:
        """Add the missing splits, and write damaged files again. Those must come out the same."""
        assert self._old
        with self._workspace(apart=False) as workspace:
            splits = [*self._held, *self._inputs.splits]
            head, writer = self._start(workspace, splits, self._old, relearn=False)
            if head.vocabularies() != self._old.vocabularies():
                raise MismatchError("it has another vocabulary")
            sound = {name: split for name, split in self._held.items() if self._is_sound(split)}
            tasks = self._tasks(writer, [split for split in splits if split not in sound])
            kept: dict[str, Written] = {}
            for name in self._held.keys() - sound.keys():
                own = [n for n, task in enumerate(tasks) if task.split == name]
                if len(own) != len(held := _written(self._held[name])):
                    raise MismatchError(f"its split {name!r} is cut in other places")
                for number, written in zip(own, held, strict=True):
                    tasks[number] = task = attrs.evolve(tasks[number], expected=written)
                    kept |= {task.name: written} if self._is_sound(written) else {}
            records = sound | self._encode(writer, tasks, kept)
        return self._publish(workspace, head, writer, records, updated=self._old.updated)

    def update(self, unchanged: Collection[str]) -> Manifest:
        """Keep the vocabulary, the classes, the `unchanged` splits, and parts with the same key."""
        with self._workspace(apart=True) as workspace:
            splits = [*self._held, *self._inputs.splits]
            head, writer = self._start(workspace, splits, self._old, relearn=False)
            whole = {s: self._held[s] for s in unchanged if self._is_sound(self._held[s])}
            held = [
                w for split in self._held.values() for w in _written(split) if self._is_sound(w)
            ]
            by_key = {each.part.key: each for each in held}
            tasks = self._tasks(writer, [split for split in splits if split not in whole])
            kept = {
                task.name: by_key[task.key] for task in tasks if task.key and task.key in by_key
            }
            # A pass over all the parts may now keep other rows of an unchanged one.
            doubtful = [t for t in tasks if t.name in kept and is_surveyed(t.part)]
            digests = self._workers.map(writer.rows_digest, doubtful, "Comparing")
            for task, digest in zip(doubtful, digests, strict=True):
                if digest != kept[task.name].part.rows:
                    del kept[task.name]
            records = whole | self._encode(writer, tasks, kept, held)
        return self._publish(workspace, head, writer, records, updated=True)

    def confirm(self, relearn: bool) -> Manifest:
        """Encode again, and keep the shards if they hold the same examples in the same order."""
        old = self._old
        assert old
        with self._workspace(apart=True) as workspace:
            head, writer = self._start(workspace, self._held, old, relearn)
            for what in ("fields", "values", "tracks", "whole_rows", "classes"):
                if getattr(head, what) != getattr(old, what):
                    raise MismatchError(f"it has other {what.replace('_', ' ')}")
            stored = Dataset(self._out, old)
            comparisons = {name: Comparison(stored[name]) for name in self._held}
            tasks, parts = self._tasks(writer, self._held), collections.defaultdict(list)
            with contextlib.closing(self._run(writer.digest, tasks, "Comparing")) as results:
                for task, (part, digest) in zip(tasks, results, strict=True):
                    comparisons[task.split].expect(part.examples, digest)
                    # Origins that are the same stay in place, since a reader may have them open.
                    for held in self._held[task.split].parts[task.number : task.number + 1]:
                        if held.origins.sha256 == part.origins.sha256:
                            part = attrs.evolve(part, origins=held.origins)
                    parts[task.split].append(part)
            for comparison in comparisons.values():
                comparison.finish()
        if not self._inputs.identified and head.vocabularies() == old.vocabularies():
            head = attrs.evolve(
                head, fingerprint=old.fingerprint, recipe=old.recipe
            )  # No less true.
        records = {s: attrs.evolve(held, parts=tuple(parts[s])) for s, held in self._held.items()}
        return self._publish(workspace, head, writer, records, updated=old.updated and not relearn)

    @contextlib.contextmanager
    def _workspace(self, apart: bool) -> Iterator[Workspace]:
        """`apart` asks for a subfolder that no reader of this or an earlier manifest has used."""
        inputs, name = self._inputs, self._inputs.fingerprint
        if apart:
            name = digest_of([name, to_json(self._old).decode()])[:32]
        workspace = Workspace(self._out, name)
        tidy(self._out, keep=self._old, spare=name)
        stamps = [(str(file), stamp) for file, stamp in inputs.stamps.items()]
        workspace.begin(digest_of(stamps) if inputs.identified else secrets.token_hex())
        self._workers.share(workspace.scratch, inputs.components(), inputs.sizes())
        survey = functools.partial(self._workers.map, doing="Surveying")
        self._workplace = Workplace(workspace.surveys, survey)
        self._problem = self._asked.as_stored(self._workplace)
        self._inputs = attrs.evolve(inputs, problem=self._problem)
        try:
            yield workspace
            for split, note in self._overlap.notes():
                self._notes[split] = [*self._notes.get(split, ()), note]
        except Error:
            inputs.require_same_sources()  # The likelier cause, if it is so.
            raise
        inputs.require_same_sources()

    def _start(
        self, workspace: Workspace, splits: Collection[str], base: Manifest | None, relearn: bool
    ) -> tuple[Manifest, ShardWriter]:
        """A manifest with all but the splits, and their writer. `base` has what was learned."""
        inputs, problem = self._inputs, self._problem
        with blaming(self._culprit, "to look its splits over"):
            self._notes = dict(problem.audit([s for s in problem.splits if s in splits], problem))
            at_hand = [split for split, digest in inputs.sources.items() if digest]
            self._overlap = OwnOverlap(problem, splits, at_hand, self._workplace)
        kept = base.classes if base and not relearn else {}
        classes = find_classes([problem], {**inputs.classes, **kept}, self._workplace)
        vocabularies: dict[str, Vocabulary] = {}
        encoders: dict[str, Encoder] = {}
        for fields in inputs.encoders.groups:
            held = base.vocabulary_of(fields[-1]) if base else None
            keep = bool(held and not relearn and self._damaged.isdisjoint(held.files))
            vocabulary, encoder = fitted(inputs, fields, workspace, held, keep)
            vocabularies |= dict.fromkeys(fields, vocabulary)
            encoders |= dict.fromkeys(fields, encoder)
        Transformed(problem).check_encoders(encoders)
        last, known = problem.fields[-1], base.sources if base else {}
        with blaming(self._culprit, "to give its remarks and template"):
            remarks, template = tuple(problem.remarks()), problem.chat_template(encoders[last])
        head = Manifest(
            fingerprint=inputs.fingerprint,
            recipe=inputs.recipe,
            sources={name: now or known.get(name) for name, now in inputs.sources.items()},
            file_names=dict(
                sorted({**(base.file_names if base else {}), **inputs.file_names}.items())
            ),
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
        encode = BlockEncoder(problem, {f: encoders[f] for f in head.fields}, classes)
        context = digest_of([classes, [each.contents() for each in head.vocabularies()]])
        return head, ShardWriter(encode, workspace, context, self._overlap)

    def _tasks(self, writer: ShardWriter, splits: Collection[str]) -> list[Task]:
        key_of, tasks = PartKeys(self._inputs, writer.context), []
        with blaming(self._culprit, "to list its parts", sparing=OSError):
            for split in (split for split in self._problem.splits if split in splits):
                if not (parts := self._problem.parts(split)):
                    raise empty_split(split)
                tasks += [Task(split, n, part, key_of(split, part)) for n, part in enumerate(parts)]
        return tasks

    def _encode(
        self,
        writer: ShardWriter,
        tasks: Sequence[Task],
        kept: Mapping[str, Written],
        held: Sequence[Written] = (),
    ) -> dict[str, SplitRecord]:
        """Write the shard of each task but those `kept`, which are given by its name.

        One that comes out as one of those `held` is left where it is, and need not travel again.
        """
        todo, done = [task for task in tasks if task.name not in kept], dict(kept)
        before = len(tasks) - sum(not writer.workspace.claims(task.name) for task in todo)
        said = f", of which {before:,} are done" if before else ""
        log.info("Encoding %s part%s%s", f"{len(tasks):,}", "s" * (len(tasks) != 1), said)
        by_contents = {each.contents(): each for each in held}
        with writer.workspace.flushing() as flush:
            for task, written in zip(todo, self._run(writer.write, todo, "Encoding"), strict=True):
                same = by_contents.get(written.contents(), written)
                done[task.name] = Written(same.shard, attrs.evolve(same.part, key=task.key))
                flush(same.files())
        records = {}
        for split in dict.fromkeys(task.split for task in tasks):
            own = [done[task.name] for task in tasks if task.split == split]
            shards, parts = [each.shard for each in own], tuple(each.part for each in own)
            records[split] = SplitRecord.of(shards, self._problem.fields, {}, parts=parts)
            if not records[split].examples:
                raise empty_split(split)
        return records

    def _run(
        self, work: Callable[..., T], tasks: Sequence[Task], doing: str
    ) -> Generator[T, None, None]:
        """The result of each task, in order. One that is most of the work is read here, and the
        workers help to encode its blocks."""
        sizes = self._sizes(tasks) if self._workers.can_stream else []
        if not sizes or max(sizes) < max(_LEAST_BYTES_SHARED, 0.6 * sum(sizes)):
            yield from self._workers.each(work, tasks, doing)
            return
        largest = sizes.index(max(sizes))
        yield from self._workers.each(work, tasks[:largest], doing)
        yield work(tasks[largest], self._workers.stream)
        yield from self._workers.each(work, tasks[largest + 1 :], doing)

    def _sizes(self, tasks: Sequence[Task]) -> list[float]:
        """Each part's share of the bytes of its files, as far as the problem names them."""
        files = [[*(self._problem.part_files(task.part) or {}).values()] for task in tasks]
        sharing = collections.Counter(file for own in files for file in own)
        return [sum((Source.of(f).size or 0) / sharing[f] for f in own) for own in files]

    def _is_sound(self, record: SplitRecord | Written) -> bool:
        return self._damaged.isdisjoint(record.files())

    def _publish(
        self,
        workspace: Workspace,
        head: Manifest,
        writer: ShardWriter,
        records: Mapping[str, SplitRecord],
        **changes: Any,
    ) -> Manifest:
        splits = {}
        for name in (name for name in self._problem.splits if name in records):
            shards = records[name].shards
            with blaming(self._culprit, "to give its published counts"):
                published = dict(self._problem.published_counts(name))
            columns = {f: ShardedColumn(self._out, shards, f, "uint8") for f in head.fields}
            losses = Transformed(self._problem).losses(
                records[name].examples, records[name].tallies
            )
            splits[name] = SplitRecord.of(
                shards,
                head.fields,
                published,
                notes=(*self._notes.get(name, ()), *losses),
                percentiles=records[name].percentiles
                or {f: c.percentiles() for f, c in columns.items()},
                parts=records[name].parts,
            )
        if not self._problem.citation and not any(split.published for split in splits.values()):
            _refuse_markup(self._problem, splits, writer.encode.encoders.values())
        return workspace.publish(attrs.evolve(head, splits=splits, **changes), self._old)


def _written(split: SplitRecord) -> list[Written]:
    """Each shard with its part; none if the two are cut in different places."""
    if [shard.examples for shard in split.shards] != [part.examples for part in split.parts]:
        return []
    return list(map(Written, split.shards, split.parts))


def _refuse_markup(
    problem: Problem, splits: Mapping[str, SplitRecord], encoders: Iterable[Encoder]
) -> None:
    marked = {name: split.tallies.get(MARKUP, 0) for name, split in splits.items()}
    count, examples = sum(marked.values()), sum(split.examples for split in splits.values())
    tokens = {token for each in encoders if each.reserved is None for token in each.markup()}
    if not tokens or 3 * count < examples:
        return
    rows = problem.examples(max(marked, key=marked.__getitem__), num_samples=1000)
    text = "\n".join(str(cell) for row in rows for cell in row.values())
    spelt = (sorted(token for token in tokens if token in text) or sorted(tokens))[:8]
    raise DataError(
        f"{count:,} of the {examples:,} examples spell a special token of the encoder, such as "
        f"{' or '.join(map(quote, spelt))}, which would be encoded as plain characters. List those "
        "that are meant as tokens in the encoder's option `reserved`, as in "
        f"--set 'encoder.reserved={json.dumps(spelt)}', or set it to [] for none."
    )
