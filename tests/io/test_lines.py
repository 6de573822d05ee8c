import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc
from registry_core.io import lines as module

PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
LINES = ["Moos wächst.", "", "  苔  ", "last"]
CLEAN = "".join(f"{line}\n" for line in LINES)


@pytest.fixture
def save(tmp_path):
    def write(data, name="moss.txt"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return write


def read(path, **options):
    return [line for block in rc.read_lines(path, **options) for line in block]


@pytest.mark.parametrize(
    "text", [CLEAN, CLEAN[:-1], "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n")], ids=ascii
)
def test_a_mark_crlf_or_a_missing_last_end_changes_nothing(save, text):
    assert read(str(save(text))) == LINES


@pytest.mark.parametrize("inside", "\r\f\v\x1c\x85\u2028\u2029\ufeff", ids=ascii)
def test_only_lf_ends_a_line(save, inside):
    assert read(save(f"a{inside}b\nc\n")) == [f"a{inside}b", "c"]


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf"])
def test_an_empty_file_has_no_lines(save, data):
    assert read(save(data)) == []


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_are_read_whatever_the_case_of_their_extension(save, suffix):
    path = save(PACKERS[suffix](CLEAN.encode()) * 2, "moss" + suffix.upper())

    assert read(path) == LINES * 2
    assert rc.line_ranges(path, 4) == [(0, None)]


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_that_is_cut_short_or_plain_is_refused(save, suffix):
    for data in (PACKERS[suffix](CLEAN.encode())[:-9], CLEAN):
        with pytest.raises(rc.DataError, match=r"moss.*cut short or damaged"):
            read(save(data, "moss" + suffix))


@given(
    lines=st.lists(
        st.text("aé苔\r \ufeff", max_size=9).map(lambda line: f"x{line}x"[1:]), min_size=2
    ),
    end=st.sampled_from(["\n", "\r\n"]),
    ended=st.booleans(),
    size=st.integers(1, 40),
    block=st.integers(1, 20),
)
def test_ranges_give_every_line_once_and_know_its_number(
    save, monkeypatch, lines, end, ended, size, block
):
    monkeypatch.setattr(module, "_BLOCK_BYTES", block)
    path, found = save("\ufeff" + end.join(lines) + end * ended), []

    for start, stop in rc.line_ranges(str(path), size):
        if some := read(path, start=start, stop=stop):
            assert rc.line_number(str(path), start) == len(found) + 1
        found += some

    assert found == lines


@pytest.mark.parametrize(
    "encoding", ["utf-16", "utf-16-be", "utf-32", "gb18030", "utf-8-sig", "utf-7"]
)
@pytest.mark.parametrize("block", [1, 3, 1000])
def test_other_encodings_are_read_when_named(save, monkeypatch, encoding, block):
    monkeypatch.setattr(module, "_BLOCK_BYTES", block)

    assert read(save(f"{CLEAN}é".encode(encoding)), encoding=encoding) == [*LINES, "é"]


@pytest.mark.parametrize("block", [1, 2, 7, 1000])
@pytest.mark.parametrize("start", [0, 5])
@pytest.mark.parametrize("bad", [b"caf\xe9\nmore\n", b"cut \xe8\x8b"])
def test_a_bad_byte_is_refused_with_its_line_and_the_option(save, monkeypatch, block, start, bad):
    monkeypatch.setattr(module, "_BLOCK_BYTES", block)

    with pytest.raises(rc.DataError, match=r"moss.txt, line 5: .*not valid UTF-8.*`encoding`"):
        read(save(CLEAN.encode() + bad), start=start)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("text", ["moss grows\n", "мох растёт\nмедленно\n"])
def test_wide_encodings_are_never_read_as_utf8(save, encoding, text):
    with pytest.raises(rc.DataError, match=r"line 1: .*`encoding`"):
        read(save(text.encode(encoding)))


@pytest.mark.parametrize("encoding", ["klingon", "hex", "", "undefined"])
def test_a_name_that_is_no_text_encoding_is_refused(save, encoding):
    with pytest.raises(rc.ConfigError, match="names no text encoding"):
        read(save(CLEAN), encoding=encoding)


def test_packed_data_under_a_plain_name_is_refused_even_as_latin1(save):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("moss.txt", CLEAN)

    for data in (gzip.compress(CLEAN.encode()), archive.getvalue()):
        with pytest.raises(rc.DataError, match=r"line 1: .*NUL.*packed"):
            read(save(data), encoding="latin-1")


def test_a_file_with_cr_line_ends_only_is_refused_however_long(save, monkeypatch):
    monkeypatch.setattr(module, "MAX_LINE_BYTES", 2**10)

    for count in (2, 2**18):
        with pytest.raises(rc.DataError, match=r"line 1: .*CR line ends"):
            read(save("moss\r" * count))


def test_a_line_over_the_limit_is_refused_before_it_is_all_in_memory(save):
    path = save(gzip.compress(b"short\n") + gzip.compress(b"x" * 2**20) * 512, "long.gz")

    tracemalloc.start()
    try:
        with pytest.raises(rc.DataError, match=r"long.gz, line 2: .*limit of 64 MiB"):
            read(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 80 * 2**20


def test_a_line_at_the_limit_is_read(save, monkeypatch):
    monkeypatch.setattr(module, "MAX_LINE_BYTES", 2**20)

    assert list(map(len, read(save("a\n" + "x" * 2**20 + "\nb\n")))) == [1, 2**20, 1]


def test_a_missing_file_is_named(tmp_path):
    for call in (read, lambda path: rc.line_ranges(path, 10)):
        with pytest.raises(rc.DataError, match=r"Cannot read .*gone\.txt"):
            call(tmp_path / "gone.txt")


def test_a_nul_marks_a_binary_file_only_in_its_first_line(save):
    with pytest.raises(rc.DataError, match=r"moss.txt, line 1: .*NUL.*`encoding`"):
        read(save("a\0b\n"))
    assert read(save("one\na\0b\n"))[-1] == "a\0b"


@pytest.mark.parametrize(("encoding", "bad"), [("cp1252", b"\x81"), ("utf-16-be", b"\xdc\0")])
def test_a_bad_byte_of_another_encoding_has_its_line(save, encoding, bad):
    with pytest.raises(rc.DataError, match=f"line 3: .*{encoding.upper()}"):
        read(save("a\nb\n".encode(encoding) + bad + "\nc".encode(encoding)), encoding=encoding)


def test_lines_can_be_read_undecoded(save):
    [lines] = rc.read_lines(save(b"\xef\xbb\xbfcaf\xe9,3\r\nb,2\n"), encoding=None)

    assert (lines.buffer, lines.offsets.tolist()) == (b"caf\xe9,3b,2", [0, 6, 9])
