"""A split as a Hugging Face dataset, for the stock Trainer, TRL and whatever else takes one."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from registry_core.batching.collation import Batch
from registry_core.errors import ConfigError, quote
from registry_core.extras import import_extra
from registry_core.io.atomic import atomic_write
from registry_core.io.checksums import digest_of
from registry_core.store.split import Split
from registry_core.transformers.feeding import Feed, feed_for
from registry_core.transformers.forms import IGNORED
from registry_core.transformers.inputs import PREFERENCES, model_inputs
from registry_core.transformers.labels import name_classes
from registry_core.transformers.models import Task, setting, task_of
from registry_core.version import __version__

_IDS_AT_ONCE = 2**18


def to_dataset(
    split: Split,
    model: Any = None,
    *,
    label: str | None = None,
    join: bool = False,
    max_length: int | None = None,
    too_long: Literal["error", "skip", "truncate", "split"] = "error",
) -> Any:
    """A `datasets.Dataset` with a row of `input_ids` and `labels` for each example, unpadded.

    `model` decides the task, and else the split does. The other arguments are those of
    `model_inputs` and `batches`. The rows are mapped from a file in the cache of `datasets`.
    """
    datasets, pyarrow = import_extra("datasets", "datasets"), import_extra("pyarrow", "datasets")
    if not isinstance(split, Split):
        raise ConfigError(f'to_dataset takes a split, such as data["train"], not {quote(split)}.')
    table = split._table
    task = task_of(model) or _task_for(split, label, join)
    feed = feed_for(task, table, label)
    settings = {"join": join, "max_length": max_length, "too_long": too_long} | feed.changes
    if feed.classes:
        name_classes(model, feed.classes)
    key = [__version__, table.digest, table.frames, table.start, task, feed, settings]
    key += [setting(model, name) for name in ("label2id", "id2label")]
    file = Path(datasets.config.HF_DATASETS_CACHE, "registry-core", f"{digest_of(repr(key))}.arrow")
    if not file.exists():
        # With room for the frame, the longest example fits in a batch.
        longest = max_length or 64 + sum(each.longest for each in table.columns.values())
        batches = split.batches(max_tokens=max(_IDS_AT_ONCE, longest), shuffle=False, **settings)
        records = (pyarrow.record_batch(dict(_columns(b, task, feed, model))) for b in batches)
        first = next(records)
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(file) as new, pyarrow.ipc.new_stream(str(new), first.schema) as writer:
            for record in itertools.chain([first], records):
                writer.write_batch(record)
    return datasets.Dataset.from_file(str(file))


def _task_for(split: Split, label: str | None, join: bool) -> Task:
    tracks = split._table.tracks
    if (label or "tags") in tracks:
        return "tagging"
    if label or "label" in split.value_types:
        return "classification"
    is_pair = len(split.fields) > 1 and not join and list(split.fields) != PREFERENCES
    return "encoder-decoder" if is_pair else "causal"


def _columns(batch: Batch, task: Task, feed: Feed, model: Any) -> Iterator[tuple[str, Any]]:
    if task == "causal":
        fields = [key for key in batch if f"{key}_input" in batch]
        if len(fields) == 1 and sum(key.endswith("_total") for key in batch) > 1:
            raise ConfigError("A causal model takes one field. Set join=True to join a pair.")
        for field in fields:
            yield from _causal_columns(batch, field, f"{field}_" if len(fields) > 1 else "")
        return
    inputs = model_inputs(batch, model, label=feed.label, classes=feed.classes, check=False)
    held = inputs["attention_mask"].numpy() > 0
    for key, tensor in inputs.items():
        array = tensor.numpy()
        if key == "labels" and task == "encoder-decoder":
            yield key, _lists(array, array != IGNORED)
        elif key != "decoder_input_ids":
            yield key, _lists(array, held) if array.ndim > 1 else array


def _causal_columns(batch: Batch, field: str, prefix: str) -> Iterator[tuple[str, Any]]:
    """The start token and then the text, as a model that shifts its labels takes them."""
    ids, mask = batch[field], batch[f"{field}_mask"]
    held = np.insert(np.asarray(batch.get(f"{field}_segments", mask)) > 0, 0, True, axis=1)
    labels = np.insert(np.where(mask, ids, IGNORED), 0, IGNORED, axis=1)
    yield f"{prefix}input_ids", _lists(np.hstack([batch[f"{field}_input"][:, :1], ids]), held)
    yield f"{prefix}labels", _lists(labels, held)


def _lists(rows: Any, held: Any) -> Any:
    offsets = np.concatenate([[0], held.sum(1).cumsum()]).astype(np.int32)
    lists = import_extra("pyarrow", "datasets").ListArray
    return lists.from_arrays(offsets, rows[held].astype(np.int32))
