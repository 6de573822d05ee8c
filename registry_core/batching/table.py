"""What batching needs to know about a split, so that it need not know how one is stored."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import attrs
import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Offsets
from registry_core.batching.fetching import Selection
from registry_core.kinds.encoder import Encoder, Specials
from registry_core.kinds.frame import Frame

ValueReader = Callable[[Ints], npt.NDArray[Any] | list[str]]
Flags = npt.NDArray[np.bool_]


class Column(Protocol):
    """The ids of one field. Every row ends in EOS."""

    dtype: np.dtype[Any]
    num_rows: int
    num_tokens: int
    longest: int

    def lengths(self) -> Iterator[Offsets]: ...
    def lengths_of(self, rows: Ints) -> Offsets: ...
    def select(self, rows: Ints, limit: int | None = None) -> Selection: ...
    def windows(self, starts: Ints, out: Ints, rows: Ints) -> None: ...
    def row_starts(self, starts: Ints, width: int) -> Flags: ...


class TrackColumn(NamedTuple):
    """An array with a place for each id of `field`. Its rows lie just as those of the field do."""

    field: str
    column: Column
    fill: int  # For padding, and for places that no span covers.
    marked: int  # How many places hold something else: for a loss mask, the scored tokens.


@attrs.frozen(kw_only=True, eq=False)
class Table:
    """One split. It goes to a loader's workers, so everything in it must pickle."""

    name: str
    digest: str  # Differs between splits whose contents differ. Saved states hold it.
    columns: Mapping[str, Column]  # In order: the last field is the one predicted.
    specials: Mapping[str, Specials]
    start: int  # The model's input for the first token of an example.
    values: Mapping[str, ValueReader] = attrs.field(
        factory=dict
    )  # Each takes a flat array of rows.
    vocabularies: Mapping[str, str]  # Equal digests mean that ids have the same meaning.
    classes: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict)
    tracks: Mapping[str, TrackColumn] = attrs.field(factory=dict)  # `FIELD_mask` is a loss mask.
    frames: Mapping[str, Frame | None] = attrs.field(factory=dict)
    encoder: Callable[[str], Encoder] | None = None  # Loads that of a field.
    whole_rows: bool = False  # They need not end in EOS, and get no frame or start token.
    provenance: Callable[[int], tuple[str, int]] | None = None  # An example's file and line.
