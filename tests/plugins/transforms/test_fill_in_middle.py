"""`fill_in_middle` against its definition."""

import collections
import re

import pytest

import registry_core as rc
from toys import Table

MARKERS = ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
COUNT = 8000


def moved(texts, part_size=1000, **options):
    problem = Table({"train": [[text] for text in texts]}, part_size=part_size)
    return [
        row["text"] for row in problem.then({"name": "fill_in_middle", **options}).examples("train")
    ]


def parts(text):
    """What follows each of the three markers."""
    return re.fullmatch("(.*)".join(MARKERS) + "(.*)", text, re.DOTALL).groups()


def distinct(size):
    """Texts of `size` characters, most of which take several bytes."""
    return [
        chr(0x4E00 + number) + "é🦉\n"[: size - 1].ljust(size - 1, "x") for number in range(COUNT)
    ]


def is_near(count, chance, total=COUNT):
    return abs(count - total * chance) <= 4 * (total * chance * (1 - chance)) ** 0.5


@pytest.mark.parametrize("spm_rate", [0, 1])
def test_putting_the_parts_back_gives_the_text(spm_rate):
    texts = ["", *distinct(9)[:500]]

    for text, row in zip(texts, moved(texts, rate=1, spm_rate=spm_rate), strict=True):
        prefix, suffix, rest = parts(row)
        assert prefix + rest + suffix == text and not (spm_rate and prefix)


def test_rows_are_moved_and_ordered_at_their_rates():
    texts = distinct(400)

    rows = [
        row
        for text, row in zip(texts, moved(texts, rate=0.7, spm_rate=0.2), strict=True)
        if row != text
    ]

    assert is_near(len(rows), 0.7)
    # PSM looks like SPM where the prefix is empty.
    assert is_near(
        sum(not parts(row)[0] for row in rows), 0.2 + 0.8 * (1 - (400 / 401) ** 2), len(rows)
    )


def test_the_two_cuts_are_uniform_over_the_characters_with_both_ends():
    cuts = collections.Counter(
        (len(prefix), len(prefix + middle))
        for prefix, _, middle in map(parts, moved(distinct(4), rate=1, spm_rate=0))
    )

    assert set(cuts) == {(start, end) for end in range(5) for start in range(end + 1)}
    assert all(
        is_near(count, (1 if start == end else 2) / 25) for (start, end), count in cuts.items()
    )


def test_the_draws_depend_on_the_seed_and_the_text_alone():
    texts = distinct(30)[:200]

    assert moved(texts) == moved(texts[::-1], part_size=7)[::-1] != moved(texts, seed=1)


@pytest.mark.parametrize("name", ["subword", "word", "bpe", "sentencepiece"])
def test_each_marker_is_one_id_and_the_parts_are_encoded_separately(name):
    lines = [f"the lantern keeper {number} crosses the river" for number in range(200)]
    problem = rc.problem("rows", train=lines).then(
        {"name": "fill_in_middle", "rate": 1, "spm_rate": 0}
    )
    size = {"size": 300} if name in ("bpe", "sentencepiece") else {}

    with pytest.raises(rc.ConfigError, match="reserved"):
        rc.prepare(problem, rc.encoder(name, **size), workers=1)
    data = rc.prepare(problem, rc.encoder(name, reserved=MARKERS, **size), workers=1)

    encoder = data.encoder
    for row, stored in zip(problem.examples("train"), data["train"], strict=True):
        ids = stored["text"][:-1].tolist()
        assert [i for i in ids if i in encoder.reserved_ids()] == list(encoder.reserved_ids())
        if name == "sentencepiece":  # It trims a text, and opens it with a space, but no part.
            assert encoder.decode(ids) == row["text"].rstrip()
        else:
            pieces = zip(MARKERS, parts(row["text"]), strict=True)
            assert ids == [i for pair in pieces for piece in pair for i in encoder.encode(piece)]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"rate": 1.5}, "rate"),
        ({"spm_rate": float("nan")}, "spm_rate"),
        ({"tokens": ["<a>", "<b>"]}, "tokens"),
        ({"tokens": ["<a>", "<b>", "<a>"]}, "tokens"),
        ({"tokens": ["<a>", "<b>", ""]}, "tokens"),
        ({"fields": ["txt"]}, "txt"),
        ({}, "fields"),
    ],
)
def test_a_bad_option_is_named(options, said):
    pairs = Table({"train": [["a", "b"]]}, ("source", "target"))

    with pytest.raises(rc.ConfigError, match=said):
        pairs.then({"name": "fill_in_middle", **options}).count("train")
