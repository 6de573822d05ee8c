"""The contract of a plugin that says which examples make a batch, and its shape."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from registry_core.arrays import Ints
from registry_core.kinds.objective import Noise
from registry_core.kinds.planning import Plan, Units
from registry_core.kinds.showing import Shown

_GUESSED_BATCH_SIZE = 32


class Layout(Shown, abc.ABC):
    """Puts examples in batches. Write `plan`; ranks, states and mixtures come from the core."""

    @abc.abstractmethod
    def plan(self, units: Units) -> Plan:
        """The batches of one epoch. Every epoch must have equally many."""

    def plan_round(self, units: Units) -> Plan:
        """The batches of one round of a mixture, whose units are already shuffled."""
        return self.plan(units)

    @property
    def row_length(self) -> int | None:
        """The length of every row. With None, rows are padded to the longest in their batch."""
        return None

    @property
    def limit(self) -> tuple[str, int] | None:
        """The option that bounds an example's ids, and its value. `too_long` applies above it."""
        return ("length", self.row_length) if self.row_length else None

    @property
    def units_per_batch(self) -> int | None:
        """How many units every batch but the last holds, or None. By default, `batch_size`."""
        return None if self.row_length else getattr(self, "batch_size", None)

    def count_batches(self, units: int, ids: int) -> float:
        """About how many batches so many units and ids fill. It sizes reads and rounds."""
        return units / (self.units_per_batch or _GUESSED_BATCH_SIZE)

    def bind(self, splits: Sequence[Any]) -> Self:
        """Itself, or a copy with what it needs of each `rc.Split`. Refuse what it cannot take."""
        return self

    def finish(self, batch: dict[str, Any], noise: Noise) -> dict[str, Any]:
        """The batch as it is served, with any number of rows. `noise` has a row for each unit."""
        return batch


class StreamLayout(Layout):
    """A layout whose units are stretches of the stream: all the examples, end to end."""

    continues: ClassVar[bool] = False
    """Whether each row goes on in the next batch. The ranks then divide the rows of a batch."""

    @property
    @abc.abstractmethod
    def row_length(self) -> int:
        """The length of every row."""

    @abc.abstractmethod
    def count(self, tokens: int) -> int:
        """How many units a stream of so many tokens has."""

    @abc.abstractmethod
    def spans(self, units: Ints, tokens: int) -> tuple[Ints, Ints, Ints | None]:
        """Each unit's start and length, and how many of its first ids are not scored, or None."""

    @property
    def limit(self) -> None:
        """None, since an example may go on in another row."""
        return None

    @property
    def units_per_batch(self) -> int | None:
        """How many units every batch but the last holds, or None. By default, `batch_size`."""
        return getattr(self, "batch_size", None)
