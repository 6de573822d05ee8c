"""Hand independent pieces of work to this process, a pool of its own or the user's executor."""

import collections
import contextlib
import functools
import secrets
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, TypeVar

from registry_core.errors import Error, check_integer
from registry_core.io.compression import is_compressed
from registry_core.preparing.job_file import cannot_see, job_file
from registry_core.preparing.pool import available_cores, process_pool
from registry_core.rows.workplace import Workplace

T = TypeVar("T")

LEAST_BYTES_SHARED = 2**22  # Less text is encoded before a worker has started.
_MOST_FED = 8  # Workers that one reader can keep busy.
_WAITING = 3  # For each of them, the items that it has yet to do.
_MOST_HELD = 32  # And the items whose results have not been passed on.


class Workers(contextlib.ExitStack):
    """Processes start when they are first needed, and end with the `with` block."""

    def __init__(self, count: int | None, executor: futures.Executor | None) -> None:
        super().__init__()
        if count is not None:
            check_integer("workers", count, 1, 4096)
        # A daemon, such as a worker of a data loader, may not start processes.
        processes = sys.modules.get("multiprocessing")
        is_daemon = processes and processes.current_process().daemon
        self._count = 1 if is_daemon else count or available_cores()
        self._given = self._pool = executor
        self._pool_size = 0

    def share(
        self, folder: Path, components: Sequence[object], sizes: dict[Path, int]
    ) -> Workplace:
        """Name what workers must have too: a scratch folder, plugins and files of these sizes."""
        self._job_file = functools.partial(job_file, folder, components, sizes)
        return Workplace(folder, functools.partial(self.each, doing="Surveying"))

    @property
    def can_stream(self) -> bool:
        """Whether it has processes of its own, to which blocks are cheap to send."""
        return self._count > 1 and not self._given

    def hash_pieces(self, function: Callable[[Any], str], pieces: Sequence[Any]) -> list[str]:
        if self._given:
            # Dask takes equal calls for one and may reuse a result, though the files have changed.
            unique = functools.partial(_if_visible, function, secrets.token_hex(8))
            return list(_in_order(self._given, unique, pieces))
        # hashlib lets other threads run, and threads start faster than processes.
        with futures.ThreadPoolExecutor(self._count) as threads:
            return list(_in_order(threads, function, pieces))

    def each(
        self, function: Callable[[Any], T], items: Sequence[Any], doing: str
    ) -> Generator[T, None, None]:
        """The result for each item, in order, as it becomes ready."""
        size = min(self._count, len(items))
        with contextlib.ExitStack() as stack:
            results: Iterable[T] = map(function, items)
            if size > 1 or (items and self._given):
                pool = self._started(size)
                job = functools.partial(_call_on_item, function, items)
                file = stack.enter_context(self._job_file(job))
                results = _in_order(pool, file.run, range(len(items)))
            if len(items) > 1 and sys.stderr and sys.stderr.isatty():
                from tqdm import tqdm

                results = tqdm(results, doing, len(items), unit="part", leave=False)
            yield from results

    def each_sharing_largest(
        self, function: Callable[..., T], items: Sequence[Any], sizes: Sequence[float], doing: str
    ) -> Generator[T, None, None]:
        """As `each`, but an item that is most of the work is done by `function(item, stream)`.

        On one .gz file, two workers are then 1.4 times as fast as one.
        """
        if max(sizes, default=0) > max(LEAST_BYTES_SHARED, 0.6 * sum(sizes)):
            largest = sizes.index(max(sizes))
            yield from self.each(function, items[:largest], doing)
            yield function(items[largest], self.stream)
            items = items[largest + 1 :]
        yield from self.each(function, items, doing)

    def stream(self, function: Callable[[Any], T], items: Iterator[Any]) -> Iterator[T]:
        """As `each`, for items that this process makes.

        It counts as one of the workers, and takes an item whenever the others have enough waiting.
        """
        helpers = min(self._count - 1, _MOST_FED)
        pending: collections.deque[futures.Future[T]] = collections.deque()
        pool = self._started(helpers)
        with self._job_file(function) as file, _explaining_failures():
            for item in items:
                if sum(not future.done() for future in pending) < _WAITING * helpers:
                    pending.append(pool.submit(file.run, item))
                else:
                    pending.append(futures.Future())
                    pending[-1].set_result(function(item))
                while pending and (pending[0].done() or len(pending) > _MOST_HELD * helpers):
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def warm_up(self, sizes: Mapping[Path, int]) -> None:
        """If these files need processes, start them while this one learns. That takes 0.2 s."""
        shares = {file: size / LEAST_BYTES_SHARED for file, size in sizes.items()}
        # A compressed file is never cut into parts.
        parts = int(sum(min(n, 1) if is_compressed(file) else n for file, n in shares.items()))
        if self.can_stream and parts > 1:
            self._started(min(self._count, parts))

    def _started(self, size: int) -> futures.Executor:
        if not self._pool or (not self._given and size > self._pool_size):
            self.close()
            self._pool, self._pool_size = self.enter_context(process_pool(size)), size
        return self._pool


def _in_order(
    executor: futures.Executor, function: Callable[[Any], T], items: Iterable[Any]
) -> Iterator[T]:
    """The result for each item; or the first error, with the rest abandoned."""
    pending: list[futures.Future[T]] = []
    try:
        with _explaining_failures():
            pending += (executor.submit(function, item) for item in items)
            yield from (future.result() for future in pending)
    finally:
        # Our own pool is ended as a whole. Dask logs a traceback for a cancelled future that
        # then finishes, so its tasks are left to find the job file gone.
        if type(executor).__module__.startswith("concurrent.futures"):
            for future in pending:
                future.cancel()


@contextlib.contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        name = type(error).__name__
        is_dead = isinstance(error, futures.BrokenExecutor) or name == "KilledWorker"
        cause = "was killed, perhaps for lack of memory" if is_dead else "failed"
        raise Error(
            f"A worker {cause} ({name}: {error}). "
            "Finished shards are kept, so run the same command again."
        ) from error


def _call_on_item(function: Callable[[Any], T], items: Sequence[Any], number: int) -> T:
    return function(items[number])


def _if_visible(function: Callable[[Any], str], _run: str, piece: tuple[Path, int]) -> str:
    if not piece[0].is_file():
        raise cannot_see(piece[0])
    return function(piece)
