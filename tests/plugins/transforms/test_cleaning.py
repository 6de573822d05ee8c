"""`near_dedup`, `quality`, and `decontaminate` against a benchmark, beside their definitions."""

import collections
import itertools
import json
import random
import re
import string

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from registry_core.rows import grouping
from registry_plugins.transforms._words import loose_words, plain_words
from registry_plugins.transforms.quality import measures
from registry_plugins.transforms.quality.tokens import Document
from toys import Table


def table(train, part_size=1000, **splits):
    splits = {"train": train, **splits}
    return Table(
        {name: [[row] for row in rows] for name, rows in splits.items()}, part_size=part_size
    )


def texts(problem):
    return [row["text"] for row in problem.examples("train")]


def words(count, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(count)]


PIECES = [
    "a",
    "A",
    "é",
    "E\u0301",
    "1",
    "٣",
    ".",
    ",",
    " ",
    "\u00a0",
    "—",
    "ß",
    "中",
    "longer-than-16-bytes",
]


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), max_size=9))
def test_words_have_equal_hashes_if_they_are_equal_once_normalised(rows):
    def plain(text):
        return re.sub(r"[-—.,]", "", text.casefold().replace("e\u0301", "é")).split()

    def loose(text):
        text = re.sub(r"\d+(?:[.,]\d+)*", "0", text.casefold().replace("é", "e"))
        return re.sub(r"[-—.,]", " ", text.replace("\u0301", "")).split()

    for ours, reference in [(plain_words, plain), (loose_words, loose)]:
        hashes, offsets = ours(rc.Texts.of(rows)).runs_by_row(2)
        runs = [list(itertools.pairwise(reference(row))) for row in rows]
        flat = [run for row in runs for run in row]
        assert np.diff(offsets).tolist() == list(map(len, runs))
        assert len(set(zip(flat, hashes, strict=True))) == len(set(flat)) == len(set(hashes))


@pytest.mark.parametrize("percent", [50, 60, 70, 75, 80, 85, 90])
def test_planted_pairs_are_found_as_often_as_the_curve_says(percent):
    pairs, rows = 600, []
    for seed in range(pairs):
        # 200 shingles in all, of which the two texts share the middle ones.
        every, own = words(204, seed), 100 - percent
        rows += [" ".join(every[: 204 - own]), " ".join(every[own:])]

    found = len(rows) - table(rows).then("near_dedup").count("train")

    chance = 1 - (1 - (percent / 100) ** 8) ** 14
    # Four standard errors, and one pair for where the chance is nearly 1.
    assert abs(found - pairs * chance) <= 4 * (pairs * chance * (1 - chance)) ** 0.5 + 1


@settings(max_examples=40)
@given(
    st.lists(st.sets(st.integers(0, 60), max_size=3), min_size=1, max_size=50),
    st.integers(1, 20),
    st.sampled_from([7, 2**20]),
)
def test_the_first_row_of_each_chain_of_keys_stays(monkeypatch, keyed, part_size, run_keys):
    monkeypatch.setattr(grouping, "RUN_KEYS", run_keys)
    problem = table([" ".join(map(str, keys)) for keys in keyed], part_size)

    def keys_of(block):
        pairs = [(row, key) for row, text in enumerate(block["text"]) for key in text.split()]
        return np.array([row for row, _ in pairs], int), rc.io.hash_rows([key for _, key in pairs])

    with rc.Survey(problem, "chains") as survey:
        marks = survey.repeats("train", keys_of, chains=True)

    blocks = (next(problem.read(part)) for part in problem.parts("train"))
    found = np.concatenate([each.of(block, 0) for each, block in zip(marks, blocks, strict=True)])
    for row, is_marked in enumerate(found):
        reached = set(keyed[row])
        for _ in keyed:
            reached = reached.union(*(keys for keys in keyed if keys & reached))
        assert is_marked == any(keys & reached for keys in keyed[:row])


def test_near_copies_differ_in_case_accents_punctuation_and_numbers_and_short_rows_stay():
    text = "The café on 5th Street sold 1,200 buns: a record, they said."
    short = ["", " ", "one two three four"] * 2
    rows = [
        text,
        *short,
        "THE CAFE on 77th street sold 3.5 buns — a “record” they said",
        text[::-1],
    ]

    assert texts(table(rows, 2).then("near_dedup")) == [text, *short, text[::-1]]


def test_near_dedup_takes_the_shingles_of_all_the_fields_or_of_those_named():
    same, *others = (" ".join(words(20, seed)) for seed in range(3))
    problem = Table({"train": [[same, other] for other in others]}, ("source", "target"))

    assert problem.then("near_dedup").count("train") == 2
    assert problem.then({"name": "near_dedup", "fields": ["source"]}).count("train") == 1


def test_a_long_text_and_many_copies_of_one_text_are_handled(monkeypatch):
    monkeypatch.setattr(grouping, "RUN_KEYS", 2**14)
    long, short = " ".join(words(40_000)), " ".join(words(9, 1))

    problem = table([short, long] + [short] * 20_000 + [f"{long} more", "x" * 2**20], 5000)

    assert texts(problem.then("near_dedup")) == [short, long, "x" * 2**20]


QUESTION = "A baker sells 12 rolls, 7 buns and 3 cakes each day; how many does she sell in a week?"


@pytest.fixture
def benchmark(tmp_path):
    rows = [[QUESTION, "She sells 154 of them in all, each week."], ["Why?", "So."]]
    (tmp_path / "b.jsonl").write_text(
        "".join(json.dumps({"source": q, "target": a}) + "\n" for q, a in rows)
    )
    return {"name": "parallel", "test": str(tmp_path / "b.jsonl")}


@pytest.mark.parametrize(
    ("passage", "stays"),
    [
        (QUESTION.upper().replace(",", ""), False),
        (" ".join(QUESTION.split()[2:15]).replace(" ", "\n“"), False),
        (" ".join(QUESTION.split()[2:14]), True),
        (QUESTION.replace("3", "4"), True),
        ("she sells 154 of them — in all each week", False),
        ("She sells 154 of them in all, each", True),
        ("Why? So.", True),
    ],
)
def test_thirteen_words_of_any_field_of_a_benchmark_or_a_whole_shorter_one_are_a_hit(
    benchmark, passage, stays
):
    rows = ["Moss.", f"It reads: {passage} And so on."]

    problem = table(rows).then({"name": "decontaminate", "against": [benchmark]})

    assert texts(problem) == rows[: 1 + stays]


def test_a_run_of_words_does_not_reach_from_one_row_into_the_next(benchmark):
    halves = [" ".join(QUESTION.split()[:10]), " ".join(QUESTION.split()[10:])]

    assert texts(table(halves).then({"name": "decontaminate", "against": [benchmark]})) == halves


def test_hits_are_counted_for_each_and_a_changed_benchmark_is_another_dataset(benchmark, tmp_path):
    lesson = next(
        r["text"] for r in rc.problem("pydoc").examples("test") if len(r["text"].split()) > 30
    )
    rows = ["Moss.", "Fern.", "Elm.", "Ash.", "Held.", QUESTION, f"{QUESTION} {lesson}"]
    clean = {"name": "decontaminate", "against": ["valid", "pydoc", benchmark]}
    problem = table(rows, valid=["Held."]).then(clean)

    tallies = rc.prepare(problem, out=tmp_path / "out", workers=1).manifest.splits["train"].tallies

    counts = {"": 3, " (valid)": 1, " (pydoc)": 1, " (parallel)": 2}
    assert tallies == {f"rows dropped by decontaminate{k}": n for k, n in counts.items()}
    assert rc.create(
        "problem", json.loads(json.dumps(rc.describe(rc.problem("pydoc").then(clean))))
    )
    (tmp_path / "b.jsonl").write_text('{"source": "a", "target": "b"}\n')
    with pytest.raises(rc.ConfigError, match="another"):
        rc.prepare(problem, out=tmp_path / "out", workers=1)


def test_a_benchmarks_train_need_not_be_there(tmp_path):
    (tmp_path / "gsm8k").mkdir()
    (tmp_path / "gsm8k/test.jsonl").write_text(json.dumps({"question": QUESTION, "answer": "154"}))
    clean = {"name": "decontaminate", "against": [{"name": "gsm8k", "path": tmp_path / "gsm8k"}]}

    data = rc.prepare(table(["Moss.", "Fern.", QUESTION]).then(clean), workers=1)

    assert data.manifest.splits["train"].tallies["rows dropped by decontaminate (gsm8k)"] == 1


def prose(lines=10, seed=0, size=12):
    rows = (words(size, seed * 1000 + line) for line in range(lines))
    return [f"{' '.join(row[:2])} the {' '.join(row[2:4])} of {' '.join(row[4:])}." for row in rows]


def with_phrase(size, times):
    """A text in which one run of `size` words comes `times` times."""
    phrase, lines = " ".join(words(size, 99)), prose(10)
    return " ".join(
        f"{line} {n} {phrase} {n}" if n < times else line for n, line in enumerate(lines)
    )


BROKEN = {
    None: "\n".join(prose()),
    "empty": " \n",
    "max_duplicate_paragraphs": "\n\n".join(prose(6) + ["Yes."] * 5),
    "max_duplicate_paragraph_chars": "\n\n".join(prose(5) + prose(1, 1, 40) * 2),
    "max_duplicate_lines": "\n".join(prose(6) + ["Yes."] * 5),
    "max_duplicate_line_chars": "\n".join(prose(5) + prose(1, 1, 40) * 2),
    "max_top_2grams": " ".join(f"lantern keeper {word}" for word in words(40)),
    "max_top_3grams": with_phrase(3, 10) + " " + " ".join(words(3, 99) * 2),
    "max_top_4grams": with_phrase(4, 10),
    "max_repeated_5grams": with_phrase(40, 2),
    "max_repeated_9grams": with_phrase(30, 2),
    "min_words": " ".join(prose(3)),
    "max_words": " ".join(words(100_001)),
    "min_word_length": " ".join(word[:2] for word in words(80)),
    "max_word_length": " ".join(word * 2 for word in words(80)),
    "max_hash_signs": " ".join(prose()) + " " + " ".join(f"#{word}" for word in words(30, 5)),
    "max_ellipses": " ".join(prose()) + " " + " ".join(f"{word}…" for word in words(30, 5)),
    "max_bullet_lines": "\n".join(f" • {line}" for line in prose()),
    "max_ellipsis_lines": "\n".join(f"{line}.." for line in prose()),
    "min_letter_words": " ".join([*prose(), *map(str, range(100, 140))]),
    "min_stop_words": " ".join(prose()).replace("the", "The"),
    "min_sentence_lines": "\n".join(line[:-1] for line in prose()),
    "max_short_lines": "\n".join(prose() + [f"{word}." for word in words(21, 5)]),
    "max_repeated_line_chars": "\n".join(prose() + ["Read more here."] * 2),
    "max_line_breaks": "\n\n\n\n\n\n".join(prose()),
}


@pytest.mark.parametrize("rule", BROKEN)
def test_each_limit_drops_its_document_and_is_an_option(rule):
    problem = table([BROKEN[rule]])

    def rules(**options):
        return [row.rule for row in problem.then({"name": "quality", **options}).dropped("train")]

    assert rules() == ([f"quality ({rule})"] if rule else [])
    if rule not in (None, "empty"):
        assert f"quality ({rule})" not in rules(**{rule: 0 if rule.startswith("min") else 10**6})


def test_only_the_chosen_rules_apply_and_a_row_on_a_limit_stays():
    def kept(text, **options):
        return not list(table([text]).then({"name": "quality", **options}).dropped("train"))

    assert kept(BROKEN["min_words"], rules=["repetition", "fineweb"])
    assert kept(BROKEN["min_words"], min_words=42) and not kept(BROKEN["min_words"], min_words=43)
    for ending in ("。", "؟", "।", ".\r"):
        assert kept("\n".join(line[:-1] + ending for line in prose()))


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["a", "bb", "cccc"]), min_size=1, max_size=60))
def test_the_shares_of_repeated_runs_are_those_of_plain_python(tokens):
    text, expected = " ".join(tokens), {}
    for size in range(2, min(10, len(tokens)) + 1):
        runs = [tuple(tokens[n : n + size]) for n in range(len(tokens) - size + 1)]
        if size <= 4:
            ((run, count),) = collections.Counter(runs).most_common(1)
            expected[f"max_top_{size}grams"] = len(" ".join(run)) * count / len(text)
            continue
        seen, place, characters = set(), 0, 0
        while place < len(runs):
            is_seen = runs[place] in seen
            seen.add(runs[place])
            characters += len("".join(runs[place])) if is_seen else 0
            place += size if is_seen else 1
        expected[f"max_repeated_{size}grams"] = characters / len(text)

    found = dict(measures.repetition(Document(text)))

    assert {name: found.get(name, 0) for name in expected} == expected


def test_marks_and_endings_are_words_of_their_own():
    tokens = "Dr. Lee does n't sell U.S. well - known buns ( 3.50 ) ... at www.a.org/b !".split()  # noqa: SIM905

    document = Document("Dr. Lee doesn't sell U.S. well-known buns (3.50)... at www.a.org/b!")

    assert document.lengths.tolist() == list(map(len, tokens))


def test_the_summary_counts_by_rule_and_says_when_most_rows_go(cli, tmp_path):
    rows = [BROKEN[None], BROKEN["empty"] + "-", *[BROKEN["min_stop_words"]] * 3]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": row}) + "\n" for row in rows))
    options = ["--path", tmp_path / "a.jsonl", "--encoder=byte", "--transform=quality"]

    summary = cli("prepare", "text", *options, "--transform=dedup").stdout

    assert "rows dropped by quality (min_stop_words): 3" in summary
    assert re.search("80% .* min_stop_words.*English", summary)


# The lines that the three filters of datatrove 0.10.1 drop.
DROPPED_BY_DATATROVE = """
11 13 21 27 31 33 46 55 56 78 82 83 85 86 88 89 92 93 100 107 115 121 124 125 138 139 140 143
144 149 150 154 158 162 163 165 168 178 181 183 192 193 196 199 202 211 215 218 219 226 232 238
243 247 249 252 257 261 270 276 277 280 282 295
"""


def test_real_web_pages_get_the_decisions_that_datatrove_made(shared):
    problem = rc.problem("text", train=shared / "data/web/c4_demo.jsonl").then("quality")

    ours = {row.line for row in problem.dropped("train")}

    assert len(ours ^ set(map(int, DROPPED_BY_DATATROVE.split()))) <= 0.02 * 300


@pytest.mark.parametrize(
    ("transform", "said"),
    [
        ({"name": "near_dedup", "bands": 0}, "bands"),
        ({"name": "near_dedup", "ngram": -1}, "ngram"),
        ({"name": "quality", "rules": []}, "rules"),
        ({"name": "quality", "rules": ["c4"]}, "fineweb"),
        ({"name": "quality", "max_ellipses": float("nan")}, "max_ellipses"),
        ({"name": "decontaminate"}, "against"),
        ({"name": "decontaminate", "against": ["gsm9k"]}, "gsm9k"),
        ({"name": "decontaminate", "against": [{"name": "text", "test": "absent.txt"}]}, "absent"),
    ],
)
def test_a_bad_option_is_named(transform, said):
    with pytest.raises(rc.Error, match=said):
        texts(table(["moss"]).then(transform))
