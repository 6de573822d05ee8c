"""Score labels and candidates: input . weight + bias - log(expected count).

Arguments that do not fit together are refused before broadcasting can hide it.
"""

import math
from typing import Any

import numpy as np

from registry_core.errors import ConfigError, quote
from registry_core.sampling.frameworks import Array, Framework, framework_of, not_numpy
from registry_core.sampling.ids import as_ids, on_host


def logits_of(
    model: tuple[Array, Array, Array], labels: Array, sample: tuple[Array, ...], remove_hits: bool
) -> tuple[Framework, Array, Array, Any]:
    """The framework, the logits of labels [B, T] and of candidates [B, k], and the loss's type.

    `sample` is the candidates, their expected counts and the labels'. Without counts, nothing is
    corrected, and the candidates may be [B, k], each example's own.
    """
    weights, biases, inputs = model
    candidates, expected, true_expected = sample
    ops = framework_of([inputs, weights, biases], [labels, *sample])
    xp, inputs = ops.xp, ops.array(inputs)
    size = _num_classes(weights, biases) or xp.iinfo(ops.id_type).max
    labels, true_offsets = _columns(ops, labels, true_expected, size, "labels")
    candidates, sampled_offsets = _columns(ops, candidates, expected, size, "The sample")
    labels = labels[:, None] if labels.ndim == 1 else labels
    _check_shapes(inputs, labels, candidates, may_be_own=expected is None)
    batch, num_true = labels.shape

    # One look-up for both: each one's dense gradient is as large as the whole table.
    ids = xp.concat((labels.reshape(-1), candidates.reshape(-1)))
    rows, count = _look_up(ops, weights, ids), ids.shape[0]
    if tuple(rows.shape) != (count, inputs.shape[1]):
        raise ConfigError(
            f"weights must be [size, {inputs.shape[1]}] to match inputs, but its rows for "
            f"{count} ids have the shape {tuple(rows.shape)}."
        )
    if not (xp.isdtype(rows.dtype, "real floating") and xp.isdtype(inputs.dtype, "real floating")):
        raise ConfigError(
            f"weights and inputs must be floating point, not {rows.dtype} and {inputs.dtype}."
        )
    dtype = xp.promote_types(rows.dtype, inputs.dtype)
    rows, inputs = ops.array(rows, dtype), ops.array(inputs, dtype)
    # Half precision serves for the large product, but not for logarithms and long sums.
    wide = xp.promote_types(dtype, xp.float32)
    offsets = xp.concat((ops.array(true_offsets, wide), ops.array(sampled_offsets, wide)))
    if biases is not None:
        of_ids = _look_up(ops, biases, ids)
        if tuple(of_ids.shape) not in ((count,), (count, 1)):
            raise ConfigError(
                f"biases must hold one number for each id, but those of {count} ids have the "
                f"shape {tuple(of_ids.shape)}."
            )
        offsets = offsets + ops.array(of_ids.reshape(-1), wide)

    def own_logits(rows: Array, offsets: Array, width: int) -> Array:
        rows = ops.array(rows, wide).reshape(batch, width, rows.shape[1])
        return (rows * ops.array(inputs, wide)[:, None]).sum(2) + offsets.reshape(batch, width)

    true_rows, sampled_rows = ops.split(rows, batch * num_true)
    true_offsets, sampled_offsets = ops.split(offsets, batch * num_true)
    true = own_logits(true_rows, true_offsets, num_true)
    if candidates.ndim == 1:
        sampled = ops.linear(inputs, sampled_rows, sampled_offsets)
    else:
        sampled = own_logits(sampled_rows, sampled_offsets, candidates.shape[1])
    if remove_hits:
        hits = labels[:, :, None] == candidates[..., None, :]
        sampled = ops.without(sampled, hits.any(1) if num_true > 1 else hits[:, 0])
    return ops, true, sampled, dtype


def _columns(
    ops: Framework, ids: Array, expected: Array, size: int, name: str
) -> tuple[Array, Array]:
    """`ids` on the device, and a flat array of what each adds to its logit, -log(expected)."""
    xp, known_ids = ops.xp, on_host(ids)
    if known_ids is not None:
        ids = as_ids(known_ids, size, name).copy()  # Torch wants plain strides.
    elif not xp.isdtype((ids := ops.array(ids)).dtype, "integral"):
        raise ConfigError(f"{name} must hold whole numbers, not {ids.dtype}.")
    if expected is None:
        offsets = np.zeros(math.prod(ids.shape))
    elif (counts := on_host(expected)) is None:
        _check_pairing(ids, expected, name)
        offsets = -xp.log(ops.array(expected).reshape(-1))
    else:
        _check_pairing(ids, counts, name)
        if not (sound := np.isfinite(counts) & (counts > 0)).all():
            which = "an id" if known_ids is None else f"the id {ids.flat[sound.argmin()]}"
            raise ConfigError(
                f"{name} holds {which}, whose expected count is {counts.flat[sound.argmin()]}; a "
                "loss needs a finite one above zero. If that id is padding, leave it out of the "
                "labels; otherwise give it a count in the sampler."
            )
        offsets = -np.log(counts.ravel(), dtype=np.float64)
    ids = ops.array(ids, ops.id_type)
    if known_ids is None:
        # A traced id cannot be refused. Let it show, or -100 would score another word's row.
        inside = ((ids >= 0) & (ids < size)).reshape(-1)
        offsets = xp.where(inside, ops.array(offsets), math.nan)
    return ids, offsets


def _look_up(ops: Framework, table: Array, ids: Array) -> Array:
    rows = table(ids) if callable(table) else ops.take(ops.array(table), ids)
    if isinstance(ids, np.ndarray) and not_numpy([rows]):
        raise ConfigError(
            f"A function looked rows up as {type(rows).__name__}, but inputs is a NumPy array. "
            "Give inputs in the function's framework."
        )
    return ops.array(rows)


def _num_classes(weights: Array, biases: Array) -> int | None:
    """How many rows the tables have, as far as they tell."""
    sizes = set()
    for table in [weights] if biases is None else [weights, biases]:
        if not (callable(table) or (getattr(table, "ndim", None) and len(table))):
            raise ConfigError(
                f"weights and biases must be arrays or functions, not {quote(table)}."
            )
        sizes.add(getattr(table, "num_embeddings", None) if callable(table) else len(table))
    known = sorted(size for size in sizes if size)
    if len(known) > 1:
        raise ConfigError(
            "weights [size, D] and biases [size] need one row for each id, but their lengths "
            f"differ: {known[0]} and {known[1]}."
        )
    return known[0] if known else None


def _check_shapes(inputs: Array, labels: Array, candidates: Array, may_be_own: bool) -> None:
    if candidates.ndim != 1 and not (may_be_own and candidates.shape[:-1] == inputs.shape[:1]):
        shapes = "flat, or [B, k]" if may_be_own else "flat"
        raise ConfigError(f"The sample's ids must be {shapes}, not {tuple(candidates.shape)}.")
    if inputs.ndim != 2 or labels.shape[:-1] != inputs.shape[:1] or not labels.shape[1]:
        raise ConfigError(
            f"inputs must be [B, D] and labels [B] or [B, T], not {tuple(inputs.shape)} and "
            f"{tuple(labels.shape)}. For sequences, take inputs[mask] and labels[mask]."
        )


def _check_pairing(ids: Array, expected: Array, name: str) -> None:
    """Allow only the reshaping that cannot give an id another's count: to or from a flat run."""
    ours, theirs = ([length for length in each.shape if length != 1] for each in (ids, expected))
    if ours != theirs and [math.prod(ours)] != theirs and ours != [math.prod(theirs)]:
        raise ConfigError(
            f"{name} has ids of shape {tuple(ids.shape)}, but their expected counts have the shape "
            f"{tuple(expected.shape)}. Make a sample for each batch, with true_ids=labels."
        )
