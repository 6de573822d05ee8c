"""The contract of a plugin that draws candidate ids."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

import attrs
import numpy as np
import numpy.typing as npt

from registry_core.errors import ConfigError, check_integer, quote
from registry_core.kinds.showing import Shown
from registry_core.sampling import drawing
from registry_core.sampling.ids import Floats, Ids, as_ids
from registry_core.sampling.sample import Sample

_NO_IDS: Ids = np.empty(0, np.int64)
_MOST_CANDIDATES = 2**27  # A draw takes about 40 bytes for each.


class Sampler(Shown, abc.ABC):
    """A distribution over the ids below `size`. Write `size`, `draw` and `probability`."""

    # Read-only for type checkers, so that a plugin may use a constant, a field or a property.
    if TYPE_CHECKING:

        @property
        def size(self) -> int:
            """How many ids there are to draw from."""

    @abc.abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> npt.NDArray[Any]:
        """`n` independent ids."""

    @abc.abstractmethod
    def probability(self, ids: npt.NDArray[Any]) -> npt.NDArray[Any]:
        """The chance that one draw gives each of `ids`."""

    @classmethod
    def options_from(
        cls, given: Mapping[str, Any], vocab_size: int, counts: Callable[[], npt.NDArray[Any]]
    ) -> dict[str, Any]:
        """The options that a dataset supplies, besides those that the user has `given`.

        `counts()` gives how often each id occurs in train. By default, a field called `size` gets
        the size of the vocabulary, and one called `counts` the counts.
        """
        fields = {field.alias for field in attrs.fields(cast(Any, cls)) if field.init}
        offers = {"size": lambda: vocab_size, "counts": counts}
        return {name: get() for name, get in offers.items() if name in fields - given.keys()}

    def update(self, ids: npt.NDArray[Any]) -> None:
        """Learn from these true ids. `sample` calls it last, with a flat array."""

    def state_dict(self) -> dict[str, Any]:
        """What the sampler has learned, to be saved with a checkpoint."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go back to the moment when `state_dict` gave `state`."""
        if state:
            raise ConfigError(
                f"The sampler {type(self).__name__} learns nothing, so this state, which holds "
                f"{quote(list(state))}, is another sampler's."
            )

    def expected_counts(self, ids: Ids, tries: float, unique: bool) -> Floats:
        """How often each of `ids`, all in range, is kept from `tries` draws, on average.

        Override it only where there is a quicker way than through `probability`.
        """
        chances = drawing.probabilities(self, ids)
        return _chance_in(tries, chances) if unique else chances * tries

    def check_ids(self, ids: Any, name: str = "ids") -> Ids:
        """`ids` from any framework or device as int64, or an error that names one out of range."""
        return as_ids(ids, self.size, name)

    def sample(
        self,
        k: int,
        *,
        true_ids: Any = None,
        unique: bool = False,
        avoid: Any = None,
        rng: np.random.Generator | int | None = None,
        update: bool = True,
    ) -> Sample:
        """`k` candidates, none of them in `avoid`, and all different if `unique`.

        A loss needs the sample to be made with its labels as `true_ids`. A sampler that learns
        then counts them, unless `update` is false. `rng` is a NumPy generator or a seed.
        """
        size = self.size
        if not (type(size) is type(k) is int and size > 0 and 0 < k <= _MOST_CANDIDATES):
            check_integer("The sampler's size", size, 1)
            check_integer("k", k, 1, _MOST_CANDIDATES)
            k = int(k)
        true = _NO_IDS if true_ids is None else as_ids(true_ids, size, "true_ids")
        avoided = _NO_IDS if avoid is None else drawing.distinct(as_ids(avoid, size, "avoid"))
        rng = rng if type(rng) is np.random.Generator else _generator(rng)

        flat = true.ravel()
        if unique:
            ids, tries = drawing.draw_unique(self, k, avoided, rng)
            expected = self.expected_counts(np.concatenate((ids, flat)), tries, True)
        else:
            ids, share = drawing.draw_independent(self, k, avoided, rng)
            tries = float(k)
            expected = self.expected_counts(np.concatenate((ids, flat)), k / share, False)

        if true_ids is None:
            return Sample(ids, expected, None, tries)
        if update:
            self.update(flat)
        return Sample(ids, expected[:k], expected[k:].reshape(true.shape), tries)


def _generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ConfigError(
            f"rng must be a numpy.random.Generator or a seed of at least 0, not {quote(rng)}."
        ) from None


@np.errstate(divide="ignore", over="ignore")
def _chance_in(tries: float, chances: Floats) -> Floats:
    """1 - (1 - p)^tries, without the cancellation. A certain id passes through -inf to 1."""
    return -np.expm1(tries * np.log1p(-chances))
