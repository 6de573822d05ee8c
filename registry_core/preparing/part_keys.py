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
from registry_core.kinds.chain import PlannedPart
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.source_files import files_of, path_if_local


def part_keys(inputs: Inputs, context: str, split: str, parts: Sequence[Any]) -> list[str | None]:
    """`context` is a digest of the vocabularies and classes."""
    if not inputs.identified:
        return [None] * len(parts)
    problem, recipe = inputs.problem, inputs.recipe
    reader = problem.problem if isinstance(problem, Transformed) else problem
    files = [problem.part_files(part) for part in parts]
    claimed = {path_if_local(file) for own in files for file in (own or {}).values()}
    # A file of no one part, such as a template, may bear on them all.
    listed = [*files_of(reader, split), *inputs.unlisted] if claimed else []
    # The problem's state changes with the number of its files. An update refuses other settings.
    others = [(c.name, c.code, c.state) for c in list(recipe.components().values())[1:]]
    common = [recipe.core_code, recipe.problem.code, others, context, split]

    def versions(files: Iterable[Any]) -> list[Any]:
        return [
            inputs.versions.get(f) or (Source.of(f) if isinstance(f, Path) else f).version()
            for f in files
        ]

    keys: list[str | None] = []
    of_shared = digest_of(versions(file for file in listed if file not in claimed))
    for number, (part, own) in enumerate(zip(parts, files, strict=True)):
        # Where it cannot be told what a part depends on, it depends on all of the split.
        known: object = [inputs.sources[split], inputs.file_names.get(split), number]
        if own is not None:
            names = {path_if_local(file): name for name, file in own.items()}
            with contextlib.suppress(Exception):  # It cannot be pickled, or leads to another file.
                inner = part.inner if isinstance(part, PlannedPart) else part
                known = [of_shared, list(own), versions(names), _pickle_digest(inner, names)]
        keys.append(digest_of([common, known])[:32])
    return keys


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
