import shutil
import struct
import subprocess
import sysconfig
from pathlib import Path

import pytest
from click.testing import CliRunner

from registry_core.cli.paraconvert import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def paraconvert(arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    "data",
    [
        struct.pack("<iIq6f", 0, 4, 6, 0, 4, 6, -0.0, 1e-45, 7.038531e-26),
        struct.pack("<iIq3d", -2, 8, 3, 0.1, 5e-324, float("-inf")),
        struct.pack("<iIq", 1, 8, 0),
    ],
    ids=["float32", "float64", "empty"],
)
def test_to_text_and_back_restores_the_bytes(data):
    Path("in").write_bytes(data)

    assert paraconvert("--b2t -i in -o text -d 3").exit_code == 0
    assert paraconvert("--t2b -i text -o out").exit_code == 0

    assert Path("out").read_bytes() == data


def test_the_installed_script_reads_text_without_a_header():
    script = shutil.which("paraconvert", path=sysconfig.get_path("scripts"))
    Path("text").write_text("1.5,2\n3,4\n")

    subprocess.run([script, "--t2b", "-i", "text", "-o", "out", "-d", "2"], check=True)

    assert Path("out").read_bytes() == struct.pack("<iIq4f", 0, 4, 4, 1.5, 2, 3, 4)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("-i text -o out", "exactly one"),
        ("--b2t --t2b -i text -o out", "exactly one"),
        ("--b2t -i text -o out", "needs -d"),
        ("--t2b -i text -o out --decimals 7", "--b2t only"),
        ("--t2b -i text -o out -d 3", "line 1"),
        ("--t2b -i text -o text", "same file"),
        ("--b2t -i text -o out -d 2", "header"),
    ],
)
def test_a_mistake_goes_to_standard_error_and_writes_nothing(arguments, error):
    Path("text").write_text("1,2\n")

    result = paraconvert(arguments)

    assert result.exit_code != 0 and error in result.stderr and not result.stdout
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("text", "1,2\n")]


@pytest.mark.parametrize(
    ("name", "dim"), [("___fc_layer_10__.w0", 12), ("transtable", 5), ("wordvec", 5)]
)
def test_real_files_give_the_originals_text_at_seven_decimals_and_restore_by_default(
    shared, name, dim
):
    shutil.copyfile(shared / "data/embeddings/paddle" / name, "in")

    paraconvert(f"--b2t -i in -o seven -d {dim} --decimals 7")
    paraconvert(f"--b2t -i in -o text -d {dim}")
    paraconvert("--t2b -i text -o out")

    assert (
        Path("seven").read_bytes() == (shared / f"expected/paddle/{name}.d{dim}.txt").read_bytes()
    )
    assert Path("out").read_bytes() == Path("in").read_bytes()
