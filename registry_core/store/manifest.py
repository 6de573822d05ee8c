"""The record of a prepared dataset. docs/dataset-format.md describes it.

Each format only adds keys, so older ones are read by the same classes, through their defaults.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import attrs
import numpy as np

from registry_core.errors import DataError
from registry_core.io.checksums import digest_of
from registry_core.kinds.encoder import Encoder, Specials, frames_of
from registry_core.kinds.frame import Frame
from registry_core.rows.blocks import is_column_name
from registry_core.rows.tracks import TrackType
from registry_core.rows.values import ValueType
from registry_core.store.shard_records import File, SplitRecord

FORMAT = "registry-core dataset"
FORMAT_VERSION = 3


@attrs.frozen
class PluginRecord:
    """A problem, transform or encoder. `state` is a digest of its settings and vocabulary."""

    name: str
    distribution: str
    version: str
    code: str | None
    options: dict[str, Any]
    state: str | None

    def title(self, kind: str) -> str:
        return f"The {kind} {self.name!r}"


@attrs.frozen
class Recipe:
    """All that decides the ids, apart from the text."""

    core_version: str
    core_code: str
    problem: PluginRecord
    encoder: PluginRecord  # That of the last field, and of all that `field_encoders` lacks.
    field_encoders: dict[str, PluginRecord] = attrs.field(factory=dict)
    transforms: tuple[PluginRecord, ...] = ()
    given_classes: str | None = None  # A digest of the classes that did not come from train.

    def encoder_of(self, field: str) -> PluginRecord:
        return self.field_encoders.get(field, self.encoder)

    def components(self) -> dict[str, PluginRecord]:
        """Each component, by what messages call its role."""
        transforms = {f"transform {n}": each for n, each in enumerate(self.transforms, 1)}
        encoders = {f"encoders.{field}": each for field, each in self.field_encoders.items()}
        return {"problem": self.problem, **transforms, "encoder": self.encoder, **encoders}


def dtype_for(encoder: Encoder) -> Any:
    """The name of the smallest type that holds its ids."""
    return np.min_scalar_type(int(encoder.vocab_size) - 1).name


@attrs.frozen
class Vocabulary:
    size: int
    specials: dict[str, int | None]
    dtype: Literal["uint8", "uint16", "uint32", "uint64"]
    files: tuple[File, ...]
    folder: str = "encoder"
    start: int | None = None
    frame: Frame | None = None
    target_frame: Frame | None = None

    @classmethod
    def of(cls, encoder: Encoder, files: Sequence[File], folder: str) -> Self:
        specials = {k: None if n is None else int(n) for k, n in encoder.specials._asdict().items()}
        start = int(encoder.start_id or 0)
        frame, target_frame = frames_of(encoder)
        size, dtype = int(encoder.vocab_size), dtype_for(encoder)
        return cls(size, specials, dtype, tuple(files), folder, start, frame, target_frame)

    @property
    def path(self) -> str:
        """The folder of its files, within the dataset."""
        return f"{self.files[0].subfolder}/{self.folder}" if self.files else self.folder

    def contents(self) -> list[tuple[str, str]]:
        """The name and digest of each file, wherever they are stored."""
        return [(file.path.split("/", 2)[-1], file.sha256) for file in self.files]


@attrs.frozen
class TrackRecord:
    field: str
    type: TrackType


@attrs.frozen(kw_only=True)
class Manifest:
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    fingerprint: str
    recipe: Recipe
    sources: dict[str, str | None]
    file_names: dict[str, str] = attrs.field(factory=dict)  # A digest for each split.
    updated: bool = False  # If so, the vocabulary and classes may come from other text.
    fields: tuple[str, ...]
    values: dict[str, ValueType] = attrs.field(factory=dict)
    tracks: dict[str, TrackRecord] = attrs.field(factory=dict)
    whole_rows: bool = False
    chat_template: str | None = None
    classes: dict[str, tuple[str | int, ...]] = attrs.field(factory=dict)
    remarks: tuple[str, ...]
    vocabulary: Vocabulary
    field_vocabularies: dict[str, Vocabulary] = attrs.field(factory=dict)
    splits: dict[str, SplitRecord]

    def __attrs_post_init__(self) -> None:
        folders = (vocabulary.folder for vocabulary in self.vocabularies())
        names = [self.fingerprint, *self.fields, *self.values, *self.tracks, *self.splits, *folders]
        if not self.fields or not all(map(is_column_name, names)):
            raise DataError("the name of a split, column or folder is malformed.")
        if not {track.field for track in self.tracks.values()} <= set(self.fields):
            raise DataError("a track belongs to no field.")
        for specials in (vocabulary.specials for vocabulary in self.vocabularies()):
            if set(specials) != set(Specials._fields) or specials["eos"] is None:
                raise DataError("its special ids are malformed.")
        for name, split in self.splits.items():
            if not self._adds_up(split):
                raise DataError(f"the totals of the split {name!r} disagree with its shards.")

    def _adds_up(self, split: SplitRecord) -> bool:
        has_offsets = {name: kind == "str" for name, kind in self.values.items()}
        if not all(
            (tuple(shard.columns), set(shard.tracks)) == (self.fields, set(self.tracks))
            and {name: bool(value.offsets) for name, value in shard.values.items()} == has_offsets
            for shard in split.shards
        ) or (split.parts and sum(part.examples for part in split.parts) != split.examples):
            return False
        totals = SplitRecord.of(split.shards, self.fields, split.published)
        return totals == attrs.evolve(split, notes=(), percentiles={}, parts=())

    def vocabulary_of(self, field: str) -> Vocabulary:
        return self.field_vocabularies.get(field, self.vocabulary)

    def encoder_digest(self, field: str) -> str:
        """Equal for fields whose ids mean the same, wherever they are stored."""
        vocabulary, name = self.vocabulary_of(field), self.recipe.encoder_of(field).name
        # That file has templates and frames, which leave the meaning of ids alone.
        files = [file for file in vocabulary.contents() if file[0] != "model.json"]
        return digest_of([name, vocabulary.size, vocabulary.specials, files])

    def vocabularies(self) -> list[Vocabulary]:
        every = (self.vocabulary, *self.field_vocabularies.values())
        return list({vocabulary.folder: vocabulary for vocabulary in every}.values())

    def files(self) -> Iterator[File]:
        """Every file of the dataset but the manifest."""
        for vocabulary in self.vocabularies():
            yield from vocabulary.files
        for split in self.splits.values():
            yield from split.files()
