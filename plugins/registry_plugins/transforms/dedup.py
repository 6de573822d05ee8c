"""The transform `dedup`."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.transforms._fields import OnFields


@attrs.frozen
class Dedup(OnFields):
    """Drops exact copies, over the whole split. The first stays.

    Rows are copies if all their fields are equal, or all those in `fields`. Values do not count.
    """

    drops_rows = True

    def survey(self, survey: rc.Survey, split: str) -> Sequence[Any]:
        return survey.repeats(split, self._keys)

    def flag(self, block: rc.Block, finding: Any, first_row: int) -> dict[str, Any]:
        return {"": finding.of(block, first_row)}

    def _keys(self, block: rc.Block) -> tuple[Any, Any]:
        hashes = rc.io.hash_rows(*self.texts(block))
        return np.arange(len(hashes)), hashes


@rc.hookimpl
def register_transforms() -> dict[str, type[rc.Transform]]:
    return {"dedup": Dedup}
