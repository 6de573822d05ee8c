"""Make the components that the tables of a config, or the options of a command, describe."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from registry_core.errors import ConfigError, Error, blaming
from registry_core.io.cache import cache_folder
from registry_core.io.files import find_sources
from registry_core.io.sources import Source
from registry_core.kinds.problem import Problem, if_at_hand
from registry_core.registry.components import check_options, description_of, make, read_description
from registry_core.registry.identity import named_files, names_file, with_nested
from registry_core.registry.kinds import class_of
from registry_core.registry.options import leaves, options_of


def problem_in(tables: Mapping[str, Any], prefix: str = "") -> Problem:
    problem: Problem = make("problem", tables.get("problem", {}), {}, f"{prefix}problem.")
    return problem


def transforms_in(tables: Mapping[str, Any], prefix: str = "") -> list[Any]:
    listed = tables.get("transforms", [])
    if not isinstance(listed, list):
        raise ConfigError(f"{prefix}transforms must be a list: write [[{prefix}transforms]].")
    return [make("transform", t, {}, f"{prefix}transforms.{n}.") for n, t in enumerate(listed)]


class ComponentTable:
    """A table such as `[model]`: checked at once, and built when its missing options are known."""

    def __init__(self, kind: str, table: Mapping[str, Any]) -> None:
        self.kind = kind
        self.entry, given = read_description(kind, table, f"{kind}.")
        self.cls: Any = class_of(self.entry.factory)
        self.given = check_options(self.entry.factory, given, self.entry.title, f"{kind}.")
        defaults = {name: each.default for name, each in options_of(self.entry.factory).items()}
        self.options = {k: v for k, v in (defaults | self.given).items() if v is not attrs.NOTHING}
        self._check()
        held = (v for v in leaves(self.options) if attrs.has(type(v)) and not names_file(v))
        nested = [inner for each in held for inner in with_nested(each)]
        self.classes = [self.cls, *map(type, nested)]
        self.files = _files(self.given, nested)

    def make(self, more: Mapping[str, Any]) -> Any:
        with blaming(self.entry.title, "to start"):
            return make(self.kind, self.entry.name, {**self.given, **more}, f"{self.kind}.")

    def described(self) -> dict[str, Any]:
        return description_of(self.entry, self.options)

    def _check(self) -> None:
        """Build it, or if the runner has yet to give some options, validate each of the others."""
        if self.options.keys() == options_of(self.entry.factory).keys():
            self.make({})
            return
        for field in attrs.fields(self.cls):
            try:
                if field.validator and field.alias in self.given:
                    field.validator(None, field, self.given[field.alias])
            except AttributeError:
                pass  # It looks at the other options, so it has to wait for them.
            except (ValueError, TypeError) as error:
                raise ConfigError(f"{self.kind}.{field.alias}: {error.args[0]}") from error


class SamplerTable(ComponentTable):
    """`[sampler]`, whose missing options come from the dataset."""

    needs_counts = False

    def _check(self) -> None:
        """Build it for two made-up vocabularies. A refusal that they share is the table's fault."""

        def made_up_counts() -> Any:
            self.needs_counts = True
            return np.ones(size, np.int64)

        refusals = []
        for size in (1000, 4096):
            supplied = self.cls.options_from(self.given, size, made_up_counts)
            try:
                self.make(supplied)
            except Error as error:
                refusals.append(str(error))
        if len(refusals) == 2 and refusals[0] == refusals[1]:
            keys = ", ".join(f"sampler.{key}" for key in self.given) or "[sampler]"
            raise ConfigError(f"{keys}: {refusals[0]}")
        # A default that the dataset replaces must not come back as the user's own choice.
        self.options = {key: value for key, value in self.options.items() if key not in supplied}


def _files(options: Mapping[str, Any], nested: list[Any]) -> list[Source]:
    """What the options name, and then the text of the problems within them.

    A recipe lists a plugin's files in another order. This one is part of the name of a run.
    """
    named: list[Any] = list(filter(names_file, leaves(options)))
    listed: list[Any] = []
    for each in nested:
        if isinstance(each, Problem):
            for split in each.splits:
                with if_at_hand():
                    listed += each.files(split)
        else:
            named += each.files() if hasattr(each, "files") else named_files(each)
    # A download would count only once it is there, and its checksum is in the code anyway.
    cache = cache_folder()
    own = [f for f in map(Source.of, listed) if not (f.path and cache in f.path.parents)]
    return [*find_sources(named), *own]
