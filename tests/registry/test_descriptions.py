"""One description makes a component, at any depth, and comes back from it."""

import functools
import json
import re
import types

import attrs
import pytest

import registry_core as rc


@attrs.frozen
class Joined(rc.Problem):
    first: rc.Problem
    others: tuple[rc.Problem, ...] = ()
    named: dict[str, rc.Problem] = attrs.field(factory=dict)
    encoder: rc.Encoder | None = None
    limit: int | None = 2
    splits = ("train",)

    def read(self, split):
        for inner in (self.first, *self.others, *self.named.values()):
            yield {"text": [row["text"] for row in inner.examples(split, num_samples=self.limit)]}


@pytest.fixture(autouse=True)
def plugin():
    names = {"joined": Joined, "joined/one": functools.partial(Joined, limit=1)}
    rc.register(types.SimpleNamespace(register_problems=rc.hookimpl(lambda: names)))


def test_a_field_takes_an_instance_a_name_or_a_table_and_is_described_again(tmp_path):
    (tmp_path / "a.txt").write_text("owl\n")
    text = {"name": "text", "train": str(tmp_path / "a.txt")}
    inner = {"name": "joined/one", "first": rc.problem("pydoc")}

    made = rc.create(
        "problem",
        {"name": "joined", "first": text, "others": [inner]},
        named={"a": "pydoc"},
        encoder="byte",
        limit=None,
    )

    table = json.loads(json.dumps(rc.describe(made)))
    assert rc.create("problem", table) == made and made.encoder == rc.encoder("byte")
    assert (table["others"][0]["name"], table["named"], table["limit"]) == (
        "joined/one",
        {"a": {"name": "pydoc"}},
        None,
    )


@pytest.mark.parametrize(
    ("first", "said"),
    [
        ({"name": "pydco"}, r"problem\.first\.name.*'pydco'"),
        (
            {"name": "joined", "first": {"name": "pydoc", "x": 1}},
            r"no option 'problem\.first\.first\.x'",
        ),
        ({"path": "a"}, r"problem\.first\.name is missing"),
        (3, "Problem"),
    ],
)
def test_a_mistake_at_any_depth_names_its_key(cli, first, said):
    def inline(value):
        is_table = isinstance(value, dict)
        return (
            "{" + ",".join(f"{k}={inline(v)}" for k, v in value.items()) + "}"
            if is_table
            else json.dumps(value)
        )

    result = cli("show", "joined", "--set", f"problem.first={inline(first)}")

    assert result.exit_code == 1 and re.search(said, result.stderr), result.stderr


def test_set_reaches_into_nested_components(cli, tmp_path):
    (tmp_path / "a.txt").write_text("owl\n")
    settings = [
        "problem.first=joined",
        "problem.first.first.name=text",
        f"problem.first.first.path={tmp_path / 'a.txt'}",
    ]

    assert cli("show", "joined", *(f"--set={each}" for each in settings)).stdout.split() == [
        "0",
        "text",
        "owl",
    ]


def test_an_alias_is_described_by_its_first_name_and_a_preset_keeps_its_own():
    assert rc.describe(rc.problem("languagemodel_lm1b32k")) == {"name": "lm1b/subword"}
    assert rc.describe(attrs.evolve(rc.problem("iwslt2017/en-it")))["name"] == "iwslt2017/en-it"


def test_an_option_called_name_does_not_hide_the_plugins():
    exporter = rc.create("exporter", "tfrecord", name="mine")

    assert rc.describe(exporter)["name"] == "tfrecord"
    assert rc.create("exporter", rc.describe(exporter)) == exporter


def test_a_class_with_no_name_cannot_be_described():
    with pytest.raises(rc.ConfigError, match=r"rc\.register"):
        rc.describe(type("Mine", (Joined,), {})(rc.problem("pydoc")))
