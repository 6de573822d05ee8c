"""Samplers and losses."""

from functools import partial

import numpy as np

import registry_core as rc
from features.rows import feature

SAMPLERS = ["uniform", "log_uniform", "fixed_unigram", "learned_unigram"]


@feature("sampler {}", [*SAMPLERS, *(f"{name} unique" for name in SAMPLERS), "all"], grows=False)
def sampling(case, given):
    """100 draws of 64 or of 8,192 candidates, among LM1B's 793,471 ids."""
    import samplers
    import tensorflow as tf

    (name, *unique), k = case.split(), 8192 if given.is_large else 64
    sampler, op = samplers.contenders(tf, name, k, given.folder)
    true_ids, rng = np.arange(512)[:, None] % k, np.random.default_rng(0)
    unique, tensor = bool(unique) or name == "all", tf.constant(true_ids)
    ours = partial(sampler.sample, k, true_ids=true_ids, unique=unique, rng=rng)
    return {
        "ours": lambda: [ours() for _ in range(100)],
        "TensorFlow": lambda: [op(tensor, 1, k, unique) for _ in range(100)],
    }


@feature("loss {}", ["sampled_softmax", "nce"], grows=False)
def scoring(name, given):
    import losses

    ours, theirs = losses.steps(getattr(losses, name), *losses.CASES[0 if given.is_large else -1])
    return {"ours": ours, "PyTorch by hand": theirs}


@feature("accidental hits", grows=False)
def hits(given):
    import tensorflow as tf

    k, rng = 8192 if given.is_large else 64, np.random.default_rng(0)
    true_ids, ids = rng.integers(50_000, size=(512, 1)), rng.choice(50_000, k, replace=False)
    tensors = tf.constant(true_ids), tf.constant(ids)
    return {
        "ours": lambda: [rc.losses.accidental_hits(true_ids, ids) for _ in range(100)],
        "TensorFlow": lambda: [tf.nn.compute_accidental_hits(*tensors, 1) for _ in range(100)],
    }
