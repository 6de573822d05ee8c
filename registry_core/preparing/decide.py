"""Decide whether a folder's dataset is reused, added to, mended, updated, replaced or refused."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

from registry_core.errors import ConfigError, DataError, Error
from registry_core.preparing.build import Job
from registry_core.preparing.changes import changes_since, has_same_files
from registry_core.preparing.comparing import MismatchError
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.ways import confirm, make_anew, revise
from registry_core.preparing.workers import Workers
from registry_core.preparing.workspace import lock, tidy, unfinished
from registry_core.store.checks import find_faults, require_sound
from registry_core.store.manifest import Manifest
from registry_core.store.manifest_file import (
    MANIFEST,
    NewerFormatError,
    looks_like_ours,
    read_manifest,
)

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
    """Leave in `folder` the dataset that `inputs` describe. Only `update` and `may_replace` let
    the examples that it holds change."""
    # No lock is needed to reuse a dataset, so its folder may be read-only.
    old = None if force or unfinished(folder) else _existing(folder, force)
    if old and not any(changes_since(old, inputs)) and set(inputs.splits) <= set(old.splits):
        log.info("Reusing the dataset in %s", folder)
        return old
    with lock(folder):
        job = Job(inputs, workers, folder, old := _existing(folder, force))
        try:
            if old:
                with contextlib.suppress(*[StaleError] if may_replace else []):
                    return _keep(job, old, force, update)
            return make_anew(job)
        except Error:
            inputs.require_same_sources()  # The likelier cause, if it is so.
            raise


def _keep(job: Job, old: Manifest, force: bool, update: bool) -> Manifest:
    """Make `old` the dataset that is asked for, or raise a `StaleError`."""
    inputs, folder, changes = job.inputs, job.out, changes_since(old, job.inputs)
    if changes.settings or (changes.files and not update):
        raise _refusal(folder, changes.settings + changes.files, can_update=not changes.settings)
    if not force and not update:
        require_sound(folder, old.files(), read=False)
    job = job._replace(damaged=find_faults(folder, old.files(), read=force))
    if update and (changes.files or changes.names or job.damaged):
        same = [s for s in job.held if not changes.code and has_same_files(old, inputs, s)]
        return revise(job, old, same, updating=True)
    doubts = changes.code + changes.names
    try:
        if doubts and job.damaged:
            raise MismatchError("it is damaged")
        if doubts or (force and not job.damaged):
            log.info("Encoding again, to compare with %s", ": ".join([str(folder), *doubts[:1]]))
            old = confirm(job, old, relearn=not update and (force or not old.updated))
        if job.damaged or not set(inputs.splits) <= set(old.splits):
            return revise(job._replace(old=old), old, old.splits, updating=False)
    except MismatchError as error:
        if update:
            return revise(job._replace(old=old), old, (), updating=True)
        if not force:
            tidy(folder, keep=old)
        raise _refusal(folder, [*doubts, str(error)], can_update=True) from None
    tidy(folder, keep=old)
    log.info("Reusing the dataset in %s", folder)
    return old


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
