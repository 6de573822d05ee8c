"""After each fault, the same command again gives the bytes of an undisturbed run."""

import fnmatch
import os
import random
import signal
import subprocess
import time

import attrs
import psutil
import pytest

import registry_core as rc
import toys
from registry_core.preparing import workspace
from support import command, limited, run, snapshot, texts_of, wait_until


@attrs.define
class Scene:
    corpus: toys.Corpus
    out: object
    started: list = attrs.field(factory=list)

    def command(self, *extra):
        options = ["--path", self.corpus.folder, "--out", self.out, "--workers", 2]
        return command("prepare", "toy", *options, *extra)

    def start(self, *extra):
        process = psutil.Popen(
            self.command(*extra),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def start_and_hold(self, *extra, part="train-0003"):
        """Start a run, and return once it is in the middle of `part` and has finished a shard."""
        before = len(self.shards())
        self.corpus.switch(f"hold-{part}").touch()
        process = self.start(*extra)
        wait_until(self.corpus.switch(f"holding-{part}").exists)
        wait_until(lambda: len(self.shards()) > before)
        return process

    def release(self):
        for switch in self.corpus.switch("").glob("hold-*"):
            switch.unlink()

    def shards(self):
        """The parts whose shards are finished."""
        # Unlike rglob, os.walk passes over a folder that the run removes meanwhile.
        names = (name for _, _, files in os.walk(self.out) for name in files)
        return {name.removesuffix(".done") for name in fnmatch.filter(names, "*-*.done")}

    def assert_no_dataset(self):
        with pytest.raises(rc.DataError, match="no finished dataset"):
            rc.load(self.out)

    def assert_recovers(self, *extra, **options):
        self.release()
        result = run(*self.command(*extra))
        assert result.returncode == 0, result.stderr
        reads = self.corpus.reads()
        undisturbed = rc.prepare(self.corpus.problem(**options), workers=1)
        assert snapshot(self.out) == snapshot(undisturbed.path)
        return reads


@pytest.fixture
def scene(corpus, tmp_path):
    scene = Scene(corpus, tmp_path / "out")
    yield scene
    scene.release()
    for process in scene.started:
        if process.poll() is None:
            process.kill()
        process.communicate()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(process):
    """SIGKILL the parent alone, and wait for its children to notice."""
    process.suspend()
    children = process.children(recursive=True)
    process.kill()
    wait_until(lambda: all(map(is_gone, children)))
    return children


@pytest.mark.parametrize("seed", range(4))
def test_a_run_killed_at_any_moment_keeps_its_finished_shards(tmp_path, scene, seed):
    rng = random.Random(seed)
    scene.corpus = toys.Corpus.write(tmp_path / "larger", parts=40)
    scene.corpus.switch("slow").touch()
    scene.corpus.switch("hold-train-0039").touch()
    for _ in range(2):
        enough = min(len(scene.shards()) + rng.randrange(12), 39)
        process = scene.start()
        wait_until(lambda: scene.out.exists() and len(scene.shards()) >= enough)  # noqa: B023
        time.sleep(rng.uniform(0, 0.3))
        kill(process)
        scene.assert_no_dataset()
    finished = {path.stem for path in scene.out.rglob("*-*.done") if path.stat().st_size}
    scene.corpus.switch("slow").unlink()
    scene.corpus.reads()

    redone = {part.replace("-", "-0") for part, _ in scene.assert_recovers()}

    assert not redone & finished
    assert len(redone | finished) == 41


def test_no_worker_outlives_a_killed_parent(scene):
    children = kill(scene.start_and_hold())

    readers = {pid for part, pid in scene.corpus.reads() if part.startswith("train")}
    assert readers and readers <= {child.pid for child in children}
    scene.assert_recovers()


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_a_run_that_would_never_end_with_no_traceback(scene, workers):
    process = scene.start_and_hold("--workers", workers)
    children = process.children(recursive=True)

    os.killpg(process.pid, signal.SIGINT)  # As a terminal does: to the whole group.

    errors = process.communicate(timeout=60)[1]
    assert (process.returncode, errors.split()[-1]) == (130, "Interrupted.")
    assert "Traceback" not in errors
    wait_until(lambda: all(map(is_gone, children)))
    scene.assert_no_dataset()
    scene.assert_recovers()


def test_a_worker_killed_in_a_part_is_an_error_not_a_hang(scene):
    scene.corpus.switch("die-train-0003").touch()

    result = run(*scene.command())

    assert result.returncode == 1
    assert "A worker was killed" in result.stderr and "Traceback" not in result.stderr
    scene.assert_no_dataset()
    scene.assert_recovers()


@pytest.mark.parametrize("limit", [0, 1000, 4000])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_disk_that_takes_no_more_is_an_error_that_names_the_folder(scene, limit, workers):
    # The kernel then refuses writes as a full disk does: at once, in a shard, or in the manifest.
    result = run(*limited("RLIMIT_FSIZE", limit), *scene.command("--workers", workers))

    assert result.returncode == 1
    assert "Cannot write to" in result.stderr and "Traceback" not in result.stderr
    scene.assert_no_dataset()
    scene.assert_recovers()


def test_a_folder_that_cannot_be_written_is_an_error_that_names_it(scene):
    scene.out.write_text("a file, which not even root can make folders in")

    result = run(*scene.command())

    assert result.returncode == 1
    assert f"Cannot write to {scene.out}" in result.stderr
    scene.out.unlink()
    scene.assert_recovers()


def test_four_runs_into_one_folder_take_turns_and_do_the_work_once(scene):
    scene.corpus.switch("slow").touch()
    processes = [scene.start() for _ in range(4)]

    assert [process.wait(120) for process in processes] == [0] * 4
    assert len(scene.assert_recovers()) == 6 + 1


def test_work_on_a_source_that_has_since_changed_is_discarded(scene):
    kill(scene.start_and_hold())
    (scene.corpus.folder / "train-0000.txt").write_text("changed\n")

    scene.assert_recovers()


@pytest.mark.parametrize("changed_back", [False, True])
def test_a_source_that_changes_during_a_run_is_an_error(scene, changed_back):
    file = scene.corpus.folder / "valid-0000.txt"
    original = file.read_bytes()
    process = scene.start_and_hold("--workers", 1)
    file.write_text("changed\n")
    scene.release()

    errors = process.communicate(timeout=60)[1]

    assert f"{file} changed while it was being read" in errors
    scene.assert_no_dataset()
    if changed_back:
        file.write_bytes(original)
    scene.assert_recovers()


def test_an_interrupted_force_leaves_the_old_dataset_whole(scene):
    old = rc.prepare(scene.corpus.problem(), out=scene.out, workers=1)
    first_row = old["train"][0]["text"].tolist()
    replace = ("--set", "problem.upper=true", "--force")

    kill(scene.start_and_hold(*replace))

    rc.load(scene.out).verify()
    assert texts_of(rc.load(scene.out), "train") == scene.corpus.lines("train")
    scene.assert_recovers(*replace, upper=True)
    # The reader from before has one shard open, and never gets the new data from the others.
    assert old["train"][0]["text"].tolist() == first_row
    with pytest.raises(rc.DataError, match="replaced or removed"):
        old["valid"][0]


def test_a_killed_update_leaves_the_old_dataset_and_a_rerun_finishes_it(scene):
    old = rc.prepare(scene.corpus.problem(), out=scene.out, workers=1)
    lines = scene.corpus.lines("train")
    (scene.corpus.folder / "train-0000.txt").write_text("changed\n")
    scene.corpus.reads()

    kill(scene.start_and_hold("--update", part="train-0005"))

    rc.load(scene.out).verify()
    assert texts_of(old, "train") == lines
    finished = scene.shards()
    scene.release()
    scene.corpus.reads()
    new = rc.prepare(scene.corpus.problem(), out=scene.out, workers=1, update=True)
    assert not finished & {part.replace("-", "-0") for part, _ in scene.corpus.reads()}
    assert new["train"].digest == rc.prepare(scene.corpus.problem(), workers=1)["train"].digest
    listed = {file.path for file in new.manifest.files()}
    assert set(snapshot(scene.out)) - listed == {"manifest.json", ".registry-core/lock"}


@pytest.mark.parametrize("step", ["atomic_write", "remove"])
def test_force_cut_off_around_the_swap_leaves_one_whole_dataset(scene, monkeypatch, step):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    rc.prepare(scene.corpus.problem(), out=scene.out, workers=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workspace, step, interrupt)
        rc.prepare(scene.corpus.problem(upper=True), out=scene.out, workers=1, force=True)

    rc.load(scene.out).verify()
    assert texts_of(rc.load(scene.out), "valid")[0].isupper() == (step == "remove")
    scene.assert_recovers("--set", "problem.upper=true", "--force", upper=True)


def test_a_plugin_that_raises_in_a_worker_is_named_with_its_part(scene):
    scene.corpus.switch("raise-train-0004").touch()

    result = run(*scene.command())

    assert "'toy'" in result.stderr and "train-0004" in result.stderr
    assert "ZeroDivisionError: a slip" in result.stderr and "Traceback" not in result.stderr
    scene.assert_no_dataset()
    scene.corpus.switch("raise-train-0004").unlink()
    scene.assert_recovers()


@pytest.mark.parametrize(
    ("problem", "encoder", "said"),
    [
        (toys.Rows(("a",), ("a", "b"), 1), toys.Letters(), "'given'.*part 1 .*unequal"),
        (toys.Rows(None, ("a", 7), 1), toys.Letters(), "'given'.*part 1 .*strings"),
        (toys.Rows(None, ("a", "中"), 1), toys.Letters(), "'letters' .* id 20014"),
        (toys.Rows(None, ("a", "\0"), 1), toys.Letters(-1), "'letters' .* id -1"),
    ],
)
def test_a_plugin_that_breaks_its_contract_is_named(scene, problem, encoder, said):
    with pytest.raises(rc.PluginError, match=said):
        rc.prepare(problem, encoder, out=scene.out, workers=2)
    scene.assert_no_dataset()


def test_a_run_killed_in_a_survey_goes_on_from_the_parts_that_it_had_surveyed(scene):
    options = ["--transform", '{name="near_dedup", ngram=1}', "--encoder", "byte"]
    scene.corpus.switch("hold-train-0005").touch()
    process = scene.start(*options)
    wait_until(scene.corpus.switch("holding-train-0005").exists)
    kill(process)
    scene.release()
    scene.corpus.reads()

    assert run(*scene.command(*options)).returncode == 0

    # Two workers may have been at two parts. The others are read only to be encoded.
    assert sum(part.startswith("train") for part, _ in scene.corpus.reads()) <= 6 + 2
    whole = rc.prepare(scene.corpus.problem().then({"name": "near_dedup", "ngram": 1}), workers=1)
    assert snapshot(scene.out) == snapshot(whole.path) and len(whole["train"]) < 200


def test_every_file_is_flushed_before_the_manifest_appears(corpus, tmp_path, monkeypatch):
    out, flushed, fsync = tmp_path / "out", set(), os.fsync

    def noting(descriptor):
        if not (out / "manifest.json").exists():
            flushed.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    data = rc.prepare(rc.problem("text", train=corpus.folder), "word", out=out, workers=1)

    paths = ["manifest.json", *(file.path for file in data.manifest.files())]
    assert {(out / path).stat().st_ino for path in paths} <= flushed
