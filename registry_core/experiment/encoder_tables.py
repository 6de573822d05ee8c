"""The tables `[encoder]` and `[encoders.FIELD]`."""

import contextlib
from collections.abc import Sequence

from registry_core.errors import ConfigError, Error
from registry_core.experiment.files import NO_COMPONENT, Fallback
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
        fields = problems[0].fields
        shared: Tables = tables.get("encoder", {})
        own: Tables = {
            field: table if isinstance(table, dict) else {"name": table}
            for field, table in tables.get("encoders", {}).items()
            if table not in NO_COMPONENT
        }
        if shared in NO_COMPONENT or (isinstance(shared, Fallback) and own.keys() >= set(fields)):
            shared = {}
        given = {field: own.get(field, shared) for field in fields}
        self._own, self._given = own, given
        self._is_taken = bool(beside) and not any("from" in table for table in given.values())
        if beside and self._is_taken:
            for field in beside.fields:
                _require_made_with(beside, field, given.get(field, {}))
            self.encoders = choose_encoders(problems[0], beside)
            return
        self.encoders = encoders_from_tables(problems[0], shared, own)
        if not all(table.keys() & {"name", "from"} for table in given.values()):
            others = (encoders_from_tables(problem, shared, own) for problem in problems[1:])
            if any(_digests(each) != _digests(self.encoders) for each in others):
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


def _require_made_with(dataset: Dataset, field: str, given: Tables) -> None:
    """A table that says how the dataset's encoder was made may stay in the config."""
    record = dataset.manifest.recipe.encoder_of(field)
    made_with = {"name": record.name, **record.options}
    for key, value in given.items():
        if value is not None and made_with.get(key) not in (value, "<path>"):
            raise ConfigError(
                f"The sources take the encoder of the dataset in {dataset.path}, which has another "
                f"encoder.{key}. Remove [encoder]."
            )


def _described(given: Tables, encoder: Encoder) -> Tables:
    if "from" in given:
        return {"from": plain(convert(given["from"], Source, "encoder.from"))}
    if "name" in given:
        return describe(encoder)
    # A problem's default may be more than a name and options can say; it then stays the default.
    with contextlib.suppress(Error):
        if make("encoder", describe(encoder), {}) == encoder:
            return describe(encoder)
    return {key: plain(value) for key, value in option_values(encoder).items() if key in given}
