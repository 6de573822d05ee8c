"""The transform `where`."""

import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.transforms._fields import OnColumns


@attrs.frozen
class Where(OnColumns):
    """Keeps the rows whose `value` is from `min` to `max`, or is `one_of` a list.

    `value` names one of the problem's values. A label is compared by its name.
    """

    value: str
    min: int | float | None = None
    max: int | float | None = None
    one_of: tuple[int | float | str, ...] | None = None

    drops_rows = True

    def __attrs_post_init__(self) -> None:
        if (self.min, self.max) == (None, None) and not self.one_of:
            raise rc.ConfigError("The transform 'where' needs min, max or one_of.")
        if not self._bounds[0] <= self._bounds[1]:
            raise rc.ConfigError(f"No value is from min={self.min} to max={self.max}.")

    def columns(
        self, fields: Sequence[str], values: Mapping[str, type]
    ) -> tuple[Sequence[str], Mapping[str, type]]:
        self.require("value", [self.value], values)
        kind = values[self.value]
        if kind not in (int, float) and (self.min, self.max) != (None, None):
            raise rc.ConfigError(
                f"min and max are for numbers, and {self.value!r} is not one. Use one_of."
            )
        for wanted in self.one_of or ():
            if kind is not rc.Label and isinstance(wanted, str) != (kind is str):
                raise rc.ConfigError(
                    f"one_of holds {rc.quote(wanted)}, but the value {self.value!r} is of the type "
                    f"{kind.__name__}."
                )
        return fields, values

    def apply(self, block: rc.Block) -> rc.Block:
        column = block[self.value]
        if not isinstance(column, np.ndarray):
            names = set(map(str, self.one_of or ()))
            return rc.take_rows(block, [name in names for name in column])
        keep = (column >= self._bounds[0]) & (column <= self._bounds[1])
        if self.one_of:
            # A label may be a number in the rows and its digits here.
            numbers = [each for each in self.one_of if not isinstance(each, str)]
            numbers += [int(each) for each in map(str, self.one_of) if each.isdecimal()]
            keep &= np.isin(column, numbers)
        return rc.take_rows(block, keep)

    @property
    def _bounds(self) -> tuple[float, float]:
        least = -math.inf if self.min is None else self.min
        return least, math.inf if self.max is None else self.max


@rc.hookimpl
def register_transforms() -> dict[str, type[rc.Transform]]:
    return {"where": Where}
