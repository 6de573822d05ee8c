"""What the manifest records of a split: its shards, their files and counts, and its parts."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any, Self

import attrs

from registry_core.errors import DataError


@attrs.frozen
class File:
    path: str
    size: int
    sha256: str

    def __attrs_post_init__(self) -> None:
        # Windows' rules find both kinds of separator.
        is_inside = re.fullmatch("[0-9a-f]{32}/[^\0]+", self.path)
        if not is_inside or (".." in self.path and ".." in PureWindowsPath(self.path).parts):
            raise DataError(f"the path {self.path!r} points outside the dataset.")

    @property
    def subfolder(self) -> str:
        return self.path.partition("/")[0]


@attrs.frozen
class Counts:
    """What one field holds. Each example adds its EOS to `tokens`, `words` and `bytes`."""

    tokens: int = 0
    words: int = 0
    bytes: int = 0
    unknown: int = 0
    empty: int = 0
    longest: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        sums = map(sum, zip(attrs.astuple(self), attrs.astuple(other), strict=True))
        return attrs.evolve(Counts(*sums), longest=max(self.longest, other.longest))


@attrs.frozen
class FieldFiles:
    """One field of one shard."""

    counts: Counts
    ids: File
    offsets: File


@attrs.frozen
class ValueFiles:
    """One value of one shard. Strings are their UTF-8 bytes, with offsets."""

    data: File
    offsets: File | None


@attrs.frozen
class TrackFile:
    """One track of one shard. It shares the offsets of its field."""

    data: File
    marked: int  # Places that a span covers: for a loss mask, the scored tokens.


@attrs.frozen
class Shard:
    """The ids, values and tracks of some consecutive examples."""

    examples: int
    tallies: dict[str, int]
    columns: dict[str, FieldFiles]
    values: dict[str, ValueFiles] = attrs.field(factory=dict)
    tracks: dict[str, TrackFile] = attrs.field(factory=dict)

    def files(self) -> list[File]:
        ids = [file for column in self.columns.values() for file in (column.ids, column.offsets)]
        values = [f for value in self.values.values() for f in (value.data, value.offsets) if f]
        return ids + values + [track.data for track in self.tracks.values()]


@attrs.frozen
class PartRecord:
    """Where some consecutive examples were read. Each part has its shard, unless an older release
    cut the shards elsewhere."""

    examples: int
    files: tuple[str, ...]  # "" stands for rows whose reader named no file.
    origins: File
    lines_passed: int | None = None  # If its file goes on in the next part: its number of lines.
    key: str | None = None  # A digest of all that decides its examples, if that can be told.
    rows: str | None = None  # Where other parts decide them too: a digest of the rows that stayed.
    copies: str | None = None  # Which held-out rows it has too, so that an update need not look.


@attrs.frozen
class SplitRecord:
    examples: int
    counts: dict[str, Counts]
    tallies: dict[str, int]
    published: dict[str, int]
    matches_published: bool | None
    shards: tuple[Shard, ...]
    notes: tuple[str, ...] = ()
    marked: dict[str, int] = attrs.field(factory=dict)
    percentiles: dict[str, tuple[int, int]] = attrs.field(factory=dict)
    parts: tuple[PartRecord, ...] = ()

    @classmethod
    def of(
        cls, shards: Sequence[Shard], fields: Sequence[str], published: dict[str, int], **rest: Any
    ) -> Self:
        examples = sum(shard.examples for shard in shards)
        counts = {f: sum((shard.columns[f].counts for shard in shards), Counts()) for f in fields}
        tallies = _sums([shard.tallies for shard in shards])
        marked = _sums([{name: t.marked for name, t in shard.tracks.items()} for shard in shards])
        record = cls(examples, counts, tallies, published, None, (*shards,), marked=marked, **rest)
        matches = not record.departures() if published else None
        return attrs.evolve(record, matches_published=matches)

    def files(self) -> list[File]:
        return [f for shard in self.shards for f in shard.files()] + [p.origins for p in self.parts]

    def departures(self) -> list[str]:
        """Each way in which this copy's counts differ from the published ones."""
        found = {"examples": self.examples, **attrs.asdict(list(self.counts.values())[-1])}
        return [
            f"{found.get(what, 0):,} {what}, not {expected:,}"
            for what, expected in self.published.items()
            if found.get(what) != expected
        ]


def _sums(counts: Sequence[dict[str, int]]) -> dict[str, int]:
    names = sorted({name for each in counts for name in each})
    return {name: sum(each.get(name, 0) for each in counts) for name in names}
