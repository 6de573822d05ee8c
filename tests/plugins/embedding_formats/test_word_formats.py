"""The formats glove, word2vec_text and word2vec_binary."""

import gzip
import struct
import tracemalloc

import numpy as np
import pytest

import registry_core as rc

ODD_WORDS = [". . .", "a\xa0b", "1.5", "at name@domain.com", "a\tb", "a\x85\u2028b", "1 a", " "]


@pytest.fixture
def read(tmp_path):
    def read(name, data):
        (tmp_path / "t").write_bytes(data.encode() if isinstance(data, str) else data)
        return rc.embedding_format(name).read(tmp_path / "t")

    return read


@pytest.mark.parametrize(("name", "header"), [("glove", ""), ("word2vec_text", "3 2\n")])
@pytest.mark.parametrize("word", ODD_WORDS)
def test_a_word_with_a_space_or_nbsp_is_intact_even_in_the_first_row(
    read, tmp_path, name, header, word
):
    text = f"{header}{word} 1 2\nplain 3 4\n{word}! 5 6\n"

    table = read(name, text)
    rc.embedding_format(name).write(table, tmp_path / "again")

    assert table.words == [word, "plain", f"{word}!"]
    assert table.vectors.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert (tmp_path / "again").read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("name", "word"),
    [("word2vec_binary", ". . ."), ("word2vec_text", "route 66"), ("glove", "to inf")],
)
def test_a_writer_names_the_word_with_a_space_that_it_cannot_hold(tmp_path, name, word):
    table = rc.Embeddings(np.ones((2, 2), "f4"), ["a\xa0b", word])

    with pytest.raises(rc.DataError) as caught:
        rc.embedding_format(name).write(table, tmp_path / "t")

    assert f"row 2, {word!r}" in str(caught.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "header"), [("glove", ""), ("word2vec_text", "2 2 \r\n")])
def test_a_bom_crlf_trailing_spaces_and_empty_lines_change_nothing(read, name, header):
    table = read(name, f"\ufeff\r\n{header}a 1 2   \r\n \n\nb 3 4 ")

    assert (table.words, table.vectors.tolist()) == (["a", "b"], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("glove", "", "is empty"),
        ("glove", "a 1 2\n\nb 1\n", "line 3: .* 2 numbers.* found 1"),
        ("glove", "a 1 2\nb 1 2 3\n", "line 2: .* 2 numbers.* found 3"),
        ("glove", "a 1 2\n 1 2\n", "line 2: .* word before"),
        ("glove", "a\t1\t2\n", "line 1: .* Single spaces"),
        ("glove", "a  1  2\n", "line 1: .* Single spaces"),
        ("glove", "1 2\na 1 2\n", "line 2: .* word2vec_text"),
        ("word2vec_text", "a 1 2\n", "line 1: .* header .* glove"),
        ("word2vec_text", "1 0\na\n", "line 1: .* 1 rows of 0 numbers"),
        ("word2vec_text", "1 3\na 1 2\n", "line 2: .* 3 numbers.* header.* found 2"),
        ("word2vec_text", "1 1\na 1\nb 2\nc 3\n", "line 3: .* declares 1 rows, .* has 3"),
        ("word2vec_text", "3 1\na 1\n", "line 2: .* declares 3 rows, .* ends after 1"),
        ("word2vec_binary", "2 1\na \0\0\0\0\nb \0", "byte 10: .* declares 2 rows, .* after 1"),
        ("word2vec_binary", "1 1\na \0\0\0\0\nb \0\0\0\0", "byte 11: .* more follows"),
        ("word2vec_binary", "2 1\na 1.2345\nb 2.50\n", "byte 10: .* the file is text"),
    ],
)
def test_a_fault_is_named_with_its_place(read, name, text, message):
    with pytest.raises(rc.DataError, match=message):
        read(name, text)


ROWS = {
    "glove": "a 0.1250 -1.5000\nb 2.0000 ",
    "word2vec_text": "2 2\na 0.1250 -1.5000\nb 2.0000 ",
    "paddle_text": "0,4,4\n0.1250,-1.5000\n2.0000,",
}


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("last", ["-3", "-3.", "-3.7", "-3.750"])
@pytest.mark.parametrize(("file", "encoding"), [("t", "utf-8"), ("t.gz", "utf-8"), ("t", "utf-16")])
def test_a_file_cut_inside_its_last_number_is_refused(tmp_path, name, last, file, encoding):
    def read(text):
        data = text.encode(encoding)
        (tmp_path / file).write_bytes(gzip.compress(data) if file == "t.gz" else data)
        return rc.embedding_format(name, encoding=encoding).read(tmp_path / file)

    with pytest.raises(rc.DataError, match=f"cut short .* '{last}'"):
        read(ROWS[name] + last)
    for end in ("\n", "\r\n", " "):
        assert read(ROWS[name] + last + end).vectors[1, 1] == np.float32(last)


@pytest.mark.parametrize(
    "text",
    [
        "a 0.25 0.75\nb 1.25 0.50",
        "a 0.25 0.125\nb 1.25 0.5",
        "a 0.25 0.75\nb 1.25 inf",
        "a 1 2\nb 30 4",
        pytest.param("a 0.5 1.25\n" + "b 0.25 0.75\n" * 50_000 + "c 0.25 0.5", id="far apart"),
    ],
)
def test_a_whole_file_needs_no_last_line_end(read, text):
    assert read("glove", text).vectors[-1, -1] == float(text.split()[-1])


@pytest.mark.parametrize(
    ("name", "header", "number"),
    [
        ("word2vec_binary", b"2 1\n", bytes(4)),
        ("word2vec_text", b"2 1\n", b"0"),
        ("glove", b"", b"0"),
    ],
)
def test_a_word_cut_inside_a_character_is_kept_on_request(read, tmp_path, name, header, number):
    words = ["大阪".encode()[:-1], "süß".encode()]

    with pytest.raises(rc.DataError, match='errors="replace"'):
        read(name, header + b"".join(b"%b %b\n" % (word, number) for word in words))

    table = rc.embedding_format(name, errors="replace").read(tmp_path / "t")
    assert table.words == ["大\ufffd", "süß"]


def test_line_numbers_run_on_across_blocks(read):
    with pytest.raises(rc.DataError, match=r"line 100001: .* 'x'"):
        read("glove", "word 1.5\n\n" * 50_000 + "word x\n")


@pytest.mark.parametrize("name", ["word2vec_text", "word2vec_binary"])
@pytest.mark.parametrize("rows", [1, 2_000_000])
def test_a_header_that_claims_too_much_takes_no_memory(tmp_path, name, rows):
    (tmp_path / "t").write_bytes(b"%d 2\n" % 10**20 + b"a 1.0 2.00\n" * rows)
    format = rc.embedding_format(name)

    tracemalloc.start()
    with pytest.raises(rc.DataError, match=f"declares {10**20} rows"):
        format.read(tmp_path / "t")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 4 * 2**20


def test_an_endless_binary_word_is_refused(read):
    with pytest.raises(rc.DataError, match=r"byte 4: .* over the limit"):
        read("word2vec_binary", b"1 1\n" + bytes(100_000))


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_binary_rows_need_no_line_end_and_floats_may_look_like_separators(read, tmp_path, end):
    table = read("word2vec_binary", b"2 1\na \n \n " + end + b"b  \n \n" + end)
    rc.embedding_format("word2vec_binary").write(table, tmp_path / "again")

    assert table.words == ["a", "b"]
    assert table.vectors.ravel().tolist() == list(struct.unpack("<2f", b"\n \n  \n \n"))
    assert (tmp_path / "again").read_bytes() == b"2 1\na \n \n \nb  \n \n\n"


def test_float64_is_rounded_for_binary_with_a_notice_but_never_to_infinity(tmp_path, caplog):
    format = rc.embedding_format("word2vec_binary")

    format.write(rc.Embeddings([[0.1, np.inf]], ["a"]), tmp_path / "t")

    assert format.read(tmp_path / "t")["a"].tolist() == [np.float32(0.1), np.inf]
    assert "rounded" in caplog.text
    with pytest.raises(rc.DataError, match=r"1e\+39, in row 2"):
        format.write(rc.Embeddings([[1], [1e39]], ["a", "b"]), tmp_path / "t")


@pytest.mark.parametrize("name", ["glove", "word2vec_text", "word2vec_binary"])
def test_a_table_without_words_is_refused(tmp_path, name):
    with pytest.raises(rc.ConfigError, match="option `words`"):
        rc.embedding_format(name).write(rc.Embeddings([[1.0]]), tmp_path / "t")


def test_glove_cannot_hold_a_table_without_rows(tmp_path):
    with pytest.raises(rc.DataError, match="at least one row"):
        rc.embedding_format("glove").write(rc.Embeddings(np.empty((0, 2)), []), tmp_path / "t")


@pytest.mark.parametrize("name", ["glove", "word2vec_text", "word2vec_binary"])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_gensim_opens_what_we_write_and_we_open_what_it_writes(tmp_path, name, suffix):
    keyed_vectors = pytest.importorskip("gensim.models").KeyedVectors
    rng = np.random.default_rng(0)
    vectors = (rng.standard_normal((50, 20)) * 10.0 ** rng.integers(-6, 3, (50, 20))).astype("f4")
    words = ["猫", "a\xa0b", *map(str, range(48))]
    format, binary = rc.embedding_format(name), name == "word2vec_binary"
    ours, theirs = str(tmp_path / f"ours{suffix}"), str(tmp_path / f"theirs{suffix}")

    format.write(rc.Embeddings(vectors, words), ours)
    loaded = keyed_vectors.load_word2vec_format(ours, binary=binary, no_header=name == "glove")
    loaded.save_word2vec_format(theirs, binary=binary, write_header=name != "glove")
    table = format.read(theirs)

    assert loaded.index_to_key == table.words == words
    assert loaded.vectors.tobytes() == table.vectors.tobytes() == vectors.tobytes()
