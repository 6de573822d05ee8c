"""Every corpus that is known by name: on an invented copy, and on any real files."""

import hashlib
import logging
import pickle
import runpy
import shutil

import attrs
import pytest

import registry_core as rc
from hub import serve_hub
from invented_corpora import COPIES, write_files
from published_corpora import LAYOUTS
from registry_core.registry.catalogue import listings
from registry_core.registry.lookup import kind_named
from servers import serve_folder
from support import ROOT


def assert_rows(problem, copy):
    assert set(problem.splits) == set(copy.rows)
    for split, rows in copy.rows.items():
        found = [{key: row[key] for key in rows[0]} for row in problem.examples(split)]
        assert found == rows


def accept(problem, folder, monkeypatch):
    """Give the corpus the hashes of the invented files in `folder`, in place of the real ones."""
    for file in folder.iterdir():
        data = file.read_bytes()
        sha256 = hashlib.sha256(data).hexdigest()
        if not hasattr(problem, "table"):
            download = attrs.evolve(problem.download, sha256=sha256, size=len(data))
            monkeypatch.setattr(type(problem), "download", download)
        elif (old := problem.table.downloads[file.name]).md5:
            new = attrs.evolve(old, md5=hashlib.md5(data).hexdigest())
            monkeypatch.setitem(problem.table.downloads, file.name, new)
        else:
            new = attrs.evolve(old, sha256=sha256, size=len(data))
            monkeypatch.setitem(problem.table.downloads, file.name, new)


@pytest.mark.parametrize("name", COPIES)
def test_it_is_read_from_its_host_and_from_a_copy(name, tmp_path, monkeypatch, request):
    copy, problem = COPIES[name](), rc.problem(name)
    assert problem.citation and problem.license and rc.describe(problem)["name"] == name

    assert_rows(rc.problem(name, path=write_files(tmp_path / "copy", copy.files)), copy)
    if copy.repository:
        with serve_hub(tmp_path, monkeypatch) as hub:
            for branch in {"main", copy.branch}:
                hub.push(copy.repository, copy.files, copy.card, branch)
            assert_rows(problem, copy)
    elif name == "conll2003":
        with pytest.raises(rc.DataError, match=r"Reuters.*`path`"):
            problem.count("test")
    else:
        folder = write_files(request.getfixturevalue("mirror"), copy.files)
        with pytest.raises(rc.DownloadError, match="wrong file"):
            problem.count(problem.splits[0])
        accept(problem, folder, monkeypatch)
        assert_rows(problem, copy)


def test_no_declared_corpus_goes_untested():
    tested = {*COPIES, *LAYOUTS}
    tested |= {f"{name.partition('/')[0]}/*" for name in tested if "-" in name}
    in_python = ("lm1b", "languagemodel", "iwslt2016", "iwslt2017", "pydoc")

    corpora = [each.name for each in listings(kind_named("problem")) if each.task]

    assert len(corpora) >= 50
    assert [name for name in corpora if name not in tested and not name.startswith(in_python)] == []


@pytest.mark.parametrize(
    "name", ["ag_news", "glue/mnli", "snli", "wnut17", "squad", "text8", "dolly", "hh_rlhf"]
)
def test_it_prepares_with_its_default_encoder_and_published_classes(name, tmp_path):
    copy = COPIES[name]()
    problem = rc.problem(name, path=write_files(tmp_path / "copy", copy.files))

    data = rc.prepare(pickle.loads(pickle.dumps(problem)), workers=1)

    assert {s: len(data[s]) for s in data} == {s: len(rows) for s, rows in copy.rows.items()}
    assert {k: list(v) for k, v in data.classes.items()} == problem.classes
    assert "differs from the published one" in data.caveats()[0]
    assert rc.prepare(problem, workers=1).path == data.path
    if name == "snli":
        assert data.manifest.splits["train"].tallies["rows dropped by where"] == 1
        assert [row["label"] for row in data["test"]] == [2, -1]


def test_conll2003_may_have_the_names_of_its_other_copy(tmp_path):
    (tmp_path / "valid.txt").write_text("Owl NNP B-NP B-PER\n")

    assert rc.problem("conll2003", path=tmp_path).count("valid") == 1


def test_a_huge_corpus_says_its_size_and_may_be_cut_short(tmp_path, monkeypatch, caplog):
    copy = COPIES["wikipedia"]()
    files = {f"data/train-{n}.parquet": data for n in range(3) for data in copy.files.values()}
    card = {"configs": [{"config_name": "20231101.en", "data_files": "data/*"}]}
    caplog.set_level(logging.WARNING)
    with serve_hub(tmp_path, monkeypatch) as hub:
        hub.push(copy.repository, files, card)

        assert rc.problem("wikipedia", max_files=2).count("train") == 2
        assert not any("train-2" in path for path in hub.requests)
        assert "GB" not in caplog.text
        assert rc.problem("wikipedia").count("train") == 3
    assert "11.6 GB" in caplog.text and "max_files" in caplog.text


def test_a_corpus_of_unknown_size_is_measured_on_the_hub(tmp_path, monkeypatch, caplog):
    copy = COPIES["openwebtext"]()
    monkeypatch.setattr("registry_core.kinds.corpus.HUGE_BYTES", 100)
    with serve_hub(tmp_path, monkeypatch) as hub:
        hub.push(copy.repository, copy.files, copy.card)

        rc.prepare("openwebtext", "byte", workers=1)

    assert sum("B. The option max_files" in message for message in caplog.messages) == 1


def test_only_train_is_said_to_be_huge(tmp_path, monkeypatch, caplog):
    copy = COPIES["c4"]()
    with serve_hub(tmp_path, monkeypatch) as hub:
        hub.push(copy.repository, copy.files, copy.card)

        rc.prepare("c4", "byte", splits=["valid"], workers=1)

    assert "GB" not in caplog.text


def test_the_configs_in_a_copy_of_the_hubs_files_are_not_mixed(tmp_path):
    row = '{"sentence1": "a", "sentence2": "b", "label": 1}\n'
    write_files(tmp_path, {f"{task}/train.jsonl": row for task in ("rte", "stsb", "wnli")})

    assert rc.problem("glue/stsb", path=tmp_path).count("train") == 1
    with pytest.raises(rc.DataError, match="mrpc"):
        rc.problem("glue/mrpc", path=tmp_path).count("train")


def test_every_corpus_gives_its_languages_and_size_and_what_was_checked():
    corpora = {each.name: each for each in listings(kind_named("problem")) if each.task}

    assert [name for name, each in corpora.items() if each.checked is None] == []
    assert [name for name, each in corpora.items() if not each.size] == ["pydoc"]
    assert [name for name, each in corpora.items() if not each.languages] == ["flores200/*"]


def test_a_published_valid_split_is_not_replaced_by_a_cut_one(tmp_path):
    with pytest.raises(rc.ConfigError, match="valid_fraction"):
        rc.problem("snli", path=tmp_path, valid_fraction=0.1)


def test_a_corpus_with_no_valid_split_may_cut_one(tmp_path):
    lines = "".join(f'{{"question": "{n}", "answer": "1"}}\n' for n in range(40))
    write_files(tmp_path, {"train.jsonl": lines, "test.jsonl": lines.replace("1", "x")})

    data = rc.prepare(rc.problem("gsm8k", path=tmp_path, valid_fraction=0.25), "byte", workers=1)

    assert 0 < len(data["valid"]) == 40 - len(data["train"]) < 20 and len(data["test"]) == 40


@pytest.mark.parametrize(
    ("name", "files", "counts"),
    [
        ("gsm8k", {"gsm8k/test.jsonl": "test.jsonl"}, {"test": 1_319}),
        ("banking77", {"own-text/banking77-test.csv": "test.csv"}, {"test": 3_080}),
        (
            "wnut17",
            {f"wnut17/{name}": name for name in ("wnut17train.conll", "emerging.dev.conll")},
            {"train": 3_394, "valid": 1_009},
        ),
    ],
)
def test_real_files_have_the_published_hashes_and_counts(shared, mirror, name, files, counts):
    for real, published in files.items():
        shutil.copy(shared / "data" / real, mirror / published)

    data = rc.prepare(name, "byte", splits=list(counts), workers=1)

    assert {split: len(data[split]) for split in data} == counts
    assert not data.caveats()


def test_real_shakespeare_is_cut_at_the_customary_places(shared, mirror):
    text = shutil.copy(shared / "data/tiny_shakespeare/input.txt", mirror)
    problem = rc.problem("tiny_shakespeare")

    texts = [row["text"] for row in problem.examples("all")]

    assert list(map(len, texts)) == [1_003_854, 55_770, 55_770]
    assert "".join(texts) == (mirror / text).read_text() and not problem.remarks()


def test_real_harmless_pairs_are_read_but_for_the_few_that_are_not_sound(shared):
    problem = rc.problem("hh_rlhf", path=shared / "data/chat/hh-harmless-base-test.jsonl.gz")

    assert 2_312 - 17 <= problem.count("test") <= 2_312


def test_a_long_file_is_cut_between_words_and_characters(tmp_path):
    text = "é語 owl\n" * 250_001
    (tmp_path / "enwik8").write_bytes(text.encode())

    texts = [row["text"] for row in rc.problem("enwik8", path=tmp_path).examples("all")]

    assert "".join(texts) == text and len(texts) == 5
    assert texts[0][-1].isspace()


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [("", "", "counts ok"), ("size = 4", "size = 5", "bytes"), ("= 1}", "= 2}", "examples")],
)
def test_the_online_check_finds_a_wrong_size_or_count(
    tmp_path, monkeypatch, capsys, old, new, word
):
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    with serve_folder(write_files(tmp_path, {"a.txt": "owl\n"})) as server:
        table = f'url = "{server.url}"\ndownloads."a.txt".size = 4\nexamples = {{train = 1}}\n'
        text = f'[mine]\n{table.replace(old, new)}problem = {{name = "text", train = "a.txt"}}'
        rc.register(write_files(tmp_path, {"mine.toml": text}) / "mine.toml")

        status = runpy.run_path(str(ROOT / "scripts/check_corpora.py"))["main"](
            ["--counts", "mine"]
        )

    assert (status, word in capsys.readouterr().out) == (1 if old else 0, True)
