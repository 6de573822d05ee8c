"""Datasets that take in changed files, and know the file and line of each example."""

import gzip
import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest

import registry_core as rc
from registry_core.preparing import workers
from support import run, snapshot, texts_of
from toys import WORDS, Letters, Table

ENCODED = []


@attrs.frozen
class Watched(Letters):
    def encode(self, text):
        ENCODED.append(text)
        return super().encode(text)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """A few small files make a part, and one of some hundred lines is cut."""
    monkeypatch.setattr("registry_core.io.parts.LEAST_PART_BYTES", 9000)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "text").mkdir()
    for number in range(8):
        (folder / f"{number}.txt").write_text(f"owl {number}\n\nmoss {number}\n")
    return folder


def prepare(folder, encoder="word", *transforms, **options):
    problem = rc.problem("text", train=folder).then(*transforms)
    return rc.prepare(problem, encoder, **{"out": folder.parent / "out", "workers": 1} | options)


def contents(split):
    return [(row["text"].tolist(), split.provenance(n)) for n, row in enumerate(split)]


def sentences(rng):
    count = rng.choice([1, 5, 20, 900])
    return [" ".join(rng.choices(WORDS, k=rng.randint(0, 6))) for _ in range(count)] + ["owl"]


def change_at_random(folder, rng):
    files, new = sorted(folder.iterdir()), folder / f"{rng.randrange(1000)}.txt"
    match rng.choice(["add", "add", "change", "remove", "rename"]):
        case "remove" if len(files) > 2:
            rng.choice(files).unlink()
        case "rename":
            rng.choice(files).replace(new)
        case kind:
            file = rng.choice(files) if kind == "change" else new
            file.write_text("\n".join(sentences(rng)), encoding="utf-8")


KILLED_UPDATE = """
import json, os, signal, sys, registry_core as rc, registry_core.io.parts

folder, out, chain, left = *sys.argv[1:3], json.loads(sys.argv[3]), int(sys.argv[4])
registry_core.io.parts.LEAST_PART_BYTES = 9000

def kill_at_a_step(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and str(arguments[0]).startswith(out):
        if (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_at_a_step)
rc.prepare(rc.problem("text", train=folder).then(*chain), "word", out=out, workers=1, update=True)
"""

CHAINS = [
    [],
    ["dedup"],
    [{"name": "length", "min_words": 3}, {"name": "normalize", "lowercase": True}],
]


@pytest.mark.parametrize("seed", range(6))
def test_after_any_changes_and_kills_an_update_equals_a_cold_run(folder, seed):
    rng, chain = random.Random(seed), CHAINS[seed % 3]
    (folder / "z.txt").write_text("\n".join([*sentences(rng), "the owl sees"]), encoding="utf-8")
    first = prepare(folder, "word", *chain)
    encoder, held = first.encoder, contents(first["train"])
    endings = set()
    for _ in range(4):
        for _ in range(rng.randint(1, 3)):
            change_at_random(folder, rng)
        (folder / "z.txt").write_text("the owl sees")
        cold = prepare(folder, encoder, *chain, out=folder.parent / "cold")["train"]
        expected, digest = contents(cold), cold.digest
        shutil.rmtree(folder.parent / "cold")

        steps = rng.randrange(16)
        result = run(
            sys.executable, "-c", KILLED_UPDATE, folder, first.path, json.dumps(chain), steps
        )
        endings.add(result.returncode)
        (left := rc.load(first.path)).verify()
        assert contents(left["train"]) in (held, expected)
        if rng.random() < 0.7:
            data = prepare(folder, "word", *chain, update=True)
            assert (contents(data["train"]), data["train"].digest) == (expected, digest)
            listed = {file.path for file in data.manifest.files()}
            assert set(snapshot(data.path)) - listed == {"manifest.json", ".registry-core/lock"}
        held = contents(rc.load(first.path)["train"])
    assert endings - {0} == {-signal.SIGKILL}


@pytest.mark.parametrize("chain", CHAINS[:2])
def test_only_the_group_of_a_new_file_is_encoded(folder, chain):
    old = prepare(folder, Watched(), *chain)
    (folder / "9.txt").write_text("heron\n")
    with pytest.raises(rc.ConfigError, match=r"--update.*--force"):
        prepare(folder, Watched(), *chain)
    ENCODED.clear()

    new = prepare(folder, Watched(), *chain, update=True)

    assert "heron" in ENCODED and len([text for text in ENCODED if "owl" in text]) <= 2
    assert len(set(old.manifest.files()) - set(new.manifest.files())) <= 6
    assert new.manifest.splits["train"].parts[-1].files[-1] == "9.txt"
    assert prepare(folder, Watched(), *chain).manifest == new.manifest


def test_the_report_of_copies_stays_true_though_old_files_are_not_read(folder, monkeypatch):
    def notes(*valid):
        (file := folder.parent / "valid.txt").write_text("\n".join([*valid, *"abcd"]))
        problem = rc.problem("text", train=folder, valid=file)
        data = rc.prepare(problem, "byte", out=folder.parent / "out", update=True, workers=1)
        return data.manifest.splits["valid"].notes[0]

    assert notes("owl 0", "heron").startswith("1 of 6")
    (folder / "9.txt").write_text("heron\n")
    read, whole = [], rc.io.Reader.read
    monkeypatch.setattr(rc.io.Reader, "read", lambda *a: read.extend(a[1].files) or whole(*a))

    assert notes("owl 0", "heron").startswith("2 of 6") and "9.txt" in read and "0.txt" not in read
    (folder / "8.txt").write_text("elm\n")
    assert notes("owl 1", "moss 0", "heron").startswith("3 of 7")


def test_an_update_counts_a_row_for_the_transform_that_now_drops_it(folder):
    def dropped(**options):
        (valid := folder.parent / "valid.txt").write_text("owl 7")
        problem = rc.problem("text", train=folder, valid=valid).then("dedup", "decontaminate")
        data = rc.prepare(problem, "byte", out=folder.parent / "out", workers=1, **options)
        tallies = data.manifest.splits["train"].tallies
        return [tallies[f"rows dropped by {name}"] for name in ("dedup", "decontaminate")]

    assert dropped() == [0, 1]
    (folder / "0.txt").write_text("owl 7\nelm\n")
    assert dropped(update=True) == [1, 1]


def test_a_file_may_be_added_to_a_list_of_them(folder):
    files = sorted(folder.iterdir())
    options = {"out": folder.parent / "out", "workers": 1, "update": True}
    rc.prepare(rc.problem("text", train=files[:6]), Watched(), **options)
    ENCODED.clear()

    data = rc.prepare(rc.problem("text", train=files), Watched(), **options)

    assert len(data["train"]) == 16 and "owl 0" not in ENCODED


def test_an_update_drops_a_split_that_is_no_longer_given(folder):
    options = {"out": folder.parent / "out", "workers": 1, "update": True}
    old = rc.prepare(rc.problem("text", train=folder / "0.txt", test=folder / "1.txt"), **options)

    new = rc.prepare(rc.problem("text", train=folder / "0.txt"), **options)

    assert list(new) == ["train"] and new["train"].digest == old["train"].digest


def test_an_update_encodes_everything_again_for_an_edited_template(folder):
    turns = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Owl"}]
    (talks := folder / "talks.jsonl").write_text(json.dumps({"messages": turns}))
    template = folder / "template.jinja"
    problem = rc.problem("chat", train=talks, template=template)
    for mark in "!#":
        template.write_text(
            "{% for m in messages %}{{ m.role }}" + mark + "{{ m.content }}{{ eos_token }}"
            "{% endfor %}{% if add_generation_prompt %}assistant" + mark + "{% endif %}"
        )

        data = rc.prepare(problem, "byte", out=folder.parent / "out", update=True, workers=1)

        assert texts_of(data, "train")[0].startswith(f"user{mark}Who?")


@attrs.frozen
class Suffixed(rc.Problem):
    """Its option mixes a file with a setting, and `files` leaves out another file."""

    given: tuple
    ending: Path
    splits = ("train",)

    def files(self, split):
        return [self.given[0]]

    def part_files(self, part):
        return {"text": self.given[0]}

    def read(self, part):
        yield {"text": [self.given[0].read_text()[:3] + self.given[1] + self.ending.read_text()]}


def test_an_update_keeps_no_shard_that_other_options_or_files_would_change(folder):
    def updated(mark, ending):
        (folder / "ending").write_text(ending)
        problem = Suffixed((folder / "0.txt", mark), folder / "ending")
        data = rc.prepare(problem, "byte", out=folder.parent / "out", update=True, workers=1)
        return texts_of(data, "train")

    assert updated("!", "a") + updated("!", "b") == ["owl!a", "owl!b"]
    with pytest.raises(rc.ConfigError, match="given"):
        updated("?", "b")


@attrs.frozen
class Mark(rc.Transform):
    text: str


@attrs.frozen
class Marked(rc.Problem):
    """The manifest cannot show the option `mark`, whose plugin is not registered."""

    train: tuple[Path, ...]
    valid: Path
    mark: Mark
    splits = ("train", "valid")

    def files(self, split):
        return self.train if split == "train" else [self.valid]

    parts = files

    def part_files(self, part):
        return {part.name: part}

    def read(self, part):
        yield {"text": [part.stem + self.mark.text]}


def test_an_update_sees_a_nested_setting_that_changes_with_the_list_of_files(folder):
    def updated(count, mark):
        problem = Marked(tuple(sorted(folder.iterdir())[:count]), folder / "7.txt", Mark(mark))
        data = rc.prepare(problem, "byte", out=folder.parent / "out", update=True, workers=1)
        return texts_of(data, "train") + texts_of(data, "valid")

    assert updated(1, "!") == ["0!", "7!"]
    assert updated(2, "#") == ["0#", "1#", "7#"]


def test_an_open_reader_gets_the_old_data_or_an_error(folder):
    old = prepare(folder, "byte")
    expected = texts_of(rc.load(old.path), "train")
    (folder / "0.txt").write_text("elm 0\n\nfern 0\n")

    prepare(folder, "byte", update=True)

    assert old.encoder.decode_batch([old["train"][-1]["text"]]) == expected[-1:]
    with pytest.raises(rc.DataError, match="replaced"):
        old["train"][0]


def test_a_renamed_file_keeps_the_dataset_and_gives_its_new_name(folder):
    old = prepare(folder)
    (folder / "7.txt").rename(folder / "8.txt")

    new = prepare(folder)

    assert new["train"].digest == old["train"].digest
    assert new["train"].provenance(-1) == ("8.txt", 3)


def test_a_label_that_is_new_is_an_error_and_the_classes_are_kept(folder):
    def labelled(**rows):
        for name, label in rows.items():
            (folder / f"{name}.jsonl").write_text(json.dumps({"text": name, "kind": label}))
        problem = rc.problem("text", train=folder / "*.jsonl", values={"kind": "label"})
        return rc.prepare(problem, "byte", out=folder.parent / "out", update=True, workers=1)

    labelled(a="bird", b="tree")
    assert [row["kind"] for row in labelled(a="tree")["train"]] == [1, 1]
    with pytest.raises(rc.DataError, match="'moss'"):
        labelled(c="moss")


def test_a_strangers_problem_is_encoded_again_with_its_vocabulary(corpus, tmp_path):
    options = {"out": tmp_path / "out", "workers": 1, "update": True}
    old = rc.prepare(corpus.problem(), "word", **options)
    tokens = old.encoder.tokens()
    (corpus.folder / "train-0009.txt").write_text("heron owl\n")
    corpus.reads()

    data = rc.prepare(corpus.problem(), "word", **options)

    assert data.encoder.tokens() == tokens and data["train"].totals().unknown == 1
    # Valid is read for its overlap with the new train, and not again to be encoded.
    assert sum(part.startswith("valid") for part, _ in corpus.reads()) == 1
    assert data["train"].provenance(-1) == ("part 6", 1)
    assert set(old.manifest.files()) < set(data.manifest.files())
    assert (
        "heron"
        in rc.prepare(
            corpus.problem(), "word", out=data.path, force=True, workers=1
        ).encoder.tokens()
    )


def test_an_update_needs_a_folder_and_the_same_settings(folder):
    prepare(folder)

    with pytest.raises(rc.ConfigError, match="--out"):
        prepare(folder, out=None, update=True)
    with pytest.raises(rc.ConfigError, match="dedup") as refusal:
        prepare(folder, "word", "dedup", update=True)
    assert "--update" not in str(refusal.value)


@pytest.mark.parametrize("seed", range(6))
def test_the_text_at_an_examples_file_and_line_is_that_example(tmp_path, seed):
    rng, lines = random.Random(seed), {}
    for name in ["a.txt", "b/c.txt", "d.txt.gz", "e.jsonl", "f.txt"]:
        lines[name] = rows = sentences(rng) * rng.choice([1, 3])
        spelt = [row and json.dumps({"text": row}) for row in rows] if "json" in name else rows
        data = rng.choice(["\n", "\r\n"]).join(spelt).encode()
        (file := tmp_path / "text" / name).parent.mkdir(exist_ok=True, parents=True)
        file.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)

    data = rc.load(prepare(tmp_path / "text", "byte", *CHAINS[seed % 3]).path)

    origins = map(data["train"].provenance, range(len(data["train"])))
    assert [lines[file][line - 1] for file, line in origins] == texts_of(data, "train")
    assert str(tmp_path) not in (data.path / "manifest.json").read_text()


@pytest.mark.parametrize("last", ["elm", "elm " * 9000])
def test_lines_are_counted_past_one_that_is_longer_than_a_part(folder, last):
    (folder / "0.txt").write_text("\n".join(["ash", "yew " * 9000, "ash", last]))
    problem = rc.problem("text", train=folder)

    train = prepare(folder, "byte")["train"]

    expected = [*(("0.txt", line) for line in (1, 2, 3, 4)), ("1.txt", 1)]
    assert list(map(train.provenance, range(5))) == expected
    assert [(row.file, row.line) for row in problem.then("dedup").dropped("train")] == expected[2:3]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_files_name_need_not_be_utf8(folder):
    (folder / os.fsdecode(b"z\xe9.txt")).write_text("elm")

    assert rc.load(prepare(folder).path)["train"].provenance(-1) == ("z\udce9.txt", 1)


def test_rows_with_no_origins_keep_their_numbers_through_a_filter():
    rows = [[text] for text in ("a", "a", "b", "a", "c")]

    train = rc.prepare(Table({"train": rows}, part_size=3).then("dedup"), workers=1)["train"]

    assert list(map(train.provenance, range(3))) == [("part 0", 1), ("part 0", 3), ("part 1", 2)]
    with pytest.raises(IndexError):
        train.provenance(3)


def test_lengths_are_those_of_numpy():
    lengths = np.random.default_rng(0).geometric(0.05, 700)

    train = rc.prepare(
        Table({"train": [["a" * (n - 1)] for n in lengths]}, part_size=99), workers=1
    )["train"]

    expected = np.percentile(lengths, [50, 99, 100], method="inverted_cdf")
    assert train.length_percentiles() == tuple(expected)


def test_workers_share_one_compressed_file_and_give_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "LEAST_BYTES_SHARED", 1000)
    streamed, stream = [], workers.Workers.stream
    monkeypatch.setattr(
        workers.Workers, "stream", lambda *given: streamed.append(1) or stream(*given)
    )
    rows = (json.dumps({"text": f"owl {n} " * 200 * (n % 9 > 0), "n": n}) for n in range(3000))
    (file := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(rows).encode(), 1))
    problem = rc.problem("text", train=file, values={"n": "int"})

    one, two = (rc.prepare(problem, "byte", out=tmp_path / str(n), workers=n) for n in (1, 2))

    assert streamed == [1] and snapshot(one.path) == snapshot(two.path)
