"""The three ways to a dataset: make it anew, revise the old one, or confirm that it still holds."""

import collections
import contextlib
from collections.abc import Collection

import attrs

from registry_core.preparing.build import Job, building
from registry_core.preparing.comparing import Comparison, MismatchError
from registry_core.preparing.part_keys import is_surveyed
from registry_core.preparing.shards import Written
from registry_core.store.dataset import Dataset
from registry_core.store.manifest import Manifest
from registry_core.store.shard_records import SplitRecord


def make_anew(job: Job) -> Manifest:
    """Learn and encode everything."""
    inputs, taken = job.inputs, {file.subfolder for file in job.old.files()} if job.old else ()
    job.workers.warm_up(inputs.sizes())
    with building(
        job, inputs.splits, None, relearn=True, apart=inputs.fingerprint in taken
    ) as build:
        tasks = build.tasks(inputs.splits)
        return build.publish(build.records(tasks, build.encode(tasks, {})))


def revise(job: Job, old: Manifest, unchanged: Collection[str], *, updating: bool) -> Manifest:
    """Keep the vocabulary and classes, and encode only what is missing, damaged or changed.

    Unless it is `updating`, the examples of the old splits must stay as they were.
    """
    splits, apart = [*job.held, *job.inputs.splits], updating or bool(job.damaged)
    whole = {
        s: each for s, each in job.held.items() if s in unchanged and job.is_sound(each.files())
    }
    held = [each for split in job.held.values() for each in _written(split)]
    by_key = {each.part.key: each for each in held if each.part.key}
    sound = {key: each for key, each in by_key.items() if job.is_sound(each.files())}
    is_repair = not updating and set(splits) == set(job.held)
    with building(job, () if is_repair else splits, old, relearn=False, apart=apart) as build:
        if build.head.vocabularies() != old.vocabularies():
            if not updating:
                raise MismatchError("it has another vocabulary")
            whole = {}
        tasks = build.tasks([split for split in splits if split not in whole])
        kept = {task.name: sound[task.key] for task in tasks if task.key and task.key in sound}
        # A pass over all the parts may now keep other rows of an unchanged one.
        doubtful = [
            t for t in tasks if t.name in kept and (kept[t.name].part.rows or is_surveyed(t.part))
        ]
        digests = job.workers.map(build.writer.rows_digest, doubtful, "Comparing")
        for task, digest in zip(doubtful, digests, strict=True):
            if digest != kept[task.name].part.rows:
                del kept[task.name]

        for task in tasks:
            if task.name in kept:
                build.writer.overlap.recall(task.number, kept[task.name].part.copies)
        done = build.encode(tasks, kept)
        # A shard that comes out as before keeps its place, so that it need not travel again.
        by_contents = {each.contents(): each for each in held}
        for name in done.keys() - kept.keys():
            new = done[name]
            same = by_key.get(new.part.key or "") or by_contents.get(new.contents())
            if same and same.contents() == new.contents():
                done[name] = Written(same.shard, attrs.evolve(new.part, origins=same.part.origins))
                pairs = zip(same.files(), new.files(), strict=True)
                repairs = {file: job.out / copy.path for file, copy in pairs if file in job.damaged}
                build.writer.workspace.deliver(f"{name}.repair", None, repairs)
        records = whole | build.records(tasks, done)
        if not updating and any(records[s].files() != old.splits[s].files() for s in job.held):
            raise MismatchError("it cannot be repaired")
        if is_repair:  # The manifest is as true as before.
            return build.writer.workspace.publish(old, old)
        return build.publish(records, updated=updating or old.updated)


def confirm(job: Job, old: Manifest, *, relearn: bool) -> Manifest:
    """Encode again, and keep the shards if they hold the same examples in the same order."""
    held, stored, parts = job.held, Dataset(job.out, old), collections.defaultdict(list)
    comparisons = {name: Comparison(stored[name]) for name in held}
    with building(job, held, old, relearn=relearn, apart=True) as build:
        for what in ("fields", "values", "tracks", "whole_rows", "classes"):
            if getattr(build.head, what) != getattr(old, what):
                raise MismatchError(f"it has other {what.replace('_', ' ')}")
        tasks = build.tasks(held)
        with contextlib.closing(build.run(build.writer.digest, tasks, "Comparing")) as results:
            for task, (part, digest) in zip(tasks, results, strict=True):
                comparisons[task.split].expect(part.examples, digest)
                # Origins that are the same stay in place, since a reader may have them open.
                for before in held[task.split].parts[task.number : task.number + 1]:
                    if before.origins.sha256 == part.origins.sha256:
                        part = attrs.evolve(
                            part, origins=before.origins, key=part.key or before.key
                        )
                parts[task.split].append(part)
        for comparison in comparisons.values():
            comparison.finish()
        # Plugins that cannot be identified would only blur the record.
        is_blurred = not job.inputs.identified and build.head.vocabularies() == old.vocabularies()
        maker = old if is_blurred else build.head
        return build.publish(
            {name: attrs.evolve(split, parts=tuple(parts[name])) for name, split in held.items()},
            fingerprint=maker.fingerprint,
            recipe=maker.recipe,
            updated=old.updated and not relearn,
        )


def _written(split: SplitRecord) -> list[Written]:
    """Each shard with its part; none if the two are cut in different places."""
    if [shard.examples for shard in split.shards] != [part.examples for part in split.parts]:
        return []
    return list(map(Written, split.shards, split.parts))
