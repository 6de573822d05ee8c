"""Run the checks of a test module again in two torchrun processes."""

import os
import socket
import sys
from unittest import mock

from support import ROOT, run


def on_two_ranks(script, *arguments, succeed=True):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),  # Loopback.
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")]),
    }
    command = [sys.executable, "-m", "torch.distributed.run", *launch, script, *arguments]
    result = run(*command, env=environment)
    assert (result.returncode == 0) == succeed, result.stderr[-6000:]
    return result.stderr[-6000:]


def tensor_parallel_on_cpus():
    """Accelerate allows it only on accelerators, though PyTorch runs it over gloo too."""
    return mock.patch("accelerate.ParallelismConfig._validate_accelerator")


def from_all_ranks(items):
    """The lists of all ranks, joined."""
    from torch import distributed

    if not distributed.is_initialized():
        return items
    gathered = [None] * distributed.get_world_size()
    distributed.all_gather_object(gathered, items)
    return [item for each in gathered for item in each]
