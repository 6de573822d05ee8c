import itertools
import tomllib

import attrs
import numpy as np
import pytest

import registry_core as rc

BASE = """
[problem]
name = "toy"
path = "corpus"

[encoder]
name = "word"
min_count = 2

[sampler]
name = "fixed_unigram"
distortion = 0.5

[batches]
max_tokens = 64

[run]
workers = 1

[params]
rate = 0.1
layers = { kind = "lstm", depth = 2 }
"""


@pytest.fixture
def config(corpus, tmp_path):
    (tmp_path / "base.toml").write_text(BASE)
    return tmp_path / "base.toml"


def load(config, *overrides):
    return rc.Experiment.from_file(config, overrides=overrides)


def resolved(run):
    return tomllib.loads((run.out / "resolved.toml").read_text())


def rows(batches):
    return [batch["text"].tolist() for batch in batches]


def test_a_config_gives_data_a_sampler_and_batches(config):
    run = load(config)

    weights = run.dataset["train"].counts() ** 0.5
    chances = run.sampler.probability(np.arange(run.dataset.vocab_size))
    np.testing.assert_allclose(chances, weights / weights.sum())
    assert rows(run.batches("train")) == rows(run.dataset["train"].batches(max_tokens=64))
    assert run.params == {"rate": 0.1, "layers": {"kind": "lstm", "depth": 2}}
    assert run.out.parent == config.parent / "runs"
    assert load(config, "sampler.name=uniform").sampler.size == run.dataset.vocab_size
    assert load(config, "sampler.name=").sampler is None


def test_epochs_apply_to_train_alone_and_length_packs_windows(config):
    run = load(config, "batches.epochs=inf", "batches.batch_size=4", "batches.length=8")

    assert len(list(itertools.islice(run.batches("train"), 500))) == 500
    assert rows(run.batches("valid")) == rows(run.dataset["valid"].windows(8, 4))
    assert "text_input" in next(run.batches("valid", max_tokens=64, shift=True))


@pytest.mark.parametrize(
    "overrides",
    [(), ("batches.epochs=inf", "sampler.name=log_uniform"), ("problem.name=pydoc",)],
    ids=str,
)
def test_the_resolved_config_runs_again_from_anywhere_to_the_same_batches(
    config, tmp_path, overrides
):
    first = load(config, "batches.too_long=skip", *overrides)
    moved = tmp_path / "elsewhere" / "again.toml"
    moved.parent.mkdir()
    moved.write_text((first.out / "resolved.toml").read_text())

    again = load(moved)

    assert again.out == first.out
    assert rows(itertools.islice(again.batches(), 9)) == rows(itertools.islice(first.batches(), 9))
    tables = resolved(first)
    assert (tables["batches"]["seed"], tables["batches"]["shuffle"]) == (0, True)
    assert tables["resolved"]["fingerprint"] == first.dataset.fingerprint
    assert tables["resolved"]["versions"] == {"registry-core": rc.__version__}


def test_the_default_encoder_is_spelt_out(tmp_path):
    (tmp_path / "a.toml").write_text('[problem]\nname = "pydoc"\n[encoder]\nsize = 500')

    tables = resolved(load(tmp_path / "a.toml", "run.workers=1"))

    assert tables["encoder"] == {"name": "subword", "size": 500}


def test_a_resolved_config_refuses_other_data(config, corpus):
    first = load(config).out / "resolved.toml"
    (corpus.folder / "valid-0000.txt").write_text("moss\n")

    with pytest.raises(rc.DataError, match=r"resolved\.ids\.valid"):
        load(first).run()


def test_the_runs_of_a_sweep_never_share_a_folder(config, tmp_path):
    sweep = ["params.rate=0.1", "params.rate=0.2", "batches.seed=1", "encoder.min_count=1"]

    assert len({load(config, change).out for change in sweep}) == 4
    assert load(config, "run.workers=2").out == load(config).out

    chosen = f"run.out={tmp_path / 'mine'}"
    assert load(config, chosen).out == load(config, chosen).out == tmp_path / "mine"
    with pytest.raises(rc.ConfigError, match=r"differs in params\.rate"):
        load(config, chosen, "params.rate=0.2").run()


def test_a_file_extends_another_and_a_new_name_drops_the_old_options(config, tmp_path, monkeypatch):
    (tmp_path / "sweep").mkdir()
    child = tmp_path / "sweep" / "child.toml"
    lines = ['extends = "../base.toml"', 'encoder.name = "byte"', "params.layers.depth = 3"]
    child.write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    monkeypatch.chdir(tmp_path / "corpus")

    tables = resolved(load(child, "sampler.size=258", "sampler.name=uniform"))

    assert tables["problem"] == {"name": "toy", "path": str(tmp_path / "corpus"), "upper": False}
    assert tables["encoder"] == {"name": "byte"}
    assert tables["sampler"] == {"name": "uniform", "size": 258}
    assert tables["params"] == {"rate": 0.1, "layers": {"kind": "lstm", "depth": 3}}
    # A path on the command line starts at the current folder.
    assert load(child, "problem.path=.").problem.path == tmp_path / "corpus"


def test_an_encoder_can_come_from_another_dataset(config):
    first = load(config).dataset

    run = load(config, f"encoder.from={first.path}", "problem.upper=true")

    assert run.dataset.encoder.tokens() == first.encoder.tokens()
    assert resolved(run)["encoder"] == {"from": str(first.path)}


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("problem.name=tyo", "problem.name: .*'toy'"),
        ("problem.uper=true", "'problem.uper'.*'upper'"),
        ("encoder.name=wrod", "encoder.name: .*'word'"),
        ("encoder.min_count=1.5", "encoder.min_count.*whole"),
        ("sampler.name=zipfy", "sampler.name"),
        ("sampler.distortion=high", "sampler.distortion.*number"),
        ("sampler.distortion=nan", "sampler.distortion: "),
        ("run.splits=['valid']", "run.splits.*train"),
        ("batches.max_token=5", "batches.max_token.*'max_tokens'"),
        ("batches.max_tokens=0", "batches.max_tokens must be"),
        ("batches.shuffle=no", "batches.shuffle.*true"),
        ("batches.too_long=drop", "batches.too_long.*'error'"),
        ("run.target=missing.py:main", "run.target.*missing.py"),
        ("run.target=main", "run.target.*train.py:main"),
        ("run.target=json:mian", "run.target.*'mian'"),
        ("run.splits=['dev']", "run.splits"),
        ("batch.size=3", "'batch'.*'batches'"),
        ("problem=3", "problem.*table"),
    ],
)
def test_a_mistake_names_its_key_before_any_work(config, corpus, cache, override, said):
    with pytest.raises(rc.Error, match=said):
        load(config, override).run()

    assert corpus.reads() == [] and not (cache / "datasets").exists()


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"[problem", "not valid TOML"), (b'extends = "a.toml"', "itself"), (b"\xff\xfe", "UTF-8")],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, content, said):
    (tmp_path / "a.toml").write_bytes(content)

    with pytest.raises(rc.ConfigError, match=rf"a\.toml.*{said}"):
        load(tmp_path / "a.toml")


def test_params_can_be_checked_against_a_class(config):
    @attrs.frozen
    class Params:
        rate: float
        layers: dict

    assert load(config).params_as(Params).rate == 0.1
    with pytest.raises(rc.ConfigError, match=r"'params\.rat'.*'rate'"):
        load(config, "params.rat=1").params_as(Params)


def test_run_calls_the_target_and_shares_the_cache_with_prepare(config, corpus, cli):
    (config.parent / "job.py").write_text(
        "def main(run): print(len(run.dataset['valid']), run.out)"
    )
    config.write_text(BASE.replace("[run]", '[run]\ntarget = "job.py:main"'))
    options = ["--encoder", "word", "--set", "encoder.min_count=2", "--workers", 1]
    cli("prepare", "toy", "--path", corpus.folder, *options)
    corpus.reads()

    result = cli("run", config)

    assert result.stdout.startswith(f"40 {load(config).out}\n")
    assert corpus.reads() == []


def test_a_name_overrides_a_component_and_keeps_the_options_set_beside_it(config):
    run = load(config, "encoder.min_count=1000", "encoder=word")

    assert run.dataset.vocab_size < load(config).dataset.vocab_size
    assert load(config, "problem=pydoc").problem == rc.problem("pydoc")


def test_overrides_go_from_one_encoder_to_one_for_each_field_and_back(tmp_path):
    (tmp_path / "a.tsv").write_text("owl\tEule\nmoss\tMoos\n")
    (tmp_path / "a.toml").write_text(
        'problem = {name = "parallel", train = "a.tsv"}\nencoder.name = "word"\nrun.workers = 1'
    )
    each = ["encoders.source=byte", "encoders.target=byte"]

    run = load(tmp_path / "a.toml", *each)
    back = load(run.out / "resolved.toml", "encoders.source=", "encoders.target=", "encoder=word")

    assert set(run.dataset.encoders.values()) == {rc.encoder("byte")}
    assert back.out == load(tmp_path / "a.toml").out
    with pytest.raises(rc.ConfigError, match="has no use"):
        load(tmp_path / "a.toml", *each, "encoder.size=60")


def test_none_unsets_an_option_that_cannot_be_none(tmp_path):
    (tmp_path / "a.txt").write_text("owl\n")
    text = {"name": "text", "train": "a.txt", "valid": None}

    for problem in (text, {"name": "transformed", "problem": text, "transforms": None}):
        tables = {"problem": problem, "encoder": {"name": "word", "reserved": None}}
        assert list(rc.Experiment.from_dict(tables, tmp_path).problem.splits) == ["train"]


def test_rows_written_in_a_config_are_in_its_resolved_config(tmp_path):
    tables = {"problem": {"name": "rows", "train": ["owl", "moss"]}, "encoder": "byte"}

    run = rc.Experiment.from_dict(tables | {"run": {"workers": 1}}, tmp_path)

    assert load(run.out / "resolved.toml").out == run.out


def test_no_message_leads_to_a_table_called_transform():
    with pytest.raises(rc.ConfigError, match=r"Write \[\[transforms\]\]"):
        rc.Experiment.from_dict({"problem": "pydoc", "transform": [{"name": "dedup"}]})
    with pytest.raises(rc.ConfigError, match="no table 'model'") as refusal:
        rc.Experiment.from_dict({"problem": "pydoc", "model": "lstm"})

    assert "transform," not in str(refusal.value)


def test_a_run_does_not_replace_results_that_no_run_wrote(config, tmp_path):
    (tmp_path / "results.json").write_text("mine")

    with pytest.raises(rc.ConfigError, match=r"results\.json"):
        load(config, f"run.out={tmp_path}").run()

    assert (tmp_path / "results.json").read_text() == "mine"
