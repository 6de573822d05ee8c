"""The contract of a plugin that reads and writes tables of vectors."""

import abc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy.typing as npt


@attrs.frozen(eq=False)
class Embeddings:
    """A matrix, with or without a word for each row."""

    vectors: npt.NDArray[Any]
    words: Sequence[str] | None = None
    metadata: Mapping[str, Any] = attrs.field(factory=dict)


class EmbeddingFormat(abc.ABC):
    """Write `read` and `write`."""

    @abc.abstractmethod
    def read(self, path: Path) -> Embeddings:
        """The table in the file `path`."""

    @abc.abstractmethod
    def write(self, table: Embeddings, path: Path) -> None:
        """Write `table` to the file `path`."""
