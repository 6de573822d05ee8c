"""Identify each part by all that decides its examples, so that an update can pass over it."""

import contextlib
import hashlib
import io
import pickle
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from registry_core.io.checksums import digest_of
from registry_core.io.sources import Source
from registry_core.kinds.steps import PlannedPart
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.source_files import path_if_local, version_of


def part_keys(inputs: Inputs, context: str, split: str, parts: Sequence[Any]) -> list[str | None]:
    """`context` is a digest of the vocabularies and classes."""
    if not inputs.identified:
        return [None] * len(parts)
    problem, recipe = inputs.problem, inputs.recipe
    # The problem's state changes with the number of its files. An update refuses other settings.
    others = [(c.name, c.code, c.state) for c in list(recipe.components().values())[1:]]
    common = [recipe.core_code, recipe.problem.code, others, context, split]
    files = [problem.part_files(part) or {} for part in parts]
    names = [{path_if_local(file): name for name, file in own.items()} for own in files]
    # A file of no one part, such as a template, may bear on them all.
    reader, claimed = Transformed(problem).problem, {file for own in names for file in own}
    listed = [*reader.files(split), *reader.nested_files(split)] if claimed else []
    rest = [path_if_local(file) for file in [*listed, *inputs.unlisted] if file not in claimed]
    shared = digest_of(_versions(inputs, [file for file in rest if file not in claimed]))
    keys: list[str | None] = []
    for number, (part, own) in enumerate(zip(parts, names, strict=True)):
        # Where it cannot be told what a part depends on, it depends on all of the split.
        known: object = [inputs.sources[split], inputs.file_names.get(split), number]
        if own:
            with contextlib.suppress(Exception):  # It cannot be pickled, or leads to another file.
                inner = part.inner if isinstance(part, PlannedPart) else part
                known = [
                    shared,
                    [*own.values()],
                    _versions(inputs, own),
                    _pickle_digest(inner, own),
                ]
        keys.append(digest_of([common, known])[:32])
    return keys


def _versions(inputs: Inputs, files: Iterable[Any]) -> list[Any]:
    return [inputs.versions.get(file) or version_of(file) for file in files]


def _pickle_digest(part: Any, names: Mapping[Any, str]) -> str:
    """Files stand in it by their `names`, and folders not at all, so that the text may move."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            if not isinstance(value, Path | Source):
                return None
            file = path_if_local(value)
            return "" if file not in names and file.is_dir() else names[file]

    pickler = Pickler(buffer := io.BytesIO(), 4)
    pickler.fast = True  # With a memo, the bytes would depend on which equal objects are one.
    pickler.dump(part)
    return hashlib.sha256(buffer.getvalue()).hexdigest()


def is_surveyed(part: Any) -> bool:
    """Whether other parts decide its rows too, so that only their digest shows a change."""
    return isinstance(part, PlannedPart) and any(step.finding is not None for step in part.steps)
