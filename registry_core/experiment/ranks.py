"""Under torchrun, have the sweeps of all ranks enter each run together."""

import contextlib
import datetime
import os
import pickle
import socket
from collections.abc import Sequence
from typing import Any

from registry_core.errors import ConfigError
from registry_core.experiment.job import INTERRUPTED, RunJob
from registry_core.experiment.processes import GRACE_SECONDS, Ended, Starter
from registry_core.experiment.records import FAILED, FINISHED, record_failure, status_of
from registry_core.extras import import_extra
from registry_core.io.cache import locked


def has_ranks() -> bool:
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


class _Ranks:
    """They talk through the launcher's store. No process group is made, and no GPU is touched."""

    def __init__(self) -> None:
        distributed = import_extra("torch.distributed", "torch")
        try:
            store, self.rank, self._size = next(distributed.rendezvous("env://"))
        except ValueError as error:
            raise ConfigError(f"The sweep's ranks cannot find one another: {error}") from error
        store.set_timeout(datetime.timedelta(days=365))  # One rank may go on for long alone.
        # The store outlives a restart, and may serve several sweeps.
        attempt = f"sweep/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
        prefix = f"{attempt}/{store.add(f'{attempt}/joined/{self.rank}', 1)}"
        self.store = distributed.PrefixStore(prefix, store)

    def gather(self, key: str, value: object) -> list[Any]:
        """Every rank's `value`, once all have come this far."""
        self.store.set(f"{key}/{self.rank}", pickle.dumps(value))
        return [pickle.loads(self.store.get(f"{key}/{rank}")) for rank in range(self._size)]

    def leave(self) -> None:
        """The store may live in the first rank, which must therefore be the last to go."""
        self.store.set(f"left/{self.rank}", "")
        if self.rank == 0:
            self.store.wait([f"left/{rank}" for rank in range(self._size)])


def run_together(jobs: Sequence[RunJob]) -> Ended:
    """The first rank yields the jobs, and records any rank's failure."""
    ranks = _Ranks()
    starter = Starter()
    everywhere = set.intersection(*ranks.gather("jobs", {job.out.name for job in jobs}))
    is_first = ranks.rank == 0
    try:
        for number, job in enumerate(job for job in jobs if job.out.name in everywhere):
            with locked(job.out / ".lock", job.out) if is_first else contextlib.nullcontext():
                is_due = is_first and status_of(job.out) != FINISHED
                # The first rank gives a port for the run, or none if it has finished meanwhile.
                port = ranks.gather(f"{number}/port", _free_port() if is_due else None)[0]
                code = _run(ranks, starter, job, port, f"{number}/failed") if port else 0
                codes = ranks.gather(f"{number}/code", code)
                failed = [rank for rank, each in enumerate(codes) if each not in (0, INTERRUPTED)]
                if is_first and failed and status_of(job.out) != FAILED:
                    record_failure(job.out, f"It failed on rank {failed[-1]}. See its output.")
            if is_first:
                yield job, code
        ranks.leave()
    finally:
        starter.stop(GRACE_SECONDS)


def _run(ranks: _Ranks, starter: Starter, job: RunJob, port: int, failed: str) -> int:
    # Each run gets a store of its own, since a process group would read the keys of the last.
    meeting = {"MASTER_PORT": str(port), "TORCHELASTIC_USE_AGENT_STORE": "False"}
    starter.begin(job._replace(environment=job.environment | meeting, is_locked=True))
    while (code := starter.exit_code(0.05)) is None:
        if ranks.store.check([failed]):  # This rank might wait for that one for ever.
            starter.stop(GRACE_SECONDS)
            return INTERRUPTED
    if code:
        ranks.store.set(failed, "")
    return code


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
