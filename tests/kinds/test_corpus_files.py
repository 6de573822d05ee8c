"""Corpora that a user declares in a TOML file."""

import json
import pickle
import sys

import pytest

import registry_core as rc
from invented_corpora import write_files
from servers import serve_folder
from support import run

LAB = """
[sayings]
summary = "Sayings of the lab."
task = "language modelling"
languages = ["de"]
encoder = "byte"
problem = {name = "text", train = "text/*.txt", valid_fraction = 0.25}

[reviews]
summary = "Reviews."
task = "classification"
examples = {train = 2, test = 1}
transforms = [{name = "normalize", lowercase = true}]

[reviews.problem]
name = "text"
train = "reviews/train.csv"
test = "reviews/test.csv"
values = {label = "label"}
classes = {label = ["good", "bad"]}
"""
FILES = {
    "corpora.toml": LAB,
    "text/a.txt": "".join(f"owl {n}\n" for n in range(8)),
    "reviews/train.csv": "text,label\nOWL,bad\nMoss,good\n",
    "reviews/test.csv": "text,label\nFern,bad\n",
}


@pytest.fixture
def lab(tmp_path):
    return write_files(tmp_path / "lab", FILES) / "corpora.toml"


def test_a_labs_file_works_in_list_info_and_prepare(lab, cli, tmp_path):
    listed = cli("--plugin", lab, "list", "problems", "--task", "language_modeling", "--json")
    found = {each["name"]: each for each in json.loads(listed.stdout)}
    assert found["sayings"]["languages"] == ["de"] and "ptb" in found and "reviews" not in found
    assert "Checked on its real files: No" in cli("--plugin", lab, "info", "reviews").stdout

    command = [sys.executable, "-m", "registry_core", "--plugin", lab, "prepare", "reviews"]
    result = run(*command, "--encoder", "byte", "--workers", 2, "--out", tmp_path / "ids")

    assert result.returncode == 0, result.stderr
    data = rc.load(tmp_path / "ids")
    rows = [(data.encoder.decode(row["text"][:-1]), row["label"]) for row in data["train"]]
    assert rows == [("owl", 1), ("moss", 0)] and not data.caveats()
    assert data["test"].provenance(0) == ("test.csv", 2)


def test_a_labs_file_works_in_a_config(lab, cli):
    runner = (
        "def main(run):\n    return {split: len(rows) for split, rows in run.dataset.items()}\n"
    )
    config = '[problem]\nname = "sayings"\n[run]\ntarget = "count.py:main"\nout = "run"\n'
    config += 'workers = 1\nplugins = ["corpora.toml"]\n'
    write_files(lab.parent, {"count.py": runner, "exp.toml": config})

    result = cli("run", lab.with_name("exp.toml"))

    assert result.exit_code == 0, result.output
    results = json.loads((lab.parent / "run/results.json").read_text())
    assert 0 < results["valid"] == 8 - results["train"]


def test_path_takes_the_place_of_the_files_beside_it(lab, tmp_path):
    rc.register(lab)
    copy = write_files(
        tmp_path / "copy", {"test.csv": "text,label\nA,good\n", "text/b.txt": "b\nc\n"}
    )

    assert list(rc.problem("reviews", path=copy).examples("test")) == [
        {"text": "a", "label": "good"}
    ]
    assert rc.problem("sayings", path=copy, valid_fraction=0).count("train") == 2
    with pytest.raises(rc.DataError, match=r"train\.csv"):
        rc.problem("reviews", path=copy).count("train")


def test_a_folder_and_a_split_of_its_own_may_be_named_together(lab):
    lab.write_text('[x]\nproblem = {name = "text", path = "text", valid = "reviews/test.csv"}')
    problem = rc.corpora(lab)["x"]()

    assert {split: problem.count(split) for split in problem.splits} == {"train": 8, "valid": 1}


def test_a_signed_url_in_the_file_is_not_shown(lab, cli):
    lab.write_text(
        '[x]\nproblem = {name = "text", train = "https://example.org/a.txt?sig=hunter2"}'
    )

    shown = cli("--plugin", lab, "info", "x").output

    assert "a.txt" in shown and "hunter2" not in shown


def test_a_change_that_gives_other_rows_makes_another_dataset_and_a_new_summary_does_not(lab):
    def prepared(text):
        lab.write_text(text)
        rc.register(lab)
        return rc.prepare("reviews", "byte", workers=1).path

    first = prepared(LAB)

    assert prepared(LAB.replace("Reviews.", "Opinions.")) == first
    assert prepared(LAB.replace("lowercase", "spaces")) != first
    assert prepared(LAB.replace('"good", "bad"', '"bad", "good"')) != first


def test_a_corpus_pickles_and_only_the_split_asked_for_is_downloaded(lab, monkeypatch):
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    with serve_folder(lab.parent / "reviews") as server:
        table = f'url = "{server.url}"\ndownloads = {{"train.csv" = {{}}, "test.csv" = {{}}}}\n'
        lab.write_text(
            f'[x]\n{table}problem = {{name = "text", train = "train.csv", test = "test.csv"}}'
        )
        problem = rc.corpora(lab)["x"]()

        assert pickle.loads(pickle.dumps(problem)) == problem
        assert problem.count("test") == 1
        assert [path for _, path, _ in server.requests] == ["/test.csv"]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ('summary = "Reviews."', 'sumary = "Reviews."', "sumary"),
        ("test = 1}", 'test = "one"}', "examples"),
        ("values = ", "valeus = ", "problem.valeus"),
        ('name = "text"\ntrain', 'name = "txet"\ntrain', "problem.name"),
        ('name = "text"\ntrain', "train", "problem.name"),
        ('"reviews/test.csv"', "3", "problem.test"),
        ("lowercase", "lower", "lower"),
        ('task = "classification"', 'like = "absent"', "like"),
        ('task = "classification"', 'downloads."a.zip" = {size = 1}', "url"),
        ('task = "classification"', 'downloads."a.zip" = {sha = "1"}', "sha"),
        ('task = "classification"', 'encoder = "wrod"', "encoder"),
        ('task = "classification"', 'folder = "elsewhere"', "folder"),
        ("[sayings]", "", "summary"),
        ("[sayings]", "[sayings", "line 2"),
        pytest.param("[sayings]", f"[sayings]\nx = {'[' * 2000}", "deep", id="nested"),
    ],
)
def test_an_error_names_the_file_and_the_key(lab, old, new, key):
    lab.write_text(LAB.replace(old, new))

    with pytest.raises(rc.Error, match=rf"corpora\.toml.*{key}"):
        rc.register(lab)
        rc.problem("reviews").default_encoder()


def test_new_writes_a_file_that_prepares(cli, tmp_path):
    assert cli("new", "corpus", "lab/sayings", "--out", tmp_path / "new").exit_code == 0
    rc.register(tmp_path / "new/corpora.toml")

    data = rc.prepare("lab/sayings", workers=1)

    assert len(data["train"]) == 3 and not data.caveats()
    assert [file.name for file in rc.find_files(tmp_path / "new")] == ["train.txt", "valid.txt"]


def test_max_files_spares_downloads_and_a_huge_one_says_its_size(lab, monkeypatch, caplog):
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    with serve_folder(write_files(lab.parent, {"1.txt": "owl\n", "2.txt": "moss\n"})) as server:
        table = f'url = "{server.url}"\ndownloads = {{"1.txt" = {{}}, "2.txt".size = 2500000000}}'
        lab.write_text(f'[x]\n{table}\nproblem = {{name = "text", train = ["1.txt", "2.txt"]}}')
        corpus = rc.corpora(lab)["x"]

        assert corpus(max_files=1).count("train") == 1 and "GB" not in caplog.text
        with pytest.raises(rc.DownloadError, match="wrong file"):
            corpus().count("train")
    assert "2.5 GB" in caplog.text


def test_a_task_that_nothing_has_lists_the_tasks(cli):
    assert "summarisation" in cli("list", "problems", "--task", "juggling").stdout
    chat = cli("list", "problems", "--task", "chat").stdout
    assert "alpaca" in chat and "imdb" not in chat
