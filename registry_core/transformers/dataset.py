"""A split as a Hugging Face dataset, for the stock Trainer, TRL and whatever else takes one."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from registry_core.arrays import offsets_of
from registry_core.batching.collation import Batch
from registry_core.errors import ConfigError, quote
from registry_core.extras import import_extra
from registry_core.io.atomic import atomic_write
from registry_core.io.checksums import digest_of
from registry_core.store.split import Split
from registry_core.torch import as_tensors
from registry_core.transformers import inputs
from registry_core.transformers.forms import IGNORED
from registry_core.transformers.labels import name_classes
from registry_core.transformers.models import Task, setting, task_of, unwrapped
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
    if task_of(model) == "masked":  # A collator masks the text, so rows are as its body takes them.
        model = unwrapped(model).base_model
    table = split._table
    task = task_of(model) or _task_for(split, label, join)
    feed = inputs.feed_for(task, table, label)
    settings = {"join": join, "max_length": max_length, "too_long": too_long} | feed.changes
    name_classes(model, feed.classes)
    key = [__version__, table.digest, table.frames, table.start, task, feed, settings]
    key += [setting(model, name) for name in ("label2id", "id2label")]
    file = Path(datasets.config.HF_DATASETS_CACHE, "registry-core", f"{digest_of(repr(key))}.arrow")
    if not file.exists():
        # With room for the frame, the longest example fits in a batch.
        longest = max_length or 64 + sum(each.longest for each in table.columns.values())
        # Under torchrun too, every rank gets all the rows: the trainer shares them out.
        settings |= {"max_tokens": max(_IDS_AT_ONCE, longest), "shuffle": False, "world_size": 1}
        batches = map(as_tensors, split.batches(**settings))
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
    is_pair = len(split.fields) > 1 and not join and list(split.fields) != inputs.PREFERENCES
    return "encoder-decoder" if is_pair else "causal"


def _columns(batch: Batch, task: Task, feed: inputs.Feed, model: Any) -> Iterator[tuple[str, Any]]:
    if task == "causal":  # The start token and then the text, since the model shifts its labels.
        fields = inputs.fields_read(inputs.fields_in(batch), task)
        for field in fields:
            rows = inputs.scored_rows(batch, field).opened_with(batch[f"{field}_input"][:, 0])
            prefix = f"{field}_" if len(fields) > 1 else ""
            yield f"{prefix}input_ids", _lists(rows.ids, rows.segments > 0)
            yield f"{prefix}labels", _lists(rows.labels, rows.segments > 0)
        return
    made = inputs.model_inputs(batch, model, label=feed.label, classes=feed.classes, check=False)
    for key, tensor in made.items():
        if tensor.ndim == 1:
            yield key, tensor.numpy()
        elif key == "labels" and task == "encoder-decoder":
            yield key, _lists(tensor, tensor != IGNORED)
        elif key != "decoder_input_ids":
            yield key, _lists(tensor, made["attention_mask"] > 0)


def _lists(rows: Any, held: Any) -> Any:
    offsets = offsets_of(held.sum(1).numpy()).astype("int32")
    lists = import_extra("pyarrow", "datasets").ListArray
    return lists.from_arrays(offsets, rows.numpy()[held.numpy()].astype("int32"))
