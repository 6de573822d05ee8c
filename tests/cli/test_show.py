"""`show` on masks, tags, steps and dropped rows, and what `info` says of them."""

import itertools
import json
import os
import re
import subprocess
import sys

import attrs
import pytest

import registry_core as rc
from support import command

HOSTILE = "\x1b[2J⟧"


@attrs.frozen
class Answers(rc.Problem):
    """Only what follows the colon is scored."""

    splits = ("train",)
    tracks = {"text_mask": rc.Track("text")}  # noqa: RUF012

    def read(self, part):
        texts = ["who hoots: the owl", f"{HOSTILE}: é{HOSTILE}"]
        yield {"text": texts, "text_mask": [[(text.index(":") + 2, len(text))] for text in texts]}


@pytest.fixture
def answers(tmp_path):
    return rc.prepare(Answers(), "byte", out=tmp_path / "ids", workers=1).path


def test_scored_text_is_in_brackets_that_users_text_cannot_fake(cli, answers):
    shown = cli("show", answers).stdout

    assert "who hoots: ⟦the owl<EOS>⟧" in shown
    assert r"\x1b[2J\u27e7: ⟦é\x1b[2J\u27e7<EOS>⟧" in shown


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_on_a_terminal_scored_text_is_green_and_nothing_else_steers_it(answers, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    screen, terminal = os.openpty()

    subprocess.run(command("show", answers), stdout=terminal, check=True)

    shown = os.read(screen, 10**4).decode()
    os.close(screen), os.close(terminal)
    assert "who hoots: \x1b[32m\x1b[1mthe owl<EOS>\x1b[0m" in shown
    assert set(re.findall("\x1b.{3}", shown)) == {"\x1b[32", "\x1b[1m", "\x1b[0m"}


def test_info_counts_scored_tokens_and_gives_the_lengths(cli, answers, tmp_path):
    lines = ["x" * size for size in range(1, 201)]
    plain = rc.prepare(rc.problem("rows", train=lines), "byte", workers=1).path

    masked = [line.split() for line in cli("info", answers).stdout.splitlines()]
    header = next(line for line in masked if "scored" in line)
    assert masked[masked.index(header) + 1][header.index("scored")] == str(8 + 10)
    assert cli("info", plain).stdout.split()[-5:] == ["train", "text", "101", "199", "201"]


@pytest.mark.parametrize("encoder", ["byte", "word", "subword"])
def test_each_word_is_shown_with_its_tag(cli, tmp_path, encoder):
    (tmp_path / "a.conll").write_text("Owls O\nof O\nKraków B-loc\n\nMoss O\n", "utf-8")
    data = rc.prepare(rc.problem("tagged", train=tmp_path / "a.conll"), encoder, workers=1)

    shown = cli("show", data.path).stdout

    assert "Owls/O of/O Kraków/B-loc\n" in shown and "a.conll:5" in shown


def test_a_row_with_no_label_is_not_shown_with_the_last_class(cli, tmp_path):
    (tmp_path / "train.jsonl").write_text('{"text": "a", "label": "owl"}')
    (tmp_path / "test.jsonl").write_text('{"text": "b", "label": -1}')
    problem = rc.problem("text", path=tmp_path, values={"label": "label"})

    shown = cli("show", rc.prepare(problem, "byte", workers=1).path, "--split=test").stdout

    assert "none (-1)" in shown


MIX = """
encoder = "word"
run.workers = 1
mix.sources.a.problem = {name = "text", train = "a.txt"}
mix.sources.b = {problem = {name = "text", train = "b.txt"}, transforms = [{name = "length", min_words = 2}]}
"""  # noqa: E501


@pytest.fixture
def config(tmp_path):
    for name in "ab":
        lines = (f"{name}{number}" + " moss" * (number % 4) for number in range(1, 61))
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
    (tmp_path / "mix.toml").write_text(MIX)
    return tmp_path / "mix.toml"


@pytest.mark.parametrize(
    "batches",
    [
        "{batch_size=3, shift=true}",
        "{layout='packed', length=12, batch_size=2}",
        "{length=7, batch_size=2}",
    ],
)
def test_a_step_shows_each_ranks_rows_with_their_files_and_lines(cli, config, batches):
    run = rc.Experiment.from_file(config, [f"batches={batches}"])

    shown = cli("show", config, f"--set=batches={batches}", "--step=17", "--world-size=2").stdout

    encoder = run.datasets["a"].encoder
    for rank, text in enumerate(shown.split("Step")[1:]):
        batch = next(itertools.islice(run.batches(rank=rank, world_size=2), 17, None))
        names = re.findall(r"\b[ab]\d+", encoder.decode(batch["text"].ravel().tolist()))
        assert re.findall(r"\b[ab]\d+", text) == names != []
        assert all(f"{name[0]}.txt:{name[1:]}\n" in text for name in names)
    assert rank == 1 and encoder.decode([encoder.specials.pad]) not in shown


def test_steps_can_be_counted_from_the_state_of_another_config(cli, config):
    options = ["batches.batch_size=3", "mix.sources.a.weight=1", "mix.sources.b.weight=5"]
    first = rc.Experiment.from_file(config, options[:1]).batches()
    list(itertools.islice(first, 7))
    (file := config.with_name("state.json")).write_text(json.dumps(first.state_dict()))
    run, show = rc.Experiment.from_file(config, options), [f"--set={each}" for each in options]

    shown = cli("show", config, *show, "--state", file, "--step=4", "--world-size=2").stdout

    ranks = (run.batches(state=first.state_dict(), rank=rank, world_size=2) for rank in (0, 1))
    rows = [n for each in ranks for n in next(itertools.islice(each, 4, None))["index"].tolist()]
    assert list(map(int, re.findall(r"example (\d+)", shown))) == rows
    assert "JSON" in cli("show", config, *show, "--state", config).stderr


def test_dropped_rows_come_with_their_rule_and_origin(cli, config):
    problem = ["text", "--path", config.with_name("b.txt")]

    shown = cli("show", *problem, "--transform={name='length', min_words=2}", "--dropped", "-n2")

    assert shown.stdout.split() == [
        *["0", "text", "b4", "dropped", "by", "length", "origin", "b.txt:4"],
        *["1", "text", "b8", "dropped", "by", "length", "origin", "b.txt:8"],
    ]
    assert "No rows" in cli("show", *problem, "--dropped").stdout
    assert "b: b.txt:4" in cli("show", config, "--dropped").stdout


def test_a_step_needs_a_config_whose_run_gets_that_far(cli, config):
    short = ["--set=batches.batch_size=3", "--set=mix.tokens=50"]

    assert "ends before" in cli("show", config, *short, "--step=99").stderr
    assert ".toml" in cli("show", "pydoc", "--step=1").stderr


def test_update_encodes_a_new_file_with_the_old_vocabulary(cli, tmp_path):
    (folder := tmp_path / "text").mkdir()
    (folder / "a.txt").write_text("owl moss\n")
    prepare = ["prepare", "text", "--path", folder, "--encoder=word", "--out", tmp_path / "ids"]
    cli(*prepare, "--workers=1")
    tokens = rc.load(tmp_path / "ids").encoder.tokens()
    (folder / "b.txt").write_text("moss heron\n")

    assert "--update" in cli(*prepare).stderr
    assert cli(*prepare, "--update", "--workers=1").exit_code == 0

    assert rc.load(tmp_path / "ids").encoder.tokens() == tokens
    assert "b.txt:1" in cli("show", tmp_path / "ids").stdout


def test_a_config_that_names_a_dataset_says_that_it_holds_no_dropped_rows(cli, answers, tmp_path):
    (tmp_path / "a.toml").write_text(f"dataset = '{answers}'")

    assert "its problem" in cli("show", tmp_path / "a.toml", "--dropped").stderr
