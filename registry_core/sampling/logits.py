"""Score labels and candidates: input . weight + bias - log(expected count)."""

import math
from typing import Any, NamedTuple

import numpy as np

from registry_core.errors import ConfigError
from registry_core.sampling import checks
from registry_core.sampling.frameworks import Array, Framework, framework_of
from registry_core.sampling.ids import as_ids, on_host
from registry_core.sampling.sample import Sample


class Candidates(NamedTuple):
    """Ids [k], or [B, k] if each example has its own. Logits are corrected by any counts given."""

    ids: Array
    expected: Array = None
    true_expected: Array = None


def corrected(sample: Sample) -> Candidates:
    checks.check_sample(sample)
    return Candidates(*sample[:3])


def logits_of(
    weights: Array,
    biases: Array,
    inputs: Array,
    labels: Array,
    sample: Candidates,
    remove_hits: bool,
) -> tuple[Framework, Array, Array, Any]:
    """The framework, the logits of labels [B, T] and of candidates [B, k], and the loss's type."""
    ops = framework_of([inputs, weights, biases], [labels, *sample])
    inputs = ops.adopt(inputs)
    size = checks.num_classes(weights, biases) or ops.xp.iinfo(ops.id_type).max
    true_ids, true_offsets = _columns(ops, labels, sample.true_expected, size, "labels")
    sampled_ids, sampled_offsets = _columns(ops, sample.ids, sample.expected, size, "The sample")
    batch, num_true = checks.batch_shape(inputs, true_ids, sampled_ids, sample.expected is None)

    # One look-up for both: each one's dense gradient is as large as the whole table.
    ids = ops.concat(true_ids.reshape(-1), sampled_ids.reshape(-1))
    rows = ops.look_up(weights, ids)
    checks.check_rows(ops, rows, inputs, ids.shape[0])
    dtype = ops.common_type(rows.dtype, inputs.dtype)
    rows, inputs = ops.astype(rows, dtype), ops.astype(inputs, dtype)
    # Half precision serves for the large product, but not for logarithms and long sums.
    wide = ops.common_type(dtype, ops.xp.float32)
    offsets = ops.concat(ops.cast(true_offsets, wide), ops.cast(sampled_offsets, wide))
    if biases is not None:
        of_ids = ops.look_up(biases, ids)
        checks.check_biases(of_ids, ids.shape[0])
        offsets = offsets + ops.astype(of_ids.reshape(-1), wide)

    true_rows, sampled_rows = ops.split(rows, batch * num_true)
    true_offsets, sampled_offsets = ops.split(offsets, batch * num_true)

    def own_logits(rows: Array, offsets: Array, count: int) -> Array:
        rows = ops.astype(rows, wide).reshape(batch, count, rows.shape[1])
        return (rows * ops.astype(inputs, wide)[:, None]).sum(2) + offsets.reshape(batch, count)

    true = own_logits(true_rows, true_offsets, num_true)
    if sampled_ids.ndim == 1:
        sampled = ops.linear(inputs, sampled_rows, sampled_offsets)
    else:
        sampled = own_logits(sampled_rows, sampled_offsets, sampled_ids.shape[1])
    if remove_hits:
        hits = true_ids.reshape(batch, num_true, 1) == sampled_ids[..., None, :]
        sampled = ops.without(sampled, hits.any(1) if num_true > 1 else hits[:, 0])
    return ops, true, sampled, dtype


def _columns(
    ops: Framework, ids: Array, expected: Array, size: int, name: str
) -> tuple[Array, Array]:
    """`ids` on the device, and a flat array of what each adds to its logit, -log(expected)."""
    xp = ops.xp
    known_ids, known_counts = on_host(ids), None if expected is None else on_host(expected)
    if known_ids is not None:
        ids = known_ids = as_ids(known_ids, size, name).copy()  # Torch wants plain strides.
    elif not xp.isdtype((ids := ops.adopt(ids)).dtype, "integral"):
        raise ConfigError(f"{name} must hold whole numbers, not {ids.dtype}.")
    if expected is None:
        offsets = np.zeros(math.prod(ids.shape))
    elif known_counts is None:
        checks.check_pairing(ids, expected, name)
        offsets = -xp.log(ops.adopt(expected).reshape(-1))
    else:
        checks.check_pairing(ids, known_counts, name)
        checks.check_expected(known_ids, known_counts, name)
        offsets = -np.log(known_counts.ravel(), dtype=np.float64)
    ids = ops.cast(ids, ops.id_type)
    if known_ids is None:
        # A traced id cannot be refused. Let it show, or -100 would score another word's row.
        inside = ((ids >= 0) & (ids < size)).reshape(-1)
        offsets = xp.where(inside, ops.adopt(offsets), math.nan)
    return ids, offsets
