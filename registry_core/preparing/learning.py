"""Learn a vocabulary from one problem, or from several in given shares."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from registry_core.arrays import Texts, offsets_of
from registry_core.errors import ConfigError, PluginError, blaming, quote
from registry_core.kernels.hashing import stable_uniform
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.kinds.transformed import Transformed
from registry_core.registry.components import make, title_of
from registry_core.registry.values import convert
from registry_core.rows.blocks import Block, size_of, take_rows
from registry_core.rows.sample import SAMPLE_BYTES
from registry_core.rows.stream import empty_split


def fit(
    encoder: Any,
    problems: Sequence[Any] | Mapping[str, Any],
    weights: Sequence[float] | Mapping[str, float] | None = None,
    *,
    fields: Sequence[str] | None = None,
) -> Encoder:
    """`encoder`, with one vocabulary learned from the train splits of all `problems`.

    Each gives an equal share of the text, or its share of `weights`; a short one is repeated.
    `fields` are those to learn from, by default all. An encoder that is fitted comes back as it is.
    """
    if isinstance(problems, str | Problem) or (
        isinstance(problems, Mapping) and isinstance(problems.get("name"), str)
    ):
        problems = [problems]
    named = dict(problems if isinstance(problems, Mapping) else enumerate(problems))
    shares = _shares(list(named), weights)
    learner: Encoder = make("encoder", encoder, {})
    if not learner.needs_fit:
        return learner
    streams = [
        (_texts(Transformed.of(make("problem", problem, {})), learner, fields), share)
        for problem, share in zip(named.values(), shares, strict=True)
        if share
    ]
    if len(streams) == 1 or learner.learns_from_all_of_train:
        return learn(learner, itertools.chain.from_iterable(blocks for blocks, _ in streams))
    samples = [(list(blocks), share) for blocks, share in streams]
    total = min(SAMPLE_BYTES, max(_size(sample) / share for sample, share in samples))
    return learn(
        learner, (block for sample, share in samples for block in _resized(sample, total * share))
    )


def learn(encoder: Encoder, blocks: Iterator[Block]) -> Encoder:
    culprit = title_of(encoder)
    with blaming(culprit, "while learning"):
        fitted = encoder.fit(blocks)
    if type(fitted) is not type(encoder) or fitted.needs_fit:
        raise PluginError(f"{culprit}: fit must return a fitted encoder of the same class.")
    return fitted


def _texts(problem: Transformed, encoder: Encoder, fields: Sequence[str] | None) -> Iterator[Block]:
    """Blocks of `fields` alone, at least one."""
    title = title_of(problem.problem)
    if unknown := [field for field in fields or () if field not in problem.fields]:
        raise ConfigError(f"{title} has no field {quote(unknown[0])}.")
    left_out = {*problem.values, *problem.fields}.difference(fields or problem.fields)
    with blaming(title, "to give the text to learn from"):
        reads_all = encoder.learns_from_all_of_train and problem.fit_texts_is_sample
        if reads_all and "train" in problem.splits:
            blocks: Iterator[Block] = (b for part in problem.parts("train") for b in part.blocks())
        else:
            blocks = problem.fit_texts()
        is_empty = True
        for block in blocks:
            is_empty = False
            yield {name: column for name, column in block.items() if name not in left_out}
    if is_empty:
        raise empty_split("train")


def _shares(names: list[Any], weights: Sequence[float] | Mapping[str, float] | None) -> list[float]:
    if isinstance(weights, Mapping):
        weights = [weights[name] for name in names] if set(weights) == set(names) else []
    given = [1.0] * len(names) if weights is None else convert(weights, list[float], "weights")
    if len(given) != len(names) or not all(0 <= w < math.inf for w in given) or not any(given):
        raise ConfigError("fit needs problems, and a weight of at least 0 for each, not all zero.")
    return [each / sum(given) for each in given]


def _size(sample: list[Block]) -> int:
    columns = (Texts.of(column) for block in sample for column in block.values())
    return sum(len(texts.buffer) + len(texts) for texts in columns)


def _resized(sample: list[Block], size: float) -> Iterator[Block]:
    """About `size` bytes: the whole sample as often as it fits, then rows spread over it."""
    repeats, fraction = divmod(round(size / _size(sample), 6), 1)
    if repeats:
        for block in sample:  # Repeated within the block: a tiny sample may come a million times.
            yield {name: _repeated(Texts.of(texts), int(repeats)) for name, texts in block.items()}
    for number, block in enumerate(sample):
        rows = np.arange(size_of(block))
        if (chosen := stable_uniform(rows, number) < fraction).any():
            yield take_rows(block, chosen)


def _repeated(texts: Texts, times: int) -> Texts:
    return Texts(texts.buffer * times, offsets_of(np.tile(texts.lengths, times)))
