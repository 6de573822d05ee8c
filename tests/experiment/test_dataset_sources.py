"""`dataset = "DIR or URL"` in place of a problem."""

import itertools
import tomllib

import pytest

import registry_core as rc
from servers import serve_folder

BASE = """
dataset = "ids"
batches = {batch_size = 4}
run.workers = 1
"""
MORE = """
extends = "base.toml"
mix.sources.old.dataset = "ids"
mix.sources.new.problem = {name = "text", train = "new.txt"}
"""


@pytest.fixture
def folder(tmp_path):
    """A prepared dataset whose text is gone, and text for a second source."""
    (text := tmp_path / "old.txt").write_text("".join(f"moss {n}\n" for n in range(20_000)))
    problem = rc.problem("text", train=text, valid_fraction=0.1)
    rc.prepare(problem, {"name": "word", "size": 99}, out=tmp_path / "ids", workers=1)
    text.unlink()
    (tmp_path / "new.txt").write_text("".join(f"heron {n} moss\n" for n in range(20_000)))
    (tmp_path / "base.toml").write_text(BASE)
    (tmp_path / "more.toml").write_text(MORE)
    return tmp_path


def load(file, *overrides):
    return rc.Experiment.from_file(file, overrides)


def rows(batches):
    return [batch["text"].tolist() for batch in batches]


def test_a_dataset_needs_neither_its_text_nor_an_encoder(folder):
    run = load(folder / "base.toml", "sampler=fixed_unigram")

    assert rows(run.batches()) == rows(rc.load(folder / "ids")["train"].batches(batch_size=4))
    assert run.sampler.size == 99 and run.problems == {}
    assert load(run.out / "resolved.toml").out == run.out
    with pytest.raises(rc.ConfigError, match="dataset"):
        run.problem  # noqa: B018


def test_a_url_is_recorded_without_its_credentials(folder, cli, monkeypatch):
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    with serve_folder(folder) as server:
        run = load(folder / "base.toml", f"dataset={server.url}/ids?token=SECRET")

        assert rows(run.batches()) == rows(load(folder / "base.toml").batches())
        recorded = (run.out / "resolved.toml").read_text()
        assert tomllib.loads(recorded)["dataset"] == f"{server.url}/ids"
    assert "SECRET" not in recorded


@pytest.mark.parametrize("encoder", [(), ("encoder=word", "encoder.size=99")], ids=str)
def test_an_added_source_takes_the_encoder_of_the_dataset(folder, encoder):
    run = load(folder / "more.toml", *encoder)

    assert run.datasets["new"].encoder.tokens() == rc.load(folder / "ids").encoder.tokens()
    assert load(run.out / "resolved.toml").out == run.out != load(folder / "base.toml").out


def test_a_run_resumes_with_an_added_source_on_more_ranks_and_repeats_no_row(folder):
    first = load(folder / "base.toml").batches()
    seen = [number for batch in itertools.islice(first, 9) for number in batch["index"].tolist()]
    run, size = load(folder / "more.toml"), len(rc.load(folder / "ids")["train"])

    ranks = [run.batches(state=first.state_dict(), rank=rank, world_size=2) for rank in (0, 1)]

    for batch in itertools.chain.from_iterable(itertools.islice(zip(*ranks, strict=True), 15)):
        seen += batch["index"][batch["origin"] == list(run.datasets).index("old")].tolist()
    assert 60 < len(set(seen)) == len(seen) < size


def test_a_dataset_and_a_problem_replace_each_other(folder):
    new = load(folder / "base.toml", "problem=text", f"problem.train={folder / 'new.txt'}")
    back = load(new.out / "resolved.toml", f"dataset={folder / 'ids'}")
    both = load(folder / "more.toml", f"mix.sources.new.dataset={folder / 'ids'}")

    assert back.out == load(folder / "base.toml").out != new.out
    assert both.problems == {}


@pytest.mark.parametrize(
    ("file", "override", "error", "word"),
    [
        ("base", "encoder=byte", rc.ConfigError, "encoder"),
        ("base", "transforms=['dedup']", rc.ConfigError, "transforms"),
        ("base", "dataset=3", rc.ConfigError, "path or URL"),
        ("base", "dataset=nowhere", rc.DataError, "nowhere"),
        ("more", "encoder=byte", rc.ConfigError, r"\[encoder\]"),
        ("more", "encoders.text=3", rc.ConfigError, r"encoder\.name"),
        ("more", "mix.sources.old.transforms=['dedup']", rc.ConfigError, r"old\.transforms"),
    ],
)
def test_what_cannot_apply_to_a_dataset_is_refused(folder, file, override, error, word):
    with pytest.raises(error, match=word):
        load(folder / f"{file}.toml", override)
