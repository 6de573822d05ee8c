"""What a problem says of its rows, which is all that reading them needs."""

import abc
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from registry_core.rows.blocks import Block
from registry_core.rows.tracks import Track


class RowSource(abc.ABC):
    """The base of `Problem`."""

    # Read-only for type checkers, so that a plugin may use a constant, a field or a property.
    if TYPE_CHECKING:

        @property
        def splits(self) -> Sequence[str]:
            """The names of its splits, such as `("train", "valid")`."""

        @property
        def fields(self) -> Sequence[str]:
            """The columns that are encoded; by default `("text",)`. The last is predicted."""

        @property
        def values(self) -> Mapping[str, Any]:
            """The other columns, each with its type: int, float, str or `rc.Label`."""

        @property
        def tracks(self) -> Mapping[str, Track]:
            """Arrays with a place for each id, such as a loss mask: an `rc.Track` by name."""

        @property
        def riders(self) -> Sequence[str]:
            """Columns of any Python values, for `encode` and `examples`. Transforms never see them.

            By default they are the tracks, whose columns hold spans.
            """

        @property
        def example_keys(self) -> Sequence[str]:
            """The columns that `examples` gives: by default the fields, values and riders."""

    else:
        fields = ("text",)
        values = types.MappingProxyType({})
        tracks = types.MappingProxyType({})
        riders = property(lambda self: tuple(self.tracks))
        example_keys = property(lambda self: (*self.fields, *self.values, *self.riders))

    @abc.abstractmethod
    def read(self, part: Any) -> Iterator[Block]:
        """The rows of one part, in blocks of `{field: strings}`, the same on every call."""

    def parts(self, split: str) -> Sequence[Any]:
        """The split's units of parallel work, in order. Each is picklable and read by itself."""
        return [split]
