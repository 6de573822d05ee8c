"""The tables `[encoder]` and `[encoders.FIELD]`."""

import contextlib
from collections.abc import Sequence
from typing import Any

from registry_core.errors import ConfigError, Error
from registry_core.experiment.components import NO_COMPONENT
from registry_core.experiment.files import Fallback
from registry_core.experiment.resolved_file import Tables
from registry_core.io.sources import Source
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.preparing.encoders import Encoders, choose_encoders, encoders_from_tables
from registry_core.registry.components import describe, make, plain
from registry_core.registry.identity import settings_digest
from registry_core.registry.options import option_values
from registry_core.registry.values import convert
from registry_core.store.dataset import Dataset


class EncoderTables:
    """The encoders that `problems` share. Beside a prepared dataset, they are that dataset's."""

    def __init__(self, tables: Tables, problems: Sequence[Problem], beside: Dataset | None) -> None:
        fields, shared = problems[0].fields, tables.get("encoder", {})
        own = {k: t for k, t in tables.get("encoders", {}).items() if t not in NO_COMPONENT}
        if shared in NO_COMPONENT or (isinstance(shared, Fallback) and own.keys() >= set(fields)):
            shared = {}
        self._own, self._given = own, {field: own.get(field, shared) for field in fields}
        self._is_taken = bool(beside) and not any(map(_is_from_dataset, self._given.values()))
        if beside and self._is_taken:
            for field in beside.fields:
                _require_made_with(beside, field, self._given.get(field, {}))
            self.encoders = choose_encoders(problems[0], beside)
            return
        self.encoders = encoders_from_tables(problems[0], shared, own)
        for other in () if all(map(_names_its_encoder, self._given.values())) else problems[1:]:
            if _digests(encoders_from_tables(other, shared, own)) != _digests(self.encoders):
                raise ConfigError("mix.sources have different default encoders. Name an [encoder].")

    def described(self) -> Tables:
        if self._is_taken:
            return {}
        each = {f: _described(given, self.encoders.of(f)) for f, given in self._given.items()}
        own = {field: each.pop(field) for field in self._own}
        tables = {"encoder": next(iter(each.values()))} if each else {}
        return tables | ({"encoders": own} if own else {})


def _digests(encoders: Encoders) -> list[object]:
    return [settings_digest(each, with_paths=True) or each for each in encoders.groups.values()]


def _require_made_with(dataset: Dataset, field: str, given: Any) -> None:
    """A table that says how the dataset's encoder was made may stay in the config."""
    record = dataset.manifest.recipe.encoder_of(field)
    made_with = {"name": record.name, **record.options}
    for key, value in ({"name": given} if isinstance(given, str) else given).items():
        if value is not None and made_with.get(key) not in (value, "<path>"):
            raise ConfigError(
                f"The sources take the encoder of the dataset in {dataset.path}, which has another "
                f"encoder.{key}. Remove [encoder]."
            )


def _is_from_dataset(table: Any) -> bool:
    return isinstance(table, dict) and "from" in table


def _names_its_encoder(table: Any) -> bool:
    return isinstance(table, str) or "name" in table or "from" in table


def _described(given: Any, encoder: Encoder) -> Tables:
    if _is_from_dataset(given):
        return {"from": plain(convert(given["from"], Source, "encoder.from"))}
    if _names_its_encoder(given):
        return describe(encoder)
    # A problem's default may be more than a name and options can say; it then stays the default.
    with contextlib.suppress(Error):
        if make("encoder", describe(encoder), {}) == encoder:
            return describe(encoder)
    return {key: plain(value) for key, value in option_values(encoder).items() if key in given}
