"""The contract of a plugin that writes a prepared dataset in another system's format."""

from __future__ import annotations

import abc
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from registry_core.dataset.reader import Dataset


class Exporter(abc.ABC):
    """Write `export`."""

    @abc.abstractmethod
    def export(self, dataset: Dataset, out: Path) -> None:
        """Write every split of `dataset` into the folder `out`."""
