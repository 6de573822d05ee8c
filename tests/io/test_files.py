import os

import pytest

import registry_core as rc
from registry_core.io.outputs import DATASET_MARK

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


@pytest.fixture
def make(tmp_path):
    def touch(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    return touch


@pytest.fixture
def find(tmp_path):
    def names(*paths):
        found = rc.find_files([tmp_path / path for path in paths])
        return [file.relative_to(tmp_path).as_posix() for file in found]

    return names


def test_a_folder_gives_its_files_at_any_depth_in_name_order(make, find):
    make("d/b.txt", "d/a/z.txt", "d/a.txt", "d/C.txt")

    assert find("d") == ["d/C.txt", "d/a/z.txt", "d/a.txt", "d/b.txt"]


def test_a_list_keeps_its_order(make, find):
    make("a", "b", "d/c")

    assert find("b", "d", "a") == ["b", "d/c", "a"]


def test_a_string_is_one_path(make, tmp_path, monkeypatch):
    make("ab.txt")
    monkeypatch.chdir(tmp_path)

    assert [str(file) for file in rc.find_files("*.txt")] == ["ab.txt"]


@pytest.mark.parametrize("path", ["d", "d/*", "d/**", "d/**/*"])
def test_hidden_files_and_datasets_are_left_out_and_nothing_comes_twice(make, find, path):
    make("d/a", "d/e/b", "d/.DS_Store", "d/.git/HEAD", "d/e/Thumbs.db")
    make(f"d/ids/{DATASET_MARK}/lock", "d/ids/manifest.json")

    assert find(path) == ["d/a", "d/e/b"]


def test_a_dataset_written_among_its_text_is_left_out(make, find):
    make("d/a", f"d/{DATASET_MARK}/lock", "d/manifest.json", f"d/{'0f' * 16}/encoder/vocab.txt")

    assert find("d") == find("d/**") == ["d/a"]


def test_a_deep_pattern_may_match_folders(make, find):
    make("x/train/a", "y/z/train/b", "y/z/test/c")

    assert find("**/train") == ["x/train/a", "y/z/train/b"]


def test_names_that_exist_are_literal_whatever_they_hold(make, find):
    make("my texts [2]/a [1].txt", "my texts [2]/a 1.txt", "my texts 2/other.txt")

    assert find("my texts [2]/a [1].txt") == ["my texts [2]/a [1].txt"]
    assert find("my texts [2]/*.txt") == ["my texts [2]/a 1.txt", "my texts [2]/a [1].txt"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("gone.txt", r"gone\.txt does not exist"),
        ("*.json", r"\*\.json matches no file"),
        ("hidden", "hidden holds no files"),
        ("ids", "no files but a prepared dataset"),
        ("x" * 5000, "does not exist"),
    ],
    ids=lambda text: text[:12],
)
def test_a_path_that_gives_nothing_is_an_error(make, find, path, message):
    make("a.txt", "hidden/.keep", f"ids/{DATASET_MARK}/lock", "ids/manifest.json")

    with pytest.raises(rc.DataError, match=message):
        find("a.txt", path)


@posix_only
def test_links_are_followed(make, find, tmp_path):
    make("d/a", "e/b")
    (tmp_path / "d/more").symlink_to(tmp_path / "e")

    assert find("d") == find("d/**/*") == ["d/a", "d/more/b"]


@posix_only
@pytest.mark.parametrize("path", ["d", "d/**/*.txt"])
def test_a_link_that_loops_is_refused(make, find, tmp_path, path):
    make("d/e/a.txt")
    (tmp_path / "d/e/up").symlink_to(tmp_path / "d")

    with pytest.raises(rc.DataError, match="up is a link"):
        find(path)


@posix_only
def test_broken_links_and_pipes_are_refused(find, tmp_path):
    (tmp_path / "link").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe")

    with pytest.raises(rc.DataError, match="link is a link"):
        find("link")
    with pytest.raises(rc.DataError, match="pipe is not a regular file"):
        find("pipe")


def test_text_is_still_read_from_a_subfolder_that_also_holds_a_dataset(make, find):
    make("d/a", "d/news/b", f"d/news/{DATASET_MARK}/lock", "d/news/manifest.json")

    assert find("d") == find("d/**") == ["d/a", "d/news/b"]


CONFIG = '[problem]\nname = "text"\npath = "."\n[run]\ntarget = "train.py:main"\n'


@pytest.mark.parametrize("path", [".", "*", "**/*"])
def test_configs_and_what_the_product_wrote_are_left_out(make, find, tmp_path, monkeypatch, path):
    make("a.txt", "train.py", "__pycache__/train.pyc", "runs/1/log.txt", "cache/downloads/b.txt")
    make("out/train.source", "out/mine.txt")
    monkeypatch.setenv("REGISTRY_CORE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "exp.toml").write_text(CONFIG)
    (tmp_path / "base.toml").write_text("[batches]\nmax_tokens = 64\n")
    (tmp_path / "stored.toml").write_text("dataset = 'ids'\n[model]\nname = 'lstm'\n")
    (tmp_path / "other.toml").write_text("[project]\n[run]\n")
    (tmp_path / "runs/1/resolved.toml").write_text(CONFIG + "[resolved]\n")
    (tmp_path / "out/.registry-core-written").write_text("train.source\n")

    assert find(path) == ["a.txt", "other.toml", "out/mine.txt"]
    assert find("exp.toml", "runs/1") == ["exp.toml", "runs/1/log.txt"]


def test_a_tilde_is_a_home_folder_only_where_there_is_one(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))

    assert rc.io.expand_path("~/a/b") == tmp_path / "a/b"
    assert [str(rc.io.expand_path(name)) for name in ("~notes.txt", ".")] == ["~notes.txt", "."]


@pytest.mark.parametrize("suffix", [".gz", ".ZST"])
def test_a_file_beside_its_compressed_copy_is_not_read_twice(make, tmp_path, suffix):
    make("d/a.txt", f"d/a.txt{suffix}")

    with pytest.raises(rc.DataError, match="twice"):
        rc.io.find_sources(tmp_path / "d")
