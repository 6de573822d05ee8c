"""Print examples. Users' text is escaped before any colour is put round it."""

import itertools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click
import numpy as np

from registry_core.cli.output import as_text
from registry_core.errors import printable
from registry_core.kinds.encoder import Encoder
from registry_core.store.dataset import Dataset

Lines = list[tuple[str, str]]  # Each a label, and text that is safe to print.

_BRACKETS = str.maketrans({"⟦": r"\u27e6", "⟧": r"\u27e7"})
_CONTEXT = 8  # Ids. Whether a token opens with a space depends on those before it.


def echo_row(number: object, lines: Lines) -> None:
    width = max(len(label) for label, _ in lines)
    for place, (label, text) in enumerate(lines):
        click.echo(f"{'' if place else number!s:<4} {printable(label):<{width}}  {text}")


def origin_line(file: str | None, line: int | None, prefix: str = "") -> tuple[str, str]:
    return "origin", printable(f"{prefix}{file}:{line}" if file else f"{prefix}unknown")


def text_lines(row: Mapping[str, Any]) -> Lines:
    """A problem's row. A list of tables, such as messages, gets a line for each."""
    lines = []
    for name, value in row.items():
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            lines += [(name, as_text(each)) for each in value]
        elif value is not None:
            lines.append((name, as_text(value)))
    return lines


def stored_lines(dataset: Dataset, row: Mapping[str, Any]) -> Lines:
    lines = []
    for field in dataset.fields:
        ids, encoder = row[field], dataset.encoders[field]
        if f"{field}_mask" in dataset.tracks or dataset.manifest.whole_rows:
            text = _marked(encoder, ids, row.get(f"{field}_mask", np.arange(len(ids)) > 0))
        else:
            text = printable(encoder.decode(ids[:-1].tolist()))
        lines += [(field, text), ("ids", " ".join(map(str, ids)))]
    return lines + _other_lines(dataset, row)


def batch_lines(dataset: Dataset, row: Mapping[str, Any]) -> Lines:
    """One row of a batch, without its padding."""
    lines = []
    fields = [name for name in row if f"{name}_mask" in row]
    for field in fields:
        encoder = dataset.encoders[field if field in dataset.fields else dataset.fields[-1]]
        ids, mask = row[field], row[f"{field}_mask"]
        is_filler = ((ids == encoder.specials.pad) | (ids == encoder.specials.eos)) & (mask == 0)
        end = len(np.trim_zeros(~is_filler, "b"))
        # With classes and no inputs for a language model, it is the classes that are scored.
        is_predicted = field == fields[-1] and (f"{field}_input" in row or not dataset.classes)
        is_scored = is_predicted or f"{field}_mask" in dataset.tracks
        scored = mask if is_scored else np.zeros_like(mask)
        lines.append((field, _marked(encoder, ids[:end], scored[:end])))
    if not fields:  # The layout has keys of its own.
        lines = [(name, str(row[name])) for name in row if name not in ("index", "origin")]
    return lines + _other_lines(dataset, row)


def _other_lines(dataset: Dataset, row: Mapping[str, Any]) -> Lines:
    lines = []
    for name, track in dataset.tracks.items():
        if name in row and track.type == "label":
            encoder, classes = dataset.encoders[track.field], dataset.classes[name]
            lines.append((name, _tagged(encoder, row[track.field], row[name], classes)))
        elif name in row and name != f"{track.field}_mask":
            lines.append((name, " ".join(str(int(each)) for each in row[name])))
    for name in (name for name in dataset.value_types if name in row):
        values = np.ravel(row[name]).tolist()  # A packed row has several.
        if classes := dataset.classes.get(name, ()):
            values = [f"{classes[n] if n >= 0 else 'none'} ({n})" for n in values]
        lines.append((name, printable(", ".join(map(str, values)))))
    return lines


def _marked(encoder: Encoder, ids: Any, mask: Any) -> str:
    """The text, with what is scored in green on a terminal, and elsewhere in brackets."""
    has_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    mask = mask.astype(bool)
    starts = [0, *np.flatnonzero(np.diff(mask)) + 1] if len(ids) else []
    shown = ""
    for start, text in zip(starts, _decoded(encoder, ids, starts), strict=True):
        text = printable(text).translate(_BRACKETS)
        scored = click.style(text, fg="green", bold=True) if has_colour else f"⟦{text}⟧"
        shown += scored if mask[start] else text
    return shown


def _tagged(encoder: Encoder, ids: Any, tags: Any, classes: Sequence[object]) -> str:
    """Each word that has a tag, as word/TAG."""
    starts = np.flatnonzero(tags >= 0)
    special = list(encoder.special_tokens().values())
    end = max(len(np.trim_zeros(~np.isin(ids, special), "b")), int(starts.max(initial=0)) + 1)
    words = ("".join(text.split()[:1]) for text in _decoded(encoder, ids[:end], starts))
    pairs = zip(words, tags[starts], strict=True)
    return printable(" ".join(f"{word}/{classes[tag]}" for word, tag in pairs))


def _decoded(encoder: Encoder, ids: Any, starts: Any) -> Iterator[str]:
    """The text from each of `starts` to the next, with special tokens spelt out."""
    spelt = {number: token for token, number in encoder.special_tokens().items()}
    before: list[int] = []
    for start, end in itertools.pairwise([*starts, len(ids)]):
        text = ""
        for is_special, group in itertools.groupby(ids[start:end].tolist(), spelt.__contains__):
            if is_special:
                text += "".join(spelt[number] for number in group)
                before = []
            else:
                known = encoder.decode(before)
                before += group
                whole = encoder.decode(before)
                text += whole[len(os.path.commonprefix([known, whole])) :]  # noqa: RUF071
                before = before[-_CONTEXT:]
        yield text
