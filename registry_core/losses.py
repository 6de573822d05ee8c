"""Losses that score a sample of candidates in place of the whole vocabulary.

They take NumPy, PyTorch or JAX arrays and keep their device and type. No shape depends on a
value, so they can be traced; values are checked wherever they can be read.
"""

from registry_core.sampling.frameworks import Array, Framework
from registry_core.sampling.hits import Hits, accidental_hits
from registry_core.sampling.logits import Candidates, corrected, logits_of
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
    ops, true, sampled, dtype = logits_of(
        weights, biases, inputs, labels, corrected(sample), remove_accidental_hits
    )
    log_chances = ops.log_softmax(ops.concat(true, sampled, axis=1))
    return ops.astype(-log_chances[:, : true.shape[1]].mean(1), dtype)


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
    return _logistic(
        *logits_of(weights, biases, inputs, labels, corrected(sample), remove_accidental_hits)
    )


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
    candidates = Candidates(sample.ids if isinstance(sample, Sample) else sample)
    return _logistic(
        *logits_of(weights, biases, inputs, labels, candidates, remove_accidental_hits)
    )


def _logistic(ops: Framework, true: Array, sampled: Array, dtype: object) -> Array:
    num_true = true.shape[1]
    of_labels = ops.softplus(-true) if num_true == 1 else ops.softplus(true) - true / num_true
    return ops.astype(of_labels.sum(1) + ops.softplus(sampled).sum(1), dtype)
