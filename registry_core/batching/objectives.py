"""Hand a batch's rows to an objective, and take back its arrays."""

from collections.abc import Sequence

import numpy as np

from registry_core.batching.collation import Batch, one_segment, shifted
from registry_core.batching.examples import Examples
from registry_core.batching.stretches import Stretches
from registry_core.errors import ConfigError
from registry_core.kinds.objective import Noise, Objective


def bound(
    objective: Objective, sources: Sequence[Examples | Stretches], limit: int | None
) -> Objective:
    if any(source.table.tracks for source in sources):
        raise ConfigError("objective does not apply to data whose tracks say what is predicted.")
    table, longest = sources[0].table, max(source.longest for source in sources)
    return objective.bind(table.encoder(list(table.columns)[-1]), min(longest, limit or longest))


def applied(
    objective: Objective, batch: Batch, field: str, noise: Noise, start: int | None
) -> Batch:
    """`batch` with the objective's arrays in place of the field's. A `start` token shifts them."""
    ids, mask, lengths = (batch.pop(field + ending) for ending in ("", "_mask", "_lengths"))
    endings = [end for end in ("_segments", "_positions", "_types") if field + end in batch]
    others = {f"text{end}": batch.pop(field + end) for end in endings}
    arrays = objective.apply(ids, mask, lengths, noise)
    if "text" in arrays:  # The rows have kept their shape, so what describes them still holds.
        segments, positions = one_segment(np.arange(ids.shape[1]) < lengths[:, None])
        arrays = {"text_segments": segments, "text_positions": positions} | others | arrays
    if start is not None:
        *_, last = (key for key in arrays if f"{key}_mask" in arrays)
        if f"{last}_input" in arrays:
            raise ConfigError("shift does not apply, since the objective makes its own inputs.")
        is_filler = arrays.get(f"{last}_segments", arrays[f"{last}_mask"]) == 0
        arrays[f"{last}_input"] = np.where(is_filler, arrays[last], shifted(arrays[last], start))
    return arrays | batch
