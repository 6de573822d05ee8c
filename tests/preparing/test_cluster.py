import contextlib
import json
import os
import subprocess
import sys
import types

import distributed
import pytest

import registry_core as rc
from registry_core.preparing.cluster import dask_executor
from support import command, install, run, snapshot, texts_of, wait_until

PLUGIN = """
import attrs, registry_core as rc

@attrs.frozen
class Remote(rc.Problem):
    splits = ("train",)
    def read(self, part): yield {"text": ["owl"]}

@rc.hookimpl
def register_problems(): return {"remote": Remote}
"""


@contextlib.contextmanager
def dask_cluster(folder, workers):
    """A scheduler and workers on loopback, which cannot import the tests' modules."""
    (folder / "site").mkdir()
    environment = os.environ | {"PYTHONPATH": str(folder / "site")}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    file, processes = folder / "scheduler.json", []

    def start(role, *options):
        line = [sys.executable, "-m", "dask", role, "--scheduler-file", file, *local, *options]
        processes.append(subprocess.Popen(line, cwd=folder, env=environment, **quiet))

    try:
        start("scheduler", "--port", "0")
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny")
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            wait_until(lambda: len(client.nthreads()) == workers)
            yield types.SimpleNamespace(address=address, client=client, site=folder / "site")
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("cluster"), workers=2) as running:
        yield running


def prepare_on(cluster, corpus, out):
    options = ["--path", corpus.folder, "--encoder", "subword", "--out", out]
    return run(*command("prepare", "toy", *options, "--scheduler", cluster.address))


def local_bytes(corpus):
    return snapshot(rc.prepare(corpus.problem(), "subword", workers=1).path)


def test_a_cluster_gives_the_bytes_of_a_local_run(cluster, corpus, tmp_path):
    corpus.switch("slow").touch()
    result = prepare_on(cluster, corpus, tmp_path / "command")
    executor = cluster.client.get_executor()
    rc.prepare(corpus.problem(), "subword", out=tmp_path / "python", executor=executor)

    assert result.returncode == 0, result.stderr
    assert set(cluster.client.run(os.getpid).values()) <= {pid for _, pid in corpus.reads()}
    assert snapshot(tmp_path / "command") == snapshot(tmp_path / "python") == local_bytes(corpus)


def test_transforms_that_survey_give_the_same_bytes_on_a_cluster(cluster, corpus, tmp_path):
    problem = corpus.problem().then(
        "dedup", {"name": "near_dedup", "ngram": 1}, {"name": "decontaminate", "ngram": 4}
    )

    data = rc.prepare(problem, out=tmp_path / "out", executor=cluster.client.get_executor())

    assert os.getpid() not in {pid for _, pid in corpus.reads()} and len(data["train"]) < 240
    assert snapshot(data.path) == snapshot(rc.prepare(problem, workers=1).path)


def test_a_notebooks_plugin_reaches_each_worker_by_value_and_once(cluster, tmp_path):
    notebook = f"""
import os, attrs, registry_core as rc

@attrs.frozen(getstate_setstate=False, slots=False)
class Cell(rc.Problem):
    word: str = "owl"
    splits = ("train",)
    def parts(self, split): return range(12)
    def read(self, part): yield {{"text": [f"{{self.word}} {{part}}"]}}
    def __setstate__(self, state):
        vars(self).update(state)
        with open({str(tmp_path / "arrivals")!r}, "a") as log: print(os.getpid(), file=log)
"""
    namespace = {"__name__": "__main__"}
    exec(notebook, namespace)

    data = rc.prepare(namespace["Cell"](), "byte", executor=cluster.client.get_executor())

    arrivals = (tmp_path / "arrivals").read_text().split()
    assert texts_of(data, "train") == [f"owl {part}" for part in range(12)]
    assert 1 <= len(arrivals) == len(set(arrivals))


def test_a_worker_without_the_same_plugin_says_so(cluster, tmp_path):
    install(tmp_path / "site", "far-away", PLUGIN, {"problems": ["remote"]})
    line = command("prepare", "remote", "--encoder", "byte", "--scheduler", cluster.address)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}

    missing = run(*line, env=environment)
    install(cluster.site, "far-away", PLUGIN.replace("owl", "elm"), {"problems": ["remote"]})
    different = run(*line, env=environment)

    assert "cannot import" in missing.stderr and "far-away" in missing.stderr
    assert "another version" in different.stderr and "far-away" in different.stderr


@pytest.mark.skipif(not os.path.isdir("/proc/self/cwd"), reason="needs a per-process path")  # noqa: PTH112
@pytest.mark.parametrize("hidden", ["text", "output"])
def test_a_worker_that_cannot_see_the_files_says_so(cluster, corpus, tmp_path, monkeypatch, hidden):
    monkeypatch.chdir(tmp_path)
    private = "/proc/self/cwd"  # Another folder for each process, as a local disk would be.
    problem = rc.problem("toy", path=f"{private if hidden == 'text' else tmp_path}/corpus")
    out = f"{private if hidden == 'output' else tmp_path}/out"

    with pytest.raises(rc.DataError, match=f"A worker on .* cannot see {private}"):
        rc.prepare(problem, out=out, executor=cluster.client.get_executor())


def test_an_error_in_a_plugin_comes_back_from_the_cluster(cluster, corpus, tmp_path):
    corpus.switch("raise-valid-0000").touch()

    result = prepare_on(cluster, corpus, tmp_path / "out")

    assert "'toy'" in result.stderr and "'valid'" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_part_of_a_killed_worker_is_redone_and_losing_all_is_an_error(corpus, tmp_path):
    with dask_cluster(tmp_path, workers=2) as cluster:
        corpus.switch("die-valid-0000").touch()
        result = prepare_on(cluster, corpus, tmp_path / "out")

        assert result.returncode == 0, result.stderr
        assert len(cluster.client.nthreads()) == 1
        assert snapshot(tmp_path / "out") == local_bytes(corpus)

        corpus.switch("die-valid-0000").touch()
        with (
            pytest.raises(rc.Error, match="has had no workers"),
            dask_executor(cluster.address, patience=1) as executor,
        ):
            rc.prepare(corpus.problem(), out=tmp_path / "second", executor=executor)
