"""One package adds a kind, another adds plugins of it, and a config file uses them."""

import json
import sys
import tomllib

import pytest

import registry_core as rc
from support import ROOT, install

KIND = """
import abc
import registry_core as rc
from registry_core.testing import Contract

class Judge(abc.ABC):
    @abc.abstractmethod
    def score(self, text): ...

class JudgeContract(Contract):
    def test_a_score_is_not_negative(self, tmp_path):
        assert self.instance(tmp_path).score("moss") >= 0, "Scores start at 0."

@rc.hookimpl
def register_kinds():
    return {"judge": rc.Kind("judge", base=Judge, contract=JudgeContract)}
"""
PLUGINS = '''
import attrs
import registry_core as rc
from judges import Judge

@attrs.frozen
class Overlap(Judge):
    """Counts the examples that hold the text."""

    reference: rc.Problem
    weight: int = 1

    def score(self, text):
        return self.weight * sum(text in row["text"] for row in self.reference.examples("train"))

@attrs.frozen
class Panel(Judge):
    """Adds up other judges."""

    first: Judge
    bonus: int
    others: tuple[Judge, ...] = ()
    rounds: int = attrs.field(default=1, validator=attrs.validators.ge(1))

    def score(self, text):
        return self.bonus + sum(judge.score(text) for judge in (self.first, *self.others))

@rc.hookimpl
def register_judges():
    return {"overlap": Overlap}

@rc.hookimpl(specname="register_judges")
def register_the_panel():
    return {"panel": Panel}
'''
CONFIG = """
problem = {name = "given", text = ["moss"]}
run = {target = "job.py:main", workers = 1}

[judge]
name = "panel"
others = [{name = "overlap", reference = "pydoc", weight = 0}]

[judge.first]
name = "overlap"
reference = {name = "text", path = "notes.txt"}
"""
JOB = 'def main(run): return {"score": run.component("judge", bonus=100).score("owl")}'
OBSERVER = """
import registry_core as rc
heard = []

@rc.hookimpl(wrapper=True)
def run_started():
    heard.append("before")
    result = yield
    heard.append("after")
    return result

@rc.hookimpl(specname="run_started", trylast=True)
def last():
    heard.append("last")

@rc.hookimpl
def dataset_prepared(dataset):
    heard.append(len(dataset["train"]))
"""


@pytest.fixture
def add(tmp_path, monkeypatch):
    def add(name, source, **entry_points):
        install(tmp_path / name, name, source, entry_points)
        monkeypatch.syspath_prepend(tmp_path / name)

    yield add
    for name in ("judges", "fair_judges", "observer"):
        sys.modules.pop(name, None)


@pytest.fixture
def config(add, corpus, tmp_path):
    add("judges", KIND, kinds=["judge"])
    add("fair-judges", PLUGINS, judges=["overlap", "panel"])
    for name, text in {"a.toml": CONFIG, "job.py": JOB, "notes.txt": "owl\nan owl\noak\n"}.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "a.toml"


def load(config, *overrides):
    return rc.Experiment.from_file(config, overrides)


def test_a_config_uses_a_plugin_of_a_strangers_kind_with_a_nested_problem(config):
    run = load(config)

    assert run.run() == {"score": 102}

    tables = tomllib.loads((run.out / "resolved.toml").read_text())
    assert tables["judge"]["first"] == rc.describe(run.component("judge", bonus=0).first)
    assert tables["judge"]["rounds"] == 1
    assert tables["resolved"]["versions"]["fair-judges"] == "1.2"
    again = load(run.out / "resolved.toml")
    assert (again.run(), again.out) == ({"score": 102}, run.out)


def test_set_reaches_any_depth_and_a_new_name_drops_the_old_options(config):
    renamed = ["judge.first.reference.name=given", "judge.first.reference.text=['owl']"]

    assert load(config, "judge.first.weight=3").run() == {"score": 106}
    assert load(config, *renamed).run() == {"score": 101}


def test_an_edit_to_the_plugin_or_to_its_nested_text_makes_a_new_run(config, tmp_path):
    folders = {load(config).out}

    for file in ("notes.txt", "fair-judges/fair_judges.py"):
        (tmp_path / file).write_text((tmp_path / file).read_text() + "# owl\n")
        folders.add(load(config).out)

    assert len(folders) == 3


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("judge.name=pannel", "judge.name: .*'panel'"),
        ("judge.rounds=0", r"judge\.rounds: .*>= 1"),
        ("judge.first.reference.pth=x", r"'judge\.first\.reference\.pth'.*'path'"),
        ("jugde.name=panel", "'jugde'.*'judge'"),
    ],
)
def test_the_table_is_checked_before_any_work(config, cache, override, said):
    with pytest.raises(rc.Error, match=said):
        load(config, override)

    assert not (cache / "datasets").exists()


def test_a_runner_is_told_of_a_missing_table(config):
    with pytest.raises(rc.ConfigError, match=r"\[judge\]"):
        load(config, "judge.name=").run()


def test_list_info_and_check_know_the_kind(config, cli):
    check = ["check", "judge", "overlap", "--set=reference={name='given', text=['moss']}"]

    assert "Adds up other judges." in cli("list", "judges").stdout
    assert "Judges" in cli("list").stdout
    assert "overlap (judge, from fair-judges 1.2)" in cli("info", "overlap").stdout
    assert "ok    a score is not negative" in cli(*check).stdout
    assert "Scores start at 0." in cli(*check, "--set=weight=-1").stdout


def test_events_are_ordered_and_wrapped_across_installed_and_registered_plugins(config, add):
    add("observer", OBSERVER, events=["observer"])
    heard = __import__("observer").heard

    class Own:
        @rc.hookimpl(tryfirst=True)
        def run_started(self, experiment):
            heard.append(experiment)

        @rc.hookimpl
        def run_finished(self, results):
            heard.append(results)

    rc.register(Own())
    run = load(config)
    run.run()

    assert heard == [1, "before", run, "last", "after", {"score": 102}]


def test_the_example_logs_every_run(config, cli, tmp_path):
    for weight in (1, 2):
        settings = [f"--set=judge.first.weight={weight}", "--set=params.rate=0.5"]
        cli("--plugin", ROOT / "examples/log_runs.py", "run", config, *settings)

    lines = [json.loads(line) for line in (tmp_path / "runs/runs.jsonl").read_text().splitlines()]
    assert [line["event"] for line in lines] == ["started", "finished"] * 2
    assert [line["results"] for line in lines[1::2]] == [{"score": 102}, {"score": 104}]
    assert (lines[0]["run"], lines[0]["params"]) == (
        load(config, "params.rate=0.5").out.name,
        {"rate": 0.5},
    )


def test_a_kinds_name_must_fit_in_that_of_its_hook():
    with pytest.raises(rc.ConfigError, match="'my judge'"):
        rc.Kind("my judge", base=object)
