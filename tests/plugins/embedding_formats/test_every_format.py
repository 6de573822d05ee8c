"""What holds for all six formats."""

import gzip
import hashlib
import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc

WORDLESS = ["paddle", "paddle_text", "npy"]
TEXT = ["word2vec_text", "glove"]
FORMATS = [*WORDLESS, *TEXT, "word2vec_binary"]


def format_in(folder, name, **options):
    if name in WORDLESS:
        options["words"] = folder / "words"
    return rc.embedding_format(name, **options)


def random_bits(rows, dim, dtype):
    """A table of any values but NaN, the hardest first."""
    info = np.finfo(dtype)
    data = np.random.default_rng(0).bytes(rows * dim * info.bits // 8)
    values = np.frombuffer(data, dtype).copy()
    values[np.isnan(values)] = 1
    values[:7] = -0.0, info.smallest_subnormal, info.max, info.min, np.inf, -np.inf, 7.038531e-26
    return rc.Embeddings(values.reshape(rows, dim), [f"é{row}" for row in range(rows)])


def assert_same(found, expected):
    assert found.words == expected.words
    assert found.vectors.shape == expected.vectors.shape
    assert found.vectors.tobytes() == expected.vectors.tobytes()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("shape", [(9, 1), (1, 7), (7000, 40), (2, 70_000)])
def test_every_bit_of_a_float32_table_reads_back(tmp_path, name, shape):
    table, format = random_bits(*shape, "float32"), format_in(tmp_path, name, dim=shape[1])

    format.write(table, str(tmp_path / "t"))
    found = pickle.loads(pickle.dumps(format)).read(str(tmp_path / "t"))

    assert_same(found, table)
    assert found.vectors.flags.writeable


@pytest.mark.parametrize("name", [*WORDLESS, *TEXT])
def test_every_bit_of_a_float64_table_reads_back(tmp_path, name):
    table = random_bits(300, 3, "float64")
    format = format_in(tmp_path, name, dim=3, **({"dtype": "float64"} if name in TEXT else {}))

    format.write(table, tmp_path / "t")

    assert_same(format.read(tmp_path / "t"), table)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "glove"])
def test_a_table_without_rows_reads_back(tmp_path, name):
    table, format = rc.Embeddings(np.empty((0, 3), "f4"), []), format_in(tmp_path, name, dim=3)

    format.write(table, tmp_path / "t")

    assert_same(format.read(tmp_path / "t"), table)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("suffix", rc.COMPRESSED_SUFFIXES)
def test_compressed_files_read_back_and_cut_ones_are_refused(tmp_path, name, suffix):
    table, format = random_bits(20, 3, "float32"), format_in(tmp_path, name, dim=3)
    path = tmp_path / f"t{suffix}"

    format.write(table, path)

    assert_same(format.read(path), table)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(rc.DataError, match="cut short"):
        format.read(path)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "glove"])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_body_that_disagrees_with_its_header_is_refused(tmp_path, name, suffix):
    format = rc.embedding_format(name, dim=2)
    format.write(rc.Embeddings(np.ones((3, 2), "f4"), list("abc")), tmp_path / "whole")
    whole, path = (tmp_path / "whole").read_bytes(), tmp_path / f"damaged{suffix}"

    # The last line end is optional, and so is Paddle's text header: a piece of it is a row.
    sizes = range(len("0,4,6") if name == "paddle_text" else 0, len(whole) - 1)
    for data in [*(whole[:size] for size in sizes), whole + whole[-4:]]:
        path.write_bytes(gzip.compress(data) if suffix else data)
        with pytest.raises(rc.DataError, match="damaged" + suffix):
            format.read(path)


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=60)
@given(
    words=st.lists(st.text("a1. \t\r\n\xa0\x85\u2028\ufeff", max_size=4), min_size=1, max_size=2)
)
def test_a_word_is_either_refused_or_read_back_intact(tmp_path, name, words):
    table = rc.Embeddings(np.ones((len(words), 2), "f4"), words)
    format = format_in(tmp_path, name, dim=2)

    try:
        format.write(table, tmp_path / "t")
    except rc.DataError as error:
        assert any(f"row {row}, {word!r}" in str(error) for row, word in enumerate(words, 1))
    else:
        assert_same(format.read(tmp_path / "t"), table)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("word", ["", "a\nb", "\ud800"])
def test_a_refused_word_leaves_the_old_files_and_no_others(tmp_path, name, word):
    format = format_in(tmp_path, name)
    format.write(rc.Embeddings([[1.0]], ["old"]), tmp_path / "t")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    late = rc.Embeddings(np.ones((3, 30_000)), ["a", "b", word])

    with pytest.raises(rc.DataError, match="word of row 3"):
        format.write(late, tmp_path / "t")

    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", FORMATS)
def test_words_are_kept_in_the_named_encoding_or_refused(tmp_path, name):
    table = rc.Embeddings(np.ones((2, 1), "f4"), ["a", "œuf"])
    format = format_in(tmp_path, name, dim=1, encoding="cp1252")

    format.write(table, tmp_path / "t")

    assert_same(format.read(tmp_path / "t"), table)
    with pytest.raises(rc.DataError, match=r"(line|byte) \d+: .* not valid UTF-8"):
        format_in(tmp_path, name, dim=1).read(tmp_path / "t")
    with pytest.raises(rc.DataError, match=r"'猫'.* CP1252"):
        format.write(rc.Embeddings([[1.0]], ["猫"]), tmp_path / "t")


@pytest.mark.parametrize("name", [*WORDLESS, *TEXT])
def test_utf_16_reads_back(tmp_path, name):
    table = random_bits(9, 2, "float32")
    format = format_in(tmp_path, name, dim=2, encoding="utf-16")

    format.write(table, tmp_path / "t")

    assert_same(format.read(tmp_path / "t"), table)


@pytest.mark.parametrize("name", FORMATS)
def test_duplicate_words_keep_their_rows_with_one_warning(tmp_path, name, caplog):
    table = rc.Embeddings(np.float32([[1], [2], [3], [4]]), ["a", "twin", "twin", "twin"])
    format = format_in(tmp_path, name, dim=1)
    format.write(table, tmp_path / "t")

    assert_same(format.read(tmp_path / "t"), table)
    (warning,) = caplog.messages
    assert "'twin' (repeats: 2)" in warning


@pytest.mark.parametrize(("last", "warnings"), [("w7", 1), ("new", 0)])
def test_a_duplicate_is_noticed_however_far_away(tmp_path, caplog, last, warnings):
    words = [*(f"w{row}" for row in range(300_000)), last]
    (tmp_path / "t").write_text("".join(f"{word} 1\n" for word in words))

    rc.embedding_format("glove").read(tmp_path / "t")

    assert ["'w7' (repeats: 1)" in message for message in caplog.messages] == [True] * warnings


@pytest.mark.parametrize("name", FORMATS)
def test_a_dim_that_does_not_fit_is_refused(tmp_path, name):
    table = rc.Embeddings(np.ones((1, 3), "f4"), ["a"])
    rc.embedding_format(name).write(table, tmp_path / "t")

    with pytest.raises(rc.DataError, match="dim"):
        rc.embedding_format(name, dim=2).read(tmp_path / "t")
    with pytest.raises(rc.DataError, match=r"3 numbers.* dim .* 2"):
        rc.embedding_format(name, dim=2).write(table, tmp_path / "t")


@pytest.mark.parametrize("name", FORMATS)
def test_a_missing_file_or_folder_is_named(tmp_path, name):
    format = rc.embedding_format(name, dim=1)

    with pytest.raises(rc.DataError, match=r"Cannot read .*absent"):
        format.read(tmp_path / "absent")
    with pytest.raises(rc.DataError, match=r"Cannot write .*absent"):
        format.write(rc.Embeddings([[1.0]], ["a"]), tmp_path / "absent" / "t")


@pytest.mark.parametrize("options", [{"dim": 0}, {"decimals": -1}, {"encoding": "base64"}])
def test_bad_options_are_refused(options):
    with pytest.raises(rc.ConfigError, match=next(iter(options))):
        rc.embedding_format("glove", **options)


def test_real_files_give_the_reference_matrices_and_words(shared):
    records = json.loads((shared / "expected/embeddings.json").read_text())["files"]
    sound = {name: record for name, record in records.items() if "error" not in record}
    assert {record["format"] for record in sound.values()} >= {"paddle", "word2vec_binary", *TEXT}

    for name, record in sound.items():
        options = {"encoding": record["encoding"] or "utf-8"}
        options |= {"dim": record["dim"]} if record["format"] == "paddle" else {}
        format = rc.embedding_format(record["format"], **options)
        table = format.read(shared / "data/embeddings" / name)
        words = table.words and hashlib.sha256("\n".join(table.words).encode()).hexdigest()
        assert table.vectors.shape == (record["rows"], record["dim"]), name
        assert hashlib.sha256(table.vectors).hexdigest() == record["matrix_sha256"], name
        assert words == record["words_sha256"], name


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("pretrained.vec", "word2vec_text", "3 rows.* after 1"),
        ("pang_lee_polarity_fasttext.vec", "word2vec_text", "line 150: .* UTF-8"),
        ("word2vec_pre_kv_c", "word2vec_binary", "the file is text"),
    ],
)
def test_real_faulty_files_are_refused(shared, name, format, message):
    with pytest.raises(rc.DataError, match=message):
        rc.embedding_format(format).read(shared / "data/embeddings/vectors" / name)
