"""A change of code costs a dataset only if it changes the examples."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import attrs
import pytest

import registry_core as rc
from support import snapshot, texts_of

SOURCE = """
import attrs, registry_core as rc

ROWS, SIZE = [(f"owl {n} é", "ab"[n % 2], f"u{n}") for n in range(30)], 7

@attrs.frozen
class Mine(rc.Problem):
    splits = ("train", "valid")
    values = {"kind": rc.Label, "url": str}
    def parts(self, split): return range(0, len(ROWS) if split == "train" else 1, SIZE)
    def read(self, part):
        rc.tally("parts")
        READ.append(part)
        yield dict(zip(("text", "kind", "url"), zip(*ROWS[part:][:SIZE if part else 7])))

READ = []
"""


@pytest.fixture
def edited(tmp_path):
    """The plugin's module, as a new process would import it after some replacements."""
    (folder := tmp_path / "plugins").mkdir()
    sys.path.insert(0, str(folder))

    def load(*replacements):
        source = SOURCE
        for old, new in replacements:
            assert old in source
            source = source.replace(old, new)
        (folder / "edited.py").write_text(source, encoding="utf-8")
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        sys.modules.pop("edited", None)
        importlib.invalidate_caches()
        return importlib.import_module("edited")

    yield load
    sys.modules.pop("edited", None)


def shards(data):
    return {name: content for name, content in snapshot(data.path).items() if ".npy" in name}


COMMENT = ("READ = []", "READ = []  # A comment.")
RECUT = [
    ("], 7\n", "], 4\n"),
    (
        'range(0, len(ROWS) if split == "train" else 1, SIZE)',
        "[0, *range(7, 30, SIZE)][: None if split == 'train' else 1]",
    ),
]


@pytest.mark.parametrize("in_cache", [False, True])
@pytest.mark.parametrize("edit", [[COMMENT], RECUT])
def test_equal_examples_keep_the_dataset_and_its_states(edited, tmp_path, edit, in_cache):
    options = {"out": None if in_cache else tmp_path / "out", "workers": 1}
    old = rc.prepare(edited().Mine(), "word", **options)
    batches = old["train"].batches(batch_size=4)
    next(batches)
    state, before = batches.state_dict(), shards(old)

    module = edited(*edit)
    new = rc.prepare(module.Mine(), "word", **options)

    assert (new.path, shards(new)) == (old.path, before) and new.fingerprint != old.fingerprint
    resumed = new["train"].batches(batch_size=4, state=state)
    assert [b["index"].tolist() for b in resumed] == [b["index"].tolist() for b in batches]
    new.verify()
    module.READ.clear()
    assert rc.prepare(module.Mine(), "word", **options).manifest == new.manifest
    assert module.READ == []


@pytest.mark.parametrize(
    "edit",
    [
        ("for n in range(30)", "for n in range(29)"),
        ("for n in range(30)", "for n in range(31)"),
        ("for n in range(30)", "for n in [*range(28), 29, 28]"),
        ('f"u{n}"', 'f"u{n % 29}"'),
        ('"ab"[n % 2]', '"ab"[n % 2 or n == 20]'),
        ('"ab"[n % 2]', '"ac"[n % 2]'),
    ],
)
def test_other_examples_are_refused_or_get_another_folder(edited, tmp_path, edit):
    options = {"encoder": "byte", "workers": 1}
    old, cached = (
        rc.prepare(edited().Mine(), out=out, **options) for out in (tmp_path / "o", None)
    )
    before = snapshot(old.path), snapshot(cached.path)
    problem = edited(edit).Mine()

    with pytest.raises(rc.ConfigError, match=r"code of the problem.*--force"):
        rc.prepare(problem, out=old.path, **options)
    fresh = rc.prepare(problem, **options)

    assert (snapshot(old.path), snapshot(cached.path)) == before and fresh.path != cached.path
    forced = rc.prepare(problem, out=old.path, force=True, **options)
    assert snapshot(forced.path) == snapshot(fresh.path)


def test_a_dataset_of_the_last_release_is_kept_and_learns_its_origins(tmp_path):
    stored = Path(__file__).parents[1] / "released/v0_2"
    text = shutil.copy(stored / "text/long.txt", tmp_path)
    out = rc.prepare(rc.problem("text", train=text), "word", out=tmp_path / "out", workers=1).path
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["recipe"].update(core_version="0.2.0", core_code="2")
    manifest["recipe"]["problem"].update(code="0" * 16, state="1" * 32, options={"path": []})
    del manifest["splits"]["train"]["parts"], manifest["file_names"]
    (out / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
    old = rc.load(out)

    new = rc.prepare(rc.problem("text", train=text), "word", out=out, workers=1)

    assert new["train"].digest == old["train"].digest
    assert (old["train"].provenance(2), new["train"].provenance(2)) == (
        ("part 0", 3),
        ("long.txt", 3),
    )


@attrs.frozen
class Undeclared(rc.Problem):
    """Reads a file that no option names."""

    splits = ("train",)

    def read(self, part):
        yield {"text": Path("words.txt").read_text().split()}


def test_force_encodes_again_where_nothing_is_damaged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def forced(words):
        Path("words.txt").write_text(words)
        return rc.prepare(Undeclared(), "byte", out="out", force=True, workers=1)

    first, again = forced("owl elm"), forced("owl elm")
    assert again.manifest == first.manifest
    unread = rc.load("out")
    second = forced("ash yew")

    assert texts_of(second, "train") == ["ash", "yew"]
    assert len(list(Path("out").glob("*/*.ids.npy"))) == 1
    with pytest.raises(rc.DataError, match="replaced"):
        unread["train"][0]


def test_force_replaces_a_damaged_dataset_that_it_cannot_repair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("words.txt").write_text("owl")
    rc.prepare(Undeclared(), "byte", out="out", workers=1)
    next(Path("out").glob("*/*.ids.npy")).unlink()
    Path("words.txt").write_text("moss")

    data = rc.prepare(Undeclared(), "byte", out="out", force=True, workers=1)

    assert texts_of(data, "train") == ["moss"]
