"""The formats paddle, paddle_text and npy, and the word lists beside them."""

import contextlib
import itertools
import struct
import sys

import numpy as np
import pytest

import registry_core as rc
from support import run


@pytest.fixture
def read(tmp_path):
    def read(name, data, **options):
        (tmp_path / "t").write_bytes(data)
        return rc.embedding_format(name, **options).read(tmp_path / "t")

    return read


@pytest.mark.parametrize(
    ("text", "rows", "dtype", "version"),
    [
        (b"0,4,3\n1,2,3\n", [[1, 2, 3]], "f4", 0),
        (b"-7,8,2\n0.1\n2\n", [[0.1], [2]], "f8", -7),
        (b"0.0,4,3\n1,2,3\n", [[0, 4, 3], [1, 2, 3]], "f4", 0),
        (b"0,4,3e0\n", [[0, 4, 3]], "f4", 0),
        (b"0,5,3\n1,2,3\n", [[0, 5, 3], [1, 2, 3]], "f4", 0),
        (b"0,4,3\n0,4,3\n", [[0, 4, 3]], "f4", 0),
        (b"\xef\xbb\xbf0,4,4 \r\n\r\n1, 2\r\n 3 ,4", [[1, 2], [3, 4]], "f4", 0),
    ],
)
def test_line_1_is_a_header_just_when_it_is_three_integers_with_a_float_size(
    read, text, rows, dtype, version
):
    table = read("paddle_text", text)

    assert (table.vectors.tolist(), table.vectors.dtype) == (rows, dtype)
    assert table.words is None and table.metadata == {"paddle_version": version}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"0,4,6\n1,2,3\n", "line 1: .* 6 values.* 3"),
        (b"0,4,2\n1,2,3\n", "line 1: .* 2 values.* 3"),
        (b"0,4,%d\n" % 10**15 + b"1\n" * 10**6, "line 1: .* 2000021 bytes"),
        (b"4294967296,4,1\n1\n", "line 1: .* version"),
        (b"1,2\n\n1,2,3\n", "line 3: .* 2 numbers.* found 3"),
        (b"1,2,\n", "line 1: value 3 .* ''"),
        (b"1;2\n", "line 1: .* '1;2'.* commas"),
        (b"1 2,3\n", "line 1: value 1 .* '1 2'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_in_paddle_text_is_named_with_its_line(read, text, message):
    with pytest.raises(rc.DataError, match=message):
        read("paddle_text", text)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ((0, 2, 3), "byte 4: .* float size .* 2"),
        ((0, 4, -3), "byte 8: .* negative"),
        ((0, 4, 2**62), f"{2**62} values.* 28.* 3"),
        ((0, 4, 2), "2 values.* 24 bytes.* 28"),
        ((0, 4, 3), "3 values.* dim 2"),
    ],
)
def test_a_fault_in_a_paddle_header_is_named(read, header, message):
    with pytest.raises(rc.DataError, match=message):
        read("paddle", struct.pack("<iIq3f", *header, 1, 2, 3), dim=2)


def test_reading_paddle_needs_dim(read):
    with pytest.raises(rc.ConfigError, match="option `dim`"):
        read("paddle", struct.pack("<iIqf", 0, 4, 1, 1))


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_numpy_opens_what_we_write_and_we_open_what_it_writes(tmp_path, dtype, order):
    matrix = np.arange(1_200_000).reshape(-1, 300).astype(dtype, order=order)
    np.save(tmp_path / "theirs.npy", matrix)

    table = rc.embedding_format("npy").read(tmp_path / "theirs.npy")
    rc.embedding_format("npy").write(table, tmp_path / "ours.npy")

    loaded = np.load(tmp_path / "ours.npy")
    assert np.array_equal(loaded, matrix) and loaded.itemsize == matrix.itemsize
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ours.npy", "theirs.npy"]


@pytest.mark.parametrize(
    "array", [np.ones(3), np.ones((2, 2), int), np.ones((2, 2), "f2"), np.array([[{}]], object)]
)
def test_an_array_that_is_no_float_matrix_is_refused(tmp_path, array):
    np.save(tmp_path / "t.npy", array)

    with pytest.raises(rc.DataError, match=f"holds {array.dtype} .* 2-D"):
        rc.embedding_format("npy").read(tmp_path / "t.npy")


def test_a_word_list_is_read_as_people_save_it(read, tmp_path):
    (tmp_path / "words").write_text("\ufeffnew york \r\n\r\n66", encoding="utf-8", newline="")

    assert read("paddle_text", b"1\n2\n", words=tmp_path / "words").words == ["new york", "66"]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_word_list_of_another_length_is_refused_with_both_counts(read, tmp_path, count):
    (tmp_path / "words").write_text("a\n" * count)

    with pytest.raises(rc.DataError, match=f"{count} words.* 2 rows"):
        read("paddle_text", b"1\n2\n", words=tmp_path / "words")


@pytest.mark.parametrize("name", ["paddle", "paddle_text", "npy"])
def test_words_are_not_lost_when_no_list_is_named(tmp_path, name):
    rc.embedding_format(name).write(rc.Embeddings([[1.0], [2.0]], ["a", "b"]), tmp_path / "t")

    assert (tmp_path / "t.words.txt").read_bytes() == b"a\nb\n"


def test_a_word_list_needs_words_and_a_path_of_its_own(tmp_path):
    format = rc.embedding_format("npy", words=tmp_path / "words")

    with pytest.raises(rc.ConfigError, match="no words"):
        format.write(rc.Embeddings([[1.0]]), tmp_path / "t")
    with pytest.raises(rc.ConfigError, match="word list"):
        format.write(rc.Embeddings([[1.0]], ["a"]), tmp_path / "words")


KILLED = """
import itertools, os, sys, registry_core as rc
renames, replace = itertools.count(), os.replace
os.replace = lambda *names: os._exit(9) if next(renames) == int(sys.argv[2]) else replace(*names)
rc.embedding_format("npy").write(rc.Embeddings([[2.0]], ["new"]), sys.argv[1])
"""


def test_a_kill_at_any_rename_never_leaves_new_vectors_with_old_words(tmp_path):
    path, found = tmp_path / "t.npy", []
    format = rc.embedding_format("npy", words=tmp_path / "t.npy.words.txt")

    for renames in itertools.count():
        format.write(rc.Embeddings([[1.0]], ["old"]), path)
        status = run(sys.executable, "-c", KILLED, path, renames).returncode
        with contextlib.suppress(rc.DataError):
            table = format.read(path)
            found.append((table.words[0], table.vectors.item()))
        if status != 9:
            break

    assert set(found) == {("old", 1), ("new", 2)}
