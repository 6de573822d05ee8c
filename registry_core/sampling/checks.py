"""Refuse arguments of a loss that do not fit together, before broadcasting can hide it."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.errors import ConfigError, quote
from registry_core.sampling.frameworks import Array, Framework
from registry_core.sampling.ids import Ids
from registry_core.sampling.sample import Sample


def check_sample(sample: Sample) -> None:
    if not isinstance(sample, Sample):
        raise ConfigError(f"sample must be an rc.Sample, not a {type(sample).__name__}.")
    if sample.true_expected is None:
        raise ConfigError(
            "The sample was made without true_ids, so it lacks the labels' expected counts. "
            "Make it with sampler.sample(k, true_ids=labels)."
        )


def check_pairing(ids: Array, expected: Array, name: str) -> None:
    """Allow only the reshaping that cannot give an id another's count: to or from a flat run."""
    if ids.shape == expected.shape:
        return
    ours, theirs = ([length for length in each.shape if length != 1] for each in (ids, expected))
    if ours != theirs and [math.prod(ours)] != theirs and ours != [math.prod(theirs)]:
        raise ConfigError(
            f"{name} has ids of shape {tuple(ids.shape)}, but their expected counts have the shape "
            f"{tuple(expected.shape)}. Make a sample for each batch, with true_ids=labels."
        )


def check_expected(ids: Ids | None, expected: npt.NDArray[Any], name: str) -> None:
    sound = np.isfinite(expected) & (expected > 0)
    if not sound.all():
        first = sound.argmin()
        which = "an id" if ids is None else f"the id {ids.flat[first]}"
        raise ConfigError(
            f"{name} holds {which}, whose expected count is {expected.flat[first]}; a loss needs "
            "a finite one above zero. If that id is padding, leave it out of the labels; "
            "otherwise give it a count in the sampler."
        )


def num_classes(weights: Array, biases: Array) -> int | None:
    """How many rows the tables have, as far as they tell."""
    sizes = {
        getattr(table, "num_embeddings", None) if callable(table) else _length(table)
        for table in ([weights] if biases is None else [weights, biases])
    } - {None}
    if len(sizes) > 1:
        raise ConfigError(
            "weights [size, D] and biases [size] need one row for each id, but their lengths "
            f"differ: {' and '.join(sorted(map(str, sizes)))}."
        )
    return sizes.pop() if sizes else None


def _length(table: Array) -> int:
    if not getattr(table, "ndim", 0) or not table.shape[0]:
        raise ConfigError(f"weights and biases must be arrays or functions, not {quote(table)}.")
    return int(table.shape[0])


def batch_shape(
    inputs: Array, labels: Array, candidates: Array, may_be_own: bool
) -> tuple[int, int]:
    """B and T. With `may_be_own`, each example may have its own row of candidates."""
    if candidates.ndim != 1 and not (may_be_own and candidates.shape[:-1] == inputs.shape[:1]):
        shapes = "flat, or [B, k]" if may_be_own else "flat"
        raise ConfigError(f"The sample's ids must be {shapes}, not {tuple(candidates.shape)}.")
    shape = (*labels.shape, 1) if labels.ndim == 1 else tuple(labels.shape)
    if inputs.ndim != 2 or len(shape) != 2 or shape[0] != inputs.shape[0] or not shape[1]:
        raise ConfigError(
            f"inputs must be [B, D] and labels [B] or [B, T], not {tuple(inputs.shape)} and "
            f"{tuple(labels.shape)}. For sequences, take inputs[mask] and labels[mask]."
        )
    return shape[0], shape[1]


def check_rows(ops: Framework, rows: Array, inputs: Array, count: int) -> None:
    if tuple(rows.shape) != (count, inputs.shape[1]):
        raise ConfigError(
            f"weights must be [size, {inputs.shape[1]}] to match inputs, but its rows for {count} "
            f"ids have the shape {tuple(rows.shape)}."
        )
    if not (ops.is_float(rows) and ops.is_float(inputs)):
        raise ConfigError(
            f"weights and inputs must be floating point, not {rows.dtype} and {inputs.dtype}."
        )


def check_biases(biases: Array, count: int) -> None:
    if tuple(biases.shape) not in ((count,), (count, 1)):
        raise ConfigError(
            f"biases must hold one number for each id, but those of {count} ids have the shape "
            f"{tuple(biases.shape)}."
        )
