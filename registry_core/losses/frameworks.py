"""Bring arrays to the framework and the device that a model's own are on."""

from typing import Any

import numpy as np

from registry_core.errors import ConfigError
from registry_core.kinds.ids import on_host

Array = Any  # Of NumPy, PyTorch or JAX.


class Place:
    """Where `model` is; if that is all NumPy, where any of `others` is being traced."""

    def __init__(self, model: list[Array], others: list[Array]) -> None:
        import array_api_compat as compat

        def foreign(values: list[Array]) -> list[Array]:
            return [
                v for v in values if compat.is_array_api_obj(v) and not compat.is_numpy_array(v)
            ]

        # NumPy arrays follow the others, as they do in JAX's own functions.
        leaders = foreign(model) or [v for v in foreign(others) if on_host(v) is None]
        leaders = leaders or [np.empty(0)]
        try:
            self.xp = compat.array_namespace(*leaders)
        except TypeError:
            kinds = " and ".join(dict.fromkeys(type(each).__name__ for each in leaders))
            raise ConfigError(
                f"weights, biases and inputs must come from one framework, but there are {kinds}."
            ) from None
        # JAX moves new arrays to the model's by itself, and its `device` may be a sharding.
        self.device = None if compat.is_jax_namespace(self.xp) else compat.device(leaders[0])
        self.id_type = self.adopt(np.empty(0, np.int64)).dtype
        self.most_ids: int = self.xp.iinfo(self.id_type).max

    def adopt(self, value: Array) -> Array:
        """`value` in this framework. One that is there already keeps its gradient."""
        if isinstance(value, np.ndarray | list | tuple):
            return self.xp.asarray(np.asarray(value), device=self.device)
        return value

    def cast(self, value: Array, dtype: Any) -> Array:
        return self.xp.asarray(value, dtype=dtype, device=self.device)

    def look_up(self, table: Array, ids: Array) -> Array:
        if callable(table):
            return self.adopt(table(ids))
        return self.xp.take(self.adopt(table), ids, axis=0)
