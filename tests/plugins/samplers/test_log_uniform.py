import numpy as np
import pytest

import registry_core as rc
from sampling import chances_of, recorded, reported_chances


def test_probabilities_follow_zipfs_law():
    chances = chances_of(rc.sampler("log_uniform", size=3))

    np.testing.assert_allclose(chances, np.log([2, 3 / 2, 4 / 3]) / np.log(4))


def test_the_help_says_which_sampler_fits_other_vocabularies(cli):
    assert "fixed_unigram" in cli("info", "log_uniform").output


def test_probabilities_equal_tensorflows(shared):
    cases = recorded(shared)
    for case in [*cases["log_uniform"], cases["log_uniform_selected_ids"]]:
        sampler = rc.sampler("log_uniform", size=case["range_max"])

        chances = reported_chances(sampler, case.get("ids"))

        np.testing.assert_allclose(chances, case["probabilities"], rtol=1e-6)


def test_unique_counts_equal_tensorflows_except_where_its_pass_one(shared):
    for case in recorded(shared)["log_uniform_unique_expected_counts"]:
        size, k = case["range_max"], case["num_sampled"]
        sampler = rc.sampler("log_uniform", size=size)
        samples = (sampler.sample(k, true_ids=range(size), unique=True, rng=n) for n in range(999))

        sample = next(each for each in samples if each.tries == case["num_tries_inferred"])

        theirs = pytest.approx(case["expected_count_of_all_ids"], rel=1e-6)
        if "tf_quirk" in case:
            assert sample.true_expected.tolist() != theirs
            assert sample.true_expected[0] == pytest.approx(0.7445417, rel=1e-6)
        else:
            assert sample.true_expected.tolist() == theirs
