import collections

import numpy as np
import pytest

import registry_core as rc


def prepared(lines, **options):
    return rc.prepare(rc.problem("rows", train=list(lines)), rc.encoder("word", **options))


def numbered(*lengths):
    """Lines in which each word is its own place."""
    ends = np.cumsum(lengths)
    return [" ".join(map(str, range(end - n, end))) for end, n in zip(ends, lengths, strict=True)]


def pairs_of(data, source=None, **options):
    words = np.array(data.encoder.tokens())
    batches = (source or data["train"]).batches(layout="skip_grams", **options)
    return [
        pair
        for batch in batches
        for pair in zip(*(words[batch[key]].tolist() for key in ("center", "context")), strict=True)
    ]


def test_neighbours_are_paired_both_ways_within_a_sentence_and_across_unknown_words():
    data = prepared(["a b rare c", "c a", "b"], min_count=2)

    pairs = pairs_of(data, window=1, subsample=0, batch_size=2)

    assert sorted(map("".join, pairs)) == ["ab", "ac", "ba", "bc", "ca", "cb"]


def test_a_distance_is_used_as_often_as_the_dynamic_window_says():
    data = prepared(numbered(*[500] * 40))

    pairs = [(int(a), int(b)) for a, b in pairs_of(data, subsample=0)]

    distances = collections.Counter(b - a for a, b in pairs if 5 <= a % 500 < 495)
    shares = [distances[distance] / (40 * 490) for distance in range(1, 7)]
    # A share's standard error is at most 0.5 / sqrt(19,600); allow four.
    np.testing.assert_allclose(shares, [1, 0.8, 0.6, 0.4, 0.2, 0], atol=0.015)
    assert all(distances[distance] == distances[-distance] for distance in range(1, 6))
    assert all(a // 500 == b // 500 for a, b in pairs)


def test_a_long_line_is_cut_after_every_thousand_words():
    data = prepared(numbered(7, 3500))

    pairs = pairs_of(data, window=1, subsample=0, batch_size=300)

    followed = {int(a) for a, b in pairs if int(b) > int(a)}
    assert set(range(3507)) - followed == {6, 1006, 2006, 3006, 3506}


def test_words_are_kept_as_often_as_word2vec_keeps_them_and_windows_reach_over_the_rest():
    words = ["common"] * 5000 + ["usual"] * 1000 + [f"w{n % 940}" for n in range(94_000)]
    lines = np.random.default_rng(0).permutation(words).reshape(200, 500)
    data = prepared(map(" ".join, lines))

    centers = collections.Counter(center for center, _ in pairs_of(data, window=1, epochs=4))

    # Each kept word has two pairs, but at a line's ends. Standard errors are 0.003 and 0.008.
    assert centers["common"] / (8 * 5000) == pytest.approx(0.161, abs=0.012)
    assert centers["usual"] / (8 * 1000) == pytest.approx(0.416, abs=0.03)
    assert centers["w1"] / (8 * 100) == pytest.approx(1, abs=0.02)


def test_pairs_are_new_each_epoch_and_do_not_depend_on_blocks_or_ranks():
    data, options = prepared(numbered(30, 1500, 1, 70)), {"subsample": 1e-4}

    usual = sorted(pairs_of(data, **options))
    ranks = [pairs_of(data, **options, batch_size=37, rank=n, world_size=3) for n in range(3)]
    two_epochs = pairs_of(data, **options, epochs=2)

    assert sorted(pair for rank in ranks for pair in rank) == usual
    assert sorted(two_epochs[: len(usual)]) == usual != sorted(two_epochs[len(usual) :])


def test_a_mixture_pairs_the_words_of_each_source_among_themselves():
    whole = prepared(["a b c", "x y z"])
    sources = {
        name: rc.prepare(rc.problem("rows", train=[line] * 50), whole.encoder)["train"]
        for name, line in (("first", "a b c"), ("last", "x y z"))
    }

    pairs = pairs_of(whole, rc.mix(sources), subsample=0, batch_size=16, tokens=2000)

    assert {center for center, _ in pairs} == set("abcxyz")
    assert all((center in "abc") == (context in "abc") for center, context in pairs)


@pytest.mark.parametrize("options", [{"subsample": 2}, {"window": 0}, {"objective": "masked_lm"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(rc.ConfigError, match=next(iter(options))):
        prepared(["a b"])["train"].batches(layout="skip_grams", **options)
