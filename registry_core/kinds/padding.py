"""Pad rows of ids to one width, and find the ids of the text in such rows again."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ragged
from registry_core.errors import DataError, check_integer, quote

_MOST_IDS = 2**30


def padded(rows: Ragged, width: int, pad: int, bos: int | None) -> npt.NDArray[np.int32]:
    """Each row after any `bos`, cut or filled with `pad` on the right."""
    check_integer("The number of texts times the width", len(rows) * width, 0, _MOST_IDS)
    matrix = body = np.full((len(rows), width), pad, np.int32)
    if bos is not None:
        matrix[:, :1] = bos
        body = matrix[:, 1:]
    kept = np.minimum(rows.lengths, body.shape[1])
    is_filled = np.arange(body.shape[1]) < kept[:, None]
    body[is_filled] = Ragged.gather(rows.values, rows.offsets[:-1], kept).values
    return matrix


def unpadded(
    rows: Iterable[Any], *, start: int | None, bos: int | None, eos: int | None, pad: int | None
) -> list[list[int]]:
    """Each row from after its `start` or `bos` up to its `eos`, or else up to its padding."""
    listed = [_as_list(row) for row in _as_list(rows)]
    if start == eos and any(ids and ids[0] != eos for ids in listed):
        start = None  # An EOS that opens only some of the rows ends an empty text.
    for ids in listed:
        if ids and ids[0] in (start, bos):
            del ids[0]
        if eos in ids:
            del ids[ids.index(eos) :]
        else:
            while ids and ids[-1] == pad:
                ids.pop()
    return listed


def _as_list(row: Any) -> list[Any]:
    """A new list."""
    ids = row.tolist() if hasattr(row, "tolist") else row
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise DataError(f"Expected rows of ids and got {quote(ids)}. Put a lone row in a list.")
    return list(ids)
