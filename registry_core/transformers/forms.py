"""The ways to hand rows of ids to a model. The test of the model chooses among them."""

from typing import Any, Literal, NamedTuple

import torch
from torch.nn.functional import pad

from registry_core.transformers.models import Task, setting, takes_full_mask, unwrapped

IGNORED = -100
Tensors = dict[str, Any]


class TokenRows(NamedTuple):
    """Tensors of rows by width. A label stands at the place whose output is to predict it."""

    ids: Any
    segments: Any  # The example that a place belongs to, from 1 in each row. Filler is 0.
    positions: Any
    types: Any = None
    labels: Any = None

    def padded(self, left: int, right: int) -> "TokenRows":
        """With so many places of filler on each side. A negative number cuts places off."""
        return TokenRows._make(
            None if tensor is None else pad(tensor, (left, right), value=filler)
            for tensor, filler in zip(self, (0, 0, 0, 0, IGNORED), strict=True)
        )

    def opened_with(self, ids: Any) -> "TokenRows":
        """With one of `ids` in front of each row, unscored."""
        rows = self.padded(1, 0)
        rows.ids[:, 0], rows.segments[:, 0] = ids, 1
        return rows


class InputForm(NamedTuple):
    # What keeps the examples of a row apart: the model's own mask, which it builds from the
    # positions, of rows or of the whole batch as one row; or a mask of ours.
    apart: Literal["positions", "one row", "mask"] | None = None
    # Where positions start, if they are given. RoBERTa counts from after its pad id.
    positions: Literal["zero", "after pad"] | None = None
    # Filler is the model's own pad id, on this side, where a classifier looks for the last token.
    padding: Literal["right", "left"] | None = None
    # A causal model shifts its labels, so it is given one place more, or else `shift_labels`.
    wider: bool = True


def forms_for(task: Task, is_packed: bool, model: Any) -> list[InputForm]:
    """The forms to try, the best first."""
    if is_packed:
        forms = [InputForm(apart, "zero") for apart in ("positions", "one row", "mask")]
        if not takes_full_mask(model):
            forms.pop()
        forms += [form._replace(positions="after pad") for form in forms]
    elif task == "causal":
        forms = [InputForm(positions="zero"), InputForm(positions="after pad"), InputForm()]
    else:
        forms = [InputForm(), InputForm(padding="right")]
        if task == "classification":
            forms.append(InputForm(padding="left"))
    if task == "causal":
        forms += [form._replace(wider=False) for form in forms]
    return forms


def untested_form(task: Task, is_packed: bool, model: Any) -> InputForm:
    if not is_packed:
        return InputForm(positions="zero" if task == "causal" else None)
    if not takes_full_mask(model):
        return InputForm("one row", "zero")
    return InputForm("positions" if unwrapped(model) and task == "causal" else "mask", "zero")


def arranged(rows: TokenRows, form: InputForm, task: Task, model: Any) -> Tensors:
    """The model's keyword arguments."""
    if task == "causal" and form.wider:
        rows = rows.padded(0, 1)
    inputs = {"input_ids": rows.ids, "token_type_ids": rows.types, "labels": rows.labels}
    if task == "causal" and rows.labels is not None:
        inputs["labels"] = pad(rows.labels, (1, -1), value=IGNORED)
        inputs["shift_labels"] = None if form.wider else rows.labels
    if form.positions:
        first = 0 if form.positions == "zero" else setting(model, "pad_token_id") + 1
        inputs["position_ids"] = rows.positions + first
    if form.padding:
        inputs["input_ids"] = rows.ids.where(rows.segments > 0, setting(model, "pad_token_id"))
    inputs = {key: value for key, value in inputs.items() if value is not None}
    if form.apart == "mask":
        return inputs | {"attention_mask": _full_mask(rows, task == "causal", model)}
    if form.apart == "one row":
        inputs = {key: value.reshape(1, -1) for key, value in inputs.items()}
    if form.apart:  # With a cache, a model does not look for examples in the positions.
        return inputs | {"use_cache": False}
    inputs["attention_mask"] = (rows.segments > 0).long()
    if form.padding == "left":
        order = inputs["attention_mask"].argsort(dim=1, stable=True)
        return {key: value.gather(1, order) for key, value in inputs.items()}
    return inputs


def _full_mask(rows: TokenRows, is_causal: bool, model: Any) -> Any:
    """Lets a token attend within its own example. Chunks are counted from the example's start."""
    dtype = getattr(unwrapped(model) or model, "dtype", torch.float32)

    def within(groups: Any) -> Any:
        seen = groups[:, None, :, None] == groups[:, None, None, :]
        hidden = ~(seen.tril() if is_causal else seen)
        # Added to the attention scores: eager attention would misread a mask of booleans.
        return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)

    if not (chunk := setting(model, "attention_chunk_size")):
        return within(rows.segments)
    chunks = rows.segments * rows.ids.shape[1] + rows.positions // chunk
    return {"full_attention": within(rows.segments), "chunked_attention": within(chunks)}
