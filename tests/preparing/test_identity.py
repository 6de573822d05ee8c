"""What makes a dataset another dataset, and what does not."""

import json
import os
import shutil
import sys
from pathlib import Path

import attrs
import pytest

import registry_core as rc
import registry_plugins
from registry_core.preparing.recipe import IDS_VERSION
from registry_core.registry.code import source_files
from support import run, texts_of
from toys import Letters, Table


@attrs.frozen
class Cats(rc.Problem):
    splits = ("train",)

    def read(self, split):
        yield {"text": [type(self).__name__]}


@attrs.frozen
class Dogs(Cats):
    pass


@attrs.frozen
class Lower:
    change = staticmethod(str.lower)


@attrs.frozen
class Upper:
    change = staticmethod(str.upper)


@attrs.frozen
class Mapped(rc.Problem):
    inner: rc.Problem
    how: object
    splits = ("train",)

    def read(self, split):
        yield {
            "text": [
                self.how.change(row["text"]) for row in self.inner.examples(self.inner.splits[-1])
            ]
        }


def test_nested_classes_and_their_files_count(tmp_path):
    found = [Mapped(Cats(), Lower()), Mapped(Dogs(), Lower()), Mapped(Dogs(), Upper())]
    assert [texts_of(rc.prepare(each, "byte"), "train") for each in found] == [
        ["cats"],
        ["dogs"],
        ["DOGS"],
    ]

    for word in ("owl", "moss"):
        (tmp_path / "a.txt").write_text(word)
        wrapper = Mapped(rc.problem("text", test=tmp_path / "a.txt"), Upper())
        assert texts_of(rc.prepare(wrapper, "byte"), "train") == [word.upper()]


def test_a_scripts_problem_that_reads_a_global_gets_this_runs_data(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, attrs, registry_core as rc\nROWS = sys.argv[1:]\n@attrs.frozen\n"
        "class P(rc.Problem):\n    splits = ('train',)\n    def read(self, _): yield "
        "{'text': ROWS}\n"
        "print(len(rc.prepare(P(), 'byte')['train']))"
    )

    assert [run(sys.executable, tmp_path / "script.py", *w).stdout for w in ("a", "ab")] == [
        "1\n",
        "2\n",
    ]


@attrs.frozen
class Profiled(Cats):
    profile: str = "news"


def test_a_file_that_is_named_like_a_string_option_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    first, second = (rc.prepare(Profiled(), "byte", out="news") for _ in range(2))

    assert first.manifest == second.manifest


def test_an_edit_to_one_shipped_plugin_leaves_the_others_datasets_reusable(tmp_path):
    plugins = shutil.copytree(Path(registry_plugins.__file__).parent, tmp_path / "registry_plugins")
    code = (
        "import registry_core as rc\nfor encoder in ('byte', 'word'):\n"
        "    print(rc.prepare('pydoc', encoder, splits='valid').fingerprint)"
    )

    def fingerprints():
        return run(
            sys.executable, "-Bc", code, env=os.environ | {"PYTHONPATH": str(tmp_path)}
        ).stdout.split()

    before = fingerprints()
    for name in ("embedding_formats/glove.py", "problems/text.py", "encoders/_vocabulary_files.py"):
        with (plugins / name).open("a") as file:
            file.write("# An edit.\n")
    after = fingerprints()

    assert (before[0] == after[0], before[1] == after[1]) == (True, False)


def test_an_upgrade_of_the_core_leaves_a_dataset_reusable(corpus, tmp_path):
    manifest = rc.prepare(corpus.problem(), out=tmp_path / "out", workers=1).path / "manifest.json"
    manifest.write_text(manifest.read_text().replace(rc.__version__, "0.0.7"))
    corpus.reads()

    rc.prepare(corpus.problem(), out=tmp_path / "out", workers=1)

    assert corpus.reads() == []


def test_a_dataset_of_format_1_is_rebuilt_only_when_asked(tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "released/format_1", tmp_path / "out")

    with pytest.raises(rc.ConfigError, match="--force"):
        rc.prepare(Cats(), "byte", out=out)
    assert rc.prepare(Cats(), "byte", out=out, force=True).manifest.format_version == 3
    assert len(list(out.glob("*/train-*.ids.npy"))) == 1


def test_the_cores_share_in_the_ids_is_pinned(monkeypatch):
    """If this fails, old datasets no longer match what the core makes: raise IDS_VERSION too."""
    monkeypatch.setattr("registry_core.rows.sample.SAMPLE_BYTES", 2000)
    rows = [[f"öwl {n % 70}", f"{n % 5}x", n / 8, f"u{n}"] for n in range(300)]
    problem = Table(
        {"train": rows}, values={"label": "label", "score": "float", "url": "str"}, part_size=99
    )

    data = rc.prepare(problem.then("dedup"), Letters(), workers=1)
    sample = [list(block["text"]) for block in problem.fit_texts()]

    counts = json.dumps(attrs.asdict(data["train"].totals()))
    found = rc.io.hash_rows([data["train"].digest], [counts], [json.dumps(sample)])
    assert (IDS_VERSION, found.tobytes().hex()) == ("3", "ae93eb99fbd300b9f2f3749139b7dd81")


@pytest.mark.parametrize(
    "statement",
    [
        "import pack.helper",
        "from . import (  # why\n helper,\n)",
        "from .helper import *",
        "def f(): from pack import other as o, \\\n helper",
    ],
)
def test_a_helper_counts_however_it_is_imported_and_an_unrelated_module_does_not(
    tmp_path, statement
):
    (pack := tmp_path / "pack").mkdir()
    for name in ("__init__", "helper", "unrelated"):
        (pack / f"{name}.py").touch()
    (pack / "plugin.py").write_text(statement)

    names = {file.stem for file in source_files([pack / "plugin.py"])}

    assert names - {"__init__"} == {"plugin", "helper"}


@attrs.frozen
class Forgetful(Cats):
    extra: Path

    def files(self, split):
        return []

    def read(self, split):
        yield {"text": [self.extra.read_text()]}


def test_a_path_option_counts_even_if_files_leaves_it_out(tmp_path):
    for word in ("owl", "moss"):
        (tmp_path / "a.txt").write_text(word)

        assert texts_of(rc.prepare(Forgetful(tmp_path / "a.txt"), "byte"), "train") == [word]
