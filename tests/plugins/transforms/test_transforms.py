"""Each shipped transform equals a few lines of plain Python."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from registry_core.rows import grouping
from toys import Table

WORDS = st.sampled_from(["a", "B", "ﬁ", "中", "é", " ", " ", "\u3000", "\n", "İ"])
TEXTS = st.lists(WORDS, max_size=7).map("".join)
PAIRS = st.lists(st.tuples(TEXTS, TEXTS), max_size=60)
FEW = settings(max_examples=40)


def pairs(train, valid=(("held", "out"),), part_size=7):
    splits = {"train": [*train, ("one row", "stays so")], "valid": valid}
    return Table(
        {k: [list(row) for row in v] for k, v in splits.items()},
        ("source", "target"),
        part_size=part_size,
    )


def rows(problem, split="train"):
    return [tuple(row.values()) for row in problem.examples(split)]


@FEW
@given(PAIRS)
def test_length_counts_words_and_characters_as_python_does(train):
    problem = pairs(train)
    limits = {
        "name": "length",
        "min_words": 1,
        "max_words": 3,
        "min_chars": 2,
        "max_chars": 8,
        "max_ratio": 1.5,
    }

    def fits(row):
        words = [len(text.split()) for text in row]
        return all(2 <= len(t) <= 8 for t in row) and 1 <= min(words) <= max(words) <= min(
            3, 1.5 * min(words)
        )

    assert rows(problem.then(limits)) == list(filter(fits, rows(problem)))
    one_side = problem.then({"name": "length", "min_words": 2, "fields": ["target"]})
    assert rows(one_side) == [row for row in rows(problem) if len(row[1].split()) >= 2]


@FEW
@given(PAIRS)
def test_normalize_and_template_rewrite_every_row(train):
    problem = pairs(train)
    normal = rc.transform("normalize", form="NFKC", lowercase=True, spaces=True)
    tagged = rc.transform(
        "template",
        fields={"source": "<2de> {source}", "both": "{{{target}}}{source}"},
        keep=["both", "source"],
    )

    expected = [
        [" ".join(unicodedata.normalize("NFKC", t).lower().split()) for t in row]
        for row in rows(problem)
    ]

    assert rows(problem.then(normal, tagged)) == [
        (f"{{{t}}}{s}", f"<2de> {s}") for s, t in expected
    ]


@FEW
@given(PAIRS, st.integers(1, 70), st.sampled_from([4, 2**20]))
def test_dedup_keeps_the_first_copy_across_parts_and_runs(monkeypatch, train, part_size, run_rows):
    monkeypatch.setattr(grouping, "RUN_KEYS", run_rows)
    problem = pairs(train * 2, part_size=part_size)

    assert rows(problem.then("dedup")) == list(dict.fromkeys(rows(problem)))
    firsts = {row[0]: row for row in reversed(rows(problem))}
    by_source = problem.then({"name": "dedup", "fields": ["source"]})
    assert rows(by_source) == [firsts[source] for source in dict(rows(problem))]


def test_hashes_that_share_their_first_half_are_told_apart():
    hashes = rc.io.hash_rows(["a", "b", "a", "c"]).copy()
    hashes[:, 0] = 7

    order, is_new = rc.io.sort_hashes(hashes)

    assert sorted(order[is_new]) == [0, 1, 3]
    assert rc.io.HashSet([hashes[:2]]).contains(hashes).tolist() == [True, True, True, False]


@FEW
@given(PAIRS, PAIRS.filter(len), st.sampled_from([None, 1, 2]))
def test_decontaminate_drops_whole_rows_and_shared_runs_of_words(train, valid, ngram):
    problem = pairs(train + valid[::3], valid)

    def runs(row):
        words = [unicodedata.normalize("NFD", text.casefold()).split() for text in row if ngram]
        return {tuple(w[n : n + ngram]) for w in words for n in range(len(w) - ngram + 1)}

    def is_copy(row, held):
        row, held = ([text.split() for text in each] for each in (row, held))
        return row in (held, held[::-1]) or (not held[1] and row[0] == held[0])

    held = set().union(*map(runs, valid))
    clean = problem.then(rc.transform("decontaminate", ngram=ngram))

    assert rows(clean) == [
        row
        for row in rows(problem)
        if not any(is_copy(row, v) for v in valid) and not runs(row) & held
    ]
    assert rows(clean, "valid") == valid


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"value": "year", "min": 2000}, "bc"),
        ({"value": "score", "min": 0.2, "max": 0.5}, "ab"),
        ({"value": "year", "one_of": [1999, 2001]}, "ac"),
        ({"value": "label", "one_of": ["owl"]}, "ac"),
        ({"value": "url", "one_of": ["y", "w"]}, "b"),
    ],
)
def test_where_selects_by_a_value(options, kept):
    train = [
        ["a", 1999, 0.2, "owl", "x"],
        ["b", 2000, 0.5, "elm", "y"],
        ["c", 2001, 0.9, "owl", "z"],
    ]
    problem = Table(
        {"train": train}, values={"year": "int", "score": "float", "label": "label", "url": "str"}
    )

    assert "".join(row[0] for row in rows(problem.then(rc.transform("where", **options)))) == kept


@pytest.mark.parametrize(
    ("transform", "said"),
    [
        ({"name": "length"}, "needs a limit"),
        ({"name": "length", "min_words": 5, "max_words": 2}, "at least 5"),
        ({"name": "length", "max_ratio": 2}, "needs two"),
        ({"name": "length", "max_words": 2, "fields": ["txt"]}, "Did you mean 'text'"),
        ({"name": "where", "value": "url", "min": 1}, "for numbers"),
        ({"name": "where", "value": "year", "one_of": ["1999"]}, "of the type int"),
        ({"name": "where", "value": "text", "one_of": ["a"]}, "which the rows lack"),
        ({"name": "template", "fields": {"text": "{text.__class__}"}}, "which the rows lack"),
        ({"name": "template", "fields": {"text": "{text!r:>9}"}}, "only the names"),
        ({"name": "template", "fields": {"text": "{"}}, "only the names"),
        ({"name": "template", "fields": {"url": "{text}"}}, "is a value"),
        (
            {"name": "template", "fields": {"more": "{url}"}, "splits": ["train"]},
            "changes the columns",
        ),
        ({"name": "dedup", "splits": ["tarin"]}, "Did you mean 'train'"),
        ({"name": "decontaminate", "against": ["test"]}, "which the rows lack"),
    ],
)
def test_a_transform_that_cannot_apply_is_refused(transform, said):
    row = [["a", 1999, "x"]]
    problem = Table({"train": row, "valid": row}, values={"year": "int", "url": "str"})

    with pytest.raises(rc.Error, match=said):
        rows(problem.then(transform))
