"""The sampler `learned_unigram`."""

import base64
import contextlib
import threading
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.samplers._base import MOST_TABLE_IDS, BaseSampler, Floats, Ids
from registry_plugins.samplers.learned_unigram.urn import Urn

_MOST_TOTAL = 2**62


@attrs.frozen(eq=False)
class LearnedUnigram(BaseSampler):
    """Ids in proportion to how often they have been true ids so far.

    Each of the `size` counts starts at 1. A call to `sample` draws first and then counts its
    `true_ids`, unless it is given `update=False`, as for validation. Save `state_dict()` with a
    checkpoint. With `thread_safe`, each call is atomic; turning it off only drops the lock.
    """

    size: int
    thread_safe: bool = True
    _urn: Urn = attrs.field(init=False, repr=False)
    _lock: contextlib.AbstractContextManager[Any] = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        rc.check_integer("size", self.size, 1, MOST_TABLE_IDS)
        lock = threading.RLock() if self.thread_safe else contextlib.nullcontext()
        object.__setattr__(self, "_lock", lock)
        object.__setattr__(self, "_urn", Urn(np.ones(self.size, np.int64)))

    def draw(self, n: int, rng: np.random.Generator) -> Ids:
        with self._lock:
            return self._urn.draw(n, rng)

    def _expected_in(self, draws: float, ids: Ids) -> Floats:
        with self._lock:
            counts = self._urn.counts.take(ids, mode="wrap").astype(np.float64)
            return counts / (self._urn.total / draws)

    def update(self, ids: npt.NDArray[Any]) -> None:
        ids = self.check_ids(ids).ravel()
        with self._lock:
            self._urn.add(ids)

    def sample(self, k: int, **options: Any) -> rc.Sample:
        with self._lock:
            return super().sample(k, **options)

    def state_dict(self) -> dict[str, Any]:
        """`counts`, and the `recent` ids among them, which make a resumed run draw the same ids.

        JSON and `torch.load` refuse NumPy's arrays, so the first is a list and the second, which
        can be several times as long, a string.
        """
        with self._lock:
            recent = base64.b64encode(self._urn.recent.astype("<i4").tobytes()).decode()
            return {"counts": self._urn.counts.tolist(), "recent": recent}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        counts = np.asarray(state.get("counts", ()))
        if counts.shape != (self.size,) or counts.dtype.kind not in "iu":
            raise rc.ConfigError(
                f"The state must hold 'counts', {self.size:,} whole numbers, but has "
                f"{counts.size:,} of type {counts.dtype}. Was it saved by another sampler?"
            )
        recent = self.check_ids(_unpacked(state.get("recent", "")), "The state's 'recent'")
        older = counts.astype(np.int64) - np.bincount(recent, minlength=self.size)
        if older.min() < 1 or counts.sum(dtype=np.float64) > _MOST_TOTAL:
            raise rc.ConfigError(
                "The state's counts must each be at least 1, besides its recent ids, and add up "
                "to at most 2**62."
            )
        urn = Urn(older)
        urn.add(recent)
        with self._lock:
            object.__setattr__(self, "_urn", urn)

    def __reduce__(self) -> tuple[Any, ...]:
        # A lock cannot be pickled, and the urn's table is quicker built than sent.
        return _restored, (type(self), self.size, self.thread_safe, self.state_dict())


def _unpacked(recent: object) -> npt.NDArray[np.int32]:
    try:
        return np.frombuffer(base64.b64decode(str(recent), validate=True), "<i4")
    except ValueError:
        raise rc.ConfigError(
            "The state's 'recent' is damaged. Leave it out to resume from the counts alone."
        ) from None


def _restored(
    cls: type[LearnedUnigram], size: int, thread_safe: bool, state: dict[str, Any]
) -> LearnedUnigram:
    sampler = cls(size, thread_safe)
    sampler.load_state_dict(state)
    return sampler


@rc.hookimpl
def register_samplers() -> dict[str, type[rc.Sampler]]:
    return {"learned_unigram": LearnedUnigram}
