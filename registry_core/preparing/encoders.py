"""Choose each field's encoder, the same way for Python, commands and config files."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from registry_core.errors import ConfigError, blaming, quote, suggest
from registry_core.io.sources import Source
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.registry.components import make, title_of
from registry_core.registry.values import convert
from registry_core.store.dataset import Dataset, load


class Encoders(NamedTuple):
    """`groups` has one encoder for each set of fields that share a vocabulary."""

    groups: dict[tuple[str, ...], Encoder]
    classes: dict[
        str, Any
    ]  # Of labels: those given, or of the datasets that the encoders are from.

    def group_of(self, field: str) -> tuple[str, ...]:
        return next(fields for fields in self.groups if field in fields)

    def of(self, field: str) -> Encoder:
        return self.groups[self.group_of(field)]


def choose_encoders(problem: Problem, chosen: Any) -> Encoders:
    """`chosen` describes one encoder, or one for each of some fields, or is a dataset."""
    if isinstance(chosen, Encoders):
        return chosen
    if isinstance(chosen, Dataset):
        return _grouped(problem, chosen, {})
    is_by_field = isinstance(chosen, Mapping) and (
        "name" not in chosen or set(chosen) <= set(problem.fields)
    )
    return _grouped(problem, None, chosen) if is_by_field else _grouped(problem, chosen, {})


def encoders_from_tables(
    problem: Problem, shared: Mapping[str, Any], by_field: Mapping[str, Any]
) -> Encoders:
    """What `[encoder]` and `[encoders.FIELD]` describe: each a `name` and options, or `from`."""
    own = {
        field: _from_table(problem, table, f"encoders.{field}.")
        for field, table in by_field.items()
    }
    if set(problem.fields) <= set(own) and shared:
        raise ConfigError("Every field has its own table in `encoders`, so `encoder` has no use.")
    return _grouped(problem, _from_table(problem, shared, "encoder.") if shared else None, own)


def choose_encoder(
    problem: Problem, chosen: Any, options: Mapping[str, Any], prefix: str = "encoder."
) -> Encoder:
    """The encoder `chosen`, or else the problem's default, with `options` set."""
    if chosen is None:
        with blaming(title_of(problem), "to give its default encoder"):
            chosen = problem.default_encoder()
    encoder: Encoder = make("encoder", chosen, options, prefix)
    return encoder


def _grouped(problem: Problem, shared: Any, by_field: Mapping[str, Any]) -> Encoders:
    for field in by_field:
        if field not in problem.fields:
            hint = suggest(str(field), problem.fields)
            raise ConfigError(
                f"An encoder is given for {quote(field)}, which is not a field. {hint}"
            )
    rest = tuple(field for field in problem.fields if field not in by_field)
    if isinstance(shared, Dataset) and not shared.has_one_encoder:
        by_field, rest = {**dict.fromkeys(rest, shared), **by_field}, ()
    chosen: dict[tuple[str, ...], Any] = {
        (f,): by_field[f] for f in problem.fields if f in by_field
    }
    chosen |= {rest: shared} if rest else {}
    groups = {fields: _encoder(problem, fields[-1], each) for fields, each in chosen.items()}
    return Encoders(
        groups, {k: v for each in groups.values() for k, v in each.label_classes.items()}
    )


def _encoder(problem: Problem, field: str, chosen: Any) -> Encoder:
    if not isinstance(chosen, Dataset):
        return choose_encoder(problem, chosen, {})
    if not chosen.has_one_encoder and field not in chosen.fields:
        raise ConfigError(
            f"The dataset in {chosen.path} has an encoder for each of {', '.join(chosen.fields)}, "
            f"and none for {field!r}. In Python, choose one from its `encoders`."
        )
    return chosen.encoders[field] if field in chosen.fields else chosen.encoder


def _from_table(problem: Problem, table: Any, prefix: str) -> Encoder | Dataset:
    if not isinstance(table, Mapping) or ("name" in table and "from" not in table):
        return choose_encoder(problem, table, {}, prefix)
    if "from" not in table:
        return choose_encoder(problem, None, table, prefix)
    if others := [key for key in table if key != "from"]:
        raise ConfigError(
            f"An encoder from another dataset (--encoder-from, {prefix}from) is used as it is, "
            f"so {prefix}{others[0]} cannot be set."
        )
    return load(convert(table["from"], Source, f"{prefix}from"))
