import itertools
import json
import socket
import sys

import pytest
import torch

import registry_core as rc
from registry_core.torch import loader
from support import run

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:os.fork")


@pytest.fixture
def data(corpus):
    return rc.prepare(corpus.problem(), workers=1)


def plain(batches):
    return [{k: torch.as_tensor(v).tolist() for k, v in batch.items()} for batch in batches]


@pytest.mark.parametrize(("workers", "start"), [(0, None), (3, None), (2, "spawn")])
@pytest.mark.parametrize("packed", [False, True])
def test_the_state_is_that_of_the_batches_consumed(data, workers, start, packed):
    def make(**options):
        options |= {"epochs": 2, "shift": True, "rank": 1, "world_size": 2}
        train = data["train"]
        return (
            train.windows(32, 8, **options) if packed else train.batches(max_tokens=300, **options)
        )

    served = loader(make(), num_workers=workers, multiprocessing_context=start)
    first = list(itertools.islice(served, 7))
    state = served.state_dict()

    assert isinstance(served, torch.utils.data.DataLoader)
    assert (first[0]["text"].dtype, first[0]["text_mask"].dtype) == (torch.int64, torch.bool)
    assert plain(first) + plain(make(state=state)) == plain(make())
    assert len(served) == len(plain(make(state=state)))
    if start is None:
        assert plain(served) == plain(make(state=state))


def test_a_loader_leaves_the_global_random_state_alone(data):
    before = torch.get_rng_state()

    next(iter(loader(data["train"].batches(batch_size=4))))

    assert torch.equal(torch.get_rng_state(), before)


def test_a_spent_loader_says_so_rather_than_serve_an_empty_epoch(data):
    served = loader(data["valid"].batches(batch_size=16))
    assert len(list(served)) == 3

    with pytest.raises(rc.ConfigError, match="served all its epochs"):
        iter(served)
    with pytest.raises(rc.ConfigError, match="persistent_workers cannot be set"):
        loader(served.batches, 2, persistent_workers=True)


RANK = """
import json, sys, torch, registry_core as rc
from torch import distributed
from registry_core.torch import loader

batches = rc.load(sys.argv[1])["train"].batches(max_tokens=int(sys.argv[3]))
distributed.init_process_group("gloo")
rows = []
for batch in loader(batches, num_workers=1):
    tokens = batch["text_mask"].sum()
    distributed.all_reduce(tokens)  # Hangs unless every rank takes this step.
    assert tokens == batch["text_total"]
    rows += batch["index"].tolist()
with open(f"{sys.argv[2]}/{distributed.get_rank()}.json", "w") as file:
    json.dump(rows, file)
distributed.destroy_process_group()
"""


def test_two_torchrun_processes_share_an_epoch_without_being_told_their_ranks(
    data, tmp_path, monkeypatch
):
    (tmp_path / "rank.py").write_text(RANK)
    train = data["train"]
    odd = next(n for n in range(300, 400) if train.batches(max_tokens=n).steps_per_epoch % 2)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # Loopback.
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]

    script = [tmp_path / "rank.py", data.path, tmp_path, odd]
    result = run(sys.executable, "-m", "torch.distributed.run", *launch, *script)

    assert result.returncode == 0, result.stderr
    shares = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    assert all(shares) and sorted(shares[0] + shares[1]) == list(range(len(train)))
