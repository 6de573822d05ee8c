import itertools
import json
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from batching.invented import plain, sentences
from support import limited, run
from toys import Rows


def rows_of(batches):
    return [row for batch in batches for row in batch["index"].tolist()]


sizes = st.one_of(
    st.fixed_dictionaries({"max_tokens": st.integers(40, 900)}),
    st.fixed_dictionaries({"batch_size": st.integers(1, 50)}),
    st.fixed_dictionaries({"batch_size": st.integers(1, 9), "length": st.integers(5, 200)}),
)
names = st.sampled_from(["text", "pairs", "tiny"])


def maker(splits, name, size):
    """A function that makes the batches, and the number of rows in an epoch."""
    if "length" in size:
        split = splits["text" if name == "pairs" else name]
        rows = -(-split.totals().tokens // size["length"])
        return lambda **options: split.windows(**size, **options), rows
    return lambda **options: splits[name].batches(**size, **options), len(splits[name])


@settings(max_examples=150)
@given(names, sizes, st.booleans(), st.lists(st.tuples(st.integers(1, 9), st.integers(0, 12))))
def test_no_row_is_lost_or_repeated_however_a_run_is_resumed(splits, name, size, shuffle, legs):
    make, rows = maker(splits, name, size)
    seen, state = {0: [], 1: []}, None

    for world, steps in [*legs[:4], (3, None)]:
        options = {"shuffle": shuffle, "epochs": 2, "world_size": world, "state": state}
        ranks = [make(rank=rank, **options) for rank in range(world)]
        epoch = ranks[0].state_dict()["epoch"]
        for step in itertools.islice(zip(*ranks, strict=True), steps):
            seen[epoch] += rows_of(step)
            epoch = ranks[0].state_dict()["epoch"]
            assert {batch["text_total"] for batch in step} == {
                sum(batch["text_mask"].sum() for batch in step)
            }
            assert all(len(batch["index"]) for batch in step) or len(rows_of(step)) < world
        (state,) = {json.dumps(rank.state_dict()) for rank in ranks}
        state = json.loads(state)

    assert sorted(seen[0]) == sorted(seen[1]) == list(range(rows))
    assert shuffle or seen[0] == list(range(rows))


@given(names, sizes, st.integers(1, 5), st.integers(0, 30))
def test_a_resumed_run_has_the_batches_of_an_unbroken_one(splits, name, size, world, stop):
    make, _ = maker(splits, name, size)
    options = {"epochs": 2, "shift": True, "rank": world - 1, "world_size": world}
    batches = make(**options)
    before = plain(itertools.islice(batches, stop))

    unbroken = plain(make(**options))
    assert before + plain(make(**options, state=batches.state_dict())) == unbroken
    assert before + plain(pickle.loads(pickle.dumps(batches))) == unbroken
    assert len(unbroken) == batches.total_steps == 2 * batches.steps_per_epoch


@given(names, st.integers(40, 900), st.booleans(), st.integers(1, 5))
def test_a_batch_holds_its_examples_padded_within_the_budget(splits, name, budget, shuffle, world):
    split = splits[name]
    start = 299 if name == "text" else split.specials.eos
    options = {"shuffle": shuffle, "rank": world - 1, "world_size": world}

    for batch in split.batches(max_tokens=budget, shift=True, **options):
        for field in split.fields:
            ids, width = batch[field], batch[field].shape[1]
            rows = [split[row][field].tolist() for row in batch["index"]]
            assert ids.dtype == np.int64 and ids.size <= budget
            assert width == max(map(len, rows), default=1)
            assert ids.tolist() == [row + [0] * (width - len(row)) for row in rows]
            assert batch[f"{field}_mask"].tolist() == [
                [place < len(row) for place in range(width)] for row in rows
            ]
        assert batch["text_input"].tolist() == [
            [start, *row[:-1]] + [0] * (width - len(row)) for row in rows
        ]


@given(st.integers(1, 300), st.integers(1, 9))
def test_windows_cut_the_stream_and_pad_only_its_end(splits, length, batch_size):
    stream = np.concatenate([row["text"] for row in splits["text"]]).tolist()

    batches = list(splits["text"].windows(length, batch_size, shift=True))

    order = np.argsort(rows_of(batches))
    ids, inputs, mask = (
        np.concatenate([batch[key] for batch in batches])[order].ravel()
        for key in ("text", "text_input", "text_mask")
    )
    assert mask.tolist() == [True] * len(stream) + [False] * (-len(stream) % length)
    assert ids[mask].tolist() == stream
    # Every example opens with BOS, as it does in `batches`.
    assert inputs[mask].tolist() == [i for row in splits["text"] for i in (299, *row["text"][:-1])]


def test_each_epoch_and_seed_has_its_own_order_and_it_is_not_by_length(splits):
    batches = splits["text"].batches(max_tokens=100, epochs=None)
    epochs = [list(itertools.islice(batches, batches.steps_per_epoch)) for _ in range(3)]
    epochs.append(list(splits["text"].batches(max_tokens=100, seed=1)))

    assert len({frozenset(frozenset(b["index"]) for b in epoch) for epoch in epochs}) == 4
    widths = [batch["text"].shape[1] for batch in epochs[0]]
    assert abs(np.corrcoef(widths, range(len(widths)))[0, 1]) < 0.5


def test_the_order_never_changes_since_saved_states_depend_on_it(splits):
    found = [
        next(splits["text"].batches(max_tokens=100, seed=3))["index"].tolist(),
        next(splits["pairs"].batches(batch_size=4, seed=3))["index"].tolist(),
        next(splits["text"].windows(16, 4, seed=3))["index"].tolist(),
    ]

    assert found == [[110, 2], [104, 13, 44, 16], [257, 156, 229, 253]]


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_example_over_the_budget_is_refused_skipped_or_cut(splits, caplog, shuffle):
    split = splits["pairs"]
    long = {row for row in range(len(split)) if max(map(len, split[row].values())) > 36}
    options = {"max_tokens": 36, "shuffle": shuffle}

    with pytest.raises(rc.ConfigError, match=f"{len(long)} of .*too_long"):
        split.batches(**options)
    skipping = split.batches(**options, too_long="skip")
    cut = list(split.batches(**options, too_long="truncate"))

    assert skipping.num_too_long == len(long) and "they are skipped" in caplog.text
    assert sorted(rows_of(skipping)) == sorted(set(range(120)) - long)
    assert sorted(rows_of(cut)) == list(range(120))
    for batch, field in itertools.product(cut, split.fields):
        expected = np.concatenate([split[row][field][:36] for row in batch["index"]])
        assert batch[field][batch[f"{field}_mask"]].tolist() == expected.tolist()
        assert batch[f"{field}_total"] == len(expected) <= batch[field].size <= 36


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("tiny", {}, "other data"),
        ("text", {"seed": 1}, "seed=0, not 1"),
        ("text", {"max_tokens": 99}, "max_tokens=100, not 99"),
        ("text", {"shuffle": False}, "shuffle"),
    ],
)
def test_a_state_from_other_batches_is_refused(splits, name, options, said):
    state = splits["text"].batches(max_tokens=100).state_dict()

    with pytest.raises(rc.ConfigError, match=said):
        splits[name].batches(**{"max_tokens": 100} | options, state=state)


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": None},
        {"batch_size": 4},
        {"max_tokens": 0},
        {"epochs": 0},
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
        {"too_long": "drop"},
        {"state": {"epoch": 1}},
        {"shuffle": "false"},
        {"shift": 1},
        {"seed": 1.5},
        {"too_long": "skip", "max_tokens": None, "batch_size": 4},
        {"keep_eos": True},
        {"max_length": 101},
        {"stride": 4},
        {"segments": True},
        {"tokens": 1000},
        {"join": True},
        {"shufle": False},
        {"world_size": 10**10, "rank": 0},
        {"max_tokens": 10**400},
        {"accumulate": 10**10},
    ],
    ids=lambda options: str(options)[:40],
)
def test_bad_arguments_are_refused_before_the_first_batch(splits, options):
    with pytest.raises(rc.ConfigError, match=next(iter(options))):
        splits["text"].batches(**{"max_tokens": 100} | options)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda split: split.windows(10**10, 8), "length.*limit"),
        (lambda split: split.streams(2**20, 2**20), "over the limit"),
        (lambda split: split.windows(8, 2, too_long="skip"), "too_long does not apply"),
        (lambda split: split.windows(8, 2, stride=9), "stride"),
        (lambda split: split.streams(8, 6, rank=0, world_size=4), "does not divide"),
        (lambda split: split.packed(8, 2), "more than length=8"),
    ],
)
def test_the_other_layouts_refuse_bad_arguments_too(splits, call, said):
    with pytest.raises(rc.ConfigError, match=said):
        call(splits["text"])


def test_a_field_called_index_is_never_overwritten(tmp_path):
    class Indexed(rc.Problem):
        fields, splits = ("index",), ("train",)

        def parts(self, split):
            return [0]

        def read(self, part):
            yield {"index": ["an owl"]}

    split = rc.prepare(Indexed(), "byte", out=tmp_path, workers=1)["train"]

    for call in (
        split.windows,
        split.packed,
        split.streams,
        lambda *_: split.batches(batch_size=1),
    ):
        with pytest.raises(rc.ConfigError, match="'index' would clash"):
            call(8, 1)


def test_a_released_state_with_a_too_long_that_did_nothing_resumes(splits):
    batches = splits["text"].batches(batch_size=4)
    next(batches)

    resumed = splits["text"].batches(
        batch_size=4, state=batches.state_dict() | {"too_long": "skip"}
    )

    assert rows_of(resumed) == rows_of(batches)


def test_a_run_resumed_in_new_processes_reads_2000_shards_with_256_open_files(tmp_path):
    data = rc.prepare(Rows(None, sentences(4000, 0), 2), out=tmp_path, workers=1)
    code = """if True:
        import itertools, json, sys, registry_core as rc
        train = rc.load(sys.argv[1])["train"]
        batches = train.batches(max_tokens=2000, state=json.loads(sys.argv[2]))
        taken = [batch["text"].tolist() for batch in itertools.islice(batches, 15)]
        held = [train[row] for row in range(0, 4000, 5)]
        print(json.dumps([taken, batches.state_dict()]))
    """

    found, state = [], None
    for _ in range(3):
        program = [sys.executable, "-c", code, tmp_path, json.dumps(state)]
        result = run(*limited("RLIMIT_NOFILE", 256), *program)
        assert result.returncode == 0, result.stderr
        taken, state = json.loads(result.stdout)
        found += taken

    assert found == [batch["text"].tolist() for batch in data["train"].batches(max_tokens=2000)]
    assert len(json.dumps(state)) < 300


def test_padding_on_lm1b_is_under_five_percent(standin):
    data = rc.prepare(
        rc.problem("lm1b/subword", path=standin), splits=["train", "valid"], workers=1
    )

    for split in data.values():
        places = sum(batch["text"].size for batch in split.batches(max_tokens=4096))
        assert 1 - split.totals().tokens / places < 0.05


def test_drawn_counts_a_splits_tokens_over_epochs(splits):
    batches = splits["long"].batches(max_tokens=100, too_long="skip", epochs=2)

    so_far = [(batch["text_total"], batches.drawn()["train"].tokens) for batch in batches]

    totals, drawn = zip(*so_far, strict=True)
    assert list(drawn) == np.cumsum(totals).tolist()
    assert batches.drawn() == batches.forecast()
