import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from gensim.models import KeyedVectors

import registry_core as rc
from small_datasets import write_iwslt, write_lm1b
from support import ROOT, command, run, wait_until

EXAMPLES = ROOT / "examples"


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
    tmp_path, example, config, settings, word
):
    path = f"problem.path={write_lm1b(tmp_path)}"

    example(config, path, "model.hidden_size=16", *settings).run()

    assert 1 < results(tmp_path / "out")["perplexity"] < np.inf
    assert word in embeddings(tmp_path / "out").words


def test_a_config_and_a_checkpoint_from_before_the_kind_model_still_work(tmp_path):
    table = {
        "problem": {"name": "lm1b/word", "path": str(write_lm1b(tmp_path))},
        "batches": {"max_tokens": 512},
        "run": {"target": f"{EXAMPLES}/train_lm.py:main", "out": "out", "workers": 1},
        "params": {"hidden_size": 8},
    }
    first = rc.Experiment.from_dict(table, tmp_path).run()
    saved = torch.load(tmp_path / "out/checkpoint.pt")
    saved["states"][0] = {k.removeprefix("decoder."): v for k, v in saved["states"][0].items()}
    del saved["tokens"]
    torch.save(saved, tmp_path / "out/checkpoint.pt")

    assert rc.Experiment.from_dict(table, tmp_path).run() == first
    assert saved["states"][0]["lstm.weight_hh_l0"].shape == (32, 8)


def test_a_mixture_is_scored_for_each_source(tmp_path, example):
    (tmp_path / "docs.txt").write_text("".join(f"call f({n}) here\n" for n in range(300)))
    for split in ("train", "val"):
        for language in ("de", "en"):
            (tmp_path / f"{split}.{language}").write_text("A dog runs.\nA cat sits.\n" * 20)
    docs = f'{{name="text", train="{tmp_path}/docs.txt", valid_fraction=0.1}}'
    settings = [f"mix.sources.docs.problem={docs}", f"mix.sources.captions.problem.path={tmp_path}"]
    settings += ["encoder.name=byte", "model.hidden_size=16", "batches.max_tokens=128"]

    found = example("mixture.toml", *settings, "mix.tokens=8000", "params.learning_rate=0.02").run()

    for name in ("docs", "captions"):
        assert found[name]["perplexity"] < found[name]["unigram_perplexity"] / 4


@pytest.mark.parametrize("real", [False, True])
def test_scoring_the_targets_against_themselves_gives_100(tmp_path, request, real):
    if real:
        path = request.getfixturevalue("shared") / "data/iwslt/2016-01-excerpt-en-de.tgz"
    else:
        path = write_iwslt(tmp_path, "16", "en-de")

    result = run(sys.executable, EXAMPLES / "score_iwslt.py", "iwslt2016/en-de", path)

    assert result.stdout.startswith("BLEU = 100.00"), result.stderr


def test_word2vec_learns_which_words_belong_together_and_resumes_to_the_same_losses(tmp_path):
    rng = np.random.default_rng(0)
    lines = (" ".join(f"{'ab'[n % 2]}{k}" for k in rng.integers(30, size=8)) for n in range(3000))
    (tmp_path / "a.txt").write_text("\n".join(lines))
    settings = [f"problem.path={tmp_path / 'a.txt'}", "batches.subsample=0", "params.size=8"]
    settings += ["batches.batch_size=64", "params.checkpoint_every=50", "run.workers=1"]

    def line(out):
        given = [*settings, f"run.out={tmp_path / out}"]
        return command("run", EXAMPLES / "word2vec.toml", *(f"--set={each}" for each in given))

    with subprocess.Popen(line("broken")) as process:
        wait_until((tmp_path / "broken/checkpoint.pt").exists)
        process.kill()
    assert not (tmp_path / "broken/results.json").exists()
    assert [run(*line(out)).returncode for out in ("broken", "unbroken")] == [0, 0]

    assert results(tmp_path / "broken") == results(tmp_path / "unbroken")
    vectors = KeyedVectors.load_word2vec_format(tmp_path / "broken/vectors.bin", binary=True)
    assert {word[0] for word, _ in vectors.most_similar("a0", topn=20)} == {"a"}
