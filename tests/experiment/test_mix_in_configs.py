"""`[mix]`, and the layouts of `[batches]`."""

import json
import logging

import numpy as np
import pytest

import registry_core as rc

CONFIG = """
encoder = {name = "word", reserved = ["<big>", "<small>"]}
batches = {max_tokens = 64, too_long = "skip"}
run.workers = 1

[mix]
tokens = 6000

[mix.sources.big]
problem = {name = "text", train = "big.txt", valid = "valid.txt"}
transforms = [{name = "template", fields = {text = "<big> {text}"}}]
weight = 1

[mix.sources.small]
problem = {name = "text", train = "small.txt"}
transforms = [{name = "template", fields = {text = "<small> {text}"}}]
weight = 3
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "big.txt").write_text("".join(f"moss stone b{n % 7}\n" for n in range(600)))
    (tmp_path / "small.txt").write_text("".join(f"owl lantern s{n % 3}\n" for n in range(30)))
    (tmp_path / "valid.txt").write_text("moss owl\nstone\n")
    (tmp_path / "a.toml").write_text(CONFIG)
    return tmp_path / "a.toml"


def load(config, *overrides):
    return rc.Experiment.from_file(config, overrides)


def rows(batches):
    return [batch["text"].tolist() for batch in batches]


def test_train_is_mixed_and_each_source_keeps_its_own_splits(config):
    run = load(config)
    big, small = run.datasets["big"], run.datasets["small"]

    mixed = rc.mix({"big": big["train"], "small": small["train"]}, {"big": 1, "small": 3})

    assert rows(run.batches()) == rows(mixed.batches(max_tokens=64, too_long="skip", tokens=6000))
    assert rows(run.batches("valid", source="big")) == rows(big["valid"].batches(max_tokens=64))
    assert len(rows(run.batches("train", source="small", batch_size=1))) == 30
    assert {"moss", "owl", "<big>", "<small>"} <= set(big.encoder.tokens())
    assert big.encoder.tokens() == small.encoder.tokens()
    assert next(run.problems["small"].examples("train")) == {"text": "<small> owl lantern s0"}
    with pytest.raises(rc.ConfigError, match=r"source="):
        run.batches("valid")
    with pytest.raises(rc.NotFoundError, match="'big'"):
        run.batches("valid", source="bog")


def test_the_vocabulary_is_learned_once_and_again_only_after_a_change(config, caplog, cli, cache):
    def learns(*overrides):
        caplog.clear()
        with caplog.at_level(logging.INFO, "registry_core"):
            tokens = load(config, *overrides).datasets["big"].encoder.tokens()
        return "Learning" in caplog.text, "Encoding" in caplog.text, "heron" in tokens

    assert learns() == (True, True, False)
    assert learns() == learns("mix.sources.big.weight=9") == (False, False, False)
    (config.parent / "small.txt").write_text("heron\n")
    assert learns() == (True, True, True)
    for file in cache.glob("vocabularies/*/*/encoder-0/*"):
        file.write_bytes(file.read_bytes()[:-9])
    assert learns() == (True, False, True)
    assert cli("cache").stdout.count("vocabulary") == 2
    cli("cache", "remove", "--all")
    assert not list(cache.glob("vocabularies/*/"))


def test_sources_number_their_labels_alike(tmp_path):
    for name, topic in {"a": "sport", "b": "money"}.items():
        (tmp_path / f"{name}.jsonl").write_text(json.dumps({"text": "x", "topic": topic}))
    sources = {
        name: {"problem": {"name": "text", "train": f"{name}.jsonl", "values": {"topic": "label"}}}
        for name in "ab"
    }
    tables = {"mix": {"sources": sources}, "encoder": "byte", "run": {"workers": 1, "data": "ids"}}

    for _ in range(2):
        run = rc.Experiment.from_dict(tables, tmp_path)
        batch = next(run.batches(batch_size=8))
        assert batch["topic"].tolist() == (1 - batch["origin"]).tolist()
    assert rc.load(tmp_path / "ids/b").classes["topic"] == ("money", "sport")


def test_a_samplers_counts_follow_the_weights(config):
    run = load(config, "sampler.name=fixed_unigram")

    tags = [run.datasets["big"].encoder.encode(tag)[0] for tag in ("<big>", "<small>")]

    # Each tag is one of the five tokens of its rows. Counts are rounded to whole numbers.
    np.testing.assert_allclose(run.sampler.probability(np.array(tags)), [0.05, 0.15], rtol=0.01)


def test_counts_follow_the_stages_to_the_end_of_the_run_under_either_key(config):
    config.write_text(CONFIG.replace("weight = ", "# ").replace("tokens = 6000", ""))
    stages = "mix.stages=[[1000, {big=1, small=0}], [1000, {big=0, small=1}]]"

    def share_of_big(*overrides):
        run = load(config, stages, *overrides)
        tags = [run.datasets["big"].encoder.encode(tag)[0] for tag in ("<big>", "<small>")]
        big, small = run.counts()[tags]
        return round(big / (big + small), 2)

    assert share_of_big() == 0.5
    assert share_of_big("mix.tokens=10000") == share_of_big("batches.tokens=10000") == 0.1
    # A config that 0.2.0 resolved keeps the counts that its run began with.
    assert share_of_big("batches.tokens=10000", "resolved.versions.registry-core='0.2.0'") == 0.5


def test_the_resolved_config_gives_the_same_folder_and_batches(config):
    config.write_text(CONFIG.replace("weight = ", "# "))
    stages = "mix.stages=[[1000, {big=1, small=0}], {tokens=5000}]"
    run = load(config, stages, "mix.temperature=2", "transforms=['dedup']")

    again = load(run.out / "resolved.toml")

    assert (again.out, rows(again.batches())) == (run.out, rows(run.batches()))
    assert [len(each["train"]) for each in again.datasets.values()] == [7, 3]
    assert not next(again.batches())["origin"].any()


def test_info_shows_what_a_run_will_draw_and_makes_no_run(config, cli):
    shown = [line.split() for line in cli("info", config).stdout.splitlines()]
    as_json = json.loads(cli("info", config, "--json", "--set=mix.tokens=600").stdout)

    assert ["big", "3,000", "1,500", "25.0%", "0.50"] in shown
    assert ["small", "150", "4,500", "75.0%", "30.00"] in shown
    assert as_json["sources"]["small"] == {
        "size": 150,
        "tokens": 450,
        "share": 0.75,
        "passes": 3,
        "lost": 0,
    }
    assert not (config.parent / "runs").exists()
    assert "30.00" in cli("run", config).stderr
    config.write_text(CONFIG.replace("tokens = 6000", ""))
    assert "no end. In its first 3,150 tokens" in cli("info", config).stdout
    config.write_text('problem = "pydoc"\nencoder = "byte"\nbatches = {batch_size = 2, epochs = 3}')
    assert cli("info", config, "--set=run.workers=1").stdout.split()[-2:] == ["100.0%", "3.00"]


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("mix.sources.big.weight=-1", "'big'.*finite"),
        ("mix.sources.big.weight=nan", "'big'.*finite"),
        ("mix.sources.big.wieght=1", r"'mix\.sources\.big\.wieght'.*'weight'"),
        ("mix.sources.more.problem=pydoc", "weights lacks 'more'"),
        ("mix.sources.bgi.weight=1", r"mix\.sources\.bgi\.problem"),
        ("mix.sources.a/b.problem=pydoc", "'a/b'"),
        ("mix.sources.big.problem.trian=x", r"'mix\.sources\.big\.problem\.trian'"),
        ("mix.sources.big.transforms.0.fields.extra={text}", "have different fields"),
        ("mix.temperature=5", "temperature cannot apply"),
        ("mix.tokens=0", r"mix\.tokens must be"),
        ("mix.stages=[3]", r"mix\.stages\.0 must hold"),
        ("problem.path=x", "not both"),
        ("batches.epochs=3", r"batches\.epochs.*mix\.tokens"),
        ("run.splits=['valid']", "'small'"),
    ],
)
def test_a_mistake_is_refused_before_any_work(config, cache, override, said):
    with pytest.raises(rc.Error, match=said):
        load(config, override)

    assert not (cache / "datasets").exists()


def test_tokens_below_the_stages_total_are_refused():
    stages = [{"tokens": 1000}, {"tokens": 1000}]
    mix = {"sources": {"a": {"problem": "pydoc"}}, "stages": stages, "tokens": 1500}

    with pytest.raises(rc.ConfigError, match=r"mix\.stages"):
        rc.Experiment.from_dict({"mix": mix})


def test_sources_whose_default_encoders_differ_need_one_named(corpus):
    sources = {"a": {"problem": "pydoc"}, "b": {"problem": {"name": "given", "text": ["x"]}}}

    with pytest.raises(rc.ConfigError, match="different default encoders"):
        rc.Experiment.from_dict({"mix": {"sources": sources}})


@pytest.mark.parametrize(
    ("layout", "arguments"),
    [
        ("batches", {"batch_size": 4, "by_length": False, "max_length": 30, "too_long": "skip"}),
        ("windows", {"length": 16, "batch_size": 4, "stride": 8}),
        ("packed", {"length": 128, "batch_size": 2, "accumulate": 2}),
        ("streams", {"length": 16, "global_batch_size": 4}),
    ],
)
def test_layout_names_the_call(corpus, tmp_path, layout, arguments):
    tables = {"problem": corpus.problem(), "batches": {"layout": layout, **arguments}}
    first = rc.Experiment.from_dict(tables | {"run": {"workers": 1}}, tmp_path)

    run = load(first.out / "resolved.toml")

    train, valid = run.dataset["train"], run.dataset["valid"]
    assert rows(run.batches()) == rows(getattr(train, layout)(**arguments))
    # What only the config's layout takes is dropped where a runner asks for another.
    if layout != "batches":
        assert rows(run.batches("valid", max_tokens=99)) == rows(valid.batches(max_tokens=99))
    with pytest.raises(rc.ConfigError, match="'shift'"):
        run.batches(shfit=True)


@pytest.mark.parametrize("command", ["info", "run", "run --sweep params.n=1"])
def test_each_summary_names_its_source(config, cli, command):
    lines = [line.split() for line in cli(*command.split(), config).output.splitlines()]

    assert ["source", "big"] in lines and ["source", "small"] in lines


@pytest.mark.parametrize("too_long", ["truncate", "skip"])
def test_info_says_what_the_run_does_where_examples_are_too_long(config, cli, too_long):
    (config.parent / "big.txt").write_text(("moss " * 98 + "\n") * 50 + "moss stone\n" * 50)
    changes = ["batches.max_length=10", f"batches.too_long={too_long}", "mix.tokens=20000"]
    options = [f"--set={change}" for change in changes]
    rows(batches := load(config, *changes).batches())

    said = json.loads(cli("info", config, "--json", *options).stdout)["sources"]["big"]

    assert said["passes"] == pytest.approx(batches.drawn()["big"].passes, rel=0.05)
    assert said["lost"] == pytest.approx((4500 if too_long == "truncate" else 5000) / 5200)
    assert f"{said['lost']:.1%}" in cli("info", config, *options).stdout
