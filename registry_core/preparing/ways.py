"""The three ways to a dataset: make it anew, revise the old one, or confirm that it still holds."""

import collections
import contextlib
from collections.abc import Collection

import attrs

from registry_core.preparing.build import Build, Job
from registry_core.preparing.comparing import Comparison, MismatchError
from registry_core.store.dataset import Dataset
from registry_core.store.manifest import Manifest


def make_anew(job: Job) -> Manifest:
    """Learn and encode everything."""
    inputs, taken = job.inputs, {file.subfolder for file in job.old.files()} if job.old else ()
    job.workers.warm_up(inputs.sizes())
    build = Build(job, inputs.splits, None, relearn=True, apart=inputs.fingerprint in taken)
    return build.publish(build.encode(build.tasks(inputs.splits, {})))


def revise(job: Job, old: Manifest, unchanged: Collection[str], *, updating: bool) -> Manifest:
    """Keep the vocabulary and classes, and encode only what is missing, damaged or changed.

    Unless it is `updating`, the examples of the old splits must stay as they were.
    """
    held, splits = job.held, {*job.held, *job.inputs.splits}
    whole = {s: each for s, each in held.items() if s in unchanged and job.is_sound(each.files())}
    is_repair, apart = not updating and splits == set(held), updating or bool(job.damaged)
    build = Build(job, () if is_repair else splits, old, relearn=False, apart=apart)
    if build.head.vocabularies() != old.vocabularies():
        if not updating:
            raise MismatchError("it has another vocabulary")
        whole = {}
    records = whole | build.encode(build.tasks(splits - set(whole), held))
    if not updating and any(records[s].files() != held[s].files() for s in held):
        raise MismatchError("it cannot be repaired")
    if is_repair:  # The manifest is as true as before.
        return build.workspace.publish(old, old)
    return build.publish(records, updated=updating or old.updated)


def confirm(job: Job, old: Manifest, *, relearn: bool) -> Manifest:
    """Encode again, and keep the shards if they hold the same examples in the same order."""
    held, stored, parts = job.held, Dataset(job.out, old), collections.defaultdict(list)
    comparisons = {name: Comparison(stored[name]) for name in held}
    build = Build(job, held, old, relearn=relearn, apart=True)
    for what in ("fields", "values", "tracks", "whole_rows", "classes"):
        if getattr(build.head, what) != getattr(old, what):
            raise MismatchError(f"it has other {what.replace('_', ' ')}")
    tasks = build.tasks(held, {})
    with contextlib.closing(build.run(build.maker.digest, tasks, "Comparing")) as results:
        for task, (part, digest) in zip(tasks, results, strict=True):
            comparisons[task.split].expect(part.examples, digest)
            # Origins that are the same stay in place, since a reader may have them open.
            for before in held[task.split].parts[task.number : task.number + 1]:
                if before.origins.sha256 == part.origins.sha256:
                    part = attrs.evolve(part, origins=before.origins, key=part.key or before.key)
            parts[task.split].append(part)
    for comparison in comparisons.values():
        comparison.finish()
    records = {name: attrs.evolve(split, parts=tuple(parts[name])) for name, split in held.items()}
    # The record of plugins that cannot be identified would say less than the old one.
    is_known = job.inputs.identified or build.head.vocabularies() != old.vocabularies()
    maker, updated = build.head if is_known else old, old.updated and not relearn
    return build.publish(
        records, fingerprint=maker.fingerprint, recipe=maker.recipe, updated=updated
    )
