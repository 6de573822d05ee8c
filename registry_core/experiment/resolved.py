"""Resolve a config: spell out every setting, and add digests of the ids, code and files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from registry_core.experiment.config import Config
from registry_core.experiment.records import recordable
from registry_core.experiment.resolved_file import (
    CORE,
    Tables,
)
from registry_core.io.checksums import digest_of, sha256_of
from registry_core.registry.code import code_files, is_shipped
from registry_core.store.dataset import Dataset
from registry_core.version import __version__


def resolve(config: Config) -> Tables:
    datasets = config.datasets()
    if config.recorded.ids and config.recorded.code is None:
        # Release 0.1.0 recorded no code, and named the run after its tables as they are written.
        run = config.tables.get("run", {}) | {"runs": str(config.run.runs)}
        return config.tables | {"run": run, "params": recordable(config.tables.get("params", {}))}
    recipes = [each.manifest.recipe for each in datasets.values()]
    records = [record for recipe in recipes for record in recipe.components().values()]
    origins: list[Any] = [*records, *(each.entry.plugin for each in config.plugin_tables)]
    versions = {each.distribution: each.version for each in origins if each.version}
    # A config that keeps a release's datasets must go on saying so.
    is_kept = config.recorded.released_datasets() is not None
    recorded = {
        "fingerprint": " ".join(each.fingerprint for each in datasets.values()),
        "ids": config.data.digests(),
        "code": digest_of_code(config, {}),
        "files": digest_of_files(config, datasets),
        "versions": versions | {CORE: config.recorded.versions[CORE] if is_kept else __version__},
    }
    return config.described() | {"resolved": recorded}


def digest_of_code(config: Config, shipped: Mapping[str, Sequence[str]]) -> str:
    """The runner, and the user's plugins in `[batches]` and in tables such as `[model]`.

    `shipped` has checksums to count for our own plugins, by name, as release 0.2.0 did.
    """
    sums: list[str] = []
    for table in config.plugin_tables:
        files = (f for cls in table.classes if not is_shipped(cls) for f in code_files(cls))
        sums += [*shipped.get(table.entry.name, ()), *map(sha256_of, filter(Path.is_file, files))]
    return digest_of([config.target and config.target.code, digest_of(sums)[:16]])[:16]


def digest_of_files(config: Config, datasets: Mapping[str, Dataset]) -> str:
    """The ids speak for the code that made them, but not for all that a file holds."""
    manifests = {name: each.manifest for name, each in datasets.items()}
    files = [
        [manifests[name].sources.get(s) for name, own in config.data.splits.items() for s in own],
        [each.recipe.encoder_of(f).state for each in manifests.values() for f in each.fields],
        [file.version() for each in config.plugin_tables for file in each.files],
    ]
    return digest_of(files)[:16]
