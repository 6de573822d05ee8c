"""The contract of a plugin that changes rows after they are fetched, and its randomness."""

from __future__ import annotations  # Or np.random would be imported with this module.

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints
from registry_core.kernels.hashing import stable_hash, stable_uniform
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.showing import Shown

_Bits = npt.NDArray[np.uint64]
_PLACE_BITS = 48


@attrs.frozen(eq=False)
class Noise:
    """Random numbers for the rows of a batch, which no other row, rank or resume changes.

    A number depends on its row's seed, epoch and example, on its place, and on `draw`. Give each
    use its own `draw`, from 0 to 65,535.
    """

    epochs: _Bits
    """For each row, a key of the seed, its source and its epoch."""
    units: Ints
    """The number of each row's example or window."""

    def __len__(self) -> int:
        return len(self.units)

    def bits(self, width: int, draw: int = 0) -> _Bits:
        """Uniform 64-bit integers: `width` for each row."""
        return stable_hash(self._keys(np.s_[:, None], np.arange(width), draw))

    def uniform(self, width: int, draw: int = 0) -> npt.NDArray[np.float64]:
        """Uniform numbers from 0 up to 1: `width` for each row."""
        return stable_uniform(self._keys(np.s_[:, None], np.arange(width), draw))

    def at(self, rows: Ints, places: Ints, draw: int = 0) -> npt.NDArray[np.float64]:
        """What `uniform` has at `[rows, places]`, without the rest."""
        return stable_uniform(self._keys(rows, places, draw))

    def generator(self, row: int) -> np.random.Generator:
        """A generator of one row's own. Its numbers may change with NumPy's version."""
        return np.random.default_rng([int(self.epochs[row]), int(self.units[row])])

    def _keys(self, rows: Any, places: Ints, draw: int) -> _Bits:
        of_rows: _Bits = stable_hash(self.epochs + self.units.astype(np.uint64))[rows]
        return of_rows + (np.asarray(places).astype(np.uint64) + np.uint64(draw << _PLACE_BITS))


class Objective(Shown, abc.ABC):
    """Says what is predicted, by changing a batch's rows. Write `apply`; the rest is optional."""

    framed: ClassVar[bool] = True
    """Whether rows, and windows too, have the tokenizer's frame. If not, they are text alone."""

    @abc.abstractmethod
    def apply(
        self, ids: Ints, mask: npt.NDArray[np.bool_], lengths: Ints, noise: Noise
    ) -> dict[str, Any]:
        """The arrays of a batch: for each field its ids and `FIELD_mask`, and any `FIELD_input`.

        `ids` has padded rows of these `lengths`, perhaps none, and may be changed. `mask` is true
        on text, and false on frame and filler. A row's result must not depend on the other rows.
        """

    def bind(self, encoder: Encoder, longest: int) -> Self:
        """Itself, or a copy with what it needs of the encoder. Refuse here what cannot work.

        No row has more than `longest` tokens of text.
        """
        return self

    def raw_length(self, length: int) -> int:
        """How many ids a window must hold to come out with this length."""
        return length

    def scored(self, lengths: Ints, tokens: Ints) -> Mapping[str, Ints] | None:
        """For each field, how many places it scores in rows of these lengths and tokens of text.

        With None, every rank finds that out by applying the objective to all ranks' rows.
        """
        return None
