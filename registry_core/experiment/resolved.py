"""The resolved config: every setting spelt out, and a record of the data and plugins used."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from registry_core.errors import DataError
from registry_core.experiment.config import Config
from registry_core.experiment.params import recordable
from registry_core.experiment.resolved_file import CORE, Tables, without_none
from registry_core.io.checksums import digest_of, sha256_of
from registry_core.registry.code import code_files, is_shipped
from registry_core.registry.components import plain
from registry_core.store.dataset import Dataset
from registry_core.version import __version__


def settings_of(config: Config) -> Tables:
    """Every table but `[resolved]`. They need no data."""
    tables, sources = config.data.described()
    if config.mix:
        tables = {"mix": config.mix.described(sources), **tables}
    tables |= {kind: each.description() for kind, each in config.components.items()}
    if config.batches:
        tables["batches"] = config.batches.table()
    params = recordable(config.tables.get("params", {}))
    return tables | {"run": without_none(plain(config.run)), "params": params}


def resolve(config: Config, datasets: Mapping[str, Dataset]) -> Tables:
    if config.recorded.ids and config.recorded.code is None:
        # Release 0.1.0 recorded no code, and named the run after its tables as they are written.
        run = config.tables.get("run", {}) | {"runs": str(config.run.runs)}
        return config.tables | {"run": run, "params": recordable(config.tables.get("params", {}))}
    recipes = [each.manifest.recipe for each in datasets.values()]
    records = [record for recipe in recipes for record in recipe.components().values()]
    origins: list[Any] = [*records, *(each.entry.plugin for each in config.plugin_tables)]
    # A config that keeps a release's datasets must go on saying so.
    is_kept = config.recorded.released_datasets() is not None
    recorded = {
        "fingerprint": " ".join(each.fingerprint for each in datasets.values()),
        "ids": _ids(config, datasets),
        "code": digest_of_code(config, {}),
        "files": digest_of_files(config, datasets),
        "versions": {each.distribution: each.version for each in origins if each.version}
        | {CORE: str(config.recorded.versions[CORE]) if is_kept else __version__},
    }
    return settings_of(config) | {"resolved": recorded}


def digest_of_code(config: Config, shipped: Mapping[str, Sequence[str]]) -> str:
    """The runner, and the user's plugins in `[batches]` and in tables such as `[model]`.

    `shipped` has checksums to count for our own plugins, by name, as release 0.2.0 did.
    """
    sums: list[str] = []
    for table in config.plugin_tables:
        files = (f for cls in table.classes() if not is_shipped(cls) for f in code_files(cls))
        sums += [*shipped.get(table.entry.name, ()), *map(sha256_of, filter(Path.is_file, files))]
    return digest_of([config.target and config.target.code, digest_of(sums)[:16]])[:16]


def digest_of_files(config: Config, datasets: Mapping[str, Dataset]) -> str:
    """The ids speak for the code that made them, but not for all that a file holds."""
    manifests = {name: each.manifest for name, each in datasets.items()}
    files = [
        [manifests[name].sources.get(s) for name, own in config.data.splits.items() for s in own],
        [each.recipe.encoder_of(f).state for each in manifests.values() for f in each.fields],
        [file.version() for each in config.plugin_tables for file in each.files()],
    ]
    return digest_of(files)[:16]


def require_recorded_ids(config: Config, datasets: Mapping[str, Dataset]) -> None:
    for name, digest in _ids(config, datasets).items():
        if config.recorded.ids.get(name, digest) != digest:
            raise DataError(
                f"resolved.ids.{name}: the ids are not those that this config ran on; the text or "
                "a plugin has changed. Remove the table [resolved] to run on the new ones."
            )


def _ids(config: Config, datasets: Mapping[str, Dataset]) -> dict[str, str]:
    return {
        f"{name}/{split}" if config.mix else split: datasets[name][split].digest
        for name, splits in config.data.splits.items()
        for split in splits
    }
