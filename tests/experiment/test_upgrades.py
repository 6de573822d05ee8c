"""An upgrade of registry-core costs no run its folder, and so no checkpoint."""

import json
import os
import re
import shutil

import pytest

import registry_core as rc
from support import ROOT

RELEASED = ROOT / "tests/released/v0_2"
RUNS = json.loads((RELEASED / "expected.json").read_text("utf-8"))["runs"]
NEWER = property(lambda plugin: "9.0", lambda plugin, version: None)


@pytest.fixture
def project(tmp_path):
    """What a user of 0.2.0 has: configs, a runner, and the folders of runs that have begun."""
    here = shutil.copytree(RELEASED, tmp_path / "p", ignore=shutil.ignore_patterns("datasets"))
    for file in here.glob("runs/*/resolved.toml"):
        file.write_text(file.read_text().replace("{here}", here.as_posix()))
    return here


def load(config, *overrides):
    return rc.Experiment.from_file(config, ["run.workers=1", *overrides])


def as_of_0_2(out, **digests):
    """Make a run's record one of 0.2.0, whose digests covered the shipped code."""
    text = (out / "resolved.toml").read_text().replace(f'"{rc.__version__}"', '"0.2.0"')
    for key, digest in digests.items():
        text = re.sub(f'(?m)^{key} = ".*"', f'{key} = "{digest}"', text)
    (out / "resolved.toml").write_text(text)
    return out.rename(out.with_name("0123456789ab"))


def test_the_users_own_config_finds_the_folder_of_its_released_run(project):
    folder = project / "runs" / RUNS["single"]["folder"]

    assert load(project / "single.toml").out == folder
    assert load(project / "single.toml", f"run.out={folder}").out == folder
    for change in ("params.rate=0.7", "batches.seed=1", "transforms.0.max_words=999"):
        assert load(project / "single.toml", change).out != folder
    with (project / "runner.py").open("a") as runner:
        runner.write("# An edit.\n")
    assert load(project / "single.toml").out != folder


def test_our_version_does_not_name_a_run(project, monkeypatch):
    first = load(project / "single.toml", "params.rate=1").out
    shutil.rmtree(first)
    monkeypatch.setattr("registry_core.experiment.resolved.__version__", "9.0")
    monkeypatch.setattr("registry_core.registry.plugins.Plugin.version", NEWER)
    monkeypatch.setenv("REGISTRY_CORE_CACHE", str(project / "another cache"))

    assert load(project / "single.toml", "params.rate=1").out == first


def test_shipped_code_does_not_name_a_run(project):
    def code(*overrides):
        text = (load(project / "single.toml", *overrides).out / "resolved.toml").read_text()
        return re.search("(?m)^code = .*", text)[0]

    assert code("sampler=uniform") == code("sampler=log_uniform") == code()


@pytest.mark.parametrize("edited", [None, "runner.py", "counts.txt"])
def test_a_released_run_with_a_shipped_sampler_is_found_until_its_files_change(project, edited):
    (project / "counts.txt").write_text("".join(f"w{number},3\n" for number in range(99)))
    sampler = ["sampler=fixed_unigram", f"sampler.vocab={project / 'counts.txt'}"]
    # What 0.2.0 itself records for this runner and sampler.
    folder = as_of_0_2(load(project / "single.toml", *sampler).out, code="8467702669d28df3")
    if edited:
        with (project / edited).open("a") as file:
            file.write("w,3\n" if edited == "counts.txt" else "# An edit.\n")
        os.utime(project / edited, (0, 0))  # As `cp -p` or a backup may leave it.

    assert (load(project / "single.toml", *sampler).out == folder) == (edited is None)


def test_an_option_that_an_upgrade_added_does_not_part_a_group_of_runs(project, cli):
    shutil.rmtree(project / "runs" / RUNS["mixed"]["folder"])
    load(project / "single.toml", "batches.seed=1").out  # noqa: B018

    rows = json.loads(cli("runs", project / "runs", "--over", "batches.seed", "--json").stdout)

    assert [len(row["runs"]) for row in rows] == [2]


def test_a_released_config_keeps_the_datasets_that_it_names(project):
    first = load(project / "mixed.toml", "params.n=1")
    paths = [each.path for each in first.datasets.values()]
    folder = as_of_0_2(first.out)
    # As if preparing now kept other rows.
    (project / "text/short.txt").write_text("".join(f"owl {number}\n" for number in range(50)))

    again, changed = load(folder / "resolved.toml"), load(folder / "resolved.toml", "params.n=2")

    assert ([each.path for each in again.datasets.values()], again.out) == (paths, folder)
    assert load(changed.out / "resolved.toml").out == changed.out != folder
