"""A process pool whose workers never outlive their parent and need no `__main__` guard."""

import contextlib
import gc
import importlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor

_MOST_ON_WINDOWS = 60  # It can wait for only 63 handles at once, and the pool has some of its own.


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def process_pool(size: int) -> Iterator[Executor]:
    import loky

    size = min(size, _MOST_ON_WINDOWS) if sys.platform == "win32" else size
    before = set(threading.enumerate())
    pool = loky.ProcessPoolExecutor(size, initializer=_start_worker, initargs=(os.getpid(),))
    try:
        with _interrupts_held():
            pool.submit(int)  # The first task starts the processes.
        yield pool
    finally:
        # Nothing is lost by killing: shards are on disk before their results come back.
        pool.shutdown(kill_workers=True)
        # This thread frees the pool's locks. If the program ended first, loky would warn of a leak.
        for thread in set(threading.enumerate()) - before:
            if thread.name == "QueueFeederThread":
                thread.join(0.2)


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """A child inherits this, so Ctrl-C cannot make it print a traceback while it starts."""
    with contextlib.ExitStack() as stack:
        if mask := getattr(signal, "pthread_sigmask", None):
            before = mask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(mask, signal.SIG_SETMASK, before)
        yield


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent(parent)
    importlib.import_module("registry_core.preparing.shards")  # While the parent is still busy.
    gc.freeze()  # Without psutil, loky collects garbage every second. Spare it the modules.


def end_with_parent(parent: int) -> None:
    """Have this process terminated once the process `parent` has ended, even by a kill."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
