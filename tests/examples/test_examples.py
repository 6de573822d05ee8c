import json
import subprocess
import sys

import numpy as np
import pytest

import registry_core as rc
from small_datasets import write_iwslt, write_lm1b
from support import ROOT, command, run, wait_until

EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def training(config, out, *settings):
    settings = [f"run.out={out}", "run.workers=1", "params.hidden_size=16", *settings]
    return command("run", EXAMPLES / config, *(f"--set={setting}" for setting in settings))


def results(out):
    return json.loads((out / "results.json").read_text())


def embeddings(out):
    return rc.embedding_format("word2vec_binary").read(out / "embeddings.word2vec_binary")


def test_the_runner_learns_and_resumes_after_a_kill_to_the_same_losses(tmp_path):
    settings = ["batches.epochs=3", "sampler.name=learned_unigram", "params.num_sampled=64"]
    settings += ["params.checkpoint_every=7"]
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    finished = run(*training("pydoc.toml", unbroken, *settings))
    with subprocess.Popen(training("pydoc.toml", broken, *settings)) as process:
        wait_until((broken / "checkpoint.pt").exists)
        process.kill()
    assert not (broken / "results.json").exists()

    resumed = run(*training("pydoc.toml", broken, *settings))

    assert (finished.returncode, resumed.returncode) == (0, 0), finished.stderr + resumed.stderr
    assert " 0/" in finished.stderr.partition("Validating")[0]
    assert " 0/" not in resumed.stderr.partition("Validating")[0]
    assert results(broken) == results(unbroken)
    assert results(broken)["perplexity"] < 0.8 * results(broken)["unigram_perplexity"]
    assert (broken / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert embeddings(broken)["the"].shape == (16,)


@pytest.mark.parametrize(
    ("config", "settings", "word"),
    [
        ("lm1b_word.toml", [], "owl"),
        ("lm1b_subword.toml", [], "▁."),
        ("lm1b_word.toml", ["sampler.name=", "encoder.name=byte"], "o"),
    ],
)
def test_the_same_code_trains_on_other_problems_encoders_and_samplers(
    tmp_path, config, settings, word
):
    path = f"problem.path={write_lm1b(tmp_path)}"

    result = run(*training(config, tmp_path / "out", path, *settings))

    assert result.returncode == 0, result.stderr
    assert 1 < results(tmp_path / "out")["perplexity"] < np.inf
    assert word in embeddings(tmp_path / "out").words


@pytest.mark.parametrize("real", [False, True])
def test_scoring_the_targets_against_themselves_gives_100(tmp_path, request, real):
    if real:
        path = request.getfixturevalue("shared") / "data/iwslt/2016-01-excerpt-en-de.tgz"
    else:
        path = write_iwslt(tmp_path, "16", "en-de")

    result = run(sys.executable, EXAMPLES / "score_iwslt.py", "iwslt2016/en-de", path)

    assert result.stdout.startswith("BLEU = 100.00"), result.stderr
