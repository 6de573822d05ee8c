"""Identify each part by all that decides its examples, so that an update can pass over it."""

import contextlib
import hashlib
import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from registry_core.io.checksums import digest_of
from registry_core.io.sources import Source
from registry_core.kinds.chain import PlannedPart
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.recipe import file_options
from registry_core.preparing.source_files import path_if_local


class PartKeys:
    """`context` is a digest of the vocabularies and classes."""

    def __init__(self, inputs: Inputs, context: str) -> None:
        self._inputs, recipe = inputs, inputs.recipe
        # The problem's state and some options change with the number of its files.
        naming = file_options(inputs.problem)
        options = {
            name: each for name, each in recipe.problem.options.items() if name not in naming
        }
        others = [(c.name, c.code, c.state) for c in list(recipe.components().values())[1:]]
        self._common = [recipe.core_code, recipe.problem.code, options, others, context]

    def __call__(self, split: str, number: int, part: Any) -> str | None:
        inputs = self._inputs
        if not inputs.identified:
            return None
        # Where it cannot be told what a part depends on, it depends on all of the split.
        known: object = [inputs.sources[split], inputs.file_names.get(split), number]
        if (files := inputs.problem.part_files(part)) is not None:
            names = {path_if_local(file): name for name, file in files.items()}
            versions = [inputs.versions.get(f) or Source.of(f).version() for f in names]
            with contextlib.suppress(Exception):  # It cannot be pickled, or leads to another file.
                own = part.inner if isinstance(part, PlannedPart) else part
                known = [list(files), versions, _pickle_digest(own, names)]
        return digest_of([self._common, split, known])[:32]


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
