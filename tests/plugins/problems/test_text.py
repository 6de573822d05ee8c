import bz2
import gzip
import io
import json
import lzma
import re
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import registry_core as rc
from registry_core.io import parts

LINES = ["Moos wächst.", " 苔 ", '"Quoted",\tand tabbed', "a\rb\fc\x85d\u2028e\u2029f"]
CLEAN = "".join(f"{line}\n" for line in LINES)
MANY = [f"sentence number {number}" for number in range(300)]


def json_lines(texts, field="text"):
    return "".join(json.dumps({"id": 1, field: text}, ensure_ascii=False) + "\n" for text in texts)


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 1000)


def texts(split="train", **options):
    return [row["text"] for row in rc.problem("text", **options).examples(split)]


SAVED = {
    "clean.txt": CLEAN,
    "no extension": CLEAN,
    "my notes [1] (copy).TXT": CLEAN,
    "windows.txt": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "unended.txt": CLEAN[:-1],
    "blanks.txt": "\n" + CLEAN.replace("\n", "\n \t\n\u00a0\u3000\n\n"),
    "a.txt.GZ": gzip.compress(CLEAN.encode()),
    "a.bz2": bz2.compress(CLEAN.encode()),
    "a.jsonl": json_lines(LINES),
    "windows.JSONL": "\ufeff" + json_lines([" ", *LINES, ""]).replace("\n", "\r\n\r\n"),
    "a.json.xz": lzma.compress(json_lines(LINES).encode()),
    "a.parquet": parquet({"id": range(5), "text": [*LINES, ""]}, row_group_size=3),
    "categories.parquet": parquet({"text": pa.array(LINES).dictionary_encode()}),
    "large.PARQUET": parquet({"text": pa.array(LINES, pa.large_string())}),
    "a.parquet.bz2": bz2.compress(parquet({"text": LINES})),
    "inside.parquet.gz": parquet({"text": LINES}, compression="gzip"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_same_examples_however_it_was_saved(save, name):
    assert texts(path=str(save(name, SAVED[name]))) == LINES


def test_crlf_and_lf_files_give_the_same_tokens(save):
    problems = [rc.problem("text", path=save(n, SAVED[n])) for n in ("clean.txt", "windows.txt")]

    clean, windows = ([row["text"].tolist() for row in rc.prepare(p)["train"]] for p in problems)

    assert clean == windows
    assert len(clean) == len(LINES)


def test_a_split_is_a_file_a_folder_a_glob_or_a_list(save, tmp_path):
    files = [save("d/1.txt", "a"), save("d/2.jsonl", json_lines("b")), save("d/3.txt", "c")]
    save("d/empty.txt", "")
    save("d/empty.parquet", parquet({"text": pa.array([], pa.string())}))

    assert texts(train=tmp_path / "d") == ["a", "b", "c"]
    assert texts("valid", valid=tmp_path / "d/*.txt") == ["a", "c"]
    assert texts("test", test=files[::-1]) == ["c", "b", "a"]
    assert rc.problem("text", test=files).splits == ("test",)


def test_options_name_the_field_the_format_and_the_encoding(save):
    nested = [{"body": "a\nb"}]

    assert texts(path=save("a.jsonl", json_lines("x", "a.b")), field="a.b") == ["x"]
    assert texts(path=save("a.jsonl", json_lines(nested, "post")), field="post.body") == ["a\nb"]
    assert texts(path=save("a.parquet", parquet({"post": nested})), field="post.body") == ["a\nb"]
    assert texts(path=save("a.dump", json_lines("x")), format="jsonl") == ["x"]
    assert texts(path=save("a.csv", "a,b\n"), format="lines") == ["a,b"]
    assert texts(path=save("a.txt", CLEAN.encode("utf-16")), encoding="utf-16") == LINES


def test_a_field_that_one_split_uses_does_not_trouble_plain_files_in_another(save):
    options = {"train": save("a.jsonl", json_lines("x", "body")), "test": save("b.txt", "y")}

    assert texts("all", field="body", **options) == ["x", "y"]


FIRST = json_lines("a")
REFUSED = [
    ("a.txt", b"a\ncaf\xe9\n", {}, r"a\.txt, line 2: .*UTF-8.*`encoding`"),
    ("a.txt", "a\rb\r", {}, r"a\.txt, line 1: .*CR line ends"),
    ("a.txt", "\n \n", {}, "no examples"),
    ("a.txt", FIRST, {"field": "body"}, r"a\.txt is read as plain lines.*jsonl"),
    ("a.txt", SAVED["a.parquet"], {}, "NUL byte"),
    ("a.jsonl", FIRST + '\n{"txt": "b"}', {}, r"line 3: .*no field 'text'.*`field`.*'txt'"),
    ("a.jsonl", FIRST + '{"text": ["a"]}', {}, "line 2: .*not a string"),
    ("a.jsonl", FIRST + '{"text": "\\ud83d"}', {}, "line 2: .*surrogate"),
    ("a.jsonl", FIRST + '{"text": "cut', {}, "line 2: .*JSON"),
    ("a.jsonl", "[" * 100_000, {}, "line 1: .*JSON"),
    ("a.parquet", parquet({"body": ["a"]}), {}, "no column 'text'.*`field`.*body"),
    ("a.parquet", parquet({"text": [1]}), {}, "row 1: .*not a string"),
    ("a.parquet", parquet({"text": [b"\xe9"]}), {}, r"a\.parquet.*UTF8"),
    ("a.parquet", SAVED["a.parquet"][:-9], {}, r"a\.parquet as Parquet"),
    ("a.CSV.gz", gzip.compress(b"id,body\n"), {}, "no column 'text'.*`field`.*id, body"),
    ("a.tsv", "a\tb\n", {}, "problem parallel"),
    ("a.jsonl.lz4", "x", {"format": "jsonl"}, r"\.lz4 file"),
    ("a.tar.gz", gzip.compress(b"x"), {}, "not a tar or zip archive"),
    ("a.docx", "x", {}, r"\.docx file"),
]


@pytest.mark.parametrize(("name", "data", "options", "message"), REFUSED, ids=range(len(REFUSED)))
def test_what_cannot_be_read_is_refused_with_the_cause(save, name, data, options, message):
    with pytest.raises(rc.Error, match=message):
        texts(path=save(name, data), **options)


def test_a_fault_in_a_later_part_has_its_place_in_the_whole_file(save, small_parts):
    with pytest.raises(rc.DataError, match="line 301: "):
        texts(path=save("a.jsonl", json_lines([*MANY, 5])))
    with pytest.raises(rc.DataError, match="row 301: 'n'"):
        table = parquet({"text": [*MANY, "a"], "n": [*range(300), None]}, row_group_size=40)
        texts(path=save("a.parquet", table), values={"n": "int"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "No text was given"),
        ({"path": "a", "format": "xlsx"}, "format.*parquet"),
        ({"path": "a", "train": "b"}, "only one"),
        ({"path": "a", "valid_fraction": 10}, "below 1"),
        ({"path": "a", "valid_fraction": float("nan")}, "below 1"),
        ({"path": "a", "valid": "b", "valid_fraction": 0.1}, "none for valid"),
        ({"test": "a", "valid_fraction": 0.1}, "files for train"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(rc.ConfigError, match=message):
        rc.problem("text", **options)


@pytest.mark.parametrize("option", ["train", "path"])
def test_a_path_that_matches_nothing_fails_every_split(save, cli, option):
    folder = save("d/a.txt", "a").parent
    settings = [f"problem.{option}={folder}", f"problem.valid={folder}/vaild.txt"]

    result = cli("prepare", "text", "--split", "train", *(f"--set={each}" for each in settings))

    assert result.exit_code == 1
    assert "vaild.txt does not exist" in result.stderr


FOLDERS = [
    {"train.txt": "train", "validation.txt": "valid", "test.txt.gz": "test", "README.md": None},
    {"a.txt": "train", "dev.txt": "valid", "Test/a.txt": "test", "LICENSE-MIT": None},
    {"wiki.train.tokens": "train", "wiki.valid.tokens": "valid", "wiki.test.tokens": "test"},
    {"train-00000-of-00002-0a1b2c3d4e.txt": "train", "test-00000-of-00001-f9e8d7c6b5.txt": "test"},
    {"news.train": "train", "news.dev": "valid", "newsTest1.txt": "test"},
    {"README": None, "data/train.txt": "train", "data/test.txt": "test"},
    dict.fromkeys(["train.txt", "test_tube.txt", "contest.txt", "license_plates.txt"], "train"),
    dict.fromkeys(["a.txt", "more/test.txt", "test-1.txt", "wiki.valid.tokens"], "train"),
    {"test/a.txt": "test"},
    {"de/a.txt": "train", "en/wiki.train.txt": "train", "en/wiki.valid.txt": "valid"},
    {"de/train/1": "train", "de/dev/1": "valid", "en/dev/1": "train", "test/x/train": "test"},
]


@pytest.mark.parametrize("homes", FOLDERS, ids=range(len(FOLDERS)))
def test_the_names_in_a_folder_make_its_splits(save, tmp_path, homes):
    for name in homes:
        save(f"d/{name}", gzip.compress(name.encode()) if name.endswith(".gz") else name)
    problem = rc.problem("text", path=tmp_path / "d")

    found = {row["text"]: split for split in problem.splits for row in problem.examples(split)}

    assert found == {name: split for name, split in homes.items() if split}
    assert sorted(texts(train=tmp_path / "d")) == sorted(homes)


@pytest.mark.parametrize("glob", ["d/en/wiki.*.txt", "d/**/*.txt", "d/*/*"])
def test_the_names_that_a_glob_matches_make_the_splits_of_path_alone(save, tmp_path, glob):
    for split in ("train", "valid", "test"):
        save(f"d/en/wiki.{split}.txt", split)

    found = [texts(split, path=tmp_path / glob) for split in ("train", "valid", "test")]

    assert found == [["train"], ["valid"], ["test"]]
    assert texts(train=tmp_path / glob) == ["test", "train", "valid"]
    assert texts(path=tmp_path / "d/en/*.test.txt") == ["test"]


def test_the_summary_lists_what_a_folders_names_decided(save, cli, tmp_path):
    for name in ("train.txt", "dev.txt", "test.txt", "README.md"):
        save(f"d/{name}", name)
    options = ["--path", tmp_path / "d", "--set", f"problem.test={save('mine.txt', 'mine')}"]

    result = cli("prepare", "text", "--encoder", "byte", *options)

    assert (
        "train: 'train.txt'; valid: 'dev.txt'; left out: 'README.md', 'test.txt'" in result.output
    )
    with pytest.raises(rc.ConfigError, match=r"valid_fraction.*'dev\.txt'"):
        texts(path=tmp_path / "d", valid_fraction=0.5)


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5000\n"
DISGUISED = [
    (POINTER, "Git LFS pointer"),
    (json_lines("ab"), "JSON"),
    (json_lines(["a" * 10**5]), "JSON"),
    ('[\n {\n  "text": "a"\n }\n]\n', "JSON"),
    ('<?xml version="1.0"?>\n<a>b</a>\n', "XML"),
    ('<srcset setid="a">\n<seg id="1">b</seg>\n', "SGML"),
    ("<corpus>\n<line>b</line>\n</corpus>\n", "XML"),
    ("one\na\0b\n", "line 2: .*NUL.*`encoding`"),
    ("a\rb\rc\n", "CR line ends"),
    ("a\rb\r\n\r\n", "CR line ends"),
    ("title\n" + "a\r" * 50 + "b\n", "CR line ends"),
]


@pytest.mark.parametrize(("data", "cause"), DISGUISED, ids=range(len(DISGUISED)))
def test_what_is_not_sentences_is_refused_unless_the_format_is_lines(save, data, cause):
    path = save("corpus", data)

    with pytest.raises(rc.DataError, match=f"corpus.*{cause}"):
        texts(path=path)
    assert texts(path=path, format="lines") == list(filter(None, re.split("\r?\n", data)))


@pytest.mark.parametrize(
    "first",
    [
        "<s> a b </s>",
        "<unk> said",
        "<2de> Hi",
        "<url> so",
        '<g id="1">a</g>',
        "{sic} a",
        "[1] a",
        "{}",
        "<Moss>",
        "a < b",
    ],
)
def test_sentences_that_open_with_a_bracket_are_sentences(save, first):
    assert texts(path=save("a.txt", f"{first}\n{first}\n")) == [first] * 2


def test_a_folder_for_train_gives_up_the_files_of_valid_and_test(save, tmp_path):
    _, valid = save("d/train.txt", "a"), save("d/valid.txt", "b")

    assert texts("all", train=tmp_path / "d", valid=valid) == ["a", "b"]
    assert not rc.problem("text", train=tmp_path / "d", valid=valid).remarks()


LARGE = {
    "a.txt": "\n".join(MANY),
    "a.jsonl": json_lines(MANY),
    "a.parquet": parquet({"text": MANY}, row_group_size=30),
}


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize("count", [1, 2, 7, 23])
def test_a_large_file_is_cut_and_its_shards_are_disjoint_and_complete(
    save, small_parts, name, count
):
    problem = rc.problem("text", path=save(name, LARGE[name]))

    shards = [problem.examples("train", num_shards=count, shard_id=n) for n in range(count)]

    assert len(problem.parts("train")) > 4
    assert [row["text"] for shard in shards for row in shard] == MANY


def test_thousands_of_small_files_make_a_few_parts(save, tmp_path):
    for number in range(2000):
        save(f"d/{number:04d}.txt", str(number))

    assert len(rc.problem("text", path=tmp_path / "d").parts("train")) < 10
    assert texts(path=tmp_path / "d") == [str(number) for number in range(2000)]


def test_valid_fraction_divides_the_examples_in_about_that_share(save):
    lines = [f"line {number}" for number in range(20_000)]
    options = {"path": save("a.txt", "\n".join(lines)), "valid_fraction": 0.1}

    train, valid = texts("train", **options), texts("valid", **options)

    assert sorted(train + valid) == sorted(lines)
    # The count's standard deviation is sqrt(20,000 * 0.1 * 0.9), 42; allow four.
    assert abs(len(valid) - 2000) < 170


def test_the_held_out_examples_never_change(save):
    held = texts("valid", path=save("a.txt", LARGE["a.txt"]), valid_fraction=0.02)

    assert [MANY.index(text) for text in held] == [2, 22, 147, 190, 194, 214, 287]


def test_the_held_out_examples_do_not_depend_on_how_the_text_is_saved(save, small_parts):
    files = LARGE | {
        "windows.txt": "\ufeff\r\n" + "\r\n\r\n".join(MANY),
        "a.gz": gzip.compress(LARGE["a.txt"].encode()),
        "reversed.txt": "\n".join(MANY[::-1]),
    }

    held = {frozenset(texts("valid", path=save(*f), valid_fraction=0.2)) for f in files.items()}

    assert len(held) == 1


def test_copies_of_an_example_fall_on_one_side(save):
    options = {
        "path": save("a.txt", "\n".join(MANY + [f"{x} " for x in MANY])),
        "valid_fraction": 0.3,
    }

    train, valid = ({text.strip() for text in texts(s, **options)} for s in ("train", "valid"))

    assert train.isdisjoint(valid)


@pytest.mark.parametrize(("fraction", "held"), [(1e-9, 1), (1 - 1e-9, 3)])
def test_neither_side_of_a_small_corpus_is_left_empty(save, fraction, held):
    problem = rc.problem("text", path=save("a.txt", CLEAN), valid_fraction=fraction)

    assert (problem.count("train"), problem.count("valid")) == (len(LINES) - held, held)


def test_one_example_cannot_be_divided(save):
    with pytest.raises(rc.DataError, match="two different examples"):
        texts(path=save("a.txt", "a\na\n"), valid_fraction=0.5)


def test_the_summary_counts_blank_lines_once(cli, save):
    path = save("a.txt", "a\n\n \nb\n")

    result = cli("prepare", "text", "--path", path, "--set", "problem.valid_fraction=0.5")

    assert result.stdout.count("blank lines skipped") == 1
    assert "train: blank lines skipped: 2" in result.stdout


def test_the_bytes_depend_on_neither_the_workers_nor_the_place(save, small_parts, tmp_path):
    manifests = []
    for workers in (1, 2):
        path = save(f"{workers}/text.txt", LARGE["a.txt"])
        problem = rc.problem("text", path=path, valid_fraction=0.01)
        data = rc.prepare(problem, "byte", out=tmp_path / f"out{workers}", workers=workers)
        manifests.append(data.manifest)

    assert manifests[0] == manifests[1]


@pytest.mark.parametrize("out", ["d", "d/ids"])
def test_a_new_file_is_noticed_but_the_dataset_beside_it_is_not(save, tmp_path, out):
    problem = rc.problem("text", path=save("d/a.txt", "a").parent)

    assert [len(rc.prepare(problem, out=tmp_path / out)["train"]) for _ in "12"] == [1, 1]
    save("d/b.txt", "b")
    with pytest.raises(rc.ConfigError, match=r"'train' .*changed"):
        rc.prepare(problem, out=tmp_path / out)


def test_plain_text_needs_no_pyarrow(save):
    script = "import sys, registry_core as rc; rc.problem('text', path=sys.argv[1]).count('train')"
    script += "; assert 'pyarrow' not in sys.modules"

    assert subprocess.run([sys.executable, "-c", script, save("a.txt", "a")]).returncode == 0


@pytest.mark.parametrize("copy", ["the same file", "a part", "respaced"])
def test_a_held_out_split_that_is_mostly_in_train_needs_an_option(save, cli, copy):
    train = save("a.txt", "\n".join(MANY))
    part = "\n".join(MANY[:50]).replace(" ", "\u00a0" if copy == "respaced" else " ")
    valid = train if copy == "the same file" else save("b.txt", part)
    command = [
        "prepare",
        "text",
        "--encoder",
        "byte",
        "--path",
        train,
        f"--set=problem.valid={valid}",
    ]

    assert "`allow_overlap`" in cli(*command).stderr
    assert "(100%) are also in train" in cli(*command, "--set=problem.allow_overlap=true").output


def test_the_summary_gives_a_small_overlap(save, cli, tmp_path):
    save("d/train.txt", "\n".join(MANY))
    save("d/test.txt", "\n".join([MANY[0], "a", "b", "c"]))

    result = cli("prepare", "text", "--encoder", "byte", "--path", tmp_path / "d")

    assert result.exit_code == 0
    assert "1 of 4 examples (25%) are also in train" in result.output


@pytest.mark.parametrize("space", ["\u00a0", "\u3000", "  "], ids=ascii)
def test_train_loses_the_rows_that_repeat_valid_but_for_their_spaces(save, cli, space):
    lines = MANY + [text.replace(" ", space) for text in MANY]
    options = {"path": save("a.txt", "\n".join(lines)), "valid_fraction": 0.2}

    train, valid = texts(**options), texts("valid", **options)
    result = cli(
        "prepare",
        "text",
        "--encoder",
        "byte",
        *(f"--set=problem.{k}={v}" for k, v in options.items()),
    )

    assert set(valid) & set(MANY) == set(
        texts("valid", path=save("b.txt", LARGE["a.txt"]), valid_fraction=0.2)
    )
    held = {tuple(text.split()) for text in valid}
    assert train == [text for text in lines if tuple(text.split()) not in held]
    assert f"repeating one of valid: {len(lines) - len(train) - len(valid)}" in result.output


def test_a_config_that_reads_its_own_folder_gets_the_same_text_every_time(save, cli, tmp_path):
    save("a.txt", "moss\nfern\n")
    save("train.py", "def main(run):\n    (run.out / 'log.txt').write_text('trained')\n")
    tables = '[problem]\nname = "text"\npath = "."\n[encoder]\nname = "byte"\n'
    config = save("exp.toml", tables + '[run]\ntarget = "train.py:main"\ndata = "ids"\n')

    assert [cli("run", config).exit_code for _ in "12"] == [0, 0]
    assert (
        cli("export", tmp_path / "ids", "--to", "text", "--out", tmp_path / "lines").exit_code == 0
    )

    assert len(list(tmp_path.rglob("log.txt"))) == 1
    assert texts("all", path=tmp_path) == ["moss", "fern"]


def test_blank_lines_are_no_overlap(tmp_path):
    (tmp_path / "train.txt").write_text("a\n\nb\n")
    (tmp_path / "valid.txt").write_text("x\n\n\n\ny\n")
    dataset = rc.prepare(rc.problem("text", path=tmp_path, keep_blank=True), "byte")
    assert len(dataset["valid"]) == 5


def test_held_out_names_that_decide_nothing_are_remarked_on(tmp_path):
    for name in ["de/test.txt", "en/trainset.txt", "en/testament.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("a\n")
    [remark] = rc.problem("text", path=tmp_path).remarks()
    assert remark.startswith("Train includes 'test.txt'. ")


@pytest.mark.parametrize(
    ("name", "header", "columns"), [("text", "text,n", [0]), ("parallel", "de,en", [0, 1])]
)
def test_a_csv_header_is_not_taken_for_a_row(tmp_path, name, header, columns):
    (tmp_path / "a.csv").write_text(f"{header}\na,b\n")
    with pytest.raises(rc.DataError, match="looks like a header"):
        list(rc.problem(name, path=tmp_path / "a.csv", columns=columns).examples("train"))
