"""Split a block of well-formed CSV with NumPy, at about four times the speed of `csv`.

It takes only rows that can be read in one way, and leaves anything else to `csv`.
"""

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, Texts, offsets_of

_QUOTE, _LINE_END = ord('"'), ord("\n")
Places = npt.NDArray[np.intp]


def split_regular(
    data: bytes, delimiter: str, width: int, places: list[int]
) -> tuple[list[Texts], int] | None:
    """The columns at `places` of the whole rows in `data`, and how many bytes those rows take."""
    array = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero((array == _QUOTE) | (array == ord(delimiter)) | (array == _LINE_END))
    is_quote = array[marks] == _QUOTE
    # A mark ends a cell if an even number of quotes comes before it.
    ends = marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    rows = np.flatnonzero(array[ends] == _LINE_END)
    if not len(rows) or b"\r" in data or (np.diff(rows, prepend=-1) != width).any():
        return None
    ends = ends[: rows[-1] + 1]
    quotes = marks[is_quote & (marks < ends[-1])]
    # Before the first byte comes the last, which is a line end.
    before, after = array[quotes[::2] - 1], array[quotes[1::2] + 1]
    beside = np.concatenate([before, after])
    if not ((beside == _QUOTE) | (beside == ord(delimiter)) | (beside == _LINE_END)).all():
        return None
    doubled = quotes[1::2][after == _QUOTE]
    starts = np.concatenate([[0], ends[:-1] + 1])
    cells = [_cells(array, starts[n::width], ends[n::width], doubled) for n in places]
    return cells, int(ends[-1]) + 1


def _cells(array: npt.NDArray[np.uint8], starts: Places, ends: Places, doubled: Places) -> Texts:
    is_quoted = array[starts] == _QUOTE
    return cut_out(array, starts + is_quoted, ends - is_quoted, doubled)


def cut_out(
    array: npt.NDArray[np.uint8], starts: Ints, ends: Ints, dropped: Ints | None = None
) -> Texts:
    """The bytes between each start and end, which must rise, less those at the places `dropped`."""
    bounds = np.stack([starts, ends], axis=1).ravel()
    kept = np.repeat(np.arange(len(bounds)) % 2 == 1, np.diff(bounds, prepend=0))
    lengths = ends - starts
    if dropped is not None and len(dropped):
        kept[dropped[dropped < len(kept)]] = False
        lengths -= dropped.searchsorted(ends) - dropped.searchsorted(starts)
    return Texts(array[: len(kept)][kept].tobytes(), offsets_of(lengths))
