import attrs
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import registry_core as rc
from sampling import Weighted, chances_of

SAMPLER = Weighted((4, 2, 1, 1, 0))


def test_a_sample_holds_int64_ids_float64_counts_and_a_float_of_tries():
    for unique in (False, True):
        sample = SAMPLER.sample(np.int32(3), true_ids=[0], unique=unique, rng=0)

        assert (sample.ids.dtype, sample.ids.shape) == (np.int64, (3,))
        assert (sample.expected.dtype, sample.expected.shape) == (np.float64, (3,))
        assert type(sample.tries) is float


def test_without_true_ids_there_are_no_true_counts():
    assert SAMPLER.sample(2).true_expected is None


def test_independent_draws_expect_k_times_the_probability():
    sample = SAMPLER.sample(16, true_ids=[[0, 1], [2, 4]], rng=0)

    assert sample.tries == 16
    assert sample.true_expected.tolist() == [[8, 4], [2, 0]]
    np.testing.assert_array_equal(sample.expected, 16 * chances_of(SAMPLER)[sample.ids])


def test_avoiding_raises_every_expected_count_even_that_of_an_avoided_true_id():
    sample = SAMPLER.sample(4, true_ids=[0, 1, 2], avoid=[0, 0], rng=0)

    assert sample.tries == 4
    assert sample.true_expected.tolist() == [4, 2, 1]


def test_the_share_outside_avoid_is_exact_when_it_is_tiny():
    sample = Weighted((1e20, 1, 3)).sample(8, true_ids=[1, 2], avoid=[0], rng=0)

    np.testing.assert_allclose(sample.true_expected, [2, 6], rtol=1e-12)


def test_unique_draws_expect_the_chance_of_appearing_even_when_nothing_was_discarded():
    chances = chances_of(SAMPLER)
    samples = [SAMPLER.sample(2, true_ids=range(5), unique=True, rng=seed) for seed in range(20)]

    assert {2, 3} <= {sample.tries for sample in samples}
    for sample in samples:
        np.testing.assert_allclose(sample.true_expected, 1 - (1 - chances) ** sample.tries)
        np.testing.assert_array_equal(sample.expected, sample.true_expected[sample.ids])


@pytest.mark.filterwarnings("error")
def test_a_certain_id_is_expected_once_and_an_impossible_one_never():
    sample = Weighted((0, 1)).sample(1, true_ids=[0, 1], unique=True, rng=0)

    assert (sample.ids.tolist(), sample.true_expected.tolist(), sample.tries) == ([1], [0, 1], 1)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (0, 2), (2, 1, 3)])
def test_true_counts_have_the_shape_of_the_true_ids(shape):
    assert SAMPLER.sample(2, true_ids=np.ones(shape, np.uint16)).true_expected.shape == shape


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        torch.tensor,
        jnp.array,
        lambda ids: np.array(ids, ">u2"),
        lambda ids: np.repeat(ids, 2)[::2],
    ],
)
def test_ids_may_come_from_any_framework(form):
    sample = SAMPLER.sample(5, true_ids=form([1, 2]), avoid=form([1, 2]), rng=0)

    np.testing.assert_allclose(sample.true_expected, [2, 1])


def test_a_tensor_on_another_device_is_fetched():
    class Elsewhere(torch.Tensor):
        def __array__(self, *_, **__):
            raise TypeError("Use Tensor.cpu() to copy the tensor to host memory first.")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    labels = torch.tensor([0, 1]).as_subclass(Elsewhere)

    assert SAMPLER.sample(8, true_ids=labels).true_expected.tolist() == [4, 2]


@pytest.mark.parametrize("avoid", [{0, 1, 2}, range(3), [[0], [1], [2]]])
def test_avoid_may_be_a_set_a_range_or_of_any_shape(avoid):
    assert set(SAMPLER.sample(9, avoid=avoid, rng=0).ids) == {3}


def test_an_empty_avoid_changes_nothing():
    np.testing.assert_equal(SAMPLER.sample(9, avoid=[], rng=0), SAMPLER.sample(9, rng=0))


def test_a_generator_moves_on_and_starts_as_its_seed_does():
    rng = np.random.default_rng(5)
    first, second = SAMPLER.sample(40, rng=rng), SAMPLER.sample(40, rng=rng)

    np.testing.assert_equal(first, SAMPLER.sample(40, rng=5))
    assert (first.ids != second.ids).any()


def test_a_sampler_that_learns_is_updated_last_and_only_when_asked():
    calls = []

    class Learner(Weighted):
        def probability(self, ids):
            calls.append("probability")
            return super().probability(ids)

        def update(self, ids):
            calls.append(ids.tolist())

    Learner((1, 1)).sample(1, true_ids=[0], update=False)
    Learner((1, 1)).sample(1)
    Learner((1, 1)).sample(1, true_ids=[[1], [0]])

    assert calls[-1] == [1, 0]
    assert set(calls[:-1]) == {"probability"}


def test_a_sampler_that_learns_nothing_has_an_empty_state_and_refuses_any_other():
    SAMPLER.load_state_dict(SAMPLER.state_dict())

    with pytest.raises(rc.ConfigError, match=r"learns nothing.*counts"):
        SAMPLER.load_state_dict({"counts": [1]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "^k .*at least 1"),
        ({"k": 2.0}, "^k .*whole"),
        ({"k": 10**30}, "over the limit"),
        ({"k": 2**31}, "134,217,728"),
        ({"true_ids": [0, 5]}, "true_ids.*id 5.*0 to 4"),
        ({"true_ids": [-100]}, "id -100.*ignored positions"),
        ({"true_ids": np.array([2**63], np.uint64)}, "id 9223372036854775808"),
        ({"true_ids": [10**30]}, "64 bits"),
        ({"true_ids": [1.5]}, "whole numbers.*float64"),
        ({"true_ids": [True]}, "whole numbers.*bool"),
        ({"true_ids": [[1], [1, 2]]}, "differ in length"),
        ({"true_ids": torch.zeros(2, dtype=torch.int64, device="meta")}, "without values"),
        ({"avoid": [7]}, "avoid.*id 7"),
        ({"rng": -1}, "rng must be"),
        ({"rng": torch.Generator()}, "rng must be"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(rc.ConfigError, match=message):
        SAMPLER.sample(**{"k": 2, **arguments})


def test_sampling_under_jit_says_to_do_it_outside():
    with pytest.raises(rc.ConfigError, match=r"outside `jax\.jit`"):
        jax.jit(lambda labels: SAMPLER.sample(2, true_ids=labels))(jnp.array([0]))


@attrs.frozen
class Faulty(rc.Sampler):
    drawn: object = np.zeros
    chances: object = lambda ids: np.full(ids.shape, 0.25)
    size = 4

    def draw(self, n, rng):
        return self.drawn(n)

    def probability(self, ids):
        return self.chances(ids)


def zeros(n):
    return np.zeros(n, np.int32)


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (Faulty(), "draw.*float64"),
        (Faulty(lambda n: zeros(n + 1)), "draw.*shape"),
        (Faulty(lambda n: zeros(n) + 4), "outside 0 to 3"),
        (Faulty(lambda n: zeros(n) + 1), "only avoided ids"),
        (Faulty(zeros, lambda ids: 0.25), "shape"),
        (Faulty(zeros, lambda ids: ids * np.nan), "gave nan for the id 1"),
        (Faulty(zeros, lambda ids: ids - 1.5), "gave -0.5"),
        (Faulty(zeros, lambda ids: ids + 1.5), "gave 2.5"),
    ],
)
def test_a_plugin_that_breaks_the_contract_is_named(sampler, message):
    with pytest.raises(rc.PluginError, match=f"Faulty.*{message}"):
        sampler.sample(2, avoid=[1], rng=0)
