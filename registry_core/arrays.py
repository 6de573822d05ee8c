"""Hold rows of different lengths in one flat array: `Ragged` for ids, `Texts` for strings.

There is one more offset than there are rows: each row runs from its own offset to the next. The
rows tile the whole array in order, and some may be empty.
"""

from __future__ import annotations

import array
import functools
import io
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, overload

import attrs
import numpy as np
import numpy.typing as npt

from registry_core.errors import DataError, quote

Ints = npt.NDArray[np.integer[Any]]
Offsets = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]

_SURROGATE_START = b"\xed"


def offsets_of(lengths: npt.ArrayLike) -> Offsets:
    """The offsets of rows that have these lengths."""
    lengths = np.asarray(lengths)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def cut_rows(offsets: Ints, size: int) -> Iterator[tuple[int, int]]:
    """The first row and the end of each run of rows that holds `size` values, or one long row."""
    first = 0
    while first < len(offsets) - 1:
        stop = max(first + 1, int(np.searchsorted(offsets, offsets[first] + size, "right")) - 1)
        yield first, stop
        first = stop


def runs(values: npt.NDArray[Any], width: int) -> npt.NDArray[np.void]:
    """A view whose element `i` is the `width` values from place `i`. Indexing copies whole runs."""
    size = values.itemsize
    return np.ndarray(max(0, len(values) - width + 1), f"V{width * size}", values, 0, (size,))


def sorted_with_order(numbers: Ints) -> tuple[Ints, Ints]:
    """The numbers' stable argsort, and the numbers in that order."""
    numbers = np.asarray(numbers, np.int64)
    bits = len(numbers).bit_length()
    if numbers.max(initial=0) >= 2 ** (63 - bits):
        return np.argsort(numbers, kind="stable"), np.sort(numbers)
    # With each number's place in its low bits, a plain sort is three times as quick as argsort.
    keys = numbers << bits | np.arange(len(numbers))
    keys.sort()
    return keys & (2**bits - 1), keys >> bits


def keep_freed_memory() -> None:
    """Have glibc reuse freed arrays, which saves up to a third of a loop over blocks or batches.

    It returns freed memory to the system until it has seen a larger block freed, of up to 32 MiB.
    This block is never touched, so it takes no memory itself.
    """
    np.empty(30 * 2**20, np.uint8)


def _offsets_of_rows(rows: Sequence[Sized]) -> Offsets:
    return offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))


def _as_offsets(offsets: npt.ArrayLike) -> Offsets:
    return np.asarray(offsets, np.int64)


def _as_ids(values: npt.ArrayLike) -> Ints:
    ids = np.asarray(values)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise DataError(f"Ids must be a flat list of integers, not {ids.dtype} {ids.shape}.")
    return ids if ids.dtype.kind in "iu" else ids.astype(np.int64)


def _check_offsets(offsets: Offsets, size: int) -> None:
    ends_fit = offsets.ndim == 1 and len(offsets) and offsets[0] == 0 and offsets[-1] == size
    if not ends_fit or (offsets[1:] < offsets[:-1]).any():
        raise DataError(f"Offsets must rise from 0 to the number of values, {size}.")


def _row_bounds(offsets: Offsets, index: int) -> tuple[int, int]:
    row = range(len(offsets) - 1)[operator.index(index)]
    return int(offsets[row]), int(offsets[row + 1])


@attrs.frozen(eq=False)
class Ragged:
    """Rows of integer ids that differ in length, held in one flat array."""

    values: Ints = attrs.field(converter=_as_ids)
    """The ids of all the rows, end to end."""
    offsets: Offsets = attrs.field(converter=_as_offsets)
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    def __attrs_post_init__(self) -> None:
        _check_offsets(self.offsets, len(self.values))

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[int]]) -> Ragged:
        """The same rows, from lists of ids."""
        rows = list(rows)
        values: list[int] = []
        for row in rows:
            values.extend(row)
        try:
            # Unlike NumPy's conversion to int64, it refuses floats.
            flat = np.frombuffer(array.array("q", values), np.int64)
        except (TypeError, OverflowError) as error:
            raise DataError(f"Ids must be a flat list of integers: {error}.") from error
        return cls(flat, _offsets_of_rows(rows))

    @classmethod
    def concatenate(cls, pieces: Iterable[Ragged]) -> Ragged:
        """The rows of all `pieces`, in order."""
        pieces = list(pieces) or [cls.from_rows([])]
        if len(pieces) == 1:
            return pieces[0]
        lengths = np.concatenate([piece.lengths for piece in pieces])
        return cls(np.concatenate([piece.values for piece in pieces]), offsets_of(lengths))

    @classmethod
    def gather(cls, values: Ints, starts: Ints, lengths: Ints) -> Ragged:
        """Rows copied out of `values`, each from its start and of its length."""
        offsets = offsets_of(lengths)
        places = np.repeat(starts - offsets[:-1], lengths)
        places += np.arange(len(places))
        return cls(values.take(places), offsets)

    @property
    def lengths(self) -> Offsets:
        """How many ids each row has."""
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Ints:
        start, stop = _row_bounds(self.offsets, index)
        return self.values[start:stop]

    def __iter__(self) -> Iterator[Ints]:
        return (self.values[a:b] for a, b in itertools.pairwise(self.offsets.tolist()))

    def tolist(self) -> list[list[int]]:
        """The rows as lists of ints."""
        values = self.values.tolist()
        return [values[a:b] for a, b in itertools.pairwise(self.offsets.tolist())]

    def take(self, rows: Ints) -> Ragged:
        """The rows with these numbers, in this order."""
        starts = self.offsets[:-1][rows]
        return Ragged.gather(self.values, starts, self.offsets[1:][rows] - starts)

    def rows_where(self, mask: Flags) -> Ints:
        """The numbers of the rows that hold a value for which `mask` is true."""
        return np.flatnonzero(np.diff(np.flatnonzero(mask).searchsorted(self.offsets)))

    def replacing(self, rows: Ints, others: Ragged) -> Ragged:
        """These rows, with those of `others` in the places `rows`, which must rise."""
        lengths, ends = self.lengths, self.offsets[rows + 1].tolist()
        lengths[rows] = others.lengths
        bounds = zip([0, *ends], [*self.offsets[rows].tolist(), None], strict=True)
        kept = [self.values[start:stop] for start, stop in bounds]
        parts = itertools.chain.from_iterable(zip(kept, others, strict=False))
        return Ragged(np.concatenate([*parts, kept[-1]]), offsets_of(lengths))

    def ending_in(self, marker: int) -> Ragged:
        """Every row, empty ones included, with `marker` after it."""
        # Several insertions at one place all take effect, which is what empty rows need.
        values = np.insert(self.values, self.offsets[1:], marker)
        return Ragged(values, self.offsets + np.arange(len(self.offsets)))


@attrs.frozen(eq=False, repr=False)
class Texts(Sequence[str]):
    """A sequence of strings, held in one UTF-8 buffer.

    A reader can pass it to an encoder without making a Python string for each row.
    """

    buffer: bytes
    """The UTF-8 of all the rows, end to end."""
    offsets: Offsets = attrs.field(converter=_as_offsets)
    """Row `i` is `buffer[offsets[i]:offsets[i + 1]]`."""

    def __attrs_post_init__(self) -> None:
        _check_offsets(self.offsets, len(self.buffer))

    @classmethod
    def of(cls, texts: Iterable[str]) -> Texts:
        """`texts` as `Texts`; itself if it already is."""
        if isinstance(texts, Texts):
            return texts
        if isinstance(texts, str):
            raise DataError("Expected a list of strings and got one string. Put it in a list.")
        try:
            rows = [str.encode(text, "utf-8", "surrogatepass") for text in texts]
        except TypeError as error:
            raise DataError(f"Expected a list of strings ({error}).") from error
        return cls(b"".join(rows), _offsets_of_rows(rows))

    @classmethod
    def concatenate(cls, pieces: Sequence[Texts]) -> Texts:
        """The rows of all `pieces`, in order."""
        if len(pieces) == 1:
            return pieces[0]
        lengths = np.concatenate([piece.lengths for piece in pieces] or [np.empty(0, np.int64)])
        return Texts(b"".join([piece.buffer for piece in pieces]), offsets_of(lengths))

    @property
    def array(self) -> npt.NDArray[np.uint8]:
        """The buffer as a read-only array of bytes."""
        return np.frombuffer(self.buffer, np.uint8)

    @property
    def lengths(self) -> Offsets:
        """Each row's length in bytes."""
        return self.offsets[1:] - self.offsets[:-1]

    @functools.cached_property
    def non_ascii(self) -> tuple[Ints, npt.NDArray[np.str_], Ints]:
        """Where the bytes outside ASCII are, their characters, and which each byte belongs to."""
        places = np.flatnonzero(self.array >= 0x80)
        # Taken together, these bytes are the UTF-8 of those characters alone.
        wide = self.array[places]
        codes = wide.tobytes().decode("utf-8", "surrogatepass").encode("utf-32-le", "surrogatepass")
        return places, np.frombuffer(codes, "<U1"), np.cumsum(wide >= 0xC0) - 1

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Texts: ...
    def __getitem__(self, index: int | slice) -> str | Texts:
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        start, stop = _row_bounds(self.offsets, index)
        return self.buffer[start:stop].decode("utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[str]:
        return iter([row.decode("utf-8", "surrogatepass") for row in self.as_bytes()])

    def as_bytes(self) -> Iterator[bytes]:
        """Each row's UTF-8, as bytes."""
        return map(io.BytesIO(self.buffer).read, self.lengths.tolist())

    def __repr__(self) -> str:
        return f"<Texts: {len(self)} rows, {len(self.buffer)} bytes>"

    def refuse_surrogates(self, name_row: Callable[[int], str] = lambda row: "The text") -> Texts:
        """Itself, or an error if a row has no UTF-8 form. `name_row` says where that row is."""
        if _SURROGATE_START in self.buffer:
            try:
                self.buffer.decode()
            except UnicodeDecodeError as error:
                row = int(self.offsets.searchsorted(error.start, "right")) - 1
                raise DataError(
                    f"{name_row(row)} holds half a surrogate pair, which is not a character: "
                    f"{quote(self[row])}. Remove it from the text."
                ) from error
        return self

    def take(self, rows: Ints) -> Texts:
        """The rows with these numbers, in this order."""
        starts, ends = self.offsets[:-1][rows], self.offsets[1:][rows]
        if not len(starts):
            return Texts(b"", [0])
        # Neighbouring rows are copied as one run. To drop 2% of 26 MB takes 5 ms, and not 46.
        is_break = np.ones(len(starts) + 1, np.bool_)
        np.not_equal(starts[1:], ends[:-1], out=is_break[1:-1])
        firsts, lasts = starts[is_break[:-1]].tolist(), ends[is_break[1:]].tolist()
        runs = [self.buffer[a:b] for a, b in zip(firsts, lasts, strict=True)]
        return Texts(b"".join(runs), offsets_of(ends - starts))

    def blocks(self, size: int) -> Iterator[Texts]:
        """The rows in order, in blocks of at most `size` bytes or of one longer row."""
        for first, stop in cut_rows(self.offsets, size):
            offsets = self.offsets[first : stop + 1]
            if stop - first == len(self):
                yield self
            else:
                yield Texts(self.buffer[offsets[0] : offsets[-1]], offsets - offsets[0])
