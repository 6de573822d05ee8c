"""What the benchmarks share: running a command under measurement, and printing results."""

import contextlib
import itertools
import os
import re
import resource
import subprocess
import sys
import time
from typing import NamedTuple

import psutil

# One thread a side, and no peer that reports its use to a server.
ENVIRONMENT = {
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "OMP_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


class Run(NamedTuple):
    seconds: float
    peak_mb: float  # Of the largest process, without the files that it has mapped.


def measure(*command, env=None) -> Run:
    """Run a command to its end, sampling the memory of its processes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=os.environ | (env or {}),
    )
    family, samples = [process], itertools.count()
    while True:
        try:
            errors = process.communicate(timeout=0.1)[1]
            break
        except subprocess.TimeoutExpired:
            with contextlib.suppress(psutil.NoSuchProcess):
                if next(samples) % 8 == 0:  # Rarely, since it takes time from the command.
                    family = [process, *process.children(recursive=True)]
            peak = max(peak, *map(_own_bytes, family))
    if process.returncode:
        sys.exit(errors.decode())
    return Run(time.perf_counter() - start, peak / 1e6)


def _own_bytes(process) -> int:
    try:
        size = process.memory_info()
    except psutil.NoSuchProcess:
        return 0
    return size.rss - getattr(size, "shared", 0)


def registry_core(*arguments, env=None) -> Run:
    return measure(sys.executable, "-m", "registry_core", *arguments, env=env)


def run(*command, **options) -> None:
    """Run a command quietly. If it lacks a library, raise ModuleNotFoundError here."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        lacking = re.search("^ModuleNotFoundError: (.*)", done.stderr, re.MULTILINE)
        raise ModuleNotFoundError(lacking[1]) if lacking else SystemExit(done.stderr)


def cpu_seconds(function) -> float:
    """The CPU time that `function` takes, with that of the processes it waits for."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    function()
    return now() - start


def best_seconds(*runs, rounds=9) -> list[float]:
    """The least CPU time of each. They take turns, so that a busy spell hits all alike."""
    turns = [list(map(cpu_seconds, runs)) for _ in range(rounds)]
    return list(map(min, zip(*turns, strict=True)))


def best_of(repeats, function) -> float:
    """The shortest time that `function` takes, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def report(measure, result, target=""):
    print(f"{measure:<58} {result}" + (f"  (target: {target})" if target else ""), flush=True)
