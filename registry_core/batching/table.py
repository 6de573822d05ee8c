"""What batching needs to know about a split, so that it need not know how one is stored."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import attrs
import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Offsets
from registry_core.batching.fetching import Arrays
from registry_core.errors import NotFoundError
from registry_core.kinds.encoder import Encoder, Specials
from registry_core.kinds.frame import Frame

ValueReader = Callable[[Ints], npt.NDArray[Any] | list[str]]
Flags = npt.NDArray[np.bool_]


class Located(NamedTuple):
    """The lengths of some rows, and where they are in the files, taken in rising order."""

    lengths: Offsets
    order: Ints  # Where each stood among the rows asked for.
    bounds: Ints  # Shard `s` holds those from `bounds[s]` to `bounds[s + 1]`.
    places: Offsets  # Where each starts in its shard.


class IdColumn(Protocol):
    """The ids of one field, or one of its tracks."""

    dtype: np.dtype[Any]
    num_rows: int
    num_tokens: int
    longest: int

    def row(self, row: int) -> Ints: ...
    def lengths(self) -> Iterator[Offsets]: ...
    def ids(self, size: int) -> Iterator[Ints]: ...
    def shards(self) -> Iterator[tuple[Ints, Ints]]: ...
    def locate(self, rows: Ints) -> Located: ...
    def starts_of(self, rows: Located) -> Offsets: ...
    def gather(
        self, columns: Mapping[str, Any], rows: Located, skips: Ints | int, counts: Ints
    ) -> tuple[Arrays, Ints]: ...
    def windows(self, starts: Ints, width: int) -> Ints: ...
    def row_starts(self, starts: Ints, width: int) -> Flags: ...
    def rows_at(self, places: Ints) -> tuple[Ints, Ints]: ...


class TrackColumn(NamedTuple):
    """An array with a place for each id of `field`. Its rows lie just as those of the field do."""

    field: str
    column: IdColumn
    fill: int  # For padding, and for places that no span covers.
    marked: int  # How many places hold something else: for a loss mask, the scored tokens.


@attrs.frozen(kw_only=True, eq=False)
class Table:
    """One split. It goes to a loader's workers, so everything in it must pickle."""

    name: str
    digest: str  # Differs between splits whose contents differ. Saved states hold it.
    num_shards: int
    columns: Mapping[str, IdColumn]  # In order: the last field is the one predicted.
    specials: Mapping[str, Specials]
    start: int  # The model's input for the first token of an example.
    values: Mapping[str, ValueReader]  # Each takes a flat array of rows.
    vocabularies: Mapping[str, str]  # Equal digests mean that ids have the same meaning.
    classes: Mapping[str, tuple[str, ...]]
    tracks: Mapping[str, TrackColumn]  # `FIELD_mask` is a loss mask.
    frames: Mapping[str, Frame | None]
    encoder: Callable[[str], Encoder]  # Loads that of a field.
    reserves: bool  # Whether an encoder turns some strings in the text into special ids.
    whole_rows: bool  # They need not end in EOS, and get no frame or start token.
    provenance: Callable[[int], tuple[str, int]]  # An example's file and line.

    @property
    def num_rows(self) -> int:
        return next(iter(self.columns.values())).num_rows

    @property
    def masks(self) -> dict[str, TrackColumn]:
        """The loss mask of each field that has one."""
        return {t.field: t for name, t in self.tracks.items() if name == f"{t.field}_mask"}

    @property
    def scored_tokens(self) -> int:
        """The stored tokens of the last field that count in a loss."""
        *_, (field, column) = self.columns.items()
        return self.masks[field].marked if field in self.masks else column.num_tokens

    @property
    def has_forms(self) -> bool:
        """Whether `shift` or `bare` can change the length of a row."""
        return self.whole_rows or self.reserves or any(self.frames.values())

    def texts_with(self, tokens: Mapping[str, int | None], place: int) -> dict[str, Flags]:
        """For each field that has any, which texts hold its special token at `place`, 0 or -1."""
        found = {}
        for field, token in tokens.items() if self.reserves and not self.whole_rows else ():
            with contextlib.suppress(NotFoundError):  # Without its plugin, the ids must tell.
                if token not in self.encoder(field).reserved_ids():
                    continue
            flags = [
                (ids[offsets[1:] - 2 if place else offsets[:-1]] == token) & (np.diff(offsets) > 1)
                for ids, offsets in self.columns[field].shards()
            ]
            found[field] = np.concatenate(flags)
        return {field: flags for field, flags in found.items() if flags.any()}
