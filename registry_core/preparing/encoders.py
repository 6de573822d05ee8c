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
    classes: dict[str, Any]  # Of labels: those given, or those of the encoders' datasets.

    def group_of(self, field: str) -> tuple[str, ...]:
        return next(fields for fields in self.groups if field in fields)

    def of(self, field: str) -> Encoder:
        return self.groups[self.group_of(field)]


def choose_encoders(problem: Problem, chosen: Any) -> Encoders:
    """`chosen` describes one encoder, or one for each of some fields, or is a dataset."""
    if isinstance(chosen, Encoders):
        return chosen
    is_table = isinstance(chosen, Mapping) and not isinstance(chosen, Dataset)
    if is_table and ("name" not in chosen or set(chosen) <= set(problem.fields)):
        return encoders_from_tables(problem, None, chosen)
    return encoders_from_tables(problem, chosen, {})


def encoders_from_tables(problem: Problem, shared: Any, by_field: Mapping[str, Any]) -> Encoders:
    """What `[encoder]` and `[encoders.FIELD]` describe: each a `name` and options, or `from`."""
    if strays := [field for field in by_field if field not in problem.fields]:
        hint = suggest(strays[0], problem.fields)
        raise ConfigError(f"An encoder is given for {quote(strays[0])}, not a field. {hint}")
    own = [field for field in problem.fields if field in by_field]
    chosen: dict[tuple[str, ...], Encoder | Dataset] = {
        (field,): _read(problem, by_field[field], f"encoders.{field}.") for field in own
    }
    if rest := tuple(field for field in problem.fields if field not in own):
        common = _read(problem, shared, "encoder.")
        has_several = isinstance(common, Dataset) and not common.has_one_encoder
        chosen |= {(field,): common for field in rest} if has_several else {rest: common}
    elif shared:
        raise ConfigError("Every field has its own table in `encoders`, so `encoder` has no use.")
    groups = {fields: _of_field(each, fields[-1]) for fields, each in chosen.items()}
    classes = {k: v for each in groups.values() for k, v in each.label_classes.items()}
    return Encoders(groups, classes)


def choose_encoder(
    problem: Problem, chosen: Any, options: Mapping[str, Any], prefix: str = "encoder."
) -> Encoder:
    """The encoder `chosen`, or else the problem's default, with `options` set."""
    if chosen is None:
        with blaming(title_of(problem), "to give its default encoder"):
            chosen = problem.default_encoder()
    encoder: Encoder = make("encoder", chosen, options, prefix)
    return encoder


def _read(problem: Problem, given: Any, prefix: str) -> Encoder | Dataset:
    if isinstance(given, Dataset):
        return given
    if not isinstance(given, Mapping) or ("name" in given and "from" not in given):
        return choose_encoder(problem, given, {}, prefix)
    if "from" not in given:
        return choose_encoder(problem, None, given, prefix)
    if others := [key for key in given if key != "from"]:
        raise ConfigError(
            f"An encoder from another dataset (--encoder-from, {prefix}from) is used as it is, "
            f"so {prefix}{others[0]} cannot be set."
        )
    return load(convert(given["from"], Source, f"{prefix}from"))


def _of_field(chosen: Encoder | Dataset, field: str) -> Encoder:
    if not isinstance(chosen, Dataset):
        return chosen
    if not chosen.has_one_encoder and field not in chosen.fields:
        raise ConfigError(
            f"The dataset in {chosen.path} has an encoder for each of {', '.join(chosen.fields)}, "
            f"and none for {field!r}. In Python, choose one from its `encoders`."
        )
    return chosen.encoders[field] if field in chosen.fields else chosen.encoder
