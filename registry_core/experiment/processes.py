"""Give each run of a sweep a new process, here or on a cluster's workers.

A run then cannot crash the sweep, or leave seeds and memory behind for the next one. The sweep
sends each job to a starter on its standard input, and reads the exit code from a pipe.
"""

import collections
import contextlib
import os
import pickle
import select
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Executor, as_completed

from registry_core.experiment.job import FORKS, RunJob
from registry_core.experiment.records import record_failure
from registry_core.preparing.job_file import cannot_see
from registry_core.preparing.pool import available_cores

GRACE_SECONDS = 5
# Looking for garbage among what the imports make only costs time.
_PROGRAM = "import gc; gc.disable(); from registry_core.experiment.job import serve; serve({}, {})"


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
                pass_fds=[reply] if FORKS else [],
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
        if not FORKS:
            time.sleep(seconds)
            return self._process.poll()
        is_readable, _, _ = select.select([self._codes], [], [], seconds)
        if not is_readable:
            return None
        # The pipe is empty only if the starter itself has ended.
        return int(os.read(self._codes, 16) or self._process.wait())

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
    waiting = collections.deque(jobs)
    running: dict[Starter, RunJob] = {}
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
