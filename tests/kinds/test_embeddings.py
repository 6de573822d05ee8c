import pickle

import numpy as np
import pytest

import registry_core as rc


@pytest.fixture
def table():
    return rc.Embeddings(np.float32([[1, 2], [3, 4], [5, 6]]), ["cat", "the", "cat"])


@pytest.fixture
def encoder(tmp_path):
    (tmp_path / "vocab").write_text("<pad>\n<EOS>\n<UNK>\nthe\nCat\ncat\n")
    return rc.encoder("word", vocab=tmp_path / "vocab")


def test_a_look_up_finds_the_first_row_of_a_repeated_word(table):
    assert table["cat"].tolist() == [1, 2]
    assert "the" in table and "dog" not in table
    assert (len(table), table.dim) == (3, 2)
    with pytest.raises(rc.NotFoundError, match="'dog'"):
        table["dog"]


def test_aligned_rows_follow_the_ids_and_missing_ones_are_zero(table, encoder):
    matrix, found = table.aligned_to(encoder)

    assert found.tolist() == [False, False, False, True, False, True]
    assert matrix[encoder.encode("the cat")].tolist() == [[3, 4], [1, 2]]
    assert matrix.dtype == np.float32 and not matrix[~found].any()


def test_lower_case_is_tried_only_when_asked_and_after_the_word_itself(table, encoder):
    cased = rc.Embeddings([[1.0], [2.0]], ["cat", "Cat"])

    assert table.aligned_to(encoder, lower_case_backup=True).matrix[4].tolist() == [1, 2]
    assert cased.aligned_to(encoder, lower_case_backup=True).matrix[4].tolist() == [2]


def test_an_empty_table_aligns_to_zeros(encoder):
    matrix, found = rc.Embeddings(np.empty((0, 4)), []).aligned_to(encoder)

    assert matrix.shape == (6, 4) and not found.any()


def test_aligning_needs_words(encoder):
    with pytest.raises(rc.ConfigError, match="no words"):
        rc.Embeddings(np.ones((2, 2))).aligned_to(encoder)


@pytest.mark.parametrize(
    ("vectors", "words", "message"),
    [
        ([1.0, 2.0], None, "matrix"),
        ([[1.0], [1.0, 2.0]], None, "one length"),
        ([["1"]], None, "floats"),
        (np.ones((2, 0)), None, "matrix"),
        ([[1.0], [2.0]], ["a"], "1 words for 2 rows"),
        ([[1.0], [2.0]], "ab", "one string"),
        ([[1.0]], [b"a"], "not bytes"),
    ],
)
def test_what_is_not_a_table_is_refused(vectors, words, message):
    with pytest.raises(rc.DataError, match=message):
        rc.Embeddings(vectors, words)


@pytest.mark.parametrize(("given", "kept"), [("f2", "f4"), (">f4", "f4"), ("f8", "f8")])
def test_vectors_become_native_floats_without_loss(given, kept):
    vectors = rc.Embeddings(np.array([[0.5, -3]], given)).vectors

    assert vectors.dtype == np.dtype(kept) and vectors.tolist() == [[0.5, -3]]


def test_blocks_join_in_order_unless_their_layouts_differ(table):
    joined = rc.Embeddings.concatenate([table, rc.Embeddings(np.float32([[7, 8]]), ["dog"])])

    assert joined.words == ["cat", "the", "cat", "dog"] and joined["dog"].tolist() == [7, 8]
    with pytest.raises(rc.DataError, match=r"2 float64 .* follow"):
        rc.Embeddings.concatenate([table, rc.Embeddings([[7.0, 8.0]], ["dog"])])


def test_a_table_pickles_after_a_look_up(table):
    table["the"]

    assert pickle.loads(pickle.dumps(table))["the"].tolist() == [3, 4]
