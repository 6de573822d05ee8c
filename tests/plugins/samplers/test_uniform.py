import numpy as np
import pytest

import registry_core as rc
from sampling import SIGNIFICANCE, fit, recorded, reported_chances


@pytest.mark.parametrize("size", [793_471, 2**62])
def test_both_the_high_and_the_low_digits_of_ids_are_even(size):
    ids = rc.sampler("uniform", size=size).sample(100_000, rng=0).ids

    assert fit(ids % 16, np.ones(16)) > SIGNIFICANCE
    assert fit((ids / size * 16).astype(int), np.ones(16)) > SIGNIFICANCE


def test_it_equals_tensorflow(shared):
    for case in recorded(shared)["uniform"]:
        sampler = rc.sampler("uniform", size=case["range_max"])

        np.testing.assert_allclose(reported_chances(sampler), case["probabilities"], rtol=1e-6)
