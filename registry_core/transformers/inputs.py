"""Turn a batch into the keyword arguments of a transformers model."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from registry_core.errors import ConfigError, quote, suggest
from registry_core.transformers.forms import IGNORED, InputForm, Tensors, TokenRows, arranged
from registry_core.transformers.labels import numbered_for
from registry_core.transformers.models import Task, takes_full_mask, task_of, unwrapped
from registry_core.transformers.probe import form_for

PREFERENCES = ["chosen", "rejected"]
_ENDINGS = ("", "_mask", "_total", "_input", "_segments", "_positions", "_types", "_added")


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
    batch = {k: torch.as_tensor(v) for k, v in batch.items() if not isinstance(v, list)}
    fields = [key for key in batch if f"{key}_mask" in batch and f"{key}_total" in batch]
    of_fields = {f"{field}{ending}" for field in fields for ending in _ENDINGS}
    values = {k: v for k, v in batch.items() if k not in of_fields | {"index", "origin"}}
    task = task_of(model) or _task_for(batch, fields, values, label)
    sides = _sides(fields, task)
    tags = None
    if task == "tagging" and (values or label):
        tags = numbered_for(model, values[_label_among(values, label, "tags")], classes)
    rows = _stacked([_rows(batch, field, task, tags) for field in sides])
    is_packed = bool((rows.segments > 1).any())
    if task == "classification" and batch["index"].ndim > 1:
        raise ConfigError("A classifier gives one label for each row. Use batches, not packed.")

    others = {}
    if task == "encoder-decoder":
        others = _decoder_inputs(batch, fields[1], model)
    elif task == "classification" and sides == PREFERENCES:
        is_chosen = torch.arange(len(rows.ids), device=rows.ids.device) < len(batch["index"])
        others = {"labels": numbered_for(model, is_chosen, None)}
    elif (task == "classification" and values) or (label and task != "tagging"):
        labels = values[_label_among(values, label, "label")]
        others = {"labels": numbered_for(model, labels, classes)}

    is_plain = task != "causal" and len(rows.ids) <= 1 and bool((rows.segments == 1).all())
    if check and unwrapped(model) and not is_plain:
        form = form_for(model, task, rows, is_packed)
    else:
        form = _untested_form(task, is_packed, model)
    return arranged(rows, form, task, model) | others


def _task_for(batch: Tensors, fields: list[str], values: Tensors, label: str | None) -> Task:
    if len(fields) > 1 and fields != PREFERENCES:
        return "encoder-decoder"
    if fields and _is_corrupted(batch, fields[0]):
        return "masked"
    is_shifted = any(f"{field}_input" in batch for field in fields)
    if not label and (is_shifted or values.keys().isdisjoint({"label", "tags"})):
        return "causal"
    name = _label_among(values, label, "label" if "label" in values else "tags")
    return "tagging" if values[name].shape == batch[fields[0]].shape else "classification"


def _sides(fields: list[str], task: Task) -> list[str]:
    """The fields whose rows the model reads, one below the other."""
    if fields == PREFERENCES and task in ("causal", "classification", "encoder"):
        return fields
    wanted = 2 if task == "encoder-decoder" else 1
    if len(fields) != wanted or fields == PREFERENCES:
        hint = " Set join=True to put a pair in one row." if len(fields) > wanted == 1 else ""
        raise ConfigError(f"This {task} model cannot take the fields {fields}.{hint}")
    return fields[:1]


def _rows(batch: Tensors, field: str, task: Task, tags: Any) -> TokenRows:
    ids, mask, types = batch[field], batch[f"{field}_mask"], batch.get(f"{field}_types")
    segments = torch.as_tensor(batch.get(f"{field}_segments", mask)).long()
    places = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
    positions = batch.get(f"{field}_positions", places)
    is_corrupted = _is_corrupted(batch, field)
    if task == "causal" and (f"{field}_input" not in batch or is_corrupted):
        raise ConfigError(
            "A causal model needs batches made with shift=True and no masking objective. Without "
            "it, the first token of each example has no input. For any other model, pass model."
        )
    if task == "causal" or (task == "masked" and is_corrupted):
        labels = ids.where(mask, IGNORED)
        types = None if task == "causal" else types
        return TokenRows(batch[f"{field}_input"], segments, positions, types, labels)
    if task == "masked":
        raise ConfigError('A masked language model needs batches with objective="masked_lm".')
    if tags is not None and tags.shape != ids.shape:
        raise ConfigError("A token classifier needs a tag for each id. Use the problem tagged.")
    return _as_tokenized(batch, field, TokenRows(ids, segments, positions, types, tags))


def _is_corrupted(batch: Tensors, field: str) -> bool:
    """Whether the input is the text itself but for the scored places, rather than shifted."""
    if f"{field}_input" not in batch or f"{field}_segments" not in batch:
        return False
    unscored = (batch[f"{field}_segments"] > 0) & ~batch[f"{field}_mask"]
    changed = batch[f"{field}_input"] != batch[field]
    return bool(unscored.any() and not (changed & unscored).any())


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
        rows, width = rows._replace(ids=ids, segments=held.long()), max(lengths.tolist(), default=1)
        rows = TokenRows._make(
            each if each is None else each[:, :width].contiguous() for each in rows
        )
    if not lacks_opening:
        return rows
    if (rows.segments > 1).any() or _is_corrupted(batch, field):
        raise ConfigError("This model reads whole texts. Leave out shift and objective.")
    openings = TokenRows(batch[f"{field}_input"][:, :1], 1, 0, 0, IGNORED)
    return TokenRows._make(
        each if each is None else torch.cat([torch.zeros_like(each[:, :1]) + opening, each], 1)
        for each, opening in zip(rows, openings, strict=True)
    )


def _stacked(sides: list[TokenRows]) -> TokenRows:
    if len(sides) == 1:
        return sides[0]
    pad, width = torch.nn.functional.pad, max(side.ids.shape[1] for side in sides)
    return TokenRows._make(
        None
        if arrays[0] is None
        else torch.cat([pad(each, (0, width - each.shape[1]), value=fill) for each in arrays])
        for *arrays, fill in zip(*sides, TokenRows(0, 0, 0, 0, IGNORED), strict=True)
    )


def _untested_form(task: Task, is_packed: bool, model: Any) -> InputForm:
    if not is_packed:
        return InputForm(positions="zero" if task == "causal" else None)
    if unwrapped(model) and not takes_full_mask(model):
        return InputForm("one row", "zero")
    return InputForm("positions" if unwrapped(model) and task == "causal" else "mask", "zero")


def _decoder_inputs(batch: Tensors, target: str, model: Any) -> Tensors:
    """The labels and, for a model, the decoder's input, which opens as `generate` opens it."""
    inputs = {"labels": batch[target].where(batch[f"{target}_mask"], IGNORED)}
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
    shifted = torch.nn.functional.pad(batch[target][:, :-1], (1, 0), value=start)
    return inputs | {"decoder_input_ids": shifted}


def _label_among(values: Tensors, label: str | None, usual: str) -> str:
    label = label or (next(iter(values)) if len(values) == 1 else usual)
    if label not in values:
        raise ConfigError(
            f"A classifier needs a label, and the batch has no value {quote(label)}. "
            f"Name one with label=. {suggest(label, values)}"
        )
    return label
