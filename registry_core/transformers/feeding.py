"""Fit a split's batches to the task of a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from registry_core.batching.table import Table
from registry_core.transformers.models import Task


class Feed(NamedTuple):
    changes: dict[str, Any]  # To the settings of the batches.
    label: str | None
    classes: Sequence[str] | None


def feed_for(task: Task | None, table: Table, label: str | None) -> Feed:
    if task == "causal":
        return Feed({"shift": True}, None, None)
    if task not in ("classification", "tagging"):
        return Feed({}, label, None)
    field = next(iter(table.columns))
    if table.frames.get(field) is not None:
        changes = {"bare": True, "shift": False}
    else:  # Our own encoders have no frame, so their BOS comes as the start token.
        has_bos = task == "classification" and table.specials[field].bos is not None
        changes = {"shift": True} if has_bos else {}
    names = table.tracks if task == "tagging" else table.values
    labels = ["label"] if "label" in names else [name for name in names if name in table.classes]
    label = label or (labels[0] if len(labels) == 1 else None)
    return Feed(changes, label, table.classes.get(label or ""))
