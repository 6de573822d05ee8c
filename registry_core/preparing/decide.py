"""Decide whether a folder's dataset is reused, added to, mended, updated, replaced or refused."""

import contextlib
import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import attrs

from registry_core.errors import ConfigError, DataError, Error
from registry_core.preparing.build import Build, Job
from registry_core.preparing.changes import changes_since, has_same_files
from registry_core.preparing.comparing import Comparison, MismatchError
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.workers import Workers
from registry_core.preparing.workspace import lock, tidy, unfinished
from registry_core.store.checks import find_faults, require_sound
from registry_core.store.dataset import Dataset
from registry_core.store.manifest import Manifest
from registry_core.store.manifest_file import (
    MANIFEST,
    NewerFormatError,
    looks_like_ours,
    read_manifest,
)
from registry_core.store.shard_records import PartRecord

log = logging.getLogger(__name__)


class StaleError(ConfigError):
    """The folder holds another dataset than the one that is asked for."""


def bring_up_to_date(
    folder: Path,
    inputs: Inputs,
    workers: Workers,
    *,
    force: bool,
    may_replace: bool,
    update: bool = False,
) -> Manifest:
    """Leave in `folder` the dataset that `inputs` describe.

    Only `update` and `may_replace` let the examples that it holds change.
    """
    # No lock is needed to reuse a dataset, so its folder may be read-only.
    old = None if force or unfinished(folder) else _existing(folder, force)
    if old and not any(changes_since(old, inputs)) and set(inputs.splits) <= set(old.splits):
        log.info("Reusing the dataset in %s", folder)
        return old
    with lock(folder):
        job = Job(inputs, workers, folder, _existing(folder, force))
        try:
            try:
                if job.old:
                    return _keep(job, job.old, force, update)
            except StaleError:
                if not may_replace:
                    raise
            return _make_anew(job)
        except Error:
            inputs.files.require_unchanged()  # The likelier cause, if it is so.
            raise


def _keep(job: Job, old: Manifest, force: bool, update: bool) -> Manifest:
    """Make `old` the dataset that is asked for, or raise a `StaleError`."""
    inputs, folder = job.inputs, job.out
    changes = changes_since(old, inputs)
    if changes.settings or (changes.files and not update):
        raise _refusal(folder, changes.settings + changes.files, can_update=not changes.settings)
    if not force and not update:
        require_sound(folder, old.files(), read=False)
    job = job._replace(damaged=find_faults(folder, old.files(), read=force))
    if update and (changes.files or changes.names or job.damaged):
        same = [s for s in job.held if not changes.code and has_same_files(old, inputs, s)]
        return _revise(job, old, same, updating=True)
    doubts = changes.code + changes.names
    try:
        if doubts and job.damaged:
            raise MismatchError("it is damaged")
        if doubts or (force and not job.damaged):
            log.info("Encoding again, to compare with %s", ": ".join([str(folder), *doubts[:1]]))
            old = _confirm(job, old, relearn=not update and (force or not old.updated))
            job = job._replace(old=old)
        if job.damaged or not set(inputs.splits) <= set(old.splits):
            return _revise(job, old, old.splits, updating=False)
    except MismatchError as error:
        if update:
            return _revise(job, old, (), updating=True)
        if not force:
            tidy(folder, keep=old)
        raise _refusal(folder, [*doubts, str(error)], can_update=True) from None
    tidy(folder, keep=old)
    log.info("Reusing the dataset in %s", folder)
    return old


def _make_anew(job: Job) -> Manifest:
    """Learn and encode everything."""
    inputs = job.inputs
    taken = {file.subfolder for file in job.old.files()} if job.old else ()
    job.workers.warm_up(inputs.files.sizes())
    build = Build(job, inputs.splits, None, relearn=True, apart=inputs.fingerprint in taken)
    return build.publish(build.encode(inputs.splits, {}))


def _revise(job: Job, old: Manifest, unchanged: Collection[str], *, updating: bool) -> Manifest:
    """Keep the vocabulary and classes, and encode only what is missing, damaged or changed.

    Unless it is `updating`, the examples of the old splits must stay as they were.
    """
    held = job.held
    splits = {*held, *job.inputs.splits}
    whole = {s: each for s, each in held.items() if s in unchanged and job.is_sound(each.files())}
    is_repair = not updating and splits == set(held)
    apart = updating or bool(job.damaged)
    build = Build(job, () if is_repair else splits, old, relearn=False, apart=apart)
    if build.head.vocabularies() != old.vocabularies():
        if not updating:
            raise MismatchError("it has another vocabulary")
        whole = {}
    records = whole | build.encode(splits - set(whole), held)
    if not updating and any(records[s].files() != held[s].files() for s in held):
        raise MismatchError("it cannot be repaired")
    if is_repair:  # The manifest is as true as before.
        return build.workspace.publish(old, old)
    return build.publish(records, updated=updating or old.updated)


def _confirm(job: Job, old: Manifest, *, relearn: bool) -> Manifest:
    """Encode again, and keep the shards if they hold the same examples in the same order."""
    held = job.held
    stored = Dataset(job.out, old)
    build = Build(job, held, old, relearn=relearn, apart=True)
    for what in ("fields", "values", "tracks", "whole_rows", "classes"):
        if getattr(build.head, what) != getattr(old, what):
            raise MismatchError(f"it has other {what.replace('_', ' ')}")
    tasks = build.tasks(held, {})
    comparisons = {name: Comparison(stored[name]) for name in held}
    parts: dict[str, list[PartRecord]] = {name: [] for name in held}
    with contextlib.closing(build.run(build.maker.digest, tasks, "Comparing")) as results:
        for task, (part, digest) in zip(tasks, results, strict=True):
            comparisons[task.split].expect(part.examples, digest)
            # Origins that are the same stay in place, since a reader may have them open.
            old_parts = held[task.split].parts
            before = old_parts[task.number] if task.number < len(old_parts) else None
            if before and before.origins.sha256 == part.origins.sha256:
                part = attrs.evolve(part, origins=before.origins, key=part.key or before.key)
            parts[task.split].append(part)
    for comparison in comparisons.values():
        comparison.finish()
    records = {name: attrs.evolve(split, parts=tuple(parts[name])) for name, split in held.items()}
    # The record of plugins that cannot be identified would say less than the old one.
    is_known = job.inputs.identified or build.head.vocabularies() != old.vocabularies()
    maker = build.head if is_known else old
    updated = old.updated and not relearn
    return build.publish(
        records, fingerprint=maker.fingerprint, recipe=maker.recipe, updated=updated
    )


def _refusal(folder: Path, differences: Sequence[str], can_update: bool) -> StaleError:
    offer = "--update (update=True) to encode what has changed with its vocabulary, or "
    return StaleError(
        f"{folder} holds another dataset: {'; '.join(differences)}. "
        f"Use {offer if can_update else ''}--force (force=True) to replace it, or choose "
        "another folder."
    )


def _existing(folder: Path, force: bool) -> Manifest | None:
    if not (folder / MANIFEST).exists():
        return None
    try:
        return read_manifest(folder)
    except NewerFormatError:
        raise
    except DataError as error:
        if not looks_like_ours(folder):
            raise DataError(f"{error} It is left alone; choose another output folder.") from error
        if not force:
            raise DataError(f"{error} Prepare the dataset again with --force.") from error
        return None
