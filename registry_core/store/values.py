"""Read one value of one split across its shards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Ints, offsets_of
from registry_core.rows.values import ValueType
from registry_core.store.npy import HEADER_BYTES, Fetch, MappedArray
from registry_core.store.shard_records import Shard

DTYPES: dict[ValueType, str] = {
    "int": "int64",
    "float": "float64",
    "str": "uint8",
    "label": "int32",
}


class ValueColumn:
    def __init__(self, fetch: Fetch, shards: Sequence[Shard], name: str, kind: ValueType) -> None:
        self._kind = kind
        self._first_rows = offsets_of([shard.examples for shard in shards])
        self._data, self._offsets = [], []
        for shard in shards:
            data, offsets = shard.values[name].data, shard.values[name].offsets
            length = data.size - HEADER_BYTES if offsets else shard.examples
            self._data.append(MappedArray(fetch, data, DTYPES[kind], length))
            if offsets:
                self._offsets.append(MappedArray(fetch, offsets, "int64", shard.examples + 1))

    def __call__(self, rows: Ints) -> npt.NDArray[Any] | list[str]:
        """The values of these rows: int64, float64, or a list of strings."""
        found = np.empty(len(rows), {"float": np.float64, "str": object}.get(self._kind, np.int64))
        shards = self._first_rows.searchsorted(rows, "right") - 1
        order = np.argsort(shards)
        for here in (
            np.split(order, np.flatnonzero(np.diff(shards[order])) + 1) if len(rows) else ()
        ):
            shard = shards[here[0]]
            places, data = rows[here] - self._first_rows[shard], self._data[shard].get()
            if self._kind == "str":
                offsets, text = self._offsets[shard].get(), data.data
                bounds = zip(offsets[places].tolist(), offsets[places + 1].tolist(), strict=True)
                found[here] = np.array(
                    [str(text[a:b], "utf-8", "replace") for a, b in bounds], object
                )
            else:
                found[here] = data[places]
        return found.tolist() if self._kind == "str" else found
