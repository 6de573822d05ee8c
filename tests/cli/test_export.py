"""The command `export`, and what every exporter promises about the folder that it writes to."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import registry_core as rc
from small_datasets import Given, contents, prepare_ids, sentences

WRITTEN = ".registry-core-written"
FEW_SHARDS = {"tfrecord": ["--set", "train_shards=3"]}
every_exporter = pytest.mark.parametrize("name", ["tfrecord", "parquet", "megatron", "text"])


def dataset(folder, seed=0, splits=("train", "valid")):
    rows = {split: {"text": sentences(20, seed)} for split in splits}
    return rc.prepare(Given(rows, rows_per_part=10), "byte", out=folder, workers=1)


@pytest.fixture
def out(tmp_path):
    """A folder that holds a file of the user's."""
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").write_text("mine")
    return tmp_path / "out"


@pytest.fixture
def export(cli, out):
    def run(data, name, *more, out=out):
        return cli(
            "export", data.path, "--to", name, "--out", out, *FEW_SHARDS.get(name, ()), *more
        )

    return run


def run_limited(limit, value, *arguments):
    """The command, in a process with this limit on its resources."""
    pytest.importorskip("resource")
    code = (
        f"import resource; resource.setrlimit(resource.{limit}, ({value}, {value}))\n"
        "from registry_core.cli.main import main; main()"
    )
    command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@every_exporter
def test_exporting_again_succeeds_and_changes_nothing(tmp_path, out, export, name):
    data = dataset(tmp_path / "ids")
    assert "Examples: train 20, valid 20" in export(data, name).stdout
    before = contents(out)

    assert export(data, name).exit_code == 0

    assert contents(out) == before
    assert [each for each in before if each.startswith(".")] == [WRITTEN]


@every_exporter
def test_files_with_other_contents_are_replaced_only_on_request(tmp_path, out, export, name):
    export(dataset(tmp_path / "first"), name)
    before, second = contents(out), dataset(tmp_path / "second", seed=1)

    assert "overwrite=true" in export(second, name).stderr
    assert contents(out) == before

    assert export(second, name, "--set", "exporter.overwrite=true").exit_code == 0
    export(second, name, out=tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh") | {"notes.txt": b"mine"}


@every_exporter
def test_a_split_left_by_another_export_is_not_mixed_in(tmp_path, out, export, name):
    export(dataset(tmp_path / "first"), name)
    before = contents(out)

    result = export(dataset(tmp_path / "second", 1, ["train"]), name, "--set", "overwrite=true")

    assert "another export" in result.stderr
    assert contents(out) == before


def test_shards_of_another_count_are_not_mixed_in_but_other_problems_may_stay(tmp_path, export):
    data = dataset(tmp_path / "ids")
    export(data, "tfrecord")

    result = export(data, "tfrecord", "--set", "train_shards=2")

    assert "'Given-train-00000-of-00003' and 2 more" in result.stderr
    assert export(data, "tfrecord", "--set", "train_shards=2", "--set", "name=b").exit_code == 0


@every_exporter
def test_a_damaged_dataset_is_not_exported(tmp_path, out, export, name):
    data = dataset(tmp_path / "ids")
    shard = max(data.path.rglob("valid*ids.npy"))
    shard.write_bytes(shard.read_bytes()[:-2] + b"\2\0")

    result = export(data, name)

    assert shard.name in result.stderr
    assert contents(out) == {"notes.txt": b"mine"}


@every_exporter
def test_a_full_disk_leaves_the_earlier_export_untouched(tmp_path, out, export, name):
    export(dataset(tmp_path / "first"), name)
    before, second = contents(out), dataset(tmp_path / "second", seed=1)
    options = ["--set", "overwrite=true", *FEW_SHARDS.get(name, ())]

    result = run_limited(
        "RLIMIT_FSIZE", 500, "export", second.path, "--to", name, "--out", out, *options
    )

    assert result.stderr.startswith(f"Error: Cannot export to {out}")
    assert contents(out) == before


def test_a_failure_while_files_are_moved_in_puts_the_old_ones_back(tmp_path, out):
    data, names = dataset(tmp_path / "ids"), ["notes.txt", "new.txt", "never written"]

    with (
        pytest.raises(rc.DataError),
        rc.exporter("megatron").staging(data, out, names, overwrite=True) as folder,
    ):
        for name in names[:2]:
            (folder / name).write_text("exported")

    assert contents(out) == {"notes.txt": b"mine"}


def test_a_second_export_does_not_disturb_one_that_is_running(tmp_path, out, export):
    data = dataset(tmp_path / "ids")

    with rc.exporter("megatron").staging(data, out, ["a"]) as folder:
        (folder / "a").write_text("first")
        assert "Another export" in export(data, "megatron").stderr

    assert contents(out) == {"notes.txt": b"mine", "a": b"first", WRITTEN: b"a\n"}


KILLED = """
import os, sys, registry_core as rc
with rc.exporter("megatron").staging(rc.load(sys.argv[1]), sys.argv[2], ["a"]) as folder:
    (folder / "a").write_text("half")
    os._exit(1)
"""


def test_a_killed_export_shows_no_file_and_the_next_one_clears_it_away(tmp_path, out, export):
    data = dataset(tmp_path / "ids")
    subprocess.run([sys.executable, "-c", KILLED, data.path, out], check=False)
    assert b"half" in contents(out).values()
    assert not (out / "a").exists()

    export(data, "megatron")

    assert [name for name in contents(out) if name.startswith(".")] == [WRITTEN]


def in_view(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("over_an_old_one", [False, True])
def test_a_kill_at_any_moment_leaves_a_whole_export_or_a_plainly_unfinished_one(
    tmp_path, out, monkeypatch, over_an_old_one
):
    exporter = rc.exporter("tfrecord", train_shards=3, overwrite=over_an_old_one)
    if over_an_old_one:
        exporter.export(dataset(tmp_path / "first"), out)
    old, data, copies = in_view(out), dataset(tmp_path / "second", seed=1), []

    def replace_and_copy(source, target, replace=Path.replace):
        replace(source, target)
        copies.append(shutil.copytree(out, tmp_path / f"killed-{len(copies)}"))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_copy)
        exporter.export(data, out)

    new = in_view(out)
    assert len(copies) >= 4
    for copy in copies:
        assert "UNFINISHED-tfrecord-export" in in_view(copy)
        # A reader that goes by the shards' names alone is not misled either.
        shards = {name: data for name, data in in_view(copy).items() if "-train-" in name}
        are_from = [shards.items() <= each.items() for each in (old, new)]
        assert any(are_from) or any(b"was stopped" in data for data in shards.values())
        assert len(shards) == 3 or not are_from[1] or not shards
        exporter.export(data, copy)
        assert contents(copy) == contents(out)


def test_ctrl_c_at_any_rename_leaves_the_old_export(tmp_path, out, monkeypatch):
    exporter = rc.exporter("tfrecord", train_shards=2, overwrite=True)
    exporter.export(dataset(tmp_path / "first"), out)
    before, data = contents(out), dataset(tmp_path / "second", seed=1)

    for stop in range(9):

        def replace(source, target, stop=stop, calls=itertools.count(), real=Path.replace):  # noqa: B008
            real(source, target)
            if next(calls) == stop:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", replace)
            exporter.export(data, out)
        assert contents(out) == before


def test_a_replaced_file_keeps_its_permissions(tmp_path, out, export):
    export(dataset(tmp_path / "first"), "parquet")
    (out / "train.parquet").chmod(0o440)

    export(dataset(tmp_path / "second", seed=1), "parquet", "--set", "overwrite=true")

    assert (out / "train.parquet").stat().st_mode & 0o777 == 0o440


def test_the_names_that_exports_wrote_are_listed(tmp_path, out, export):
    data = dataset(tmp_path / "ids", splits=["train"])

    for name in ("parquet", "megatron", "parquet"):
        export(data, name)

    names = ["train.parquet", "train_text_document.bin", "train_text_document.idx"]
    assert (out / WRITTEN).read_text().splitlines() == names


@pytest.mark.parametrize("name", ["a\x1b[2J", "a\nb", "a\u202eb", "../a", "x" * 2**20], ids=len)
def test_a_file_name_is_short_and_has_no_control_character(tmp_path, out, name):
    with pytest.raises(rc.ConfigError, match="exported file") as caught:
        rc.exporter("tfrecord", name=name).export(dataset(tmp_path / "ids"), out)

    assert str(caught.value).isprintable() and len(str(caught.value)) < 300
    assert contents(out) == {"notes.txt": b"mine"}


def test_more_shards_than_open_files_can_be_read_and_written(tmp_path, out):
    data = prepare_ids(tmp_path / "ids", {"train": {"text": [[2, 1]] * 80}}, rows_per_part=2)

    result = run_limited("RLIMIT_NOFILE", 40, "export", data.path, "--to", "tfrecord", "--out", out)

    assert result.returncode == 0, result.stderr
    assert sum(path.stat().st_size > 0 for path in out.glob("*-train-*")) == 80


def test_mistakes_in_the_command_are_explained(tmp_path, out, export):
    data = dataset(tmp_path / "ids")

    assert "'tfrecord'" in export(data, "tfrecords").stderr
    assert "train_shards" in export(data, "tfrecord", "--set", "shards=2").stderr
    assert "needs a folder" in export(data, "megatron", out=out / "notes.txt").stderr


def test_the_folder_may_start_with_a_tilde(tmp_path, export, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert export(dataset(tmp_path / "ids"), "parquet", out="~notes").exit_code == 0
    assert (tmp_path / "~notes/train.parquet").exists()


def test_a_dotted_key_sets_one_entry_of_a_table(cli, tmp_path, out):
    data = dataset(tmp_path / "ids")

    cli("export", data.path, "--to", "tfrecord", "--out", out, "--set", "features.text=owl_ids")

    assert b"owl_ids" in b"".join(file.read_bytes() for file in out.glob("*train*"))
