"""Serve batches as tensors through PyTorch's DataLoader."""

import collections
import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from registry_core.batching.collation import Batch
from registry_core.batching.dealer import Progress
from registry_core.batching.iterator import Batches
from registry_core.errors import ConfigError, check_integer, quote
from registry_core.extras import import_extra

if TYPE_CHECKING:
    import torch
    from torch.utils import data
else:
    torch = import_extra("torch", "torch")
    data = torch.utils.data

__all__ = ["Loader", "loader"]

_MAX_WORKERS = 1024
_OPTIONS = ("pin_memory", "prefetch_factor", "timeout", "worker_init_fn", "multiprocessing_context")

_Step = tuple[Batch, Progress]

# A running trainer that gets no hook for loaders adds a function here. Each loader calls it before
# it counts or serves its batches.
watchers: list[Callable[["Loader"], None]] = []


class _Steps(data.IterableDataset[_Step]):
    """`serve` is set only while a Loader starts a pass."""

    serve: Callable[..., Iterator[_Step]] | None = None

    def __iter__(self) -> Iterator[_Step]:
        if self.serve is None:
            raise ConfigError(
                "This loader cannot be rebuilt around its dataset, as skip_first_batches does. "
                "Loop over the loader itself: a loaded state has already put it in the right place."
            )
        # The loader asks its workers in turn, so each taking every n-th step keeps the order.
        worker = data.get_worker_info()
        return self.serve(worker.id, worker.num_workers) if worker else self.serve()


def _as_tensors(step: _Step) -> _Step:
    return as_tensors(step[0]), step[1]


def _unchanged(step: _Step) -> _Step:
    return step


class Loader(data.DataLoader[Any]):
    """A DataLoader whose state counts the batches consumed, not those prefetched.

    A pass serves the `epochs` of the batches, and each `iter` starts the next pass.
    """

    use_stateful_dataloader = True
    """Tells Accelerate to include the loader in `save_state` and `load_state`."""
    end_of_dataloader = False
    """Tells Accelerate to take the optimiser step of the last, partial accumulation."""
    remainder = 0
    """Tells Accelerate that no example is repeated, so `gather_for_metrics` drops none."""

    def __init__(self, batches: Batches, **options: Any) -> None:
        self.batches = batches
        """The `rc.Batches` that it serves, at the position of the last batch consumed."""
        # A trainer that fetches ahead sets `_commits_late`, and calls `_commit` as it uses batches.
        self._commits_late = False
        self._uncommitted: collections.deque[Progress] = collections.deque()
        self._left_at: Progress | None = None  # Unless the last loop ran to its end.
        self._owes_stop = False  # The next loop only reports that the last pass has ended.
        self._steps = _Steps()
        self._accelerate: Any = None
        # Lightning passes all of these back when it copies a loader.
        options |= {
            "dataset": self._steps,
            "batch_size": None,
            # Only pinning needs tensors early. Arrays reach this process through a plain pipe,
            # where a worker that is stopped while it shares a tensor's memory can abort.
            "collate_fn": _as_tensors if options.get("pin_memory") else _unchanged,
            # With a generator of its own, starting a pass leaves the model's random state alone.
            "generator": torch.Generator(),
        }
        super().__init__(**options)

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        # This is a generator, so an iterator that is never used changes nothing.
        self._report()
        if self._owes_stop:
            self._owes_stop = False
            return
        if self._left_at == self._served_to():
            self._end_pass()
        start, end_epoch = self._served_to(), self.batches.epochs
        if end_epoch and self.batches.total_steps:
            end_epoch *= start.position.epoch // end_epoch + 1
        with self._under_accelerate() as device:
            for batch, after in self._start_workers(start, end_epoch):
                self._left_at = after
                self._uncommitted.append(after)
                if not self._commits_late:
                    self._commit(1)
                # Groups of `accumulate` steps end with each epoch, so Accelerate's must too.
                epoch = after.position.epoch
                self.end_of_dataloader = epoch == end_epoch or (
                    self.batches.accumulate > 1 and after == self.batches.start_of(epoch)
                )
                yield as_tensors(batch, device)
        self._left_at = None

    def __len__(self) -> int:
        """The steps of one pass."""
        self._report()
        return self.batches.total_steps or len(self.batches)  # The latter says why there is none.

    def __getitem__(self, index: object) -> Any:
        return self.batches[index]  # It raises the error that says what to use instead.

    def __bool__(self) -> bool:
        return True

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch consumed, to save with a checkpoint."""
        return self.batches.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state` at the next `iter`."""
        self.batches.load_state_dict(state)
        self._left_at = None
        self._uncommitted.clear()

    def _commit(self, count: int) -> None:
        """Count the oldest of the batches that were fetched ahead as consumed."""
        for _ in range(min(count, len(self._uncommitted))):
            self.batches.progress = self._uncommitted.popleft()

    def _served_to(self) -> Progress:
        return self._uncommitted[-1] if self._uncommitted else self.batches.progress

    def _place_in_pass(self) -> tuple[int, int]:
        """The passes that are done, and the steps left in the next."""
        epochs = self.batches.epochs or 1
        passes = self.batches.progress.position.epoch // epochs
        return passes, self.batches.steps_until((passes + 1) * epochs)

    def _end_pass(self) -> None:
        """Drop the batches fetched ahead, and the rest of a pass that has begun and has an end."""
        self._uncommitted.clear()
        if self.batches.total_steps and (epochs := self.batches.epochs):
            first = self._place_in_pass()[0] * epochs
            if self.batches.progress != self.batches.start_of(first):
                self.batches.progress = self.batches.start_of(first + epochs)

    def _report(self) -> None:
        for watcher in watchers:
            watcher(self)

    def _start_workers(self, start: Progress, end_epoch: int | None) -> Iterator[_Step]:
        self._steps.serve = functools.partial(self.batches.server(), start, end_epoch)
        try:
            return super().__iter__()
        finally:
            self._steps.serve = None

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`accelerator.prepare` asks this, and leaves a loader that says yes as it is.

        It would otherwise divide the batches among the ranks again. Should it stop asking, it
        rebuilds the loader around `_Steps`, which is an error.
        """
        state = sys.modules.get("accelerate.state")
        if state and state.is_initialized():
            self._accelerate = shared = state.AcceleratorState()
            mesh = getattr(shared, "ds_device_mesh", getattr(shared, "device_mesh", None))
            sizes = dict(zip(mesh.mesh_dim_names, mesh.shape, strict=True)) if mesh else {}
            alike = sizes.get("tp", 1) * sizes.get("cp", 1)  # These ranks get the same rows.
            if shared.num_processes > 1:
                self.batches.default_ranks(
                    shared.process_index // alike, shared.num_processes // alike
                )
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        """`prepare` sets it to True afterwards."""

    @contextlib.contextmanager
    def _under_accelerate(self) -> Iterator[Any]:
        """If prepared, be the loader whose end Accelerate watches, and give its device."""
        self.end_of_dataloader = False
        if self._accelerate is None:
            yield None
            return
        state = sys.modules["accelerate.state"].GradientState()
        state._add_dataloader(self)  # It has no public way.
        try:
            yield self._accelerate.device
        finally:
            if state.initialized:  # A loop that was left may be closed only after a reset.
                state._remove_dataloader(self)


def as_tensors(batch: Mapping[str, Any], device: Any = None) -> Batch:
    """Lists of strings stay as they are. Pinned tensors are copied in the background."""
    tensors = {k: torch.as_tensor(v) for k, v in batch.items() if not isinstance(v, list)}
    if device is not None:
        tensors = {k: v.to(device, non_blocking=v.is_pinned()) for k, v in tensors.items()}
    return {**batch, **tensors}


def loader(batches: Batches, num_workers: int = 0, **options: Any) -> Loader:
    """A DataLoader over `split.batches(...)` or another layout, from its current position.

    `options`, such as `pin_memory` and `prefetch_factor`, go to the DataLoader.
    """
    if not isinstance(batches, Batches):
        raise ConfigError(f"Expected split.batches(...) or another layout, not {quote(batches)}.")
    check_integer("num_workers", num_workers, 0, _MAX_WORKERS)
    if refused := [name for name in options if name not in _OPTIONS]:
        raise ConfigError(
            f"{refused[0]} cannot be set, since the batches decide the order and the state. "
            f"The loader takes num_workers, {', '.join(_OPTIONS)}."
        )
    return Loader(batches, num_workers=num_workers, **options)
