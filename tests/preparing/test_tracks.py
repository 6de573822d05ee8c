"""Tracks, and problems that encode for themselves, as a stranger would write them."""

import math
import re

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc
from registry_core.testing import ProblemContract


@attrs.frozen
class Marked(rc.Problem):
    """Scores what follows a colon, and tags each word by its case."""

    train: tuple[str, ...] = ("Ask: the Owl", "no colon", "é:ß Ü", "a: b. c")
    valid: tuple[str, ...] = ("x: Y",)
    splits = ("train", "valid")
    tracks = {  # noqa: RUF012
        "text_mask": rc.Track("text"),
        "case": rc.Track("text", rc.Label),
        "size": rc.Track("text", int),
    }

    def default_encoder(self):
        return "byte"

    def parts(self, split):
        return [(split, first) for first in range(0, len(getattr(self, split)), 3)]

    def read(self, part):
        for text in getattr(self, part[0])[part[1] :][:3]:
            words = list(re.finditer(r"\w+", text))
            yield {
                "text": [text],
                "text_mask": [[found.span(1) for found in re.finditer(r":([^.]*)", text)]],
                "case": [[(*w.span(), "upper" if w[0][0].isupper() else "lower") for w in words]],
                "size": [[(*word.span(), len(word[0])) for word in words]],
            }


def scored(data, row):
    return data.encoder.decode([n for n in row["text"][row["text_mask"] == 1] if n != 1])


def test_spans_become_an_array_with_a_place_for_each_id():
    data = rc.load(rc.prepare(Marked(), workers=1).path)
    train = data["train"]

    assert [scored(data, row) for row in train] == [" the Owl", "", "ß Ü", " b"]
    assert [row["text_mask"][-1] for row in train] == [1, 0, 1, 0]  # EOS goes with the last letter.
    assert data.classes["case"] == ("lower", "upper")
    assert train[2]["case"].tolist() == [0, -100, -100, 0, -100, -100, 1, -100, -100]
    assert train[3]["size"].tolist() == [1, 0, 0, 1, 0, 0, 1, 1]
    assert train.take([3, 0])["case"].tolist() == [train[n]["case"].tolist() for n in (3, 0)]
    assert train.scored_tokens() == sum(row["text_mask"].sum() for row in train) == 17


def test_workers_write_the_same_tracks(tmp_path):
    one, two = (rc.prepare(Marked(), out=tmp_path / str(n), workers=n) for n in (1, 2))

    assert two.manifest == one.manifest and len(one.manifest.splits["train"].shards) == 2


def test_tags_are_on_the_first_token_of_a_word_for_a_learned_vocabulary():
    data = rc.prepare(Marked(train=("Owl sees Moss", "moss")), "word", splits="train", workers=1)

    assert data["train"][0]["case"].tolist() == [1, 0, 1, -100]


def test_a_tag_that_gets_no_token_of_its_own_is_counted():
    data = rc.prepare(Marked(train=("Owl-moss",)), "word", splits="train", workers=1)

    assert list(data.manifest.splits["train"].tallies.values()) == [1]


def test_perplexity_counts_only_the_scored_tokens_and_their_words():
    train = rc.prepare(Marked(), workers=1)["train"]
    words = (2 + 1) + (2 + 1) + (1 + 1)

    assert train.word_perplexity(words * math.log(9), num_tokens=17) == pytest.approx(9)
    with pytest.raises(rc.ConfigError, match="17"):
        train.word_perplexity(1.0, num_tokens=train.totals().tokens)


def test_verify_names_a_damaged_track_and_force_repairs_it(tmp_path):
    data = rc.prepare(Marked(), out=tmp_path, workers=1)
    file = next(tmp_path.glob("*/train-00001.case.track.npy"))
    sound = file.read_bytes()
    file.write_bytes(sound[:-1] + b"\1")

    with pytest.raises(rc.DataError, match=file.name):
        data.verify()
    rc.prepare(Marked(), out=tmp_path, workers=1, force=True)
    assert file.read_bytes() == sound


@attrs.frozen
class Unspaced(rc.Transform):
    """A filter that knows nothing of tracks, nor of `take_rows`."""

    drops_rows = True

    def apply(self, block):
        return {name: [text for text in texts if ":" in text] for name, texts in block.items()}


@pytest.mark.parametrize("keep", [Unspaced(), {"name": "length", "max_chars": 7}])
def test_tracks_follow_their_rows_through_a_filter(keep):
    whole = rc.prepare(Marked(train=("no colon", "é: Ü", "at all, no", "a: b")), workers=1)

    data = rc.prepare(
        Marked(train=("no colon", "é: Ü", "at all, no", "a: b")).then(keep), workers=1
    )

    for name in ("text", "text_mask", "case"):
        assert (
            data["train"].take([0, 1])[name].tolist() == whole["train"].take([1, 3])[name].tolist()
        )


def test_a_transform_may_not_rewrite_a_field_that_has_a_track():
    with pytest.raises(rc.Error, match="rewrites 'text'"):
        rc.prepare(Marked().then({"name": "normalize", "lowercase": True}), workers=1)


@attrs.frozen
class Spanned(rc.Problem):
    spans: object
    field: str = "text"
    splits = ("train",)
    tracks = property(lambda self: {"text_mask": rc.Track(self.field)})

    def read(self, part):
        yield {"text": ["owl"], "text_mask": [self.spans]}


@pytest.mark.parametrize("spans", [[(0, 4)], [(2, 1)], [(-1, 1)], (0, 1), [(0, 1, 5)], "ab"])
def test_bad_spans_name_the_track_and_fail_the_contract(spans, tmp_path):
    class Checks(ProblemContract):
        def instance(self, folder):
            return Spanned(spans)

    with pytest.raises(rc.PluginError, match="text_mask"):
        rc.prepare(Spanned(spans), "byte", workers=1)
    with pytest.raises(rc.PluginError, match="text_mask"):
        Checks().test_its_tracks_and_own_encoding_fit_its_rows(tmp_path)


def test_a_track_of_no_field_is_refused():
    with pytest.raises(rc.PluginError, match="text_mask"):
        rc.prepare(Spanned([], "body"), "byte")


_SIZES = st.lists(st.integers(1, 4), max_size=6)
_SPANS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 6), st.integers(1, 9)), max_size=4)


@given(st.lists(st.tuples(_SIZES, _SPANS), min_size=1, max_size=4))
def test_each_token_takes_the_first_span_that_touches_it(rows):
    bounds = [rc.offsets_of(sizes).tolist() for sizes, _ in rows]
    spans = [[(start, start + size, value) for start, size, value in row] for _, row in rows]
    starts, ends = (
        rc.Ragged.from_rows(b[cut] for b in bounds) for cut in (slice(-1), slice(1, None))
    )

    found = rc.Track("text", int).from_spans(spans, starts, ends)

    assert found.tolist() == [
        [
            next((value for a, b, value in row if max(a, start) < min(b, end)), 0)
            for start, end in zip(own[:-1], own[1:], strict=True)  # noqa: RUF007
        ]
        for own, row in zip(bounds, spans, strict=True)
    ]


@attrs.frozen
class Dialogues(rc.Problem):
    """One row for each turn but the first, after the turn before it."""

    broken: str = ""
    splits = ("train",)
    values = {"topic": rc.Label}  # noqa: RUF012
    tracks = {"text_mask": rc.Track("text")}  # noqa: RUF012
    riders = ("turns",)
    example_keys = ("turns", "topic")

    def read(self, part):
        turns = [["hi", "ho ho", "bye"], ["alone"], ["hi", "ho ho", "bye"], ["yes", "no"]]
        block = {"text": list(map(" ".join, turns)), "turns": turns, "topic": list("abac")}
        yield rc.with_origins(block, "talks.txt", [1, 3, 5, 7])

    def chat_template(self, encoder):
        return "{{ turns }}"

    def encode(self, block, encoders):
        pairs = [
            (row, *map(encoders["text"].encode, turns[n - 1 : n + 1]))
            for row, turns in enumerate(block["turns"])
            for n in range(1, len(turns))
        ]
        rc.tally("dialogues", len(block["turns"]))
        ids = [[] if self.broken == "empty" else a + b for _, a, b in pairs]
        masks = [[0] * len(a) + [1] * (len(b) + (self.broken == "long")) for _, a, b in pairs]
        columns = {"text": rc.Ragged.from_rows(ids), "text_mask": rc.Ragged.from_rows(masks)}
        return rc.Encoded(columns, np.array([row for row, _, _ in pairs]))


def test_a_problem_may_encode_more_or_fewer_rows_for_itself():
    problem = Dialogues().then("dedup")

    data = rc.load(rc.prepare(problem, "word", workers=1).path)

    train = data["train"]
    assert [data.encoder.decode(row["text"]) for row in train] == [
        "hi ho ho",
        "ho ho bye",
        "yes no",
    ]
    assert [scored(data, row) for row in train] == ["ho ho", "bye", "no"]
    assert [row["topic"] for row in train] == [0, 0, 2]
    assert [train.provenance(n)[1] for n in range(3)] == [1, 1, 7]
    assert data.manifest.splits["train"].tallies["dialogues"] == 3
    assert data.chat_template == "{{ turns }}"
    assert list(problem.examples("train"))[-1] == {"topic": "c", "turns": ["yes", "no"]}


@pytest.mark.parametrize("broken", ["empty", "long"])
def test_rows_that_it_encodes_are_checked(broken):
    with pytest.raises(rc.PluginError, match=r"rc\.Encoded"):
        rc.prepare(Dialogues(broken), "byte", workers=1)
