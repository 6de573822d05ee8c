"""Datasets that are damaged, newer, older or a stranger's."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import registry_core as rc
from support import snapshot, texts_of
from toys import Rows, Spelling


@pytest.fixture
def out(corpus, tmp_path):
    return rc.prepare(corpus.problem(), "subword", out=tmp_path / "out", workers=1).path


def edit_manifest(out, change):
    manifest = json.loads((out / "manifest.json").read_text())
    change(manifest)
    (out / "manifest.json").write_text(json.dumps(manifest))


def first_ids(manifest):
    return manifest["splits"]["train"]["shards"][0]["columns"]["text"]["ids"]


def flip(path):
    data = bytearray(path.read_bytes())
    data[-3] ^= 1
    path.write_bytes(data)


def cut(path):
    path.write_bytes(path.read_bytes()[:-1])


@pytest.mark.parametrize("damage", [cut, Path.unlink])
def test_a_cut_or_missing_shard_is_refused_by_name(corpus, out, damage):
    damage(next(out.rglob("train-00002.text.ids.npy")))

    with pytest.raises(rc.DataError, match=r"train-00002\.text\.ids\.npy"):
        rc.load(out)
    with pytest.raises(rc.DataError, match=r"(?s)train-00002\.text\.ids\.npy.*--force"):
        rc.prepare(corpus.problem(), "subword", out=out)


@pytest.mark.parametrize("damage", [flip, cut, Path.unlink])
def test_verify_finds_damage_and_force_rebuilds_that_shard_alone(corpus, out, cli, damage):
    sound = snapshot(out)
    assert cli("verify", out).exit_code == 0
    damage(next(out.rglob("train-00002.text.offsets.npy")))
    corpus.reads()

    verified = cli("verify", out)
    rc.prepare(corpus.problem(), "subword", out=out, force=True)

    assert verified.exit_code == 1 and "train-00002.text.offsets.npy" in verified.stderr
    assert [part for part, _ in corpus.reads()] == ["train-0002"]
    assert snapshot(out) == sound


@pytest.mark.parametrize("name", ["*.subwords", "manifest.json"])
def test_force_mends_the_vocabulary_and_the_manifest_too(corpus, out, name):
    sound, file = snapshot(out), next(out.rglob(name))
    flip(file)
    with pytest.raises(rc.DataError, match=file.name):
        rc.load(out).encoder  # noqa: B018

    rc.prepare(corpus.problem(), "subword", out=out, force=True, workers=1)

    assert snapshot(out) == sound


def test_a_newer_format_is_refused_by_name_and_never_replaced(corpus, out):
    edit_manifest(out, lambda manifest: manifest.update(format_version=4, novelty=1))

    with pytest.raises(rc.DataError, match="version 4"):
        rc.load(out)
    with pytest.raises(rc.DataError, match="version 4"):
        rc.prepare(corpus.problem(), out=out, force=True)


@pytest.mark.parametrize("path", ["../secret", "{tmp}/secret", "{id}/../../secret", "a/secret"])
def test_a_manifest_cannot_point_outside_its_folder(corpus, out, tmp_path, path):
    (tmp_path / "secret").write_text("private")
    path = path.format(tmp=tmp_path, id=rc.load(out).fingerprint)
    edit_manifest(out, lambda manifest: first_ids(manifest).update(path=path, size=7))

    with pytest.raises(rc.DataError, match="outside the dataset"):
        rc.load(out)
    rc.prepare(corpus.problem(), out=out, force=True, workers=1)
    assert (tmp_path / "secret").read_text() == "private"


def test_a_link_cannot_point_outside_either(out, tmp_path):
    shard = next(out.rglob("*.npy"))
    shard.symlink_to(shard.rename(tmp_path / "elsewhere.npy"))

    with pytest.raises(rc.DataError, match="link that points outside"):
        rc.load(out)


def test_a_manifest_names_only_registered_code(out):
    edit_manifest(out, lambda manifest: manifest["recipe"]["encoder"].update(name="os:system"))

    with pytest.raises(rc.NotFoundError, match="no encoder 'os:system'"):
        rc.load(out).encoder  # noqa: B018


def test_an_encoders_stored_settings_cannot_point_outside(corpus, tmp_path):
    (tmp_path / "table.txt").write_text("lwo")
    data = rc.prepare(Rows(text=("owl",)), Spelling(table=tmp_path / "table.txt"))
    settings = json.dumps({"table": {"path": str(tmp_path / "table.txt")}}).encode()
    next(data.path.rglob("settings.json")).write_bytes(settings)
    facts = {"size": len(settings), "sha256": hashlib.sha256(settings).hexdigest()}
    edit_manifest(data.path, lambda manifest: manifest["vocabulary"]["files"][-1].update(facts))

    with pytest.raises(rc.DataError, match="points outside"):
        rc.load(data.path).encoder  # noqa: B018


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest.pop("fields"),
        lambda manifest: manifest.update(splits=[]),
        lambda manifest: manifest["vocabulary"].update(dtype="object"),
        lambda manifest: manifest["splits"]["train"].update(examples=10**12),
        lambda manifest: first_ids(manifest).update(size="many"),
    ],
)
def test_a_malformed_manifest_is_an_error_that_names_it(out, change):
    edit_manifest(out, change)

    with pytest.raises(rc.DataError, match=r"manifest\.json is not a valid manifest"):
        rc.load(out)


def test_a_dataset_of_format_1_still_opens():
    data = rc.load(Path(__file__).parents[1] / "released/format_1")

    data.verify()
    assert texts_of(data, "train") == [
        "The owl keeps the lantern .",
        "Moss crosses the quiet stone , naïve as ever .",
        "",
        "The river keeps the moss .",
    ]
    assert data["train"][3]["text"].tolist() == [19, 8, 17, 12, 16, 5, 26, 14, 11, 1]
    assert data["train"].totals().words == 26
    assert sorted(next(data["train"].batches(batch_size=4))["index"]) == [0, 1, 2, 3]


def test_offsets_past_four_gibibytes_are_read(tmp_path):
    out = rc.prepare(Rows(text=("a", "owl")), out=tmp_path).path
    ids, offsets = (next(out.rglob(f"*.{name}.npy")) for name in ("ids", "offsets"))
    tokens = 2**32 + 6  # The first example grows by a hole in the file, which takes no space.
    grown = np.lib.format.open_memmap(ids, "w+", "<u2", (tokens,))
    grown[-4:] = [*(byte + 2 for byte in b"owl"), 1]
    grown.flush()
    np.save(offsets, np.array([0, tokens - 4, tokens]))

    def grow(manifest):
        split = manifest["splits"]["train"]
        column = split["shards"][0]["columns"]["text"]
        column["ids"]["size"] = ids.stat().st_size
        column["counts"]["tokens"] = split["counts"]["text"]["tokens"] = tokens

    edit_manifest(out, grow)

    data = rc.load(out)
    batch = next(data["train"].batches(max_tokens=10, too_long="skip"))
    assert data.encoder.decode_batch([data["train"][1]["text"], *batch["text"]]) == ["owl", "owl"]
