"""Turn a batch into the keyword arguments of a transformers model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from registry_core.batching.collation import keys_beside
from registry_core.errors import ConfigError, quote, suggest
from registry_core.store.table import Table
from registry_core.torch import as_tensors
from registry_core.transformers.forms import IGNORED, Tensors, TokenRows, arranged, untested_form
from registry_core.transformers.labels import numbered_for
from registry_core.transformers.models import Task, task_of, unwrapped
from registry_core.transformers.probe import form_for

PREFERENCES = ["chosen", "rejected"]
_CLASSIFIERS = ("classification", "tagging")


def model_inputs(
    batch: Mapping[str, Any],
    model: Any = None,
    *,
    label: str | None = None,
    classes: Sequence[str] | None = None,
    check: bool = True,
) -> Tensors:
    """The arguments with which a model scores every masked token once, or every label.

    `model` decides the task, and is tested once to see how it must be run, unless `check` is
    false. Without it, the batch decides. `label` names the value or track to predict, and
    `classes`, from `data.classes`, lets the model's `label2id` number it.
    """
    batch = {key: value for key, value in as_tensors(batch).items() if torch.is_tensor(value)}
    if not (fields := fields_in(batch)):
        raise ConfigError(f"A model reads a field with its mask, and the batch has {list(batch)}.")
    others = {"index", "origin", *fields, *keys_beside(fields)}
    values = {key: value for key, value in batch.items() if key not in others}
    task = task_of(model) or _task_for(batch, fields, values, label)
    if label and task not in _CLASSIFIERS:  # The label is for a head of the user's own.
        task = "encoder"
    if task == "classification" and batch["index"].ndim > 1:
        raise ConfigError("A classifier gives one label for each row. Use batches, not packed.")
    rows = _stacked([_rows(batch, field, task) for field in fields_read(fields, task)])

    targets = {}
    if task == "encoder-decoder":
        targets = _decoder_inputs(batch, fields[1], model)
    elif task == "classification" and fields == PREFERENCES:
        is_chosen = torch.arange(len(rows.ids), device=rows.ids.device) < len(batch["index"])
        targets["labels"] = numbered_for(model, is_chosen, ())
    elif label or (values and task in _CLASSIFIERS):
        labels = values[_label_among(values, label, "tags" if task == "tagging" else "label")]
        labels = numbered_for(model if task in _CLASSIFIERS else None, labels, classes)
        if task != "tagging":
            targets["labels"] = labels
        elif labels.shape == batch[fields[0]].shape:
            rows = _rows(batch, fields[0], task, labels)
        else:
            raise ConfigError("A token classifier needs a tag for each id. Use the problem tagged.")

    is_packed = bool((rows.segments > 1).any())
    is_one_text = task != "causal" and len(rows.ids) <= 1 and bool((rows.segments == 1).all())
    if check and unwrapped(model) and not is_one_text:
        form = form_for(model, task, rows, is_packed)
    else:
        form = untested_form(task, is_packed, model)
    return arranged(rows, form, task, model) | targets


class Feed(NamedTuple):
    """What a task asks of a split's batches, and the arguments of `model_inputs` for them."""

    changes: dict[str, Any]
    label: str | None = None
    classes: Sequence[str] = ()


def feed_for(task: Task | None, table: Table, label: str | None) -> Feed:
    if task not in _CLASSIFIERS:
        changes = {"shift": True} if task == "causal" else {}
        return Feed(changes, label if task in (None, "encoder") else None)
    field = next(iter(table.columns))
    if table.frames.get(field) is not None:
        changes = {"bare": True, "shift": False}
    else:  # Our own encoders have no frame, so their BOS comes as the start token.
        has_bos = task == "classification" and table.specials[field].bos is not None
        changes = {"shift": True} if has_bos else {}
    names = table.tracks if task == "tagging" else table.values
    labels = ["label"] if "label" in names else [name for name in names if name in table.classes]
    label = label or (labels[0] if len(labels) == 1 else None)
    return Feed(changes, label, table.classes.get(label or "", ()))


def fields_in(batch: Mapping[str, Any]) -> list[str]:
    return [key for key in batch if f"{key}_mask" in batch and f"{key}_total" in batch]


def fields_read(fields: list[str], task: Task) -> list[str]:
    """The fields whose rows the model reads, one below the other."""
    if fields == PREFERENCES and task in ("causal", "classification", "encoder"):
        return fields
    wanted = 2 if task == "encoder-decoder" else 1
    if len(fields) != wanted or fields == PREFERENCES:
        hint = " Set join=True to put a pair in one row." if len(fields) > wanted == 1 else ""
        raise ConfigError(f"This {task} model cannot take the fields {fields}.{hint}")
    return fields[:1]


def scored_rows(batch: Tensors, field: str) -> TokenRows:
    """The field as the batch has it, with its scored ids as labels."""
    ids, mask = batch[field], batch[f"{field}_mask"]
    segments = torch.as_tensor(batch.get(f"{field}_segments", mask)).long()
    places = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
    positions = batch.get(f"{field}_positions", places)
    types = batch.get(f"{field}_types")
    return TokenRows(ids, segments, positions, types, ids.where(mask, IGNORED))


def _task_for(batch: Tensors, fields: list[str], values: Tensors, label: str | None) -> Task:
    if not label:
        if len(fields) > 1 and fields != PREFERENCES:
            return "encoder-decoder"
        if f"{fields[0]}_input" in batch:
            return "masked" if _shift_score(batch, fields[0]) < 0 else "causal"
        if "label" not in values and "tags" not in values:
            return "causal"
    name = _label_among(values, label, "label" if "label" in values else "tags")
    return "tagging" if values[name].shape == batch[fields[0]].shape else "classification"


def _rows(batch: Tensors, field: str, task: Task, tags: Any = None) -> TokenRows:
    rows, inputs = scored_rows(batch, field), batch.get(f"{field}_input")
    if task == "causal":
        if inputs is None or _shift_score(batch, field) < 0:
            raise ConfigError(
                "A causal model needs batches made with shift=True and no masking objective. "
                "Without it, the first token of each example has no input. For any other model, "
                "pass model."
            )
        return rows._replace(ids=inputs, types=None)
    if task == "masked":
        if inputs is None or _shift_score(batch, field) > 0:
            raise ConfigError('A masked language model needs batches with objective="masked_lm".')
        return rows._replace(ids=inputs)
    return _as_tokenized(batch, field, rows._replace(labels=tags))


def _shift_score(batch: Tensors, field: str) -> int:
    """Above 0 if the field's input is shifted, below 0 if it is masked, and 0 if either may be.

    It counts the inputs that are the id before their place, less those that are the id at it.
    """
    if f"{field}_segments" not in batch:  # Masked rows always have them.
        return 1
    ids, inputs = batch[field], batch[f"{field}_input"][:, 1:]
    score = (inputs == ids[:, :-1]).long() - (inputs == ids[:, 1:]).long()
    return int(score.where(batch[f"{field}_segments"][:, 1:] > 0, 0).sum())


def _as_tokenized(batch: Tensors, field: str, rows: TokenRows) -> TokenRows:
    """The rows as the tokenizer gives them: with its opening token, and without an EOS of ours."""
    lacks_opening = f"{field}_input" in batch
    if (added := batch.get(f"{field}_added")) is not None:
        if f"{field}_segments" in batch:
            raise ConfigError(
                "These rows are made for a causal model, and not as the tokenizer joins a pair. "
                "Make the batches with bare=True, and without shift."
            )
        lacks_opening &= not added[:, 0].any()
        lengths = (rows.segments.sum(1) - added[:, 1].long()).clamp(min=1)
        held, filler = rows.positions < lengths[:, None], rows.ids[rows.segments == 0]
        ids = rows.ids.where(held, filler[0]) if len(filler) else rows.ids
        rows = rows._replace(ids=ids, segments=held.long())
        rows = rows.padded(0, max(lengths.tolist(), default=1) - ids.shape[1])
    if not lacks_opening:
        return rows
    if (rows.segments > 1).any() or _shift_score(batch, field) < 0:
        raise ConfigError("This model reads whole texts. Leave out shift and objective.")
    return rows.opened_with(batch[f"{field}_input"][:, 0])


def _stacked(sides: list[TokenRows]) -> TokenRows:
    if len(sides) == 1:
        return sides[0]
    width = max(side.ids.shape[1] for side in sides)
    parts = zip(*(side.padded(0, width - side.ids.shape[1]) for side in sides), strict=True)
    return TokenRows._make(None if each[0] is None else torch.cat(each) for each in parts)


def _decoder_inputs(batch: Tensors, target: str, model: Any) -> Tensors:
    """The labels and, for a model, the decoder's input, which opens as `generate` opens it."""
    inputs = {"labels": scored_rows(batch, target).labels}
    if (inner := unwrapped(model)) is None:
        return inputs
    generation = inner.generation_config
    starts = [generation.decoder_start_token_id, generation.bos_token_id]
    starts.append(getattr(inner.config, "decoder_start_token_id", None))
    if (start := next((each for each in starts if each is not None), None)) is None:
        raise ConfigError(
            f"{type(inner).__name__} has no token to start its decoder with. "
            "Set decoder_start_token_id in its config."
        )
    shifted = torch.nn.functional.pad(batch[target], (1, -1), value=start)
    return inputs | {"decoder_input_ids": shifted}


def _label_among(values: Tensors, label: str | None, usual: str) -> str:
    label = label or (next(iter(values)) if len(values) == 1 else usual)
    if label not in values:
        raise ConfigError(
            f"A classifier needs a label, and the batch has no value {quote(label)}. "
            f"Name one with label=. {suggest(label, values)}"
        )
    return label
