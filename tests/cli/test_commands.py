import json
import shutil

import pytest

import registry_core as rc
from registry_core.cli.main import main


def test_the_first_commands_need_no_download(cli, tmp_path):
    prepared = cli("prepare", "pydoc", "--out", tmp_path / "ids", "--workers", 1)
    from_text = cli("show", "pydoc", "-n", 1)
    from_ids = cli("show", tmp_path / "ids", "-n", 1)

    assert prepared.exit_code == 0
    assert [line.split()[0] for line in prepared.stdout.splitlines()[-3:]] == [
        "train",
        "valid",
        "test",
    ]
    assert from_ids.stdout.splitlines()[0].split() == from_text.stdout.split()


@pytest.mark.parametrize("name", ["", "cache remove", *main.list_commands(None)])
def test_every_help_has_an_example(cli, name):
    after = cli(*name.split(), "--help").stdout.partition("Example")[2]

    assert f"registry-core {name}" in after


def test_list_and_info_speak_json(cli, corpus):
    listed = {each["name"]: each for each in json.loads(cli("list", "--json").stdout)}
    subword = json.loads(cli("info", "subword", "--json").stdout)
    data = rc.prepare(corpus.problem(), workers=1)

    assert listed["languagemodel_lm1b32k"]["alias_of"] == "lm1b/subword"
    assert "iwslt2016/de-en" in listed["iwslt2016/*"]["names"]
    assert not any(each["error"] for each in listed.values())
    assert [option["name"] for option in subword["options"]] == [
        "vocab",
        "min_count",
        "size",
        "reserved",
    ]
    assert json.loads(cli("info", data.path, "--json").stdout)["splits"]["valid"]["examples"] == 40


def test_a_folder_of_text_does_not_hide_the_plugin_of_its_name(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("lm1b", "pydoc"):
        (tmp_path / name).mkdir()

    assert "lm1b/word (problem, from registry-core" in cli("info", "lm1b").stdout
    assert cli("show", "pydoc").exit_code == 0


@pytest.mark.parametrize("prepared", [False, True])
def test_show_escapes_control_characters(cli, corpus, prepared):
    (corpus.folder / "train-0000.txt").write_bytes("\x1b[2Jnaïve\x07\x9b\u202e\tend\n".encode())
    target = ["toy", "--path", corpus.folder]
    if prepared:
        target = [rc.prepare(corpus.problem(), workers=1).path]

    shown = cli("show", *target, "-n", 1).stdout

    assert r"\x1b[2Jnaïve\x07\x9b\u202e\tend" in shown


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("prepare pydco", "'pydoc'"),
        ("prepare pydoc --set size=9", "encoder.size"),
        ("prepare pydoc --set encoder.sise=9", "'size'"),
        ("prepare pydoc --set encoder", "KEY=VALUE"),
        ("prepare pydoc --split dev", "train, valid, test"),
        ("prepare pydoc --encoder byte --encoder-from x", "--encoder-from"),
        ("prepare lm1b/char --path nowhere", "nowhere"),
        ("info subwrod", "'subword'"),
        ("list encodr", "'encoder'"),
        ("verify nowhere", "no finished dataset"),
        ("show ./nowhere", "no finished dataset"),
        ("run nowhere.toml", "nowhere.toml"),
        ("new problem pydoc", "is taken"),
        ("new problem iwslt2016/de-en", "is taken"),
        ("prepare text --set problem.train=a --set problem.train=b", "set twice"),
        ("prepare lm1b/char --set problem.vocab=typo", "typo"),
        ("check embedding_format npy --set words=mine.txt", "mine.txt"),
        ("new problem ../up", "'../up'"),
        ("cache remove ../..", "no entry"),
        ("cache remove", "--all"),
    ],
)
def test_a_mistake_is_a_message_on_standard_error(cli, tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)

    result = cli(*arguments.split())

    assert (result.exit_code, result.stdout) == (1, "")
    assert said in result.stderr


def test_new_never_writes_into_a_folder_in_use(cli, tmp_path):
    (tmp_path / "README.md").write_text("mine")

    assert cli("new", "problem", "proverbs", "--out", tmp_path).exit_code == 1
    assert (tmp_path / "README.md").read_text() == "mine"


def test_the_cache_is_listed_with_sizes_and_freed(cli, corpus, cache, tmp_path):
    data = rc.prepare(corpus.problem(), workers=1)
    unpacked = rc.extract(shutil.make_archive(tmp_path / "packed", "gztar", corpus.folder))
    download = rc.Download("http://127.0.0.1/words.txt").path
    download.parent.mkdir(parents=True)
    download.write_bytes(bytes(2500))
    mine = [cache / name for name in ("notes.txt", "datasets/photos/a.jpg", "downloads/b/c.pdf")]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")

    listed = [line.split() for line in cli("cache").stdout.splitlines()[1:-1]]
    cli("cache", "remove", data.path.name)

    assert listed[0][1:] == ["download", "2.5", "kB", "words.txt"]
    assert [row[-1] for row in listed[1:]] == ["packed.tar.gz", "byte", "files"]
    assert not data.path.exists() and unpacked.exists() and download.exists()
    cli("cache", "remove", "--all")
    assert cli("cache").stdout == f"0 B in {cache}\n"
    assert all(file.exists() for file in mine)


def test_a_repeated_path_gives_every_file(cli, tmp_path):
    for word in ("owl", "moss"):
        (tmp_path / word).write_text(word)

    shown = cli("show", "text", "--path", tmp_path / "owl", "--path", tmp_path / "moss").stdout

    assert shown.split()[2::3] == ["owl", "moss"]


def test_convert_does_not_replace_an_unrelated_file_with_a_word_list(cli, tmp_path):
    (tmp_path / "a.vec").write_text("1 2\nowl 1 2\n")
    (tmp_path / "keep.txt").write_text("precious")
    convert = ["convert", tmp_path / "a.vec", tmp_path / "a.npy", "--set"]

    assert "keep.txt. Give --force" in cli(*convert, f"words={tmp_path / 'keep.txt'}").stderr
    assert (tmp_path / "keep.txt").read_text() == "precious"
    assert cli(*convert, f"words={tmp_path / 'keep.txt'}", "--force").exit_code == 0


def test_check_takes_dotted_keys(cli):
    nested = [f"--set=problem.problem.{key}" for key in ("name=rows", 'train=["owl", "moss"]')]

    assert cli("check", "problem", "transformed", *nested).exit_code == 0
    assert cli("check", "transform", "template", "--set", "fields.text=a {text}").exit_code == 0


def test_set_reaches_a_transform_by_its_number_and_names_the_encoder(cli, tmp_path):
    (tmp_path / "a.txt").write_text("an old owl\nmoss\n")
    given = ["text", "--path", tmp_path / "a.txt", "--transform", "length"]
    short = [*given, "--set", "transforms.0.max_words=1"]

    cli("prepare", *short, "--set", "encoder=byte", "--out", tmp_path / "ids", "--workers", 1)

    assert rc.load(tmp_path / "ids")["train"].lengths("text").tolist() == [len("moss") + 1]
    assert cli("show", *short).stdout.split() == ["0", "text", "moss"]
    assert "no transforms.1" in cli("show", *given, "--set", "transforms.1.max_words=1").stderr
    assert "number of the" in cli("show", *given, "--set", "transforms.max_words=1").stderr
    assert "mean 'transforms'?" in cli("show", *given, "--set", "transform.0.max_words=1").stderr
