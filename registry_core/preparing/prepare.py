"""`prepare`, the way in for Python, the command line and config files alike."""

import contextlib
import itertools
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from registry_core.errors import ConfigError, DataError
from registry_core.io.cache import dataset_folder
from registry_core.io.checksums import digest_of
from registry_core.io.files import listing_once
from registry_core.io.sources import Source
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem, check_declaration
from registry_core.preparing.changes import changes_since
from registry_core.preparing.decide import StaleError, bring_up_to_date
from registry_core.preparing.encoders import Encoders, choose_encoders
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.labels import Classes, check_classes
from registry_core.preparing.markup import MARKUP
from registry_core.preparing.uploading import prepare_at
from registry_core.preparing.workers import Workers
from registry_core.registry.components import make
from registry_core.registry.events import emit
from registry_core.registry.values import convert
from registry_core.rows.stream import named_splits
from registry_core.store.checks import require_sound
from registry_core.store.dataset import Dataset
from registry_core.store.manifest import Manifest
from registry_core.store.manifest_file import MANIFEST, read_manifest

log = logging.getLogger(__name__)

_MOST_COMPARED = 8


def prepare(
    problem: str | Mapping[str, Any] | Problem,
    encoder: str | Mapping[str, Any] | Encoder | Dataset | Encoders | None = None,
    *,
    out: str | os.PathLike[str] | Source | Mapping[str, Any] | None = None,
    splits: str | Sequence[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    force: bool = False,
    update: bool = False,
    classes: Mapping[str, Sequence[str | int]] | None = None,
) -> Dataset:
    """Encode a problem's text into `out`: a folder, by default one in the cache, or a URL.

    `encoder` may be a dict with one for each field, or a dataset whose encoders and classes are
    used. `classes` gives the names of labels in their order, in place of those in train.

    A matching dataset there is reused, and missing splits are added to it. `update` takes in
    files that have changed, and keeps the vocabulary. `force` repairs damaged shards, or else
    encodes again. Parts run on `workers` processes, by default one a core, or on `executor`; the
    bytes are the same either way.
    """
    rows: Problem = make("problem", problem, {})
    check_declaration(rows)
    wanted = named_splits(rows.splits, [splits] if isinstance(splits, str) else splits or ["all"])
    target = convert(out, Source | None, "out")
    force = convert(force, bool, "force")
    if convert(update, bool, "update") and not target:
        raise ConfigError("An update needs the folder of the dataset: give --out (out=).")
    encoders = choose_encoders(rows, encoder)
    if classes is not None:
        encoders = encoders._replace(classes=convert(classes, Classes, "classes"))
        check_classes(rows, encoders.classes)
    with Workers(workers, executor) as pool, listing_once():
        inputs = Inputs(rows, encoders, wanted, pool)
        remote = None
        if not target:
            folder, manifest = _prepare_in_cache(inputs, pool, force)
        elif target.path:
            folder = target.path
            manifest = bring_up_to_date(
                folder, inputs, pool, force=force, update=update, may_replace=force
            )
        else:
            remote = prepare_at(target, inputs, pool, force=force, update=update)
            folder, manifest = remote.path, remote.manifest
    encoder_classes = {field: type(encoders.of(field)) for field in rows.fields}
    dataset = Dataset(folder, manifest, encoder_classes, remote)
    for caveat in dataset.caveats():
        log.warning("%s", caveat)
    for name, split in manifest.splits.items():
        if count := split.tallies.get(MARKUP):
            log.warning(
                "%s: %s: %s. See the encoder's option `reserved`.", name, MARKUP, f"{count:,}"
            )
    emit("dataset_prepared", dataset=dataset)
    return dataset


def _prepare_in_cache(inputs: Inputs, workers: Workers, force: bool) -> tuple[Path, Manifest]:
    """Other programs may use what the cache holds, so a dataset that differs is left alone."""
    home = dataset_folder(inputs.recipe.problem.name, inputs.fingerprint)
    folders = _cache_folders(home, inputs)
    while True:
        folder = next(folders)
        may_replace = force and inputs.identified and folder == home
        with contextlib.suppress(StaleError):
            return folder, bring_up_to_date(
                folder, inputs, workers, force=force, may_replace=may_replace
            )


def _cache_folders(home: Path, inputs: Inputs) -> Iterator[Path]:
    """The fingerprint's own folder, those of the same files and settings, and then new ones."""
    if is_taken := (home / MANIFEST).exists():
        yield home
    alike = {}
    for path in home.parent.glob(f"{home.name.rpartition('-')[0]}-*/{MANIFEST}"):
        with contextlib.suppress(OSError, DataError):
            old = read_manifest(path.parent)
            if path.parent != home and old.sources == inputs.files.digests:
                require_sound(path.parent, old.files(), read=False)
                found = changes_since(old, inputs)
                if not found.settings:
                    alike[path.parent] = len(found.code), -path.stat().st_mtime
    yield from sorted(alike, key=alike.__getitem__)[:_MOST_COMPARED]
    if not is_taken:
        yield home
    for number in itertools.count():
        folder = dataset_folder(inputs.recipe.problem.name, digest_of([inputs.fingerprint, number]))
        if not (folder / MANIFEST).exists():
            yield folder
