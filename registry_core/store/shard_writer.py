"""Append blocks of examples to the arrays of one shard, and count what they hold."""

import collections
import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from registry_core.arrays import Ints, Ragged, Texts
from registry_core.rows.tracks import FILLS, TRACK_DTYPES
from registry_core.store.columns import VALUE_DTYPES
from registry_core.store.manifest import Manifest
from registry_core.store.npy import ArrayWriter
from registry_core.store.shard_records import Counts, FieldFiles, File, Shard, TrackFile, ValueFiles


class ShardWriter(contextlib.ExitStack):
    """Its files are named after `stem`, and are whole once the `with` block has ended."""

    def __init__(self, stem: Path, manifest: Manifest) -> None:
        super().__init__()
        self._stem, self._manifest, self._examples = stem, manifest, 0
        self._counts = dict.fromkeys(manifest.fields, Counts())
        self._marked: collections.Counter[str] = collections.Counter()
        self._arrays: dict[tuple[str, str], ArrayWriter] = {}
        for field in manifest.fields:
            self._open(field, "ids", manifest.vocabulary_of(field).dtype)
        for name, kind in manifest.values.items():
            self._open(name, "values", VALUE_DTYPES[kind])
        for name, track in manifest.tracks.items():
            self._open(name, "track", TRACK_DTYPES[track.type])
        for name in [*manifest.fields, *(n for n, t in manifest.values.items() if t == "str")]:
            self._open(name, "offsets", "int64").append(np.zeros(1, np.int64))

    def _open(self, name: str, role: str, dtype: str) -> ArrayWriter:
        path = Path(f"{self._stem}.{name}.{role}.npy")
        return self._arrays.setdefault((name, role), self.enter_context(ArrayWriter(path, dtype)))

    def add(self, columns: Mapping[str, Any], counts: Mapping[str, Counts]) -> None:
        self._examples += len(columns[self._manifest.fields[0]])
        for name, column in columns.items():
            if track := self._manifest.tracks.get(name):
                self._arrays[name, "track"].append(column.values)
                self._marked[name] += int(np.count_nonzero(column.values != FILLS[track.type]))
            elif isinstance(column, Ragged):
                self._add_rows(name, "ids", column.values, column.offsets)
                self._counts[name] += counts[name]
            elif isinstance(column, Texts):
                self._add_rows(name, "values", column.array, column.offsets)
            else:
                self._arrays[name, "values"].append(column)

    def _add_rows(self, name: str, role: str, values: Ints, offsets: Ints) -> None:
        self._arrays[name, "offsets"].append(offsets[1:] + self._arrays[name, role].length)
        self._arrays[name, role].append(values)

    def record(self, tallies: dict[str, int], record_of: Callable[[Path], File]) -> Shard:
        files = {key: record_of(array.path) for key, array in self._arrays.items()}
        values, tracks = self._manifest.values, self._manifest.tracks
        return Shard(
            self._examples,
            tallies,
            {
                f: FieldFiles(c, files[f, "ids"], files[f, "offsets"])
                for f, c in self._counts.items()
            },
            {n: ValueFiles(files[n, "values"], files.get((n, "offsets"))) for n in values},
            {n: TrackFile(files[n, "track"], self._marked[n]) for n in tracks},
        )
