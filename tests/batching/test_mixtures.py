import collections
import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from batching.invented import plain
from registry_core.batching.drawing import rows_at

NAMES = ["text", "long", "short"]
LAYOUTS = [
    {"max_tokens": 400},
    {"max_tokens": 60, "too_long": "truncate", "by_length": False},
    {"batch_size": 2},
    {"batch_size": 1, "shuffle": False},
    {"length": 16, "batch_size": 2},
    {"length": 40, "batch_size": 2, "layout": "packed", "too_long": "truncate"},
]


def mixture(splits, weights=None, **options):
    weights = weights and dict(zip(NAMES, weights, strict=True))
    return rc.mix({name: splits[name] for name in NAMES}, weights, **options)


def drawn_in(batches):
    """The source and the index of every example or window."""
    return [
        (origin, index)
        for batch in batches
        for origin, row in zip(batch["origin"].tolist(), batch["index"], strict=True)
        for index in np.atleast_1d(row).tolist()
        if index >= 0
    ]


def tokens_in(batches):
    counts = (np.bincount(b["origin"], b["text_mask"].sum(axis=1), 3) for b in batches)
    return sum(counts, np.zeros(3))


weights = st.lists(st.sampled_from([None, 0, 0.01, 1, 3]), min_size=3, max_size=3).filter(any)
legs = st.tuples(
    weights, st.permutations(NAMES), st.integers(1, 5), st.integers(1, 3), st.integers(0, 60)
)


@settings(max_examples=40)
@given(st.sampled_from(LAYOUTS), st.lists(legs, min_size=1, max_size=3), st.booleans())
def test_nothing_is_lost_or_repeated_when_ranks_weights_and_sources_change(
    splits, layout, legs, staged
):
    state, seen, tokens = None, collections.Counter(), collections.Counter()

    # The last leg is long enough for every source to serve what earlier legs left in their rounds.
    for weights, names, world, accumulate, steps in [*legs, ([1, 1, 1], NAMES, 3, 2, None)]:
        given = {
            name: weight for name, weight in zip(names, weights, strict=True) if weight is not None
        }
        sources, names = {name: splits[name] for name in given}, list(given)
        shares = (
            {"stages": [(2000, given), (1000, None)]} if staged and steps else {"weights": given}
        )
        options = layout | {"tokens": 24_000 if steps is None else 5000, "accumulate": accumulate}
        mixed = rc.mix(sources, **shares)
        ranks = [
            mixed.batches(**options, rank=r, world_size=world, state=state) for r in range(world)
        ]
        group = []
        for step in itertools.islice(zip(*ranks, strict=True), steps):
            seen.update((names[origin], index) for origin, index in drawn_in(step))
            tokens.update(dict(zip(names, tokens_in(step), strict=False)))
            assert staged or all(given[names[origin]] for origin, _ in drawn_in(step))
            group += step
            if ranks[0].update_due:
                assert {batch["text_total"] for batch in group} == {tokens_in(group).sum()}
                group = []
        (state,) = {json.dumps(rank.state_dict()) for rank in ranks}
        state = json.loads(state)
        assert all(tokens[name] == each.tokens for name, each in ranks[0].drawn().items())

    assert 24_000 <= tokens.total() < 24_400 and len(json.dumps(state)) < 700
    for name, cursor in zip(state["sources"], state["cursors"], strict=True):
        is_windows = "length" in layout and "layout" not in layout
        size = -(-splits[name].totals().tokens // 16) if is_windows else len(splits[name])
        own = [seen[name, index] for index in range(size)]
        assert max(own) - min(own) <= 1 and sum(own) == cursor


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_the_sequence_of_batches_depends_on_neither_ranks_nor_resumes(splits, layout):
    mixed, chosen = mixture(splits, [2, 1, 1]), dict(**layout, shift=True)
    alone = plain(itertools.islice(mixed.batches(**chosen), 600))

    ranks = [mixed.batches(**chosen, rank=rank, world_size=3) for rank in range(3)]
    found = plain(itertools.chain(*itertools.islice(zip(*ranks, strict=True), 101)))
    found += plain(itertools.islice(mixed.batches(**chosen, state=ranks[0].state_dict()), 297))

    assert ranks[0].state_dict()["round"] > 0 or "max_tokens" in layout
    assert [b | {"text_total": 0} for b in found] == [b | {"text_total": 0} for b in alone]
    assert "batch_size" not in layout or {len(b["text"]) for b in alone} == {layout["batch_size"]}


def test_the_order_never_changes_since_saved_states_depend_on_it(splits):
    mixed = mixture(splits, [2, 1, 1])
    layouts = [mixed.batches(batch_size=3, seed=3), mixed.windows(16, 3), mixed.packed(400, 1)]

    found = [drawn_in(itertools.islice(batches, 300, 301))[:3] for batches in layouts]

    assert found == [
        [(2, 0), (2, 0), (2, 0)],
        [(2, 0), (1, 28), (0, 186)],
        [(0, 71), (0, 71), (0, 35)],
    ]


def test_a_row_holds_the_ids_that_its_origin_and_index_name(splits):
    mixed, sources = mixture(splits, [1, 1, 1]), [splits[name] for name in NAMES]
    streams = [np.concatenate([row["text"] for row in split]) for split in sources]
    pairs = [splits["pairs"], splits["more_pairs"]]

    for batch in itertools.chain(
        mixed.batches(batch_size=5, tokens=9000), mixed.packed(400, 2, tokens=9000)
    ):
        expected = [sources[origin][index]["text"] for origin, index in drawn_in([batch])]
        assert batch["text"][batch["text_mask"]].tolist() == np.concatenate(expected).tolist()
    for batch in mixed.windows(50, 4, tokens=9000, segments=True):
        expected = [streams[origin][50 * index :][:50] for origin, index in drawn_in([batch])]
        assert batch["text"][batch["text_mask"]].tolist() == np.concatenate(expected).tolist()
    for batch in rc.mix({"a": pairs[0], "b": pairs[1]}).packed(90, 3, join=True, tokens=9000):
        expected = [pairs[origin][index]["text"] for origin, index in drawn_in([batch])]
        assert batch["text"][batch["text_mask"]].tolist() == np.concatenate(expected).tolist()


@pytest.mark.parametrize(
    "layout", [{"max_tokens": 800}, {"length": 400, "batch_size": 4, "layout": "packed"}]
)
def test_weights_are_shares_of_tokens_however_long_the_examples(splits, layout):
    batches = mixture(splits, [0.7, 0.05, 0.25]).batches(**layout, tokens=10**6)

    tokens = tokens_in(batches)

    np.testing.assert_allclose(tokens / tokens.sum(), [0.7, 0.05, 0.25], rtol=0.01)
    for name, forecast in mixture(splits, [0.7, 0.05, 0.25]).forecast(10**6).items():
        assert batches.drawn()[name] == pytest.approx(forecast, rel=0.01)
    assert batches.drawn()["long"].passes == tokens[1] / splits["long"].totals().tokens


@pytest.mark.parametrize("temperature", [1, 5, math.inf])
def test_without_weights_shares_follow_the_sizes(splits, temperature):
    sizes = np.array([splits[name].totals().tokens for name in NAMES]) ** (1 / temperature)

    mixed = mixture(splits, temperature=temperature)

    assert list(mixed.shares.values()) == pytest.approx(sizes / sizes.sum())
    assert f"{sizes[0] / sizes.sum():.1%}" in repr(mixed) and "long" in repr(mixed)


def test_stages_follow_each_other_and_the_last_goes_on(splits):
    stages = [(1000, {"text": 1, "long": 0, "short": 0}), (500, {"text": 0, "long": 1, "short": 0})]
    mixed = mixture(splits, stages=stages)

    origins = [origin for origin, _ in drawn_in(mixed.windows(10, 4, tokens=4000))]

    assert origins == sorted(origins) and origins.count(0) in (100, 101) and len(origins) >= 400
    assert [each.tokens for each in mixed.forecast(4000).values()] == [1000, 3000, 0]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_new_weights_stages_and_tokens_hold_from_the_next_batch(splits, layout):
    batches = mixture(splits, [1, 0, 0]).batches(**layout)
    done, state = int(tokens_in([next(batches)]).sum()), batches.state_dict()
    only = {name: {other: int(other == name) for other in NAMES} for name in NAMES}
    stages = [(done + 500, only["text"]), (1, only["short"])]

    weighted = mixture(splits, [0, 1, 0]).batches(**layout, tokens=done + 2000, state=state)
    shortened = mixture(splits, [1, 0, 0]).batches(**layout, tokens=done + 500, state=state)
    staged = mixture(splits, stages=stages).batches(**layout, tokens=done + 900, state=state)

    # A run ends with the row that reaches its tokens: up to 400 of "long", and 40 of "text".
    assert tokens_in(weighted) == pytest.approx([0, 2200, 0], rel=0.1)
    assert tokens_in(shortened) == pytest.approx([520, 0, 0], rel=0.04)
    assert tokens_in(staged) == pytest.approx([520, 0, 380], rel=0.08)


def test_an_end_that_is_far_off_changes_no_batch(splits):
    batches = mixture(splits).batches(max_tokens=100, too_long="skip", tokens=10**9)
    next(batches)

    resumed = batches.replace(tokens=10**8, state=batches.state_dict())

    assert plain(itertools.islice(resumed, 300)) == plain(itertools.islice(batches, 300))


@pytest.mark.parametrize("layout", [LAYOUTS[0], LAYOUTS[4], LAYOUTS[5]], ids=str)
@pytest.mark.parametrize("epoch", [0, 1])
def test_a_run_on_one_split_goes_on_in_a_mixture_with_the_rest_of_its_epoch(splits, layout, epoch):
    alone = splits["text"].batches(**layout, epochs=epoch + 1)
    alone.seek(epoch * alone.steps_per_epoch + 3)
    state = alone.state_dict()
    left = sorted(index for batch in alone for index in batch["index"].flat if index >= 0)
    end = alone.forecast()["train"].tokens
    mixed = rc.mix({"new": splits["short"], "old": splits["text"]}, {"new": 0, "old": 1})

    first = mixed.batches(**layout, tokens=end, state=state)
    seen = drawn_in([next(first)])
    seen += drawn_in(
        rc.mix({"old": splits["text"]}).batches(**layout, tokens=end, state=first.state_dict())
    )

    assert sorted(index for _, index in seen) == left


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_source_added_to_a_run_on_one_split_repeats_no_row_in_its_first_pass(splits, layout):
    alone = splits["text"].batches(**layout)
    seen = [(0, index) for index in next(alone)["index"].flat if index >= 0]
    mixed = rc.mix({"old": splits["text"], "new": splits["long"]})

    seen += drawn_in(mixed.batches(**layout, tokens=30_000, state=alone.state_dict()))

    for origin in (0, 1):
        own = [index for source, index in seen if source == origin]
        assert sorted(own[: max(own) + 1]) == list(range(max(own) + 1))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_seek_goes_to_the_batch_of_any_step(splits, layout):
    options = layout | {"rank": 1, "world_size": 2, "accumulate": 3}
    batches = mixture(splits, [2, 1, 1]).batches(**options)
    steps = plain(itertools.islice(batches, 400))

    for step in (399, 0, 127, 128, 256):
        batches.seek(step)
        assert plain([next(batches)]) == [steps[step]]


@pytest.mark.parametrize("too_long", ["truncate", "skip", "split"])
def test_the_forecast_knows_what_the_limit_does_to_a_pass(splits, too_long, caplog):
    lengths, mixed = splits["long"].lengths(), mixture(splits, [1, 1, 0])
    kept = {"truncate": lengths.clip(max=100), "skip": lengths[lengths <= 100], "split": lengths}
    options = {"max_tokens": 100, "too_long": too_long}

    forecast = mixed.forecast(60_000, **options)["long"]

    list(batches := mixed.batches(**options, tokens=60_000))
    assert forecast == pytest.approx(batches.drawn()["long"], rel=0.01)
    assert forecast.passes == pytest.approx(30_000 / kept[too_long].sum())
    assert forecast.lost == pytest.approx(1 - kept[too_long].sum() / lengths.sum())
    assert too_long == "split" or f"{forecast.lost:.1%}" in caplog.text


def test_a_finished_run_can_be_given_more_tokens(splits):
    mixed = mixture(splits)
    first = mixed.batches(batch_size=4, tokens=3000)
    seen = drawn_in(first)

    assert not list(mixed.batches(batch_size=4, tokens=3000, state=first.state_dict()))
    seen += drawn_in(mixed.batches(batch_size=4, tokens=9000, state=first.state_dict()))
    assert len(set(seen)) == len(seen) > 150


def test_long_examples_are_known_before_the_first_batch(splits):
    mixed, long = mixture(splits), set(np.flatnonzero(splits["long"].lengths() > 100).tolist())

    with pytest.raises(rc.ConfigError, match=f"{len(long)} of .*'long'"):
        mixed.batches(max_tokens=100)
    skipping = mixed.batches(max_tokens=100, too_long="skip", tokens=9000)

    assert skipping.num_too_long == len(long)
    assert {index for origin, index in drawn_in(skipping) if origin == 1} == set(range(37)) - long


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"weights": [1, -1, 1]}, "'long'.*0 or more"),
        ({"weights": [1, math.nan, 1]}, "'long' must be finite"),
        ({"weights": [1, "3", 1]}, "'long'.*number"),
        ({"weights": [0, 0, 0]}, "all zero"),
        ({"weights": [1, 1, 1], "temperature": 2}, "temperature cannot apply"),
        ({"temperature": 0}, "temperature.*above"),
        ({"stages": [(10, {"txt": 1})]}, "'txt'.*mean 'text'"),
        ({"stages": [(10, {"text": 1})]}, "lacks 'long'"),
        ({"stages": [(0, None)]}, "stage's tokens"),
        ({"stages": []}, "stages is empty"),
        ({"stages": [10]}, "stages"),
    ],
    ids=str,
)
def test_bad_weights_are_refused(splits, options, said):
    with pytest.raises(rc.ConfigError, match=said):
        mixture(splits, **options)


@pytest.mark.parametrize(("other", "said"), [("tiny", "vocabularies"), ("pairs", "fields")])
def test_sources_that_do_not_match_are_refused(splits, other, said):
    with pytest.raises(rc.ConfigError, match=f"'a'.*'b'.*{said}"):
        rc.mix({"a": splits["text"], "b": splits[other]})


def test_what_cannot_apply_to_a_mixture_is_refused(splits):
    mixed = mixture(splits)
    state = mixed.windows(8, 2).state_dict()
    other = rc.mix({"text": splits["text"], "long": splits["short"], "short": splits["long"]})
    refusals = {
        "epochs does not apply": lambda: mixed.windows(8, 2, epochs=2),
        "streams needs one split": lambda: mixed.streams(8, 2),
        "over the limit": lambda: mixed.batches(batch_size=10**9),
        "other data.*'long'": lambda: other.windows(8, 2, state=state),
        "last stage": lambda: mixture(splits, stages=[(9, None)] * 2).windows(8, 2, tokens=9),
        "seed=0, not 1": lambda: mixed.windows(8, 2, seed=1, state=state),
        "damaged": lambda: mixed.windows(8, 2, state=state | {"cursors": [0]}),
        "past the end": lambda: mixed.windows(8, 2, state=state | {"cursor": 10**6}),
    }

    for said, call in refusals.items():
        with pytest.raises(rc.ConfigError, match=said):
            call()


@given(st.integers(1, 3000), st.integers(0, 10**9), st.integers(0, 50))
def test_each_pass_of_the_endless_order_is_a_permutation(size, number, skipped):
    rows = rows_at(number * size, 2 * size + skipped, size, 7)

    assert sorted(rows[:size]) == sorted(rows[size : 2 * size]) == list(range(size))
    assert rows_at(number * size + skipped, 2 * size, size, 7).tolist() == rows[skipped:].tolist()
    if size > 500:  # A correlation's standard error is 1 / sqrt(size); allow five.
        series = [np.arange(size), rows[:size], rows[1 : size + 1], rows[size : 2 * size]]
        assert np.abs(np.corrcoef(series) - np.eye(4)).max() < 5 / math.sqrt(size)
