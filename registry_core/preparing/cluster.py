"""Reach a Dask cluster by its scheduler's address."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any

from registry_core.errors import ConfigError, Error
from registry_core.extras import import_extra

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 60


@contextlib.contextmanager
def dask_executor(address: str, patience: float = _PATIENCE_SECONDS) -> Iterator[Executor]:
    """An executor whose tasks fail once the cluster has had no worker for `patience` seconds."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    over, deserted = threading.Event(), threading.Event()
    watch = threading.Thread(target=_watch, args=(client, patience, over, deserted), daemon=True)
    watch.start()
    try:
        yield client.get_executor(pure=False)
    except Error as error:
        if not deserted.is_set():
            raise
        raise Error(
            f"The cluster at {address} has had no workers for {patience:g} seconds. "
            "Start some and run the same command again; finished shards are kept."
        ) from error
    finally:
        over.set()
        _close(client)


def _close(client: Any) -> None:
    # After an error, results that are still on their way would each log a traceback.
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ["tornado.application", "distributed.client"]):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        client.close()


def _watch(client: Any, patience: float, over: threading.Event, deserted: threading.Event) -> None:
    """Dask waits for workers for ever. Closing the client cancels its tasks."""
    last_seen, told = time.monotonic(), False
    while not over.wait(min(1, patience)):
        with contextlib.suppress(Exception):  # A scheduler that is gone has no workers either.
            if client.nthreads():
                last_seen, told = time.monotonic(), False
                continue
        if not told:
            log.info("Waiting for the cluster to have workers")
            told = True
        if time.monotonic() - last_seen > patience:
            deserted.set()
            client.close()
            return
