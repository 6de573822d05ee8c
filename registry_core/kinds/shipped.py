"""Declare the kinds that we ship, as any package would, with a look-up function for each."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from registry_core.registry.components import make
from registry_core.registry.kinds import Kind
from registry_core.registry.plugins import hookimpl

if TYPE_CHECKING:
    from registry_core.kinds.embedding_format import EmbeddingFormat
    from registry_core.kinds.encoder import Encoder
    from registry_core.kinds.exporter import Exporter
    from registry_core.kinds.problem import Problem
    from registry_core.kinds.sampler import Sampler
    from registry_core.kinds.transform import Transform


def _kind(name: str, base: str, *attributes: str) -> Kind:
    # By name, so that a look-up imports only its own kind.
    return Kind(name, f"registry_core:{base}", f"registry_core.testing:{base}Contract", attributes)


@hookimpl
def register_kinds() -> dict[str, Kind]:
    kinds = (
        _kind("problem", "Problem", "splits"),
        _kind("transform", "Transform"),
        _kind("encoder", "Encoder", "vocab_size", "specials"),
        _kind("layout", "Layout"),
        _kind("objective", "Objective"),
        _kind("sampler", "Sampler", "size"),
        _kind("exporter", "Exporter"),
        _kind("embedding_format", "EmbeddingFormat"),
    )
    return {kind.name: kind for kind in kinds}


@hookimpl
def register_problems() -> dict[str, type[Problem]]:
    from registry_core.kinds.transformed import Transformed

    return {"transformed": Transformed}


def problem(name: str, /, **options: Any) -> Problem:
    """The source of text called `name`, such as "lm1b/subword", with these options."""
    return cast("Problem", make("problem", name, options))


def transform(name: str, /, **options: Any) -> Transform:
    """The transform called `name`, such as "length"."""
    return cast("Transform", make("transform", name, options))


def encoder(name: str, /, **options: Any) -> Encoder:
    """The encoder called `name`, such as "subword"."""
    return cast("Encoder", make("encoder", name, options))


def sampler(name: str, /, **options: Any) -> Sampler:
    """The candidate sampler called `name`, such as "log_uniform"."""
    return cast("Sampler", make("sampler", name, options))


def exporter(name: str, /, **options: Any) -> Exporter:
    """The exporter called `name`, such as "parquet"."""
    return cast("Exporter", make("exporter", name, options))


def embedding_format(name: str, /, **options: Any) -> EmbeddingFormat:
    """The embedding file format called `name`, such as "glove"."""
    return cast("EmbeddingFormat", make("embedding_format", name, options))
