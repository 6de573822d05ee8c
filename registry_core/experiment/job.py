"""What happens in the processes that a sweep starts for its runs."""

import contextlib
import gc
import importlib
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from registry_core.errors import Error
from registry_core.experiment.config import Config
from registry_core.experiment.experiment import Experiment
from registry_core.experiment.files import with_changes
from registry_core.experiment.records import FINISHED, record_failure, status_of
from registry_core.experiment.resolved_file import Tables, read_tables
from registry_core.experiment.startup import begin_imports
from registry_core.io.cache import locked
from registry_core.io.outputs import OUTPUT, RESOLVED
from registry_core.preparing.pool import end_with_parent
from registry_core.registry.code import is_shipped
from registry_core.registry.lookup import kind_named
from registry_core.registry.registration import register
from registry_core.store.manifest_file import read_manifest

FORKS = sys.platform == "linux"
INTERRUPTED = 130
_GPUS = ("/dev/nvidia", "/dev/kfd", "/dev/dri", "/dev/accel", "/dev/vfio", "/dev/dxg")


class RunJob(NamedTuple):
    """All that another process needs to do one run."""

    tables: Tables  # Not the resolved ones, which hold no credentials.
    base: Path
    out: Path
    datasets: dict[str, Path]  # The folder of each that the sweep prepared.
    plugins: list[str]
    folder: Path  # The sweep's current folder.
    import_path: list[str]
    libraries: list[str]
    environment: dict[str, str]
    is_logged: bool  # Whether what it prints goes to a file in `out`.
    is_locked: bool = False  # Whether the sweep holds the run's lock for it.


def imported_libraries(before: Collection[str], own_files: Collection[Path]) -> list[str]:
    """The installed modules imported since `before`. The user's own are run afresh for each job.

    With PyTorch imported ahead, six short runs take 3.1 s instead of 8.5.

    A fork cannot use a GPU that its parent has touched. If this process has imported them without
    opening one, so can another.
    """
    links = Path("/proc/self/fd").glob("*")
    has_gpu = any(os.path.realpath(link).startswith(_GPUS) for link in links)
    sites = tuple(f"{each}{os.sep}" for each in sys.path if any(Path(each).glob("*.dist-info")))

    def is_library(module: object) -> bool:
        file = str(getattr(module, "__dict__", {}).get("__file__"))
        return file.startswith(sites) and Path(file) not in own_files and not has_gpu

    new = [(name, module) for name, module in list(sys.modules.items()) if name not in before]
    return [name for name, module in new if is_shipped(name) or is_library(module)]


def serve(sweep: int, codes: int) -> None:
    """Do each job that comes on standard input, and write its exit code to the pipe `codes`."""
    end_with_parent(sweep)
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    jobs = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    job: RunJob = pickle.load(jobs)
    sys.path += [each for each in job.import_path if each not in sys.path]
    if FORKS:
        os.set_inheritable(codes, False)
        _warm_up(job)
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


def _warm_up(job: RunJob) -> None:
    """Do once, before forking, what every run would otherwise do for itself."""
    end_imports = begin_imports()
    for name in ("filelock", *job.libraries):
        with contextlib.suppress(Exception):  # A run that needs it will say why it fails.
            importlib.import_module(name)
    # First uses fill the caches of entry points, patterns and types: 5 ms of a trivial run's 26.
    with contextlib.suppress(Error):
        kind_named("problem").base  # noqa: B018
        read_tables(job.out / RESOLVED)
        for folder in job.datasets.values():
            read_manifest(folder)
    end_imports()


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
