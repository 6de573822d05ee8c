"""A table of vectors, as every embedding format reads and writes it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import attrs
import numpy as np
import numpy.typing as npt

from registry_core.errors import ConfigError, DataError, NotFoundError, quote

Floats = npt.NDArray[np.floating[Any]]


class HasTokens(Protocol):
    def tokens(self) -> Sequence[str]: ...


class Aligned(NamedTuple):
    """A row for each id of an encoder, and whether the table had it. Other rows are zero."""

    matrix: Floats
    found: npt.NDArray[np.bool_]


def _as_matrix(vectors: npt.ArrayLike) -> Floats:
    try:
        array = np.asarray(vectors)
    except ValueError as error:
        raise DataError(f"Vectors must be rows of one length ({error}).") from error
    if array.ndim != 2 or not array.shape[1] or array.dtype.kind not in "iuf" or array.itemsize > 8:
        raise DataError(
            f"Vectors must be a matrix [rows, dim] of floats, not {array.dtype} {array.shape}."
        )
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)


def _as_words(words: Iterable[str] | None) -> Sequence[str] | None:
    if words is None:
        return None
    if isinstance(words, str):
        raise DataError("Expected a list of words and got one string. Put it in a list.")
    listed = list(words)
    for kind in set(map(type, listed)):
        if not issubclass(kind, str):
            raise DataError(f"Words must be strings, not {kind.__name__}.")
    return listed


@attrs.frozen(eq=False, repr=False)
class Embeddings:
    """A float32 or float64 matrix [rows, dim], with or without a word for each row.

    `table[word]` is the word's vector: the first, if several rows have that word.
    """

    vectors: Floats = attrs.field(converter=_as_matrix)
    """The matrix, of shape [rows, dim]."""
    words: Sequence[str] | None = attrs.field(default=None, converter=_as_words)
    """The word of each row, or None."""
    metadata: Mapping[str, Any] = attrs.field(factory=dict)
    """What else the file held, such as the version in a header."""

    # Without this, Python would iterate by looking up the "words" 0, 1, 2...
    __iter__ = None

    def __attrs_post_init__(self) -> None:
        if self.words is not None and len(self.words) != len(self):
            raise DataError(f"There are {len(self.words)} words for {len(self)} rows of vectors.")

    @classmethod
    def concatenate(cls, blocks: Iterable[Embeddings], *, expected_bytes: int = 0) -> Embeddings:
        """The rows of all `blocks`, in order, with the metadata of the first.

        `expected_bytes`, a guess at the size of the matrix, affects only the speed.
        """
        blocks = iter(blocks)
        first = next(blocks, None)
        if first is None:
            raise DataError("There are no blocks to join. A table without rows is one empty block.")
        # One array that grows in place: joining a list of blocks would take twice the memory.
        rows = 0
        words: list[str] = []
        capacity = max(len(first), expected_bytes // (first.dim * first.vectors.itemsize))
        vectors = np.empty((capacity, first.dim), first.vectors.dtype)
        for block in itertools.chain([first], blocks):
            first.check_joins(block)
            start, rows = rows, rows + len(block)
            if rows > len(vectors):
                vectors.resize((rows + rows // 8, first.dim), refcheck=False)
            vectors[start:rows] = block.vectors
            words += block.words or ()
        vectors.resize((rows, first.dim), refcheck=False)
        return cls(vectors, None if first.words is None else words, first.metadata)

    def check_joins(self, other: Embeddings) -> None:
        """Refuse a block whose rows cannot follow these in one table."""
        if self._layout() != other._layout():
            raise DataError(f"Rows of {other._layout()} cannot follow rows of {self._layout()}.")

    @property
    def dim(self) -> int:
        """How many numbers a vector has."""
        return int(self.vectors.shape[1])

    def __len__(self) -> int:
        return len(self.vectors)

    def __contains__(self, word: object) -> bool:
        return word in self._rows

    def __getitem__(self, word: str) -> Floats:
        if word not in self._rows:
            raise NotFoundError(f"The table has no word {quote(word)}.")
        vector: Floats = self.vectors[self._rows[word]]
        return vector

    def __repr__(self) -> str:
        return f"<Embeddings: {len(self)} rows of {self._layout()}>"

    def aligned_to(self, encoder: HasTokens, *, lower_case_backup: bool = False) -> Aligned:
        """The vectors in the order of the encoder's ids, matched by `encoder.tokens()`.

        With `lower_case_backup`, a token that the table lacks is tried in lower case too.
        """
        if not hasattr(encoder, "tokens"):
            raise ConfigError(f"Expected an encoder, as dataset.encoder is, not {quote(encoder)}.")
        known, tokens = self._rows, encoder.tokens()
        if lower_case_backup:
            tokens = [token if token in known else token.lower() for token in tokens]
        rows = np.array([known.get(token, -1) for token in tokens], np.intp)
        found = rows >= 0
        matrix = np.zeros((len(rows), self.dim), self.vectors.dtype)
        matrix[found] = self.vectors[rows[found]]
        return Aligned(matrix, found)

    def _layout(self) -> str:
        return (
            f"{self.dim} {self.vectors.dtype} {'without' if self.words is None else 'with'} words"
        )

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        if self.words is None:
            raise ConfigError(
                "This table has no words to look up. Read it with the option `words`, "
                "which names a file with one word a line."
            )
        # Backwards, so that the first of a repeated word wins.
        return dict(zip(reversed(self.words), reversed(range(len(self))), strict=True))
