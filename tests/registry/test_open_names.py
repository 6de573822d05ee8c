"""A name that ends in /* stands for every name that starts as it does."""

import json
import pickle
import sys

import attrs
import pytest

import registry_core as rc

PLUGIN = '''
import functools
import attrs
import registry_core as rc

@attrs.frozen
class Echo(rc.Problem):
    """Says its name."""

    _member: str
    times: int = 1
    splits = ("train",)

    def read(self, split):
        yield {"text": [self._member] * self.times}

@rc.hookimpl
def register_problems():
    return {
        "echo/*": Echo,
        "again/*": Echo,
        "echo/twice/*": functools.partial(Echo, times=2),
        "echo/owl": functools.partial(Echo, member="hoot"),
    }
'''


@pytest.fixture
def register(tmp_path):
    def register(source=PLUGIN, name="echo_plugin"):
        (tmp_path / f"{name}.py").write_text(source)
        rc.register(tmp_path / f"{name}.py")

    yield register
    sys.modules.pop("echo_plugin", None)


def said(name):
    return [row["text"] for row in rc.problem(name).examples("train")]


def test_the_class_is_given_the_rest_of_the_name_and_the_nearest_name_wins(register):
    register()

    assert said("echo/Moss/green") == ["Moss/green"]
    assert said("echo/twice/moss") == ["moss", "moss"]
    assert said("echo/owl") == ["hoot"]


@pytest.mark.parametrize("name", ["echo", "echo/"])
def test_the_star_does_not_stand_for_nothing(register, name):
    register()

    with pytest.raises(rc.NotFoundError, match=r"echo/\*"):
        rc.problem(name)


def test_descriptions_have_the_full_name_however_the_component_was_made(register):
    register()
    problem = rc.problem("again/moss", times=3)

    copies = [problem, pickle.loads(pickle.dumps(problem)), attrs.evolve(problem)]

    assert [rc.describe(each) for each in copies] == [{"name": "echo/moss", "times": 3}] * 3


def test_each_name_is_a_dataset_of_its_own(register, tmp_path):
    register()
    (tmp_path / "run.toml").write_text('[problem]\nname = "echo/fern"\n[encoder]\nname = "byte"\n')

    moss = rc.prepare("echo/moss", "byte", workers=1)
    fern = rc.Experiment.from_file(tmp_path / "run.toml").dataset

    assert [each.manifest.recipe.problem.name for each in (moss, fern)] == [
        "echo/moss",
        "echo/fern",
    ]
    assert moss.manifest.fingerprint != fern.manifest.fingerprint


def test_list_and_info_show_it(cli):
    assert "hf/*" in cli("list", "problems").stdout
    for asked, shown in [("hf", "hf/*"), ("hf/*", "hf/*"), ("hf/acme/owls", "hf/acme/owls")]:
        about = json.loads(cli("info", asked, "--json").stdout)
        assert (about["name"], about["alias_of"]) == (shown, None)
        assert "member" not in [option["name"] for option in about["options"]]


def test_a_name_that_another_package_covers_is_a_clash(register, monkeypatch):
    register(PLUGIN.replace('"echo/owl"', '"hf/acme/owls"'))
    with pytest.raises(rc.PluginError, match="registry-core:hf/acme/owls"):
        rc.problem("hf/acme/owls")

    for name in ("hf/acme/owls", "hf/*"):
        monkeypatch.setenv("REGISTRY_CORE_DISABLE", f"registry-core:{name}")
        assert said("hf/acme/owls") == ["hoot"]


def test_a_class_without_the_field_is_refused(register):
    with pytest.raises(rc.PluginError, match="_member"):
        register(PLUGIN.replace("_member", "word"))
