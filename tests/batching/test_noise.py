"""What the core does for any objective."""

import itertools

import attrs
import numpy as np
import pytest

import registry_core as rc
from batching.invented import examples_of, sentences
from pretrained import BERT, ours
from registry_core.testing import ObjectiveContract

LAYOUTS = [{"max_tokens": 200}, {"length": 24, "batch_size": 5}]


@attrs.frozen
class Coin(rc.Objective):
    """It cannot tell from lengths how many places it scores."""

    def apply(self, ids, mask, lengths, noise):
        chosen = mask & (noise.uniform(ids.shape[1]) < 0.5)
        return {"text": ids, "text_input": np.where(chosen, 0, ids), "text_mask": chosen}


@attrs.frozen
class AllText(rc.Objective):
    def apply(self, ids, mask, lengths, noise):
        return {"text": ids, "text_mask": mask}

    def scored(self, lengths, tokens):
        return {"text": tokens}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    texts = [f"c{text}" for text in sentences(80, 1)]
    problem = rc.problem("rows", train=texts[:60], valid=texts[60:])
    return rc.prepare(problem, "byte", out=tmp_path_factory.mktemp("noise"), workers=1)


def masks(*ranks):
    return dict(example for b in itertools.chain(*ranks) for example in examples_of(b, "text_mask"))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_noise_follows_the_seed_the_epoch_and_the_example_alone(data, layout):
    def epoch(split, number, **options):
        batches = data[split].batches(**layout, **options, objective=Coin(), epochs=number + 1)
        batches.seek(number * batches.steps_per_epoch)
        return batches

    first = masks(epoch("train", 0))

    assert first == masks(
        *(epoch("train", 0, rank=n, world_size=3, shuffle=False) for n in range(3))
    )
    for other in (masks(epoch("train", 1)), masks(epoch("train", 0, seed=1))):
        assert np.mean([first[index] != other[index] for index in first]) > 0.8
    assert masks(epoch("valid", 0)) == masks(epoch("valid", 1))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_each_pass_of_a_mixture_has_the_noise_of_that_epoch(data, layout):
    options = layout | {"objective": Coin(), "shuffle": False}
    mixed = rc.mix({"a": data["valid"], "b": data["train"]}, {"a": 0, "b": 1})

    alone, drawn = (
        [example for batch in batches for example in examples_of(batch, "text_mask")]
        for batches in (
            data["train"].batches(**options, epochs=2),
            mixed.batches(**options, tokens=5000),
        )
    )

    assert drawn[: len(alone)] == alone


@pytest.mark.parametrize("objective", [Coin(), AllText()], ids=["counted", "from lengths"])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_totals_are_exact_over_ranks_and_accumulated_steps(data, layout, objective):
    options = layout | {"objective": objective, "world_size": 3, "accumulate": 2}
    steps = list(zip(*(data["train"].batches(**options, rank=n) for n in range(3)), strict=True))

    for first in range(0, len(steps), 2):
        group = [*itertools.chain(*steps[first : first + 2])]
        assert {b["text_total"] for b in group} == {sum(b["text_mask"].sum() for b in group)}


def test_a_window_gets_the_frame_within_its_length_and_only_text_is_marked():
    split = rc.prepare(rc.problem("rows", train=sentences(40, 2)), ours(BERT), workers=1)["train"]

    batches = list(split.windows(16, 4, objective=AllText(), shuffle=False))

    rows = [ids for batch in batches for _, ids in examples_of(batch, "text")]
    assert {(ids[0], ids[-1]) for ids in rows} == {(101, 102)} and len(rows[0]) == 16
    assert [n for ids in rows for n in ids[1:-1]] == [n for row in split for n in row["text"]]
    for batch in batches:
        assert (batch["text_mask"] == ~np.isin(batch["text"], [0, 101, 102])).all()
        assert batch["text_total"] == batch["text_mask"].sum()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"layout": "packed", "length": 64}, "objective"),
        ({"length": 64, "stride": 8}, "stride"),
        ({"shift": True}, "shift"),
    ],
)
def test_what_an_objective_cannot_take_is_refused_before_the_first_batch(data, options, said):
    with pytest.raises(rc.ConfigError, match=said):
        data["train"].batches(batch_size=2, objective=Coin(), **options)


def test_the_numbers_of_noise_are_uniform_and_independent():
    noise = rc.Noise(np.zeros(200, np.uint64), np.arange(200))
    first, second = noise.uniform(200), noise.uniform(200, draw=1)

    # A correlation's standard error is 1 / 200 here; allow four.
    series = [first, second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)]
    assert np.abs(np.corrcoef([each.ravel() for each in series]) - np.eye(4)).max() < 0.02
    assert np.histogram(first, 4, (0, 1))[0] == pytest.approx([10_000] * 4, rel=0.04)
    assert noise.at(np.array([3, 7]), np.array([9, 0])).tolist() == [first[3, 9], first[7, 0]]


class TestCoin(ObjectiveContract):
    def instance(self, tmp_path):
        return Coin()


def test_the_frame_of_a_window_is_no_segment_of_its_own():
    split = rc.prepare(rc.problem("rows", train=["an owl", "moss"]), ours(BERT), workers=1)["train"]

    (batch,) = split.windows(9, 1, objective=AllText(), segments=True)

    assert batch["text_segments"].tolist() == [[1, 1, 1, 1, 2, 2, 2, 0, 0]]
