import gzip
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc
from sampling import chances_of, recorded, reported_chances

pytestmark = pytest.mark.filterwarnings("error")


def fixed(**options):
    return rc.sampler("fixed_unigram", **options)


@pytest.fixture
def from_file(tmp_path):
    def build(contents, **options):
        path = tmp_path / "counts.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return fixed(vocab=str(path), **options)

    return build


def assert_weights(sampler, weights):
    np.testing.assert_allclose(chances_of(sampler), np.divide(weights, sum(weights)), rtol=1e-12)


@pytest.mark.parametrize("form", [list, tuple, np.array, np.float32, torch.tensor])
def test_counts_may_be_a_list_or_an_array(form):
    assert_weights(fixed(counts=form([1, 3])), [1, 3])


@pytest.mark.parametrize(
    ("distortion", "weights"),
    [(0.5, [2, 0, 3]), (0, [1, 0, 1]), (-1, [9, 0, 4]), (1e308, [0, 0, 1]), (-1e308, [1, 0, 0])],
)
def test_counts_are_raised_to_the_distortion_and_zero_stays_zero(distortion, weights):
    assert_weights(fixed(counts=[4, 0, 9], distortion=distortion), weights)


def test_counts_whose_sum_overflows_keep_their_ratio():
    assert_weights(fixed(counts=[1e308, 1.5e308]), [2, 3])
    assert_weights(fixed(counts=np.array([2**62, 2**62, 2**61])), [2, 2, 1])


@given(st.integers(0, 9), st.integers(1, 5), st.data())
def test_a_global_id_lies_in_the_shard_of_its_remainder(num_reserved, num_shards, data):
    counts, shard = [3, 1, 4, 15, 9, 2, 6], data.draw(st.integers(0, num_shards - 1))

    sampler = fixed(counts=counts, num_reserved=num_reserved, num_shards=num_shards, shard=shard)

    assert_weights(sampler, ([0] * num_reserved + counts)[shard::num_shards])


class Sweep:
    """In place of random numbers, evenly spaced ones, from 0 to the last below 1."""

    def random(self, n):
        return np.linspace(0, np.nextafter(1, 0), n)


@given(st.lists(st.sampled_from([0, 1e-9, 0.1, 1, 1, 2, 3, 50]), min_size=1).filter(any))
def test_each_id_owns_its_share_of_the_random_numbers(counts):
    sampler, n = fixed(counts=counts), 100_000

    shares = np.bincount(sampler.draw(n, Sweep()), minlength=len(counts)) / n

    # An id owns at most one run in each column, and each run can be one point out.
    np.testing.assert_allclose(shares, chances_of(sampler), rtol=0, atol=(len(counts) + 1) / n)
    assert not shares[np.equal(counts, 0)].any()


def test_changing_the_counts_afterwards_changes_nothing():
    sampler = fixed(counts=(counts := np.array([1.0, 3.0])))

    counts[0] = 100

    assert_weights(sampler, [1, 3])


def test_samplers_with_the_same_options_are_equal():
    assert len({fixed(counts=[1, 2]), fixed(counts=[1, 2]), fixed(counts=[1, 3])}) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "neither"),
        ({"counts": [1], "vocab": "x"}, "both"),
        ({"counts": []}, "no count above zero"),
        ({"counts": [0, 0]}, "no count above zero"),
        ({"counts": [1, 0], "num_shards": 2, "shard": 1}, "zero.*shard 1 of 2"),
        ({"counts": [1], "num_shards": 2, "shard": 1}, "zero.*shard 1"),
        ({"counts": [1, float("nan")]}, r"counts\[1\] is nan"),
        ({"counts": [1, float("inf")]}, r"counts\[1\] is inf"),
        ({"counts": [1, -1], "num_shards": 2}, r"counts\[1\] is -1"),
        ({"counts": [[1, 2]]}, "must be flat"),
        ({"counts": ["1"]}, "array of numbers"),
        ({"counts": [1], "distortion": float("nan")}, "distortion"),
        ({"counts": [1], "num_reserved": -1}, "num_reserved must be"),
        ({"counts": [1], "num_reserved": 10**30}, "limit"),
        ({"counts": [1], "num_shards": 0}, "num_shards must be"),
        ({"counts": [1], "shard": -1}, "shard must be"),
        ({"counts": [1], "shard": 1}, "num_shards"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(rc.ConfigError, match=message):
        fixed(**options)


@pytest.mark.parametrize(
    "contents",
    [
        "a,7\nb,200\nc,500\n",
        "a,7\r\nb,200\r\nc,500",
        "\ufeff7\n200\n500\n",
        "\n\na, 7 \n \t\nb,\t200\nc,500\u00a0\n\n",
        ",,7\na,b,200\n10,500\n",
        '",",7\n"a,1",200\n"c","500"\n',
        "a,7.0\nb,2e2\nc,+0000000000000000500\n",
        "a\u2028\x0c\rb,7\né\u0085,200\n語,500\n",
        "é,7\nü,200\nß,500\n".encode("cp1252"),
    ],
)
def test_a_file_gives_the_same_counts_however_it_was_saved(from_file, contents):
    assert_weights(from_file(contents), [7, 200, 500])


@given(st.lists(st.tuples(st.text("a9 é-"), st.integers(1, 10**18)), min_size=1))
def test_counts_of_any_length_are_read(from_file, entries):
    entries = [*entries, ("the", 1)]
    sampler = from_file("".join(f"{word},{count}\n" for word, count in entries))

    assert_weights(sampler, [float(count) for _, count in entries])


def test_a_file_may_be_compressed_and_is_not_needed_after_pickling(tmp_path):
    (path := tmp_path / "counts.gz").write_bytes(gzip.compress(b"a,1\nb,3\n"))
    pickled = pickle.dumps(fixed(vocab=path))

    path.unlink()

    assert_weights(pickle.loads(pickled), [1, 3])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *[(f"a,{text}", "a count") for text in ("", "x", "-1", "nan", "inf", "1e999", "1_0")],
        *[(line, "a count") for line in ("word,count", "the 12", "a,1 2", "a,٣", 'a,"1,000"')],
        *[(line, "thousands") for line in ("a,1,000", "a, 12,345 ", "1,000,000", ",123,456")],
        *[(line, "decimal mark") for line in ("the;1200,5", "the\t1,200", "the; 1.200,5")],
        ("a,1,200.5", "thousands"),
        ("a,1\rb,2", "CR"),
    ],
)
@pytest.mark.parametrize("shard", [0, 1])
def test_a_bad_line_is_named_in_every_shard(from_file, line, message, shard):
    with pytest.raises(rc.DataError, match=rf"counts\.csv, line 4: .*{message}"):
        from_file(f"a,1\n\nb,2\n{line}\nc,3\n", num_shards=2, shard=shard)


@pytest.mark.parametrize(
    ("contents", "line"),
    [
        ("35\n1,200\n7\n", 2),
        ("\n1,200\n2,500\n", 2),
        ("7\n3,25\n", 2),
        ("1.200,5\n7\n", 1),
        ("the 1,200\ncat 3,25\n", 1),
        ("the,1.200\ncat,35\n", 1),
        pytest.param("1,200\n" * 100_000 + "7\n", 1, id="far apart"),
    ],
)
def test_a_line_that_can_be_read_in_two_ways_is_refused(from_file, contents, line):
    with pytest.raises(rc.DataError, match=f"line {line}: .* thousands separator"):
        from_file(contents)


@pytest.mark.parametrize(
    ("contents", "counts"),
    [
        ("0,500\n1,200\n2,7\n", [500, 200, 7]),
        ("route 66,200\nthe,7\n", [200, 7]),
        ('"10",500\n7\n', [500, 7]),
        ('"a;1",5\n;,7\n&amp;,2\n', [5, 7, 2]),
        ("1.200\n35.000\n", [1.2, 35]),
        ("1.200\n0.5\n35\n", [1.2, 0.5, 35]),
    ],
)
def test_other_lines_or_quotes_settle_how_a_line_is_read(from_file, contents, counts):
    assert_weights(from_file(contents), counts)


def test_a_bad_line_is_quoted_short_and_escaped(from_file):
    with pytest.raises(rc.DataError) as caught:
        from_file("a,1\n\x1b[2J" + "x" * 2**20)

    assert "\x1b" not in str(caught.value) and len(str(caught.value)) < 500


def test_line_numbers_hold_far_into_a_file(from_file):
    with pytest.raises(rc.DataError, match="line 100001: 'é'"):
        from_file("word,12\n" * 100_000 + "é\n")


@pytest.mark.parametrize("contents", ["", "\n\n", "a,0\n"])
def test_a_file_with_nothing_to_draw_is_refused(from_file, contents):
    with pytest.raises(rc.DataError, match=r"counts\.csv.*zero"):
        from_file(contents)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(rc.DataError, match=r"absent\.csv"):
        fixed(vocab=tmp_path / "absent.csv")


def options_of(case):
    names = {"distortion", "num_reserved_ids", "num_shards", "shard"} & set(case)
    return {name.removesuffix("_ids"): case[name] for name in names}


def test_it_equals_tensorflow_except_for_zero_counts_and_misplaced_words(shared):
    differing = []
    for number, case in enumerate(recorded(shared)["fixed_unigram"]):
        chances = reported_chances(fixed(counts=case["unigrams"], **options_of(case))).tolist()

        if chances != pytest.approx(case["probabilities"], rel=1e-6):
            differing.append(number)
            right = case.get("probabilities_if_global_id_mod_num_shards_not_from_tf")
            assert chances == pytest.approx(right or [0, 1 / 3] * 3, rel=1e-6)
    assert differing == [7, 13, 14, 15, 18, 19]


def test_files_are_read_as_tensorflow_reads_them(shared, from_file):
    for case in recorded(shared)["fixed_unigram_vocab_file"]:
        sampler = from_file(case["file_text"], **options_of(case))

        np.testing.assert_allclose(reported_chances(sampler), case["probabilities"], rtol=1e-6)
