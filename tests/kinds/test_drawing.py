import collections

import attrs
import numpy as np
import pytest
from scipy import stats

import registry_core as rc
from sampling import SIGNIFICANCE, Weighted, chances_of, fit

pytestmark = pytest.mark.filterwarnings("error")


def one_at_a_time(chances, k, avoid, rng):
    """The definition of a unique draw."""
    kept, tries, edges = [], 0, np.cumsum(chances)
    while len(kept) < k:
        drawn = int(np.searchsorted(edges, rng.random(), "right"))
        tries += 1
        if drawn not in kept and drawn not in avoid:
            kept.append(drawn)
    return kept, tries


def alike(ours, theirs):
    """The p-value that two lists of outcomes have one distribution, with rare outcomes pooled."""
    both = collections.Counter(ours + theirs)
    tallies = [collections.Counter(x if both[x] >= 10 else None for x in o) for o in (ours, theirs)]
    table = [[tally[outcome] for outcome in tallies[0] | tallies[1]] for tally in tallies]
    return stats.chi2_contingency(table).pvalue


def padded(counts, size):
    """Ids that are never drawn make listing dearer, and so put off the shortcut."""
    return rc.sampler("fixed_unigram", counts=np.pad(counts, (0, size - len(counts))))


# Size 5 takes the shortcut at once, 40 after one round of draws, and 5000 hardly ever.
SIZES = (5, 40, 5000)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("avoid", [(), (1,)])
def test_unique_draws_and_their_tries_match_drawing_one_at_a_time(size, avoid):
    sampler, rng = padded([30, 10, 4, 2, 1], size), np.random.default_rng(0)
    chances = chances_of(sampler)[:5]

    ours = [sampler.sample(3, unique=True, avoid=avoid, rng=rng) for _ in range(3000)]
    theirs = [one_at_a_time(chances, 3, avoid, rng) for _ in range(3000)]

    assert alike([tuple(s.ids) for s in ours], [tuple(ids) for ids, _ in theirs]) > SIGNIFICANCE
    assert alike([s.tries for s in ours], [tries for _, tries in theirs]) > SIGNIFICANCE


@pytest.mark.parametrize("size", SIZES)
def test_ordered_pairs_and_mean_tries_follow_their_formulas(size):
    sampler, rng = padded([12, 4, 2, 1, 1], size), np.random.default_rng(1)
    p = chances_of(sampler)[:5]

    samples = [sampler.sample(2, unique=True, rng=rng) for _ in range(4000)]

    pairs = np.outer(p / (1 - p), p) * (1 - np.eye(5))
    assert fit([5 * s.ids[0] + s.ids[1] for s in samples], pairs.ravel()) > SIGNIFICANCE
    tries = [sample.tries for sample in samples]
    assert np.mean(tries) == pytest.approx(1 + (p / (1 - p)).sum(), abs=4 * stats.sem(tries))


@pytest.mark.parametrize("size", [10**4, 10**6, 2**62])
def test_a_unique_draw_is_the_first_new_ids_of_the_samplers_own_draws(size):
    drawn = []

    @attrs.frozen
    class Recorded(rc.Sampler):
        size: int

        def draw(self, n, rng):
            drawn.extend((self.size - 1 - rng.integers(300, size=n)).tolist())
            return np.array(drawn[-n:])

        def probability(self, ids):
            return (ids >= self.size - 300) / 300

    sample = Recorded(size).sample(250, unique=True, avoid=[size - 1], rng=0)

    wanted = [number for number in dict.fromkeys(drawn) if number != size - 1][:250]
    assert sample.ids.tolist() == wanted
    assert sample.tries == drawn.index(wanted[-1]) + 1


def test_independent_draws_follow_the_rest_when_nearly_everything_is_avoided():
    sample = Weighted((1e15, 3, 0, 1)).sample(100_000, avoid=[0], rng=0)

    assert fit(sample.ids, np.array([0, 3, 0, 1])) > SIGNIFICANCE


@pytest.mark.parametrize(("size", "k", "ratio"), [(10, 4, 1.08), (100, 20, 1.03), (1000, 64, 1.01)])
def test_inverse_expected_counts_add_up_to_a_little_over_the_size(size, k, ratio):
    sampler, rng = rc.sampler("log_uniform", size=size), np.random.default_rng(0)

    sums = [(1 / sampler.sample(k, unique=True, rng=rng).expected).sum() for _ in range(5000)]

    assert np.mean(sums) / size == pytest.approx(ratio, abs=0.02)


def test_inverse_expected_counts_of_independent_draws_add_up_to_the_drawable_ids():
    inverses = 1 / Weighted((9, 4, 0, 2, 1)).sample(100_000, avoid=[1], rng=0).expected

    assert inverses.sum() == pytest.approx(3, abs=4 * inverses.std() * 100_000**0.5)


def test_the_commonest_ids_expected_count_is_close_to_how_often_it_appears():
    sampler, rng = rc.sampler("log_uniform", size=50), np.random.default_rng(0)

    samples = [sampler.sample(5, true_ids=0, unique=True, rng=rng) for _ in range(20_000)]

    ratio = sum(s.true_expected for s in samples) / sum(0 in s.ids for s in samples)
    assert ratio == pytest.approx(1.02, abs=0.03)


@pytest.mark.parametrize(
    ("weights", "arguments", "message"),
    [
        ((), {"k": 1}, "size.*at least 1"),
        ((1, 1, 1), {"k": 4, "unique": True}, "4 unique ids.*no more than 3"),
        ((1, 0, 1), {"k": 3, "unique": True}, "3 unique ids.*no more than 2"),
        ((1, 1, 1), {"k": 3, "unique": True, "avoid": [1]}, "no more than 2.*outside avoid"),
        ((1, 0, 1), {"k": 2, "unique": True, "avoid": [2]}, "no more than 1.*outside avoid"),
        ((1, 0, 2), {"k": 1, "avoid": [0, 2]}, "Nothing can be drawn"),
    ],
)
def test_a_draw_that_cannot_be_filled_is_refused(weights, arguments, message):
    with pytest.raises(rc.ConfigError, match=message):
        Weighted(weights).sample(**arguments)


def test_an_unfillable_draw_is_refused_in_a_large_range_too():
    with pytest.raises(rc.ConfigError, match="no more than 3 "):
        padded([1, 2, 3], 1_500_000).sample(4, unique=True, rng=0)


@pytest.mark.parametrize("unique", [False, True])
def test_a_range_too_large_to_search_gives_an_error_instead_of_spinning(unique):
    class Stuck(rc.Sampler):
        size = 2**40

        def draw(self, n, rng):
            return np.zeros(n, np.int64)

        def probability(self, ids):
            return ids == 0

    with pytest.raises(rc.ConfigError, match="too many to search"):
        Stuck().sample(2, unique=unique, avoid=[0], rng=0)


@pytest.mark.parametrize("heavy", [1e12, 1e30, 1.7e308])
def test_every_id_is_drawn_under_extreme_weights(heavy):
    sample = Weighted((heavy, 1, 1, 1, 0)).sample(4, true_ids=[0, 4], unique=True, rng=0)

    assert sample.ids[0] == 0 and sorted(sample.ids) == [0, 1, 2, 3]
    assert heavy / 100 < sample.tries < np.inf
    assert sample.true_expected.tolist() == [1, 0]
    assert ((sample.expected > 0) & (sample.expected <= 1)).all()


def test_nearly_all_of_a_large_skewed_vocabulary_is_drawn():
    sampler = rc.sampler("fixed_unigram", counts=np.arange(1, 100_001), distortion=-4)

    sample = sampler.sample(99_999, unique=True, rng=0)

    assert len(set(sample.ids.tolist())) == 99_999
    assert sample.tries > 2**63


@pytest.mark.parametrize(
    ("size", "k"), [(3000, 500), (2**22, 3000), (2**23, 3000), (10**6, 70_000)]
)
def test_a_unique_draw_keeps_the_first_occurrences_of_the_plain_draws(size, k):
    sampler = rc.sampler("log_uniform", size=size)

    sample = sampler.sample(k, unique=True, avoid=[1], rng=0)

    drawn = sampler.draw(int(sample.tries), np.random.default_rng(0)).tolist()
    assert sample.ids.tolist() == [number for number in dict.fromkeys(drawn) if number != 1]
