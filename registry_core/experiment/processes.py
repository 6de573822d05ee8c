"""Give each run of a sweep a new process, here or on a cluster's workers.

A run then cannot crash the sweep, or leave seeds and memory behind for the next one. The sweep
sends each job to a starter on its standard input, and reads the exit code from a pipe.
"""

import collections
import contextlib
import gc
import importlib
import os
import pickle
import select
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Generator, Sequence
from concurrent.futures import Executor, as_completed
from pathlib import Path
from typing import NamedTuple

from registry_core.errors import Error
from registry_core.experiment.config import Config
from registry_core.experiment.experiment import Experiment
from registry_core.experiment.files import with_changes
from registry_core.experiment.records import FINISHED, record_failure, status_of
from registry_core.experiment.resolved_file import Tables
from registry_core.experiment.startup import begin_imports
from registry_core.io.cache import locked
from registry_core.io.outputs import OUTPUT
from registry_core.preparing.job_file import cannot_see
from registry_core.preparing.pool import available_cores, end_with_parent
from registry_core.registry.lookup import all_kinds
from registry_core.registry.registration import register

INTERRUPTED = 130
GRACE_SECONDS = 5
_FORKS = sys.platform == "linux"
# Looking for garbage among what the imports make only costs time.
_PROGRAM = f"import gc; gc.disable(); from {__name__} import serve; serve({{}}, {{}})"


class RunJob(NamedTuple):
    """All that another process needs to do one run."""

    tables: Tables  # Not the resolved ones, which hold no credentials.
    base: Path
    out: Path
    datasets: dict[str, Path]  # The folder of each that the sweep prepared.
    plugins: list[str]
    folder: Path
    import_path: list[str]
    libraries: list[str]
    environment: dict[str, str]
    is_logged: bool
    is_locked: bool = False  # Whether the sweep holds the run's lock for it.


Ended = Generator[tuple[RunJob, int], None, None]  # Each job as it ends, with its exit code.


class Starter:
    """A process that does the imports once, and forks a process for each job in turn.

    Where forking is not safe, it does the job itself, and the next job starts another.
    """

    def __init__(self, defaults: dict[str, str] | None = None) -> None:
        self._defaults = {"PYTHONIOENCODING": ":backslashreplace", "PYTHONUNBUFFERED": "1"}
        self._defaults |= defaults or {}
        self._process: subprocess.Popen[bytes] | None = None

    def begin(self, job: RunJob) -> None:
        if self._process is None or self._process.poll() is not None:
            self.stop(0)
            self._codes, reply = os.pipe()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM.format(os.getpid(), reply)],
                stdin=subprocess.PIPE,
                pass_fds=[reply] if _FORKS else [],
                cwd=job.folder,
                env=self._defaults | os.environ | job.environment,
            )
            os.close(reply)
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # Its exit code will tell.
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()

    def exit_code(self, seconds: float) -> int | None:
        """That of the job, if it ends within `seconds`."""
        assert self._process
        if not _FORKS:
            time.sleep(seconds)
            return self._process.poll()
        is_over = select.select([self._codes], [], [], seconds)[0]
        return int(os.read(self._codes, 16) or self._process.wait()) if is_over else None

    def stop(self, patience: float) -> None:
        """Wait for its job to end, and after `patience` seconds tell it to."""
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=patience)
            process.terminate()
            process.wait()
            with open(self._codes, "rb") as codes:  # noqa: PTH123
                codes.read()  # The job holds this pipe open for as long as it lives.


def run_here(jobs: Sequence[RunJob], at_once: int) -> Ended:
    # Left alone, every run would start a thread for each core.
    threads = max(1, available_cores() // min(at_once, len(jobs) or 1))
    defaults = {"OMP_NUM_THREADS": str(threads)} if at_once > 1 else {}
    starters = [Starter(defaults) for _ in jobs[:at_once]]
    waiting, running = collections.deque(jobs), dict[Starter, RunJob]()
    try:
        while waiting or running:
            for starter in starters:
                if waiting and starter not in running:
                    running[starter] = waiting.popleft()
                    starter.begin(running[starter])
            for starter in list(running):
                if (code := starter.exit_code(0.005)) is not None:
                    yield running.pop(starter), code
    finally:
        # Ctrl-C has reached the runs too, and they may be saving a checkpoint.
        deadline = time.monotonic() + GRACE_SECONDS
        for starter in starters:
            starter.stop(max(0, deadline - time.monotonic()))


def run_on(executor: Executor, jobs: Sequence[RunJob]) -> Ended:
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


def _run_on_worker(job: RunJob) -> int:
    for path in (job.out, job.folder):
        if not path.is_dir():
            raise cannot_see(path)
    ((_, code),) = run_here([job._replace(libraries=[])], 1)
    return code


def serve(sweep: int, codes: int) -> None:
    """Do each job that comes on standard input, and write its exit code to the pipe `codes`."""
    end_with_parent(sweep)
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    jobs = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    job: RunJob = pickle.load(jobs)
    sys.path += [each for each in job.import_path if each not in sys.path]
    if _FORKS:
        os.set_inheritable(codes, False)
        end_imports = begin_imports()
        for name in ("filelock", *job.libraries):
            with contextlib.suppress(Exception):  # A run that needs it will say why it fails.
                importlib.import_module(name)
        all_kinds()  # It reads the entry points, as every run would.
        end_imports()
        starter = os.getpid()
        while child := os.fork():
            os.write(codes, b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            if not jobs.peek():
                os._exit(0)
            job = pickle.load(jobs)
        end_with_parent(starter)
        # Or runs that set no seed would all draw the same numbers.
        for name in sys.modules.keys() & {"numpy.random", "torch"}:
            sys.modules[name].seed()
    signal.signal(signal.SIGINT, on_interrupt)
    gc.enable()
    _do(job)


def _do(job: RunJob) -> None:
    os.environ.update(job.environment)
    if job.is_logged:
        with (job.out / OUTPUT).open("ab") as output:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
    try:
        # Another sweep may be at this run, or have finished it since ours looked.
        with contextlib.nullcontext() if job.is_locked else locked(job.out / ".lock", job.out):
            if job.is_locked or status_of(job.out) != FINISHED:
                for plugin in job.plugins:
                    register(plugin)
                # With the folder named, code that was edited meanwhile is refused.
                config = Config(with_changes(job.tables, {"run.out": str(job.out)}), job.base)
                config.data.use(job.datasets)
                Experiment(config).run()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        record_failure(job.out, error)
        sys.exit(f"Error: {error}" if isinstance(error, Error) else traceback.format_exc())
