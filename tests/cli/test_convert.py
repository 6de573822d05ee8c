import itertools
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import registry_core as rc

WORDLESS = ["paddle", "paddle_text", "npy"]
FORMATS = [*WORDLESS, "word2vec_text", "glove", "word2vec_binary"]
VEC = "2 2\ncafé 0.100000001 -0\nb 1.40129846e-45 3\n".encode()

STRANGER = """
import json
import attrs
import registry_core as rc

@attrs.frozen
class Json(rc.EmbeddingFormat):
    indent: int | None = None

    def read(self, path):
        rows = json.loads(path.read_text())
        return rc.Embeddings(list(rows.values()), list(rows))

    def write(self, table, path):
        with path.open("w") as file:
            rows = dict(zip(table.words, table.vectors.tolist()))
            json.dump(rows, file, indent=self.indent, allow_nan=False)
        path.with_suffix(".about").write_text(path.name)

@rc.hookimpl
def register_embedding_formats():
    return {"json": Json}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.vec").write_bytes(VEC)


@pytest.fixture
def convert(cli):
    """Run the command, which must succeed, or else fail with `error` and change no file."""

    def run(arguments, error=None):
        def files():
            return {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}

        before = files() if error else None
        result = cli("convert", *arguments.split())
        assert result.exit_code == (1 if error else 0), result.output
        if error:
            assert error in result.stderr
            assert files() == before
        return result

    return run


@pytest.fixture
def stranger(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "json_vectors.py"
    path.write_text(STRANGER)
    rc.register(path)


def words_of(name, side, path):
    return f"--set {side}.words={path}" if name in WORDLESS else ""


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FORMATS, repeat=2)))
def test_any_two_formats_lose_nothing_between_them(convert, first, second):
    convert(f"in.vec a --to {first} {words_of(first, 'to', 'a.txt')}")
    convert(
        f"a b --from {first} --to {second} --set dim=2 "
        f"{words_of(first, 'from', 'a.txt')} {words_of(second, 'to', 'b.txt')}"
    )
    convert(f"b out.vec --from {second} --set dim=2 {words_of(second, 'from', 'b.txt')}")

    assert Path("out.vec").read_bytes() == VEC


def test_words_names_the_list_of_whichever_side_holds_none(convert):
    result = convert("in.vec a.npy --set words=list.txt")
    convert("a.npy out.vec --set words=list.txt")

    assert result.stdout == "Wrote a table of 2 x 2 to a.npy.\n"
    assert Path("out.vec").read_bytes() == VEC


def test_without_a_list_the_words_go_beside_the_output_with_a_notice(convert):
    assert "a.npy.words.txt" in convert("in.vec a.npy").stderr
    assert Path("a.npy.words.txt").read_bytes() == "café\nb\n".encode()


def test_encoding_describes_the_input_unless_it_has_the_prefix_to(convert):
    convert("in.vec old.vec --set to.encoding=cp1252")
    convert("old.vec out.vec --set encoding=cp1252")

    assert b"caf\xe9 " in Path("old.vec").read_bytes()
    assert Path("out.vec").read_bytes() == VEC


def test_decimals_rounds_the_output(convert):
    convert("in.vec out --to glove --set decimals=2")

    assert Path("out").read_bytes() == "café 0.10 -0.00\nb 0.00 3.00\n".encode()


def test_an_extension_counts_in_any_case_and_under_compression(convert):
    convert("in.vec A.VEC.gz")
    convert("A.VEC.gz out.vec")

    assert Path("out.vec").read_bytes() == VEC


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("in.vec out.bin", "--to"),
        ("old.txt out.vec", "Give --from"),
        ("absent.vec out.vec", "absent.vec"),
        ("in.vec out --to gloves", "'glove'"),
        ("in.vec out.vec --set dims=2", "'dim'"),
        ("in.vec out.npy --set decimals=2", "no setting 'decimals'"),
        ("in.vec out.vec --set words=old.txt", "no setting 'words'"),
        ("in.vec absent/out.vec", "no folder absent"),
        ("in.vec . --to glove", "regular file"),
        ("in.vec in.vec", "same file"),
        ("in.vec out.npy --set words=in.vec", "same file"),
        ("old.txt in.vec --from paddle_text --set words=in.vec", "same file"),
        ("old.txt out.vec --from paddle_text", "option `words`"),
    ],
)
def test_a_mistake_is_explained_and_changes_no_file(convert, arguments, error):
    Path("old.txt").write_text("1,2\n")

    convert(arguments, error)


@pytest.mark.parametrize(
    ("arguments", "mine"),
    [
        ("in.vec out.vec", "out.vec"),
        ("in.vec a.npy", "a.npy.words.txt"),
        ("in.vec a.npy --set words=list.txt", "list.txt"),
        ("in.vec a.npy --set to.words=list.txt", "list.txt"),
        ("in.vec a.json --to json", "a.json"),
    ],
)
def test_only_force_replaces_a_file_and_it_keeps_its_permissions(
    convert, stranger, arguments, mine
):
    Path(mine).write_text("precious")
    Path(mine).chmod(0o640)

    convert(arguments, f"{mine}. Give --force")
    convert(f"{arguments} --force")

    assert Path(mine).read_bytes() != b"precious"
    assert Path(mine).stat().st_mode & 0o777 == 0o640


KILLED = """
import os, sys, numpy as np, registry_core as rc
def blocks():
    yield rc.Embeddings(np.ones((1, 2)), ["a"])
    os._exit(1)
rc.embedding_format("npy").write_blocks(blocks(), "a.npy")
"""


def test_the_next_run_removes_what_a_killed_one_left(convert):
    subprocess.run([sys.executable, "-c", KILLED], check=False)
    assert list(Path().glob(".*"))

    convert("in.vec a.npy")

    assert sorted(map(str, Path().iterdir())) == ["a.npy", "a.npy.words.txt", "in.vec"]


def test_names_may_start_with_a_tilde(convert):
    convert("in.vec ~a.npy --set words=~notes.txt")
    convert("~a.npy ~out.vec --set words=~notes.txt")

    assert Path("~out.vec").read_bytes() == VEC


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_to_the_input_is_the_same_file(convert, link):
    link("in.vec", "link.vec")

    convert("in.vec link.vec", "same file")


def test_an_output_that_is_a_link_is_written_through(convert):
    Path("link.vec").symlink_to("real")

    convert("in.vec link.vec")

    assert Path("link.vec").is_symlink() and Path("real").read_bytes() == VEC


@pytest.mark.parametrize("name", [*FORMATS, "json"])
def test_a_fault_late_in_the_input_leaves_an_existing_output_untouched(convert, stranger, name):
    Path("cut").write_text(f"word{' 0.123456' * 100}\n" * 400 + "cut 1")
    Path("out").write_text("precious")

    convert(f"cut out --from glove --to {name} --force", "cut, line 401")


def test_a_format_with_only_read_and_write_converts_both_ways(convert, stranger):
    convert("in.vec a.json --to json --set indent=1")
    convert("a.json out.vec --from json --set decimals=1")

    assert Path("a.json").read_text().startswith('{\n "')
    assert Path("a.about").read_text() == "a.json"
    assert Path("out.vec").read_bytes() == "2 2\ncafé 0.1 -0.0\nb 0.0 3.0\n".encode()


def test_a_plugin_that_fails_half_way_is_named_and_leaves_no_partial_file(convert, stranger):
    Path("nan.vec").write_text("2 1\na 1\nb nan\n")
    Path("a.json").write_text("precious")

    convert("nan.vec a.json --to json --force", "'json' failed to write a.json")
    convert("a.json out.vec --from json", "'json' failed to read a.json")


def peak_memory(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", FORMATS)
def test_memory_does_not_grow_with_the_table(convert, name):
    peaks = []
    for rows in (3000, 9000):
        table = rc.Embeddings(np.ones((rows, 256), "f4"), list(map(str, range(rows))))
        rc.embedding_format(name).write(table, "a")
        arguments = f"a b --from {name} --to npy --set dim=256 --force"
        peaks.append(peak_memory(lambda: convert(arguments)))  # noqa: B023

    # The vectors grew by 6 MB.
    assert peaks[1] - peaks[0] < 2**20


@pytest.mark.parametrize("name", FORMATS)
def test_writers_let_go_of_each_block(name):
    def write(count):
        blocks = (rc.Embeddings(np.ones((1, 2**13)), [str(row)]) for row in range(count))
        rc.embedding_format(name).write_blocks(blocks, "out")

    write(1)
    # The vectors grow by 1.3 MB.
    assert peak_memory(lambda: write(60)) - peak_memory(lambda: write(40)) < 2**19
