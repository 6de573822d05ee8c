"""Gather an evaluation from ranks whose batches differ in size."""

from collections.abc import Callable
from typing import Any

import accelerate
import numpy as np
import transformers

from registry_core.batching.collation import Batch
from registry_core.transformers.forms import IGNORED
from registry_core.transformers.inputs import PREFERENCES

_REJECTED_AFTER = 2**62  # Beyond any index.


class Evaluation:
    def __init__(self) -> None:
        self._batches: list[tuple[Any, ...]] = []

    def add(self, batch: Batch, count: int, mean_loss: Any, predictions: Any, labels: Any) -> None:
        """Keep a batch's results. A packed row stands where its first example does."""
        if not len(index := batch["index"]):
            return
        places = index.reshape(len(index), -1)[:, 0].numpy()
        if batch.keys() >= set(PREFERENCES):
            places = np.concatenate([places, places + _REJECTED_AFTER])
        arrays = [_in_rows(each, len(places)) for each in (predictions, labels)]
        self._batches.append((places, count, count and count * float(mean_loss), *arrays))

    def of_all_ranks(self, rank: int, metrics_of: Callable[..., Any] | None, prefix: str) -> Any:
        """`rank` is the data-parallel one. Processes that share it count once."""
        by_rank = dict(accelerate.utils.gather_object([(rank, self._batches)]))
        batches = [batch for own in by_rank.values() for batch in own]
        places, counts, losses, *arrays = zip(*batches, strict=True)
        order = np.argsort(np.concatenate(places), kind="stable")
        predictions, labels = (_joined(each, order) for each in arrays)
        metrics = {"loss": sum(losses) / sum(counts)} if sum(counts) else {}
        if metrics_of is not None and predictions is not None and metrics:
            # A classifier's rows without a label are predicted, but not measured.
            rows = labels != IGNORED if labels.ndim == 1 else slice(None)
            found = _each(lambda array: array[rows], predictions)
            metrics |= metrics_of(transformers.EvalPrediction(found, labels[rows]))
        utilities = transformers.trainer_utils
        named = {
            key if key.startswith(f"{prefix}_") else f"{prefix}_{key}": value
            for key, value in utilities.denumpify_detensorize(metrics).items()
        }
        return utilities.EvalLoopOutput(predictions, labels, named, len(order))


def _each(function: Callable[[Any], Any], outputs: Any) -> Any:
    """A model may have several outputs, or none."""
    if isinstance(outputs, tuple | list):
        return tuple(_each(function, each) for each in outputs)
    return None if outputs is None else function(outputs)


def _in_rows(outputs: Any, count: int) -> Any:
    """As arrays. A batch that the model took as one row gets its rows back."""

    def as_array(tensor: Any) -> Any:
        array = transformers.trainer_pt_utils.nested_numpify(tensor)
        return array if len(array) == count else array.reshape(count, -1, *array.shape[2:])

    return _each(as_array, outputs)


def _joined(batches: Any, order: Any) -> Any:
    """The rows of all batches in this order, filled to one width with -100."""
    first = batches[0]
    if first is None:
        return None
    if isinstance(first, tuple):
        return tuple(_joined(each, order) for each in zip(*batches, strict=True))
    shape = np.max([array.shape for array in batches], axis=0)[1:]
    joined, places = np.full((len(order), *shape), IGNORED, first.dtype), np.argsort(order)
    for array in batches:
        corner: Any = (places[: len(array)], *map(slice, array.shape[1:]))
        joined[corner] = array
        places = places[len(array) :]
    return joined
