"""Describe all that decides a dataset's ids, so that an old one is never served for a new one."""

import contextlib
import hashlib
import io
import logging
import pickle
import secrets
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from registry_core.errors import blaming
from registry_core.io.checksums import digest_of
from registry_core.io.sources import Source
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.encoders import Encoders
from registry_core.preparing.labels import labels_of
from registry_core.preparing.learning import fit
from registry_core.preparing.recipe import IDS_VERSION, recipe_of
from registry_core.preparing.source_files import SourceFiles, files_of, path_if_local
from registry_core.preparing.workers import Workers
from registry_core.registry import identity
from registry_core.registry.components import title_of
from registry_core.rows.stream import PartReader
from registry_core.version import __version__

log = logging.getLogger(__name__)


class Inputs:
    """What is asked for: the plugins, the splits and the files behind them."""

    def __init__(
        self, problem: Problem, encoders: Encoders, splits: Sequence[str], workers: Workers
    ) -> None:
        self.problem, self.encoders, self.splits = Transformed.of(problem), encoders, splits
        self.title = title_of(self.problem.problem)
        labels = labels_of(problem)
        self.classes = {each: encoders.classes[each] for each in labels if each in encoders.classes}
        self.recipe = recipe_of(self.problem, encoders, self.classes)
        records = self.recipe.components().values()
        # False if the same fingerprint could hide other code, settings or files.
        self.identified = all(each.code and each.state for each in records)
        learns = any(label not in self.classes and label not in problem.classes for label in labels)
        learns |= any(each.needs_fit for each in encoders.groups.values())
        with blaming(self.title, "to list its files"):
            self.files = SourceFiles(self.problem, splits, learns, workers)
        self.fingerprint = self.fingerprint_of(self.files.digests)
        self._learned: dict[tuple[str, ...], Encoder] = {}

    def fingerprint_of(self, splits: Iterable[str]) -> str:
        sources = {split: self.files.digests[split] for split in splits}
        parts = [(role, c.name, c.code, c.state) for role, c in self.recipe.components().items()]
        return digest_of([IDS_VERSION, parts, self.recipe.given_classes, sources])[:32]

    def stamp(self) -> str:
        """Unfinished work is resumed only if this is the same, besides the fingerprint."""
        stamps = [(str(file), stamp) for file, stamp in self.files.stamps.items()]
        return digest_of([__version__, stamps]) if self.identified else secrets.token_hex()

    def components(self) -> list[object]:
        tops = (self.problem, *self.encoders.groups.values())
        return [each for top in tops for each in identity.with_nested(top)]

    def learn(self, fields: tuple[str, ...], rows: Problem) -> Encoder:
        """The encoder of `fields`, fitted once however many datasets it is compared with."""
        if fields not in self._learned:
            whose = f" of {', '.join(fields)}" if len(self.encoders.groups) > 1 else ""
            log.info("Learning the vocabulary%s", whose)
            self._learned[fields] = fit(self.encoders.groups[fields], [rows], fields=fields)
        return self._learned[fields]

    def part_keys(self, split: str, parts: Sequence[PartReader], learned: str) -> list[str | None]:
        """A digest of all that decides each part's examples, so that an update can pass over it.

        `learned` is a digest of the vocabularies and classes.
        """
        if not self.identified:
            return [None] * len(parts)
        reader, recipe, files = self.problem.problem, self.recipe, self.files
        # The problem's state changes with its number of files. An update refuses other options.
        others = [(c.name, c.code, c.state) for c in list(recipe.components().values())[1:]]
        nested = list(map(identity.settings_digest, list(identity.with_nested(reader))[1:]))
        common = [recipe.core_code, recipe.problem.code, others, nested, learned, split]
        given = [self.problem.part_files(part) or {} for part in parts]
        names = [{path_if_local(file): name for name, file in own.items()} for own in given]
        # A file of no one part, such as a template, may bear on them all.
        claimed = {file for own in names for file in own}
        listed = files_of(reader, split) + files.unlisted if claimed else []
        shared = digest_of(files.versions_of(file for file in listed if file not in claimed))
        keys: list[str | None] = []
        for number, (part, own) in enumerate(zip(parts, names, strict=True)):
            # Where it cannot be told what a part depends on, it depends on all of the split.
            known: object = [files.digests[split], files.names.get(split), number]
            if own:
                with contextlib.suppress(Exception):  # It cannot be pickled, or names another file.
                    versions = files.versions_of(own)
                    known = [shared, [*own.values()], versions, _pickle_digest(part, own)]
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

    while isinstance(part, PartReader):  # A named corpus may have transforms of its own.
        part = part.part
    buffer = io.BytesIO()
    pickler = Pickler(buffer, 4)
    pickler.fast = True  # With a memo, the bytes would depend on which equal objects are one.
    pickler.dump(part)
    return hashlib.sha256(buffer.getvalue()).hexdigest()
