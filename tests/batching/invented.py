"""Invented text, and batches as plain values."""

import random

import numpy as np


def sentences(count, seed, longest=40):
    rng = random.Random(seed)
    return tuple("".join(rng.choices("abc ", k=rng.randrange(longest))) for _ in range(count))


def plain(batches):
    return [{key: np.asarray(value).tolist() for key, value in each.items()} for each in batches]


def examples_of(batch, key):
    """The index of each example in a batch, and its part of an array, without the filler."""
    field = key if f"{key}_mask" in batch else key.rpartition("_")[0] or "text"
    segments = batch.get(f"{field}_segments", batch[f"{field}_mask"])
    for row, numbers in enumerate(batch["index"]):
        for segment, index in enumerate(np.atleast_1d(numbers).tolist(), 1):
            if index >= 0:
                yield index, batch[key][row][segments[row] == segment].tolist()
