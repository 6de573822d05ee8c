"""The layout `streams`."""

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.layouts._options import a_length


@attrs.frozen
class Streams(rc.StreamLayout):
    """The examples end to end, in `global_batch_size` equal parts, for recurrent models.

    Row `i` of each batch holds the next `length` tokens of part `i`. The ranks divide the rows.
    """

    length: int = attrs.field(validator=a_length)
    global_batch_size: int = attrs.field(validator=a_length)

    continues = True

    @property
    def row_length(self) -> int:
        return self.length

    @property
    def units_per_batch(self) -> int:
        return self.global_batch_size

    def count(self, tokens: int) -> int:
        return self.global_batch_size * -(-tokens // (self.global_batch_size * self.length))

    def spans(self, units: np.ndarray, tokens: int) -> tuple[np.ndarray, np.ndarray, None]:
        window, part = np.divmod(units, self.global_batch_size)
        size, longer = divmod(tokens, self.global_batch_size)  # The first parts have one more.
        taken = window * self.length
        left = size + (part < longer) - taken
        return part * size + np.minimum(part, longer) + taken, np.minimum(left, self.length), None

    def plan(self, units: rc.Units) -> rc.Plan:
        return rc.Plan.in_order(np.arange(len(units)), self.global_batch_size)


@rc.hookimpl
def register_layouts() -> dict[str, type[rc.Layout]]:
    return {"streams": Streams}
