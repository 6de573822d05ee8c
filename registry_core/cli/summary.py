"""Print what prepared datasets hold."""

from __future__ import annotations

from collections.abc import Iterable

import registry_core as rc
from registry_core.cli.output import echo, echo_table
from registry_core.errors import human_size, quote

_CLASSES_SHOWN = 4
_PUBLISHED = {True: "same counts", False: "differs", None: ""}


def echo_summaries(datasets: Iterable[tuple[str, rc.Dataset]]) -> None:
    """A config's datasets. Outside a mixture, each has the name of its problem."""
    for name, dataset in datasets:
        echo_summary(dataset, None if name == dataset.manifest.recipe.problem.name else name)
        echo()


def echo_summary(dataset: rc.Dataset, source: str | None = None) -> None:
    """`source` is the dataset's name in a mixture."""
    echo_table([("source", source), *_head(dataset)] if source else _head(dataset))
    echo()
    records = dataset.manifest.splits
    rows, notes = [], []
    for name, split in records.items():
        for field, counts in split.counts.items():
            row: dict[str, object] = {"split": name, "field": field}
            row |= {"examples": split.examples, "tokens": counts.tokens}
            if any(f"{each}_mask" in dataset.tracks for each in dataset.fields):
                row["scored"] = dataset[name].scored_tokens(field)
            row |= {"words": counts.words, "bytes": counts.bytes, "longest": counts.longest}
            if any(each.published for each in records.values()):
                row["published"] = _PUBLISHED[split.matches_published]
            rows.append(row)
            if counts.unknown:
                share = f"{100 * counts.unknown / counts.tokens:.3g}%"
                notes.append(f"{name}: {share} of {field} tokens are unknown ({counts.unknown:,})")
            if counts.empty:
                notes.append(f"{name}: examples kept with an empty {field}: {counts.empty:,}")
        notes += [f"{name}: {label}: {count:,}" for label, count in split.tallies.items()]
        notes += [f"{name}: {note}" for note in split.notes]
    echo_table([list(rows[0]), *(list(row.values()) for row in rows)])
    if notes:
        echo("\n" + "\n".join(notes))


def _head(dataset: rc.Dataset) -> list[tuple[str, str]]:
    recipe = dataset.manifest.recipe
    head = [("problem", recipe.problem.name)]
    if recipe.transforms:
        head.append(("transforms", ", ".join(each.name for each in recipe.transforms)))
    for field in dataset.fields if recipe.field_encoders else dataset.fields[-1:]:
        about = f"{recipe.encoder_of(field).name}, {dataset.vocab_size_of(field):,} ids"
        head.append((f"encoder of {field}" if recipe.field_encoders else "encoder", about))
    columns = [("value", name, kind) for name, kind in dataset.value_types.items()]
    columns += [("track", name, track.type) for name, track in dataset.tracks.items()]
    for role, name, kind in columns:
        classes = dataset.classes.get(name, ())
        named = ", ".join(quote(each, 30) for each in classes[:_CLASSES_SHOWN])
        named += ", ..." if len(classes) > _CLASSES_SHOWN else ""
        about = f"{kind}, {len(classes):,} classes: {named}" if named else kind
        head.append((f"{role} {name}", about))
    size = human_size(sum(file.size for file in dataset.manifest.files()))
    return [*head, ("folder", f"{dataset.url or dataset.path} ({size})")]
