"""The layout `windows`."""

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.layouts._options import a_count, a_length


@attrs.frozen
class Windows(rc.StreamLayout):
    """The examples end to end, cut into rows of `length`, with `batch_size` rows in a batch.

    With a `stride`, a row starts every so many tokens. Of rows that overlap, the first scores a
    token.
    """

    length: int = attrs.field(validator=a_length)
    batch_size: int = attrs.field(validator=a_count)
    stride: int | None = attrs.field(default=None, validator=a_length)

    def __attrs_post_init__(self) -> None:
        if self.stride and self.stride > self.length:
            raise rc.ConfigError(
                f"stride must be at most length, {self.length:,}, not {self.stride:,}."
            )

    @property
    def row_length(self) -> int:
        return self.length

    def count(self, tokens: int) -> int:
        return 1 + -(-max(0, tokens - self.length) // (self.stride or self.length))

    def spans(
        self, units: np.ndarray, tokens: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        starts = units * (self.stride or self.length)
        overlaps = (units > 0) * (self.length - self.stride) if self.stride else None
        return starts, np.minimum(self.length, tokens - starts), overlaps

    def plan(self, units: rc.Units) -> rc.Plan:
        return rc.Plan.in_order(units.shuffled(), self.batch_size)

    def plan_round(self, units: rc.Units) -> rc.Plan:
        return rc.Plan.in_order(np.arange(len(units)), self.batch_size)


@rc.hookimpl
def register_layouts() -> dict[str, type[rc.Layout]]:
    return {"windows": Windows}
