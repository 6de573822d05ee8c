"""A sweep under torchrun."""

import json
import sys

import pytest

from support import run

CONFIG = """
problem = {name = "rows", train = ["an owl", "moss"]}
encoder = "byte"
run = {target = "job.py:main", workers = 1}
sweep = {"params.n" = [1, 2, 3]}
"""
JOB = """
import os, pathlib, torch, torch.distributed as dist

def main(run):
    n, rank = run.params["n"], int(os.environ["RANK"])
    if (n, rank) == (2, 1) and not (run.out.parent / "mended").exists():
        os._exit(7)  # The other rank is left waiting for this one.
    dist.init_process_group("gloo")
    total = torch.tensor(n * (rank + 1))
    dist.all_reduce(total)
    dist.destroy_process_group()
    with (run.out / f"starts-{rank}").open("a") as starts:
        starts.write("x")
    return {"total": total}
"""


def test_every_rank_enters_each_run_and_a_crash_on_one_ends_only_that_run(tmp_path, cli):
    pytest.importorskip("torch")
    (tmp_path / "a.toml").write_text(CONFIG)
    (tmp_path / "job.py").write_text(JOB)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]

    def sweep():
        done = run(*launcher, "-m", "registry_core", "run", tmp_path / "a.toml")
        return done, json.loads(cli("runs", tmp_path / "runs", "--json").stdout)

    done, rows = sweep()

    assert done.returncode != 0 and done.stdout.count("Results:") == 1
    assert [row["results"].get("total") for row in rows] == [3, None, 9]
    assert rows[1]["status"] == "failed" and "rank 1" in rows[1]["error"]
    (tmp_path / "runs/mended").touch()
    done, rows = sweep()
    assert (done.returncode, [row["results"]["total"] for row in rows]) == (0, [3, 6, 9])
    assert [file.read_text() for file in tmp_path.glob("runs/*/starts-*")] == ["x"] * 6


def test_ranks_cannot_do_several_runs_at_once(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")

    assert "--jobs" in cli("run", tmp_path / "a.toml", "--jobs=2").stderr
