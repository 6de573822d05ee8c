"""An old result is never served as new, and an unchanged run keeps its folder."""

import json
import logging
import os
import shutil
import sys

import pytest

import registry_core as rc
from support import ROOT

CONFIG = """
problem = {name = "given", text = ["a b b", "c b"]}
encoder = {name = "word", size = 4}
run = {target = "job.py:main", workers = 1}
params = {notes = "notes.txt"}
"""
JOB = """
import pathlib, attrs, job_helper

@attrs.frozen
class Params:
    notes: pathlib.Path
    rate: float = 0.25

def main(run):
    params = run.params_as(Params)
    return params.notes.read_text(), params.rate, job_helper.STEPS
"""


@pytest.fixture
def project(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write_project(tmp_path / "project")
    sys.modules.pop("job_helper", None)


def write_project(folder):
    folder.mkdir()
    files = {"a.toml": CONFIG, "job.py": JOB, "job_helper.py": "STEPS = 1", "notes.txt": "mine"}
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def load(folder, *overrides, name="a.toml"):
    return rc.Experiment.from_file(folder / name, overrides)


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("target", ["job.py:main", "job:main"])
@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [("job.py", "0.25", "0.5", ("mine", 0.5, 1)), ("job_helper.py", "1", "2", ("mine", 0.25, 2))],
)
def test_an_edit_to_the_runner_makes_a_new_run(
    project, monkeypatch, target, file, old, new, expected
):
    monkeypatch.syspath_prepend(project)
    monkeypatch.delitem(sys.modules, "job", raising=False)
    edit(project / "a.toml", "job.py:main", target)
    first = load(project)
    assert first.run() == ("mine", 0.25, 1)
    assert load(project).out == load(first.out, name="resolved.toml").out == first.out

    edit(project / file, old, new)

    second = load(project)
    assert second.run() == expected
    assert first.out != second.out == load(first.out, name="resolved.toml").out
    with pytest.raises(rc.ConfigError, match=r"differs in resolved\.code"):
        load(project, f"run.out={first.out}").run()


def test_an_edit_to_a_file_of_a_component_makes_a_new_run(project):
    counts, words = project / "counts.txt", project / "words.txt"
    counts.write_text("".join(f"w{number},3\n" for number in range(9)))
    words.write_text("a\nb\n")
    edit(project / "a.toml", "size = 4", 'vocab = "words.txt"')
    settings = ["sampler.name=fixed_unigram", f"sampler.vocab={counts}"]
    folders = [load(project, *settings).out, load(project, *settings).out]

    edit(counts, "w1,3", "w1,4")
    folders.append(load(project, *settings).out)
    words.write_text("a\nb\nunused\n")
    folders.append(load(project, *settings).out)

    assert folders[0] == folders[1] and len(set(folders)) == 3


def test_params_are_recorded_and_their_paths_start_where_they_were_written(
    project, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("another")
    (tmp_path / "here.txt").write_text("here")
    run, changed = load(project), load(project, "params.notes=here.txt")

    assert (run.run()[0], changed.run()[0]) == ("mine", "here")
    assert run.params == {"notes": "notes.txt"}
    recorded = json.loads((run.out / "params.json").read_text())
    assert recorded == {"notes": str(project / "notes.txt"), "rate": 0.25}
    # The same words, but another file.
    with pytest.raises(rc.ConfigError, match=r"params\.notes"):
        load(project, "params.notes=notes.txt").run()
    monkeypatch.chdir(project)
    assert load(run.out, name="resolved.toml").run()[0] == "mine"
    assert load(changed.out, name="resolved.toml").run()[0] == "here"


def test_a_released_config_keeps_its_folder_in_a_later_version_until_it_is_changed(
    tmp_path, monkeypatch
):
    released = ROOT / "tests/released"
    rc.register(released / "released_plugins.py")
    monkeypatch.setattr("registry_core.experiment.resolved.__version__", "9.0")
    shutil.copy(released / "resolved.toml", tmp_path)
    folder = json.loads((released / "expected.json").read_text("utf-8"))["run"]["folder"]

    same = load(tmp_path, "run.workers=1", "params.rate=0.5", name="resolved.toml")
    other = load(tmp_path, "params.rate=0.7", name="resolved.toml")

    assert same.out == load(same.out, name="resolved.toml").out == tmp_path / "runs" / folder
    assert "\ncode = " in (other.out / "resolved.toml").read_text()


def test_run_shows_the_summary_that_prepare_shows(project, cli):
    result = cli("run", project / "a.toml")

    assert "tokens are unknown" in result.output
    assert cli("info", load(project).dataset.path).stdout.partition("Tokens in")[0] in result.output


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_config_runs_in_a_folder_whose_name_is_not_utf8(project, tmp_path, cli, monkeypatch):
    # pytest-xdist cannot send a captured log line that holds such a name.
    monkeypatch.setattr(logging.getLogger("registry_core"), "propagate", False)
    folder = write_project(tmp_path / os.fsdecode(b"caf\xe9"))

    assert cli("run", folder / "a.toml").exit_code == 0

    again = load(load(folder).out, name="resolved.toml")
    assert again.run()[0] == "mine"
    assert list((folder / "runs").iterdir()) == [again.out]


def test_a_name_that_starts_with_a_tilde_is_a_file(project, monkeypatch):
    monkeypatch.chdir(project)
    (project / "a.toml").rename("~a.toml")
    (project / "job.py").rename("~job.py")
    (project / "notes.txt").rename("~notes.txt")

    run = rc.Experiment.from_file("~a.toml", ["run.target=~job.py:main", "params.notes=~notes.txt"])

    assert run.run()[0] == "mine"


@pytest.mark.parametrize(
    "line",
    [
        "params.x = " + "[" * 5000 + "]" * 5000,
        "params" + ".x" * 2000 + " = 1",
        "params.x = " + "9" * 400,
        "params.x = " + "9" * 5000,
        *(f'run.target = "{each}:main"' for each in [".", "..a", "a.", "a\\u0000.py", "json.x.y"]),
        f'run.target = "{"a" * 5000}.py:main"',
    ],
    ids=lambda line: line[:24],
)
def test_a_config_past_reason_is_a_short_error(tmp_path, line):
    (tmp_path / "a.toml").write_text(f'problem.name = "pydoc"\n{line}')

    with pytest.raises(rc.ConfigError) as caught:
        load(tmp_path).run()

    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize("kind", ["layout", "objective"])
def test_an_edit_to_the_users_layout_or_objective_starts_a_new_run(project, cli, kind):
    cli("new", kind, "mine", "--out", project / "mine")
    plugin = project / "mine" / f"mine_{kind}.py"
    settings = [f"run.plugins=['{plugin}']", f"batches.{kind}=mine", "batches.batch_size=2"]
    first = load(project, *settings).out
    assert load(project, *settings).out == load(first, name="resolved.toml").out == first

    plugin.write_text(plugin.read_text() + "# An edit.\n")

    assert load(project, *settings).out != first


def test_a_layout_of_run_plugins_drops_the_settings_that_it_does_not_take(project, cli):
    cli("new", "layout", "mine", "--out", project / "mine")
    (project / "b.toml").write_text("extends = 'a.toml'\nbatches.max_tokens = 64")
    plugins = f"run.plugins=['{project / 'mine/mine_layout.py'}']"

    run = load(project, plugins, "batches.layout=mine", name="b.toml")

    assert run.batches().settings.name == "mine"
