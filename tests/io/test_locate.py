import gzip
import shutil

import pytest

import registry_core as rc


def located(path, download=None):
    file = rc.io.locate(path and rc.io.Source(path), "corpus/valid.txt", download)
    return [line for block in rc.read_lines(file) for line in block]


@pytest.mark.parametrize("place", ["corpus/valid.txt", "valid.txt", "a/b/valid.txt.gz"])
def test_a_corpus_file_is_found_in_a_folder_an_archive_or_by_itself(tmp_path, place):
    file = tmp_path / "d" / place
    file.parent.mkdir(parents=True)
    file.write_bytes(gzip.compress(b"moss") if file.suffix == ".gz" else b"moss")
    (tmp_path / "e").mkdir()
    archive = shutil.make_archive(tmp_path / "e/corpus", "zip", tmp_path / "d")
    download = rc.Download("http://127.0.0.1/corpus.zip")
    download.path.parent.mkdir(parents=True)
    shutil.copy(archive, download.path)

    for path in (file, tmp_path / "d", archive, tmp_path / "e", None):
        assert located(path, download) == ["moss"]


def test_of_two_files_of_one_name_that_in_the_published_folder_is_taken(tmp_path):
    for folder in ("corpus", "other"):
        (tmp_path / "deep" / folder).mkdir(parents=True)
        (tmp_path / "deep" / folder / "valid.txt").write_text(folder)

    assert located(tmp_path) == ["corpus"]


def test_a_corpus_file_that_is_missing_or_twice_there_is_named(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "valid.txt").touch()
    (tmp_path / "c").mkdir()

    for path, message in [("", "twice"), ("c", "does not hold valid.txt"), ("d", "does not exist")]:
        with pytest.raises(rc.DataError, match=message):
            located(tmp_path / path)
    with pytest.raises(rc.DownloadError, match="option `path`"):
        located(None, rc.Download("http://127.0.0.1/valid.txt"))
