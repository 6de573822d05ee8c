"""Describe all that decides a dataset's ids, so that an old one is never served for a new one."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs

from registry_core.errors import DataError, blaming
from registry_core.io.cache import dataset_folder
from registry_core.io.checksums import digest_of
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.preparing.encoders import Encoders
from registry_core.preparing.labels import Classes, labels_of
from registry_core.preparing.recipe import IDS_VERSION, recipe_of
from registry_core.preparing.source_files import Stamps, source_files, stamps_of
from registry_core.preparing.workers import Workers
from registry_core.registry import identity
from registry_core.rows.values import value_types
from registry_core.store.manifest import Manifest, Recipe, TrackRecord, Vocabulary


@attrs.frozen
class Inputs:
    """What is asked for, with a digest of each split's files; None for a split not at hand."""

    problem: Problem
    encoders: Encoders
    classes: Mapping[str, Sequence[str | int]]  # Of the labels whose classes are given.
    splits: Sequence[str]
    recipe: Recipe
    sources: dict[str, str | None]
    file_names: dict[str, str]
    versions: dict[Any, Any]
    stamps: Stamps
    unlisted: list[Path]
    # Each vocabulary is learned once, however many datasets it is compared with.
    learned: dict[tuple[str, ...], Encoder] = attrs.field(factory=dict)

    @classmethod
    def of(
        cls,
        problem: Problem,
        encoders: Encoders,
        classes: Mapping[str, Any],
        splits: Sequence[str],
        workers: Workers,
    ) -> Self:
        labels = labels_of(problem)
        classes = {label: classes[label] for label in labels if label in classes}
        learns = any(label not in classes and label not in problem.classes for label in labels)
        learns |= any(each.needs_fit for each in encoders.groups.values())
        recipe = recipe_of(problem, encoders, classes)
        with blaming(recipe.problem.title("problem"), "to list its files"):
            files = source_files(problem, splits, learns, workers)
        return cls(problem, encoders, classes, splits, recipe, *files)

    @property
    def fingerprint(self) -> str:
        return self.fingerprint_of(self.sources)

    def fingerprint_of(self, splits: Iterable[str]) -> str:
        sources = {split: self.sources[split] for split in splits}
        parts = [(role, c.name, c.code, c.state) for role, c in self.recipe.components().items()]
        return digest_of([IDS_VERSION, parts, self.recipe.given_classes, sources])[:32]

    @property
    def identified(self) -> bool:
        """False if the same fingerprint could hide other code, settings or files."""
        return all(each.code and each.state for each in self.recipe.components().values())

    def cache_folder(self, digest: str) -> Path:
        return dataset_folder(self.recipe.problem.name, digest)

    def components(self) -> list[object]:
        tops = (self.problem, *self.encoders.groups.values())
        return [each for top in tops for each in identity.with_nested(top)]

    def sizes(self) -> dict[Path, int]:
        return {file: each[0] for file, each in self.stamps.items() if not isinstance(each, str)}

    def manifest(
        self, base: Manifest | None, classes: Classes, stored: dict[str, Vocabulary], last: Encoder
    ) -> Manifest:
        """One with no splits yet. `base` knows the files of any that are no longer at hand."""
        problem, known = self.problem, base.sources if base else {}
        names = (base.file_names if base else {}) | self.file_names
        with blaming(self.recipe.problem.title("problem"), "to give its remarks and template"):
            remarks, template = tuple(problem.remarks()), problem.chat_template(last)
        return Manifest(
            fingerprint=self.fingerprint,
            recipe=self.recipe,
            sources={name: now or known.get(name) for name, now in self.sources.items()},
            file_names=dict(sorted(names.items())),
            fields=tuple(problem.fields),
            values=value_types(problem.values),
            tracks={name: TrackRecord(t.field, t.word) for name, t in problem.tracks.items()},
            whole_rows=problem.encodes_itself,
            chat_template=template,
            classes=classes,
            remarks=remarks,
            vocabulary=stored[problem.fields[-1]],
            field_vocabularies={field: stored[field] for field in self.recipe.field_encoders},
            splits={},
        )

    def require_same_sources(self) -> None:
        """Refuse a source file that has been touched since it was hashed."""
        for file, now in stamps_of(self.stamps).items():
            if now != self.stamps[file]:
                raise DataError(f"{file} changed while it was being read. Run the command again.")
