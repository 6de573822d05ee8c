"""What release 0.2.0 stored. The files in v0_2 are never regenerated."""

import hashlib
import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import registry_core as rc

HERE = Path(__file__).parent / "v0_2"
EXPECTED = json.loads((HERE / "expected.json").read_text(encoding="utf-8"))


def plain(value):
    return value.tolist() if hasattr(value, "tolist") else value


def train(name):
    return rc.load(HERE / "datasets" / name)["train"]


@pytest.mark.parametrize("name", EXPECTED["datasets"])
def test_a_stored_dataset_opens_whole(name):
    expected, data = EXPECTED["datasets"][name], rc.load(HERE / "datasets" / name)

    data.verify()

    assert {split: data[split].digest for split in data} == expected["digests"]
    assert {label: list(names) for label, names in data.classes.items()} == expected["classes"]
    for split, rows in expected["rows"].items():
        for number, row in enumerate(rows):
            assert {column: plain(cell) for column, cell in data[split][number].items()} == row
            for field in data.fields:
                (text,) = data.encoders[field].decode_batch([row[field]])
                assert data.encoders[field].encode(text) == row[field][:-1]


@pytest.mark.parametrize("saved", EXPECTED["states"], ids=lambda s: f"{s['call']}-{s['data']}")
def test_a_saved_state_resumes_to_the_same_examples_on_one_and_two_ranks(saved):
    if saved["mix"] is None:
        source = train(saved["data"])
    else:
        source = rc.mix({name: train(name) for name in saved["data"]}, **saved["mix"])
    call = getattr(source, saved["call"])

    for ranks in saved["batches"].values():
        for rank, expected in enumerate(ranks):
            batches = call(
                **saved["arguments"], rank=rank, world_size=len(ranks), state=saved["state"]
            )
            for batch, pinned in zip(batches, expected, strict=True):
                for key, rows in pinned.items():
                    # How many unused places follow a packed row's examples is not pinned.
                    is_packed = key == "index" and saved["call"] == "packed"
                    found = batch[key].tolist()
                    assert used(found) == used(rows) if is_packed else found == rows


def used(index):
    return [[number for number in row if number >= 0] for row in index]


def test_a_saved_sampler_draws_the_same_ids():
    saved, sampler = EXPECTED["learned_unigram"], rc.sampler("learned_unigram", size=30)

    sampler.load_state_dict(saved["state"])

    assert sampler.probability(np.arange(30)).tolist() == saved["probability"]
    assert sampler.sample(20, rng=3).ids.tolist() == saved["ids"]


def folder_name(resolved):
    """The name that 0.2.0 gave a run. It depends on full paths, so it cannot be stored."""

    def spelt(value):
        if isinstance(value, dict):
            return repr(sorted((key, spelt(item)) for key, item in value.items()))
        return repr(list(map(spelt, value)) if isinstance(value, list) else value)

    settings = {
        f"{name}.{key}": spelt(value)
        for name, table in tomllib.loads(resolved).items()
        for key, value in (table.items() if isinstance(table, dict) else enumerate(table))
    }
    del settings["run.runs"], settings["resolved.fingerprint"]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_run_goes_on_from_its_checkpoint_in_its_folder(name, tmp_path):
    expected = EXPECTED["runs"][name]
    here = shutil.copytree(HERE, tmp_path / "project", ignore=shutil.ignore_patterns("datasets"))
    stored = here / "runs" / expected["folder"]
    resolved = (stored / "resolved.toml").read_text().replace("{here}", here.as_posix())
    folder = stored.rename(stored.with_name(folder_name(resolved)))
    (folder / "resolved.toml").write_text(resolved)

    run = rc.Experiment.from_file(folder / "resolved.toml")
    rows = run.run()["rows"]

    assert run.out == folder
    if name == "single":
        assert list(map(used, rows)) == list(map(used, expected["next"]))
    else:
        assert rows == expected["next"]
