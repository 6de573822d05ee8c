"""hf/OWNER/NAME, through the real client and a Hub on the loopback address."""

import gzip
import json
import pickle
import sys
import traceback

import attrs
import pytest

import registry_core as rc
from hub import parquet, serve_hub
from support import command, run, texts_of

NAME = "hf/acme/owls"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serve_hub(tmp_path / "hf", monkeypatch) as server:
        yield server


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def owls(split, count=3):
    return [{"text": f"{split} owl {n}"} for n in range(count)]


def configs(**files):
    return {"configs": [{"config_name": name, "data_files": each} for name, each in files.items()]}


def with_classes(*names):
    label = {"name": "label", "dtype": {"class_label": {"names": list(names)}}}
    return {"dataset_info": {"features": [{"name": "text", "dtype": "string"}, label]}}


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("parquet", parquet),
        ("jsonl", json_lines),
        ("json.gz", lambda rows: gzip.compress(json_lines(rows).encode())),
        ("csv", lambda rows: "n,text\n" + "".join(f"1,{row['text']}\n" for row in rows)),
        ("tsv", lambda rows: "n\ttext\n" + "".join(f'1\t"{row["text"]}"\n' for row in rows)),
        ("txt", lambda rows: "".join(f"{row['text']}\n" for row in rows)),
    ],
)
def test_the_splits_and_rows_are_those_that_datasets_finds(hub, suffix, write):
    names = ["train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"]
    hub.push("acme/owls", {f"data/{name}.{suffix}": write(owls(name)) for name in names})

    problem = rc.problem(NAME)

    assert problem.splits == ("train", "valid")
    assert list(problem.examples("train")) == owls(names[0]) + owls(names[1])
    assert list(problem.examples("valid")) == owls(names[2])


def test_a_file_name_needs_no_escaping_and_a_local_folder_does_not_stand_in(
    hub, tmp_path, monkeypatch
):
    hub.push("acme/owls", {"año 1 #2.jsonl": json_lines(owls("hub"))})
    (tmp_path / "acme/owls").mkdir(parents=True)
    (tmp_path / "acme/owls/train.jsonl").write_text(json_lines(owls("local")))
    monkeypatch.chdir(tmp_path)

    assert list(rc.problem(NAME).examples("train")) == owls("hub")


def test_a_config_holds_pairs_in_a_nested_column(hub):
    files = {
        f"{code}-en/train.parquet": parquet([{"translation": {code: word, "en": "owl"}}])
        for code, word in [("de", "Eule"), ("fr", "hibou")]
    }
    hub.push("acme/owls", files, configs(**{"de-en": "de-en/*", "fr-en": "fr-en/*"}))
    sides = {"source_field": "translation.fr", "target_field": "translation.en"}

    problem = rc.problem(NAME, config="fr-en", **sides)

    assert list(problem.examples("train")) == [{"source": "hibou", "target": "owl"}]
    with pytest.raises(rc.ConfigError, match=r"several.*de-en, fr-en"):
        rc.problem(NAME, **sides).count("train")
    with pytest.raises(rc.ConfigError, match=r"'fr_en'.*'fr-en'"):
        rc.problem(NAME, config="fr_en", **sides).count("train")
    with pytest.raises(rc.DataError, match=r"no column 'text'.*translation\.de"):
        rc.problem(NAME, config="de-en").count("train")


def test_other_splits_keep_their_names_or_are_chosen(hub):
    names = ("train_sft", "test_sft")
    hub.push("acme/owls", {f"data/{n}-00000-of-00001.jsonl": json_lines(owls(n)) for n in names})

    chosen = rc.problem(NAME, train_set="train_sft")

    assert set(rc.problem(NAME).splits) == set(names)
    assert chosen.splits == ("train", "test_sft")
    data = rc.prepare(chosen, "byte", workers=1)
    assert texts_of(data, "test_sft") == [row["text"] for row in owls("test_sft")]
    with pytest.raises(rc.ConfigError, match=r"valid_set is 'test'.*test_sft"):
        rc.problem(NAME, valid_set="test").count("train")


def test_valid_can_be_held_out_of_train_and_a_leak_is_refused(hub):
    hub.push("acme/owls", {"train.jsonl": json_lines(owls("a", 50))})
    problem = rc.problem(NAME, valid_fraction=0.2)
    assert 0 < problem.count("valid") == 50 - problem.count("train")

    hub.push("acme/owls", dict.fromkeys(["train.jsonl", "test.jsonl"], json_lines(owls("a", 50))))
    with pytest.raises(rc.Error, match="allow_overlap"):
        rc.prepare(NAME, "byte", workers=1)
    assert len(rc.prepare(rc.problem(NAME, allow_overlap=True), "byte", workers=1)["test"]) == 50


def test_a_new_commit_is_another_dataset_and_a_revision_pins_the_old(hub):
    files = {"train.jsonl": json_lines(owls("old"))}
    first = hub.push("acme/owls", files)
    old, again = (rc.prepare(NAME, "byte", workers=1) for _ in range(2))
    second = hub.push("acme/owls", files, {"license": "mit"})
    new = rc.prepare(NAME, "byte", workers=1)
    hub.push("acme/owls", {"train.jsonl": json_lines(owls("draft"))}, branch="refs/pr/1")

    assert old.manifest.fingerprint == again.manifest.fingerprint != new.manifest.fingerprint
    assert first in old.caveats()[0]
    assert second in new.caveats()[0]
    assert list(rc.problem(NAME, revision=first).examples("train")) == owls("old")
    assert list(rc.problem(NAME, revision="refs/pr/1").examples("train")) == owls("draft")
    with pytest.raises(rc.ConfigError, match="revision is 'v9'"):
        rc.problem(NAME, revision="v9").count("train")


def test_a_copy_for_a_worker_reads_the_commit_that_was_looked_up(hub):
    hub.push("acme/owls", {"train.jsonl": json_lines(owls("old"))})
    problem = rc.problem(NAME)
    problem.parts("train")
    hub.push("acme/owls", {"train.jsonl": json_lines(owls("new"))})

    assert list(pickle.loads(pickle.dumps(problem)).examples("train")) == owls("old")


@pytest.mark.parametrize(
    ("file", "contents"),
    [
        ("train.parquet", parquet([{"text": "a", "label": n} for n in (2, 0, 1)])),
        ("train.jsonl", json_lines({"text": "a", "label": n} for n in ("ant", "owl", "elk"))),
        ("train.csv", "text,label\na,ant\na,owl\na,elk\n"),
        ("train.csv", "text,label\na,2\na,0\na,1\n"),
    ],
    ids=["parquet", "names in JSON", "names in CSV", "numbers in CSV"],
)
def test_a_class_label_keeps_its_numbers(hub, file, contents):
    hub.push("acme/owls", {file: contents}, with_classes("owl", "elk", "ant"))

    data = rc.prepare(rc.problem(NAME, values={"label": "label"}), "byte", workers=1)

    assert [row["label"] for row in data["train"]] == [2, 0, 1]
    assert "from 0, are 'owl', 'elk', 'ant'" in data.caveats()[1]


def test_a_label_that_the_card_lacks_is_named(hub):
    hub.push("acme/owls", {"train.csv": "text,label\na,bat\n"}, with_classes("owl", "elk"))

    with pytest.raises(rc.DataError, match=r"'bat'.*2 classes"):
        list(rc.problem(NAME, values={"label": "label"}).examples("train"))


def test_the_card_says_how_files_are_read(hub):
    card = {
        "configs": [{"config_name": "default", "data_files": "*.txt", "sample_by": "paragraph"}]
    }
    hub.push("acme/owls", {"a.txt": "one\ntwo\n\nthree\n"}, card)
    assert [row["text"] for row in rc.problem(NAME).examples("train")] == ["one\ntwo", "three"]

    card = {"configs": [{"config_name": "default", "data_files": "*.csv", "skiprows": 1}]}
    hub.push("acme/owls", {"a.csv": "text\nowl\n"}, card)
    with pytest.raises(rc.DataError, match=r"sets `skiprows`.*problem rows"):
        rc.problem(NAME).count("train")


def card_with(**settings):
    return {"configs": [{"config_name": "default", "data_files": "a.*", **settings}]}


@pytest.mark.parametrize(
    ("data", "settings", "text"),
    [
        ("n:text\n1:a, b\n", {"sep": ":"}, "a, b"),
        ('n,text\n1,"a\n', {"quoting": 3}, '"a'),
        ('n\ttext\n1\t"a ""b"""\n', {"delimiter": "\t"}, 'a "b"'),
        ("1,a\n", {"column_names": ["n", "text"]}, "a"),
    ],
)
def test_a_cards_table_gives_the_text_that_it_means(hub, data, settings, text):
    hub.push("acme/owls", {"a.csv": data}, card_with(**settings))

    assert list(rc.problem(NAME).examples("train")) == [{"text": text}]


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("a.csv", "quotechar", "'"),
        ("a.csv", "skipinitialspace", True),
        ("a.csv", "escapechar", "\\"),
        ("a.csv", "sep", "::"),
        ("a.txt", "keep_linebreaks", True),
    ],
)
def test_a_cards_setting_that_is_not_followed_is_refused_by_name(hub, name, setting, value):
    hub.push("acme/owls", {name: "text\nowl\n"}, card_with(**{setting: value}))

    with pytest.raises(rc.DataError, match=f"`{setting}`"):
        rc.problem(NAME).count("train")


def test_null_texts_are_skipped_and_a_test_split_may_be_unlabelled(hub):
    train = [{"text": "a", "label": 1}, {"text": None, "label": None}]
    files = {"train.parquet": parquet(train), "test.parquet": parquet([{"text": "b", "label": -1}])}
    hub.push("acme/owls", files, with_classes("owl", "elk"))

    data = rc.prepare(rc.problem(NAME, values={"label": "label"}), "byte", workers=1)

    assert [row["label"] for split in ("train", "test") for row in data[split]] == [1, -1]
    assert data.classes["label"] == ("owl", "elk")
    assert data.manifest.splits["train"].tallies == {"blank lines skipped": 1}
    assert data.manifest.splits["test"].tallies == {"examples with no label": 1}


def test_text_takes_the_hub_as_its_path_and_may_stop_after_some_files(hub):
    hub.push("acme/owls", {f"data/train-{n}.jsonl": json_lines(owls(n)) for n in range(3)})

    train = rc.prepare(rc.problem("text", path=NAME, max_files=2), "byte", workers=1)["train"]

    assert (len(train), train.provenance(4)) == (6, ("data/train-1.jsonl", 2))
    assert not [request for request in hub.requests if "train-2" in request]


def test_a_card_cannot_name_a_file_on_this_machine(hub, tmp_path):
    (tmp_path / "mine.txt").write_text("private\n")
    hub.push("acme/owls", {}, configs(default=str(tmp_path / "mine.txt")))

    with pytest.raises(rc.DataError, match=r"outside the dataset|don't belong"):
        rc.problem(NAME).count("train")


def test_no_script_is_run(hub, tmp_path):
    hub.push("acme/owls", {"owls.py": f"open({str(tmp_path / 'ran')!r}, 'w')", "train.txt": "a\n"})

    with pytest.raises(rc.DataError, match=r"no script is run.*refs/convert/parquet"):
        rc.problem(NAME).count("train")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [({"train.arrow": "x"}, "stored as arrow"), ({"LICENSE": "x"}, "No .* data files")],
)
def test_a_dataset_with_nothing_to_read_says_so(hub, files, message):
    hub.push("acme/owls", files)

    with pytest.raises(rc.DataError, match=message):
        rc.problem(NAME).count("train")


def test_a_missing_or_gated_dataset_says_how_to_get_access(hub):
    with pytest.raises(rc.NotFoundError, match=r"no dataset acme/owls.*HF_TOKEN"):
        rc.problem(NAME).count("train")
    hub.gated = True
    with pytest.raises(rc.DownloadError, match=r"gated.*HF_TOKEN"):
        rc.problem(NAME).count("train")


def test_the_command_reads_a_private_dataset_on_workers_and_keeps_no_token(
    hub, tmp_path, cache, monkeypatch
):
    commit = hub.push("acme/owls", {f"{s}.parquet": parquet(owls(s)) for s in ("train", "test")})
    hub.token = "hf_madeUpForThisTest"
    monkeypatch.setenv("HF_TOKEN", hub.token)
    arguments = ["--encoder", "byte", "--workers", "2", "--out", tmp_path / "ids"]

    result = run(*command("prepare", NAME, *arguments))

    assert result.returncode == 0, result.stderr
    data = rc.load(tmp_path / "ids")
    assert texts_of(data, "test") == [row["text"] for row in owls("test")]
    assert data.manifest.recipe.problem.name == NAME
    assert commit in result.stdout + result.stderr
    assert hub.requests.count("/api/datasets/acme/owls") == 1
    written = [f.read_bytes() for top in (tmp_path, cache) for f in top.rglob("*") if f.is_file()]
    assert hub.token.encode() not in b"".join([*written, (result.stdout + result.stderr).encode()])


def test_an_error_that_quotes_the_token_is_shown_without_it(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token := "hf_madeUpForThisTest")
    hub.failure = "Bad header:"

    with pytest.raises(rc.Error, match="Bad header: Bearer") as caught:
        rc.problem(NAME).count("train")

    assert token not in "".join(traceback.format_exception(caught.value))


def test_offline_nothing_is_asked(hub, monkeypatch):
    monkeypatch.setenv("REGISTRY_CORE_OFFLINE", "1")

    with pytest.raises(rc.DownloadError, match="REGISTRY_CORE_OFFLINE"):
        rc.prepare(NAME)
    assert not hub.requests


def test_a_missing_library_names_what_to_install(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)

    with pytest.raises(rc.ConfigError, match=r"pip install .*datasets"):
        rc.problem(NAME).count("train")


def test_it_is_made_and_described_without_the_hub():
    problem = rc.problem(NAME, config="night")

    assert rc.describe(attrs.evolve(problem, field="body"))["name"] == NAME
    assert rc.create("problem", rc.describe(problem)) == problem


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        *[(name, {}, "hf/OWNER/NAME") for name in ("hf/*", "hf/imdb", "hf/a/b/c", "hf/../b")],
        (NAME, {"source_field": "de"}, "both"),
        (NAME, {"source_field": "de", "target_field": "en", "field": "x"}, "not for pairs"),
        (NAME, {"valid_fraction": 2}, "valid_fraction"),
    ],
)
def test_a_bad_name_or_option_is_refused_at_once(name, options, message):
    with pytest.raises(rc.ConfigError, match=message):
        rc.problem(name, **options)
