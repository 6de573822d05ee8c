import io
import json
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import registry_core as rc
from sampling import SIGNIFICANCE, chances_of, fit, recorded, reported_chances


def learned(size, **options):
    return rc.sampler("learned_unigram", size=size, **options)


@pytest.mark.parametrize("thread_safe", [True, False])
def test_a_call_reports_the_counts_from_before_its_own_true_ids(thread_safe):
    sampler = pickle.loads(pickle.dumps(learned(4, thread_safe=thread_safe)))

    assert reported_chances(sampler, [[0, 0], [0, 1]]).tolist() == [[0.25, 0.25], [0.25, 0.25]]
    assert reported_chances(sampler).tolist() == [4 / 8, 2 / 8, 1 / 8, 1 / 8]
    assert sampler.thread_safe is thread_safe


def test_validation_and_failed_calls_change_nothing():
    sampler = learned(4)
    before = sampler.state_dict()

    sampler.sample(2, true_ids=[1], update=False)
    with pytest.raises(rc.ConfigError):
        sampler.sample(5, true_ids=[1], unique=True)
    with pytest.raises(rc.ConfigError):
        sampler.sample(2, true_ids=[1, 4])
    with pytest.raises(rc.ConfigError):
        sampler.update(np.array([1, -1]))

    assert sampler.state_dict() == before


def test_draws_follow_the_counts_through_small_and_large_updates():
    sampler, rng, counts = learned(50), np.random.default_rng(0), np.ones(50)

    for step, length in enumerate([10, 9000, 7374, 1, 12_000, 100_000, 16_000]):
        ids = rng.integers(5 * step, 5 * step + 9, length)
        sampler.update(ids)
        counts += np.bincount(ids, minlength=50)

        np.testing.assert_allclose(chances_of(sampler), counts / counts.sum())
        assert fit(sampler.draw(100_000, rng), counts) > SIGNIFICANCE


def test_a_call_makes_nothing_as_large_as_the_vocabulary():
    sampler = learned(1_000_000)

    tracemalloc.start()
    for step in range(20):
        sampler.sample(64, true_ids=np.arange(512) * step, unique=True, rng=step)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 200_000


def test_eight_threads_lose_no_count_and_each_call_is_atomic():
    sampler, ids = learned(10), np.arange(100) % 4

    def work(seed):
        return [sampler.sample(4, true_ids=ids, rng=seed).true_expected[0] for _ in range(250)]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            seen = np.concatenate(list(pool.map(work, range(8))))
    finally:
        sys.setswitchinterval(interval)

    assert sampler.state_dict()["counts"] == [50_001] * 4 + [1] * 6
    calls_before = np.arange(2000)
    wanted = 4 * (1 + 25 * calls_before) / (10 + 100 * calls_before)
    np.testing.assert_allclose(np.sort(seen), wanted, rtol=1e-13)


def through_torch(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("stored", [lambda state: json.loads(json.dumps(state)), through_torch])
def test_a_run_resumed_at_every_step_draws_what_an_unbroken_run_draws(stored):
    unbroken, resumed = learned(30), learned(30)

    for step, ids in enumerate(np.random.default_rng(0).zipf(1.5, (8, 5000)) % 30):
        state, resumed = stored(resumed.state_dict()), learned(30)
        resumed.load_state_dict(state)

        np.testing.assert_equal(
            resumed.sample(50, true_ids=ids, rng=step), unbroken.sample(50, true_ids=ids, rng=step)
        )


@pytest.mark.filterwarnings("error")
def test_a_probability_that_rounds_to_one_is_expected_once():
    sampler = learned(2)
    sampler.load_state_dict({"counts": [2**60, 1]})

    assert sampler.sample(2, unique=True, rng=0).expected[0] == 1


def test_counts_alone_are_a_state_and_may_pass_int32():
    sampler = learned(2)

    sampler.load_state_dict({"counts": np.array([2**40, 2**41])})
    sampler.update(np.array([0]))

    assert sampler.state_dict()["counts"] == [2**40 + 1, 2**41]
    assert fit(sampler.sample(10_000, rng=0).ids, np.array([1, 2])) > SIGNIFICANCE


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({}, "must hold 'counts'"),
        ({"counts": [1, 1, 1]}, "2 whole numbers, but has 3"),
        ({"counts": [1.5, 1]}, "float64"),
        ({"counts": [0, 1]}, "at least 1"),
        ({"counts": [2**62, 2**62]}, "add up"),
        ({"counts": [1, 2], "recent": "AAAAAA=="}, "besides its recent ids"),
        ({"counts": [1, 2], "recent": "AgAAAA=="}, "holds the id 2"),
        ({"counts": [1, 2], "recent": "AgA"}, "damaged"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(state, message):
    sampler = learned(2)

    with pytest.raises(rc.ConfigError, match=message):
        sampler.load_state_dict(state)

    assert sampler.state_dict()["counts"] == [1, 1]


@pytest.mark.parametrize("key", ["learned_unigram", "thread_unsafe_unigram"])
def test_it_equals_tensorflow(shared, key):
    for case in recorded(shared)[key]:
        sampler = learned(case["range_max"], thread_safe=key == "learned_unigram")
        for step in case["steps"]:
            chances = reported_chances(sampler, step["true_ids"])

            np.testing.assert_allclose(chances, step["probabilities_of_true_ids"], rtol=1e-6)
