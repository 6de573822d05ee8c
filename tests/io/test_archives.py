import io
import random
import sys
import tarfile
import zipfile

import pytest

import registry_core as rc
from support import run, snapshot

FILES = {"top/a.txt": random.Random(0).randbytes(30_000), "top/inner/b.txt": b"moss\n"}


def write_tar(path, files, mode="w:gz", kind=tarfile.REGTYPE):
    with tarfile.open(path, mode) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.type, info.linkname = len(data), kind, "../../elsewhere"
            archive.addfile(info, io.BytesIO(data))
    return path


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("write", [write_tar, write_zip])
def test_an_archive_is_unpacked_into_the_cache_once(tmp_path, cache, write):
    folder = rc.extract(write(tmp_path / "any name", FILES))
    inode = (folder / "top/a.txt").stat().st_ino

    again = rc.extract((tmp_path / "any name").rename(tmp_path / "moved"))

    assert snapshot(folder) == FILES
    assert again == folder and folder.is_relative_to(cache)
    assert (folder / "top/a.txt").stat().st_ino == inode
    assert [path.name for path in tmp_path.iterdir()] == ["moved"]


@pytest.mark.parametrize("write", [write_tar, write_zip])
@pytest.mark.parametrize(
    "name", ["../../../out.txt", "a/../../out.txt", "{}/out.txt", "..\\out.txt"]
)
def test_a_path_that_leads_outside_is_refused(tmp_path, cache, write, name):
    archive = write(tmp_path / "bad", {**FILES, name.format(tmp_path): b"x"})

    with pytest.raises(rc.DataError, match="leads outside"):
        rc.extract(archive)
    assert not [*cache.rglob("*.txt"), *tmp_path.rglob("*.txt")]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_and_devices_are_refused(tmp_path, kind):
    with pytest.raises(rc.DataError, match="link or a device"):
        rc.extract(write_tar(tmp_path / "bad.tgz", {"link": b""}, kind=kind))


@pytest.mark.parametrize(
    ("mode", "kept"), [("w:gz", 15_000), ("w:gz", -4), ("w:xz", 15_000), ("w", 512 + 30_208)]
)
def test_a_cut_archive_is_an_error_that_names_it(tmp_path, cache, mode, kept):
    archive = write_tar(tmp_path / "cut.tar", FILES, mode)
    archive.write_bytes(archive.read_bytes()[:kept])

    with pytest.raises(rc.DataError, match=r"cut\.tar is cut short"):
        rc.extract(archive)
    assert not list(cache.rglob("a.txt"))


def test_a_flipped_bit_in_an_archive_is_found(tmp_path):
    data = bytearray(write_tar(tmp_path / "a.tgz", FILES).read_bytes())
    data[20_000] ^= 1
    (tmp_path / "a.tgz").write_bytes(data)

    with pytest.raises(rc.DataError, match="damaged"):
        rc.extract(tmp_path / "a.tgz")


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        bomb.writestr("zeros", bytes(2**28 + 1))

    with pytest.raises(rc.DataError, match="limit of 268,435,456 bytes"):
        rc.extract(tmp_path / "bomb.zip")
    with pytest.raises(rc.DataError, match="limit of 20,000 bytes"):
        rc.extract(write_tar(tmp_path / "a.tgz", FILES), max_bytes=20_000)


def test_an_encrypted_zip_is_refused(tmp_path):
    data = bytearray(write_zip(tmp_path / "a.zip", {"a.txt": b"moss"}).read_bytes())
    data[data.index(b"PK\1\2") + 8] |= 1  # The flag in the directory's entry.
    (tmp_path / "a.zip").write_bytes(data)

    with pytest.raises(rc.DataError, match="encrypted"):
        rc.extract(tmp_path / "a.zip")


KILLED = """
import os, sys, registry_core as rc
os.replace = lambda *_: os._exit(9)
rc.extract(sys.argv[1])
"""


def test_what_a_killed_run_unpacked_is_neither_used_nor_kept(tmp_path, cache):
    archive = write_zip(tmp_path / "a.zip", FILES)
    assert run(sys.executable, "-c", KILLED, archive).returncode == 9
    next(cache.rglob("b.txt")).write_text("half")

    assert snapshot(rc.extract(archive)) == FILES
    assert len(list(cache.rglob("b.txt"))) == 1
