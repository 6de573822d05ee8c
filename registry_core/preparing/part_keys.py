"""Identify each part by all that decides its examples, so that an update can pass over it."""

import hashlib
import io
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from registry_core.arrays import Texts
from registry_core.io.checksums import digest_of
from registry_core.io.sources import Source
from registry_core.kinds.chain import PlannedPart
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.recipe import file_options
from registry_core.preparing.source_files import path_if_local
from registry_core.rows.blocks import Block, origins_of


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
        self._arrays: dict[int, tuple[Any, str]] = {}

    def __call__(self, split: str, part: Any) -> str | None:
        files = self._inputs.problem.part_files(part) if self._inputs.identified else None
        if files is None:
            return None
        names = {path_if_local(file): name for name, file in files.items()}
        versions = [self._inputs.versions.get(f) or Source.of(f).version() for f in names]
        try:
            spelt = self._spelt(part.inner if isinstance(part, PlannedPart) else part, names)
        except Exception:  # What cannot be pickled, or leads to another file, cannot be compared.
            return None
        return digest_of([self._common, split, list(files), versions, spelt])[:32]

    def _spelt(self, part: Any, names: Mapping[Any, str]) -> str:
        def stand_in(value: Any) -> str | None:
            if isinstance(value, Path | Source):
                file = path_if_local(value)
                return "" if file not in names and file.is_dir() else names[file]
            if isinstance(value, np.ndarray):  # Every part may hold the same large finding.
                if id(value) not in self._arrays:
                    self._arrays[id(value)] = value, _sha256(pickle.dumps(np.array(value), 4))
                return self._arrays[id(value)][1]
            return None

        class Pickler(pickle.Pickler):
            persistent_id = staticmethod(stand_in)

        pickler = Pickler(buffer := io.BytesIO(), 4)
        pickler.fast = True  # With a memo, the bytes would depend on which equal objects are one.
        pickler.dump(part)
        return _sha256(buffer.getvalue())


def is_surveyed(part: Any) -> bool:
    """Whether other parts decide its rows too, so that only their digest shows a change."""
    return isinstance(part, PlannedPart) and any(step.finding is not None for step in part.steps)


def digesting(digest: Any, blocks: Iterator[Block]) -> Iterator[Block]:
    """The same blocks, whose columns and lines go into `digest` on the way."""
    for block in blocks:
        origins = origins_of(block)
        for column in [*block.values(), *((origins.numbers, origins.lines) if origins else ())]:
            for array in (column.array, column.offsets) if isinstance(column, Texts) else [column]:
                digest.update(np.ascontiguousarray(array))
        yield block


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
