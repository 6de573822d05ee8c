"""`prepare`, the way in for Python, the command line and config files alike."""

import contextlib
import logging
import os
import secrets
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from registry_core.io.checksums import digest_of
from registry_core.io.files import listing_once
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.preparing.build import build
from registry_core.preparing.decide import Work, decide, refusal, reusable
from registry_core.preparing.encoders import Encoders, choose_encoders
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.labels import Classes, check_classes
from registry_core.preparing.workers import Workers
from registry_core.preparing.workspace import Workspace, lock, tidy
from registry_core.registry.components import make
from registry_core.registry.events import emit
from registry_core.registry.values import convert
from registry_core.rows.stream import check_declaration, named_splits
from registry_core.store.dataset import Dataset
from registry_core.store.manifest import Manifest

log = logging.getLogger(__name__)


def prepare(
    problem: str | Mapping[str, Any] | Problem,
    encoder: str | Mapping[str, Any] | Encoder | Dataset | Encoders | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    splits: str | Sequence[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    force: bool = False,
    classes: Mapping[str, Sequence[str | int]] | None = None,
) -> Dataset:
    """Encode a problem's text into the folder `out`, by default one in the cache.

    `encoder` may be a dict with one for each field, or a dataset whose encoders and classes are
    used. `classes` gives the names of labels in their order, in place of those in train.

    A matching dataset there is reused, and missing splits are added to it. `force` replaces one
    that does not match, and checks and repairs one that does. Parts run on `workers` processes, by
    default one a core, or on `executor`; the bytes are the same either way.
    """
    rows: Problem = make("problem", problem, {})
    check_declaration(rows)
    wanted = named_splits(rows, [splits] if isinstance(splits, str) else splits or ["all"])
    folder, force = convert(out, Path | None, "out"), convert(force, bool, "force")
    encoders = choose_encoders(rows, encoder)
    given = convert(encoders.classes() if classes is None else classes, Classes, "classes")
    if classes:
        check_classes(rows, given)
    with Workers(workers, executor) as pool, listing_once():
        inputs = Inputs.of(rows, encoders, given, wanted, pool)
        if inputs.identified:
            folder = folder or inputs.cache_folder(inputs.fingerprint)
            manifest = _prepare_in(folder, inputs, pool, force)
        else:
            folder, manifest = _prepare_without_fingerprint(folder, inputs, pool, force)
    dataset = Dataset(folder, manifest, {field: type(encoders.of(field)) for field in rows.fields})
    for caveat in dataset.caveats():
        log.warning("%s", caveat)
    emit("dataset_prepared", dataset=dataset)
    return dataset


def _prepare_in(folder: Path, inputs: Inputs, workers: Workers, force: bool) -> Manifest:
    # No lock is needed to reuse a dataset, so its folder may be read-only.
    if force or not (manifest := reusable(folder, inputs)):
        with lock(folder):
            work = decide(folder, inputs, force)
            if not work.base or work.splits or work.damaged:
                workspace = Workspace(folder, (work.base or inputs).fingerprint)
                return workspace.publish(build(inputs, work, workspace, workers), work.old)
            tidy(folder, keep=(manifest := work.base))
    log.info("Reusing the dataset in %s", folder)
    return manifest


def _prepare_without_fingerprint(
    out: Path | None, inputs: Inputs, workers: Workers, force: bool
) -> tuple[Path, Manifest]:
    """Encode everything into a draft, and let the ids show whether the dataset is a new one."""
    log.info(
        "Encoding all of the text, since changes to a plugin's code or files cannot be detected"
    )
    draft = Workspace(out or inputs.cache_folder(secrets.token_hex(8)), secrets.token_hex(16))
    with contextlib.ExitStack() as stack:
        if not out:
            stack.callback(shutil.rmtree, draft.out, ignore_errors=True)
        stack.enter_context(lock(draft.out))
        work = decide(draft.out, inputs, force)
        splits = {*inputs.splits, *(work.base.splits if work.base else ())}
        new = build(inputs, Work(work.old, None, splits), draft, workers)
        if work.base and not force:
            is_same = new.contents(work.base.splits) == work.base.contents(work.base.splits)
            if not is_same or not work.splits:
                tidy(draft.out, keep=work.base)
                if is_same:
                    return draft.out, work.base
                cause = "its ids are not those that the plugins give now, so they have changed"
                raise refusal(draft.out, [cause])
        fingerprint = digest_of([inputs.fingerprint, new.contents(new.splits)])[:32]
        final = Workspace(out or inputs.cache_folder(fingerprint), fingerprint)
        if not out:
            stack.enter_context(lock(final.out))
        return final.out, final.publish(final.adopt(new, draft), work.old)
