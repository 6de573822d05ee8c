"""Print what prepared datasets hold, and what a config's run will draw from them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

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
    records, rows, notes = dataset.manifest.splits, [], []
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


def forecast(experiment: rc.Experiment) -> dict[str, Any]:
    """The `sources` over a run's first `tokens`, which are all of them unless it is `endless`."""
    from registry_core.batching.shares import Drawn  # `info` on a plugin needs no batching.

    mix, batches = experiment._config.mix, experiment._config.batches
    if not all("train" in each for each in experiment.datasets.values()):
        return {"tokens": 0, "endless": False, "sources": {}}
    sizes = {name: each["train"].scored_tokens() for name, each in experiment.datasets.items()}
    if mix and experiment.mixture:
        end = experiment._config.tokens
        run = experiment.batches() if batches else experiment.mixture
        drawn = run.forecast(end or mix.horizon(sum(sizes.values())))
    elif batches:
        end = batches.epochs
        (whole,) = experiment.batches(epochs=end or 1).forecast().values()
        drawn = dict.fromkeys(sizes, whole)
    else:
        end, drawn = 1, {name: Drawn(size, 1.0, 1) for name, size in sizes.items()}
    sources = {name: {"size": sizes[name], **each._asdict()} for name, each in drawn.items()}
    tokens = sum(each.tokens for each in drawn.values())
    return {"tokens": tokens, "endless": not end, "sources": sources}


def echo_forecast(found: dict[str, Any]) -> None:
    if not found["sources"]:
        return
    opening = "The run has no end. In its first {:,} tokens it draws:"
    echo((opening if found["endless"] else "The run draws {:,} tokens:").format(found["tokens"]))
    rows = [["source", "in train", "drawn", " share", "passes", "  lost"]]
    for name, each in found["sources"].items():
        shares = f"{each['share']:6.1%}", f"{each['passes']:6,.2f}", f"{each['lost']:6.1%}"
        rows.append([name, each["size"], each["tokens"], *shares])
    is_lost = any(each["lost"] for each in found["sources"].values())
    echo_table([row if is_lost else row[:-1] for row in rows])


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
