"""Transforms on their way through `prepare`, the workers and the commands."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import registry_core as rc
from registry_core.io import parts
from support import snapshot, texts_of
from toys import Table

TEXTS = {"train": [["Owl"], ["moss stone"], ["Owl"], ["elm"]], "valid": [["elm"], ["Moss stone"]]}
CHAIN = [
    {"name": "length", "max_words": 9},
    {"name": "normalize", "lowercase": True},
    "dedup",
    {"name": "near_dedup", "ngram": 1},
    {"name": "decontaminate", "ngram": 6},
]


@attrs.frozen
class Undeclared(rc.Transform):
    drop: bool = False
    upper: bool = False

    def apply(self, block):
        texts = [text for text in block["text"] if not self.drop or " " not in text]
        return {"text": [text.upper() if self.upper else text for text in texts]}


@attrs.frozen
class AboveMean(rc.Transform):
    """A stranger's transform that must see the whole split first."""

    drops_rows = True

    def survey(self, survey, split):
        scans = survey.scan(
            split, lambda blocks: (np.array(list(map(len, b["text"]))) for b in blocks)
        )
        return [np.concatenate([a for scan in scans for a in scan.arrays()]).mean()] * len(scans)

    def apply_finding(self, block, finding, first_row):
        return rc.take_rows(block, [len(text) > finding for text in block["text"]])


def texts(problem, split):
    return [row["text"] for row in problem.examples(split)]


def test_the_bytes_are_the_same_for_any_workers_and_equal_the_examples(corpus, tmp_path):
    problem = corpus.problem().then(*CHAIN, AboveMean())

    data = rc.prepare(problem, "subword", out=tmp_path / "one", workers=1)
    corpus.reads()
    rc.prepare(problem, "subword", out=tmp_path / "two", workers=2)
    readers = {pid for _, pid in corpus.reads()}
    with ThreadPoolExecutor(3) as threads:
        rc.prepare(problem, "subword", out=tmp_path / "threads", executor=threads)

    assert (
        snapshot(tmp_path / "one") == snapshot(tmp_path / "two") == snapshot(tmp_path / "threads")
    )
    assert texts_of(data, "train") == texts(problem, "train") and readers - {os.getpid()}
    tallies = data.manifest.splits["train"].tallies
    assert len(data["train"]) + sum(tallies.values()) == 240 and len(tallies) == 5


def test_a_failed_run_resumes_without_repeating_its_survey(corpus, tmp_path):
    problem = corpus.problem().then("dedup")
    corpus.switch("raise-train-0004").touch()
    with pytest.raises(rc.PluginError, match="a slip"):
        rc.prepare(problem, out=tmp_path / "out", splits="train", workers=1)
    corpus.switch("raise-train-0004").unlink()
    corpus.reads()

    rc.prepare(problem, out=tmp_path / "out", splits="train", workers=1)

    surveyed = [part for part, _ in corpus.reads()][:-6]
    assert surveyed == ["train-0004", "train-0005"]
    assert snapshot(tmp_path / "out") == snapshot(
        rc.prepare(problem, splits="train", workers=1).path
    )


def test_a_filter_spares_held_out_splits_and_a_rewrite_reaches_them():
    problem, short = Table(TEXTS), {"name": "length", "max_words": 1}

    assert texts(problem.then(short), "all") == ["Owl", "Owl", "elm", "elm", "Moss stone"]
    assert texts(problem.then(Undeclared(drop=True)), "all") == texts(problem.then(short), "all")
    assert texts(problem.then(short | {"splits": ["valid"]}), "all")[3:] == ["elm", "elm"]
    assert texts(problem.then(Undeclared(upper=True)), "valid") == ["ELM", "MOSS STONE"]
    with pytest.raises(rc.PluginError, match="`splits`"):
        texts(problem.then(Undeclared(drop=True, upper=True)), "valid")


def test_changed_held_out_text_no_longer_matches_the_published_counts():
    problem = Table(TEXTS, published=True)

    filtered = rc.prepare(problem.then("dedup"))
    lowered = rc.prepare(problem.then({"name": "normalize", "lowercase": True}))

    assert filtered.manifest.splits["valid"].matches_published and not filtered.caveats()
    assert not lowered.manifest.splits["valid"].matches_published
    assert "'valid' went through normalize" in lowered.caveats()[0]


def test_the_vocabulary_is_learned_from_the_transformed_rows():
    problem = Table(TEXTS).then(
        {"name": "length", "max_words": 1}, {"name": "normalize", "lowercase": True}
    )

    assert set(rc.prepare(problem, "word").encoder.tokens()[3:]) == {"owl", "elm"}
    assert set(rc.prepare(problem, rc.encoder("word", size=9)).encoder.tokens()[3:]) == {
        "owl",
        "elm",
    }


def test_another_transform_or_other_held_out_text_is_another_dataset(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "valid").mkdir()  # Not a file of the transform that is given `against=["valid"]`.
    clean = rc.transform("decontaminate", against=["valid"])

    def prepare(*transforms):
        return rc.prepare(corpus.problem().then(*transforms), out="out", splits="train", workers=1)

    prepare(clean), corpus.reads(), prepare(clean)
    assert corpus.reads() == []
    with pytest.raises(rc.ConfigError, match=r"lacks .*dedup"):
        prepare(clean, "dedup")
    (corpus.folder / "valid-0000.txt").write_text("other\n")
    with pytest.raises(rc.ConfigError, match="'train' have changed"):
        prepare(clean)


def test_the_commands_take_transforms_and_count_what_they_drop(cli, tmp_path):
    (tmp_path / "a.txt").write_text("Owl\nmoss stone\nowl\n")
    options = [
        "text",
        "--path",
        tmp_path / "a.txt",
        "--transform",
        '{name="normalize", lowercase=true}',
        "--transform=dedup",
    ]

    shown = cli("show", *options).stdout
    summary = cli("prepare", *options, "--out", tmp_path / "out").stdout

    assert shown.split() == ["0", "text", "owl", "1", "text", "moss", "stone"]
    assert "normalize, dedup" in summary and "train: rows dropped by dedup: 1" in summary
    assert (
        json.loads(cli("info", tmp_path / "out", "--json").stdout)["recipe"]["transforms"][1][
            "name"
        ]
        == "dedup"
    )


def test_a_transformed_problem_is_made_again_from_its_description():
    problem = rc.problem("pydoc").then(*CHAIN[:2]).then(*CHAIN[2:])

    table = json.loads(json.dumps(rc.describe(problem)))

    assert rc.create("problem", table) == problem and len(table["transforms"]) == 5


def test_a_transform_may_have_an_init_of_its_own_and_usual_splits():
    class Suffix(rc.Transform):
        def __init__(self, suffix):
            self.suffix = suffix

        def apply(self, block):
            return {"text": [text + self.suffix for text in block["text"]]}

    @attrs.frozen
    class Upper(rc.Transform):
        splits = ("valid",)

        def apply(self, block):
            return {"text": [text.upper() for text in block["text"]]}

    problem = rc.problem("rows", train=["a"], valid=["b"])
    followed = problem.then(Suffix("!"), Upper())
    assert [row["text"] for row in followed.examples("all")] == ["a!", "B!"]
    assert [row["text"] for row in problem.then(Upper(splits=("train",))).examples("all")] == [
        "A",
        "b",
    ]
    with pytest.raises(rc.ConfigError, match="no splits"):
        problem.then({"name": "dedup", "splits": []})


def test_parts_are_listed_once_however_many_transforms_survey():
    listings = []

    class Counting(rc.Problem):
        splits = ("train",)

        def parts(self, split):
            listings.append(split)
            return [split]

        def read(self, part):
            yield {"text": ["a", "a"]}

    Counting().then(*["dedup"] * 6).parts("train")
    assert listings == ["train"]


@attrs.frozen
class Rebuilding(rc.Transform):
    """Drops and rewrites rows in a dict of its own, so that nothing says which rows stay."""

    drops_rows = True

    def apply(self, block):
        return {
            name: [f"{text}!" for text in texts if "7" not in text] for name, texts in block.items()
        }


def test_kept_and_dropped_rows_know_their_lines_through_any_transform(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 1000)
    lines = [f"line {number % 500}" + " long" * (number % 9 == 0) for number in range(900)]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    chain = [{"name": "length", "max_words": 2}, Rebuilding(), "dedup"]
    problem = rc.problem("text", path=tmp_path / "a.txt").then(*chain)

    data, dropped = rc.prepare(problem, "byte", workers=1), list(problem.dropped("train"))

    kept = [data["train"].provenance(number)[1] for number in range(len(data["train"]))]
    assert len(problem.parts("train")) > 2
    assert [f"{lines[line - 1]}!" for line in kept] == texts_of(data, "train")
    assert [row.line for row in dropped] == sorted(set(range(1, 901)) - set(kept))
    for row, rule, file, line in dropped:
        text = lines[line - 1]
        assert rule == ("length" if "long" in text else "Rebuilding" if "7" in text else "dedup")
        assert (file, row["text"].rstrip("!")) == ("a.txt", text)


def test_copies_of_valid_are_among_the_dropped_rows(tmp_path):
    lines = [f"line{space}{number}" for space in (" ", "  ") for number in range(50)]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    problem = rc.problem("text", path=tmp_path / "a.txt", valid_fraction=0.2)

    dropped = list(problem.dropped("train"))

    assert {row.rule for row in dropped} == {"valid_fraction"}
    assert sorted([row.row["text"] for row in dropped] + texts(problem, "all")) == sorted(lines)


def test_a_filter_with_rules_judges_each_row_once_however_many_passes_follow():
    judged = []

    class Picky(rc.Transform):
        drops_rows = True

        def flag(self, block, finding, first_row):
            judged.extend(block["text"])
            return {"two words": [" " in text for text in block["text"]]}

    data = rc.prepare(Table(TEXTS).then(Picky(), "dedup"), "word", workers=1)

    assert judged == ["Owl", "moss stone", "Owl", "elm"] and texts_of(data, "train") == [
        "Owl",
        "elm",
    ]
    assert data.manifest.splits["train"].tallies["rows dropped by Picky (two words)"] == 1


class InBlocks(rc.Problem):
    splits = ("train",)

    def read(self, part):
        return ({"text": [f"{block} {row}" for row in range(40)]} for block in range(3))


def test_a_transform_may_fill_the_same_list_for_each_block():
    kept = []

    class FirstOfEach(rc.Transform):
        drops_rows = True

        def apply(self, block):
            kept[:] = block["text"][:1]
            return {"text": kept}

    rows = InBlocks().then(FirstOfEach()).examples("train")

    assert [row["text"] for row in rows] == ["0 0", "1 0", "2 0"]
