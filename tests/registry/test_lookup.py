import json
import re
import sys
import textwrap

import pytest

import registry_core as rc
from support import install, run

PLUGIN = '''
import functools
import attrs
import registry_core as rc

@attrs.frozen
class Proverbs(rc.Problem):
    """One proverb."""

    word: str = "moss"
    splits = ("train",)

    def read(self, split):
        yield {"text": [self.word]}

@rc.hookimpl
def register_problems():
    return {"proverbs": Proverbs}
'''
FAMILY = PLUGIN.replace(
    '{"proverbs": Proverbs}',
    '{f"proverbs/{w}": functools.partial(Proverbs, word=w) for w in ("owl", "oak", "elm")}',
)


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Install a distribution that offers a problem."""
    before = set(sys.modules)

    def add(name, source, entry_point="proverbs", **options):
        install(tmp_path / name, name, source, {"problems": [entry_point]}, **options)
        monkeypatch.syspath_prepend(tmp_path / name)

    yield add
    for module in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[module], "__file__", "")):
            del sys.modules[module]


def test_an_installed_plugin_is_found_and_takes_options(add):
    add("sayings", PLUGIN)

    assert list(rc.problem("proverbs", word="owl").examples("train")) == [{"text": "owl"}]


def test_a_look_up_imports_one_plugin_and_nothing_slow():
    code = "import sys, registry_core as rc; rc.encoder('byte'); print(*sys.modules)"

    modules = run(sys.executable, "-c", code).stdout.split()

    plugins = [m for m in modules if re.fullmatch(r"registry_plugins\.\w+\.[a-z]\w*", m)]
    assert plugins == ["registry_plugins.encoders.byte"]
    assert not {"requests", "tqdm", "torch", "click", "cloudpickle"} & set(modules)


def test_listing_imports_no_heavy_library():
    code = textwrap.dedent("""
        import sys
        from registry_core.cli.main import main
        main(["list"], standalone_mode=False)
        print(*sys.modules)
    """)

    modules = set(run(sys.executable, "-c", code).stdout.splitlines()[-1].split())

    assert "registry_plugins.problems.lm1b" in modules
    assert not {"requests", "lxml", "sentencepiece", "tokenizers", "pyarrow", "torch"} & modules


def test_a_family_has_one_entry_point_and_one_line(add, cli):
    add("sayings", FAMILY)

    assert rc.problem("proverbs/oak").word == "oak"
    assert cli("list", "problems").stdout.count("  proverbs/") == 1
    assert "proverbs/owl, proverbs/oak, proverbs/elm" in cli("info", "proverbs").stdout
    with pytest.raises(rc.NotFoundError, match="proverbs/owl, proverbs/oak"):
        rc.problem("proverbs/ash")


@pytest.mark.parametrize(
    ("name", "nearest"), [("lm1b/subwrod", "lm1b/subword"), ("lm1b", "lm1b/"), ("PyDoc", "pydoc")]
)
def test_an_unknown_name_suggests_the_nearest(name, nearest):
    with pytest.raises(rc.NotFoundError, match=f"'{nearest}"):
        rc.problem(name)


@pytest.mark.parametrize(
    ("source", "requires", "cause"),
    [
        ("import no_such_library", "", "no_such_library"),
        ("import sys; sys.exit(3)", "", "SystemExit"),
        (PLUGIN, "registry-core>=99", "needs registry-core>=99"),
        ("import registry_core as rc; rc.require_core('>=99')", "", "needs registry-core>=99"),
        (PLUGIN.replace("_problems", "_problem"), "", "'register_problems'"),
        (PLUGIN.replace("@rc.hookimpl", ""), "", "marked with @rc.hookimpl"),
        (PLUGIN.replace("_problems()", "_problems(app)"), "", "takes no arguments"),
        (PLUGIN.replace('{"proverbs": Proverbs}', "[Proverbs]"), "", "dict"),
        (PLUGIN.replace('return {"proverbs": Proverbs}', "pass"), "", "dict"),
        (PLUGIN.replace(": Proverbs}", ": Proverbs()}"), "", "subclass of rc.Problem"),
        (PLUGIN.replace('"proverbs"', '"sayings"'), "", "entry point"),
        (PLUGIN.replace("@attrs.frozen", ""), "", "@attrs.frozen"),
        (PLUGIN.replace("splits =", "split ="), "", "Proverbs lacks splits"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_broken_plugin_breaks_only_its_own_names(add, cli, source, requires, cause):
    add("sayings", source, requires=requires)

    with pytest.raises(rc.PluginError, match=r"sayings 1\.2") as caught:
        rc.problem("proverbs")

    assert cause in str(caught.value)
    assert rc.problem("pydoc").count("valid") > 0
    assert "pydoc" in cli("list").stdout
    assert cli("--help").exit_code == 0
    report = cli("plugins").stdout
    assert cause in report
    assert ["problem", "proverbs", "sayings", "1.2", "broken"] in map(
        str.split, report.splitlines()
    )


@pytest.mark.parametrize("rule", ["old-sayings", "Old_Sayings:proverbs", "other, old-sayings"])
def test_a_clash_names_both_packages_and_can_be_settled(add, cli, monkeypatch, rule):
    add("old-sayings", PLUGIN)
    add("new-sayings", PLUGIN.replace("moss", "fern"))

    with pytest.raises(rc.PluginError) as caught:
        rc.problem("proverbs")
    assert "old-sayings 1.2" in str(caught.value) and "new-sayings 1.2" in str(caught.value)
    assert all(f"DISABLE={age}-sayings:proverbs" in str(caught.value) for age in ("old", "new"))
    assert cli("plugins").stdout.count("name clash") == 2

    monkeypatch.setenv("REGISTRY_CORE_DISABLE", rule)
    assert rc.problem("proverbs").word == "fern"


def test_a_full_name_does_not_silently_replace_a_member_of_a_family(add):
    add("sayings", FAMILY)
    add("usurper", PLUGIN.replace('"proverbs"', '"proverbs/oak"'), "proverbs/oak")

    with pytest.raises(rc.PluginError, match="claimed by"):
        rc.problem("proverbs/oak")
    assert rc.problem("proverbs/elm").word == "elm"


def test_a_file_is_a_plugin_without_packaging(tmp_path, cli):
    (tmp_path / "json.py").write_text(PLUGIN)

    shown = cli("--plugin", tmp_path / "json.py", "show", "proverbs")

    assert shown.stdout.split() == ["0", "text", "moss"]
    assert sys.modules["json"] is json


def test_registering_again_replaces_and_registering_over_another_clashes(tmp_path):
    for word in ("moss", "fern"):
        (tmp_path / "mine.py").write_text(PLUGIN.replace("moss", word))
        rc.register(tmp_path / "mine.py")
        assert rc.problem("proverbs").word == word

    (tmp_path / "mine.py").write_text(PLUGIN.replace('"proverbs"', '"pydoc"'))
    rc.register(tmp_path / "mine.py")
    with pytest.raises(rc.PluginError, match=r"registry-core .*mine\.py"):
        rc.problem("pydoc")


@pytest.mark.parametrize(
    ("source", "cause"),
    [("x = 1", "@rc.hookimpl"), ("def f(:", "SyntaxError"), (None, "not exist")],
)
def test_a_file_that_is_no_plugin_is_a_message(tmp_path, cli, source, cause):
    if source:
        (tmp_path / "mine.py").write_text(source)

    result = cli("--plugin", tmp_path / "mine.py", "list")

    assert result.exit_code == 1
    assert "mine.py" in result.stderr and cause in result.stderr
