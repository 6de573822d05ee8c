import pickle

import numpy as np
import pytest

import registry_core as rc
from sampling import SIGNIFICANCE, chances_of, fit, recorded

ALL = rc.sampler("all", size=4)


@pytest.mark.parametrize("unique", [False, True])
def test_every_id_comes_once_and_in_order(unique):
    sample = ALL.sample(4, true_ids=[[3], [3]], unique=unique, avoid=[])

    np.testing.assert_equal(tuple(sample), ([0, 1, 2, 3], [1, 1, 1, 1], [[1], [1]], 4))


def test_its_independent_draws_are_even():
    assert fit(ALL.draw(100_000, np.random.default_rng(0)), chances_of(ALL)) > SIGNIFICANCE


def test_it_pickles():
    assert pickle.loads(pickle.dumps(ALL)) == ALL


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 3}, "size, 4, not 3"),
        ({"k": 5}, "k .*size"),
        ({"k": 4, "avoid": {0}}, "avoid must be empty"),
        ({"k": 4, "true_ids": [4]}, "outside 0 to 3"),
    ],
)
def test_anything_less_or_more_is_refused(arguments, message):
    with pytest.raises(rc.ConfigError, match=message):
        ALL.sample(**arguments)


def test_it_equals_tensorflow(shared):
    (case,) = recorded(shared)["all"]
    size = case["num_sampled"]

    sample = rc.sampler("all", size=size).sample(size, true_ids=case["true_classes"])

    assert sample.ids.tolist() == case["sampled"]
    assert sample.expected.tolist() == case["sampled_expected_count"]
    assert sample.true_expected.tolist() == case["true_expected_count"]


def test_one_sample_cannot_change_the_next():
    sample = ALL.sample(ALL.size)

    for shared_array in (sample.ids, sample.expected):
        with pytest.raises(ValueError, match="read-only"):
            shared_array[0] = 7
