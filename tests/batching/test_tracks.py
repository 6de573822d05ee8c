"""Loss masks, tags and whole rows, in every layout and in mixtures."""

import collections
import itertools
import re

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc
from batching.invented import examples_of, sentences
from toys import Rows

TEXTS = [f"c{text}" for text in sentences(60, 8)]
LIMITS = st.sampled_from(["skip", "truncate", "split"])


@attrs.frozen
class Marked(rc.Problem):
    """Runs of "a" and "b" are scored, and each "c" is tagged with its place."""

    with_tags: bool = True
    splits = ("train",)

    @property
    def tracks(self):
        tags = {"places": rc.Track("text", int)} if self.with_tags else {}
        return {"text_mask": rc.Track("text"), **tags}

    def parts(self, split):
        return [0, 20, 40]

    def read(self, first):
        texts = TEXTS[first : first + 20]
        block = {
            "text": texts,
            "text_mask": [[m.span() for m in re.finditer("[ab]+", t)] for t in texts],
        }
        places = [[(*m.span(), m.end()) for m in re.finditer("c", text)] for text in texts]
        yield block | {"places": places} if self.with_tags else block


@attrs.frozen
class Whole(rc.Problem):
    """Rows that it encodes for itself, with the second half scored."""

    fields: tuple[str, ...] = ("text",)
    splits = ("train",)

    @property
    def tracks(self):
        return {f"{field}_mask": rc.Track(field) for field in self.fields}

    riders = ()

    def read(self, split):
        yield {field: [text + "b" * n for text in TEXTS] for n, field in enumerate(self.fields, 1)}

    def encode(self, block, encoders):
        columns = {}
        for field in self.fields:
            columns[field] = ids = encoders[field].encode_batch(block[field])
            masks = [[int(2 * n >= len(row)) for n in range(len(row))] for row in ids]
            columns[f"{field}_mask"] = rc.Ragged.from_rows(masks)
        return rc.Encoded(columns)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    problems = {
        "marked": Marked(),
        "masked": Marked(with_tags=False),
        "whole": Whole(),
        "pairs": Whole(("chosen", "rejected")),
        "plain": Rows(None, sentences(30, 9), 10),
    }
    return {
        name: rc.prepare(each, "byte", out=tmp_path_factory.mktemp(name), workers=1)["train"]
        for name, each in problems.items()
    }


def joined(batches, key):
    """Each example's array, with its pieces in the order served."""
    found = collections.defaultdict(list)
    for batch in batches:
        for index, values in examples_of(batch, key):
            found[index] += values
    return found


@given(
    st.sampled_from(["marked", "whole"]), st.integers(8, 45), LIMITS, st.booleans(), st.booleans()
)
def test_tracks_are_cut_packed_and_padded_with_their_ids(
    data, name, limit, too_long, packed, shift
):
    split, layout = data[name], {"layout": "packed", "length": 50} if packed else {}
    options = {"max_length": limit, "too_long": too_long, "shift": shift, "shuffle": False}
    first = int(name == "whole" and shift)  # It is only an input.
    kept = [
        n
        for n, length in enumerate(split.lengths())
        if too_long != "skip" or length - first <= limit
    ]
    here = slice(first, first + limit if too_long == "truncate" else None)

    if too_long == "truncate":  # A cut that leaves nothing to score skips the example.
        masks = {n: split[n]["text_mask"][first:] for n in kept}
        kept = [n for n, mask in masks.items() if len(mask) <= limit or mask[:limit].any()]

    batches = list(split.batches(batch_size=5, **layout, **options))

    for key in ("text", *split.tracks):
        assert joined(batches, key) == {n: split[n][key][here].tolist() for n in kept}
    if shift:
        inputs = {n: [split.specials.eos, *split[n]["text"][:-1]][here] for n in kept}
        assert joined(batches, "text_input") == inputs
    for batch in batches:
        filler = batch["text_segments"] == 0
        assert batch["text_mask"].dtype == np.bool_ and not batch["text_mask"][filler].any()
        assert batch["text_total"] == batch["text_mask"].sum()
        assert all(len(ids) <= limit for _, ids in examples_of(batch, "text"))


@pytest.mark.parametrize("name", ["marked", "whole"])
@pytest.mark.parametrize(
    "layout",
    [
        {"length": 17, "batch_size": 3},
        {"length": 17, "batch_size": 3, "stride": 5},
        {"length": 7, "global_batch_size": 1, "layout": "streams"},
    ],
    ids=str,
)
def test_stretches_of_the_stream_score_what_the_mask_says(data, name, layout):
    split = data[name]

    batches = list(split.batches(**layout, shuffle=False, shift=True))

    for key in ("text", *split.tracks):
        served = np.concatenate([batch[key][batch["text_mask"]] for batch in batches])
        assert served.tolist() == [x for row in split for x in row[key][row["text_mask"] > 0]]
    assert all(batch["text_total"] == batch["text_mask"].sum() for batch in batches)
    assert split.word_perplexity(1.0, num_tokens=sum(b["text_total"] for b in batches)) > 1


def test_a_segment_of_whole_rows_opens_with_its_own_first_id_as_input(data):
    (batch,) = data["whole"].windows(5000, 1, segments=True, shift=True)

    for number, row in enumerate(data["whole"], 2):
        inputs = batch["text_input"][batch["text_segments"] == number].tolist()
        assert inputs[: len(row["text"]) - 1] == row["text"][:-1].tolist()


@pytest.mark.parametrize(
    "layout",
    [
        {"max_tokens": 200},
        {"length": 50, "batch_size": 3, "layout": "packed"},
        {"length": 20, "batch_size": 3},
    ],
    ids=str,
)
def test_weights_count_scored_tokens_and_a_source_without_a_mask_scores_all(data, layout):
    sources = {name: data[name] for name in ("masked", "whole", "plain")}
    mixed = rc.mix(sources, {"masked": 2, "whole": 1, "plain": 1})
    tokens = np.zeros(3)

    for batch in (batches := mixed.batches(**layout, shift=True, tokens=40_000)):
        tokens += np.bincount(batch["origin"], batch["text_mask"].sum(axis=1), 3)
        unmasked = batch["origin"] == 2
        assert (batch["text_mask"] == (batch["text_segments"] > 0))[unmasked].all()
        assert batch["text_total"] == batch["text_mask"].sum()

    np.testing.assert_allclose(tokens, [20_000, 10_000, 10_000], rtol=0.01)
    assert batches.drawn()["whole"].passes == tokens[1] / data["whole"].scored_tokens()


def test_both_sides_of_a_preference_stay_in_one_batch(data):
    split = data["pairs"]

    for batch, field in itertools.product(split.batches(max_tokens=150, shift=True), split.fields):
        rows = [split[index] for index in batch["index"]]
        assert [*joined([batch], f"{field}_input").values()] == [
            r[field][:-1].tolist() for r in rows
        ]
        assert batch[f"{field}_total"] == sum(row[f"{field}_mask"].sum() for row in rows)


def test_what_would_lose_a_track_is_refused(data):
    with pytest.raises(rc.ConfigError, match="join"):
        data["pairs"].batches(batch_size=2, join=True)
    with pytest.raises(rc.ConfigError, match="tracks"):
        rc.mix({"a": data["marked"], "b": data["masked"]})


def test_a_track_of_numbers_is_not_taken_for_the_loss_mask(tmp_path):
    class Numbered(rc.Problem):
        splits, tracks = ("train",), {"text_mask": rc.Track("text", int)}

        def read(self, split):
            yield {"text": ["an owl"], "text_mask": [[(0, 2, 7), (2, 6, 9)]]}

    split = rc.prepare(Numbered(), "byte", out=tmp_path, workers=1)["train"]

    with pytest.raises(rc.ConfigError, match="text_mask"):
        split.batches(batch_size=1)
