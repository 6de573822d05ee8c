"""packed, streams, join, stride, max_length, by_length and accumulate."""

import itertools
import json

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from batching.invented import examples_of, plain, sentences

LAYOUTS = [
    ("text", {"max_tokens": 90, "by_length": False}),
    ("text", {"batch_size": 7, "by_length": False, "max_length": 40}),
    ("text", {"length": 64, "batch_size": 3, "layout": "packed"}),
    ("text", {"length": 40, "batch_size": 5, "layout": "packed", "shuffle": False}),
    ("text", {"length": 50, "batch_size": 3, "stride": 20}),
    ("text", {"length": 9, "global_batch_size": 12, "layout": "streams"}),
    ("tiny", {"length": 3, "global_batch_size": 12, "layout": "streams"}),
    ("tiny", {"length": 64, "batch_size": 2, "layout": "packed"}),
    ("pairs", {"max_tokens": 200, "join": True}),
    ("pairs", {"length": 100, "batch_size": 2, "join": True, "layout": "packed"}),
]


def examples_in(batch):
    """Each segment's index, and its part of every array."""
    for row, numbers in enumerate(batch["index"]):
        for segment, index in enumerate(np.atleast_1d(numbers).tolist(), 1):
            here = batch["text_segments"][row] == segment
            assert here.any() == (index >= 0)
            if index >= 0:
                keys = ("text", "text_input", "text_mask", "text_positions")
                yield index, [batch[key][row][here].tolist() for key in keys]


@settings(max_examples=80)
@given(
    st.sampled_from(LAYOUTS),
    st.lists(st.tuples(st.sampled_from([1, 2, 3, 6]), st.integers(1, 3), st.integers(0, 12))),
)
def test_every_token_is_scored_once_an_epoch_however_a_run_is_resumed(splits, layout, legs):
    split, state, scored, examples = splits[layout[0]], None, [], []

    for world, accumulate, steps in [*legs[:3], (4, 2, None)]:
        chosen = dict(**layout[1], epochs=2, accumulate=accumulate)
        ranks = [
            split.batches(**chosen, rank=r, world_size=world, state=state) for r in range(world)
        ]
        group = []
        for step in itertools.islice(zip(*ranks, strict=True), steps):
            scored += [i for batch in step for i in batch["text"][batch["text_mask"]].tolist()]
            examples += [i for batch in step for i in batch["index"].ravel().tolist() if i >= 0]
            group += step
            if ranks[0].update_due:
                assert len(group) == world * accumulate or ranks[0].state_dict()["cursor"] == 0
                assert {b["text_total"] for b in group} == {
                    sum(b["text_mask"].sum() for b in group)
                }
                group = []
        (state,) = {json.dumps(rank.state_dict()) for rank in ranks}
        state = json.loads(state)

    assert sorted(scored) == sorted(2 * [i for row in split for i in row["text"].tolist()])
    assert split.word_perplexity(1.0, num_tokens=len(scored) // 2) > 1
    if "length" not in chosen or chosen.get("layout") == "packed":
        assert (
            sorted(examples[: len(split)])
            == sorted(examples[len(split) :])
            == list(range(len(split)))
        )


@pytest.mark.parametrize(("name", "options"), LAYOUTS)
def test_a_resumed_run_has_the_batches_of_an_unbroken_one(splits, name, options):
    chosen = dict(**options, epochs=3, shift=True)
    batches = splits[name].batches(**chosen, rank=1, world_size=2)
    before = plain(itertools.islice(batches, batches.steps_per_epoch + 1))

    after = splits[name].batches(**chosen, rank=1, world_size=2, state=batches.state_dict())

    unbroken = plain(splits[name].batches(**chosen, rank=1, world_size=2))
    assert before + plain(after) == unbroken and len(unbroken) == batches.total_steps


def test_a_state_from_another_layout_is_refused(splits):
    states = {
        "layout": splits["text"].packed(64, 2).state_dict(),
        "stride": splits["text"].windows(64, 2, stride=8).state_dict(),
    }

    for said, state in states.items():
        with pytest.raises(rc.ConfigError, match=said):
            splits["text"].windows(64, 2, state=state)
    with pytest.raises(rc.ConfigError, match="layout"):
        splits["text"].packed(64, 2, state=splits["text"].windows(64, 2).state_dict())


@given(st.integers(1, 150), st.booleans(), st.booleans())
def test_a_packed_row_holds_whole_examples_and_then_filler(splits, length, shuffle, keep_eos):
    split, options = splits["text"], {"too_long": "truncate", "keep_eos": keep_eos}

    batches = list(split.packed(length, 4, shift=True, shuffle=shuffle, **options))

    found = [example for batch in batches for example in examples_in(batch)]
    assert (sorted if shuffle else list)(index for index, _ in found) == list(range(len(split)))
    for index, arrays in found:
        ids = split[index]["text"][:length].tolist()
        ids[-1] = 0 if keep_eos else ids[-1]
        assert arrays == [ids, [299, *ids[:-1]], [True] * len(ids), list(range(len(ids)))]
    for batch in batches:
        filler = batch["text_segments"] == 0
        assert batch["text"].shape[1] == length and (batch["text_mask"] == ~filler).all()
        assert not (batch["text"][filler].any() or batch["text_positions"][filler].any())


@pytest.mark.parametrize("options", [LAYOUTS[0][1], LAYOUTS[2][1]])
def test_each_epoch_puts_other_examples_together_in_equally_many_rows(splits, options):
    batches = splits["text"].batches(**options, epochs=3)

    epochs = [list(itertools.islice(batches, batches.steps_per_epoch)) for _ in range(3)]

    assert len({sum(len(batch["text"]) for batch in epoch) for epoch in epochs}) == 1
    groups = [b["index"] if b["index"].ndim == 2 else [b["index"]] for e in epochs for b in e]
    together = [frozenset(group) - {-1} for each in groups for group in each]
    assert len(set(together)) > 0.8 * len(together)


def test_a_plain_shuffle_does_not_group_by_length_and_keeps_the_budget(splits):
    plain_shuffle = list(splits["text"].batches(max_tokens=200, by_length=False))

    assert max(batch["text"].size for batch in plain_shuffle) <= 200
    assert np.mean([batch["text_mask"].mean() for batch in plain_shuffle]) < 0.75
    assert np.mean([b["text_mask"].mean() for b in splits["text"].batches(max_tokens=200)]) > 0.85


@given(st.integers(4, 90), st.booleans(), st.booleans())
def test_a_joined_pair_scores_only_its_target(splits, limit, packed, keep_eos):
    split, eos = splits["pairs"], splits["pairs"].specials.eos
    options = {"join": True, "shift": True, "max_length": limit, "too_long": "truncate"}
    make = (
        (lambda **o: split.packed(90, 3, **o))
        if packed
        else lambda **o: split.batches(batch_size=9, **o)
    )

    for batch in make(**options, keep_eos=keep_eos):
        assert "source" not in batch and batch["text_total"] == batch["text_mask"].sum()
        for index, arrays in examples_in(batch):
            source, target = split[index]["source"][:-1].tolist(), split[index]["text"].tolist()
            ids, mask = (
                (source + target)[:limit],
                ([False] * len(source) + [True] * len(target))[:limit],
            )
            if keep_eos:
                ids[-1] = eos
            assert arrays == [ids, [eos, *ids[:-1]], mask, list(range(len(ids)))]


@pytest.mark.parametrize("keep_eos", [False, True])
def test_a_joined_pair_that_would_lose_its_whole_target_is_skipped(keep_eos, caplog):
    pairs = [{"source": "s" * size, "target": "ttt"} for size in (1, 4, 5, 6, 9)]
    split = rc.prepare(rc.problem("rows", train=pairs), "byte", workers=1)["train"]
    options = {"join": True, "max_length": 6, "too_long": "truncate", "keep_eos": keep_eos}
    kept = {0, 1} if keep_eos else {0, 1, 2}

    for source, end in ((split, {}), (rc.mix({"a": split}), {"tokens": 50})):
        for batches in (
            source.batches(batch_size=2, **options, **end),
            source.batches(max_tokens=12, by_length=False, **options, **end),
            source.packed(12, 2, **options, **end),
        ):
            assert {row for batch in batches for row in batch["index"].flat} - {-1} == kept

    assert f"{5 - len(kept)} whose source" in caplog.text
    with pytest.raises(rc.ConfigError, match=r"none.*max_length"):
        split.batches(batch_size=2, **options | {"max_length": 1})


@pytest.mark.parametrize("by_length", [False, True])
def test_max_length_applies_whatever_the_budget(splits, by_length):
    split = splits["pairs"]
    short = [row for row in range(len(split)) if max(map(len, split[row].values())) <= 25]

    for size in ({"batch_size": 8}, {"max_tokens": 500}):
        options = size | {"max_length": 25, "by_length": by_length}
        with pytest.raises(rc.ConfigError, match="more than max_length=25"):
            split.batches(**options)
        skipping = split.batches(**options, too_long="skip")
        assert sorted(row for batch in skipping for row in batch["index"]) == short
        for batch in split.batches(**options, too_long="truncate", keep_eos=True):
            for field in split.fields:
                rows = [split[row][field].tolist() for row in batch["index"]]
                expected = [i for row in rows for i in (*row[:-1][:24], row[-1])]
                assert batch[field][batch[f"{field}_mask"]].tolist() == expected


@given(st.integers(1, 120), st.integers(1, 120))
def test_windows_with_a_stride_overlap_and_mark_their_examples(splits, length, stride):
    split, stride = splits["long"], min(stride, length)
    stream = np.concatenate([row["text"] for row in split])
    example = np.repeat(np.arange(len(split)), split.lengths())

    batches = list(split.windows(length, 500, stride=stride, shuffle=False, segments=True))

    assert np.concatenate([b["text"][b["text_mask"]] for b in batches]).tolist() == stream.tolist()
    for batch, row in itertools.product(batches, (0, -1)):
        here = slice(batch["index"][row] * stride, batch["index"][row] * stride + length)
        filler = [0] * (length - len(stream[here]))
        assert batch["text"][row].tolist() == [*stream[here], *filler]
        assert batch["text_segments"][row].tolist() == [
            *example[here] - example[here][0] + 1,
            *filler,
        ]
        positions = [n for _, run in itertools.groupby(example[here]) for n, _ in enumerate(run)]
        assert batch["text_positions"][row].tolist() == positions + filler


def test_a_stride_alone_leaves_each_row_one_segment(splits):
    for batch in splits["text"].windows(64, 4, stride=16):
        holds_token = batch["text_segments"] == 1
        assert batch["text_segments"].max() == 1 and holds_token[batch["text_mask"]].all()
        assert (batch["text_positions"] == np.arange(64) * holds_token).all()


@given(st.integers(1, 60), st.sampled_from([(1, 1), (6, 2), (6, 3), (12, 12)]))
def test_the_rows_of_streams_continue_and_together_are_the_split(splits, length, shape):
    split, (rows, world) = splits["text"], shape
    found = {"text": [], "text_input": []}

    for rank in range(world):
        batches = list(split.streams(length, rows, shift=True, rank=rank, world_size=world))
        own = list(range(rank * rows // world, (rank + 1) * rows // world))
        assert all(batch["index"].tolist() == own for batch in batches)
        mask = np.hstack([batch["text_mask"] for batch in batches])
        for key, ids in found.items():
            ids += np.hstack([batch[key] for batch in batches])[mask].tolist()

    assert found["text"] == [i for row in split for i in row["text"]]
    assert found["text_input"] == [i for row in split for i in (299, *row["text"][:-1])]


def test_values_come_in_the_shape_of_index():
    def prepared(count):
        texts = sentences(count, count)
        rows = [{"text": f"a{t}", "half": n / 2, "name": f"n{n}"} for n, t in enumerate(texts)]
        problem = rc.problem("rows", train=rows, values={"half": "float", "name": "str"})
        return rc.prepare(problem, "byte", workers=1)["train"]

    valued = prepared(203)
    mixed = rc.mix({"a": valued, "b": prepared(5)})

    for source, end in ((valued, {}), (mixed, {"tokens": 900})):
        for batch in itertools.chain(
            source.batches(batch_size=9, **end), source.packed(64, 2, **end)
        ):
            index = batch["index"]
            assert (batch["half"] == np.maximum(index, 0) / 2).all()
            assert (
                batch["name"]
                == np.where(index < 0, "", np.char.add("n", index.astype(str))).tolist()
            )


@given(st.integers(1, 450), st.booleans())
def test_split_cuts_a_long_example_into_pieces_and_loses_no_token(splits, limit, packed):
    split = splits["long"]
    layout = (
        {"layout": "packed", "length": limit, "batch_size": 64} if packed else {"max_tokens": limit}
    )
    expected = []
    for index, row in enumerate(split):
        ids = row["text"].tolist()
        cuts = [slice(first, first + limit) for first in range(0, len(ids), limit)]
        expected += [((index, ids[cut]), (index, [299, *ids[:-1]][cut])) for cut in cuts]

    batches = list(split.batches(**layout, too_long="split", shift=True))

    found = (
        zip(examples_of(b, "text"), examples_of(b, "text_input"), strict=True) for b in batches
    )
    assert sorted(itertools.chain(*found)) == sorted(expected)
    assert sum(batch["text_total"] for batch in batches) == split.totals().tokens


def test_the_index_of_packed_rows_has_one_shape(splits):
    mixed = rc.mix({"text": splits["text"], "short": splits["short"]})

    for batches in (splits["text"].packed(64, 1, epochs=2), mixed.packed(64, 1, tokens=50_000)):
        assert len({batch["index"].shape for batch in batches}) == 1


@attrs.frozen
class WithEmptyRow(rc.Layout):
    """Each example has a row, and one row more ends each batch."""

    row_length = 64

    def plan(self, units):
        offsets = np.arange(len(units) + 1).repeat(2)[1:]
        contents = rc.Ragged(np.arange(len(units)), offsets)
        return rc.Plan.in_order(np.arange(len(contents)), 2, contents)


def test_a_packed_row_may_be_empty_in_a_mixture_too(splits):
    mixed = rc.mix({"text": splits["text"], "short": splits["short"]})

    for batch in mixed.batches(layout=WithEmptyRow(), tokens=500):
        assert batch["text_mask"].any(axis=1).tolist() == [True, False]
        assert batch["origin"].shape == (2,)


def test_a_named_layout_is_spelt_with_its_defaults_and_a_short_form_without(splits):
    named = splits["text"].batches(layout="skip_grams", window=2)

    assert named.settings.table()["batch_size"] == named.state_dict()["batch_size"] == 1024
    assert "by_length" not in splits["text"].batches(batch_size=2).settings.table()
