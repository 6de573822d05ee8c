"""Give each run of a sweep a new process, here or on a cluster's workers.

A run then cannot crash the sweep, or leave seeds and memory behind for the next one.
"""

import collections
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Generator, Sequence
from concurrent.futures import Executor, as_completed
from pathlib import Path
from typing import NamedTuple, Self

from registry_core.errors import Error
from registry_core.experiment.config import Config
from registry_core.experiment.experiment import Experiment
from registry_core.experiment.files import with_changes
from registry_core.experiment.resolved_file import Tables
from registry_core.experiment.results import FINISHED, record_failure, status_of
from registry_core.io.cache import cache_folder, locked
from registry_core.io.outputs import OUTPUT
from registry_core.preparing.job_file import cannot_see
from registry_core.preparing.pool import available_cores
from registry_core.registry.discovery import registered_modules
from registry_core.registry.registration import register

INTERRUPTED = 130
_GRACE_SECONDS = 5


class Job(NamedTuple):
    """All that another process needs to do one run."""

    tables: Tables  # Not the resolved ones, which hold no credentials.
    base: Path
    out: Path
    plugins: list[str]
    folder: Path
    import_path: list[str]
    environment: dict[str, str]

    @classmethod
    def of(cls, tables: Tables, base: Path, out: Path) -> Self:
        files = (getattr(module, "__file__", None) for module in registered_modules())
        passed_on = ("REGISTRY_CORE_OFFLINE", "REGISTRY_CORE_DISABLE")
        environment = {name: os.environ[name] for name in passed_on if name in os.environ}
        environment["REGISTRY_CORE_CACHE"] = str(cache_folder())
        return cls(tables, base, out, list(filter(None, files)), Path.cwd(), sys.path, environment)


def run_here(jobs: Sequence[Job], at_once: int) -> Generator[tuple[Job, int], None, None]:
    """Each job as it ends, with its exit code."""
    waiting = collections.deque(jobs)
    running: dict[subprocess.Popen[bytes], Job] = {}
    # Left alone, every run would start a thread for each core.
    threads = max(1, available_cores() // min(at_once, len(jobs) or 1))
    defaults = {"OMP_NUM_THREADS": str(threads)} if at_once > 1 else {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                job = waiting.popleft()
                running[_start(job, defaults, logged=at_once > 1)] = job
            time.sleep(0.02)
            for process in [each for each in running if each.poll() is not None]:
                yield running.pop(process), _finish(process, 0)
    finally:
        # Ctrl-C has reached the runs too, and they may be saving a checkpoint.
        deadline = time.monotonic() + _GRACE_SECONDS
        for process in running:
            _finish(process, max(0, deadline - time.monotonic()))


def run_on(executor: Executor, jobs: Sequence[Job]) -> Generator[tuple[Job, int], None, None]:
    futures = {executor.submit(_run_on_worker, job): job for job in jobs}
    try:
        for future in as_completed(futures):
            try:
                code = future.result()
            except Exception as error:
                record_failure(futures[future].out, error)
                code = 1
            yield futures[future], code
    finally:
        for future in futures:
            future.cancel()


def work() -> None:
    """The program of a run's process, which reads its job from standard input."""
    job: Job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.path += [each for each in job.import_path if each not in sys.path]
    try:
        # Another sweep may be at this run, or have finished it since ours looked.
        with locked(job.out / ".lock", job.out):
            if status_of(job.out)[0] != FINISHED:
                for plugin in job.plugins:
                    register(plugin)
                # With the folder named, code that was edited meanwhile is refused.
                tables = with_changes(job.tables, {"run.out": str(job.out)})
                Experiment(Config.of(tables), job.base).run()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        record_failure(job.out, error)
        sys.exit(f"Error: {error}" if isinstance(error, Error) else traceback.format_exc())


def _start(job: Job, defaults: dict[str, str], logged: bool) -> subprocess.Popen[bytes]:
    defaults = defaults | {"PYTHONIOENCODING": ":backslashreplace", "PYTHONUNBUFFERED": "1"}
    with (job.out / OUTPUT).open("ab") if logged else contextlib.nullcontext() as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import work; work()"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=job.folder,
            env=defaults | os.environ | job.environment,
        )
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):  # Its exit code will tell.
        pickle.dump(job, process.stdin)
        process.stdin.flush()
    return process


def _finish(process: subprocess.Popen[bytes], patience: float | None) -> int:
    """Wait for the process to end, and after `patience` seconds tell it to."""
    with (
        contextlib.suppress(BrokenPipeError),
        process,
        contextlib.suppress(subprocess.TimeoutExpired),
    ):
        process.wait(patience)
    return process.wait()


def _run_on_worker(job: Job) -> int:
    for path in (job.out, job.folder):
        if not path.is_dir():
            raise cannot_see(path)
    return _finish(_start(job, {}, logged=True), None)


def _end_with_parent(pipe: int) -> None:
    """The pipe closes when the sweep ends, even by a kill."""
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)
