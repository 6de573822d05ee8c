"""Losses that score a sample of candidates in place of the whole vocabulary.

They take NumPy, PyTorch or JAX arrays and keep their device and type. No shape depends on a
value, so they can be traced; values are checked wherever they can be read.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ragged
from registry_core.errors import ConfigError
from registry_core.sampling.frameworks import Array, Framework
from registry_core.sampling.ids import Ids, as_ids
from registry_core.sampling.logits import logits_of
from registry_core.sampling.sample import Sample

__all__ = ["Hits", "accidental_hits", "nce", "negative_sampling", "sampled_softmax"]


def sampled_softmax(
    weights: Array,
    biases: Array,
    inputs: Array,
    labels: Array,
    sample: Sample,
    *,
    remove_accidental_hits: bool = True,
) -> Array:
    """Each example's cross-entropy over its labels and the sample's candidates: shape [B].

    `weights` is [size, D] and `biases` [size] or None; either may be a function from ids to rows,
    such as a `torch.nn.Embedding`. `inputs` is [B, D] and `labels` [B] or [B, T]. `sample` was made
    with `true_ids=labels`. This is for training: evaluate with the full softmax.
    """
    model = (weights, biases, inputs)
    ops, true, sampled, dtype = logits_of(model, labels, _counted(sample), remove_accidental_hits)
    log_chances = ops.log_softmax(ops.xp.concat((true, sampled), axis=1))
    return ops.array(-log_chances[:, : true.shape[1]].mean(1), dtype)


def nce(
    weights: Array,
    biases: Array,
    inputs: Array,
    labels: Array,
    sample: Sample,
    *,
    remove_accidental_hits: bool = False,
) -> Array:
    """Each example's noise-contrastive loss: shape [B]. Arguments as for `sampled_softmax`."""
    model = (weights, biases, inputs)
    return _logistic(*logits_of(model, labels, _counted(sample), remove_accidental_hits))


def negative_sampling(
    weights: Array,
    biases: Array,
    inputs: Array,
    labels: Array,
    sample: Sample | Array,
    *,
    remove_accidental_hits: bool = True,
) -> Array:
    """word2vec's loss for each example: `nce` with no correction for expected counts.

    All examples share the candidates of a `Sample`, which needs no `true_ids`. Ids of shape
    [B, k] give each its own, as in word2vec: `sampler.draw(B * k, rng).reshape(B, k)`.
    """
    model, uncounted = (weights, biases, inputs), (_ids_in(sample), None, None)
    return _logistic(*logits_of(model, labels, uncounted, remove_accidental_hits))


class Hits(NamedTuple):
    """The candidate at `positions[i]` is a true id of the example `rows[i]`."""

    rows: Ids
    """The example of each hit."""
    positions: Ids
    """The position of each hit among the candidates."""
    weights: npt.NDArray[np.float32]
    """The lowest float32 for each hit. Added to a logit, it removes the hit."""


def accidental_hits(true_ids: Array, candidates: Array | Sample) -> Hits:
    """Where `candidates` [k] repeat `true_ids` [B] or [B, T]: by row, true id, then position."""
    true = as_ids(true_ids, 2**63, "true_ids")
    ids = as_ids(_ids_in(candidates), 2**63, "candidates")
    if true.ndim not in (1, 2) or ids.ndim != 1:
        raise ConfigError(
            f"true_ids must be [B] or [B, T] and candidates [k], not {true.shape} and {ids.shape}."
        )
    hits = np.flatnonzero(np.isin(ids, true))
    order = hits[np.argsort(ids[hits], kind="stable")]
    starts = ids[order].searchsorted(true.ravel(), "left")
    copies = ids[order].searchsorted(true.ravel(), "right") - starts
    rows = np.repeat(np.indices(true.shape)[0].ravel(), copies)
    positions = Ragged.gather(order, starts, copies).values.astype(np.int64)
    return Hits(rows, positions, np.full(len(rows), np.finfo(np.float32).min))


def _ids_in(sample: Sample | Array) -> Array:
    return sample.ids if isinstance(sample, Sample) else sample


def _counted(sample: Sample) -> tuple[Array, ...]:
    if not isinstance(sample, Sample):
        raise ConfigError(f"sample must be an rc.Sample, not a {type(sample).__name__}.")
    if sample.true_expected is None:
        raise ConfigError(
            "The sample was made without true_ids, so it lacks the labels' expected counts. "
            "Make it with sampler.sample(k, true_ids=labels)."
        )
    return sample.ids, sample.expected, sample.true_expected


def _logistic(ops: Framework, true: Array, sampled: Array, dtype: object) -> Array:
    num_true = true.shape[1]
    of_labels = ops.softplus(-true) if num_true == 1 else ops.softplus(true) - true / num_true
    return ops.array(of_labels.sum(1) + ops.softplus(sampled).sum(1), dtype)
