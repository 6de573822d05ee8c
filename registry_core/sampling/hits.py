"""List the candidates that happen to be true ids, for a loss of the user's own."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ragged
from registry_core.errors import ConfigError
from registry_core.sampling.frameworks import Array
from registry_core.sampling.ids import Ids, as_ids
from registry_core.sampling.sample import Sample

_LOW_BITS = 2**16 - 1


class Hits(NamedTuple):
    """The candidate at `positions[i]` is a true id of the example `rows[i]`."""

    rows: Ids
    """The example of each hit."""
    positions: Ids
    """The position of each hit among the candidates."""
    weights: npt.NDArray[np.float32]
    """The lowest float32 for each hit. Added to a logit, it removes the hit."""


def accidental_hits(true_ids: Array, candidates: Array | Sample) -> Hits:
    """Where `candidates` [k] repeat `true_ids` [B] or [B, T]: by row, true id, then position."""
    true = as_ids(true_ids, 2**63, "true_ids")
    ids = as_ids(
        candidates.ids if isinstance(candidates, Sample) else candidates, 2**63, "candidates"
    )
    if true.ndim not in (1, 2) or ids.ndim != 1:
        raise ConfigError(
            f"true_ids must be [B] or [B, T] and candidates [k], not {true.shape} and {ids.shape}."
        )
    # Only the candidates whose low bits are those of a true id need be sorted.
    is_near = np.zeros(_LOW_BITS + 1, np.bool_)
    is_near[true & _LOW_BITS] = True
    near = np.flatnonzero(is_near.take(ids & _LOW_BITS))
    order = near[np.argsort(ids[near], kind="stable")]
    starts = ids[order].searchsorted(true.ravel(), "left")
    copies = ids[order].searchsorted(true.ravel(), "right") - starts
    rows = np.repeat(np.indices(true.shape)[0].ravel(), copies)
    positions = Ragged.gather(order, starts, copies).values.astype(np.int64)
    return Hits(rows, positions, np.full(len(rows), np.finfo(np.float32).min))
