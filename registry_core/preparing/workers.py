"""Hand independent pieces of work to this process, a pool of its own or the user's executor."""

import collections
import contextlib
import functools
import multiprocessing
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, Self, TypeVar

from registry_core.errors import Error, check_integer
from registry_core.preparing.job_file import Shared, cannot_see
from registry_core.preparing.pool import available_cores, process_pool

T = TypeVar("T")

_MOST_FED, _AHEAD = 8, 4  # Workers that one reader can keep busy, and blocks that wait for each.


class Workers(contextlib.ExitStack):
    """Processes start when they are first needed, and end with the `with` block."""

    def __init__(self, count: int | None, executor: futures.Executor | None) -> None:
        super().__init__()
        if count is not None:
            check_integer("workers", count, 1, 4096)
        # A daemon, such as a worker of a data loader, may not start processes.
        self._count = 1 if multiprocessing.current_process().daemon else count or available_cores()
        self._given, self._pool, self._pool_size = executor, executor, 0

    def share(self, folder: Path, components: Sequence[object], sizes: dict[Path, int]) -> Self:
        """Name what workers must have too: a scratch folder, plugins and files of these sizes."""
        self._shared = Shared(folder, components, sizes)
        return self

    @property
    def can_stream(self) -> bool:
        """Whether it has processes of its own, to which blocks are cheap to send."""
        return self._count > 1 and not self._given

    def hash_pieces(self, function: Callable[[Any], str], pieces: Sequence[Any]) -> list[str]:
        if self._given:
            return list(_in_order(self._given, functools.partial(_if_visible, function), pieces))
        # hashlib lets other threads run, and threads start faster than processes.
        with futures.ThreadPoolExecutor(self._count) as threads:
            return list(_in_order(threads, function, pieces))

    def map(self, function: Callable[[Any], T], items: Sequence[Any], doing: str) -> list[T]:
        return list(self.each(function, items, doing))

    def each(self, function: Callable[[Any], T], items: Sequence[Any], doing: str) -> Iterator[T]:
        """The result for each item, in order, as it becomes ready."""
        from tqdm import tqdm

        self._start(min(self._count, len(items)))
        with contextlib.ExitStack() as stack:
            results: Iterable[T] = map(function, items)
            if self._pool and len(items) > (0 if self._given else 1):
                job = functools.partial(_call_on_item, function, items)
                file = stack.enter_context(self._shared.job_file(job))
                results = _in_order(self._pool, file.run, range(len(items)))
            yield from tqdm(results, doing, len(items), unit="part", leave=False, disable=None)

    def stream(self, function: Callable[[Any], T], items: Iterator[Any]) -> Iterator[T]:
        """The same for items that this process makes. Only a few are held at a time."""
        self._start(min(self._count, _MOST_FED))
        assert self._pool
        with self._shared.job_file(function) as file:
            yield from _in_order(self._pool, file.run, items, ahead=_AHEAD * self._pool_size)

    def warm_up(self, most: int) -> None:
        """Have up to `most` processes start now, while this one has other work."""
        self._start(min(self._count, most))

    def _start(self, size: int) -> None:
        if not self._given and size > max(1, self._pool_size):
            self.close()
            self._pool, self._pool_size = self.enter_context(process_pool(size)), size


def _in_order(
    executor: futures.Executor,
    function: Callable[[Any], T],
    items: Iterable[Any],
    ahead: int | None = None,
) -> Iterator[T]:
    """The result for each item; or the first error, with the rest abandoned."""
    # Dask takes equal calls for one and may reuse a result, though the files have changed.
    run = secrets.token_hex(8)
    pending: collections.deque[futures.Future[T]] = collections.deque()
    try:
        for item in items:
            pending.append(executor.submit(_call, function, item, run))
            if ahead and len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except Error:
        raise
    except Exception as error:
        cause = "was killed, perhaps for lack of memory" if _died(error) else "failed"
        raise Error(
            f"A worker {cause} ({type(error).__name__}: {error}). "
            "Finished shards are kept, so run the same command again."
        ) from error
    finally:
        # Our own pool is ended as a whole. Dask logs a traceback for a cancelled future that
        # then finishes, so its tasks are left to find the job file gone.
        if type(executor) in (futures.ThreadPoolExecutor, futures.ProcessPoolExecutor):
            for future in pending:
                future.cancel()


def _died(error: Exception) -> bool:
    return isinstance(error, futures.BrokenExecutor) or type(error).__name__ == "KilledWorker"


def _call(function: Callable[[Any], T], item: Any, _run: str) -> T:
    return function(item)


def _call_on_item(function: Callable[[Any], T], items: Sequence[Any], number: int) -> T:
    return function(items[number])


def _if_visible(function: Callable[[Any], str], piece: tuple[Path, int]) -> str:
    if not piece[0].is_file():
        raise cannot_see(piece[0])
    return function(piece)
