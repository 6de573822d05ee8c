"""Take ids from a list, a set or an array of any framework, as checked int64 in NumPy."""

import sys
from collections.abc import Set
from typing import Any

import numpy as np
import numpy.typing as npt

from registry_core.errors import ConfigError, quote

Ids = npt.NDArray[np.int64]
Floats = npt.NDArray[np.float64]

_UNSIGNED = np.dtype(np.uint64)


def on_host(value: Any) -> npt.NDArray[Any] | None:
    """`value` in NumPy, or None if it has no contents yet, as under `jax.jit`."""
    # `torch.compile` traces NumPy's arrays as well as its own.
    if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
        return None
    try:
        return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, RuntimeError):
        return None


def as_ids(value: Any, size: int, name: str) -> Ids:
    """`value`, in its own shape, or an error that names an id outside `range(size)`."""
    given = value if type(value) is np.ndarray else _read(value, name)
    if given.dtype.kind not in "iu" and given.size:
        raise ConfigError(f"{name} must hold whole numbers of up to 64 bits, not {given.dtype}.")
    ids = given.astype(np.int64, copy=False)
    if highest_bits(ids) >= size:
        stray = given.min() if given.min() < 0 else given.max()
        hint = " Leave out ignored positions first." if stray < 0 else ""
        raise ConfigError(f"{name} holds the id {stray}, which is outside 0 to {size - 1}.{hint}")
    return ids


def highest_bits(values: Ids) -> int:
    """The largest of `values` read as unsigned, so that negative numbers come out on top.

    One pass thus checks both ends of a range, and argmax starts up faster than max.
    """
    bits = values.view(_UNSIGNED)
    return bits.item(bits.argmax()) if bits.size else 0


def _read(value: Any, name: str) -> npt.NDArray[Any]:
    try:
        array = on_host(list(value) if isinstance(value, Set) else value)
    except ValueError:
        raise ConfigError(f"The rows of {name} differ in length: {quote(value)}.") from None
    if array is None:
        raise ConfigError(
            f"{name} cannot be read as ids: it is a {type(value).__name__} without values that "
            "NumPy can see. Make this call outside `jax.jit` and the like, and pass its result in."
        )
    return array
