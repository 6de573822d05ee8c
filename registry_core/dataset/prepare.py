"""`prepare`: decide whether a dataset is reused, added to, mended, replaced or refused."""

import logging
import os
import re
import secrets
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

from registry_core.dataset.build import Build
from registry_core.dataset.checks import find_faults, require_sound
from registry_core.dataset.choice import choose_encoder
from registry_core.dataset.fingerprint import Inputs
from registry_core.dataset.manifest import (
    MANIFEST,
    Manifest,
    NewerFormatError,
    is_plain_name,
    looks_like_ours,
    read_manifest,
)
from registry_core.dataset.pool import available_cores
from registry_core.dataset.reader import Dataset
from registry_core.dataset.workers import Workers
from registry_core.dataset.workspace import Workspace, tidy, turn_at, unfinished
from registry_core.errors import ConfigError, DataError, PluginError, check_integer
from registry_core.kinds.encoder import Encoder, required_eos
from registry_core.kinds.problem import Problem
from registry_core.kinds.rows import named_splits
from registry_core.registry import hooks
from registry_core.registry.lookup import create
from registry_core.sources.cache import cache_folder

log = logging.getLogger(__name__)


def prepare(
    problem: str | Problem,
    encoder: str | Encoder | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    splits: str | Sequence[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    force: bool = False,
) -> Dataset:
    """Encode a problem's text into the folder `out`, by default one in the cache.

    A matching dataset there is reused, and missing splits are added to it. `force` replaces one
    that does not match, and checks and mends one that does. Parts run on `workers` processes, by
    default one a core, or on `executor`; the bytes are the same either way.
    """
    if isinstance(problem, str):
        problem = create(hooks.PROBLEM, problem, {})
    check_declaration(problem)
    wanted = named_splits(problem, [splits] if isinstance(splits, str) else splits or ["all"])
    if workers is not None:
        check_integer("workers", workers, 1)
    encoder = choose_encoder(problem, encoder, {})
    if not encoder.needs_fit:
        required_eos(encoder, "Preparing")
    crew = Workers(workers or available_cores(), executor)
    learned_from = ["train"] if encoder.needs_fit and "train" in problem.splits else []
    inputs = Inputs.of(problem, encoder, [*wanted, *learned_from], crew.hash_pieces)
    folder = _default_folder(inputs) if out is None else Path(out).expanduser().absolute()

    # No lock is needed to reuse a dataset, so its folder may be read-only.
    manifest = _existing(folder, force)
    if manifest and not force and _is_complete(manifest, inputs, wanted) and not unfinished(folder):
        log.info("Reusing the dataset in %s", folder)
    else:
        with turn_at(folder):
            manifest = _bring_up_to_date(folder, problem, encoder, inputs, wanted, crew, force)
    dataset = Dataset(folder, manifest, encoder_class=type(encoder))
    for caveat in dataset.caveats():
        log.warning("%s", caveat)
    return dataset


def check_declaration(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise ConfigError(f"The problem must be a name or an rc.Problem, not {problem!r}.")
    for what, names in (("splits", problem.splits), ("fields", problem.fields)):
        if isinstance(names, str) or not names or not all(map(is_plain_name, names)):
            raise PluginError(
                f"The {what} of {type(problem).__name__} must be a tuple of names made of "
                f"letters, digits and _.+-, not {names!r}."
            )


def _default_folder(inputs: Inputs) -> Path:
    name = re.sub(r"[^\w.-]", "-", inputs.recipe.problem.name)
    return cache_folder() / "datasets" / f"{name}-{inputs.fingerprint[:16]}"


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


def _is_complete(old: Manifest, inputs: Inputs, wanted: Sequence[str]) -> bool:
    return inputs.identified and not inputs.differences(old) and set(wanted) <= set(old.splits)


def _bring_up_to_date(
    folder: Path,
    problem: Problem,
    encoder: Encoder,
    inputs: Inputs,
    wanted: Sequence[str],
    crew: Workers,
    force: bool,
) -> Manifest:
    old = _existing(folder, force)  # Again: another run may have had its turn.
    differences = inputs.differences(old) if old else []
    if differences and not force:
        raise ConfigError(
            f"{folder} holds another dataset: {'; '.join(differences)}. "
            "Use --force (force=True) to replace it, or choose another folder."
        )
    base, fingerprint, damaged, splits = None, inputs.fingerprint, {}, set(wanted)
    if not inputs.identified:
        log.info("A plugin's code or settings cannot be identified, so nothing is reused")
        fingerprint = secrets.token_hex(16)
        splits |= set(old.splits) if old and not differences else set()
    elif old and not differences:
        base, fingerprint = old, old.fingerprint
        if force:
            damaged = find_faults(folder, old.files(), read=True)
        else:
            require_sound(folder, old.files(), read=False)
        splits -= set(old.splits)
        splits |= {
            name
            for name, split in old.splits.items()
            if any(file in damaged for shard in split.shards for file in shard.files())
        }
        if not splits and not damaged:
            log.info("Reusing the dataset in %s", folder)
            tidy(folder, keep=old)
            return old
    tidy(folder, keep=old, spare=fingerprint)
    workspace = Workspace(folder, fingerprint)
    build = Build(problem, encoder, inputs, workspace, crew, base, frozenset(damaged))
    manifest = build.manifest([split for split in problem.splits if split in splits])
    workspace.finish(manifest, replaced=old)
    return manifest
