"""A layout that starts with the short examples. `registry-core --plugin curriculum.py` adds it."""

import attrs
import numpy as np

import registry_core as rc


@attrs.frozen
class Curriculum(rc.Layout):
    """Padded batches that go from short examples to long ones, in `stages` of equal size.

    Each stage is shuffled. After the first `warmup` epochs, so is everything.
    """

    batch_size: int
    stages: int = attrs.field(default=4, validator=attrs.validators.ge(1))
    warmup: int = 1

    def plan(self, units: rc.Units) -> rc.Plan:
        order = units.shuffled()
        epoch = units.seeds[1]  # In a mixture, this is the round.
        if epoch < self.warmup:
            ranks = np.argsort(np.argsort(units.lengths[order], kind="stable"))
            order = order[np.argsort(ranks * self.stages // len(units), kind="stable")]
        return rc.Plan.in_order(order, self.batch_size)


@rc.hookimpl
def register_layouts() -> dict[str, type[rc.Layout]]:
    return {"curriculum": Curriculum}
