"""Gather an evaluation from ranks whose batches differ in size."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import transformers
from accelerate.utils import gather_object, recursively_apply

from registry_core.transformers.forms import IGNORED

_REJECTED_AFTER = 2**62  # Beyond any index.


class Result(NamedTuple):
    """What the evaluation of one batch gave."""

    places: Any  # Where its rows belong among all rows.
    num_labels: int
    summed_loss: float
    outputs: Any  # The predictions and the labels.


def result_of(index: Any, has_pairs: bool, count: int, mean_loss: Any, *outputs: Any) -> Result:
    # A packed row stands where its first example does.
    places = index.reshape(len(index), -1)[:, 0].numpy()
    if has_pairs:
        places = np.concatenate([places, places + _REJECTED_AFTER])
    arrays = recursively_apply(_in_rows, outputs, len(places))
    return Result(places, count, count * float(mean_loss) if count else 0, arrays)


def gathered(own: list[Result], rank: int, compute_metrics: Any, prefix: str) -> Any:
    """`rank` is the data-parallel one. Processes that share it count once."""
    steps = itertools.zip_longest(*dict(gather_object([(rank, own)])).values())
    results = [result for step in steps for result in step if result]
    places, counts, losses, outputs = zip(*results, strict=True)
    order = np.argsort(np.concatenate(places), kind="stable")
    predictions, labels = _joined(outputs, np.argsort(order))
    metrics = {"loss": sum(losses) / sum(counts)} if sum(counts) else {}
    if compute_metrics is not None and predictions is not None and metrics:
        # A classifier's rows without a label are predicted, but not measured.
        rows = labels != IGNORED if labels.ndim == 1 else slice(None)
        found = recursively_apply(
            lambda array: array[rows], predictions, test_type=lambda each: hasattr(each, "shape")
        )
        metrics |= compute_metrics(transformers.EvalPrediction(found, labels[rows]))
    metrics = transformers.trainer_utils.denumpify_detensorize(metrics)
    named = {f"{prefix}_{key.removeprefix(f'{prefix}_')}": metrics[key] for key in metrics}
    return transformers.trainer_utils.EvalLoopOutput(predictions, labels, named, len(order))


def _in_rows(tensor: Any, count: int) -> Any:
    """As an array. A batch that the model took as one row gets its rows back."""
    array = transformers.trainer_pt_utils.nested_numpify(tensor)
    if not array.ndim:  # Such as a router's loss.
        return np.full(count, array)
    return array if len(array) == count else array.reshape(count, -1, *array.shape[2:])


def _joined(batches: Any, places: Any) -> Any:
    """The rows of all batches at these places, filled to one width with -100."""
    first = batches[0]
    if first is None:
        return None
    if isinstance(first, tuple | list):
        return tuple(_joined(each, places) for each in zip(*batches, strict=True))
    if isinstance(first, dict):
        return {key: _joined([each[key] for each in batches], places) for key in first}
    shape = np.max([array.shape for array in batches], axis=0)[1:]
    joined = np.full((len(places), *shape), IGNORED, first.dtype)
    for array in batches:
        corner: Any = (places[: len(array)], *map(slice, array.shape[1:]))
        joined[corner] = array
        places = places[len(array) :]
    return joined
