"""Compute in the framework, and on the device, that a model's own arrays are in."""

import math
from typing import Any

import numpy as np

from registry_core.errors import ConfigError
from registry_core.sampling.ids import on_host

Array = Any  # Of NumPy, PyTorch or JAX.


class Framework:
    """The operations of the losses, in the array API `xp`."""

    def __init__(self, xp: Any, device: Any, id_type: Any) -> None:
        self.xp, self.device, self.id_type = xp, device, id_type

    def array(self, value: Array, dtype: Any = None) -> Array:
        """`value` in this framework. One that is there already keeps its gradient."""
        return self.xp.asarray(value, dtype=dtype, device=self.device)

    def take(self, table: Array, ids: Array) -> Array:
        return self.xp.take(table, ids, axis=0)

    def split(self, value: Array, place: int) -> Any:
        return value[:place], value[place:]

    def linear(self, inputs: Array, rows: Array, offsets: Array) -> Array:
        """`inputs @ rows.T + offsets`, in the type of `offsets`."""
        return self.array(inputs @ rows.T, offsets.dtype) + offsets

    def without(self, logits: Array, hits: Array) -> Array:
        """`logits`, which may be overwritten, with minus infinity for the `hits`."""
        return self.xp.where(hits, -math.inf, logits)

    def log_softmax(self, logits: Array) -> Array:
        shifted = logits - logits.max(axis=1, keepdims=True)
        return shifted - self.xp.log(self.xp.exp(shifted).sum(axis=1, keepdims=True))

    def softplus(self, logits: Array) -> Array:
        # Written with max and abs, it would get a wrong gradient at a logit of exactly 0.
        return self.xp.logaddexp(logits, self.xp.zeros_like(logits[:, :1]))


class Torch(Framework):
    """The same with PyTorch's fused operations. The array API's take up to 1.7 times as long."""

    def array(self, value: Array, dtype: Any = None) -> Array:
        return self.xp.as_tensor(value, dtype=dtype, device=self.device)

    def take(self, table: Array, ids: Array) -> Array:
        return table.index_select(0, ids)

    def split(self, value: Array, place: int) -> Any:
        return value.split_with_sizes((place, value.shape[0] - place))

    def linear(self, inputs: Array, rows: Array, offsets: Array) -> Array:
        kind = inputs.device.type
        is_autocast = self.xp.amp.is_autocast_available(kind) and self.xp.is_autocast_enabled(kind)
        if is_autocast or inputs.dtype != offsets.dtype:  # The offsets would lose their precision.
            return super().linear(inputs, rows, offsets)
        return self.xp.nn.functional.linear(inputs, rows, offsets)

    def without(self, logits: Array, hits: Array) -> Array:
        return logits.masked_fill_(hits, -math.inf)

    def log_softmax(self, logits: Array) -> Array:
        return logits.log_softmax(1)

    def softplus(self, logits: Array) -> Array:
        # Above the threshold it gives the logit itself, which from 40 is exact in float64.
        return self.xp.nn.functional.softplus(logits, threshold=40)


def framework_of(model: list[Array], others: list[Array]) -> Framework:
    """That of `model`; if that is all NumPy, of any of `others` that is being traced."""
    import array_api_compat as compat

    # NumPy arrays follow the others, as they do in JAX's own functions.
    leaders = not_numpy(model) or [each for each in not_numpy(others) if on_host(each) is None]
    leaders = leaders or [np.empty(0)]
    try:
        xp = compat.array_namespace(*leaders)
    except TypeError:
        kinds = " and ".join(dict.fromkeys(type(each).__name__ for each in leaders))
        raise ConfigError(
            f"weights, biases and inputs must come from one framework, but there are {kinds}."
        ) from None
    if compat.is_torch_namespace(xp):
        return Torch(xp, leaders[0].device, xp.int64)
    # JAX moves new arrays to the model's by itself, and its `device` may be a sharding.
    device = None if compat.is_jax_namespace(xp) else compat.device(leaders[0])
    return Framework(xp, device, xp.asarray(np.empty(0, np.int64)).dtype)


def not_numpy(values: list[Array]) -> list[Array]:
    from array_api_compat import is_array_api_obj, is_numpy_array

    arrays = [value for value in values if value is not None and not callable(value)]
    return [value for value in arrays if not is_numpy_array(value) and is_array_api_obj(value)]
