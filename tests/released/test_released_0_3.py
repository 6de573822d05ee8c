"""What release 0.3.0 stored. The files in v0_3 are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

import registry_core as rc

HERE = Path(__file__).parent / "v0_3"
EXPECTED = json.loads((HERE / "expected.json").read_text(encoding="utf-8"))


def plain(row):
    return {key: cell.tolist() if hasattr(cell, "tolist") else cell for key, cell in row.items()}


def train(name):
    return rc.load(HERE / "datasets" / name)["train"]


@pytest.mark.parametrize("name", EXPECTED["datasets"])
def test_a_dataset_of_format_3_opens_with_its_tracks_and_origins(name):
    data, split = rc.load(HERE / "datasets" / name), train(name)

    data.verify()

    assert EXPECTED["datasets"][name] == {
        "digest": split.digest,
        "classes": {label: list(names) for label, names in data.classes.items()},
        "chat_template": data.chat_template,
        "rows": list(map(plain, split)),
        "origins": [list(split.provenance(number)) for number in range(len(split))],
    }


@pytest.mark.parametrize("saved", EXPECTED["states"], ids=lambda saved: str(saved["data"]))
def test_a_saved_state_resumes_to_the_same_batches(saved):
    names = saved["data"]
    source = train(names) if isinstance(names, str) else rc.mix({n: train(n) for n in names})

    batches = source.batches(**saved["arguments"], state=saved["state"])

    assert [plain(next(batches)) for _ in saved["batches"]] == saved["batches"]


def test_a_run_goes_on_from_its_checkpoint_in_its_folder(tmp_path):
    here = shutil.copytree(HERE, tmp_path / "project")
    resolved = here / "run/resolved.toml"
    resolved.write_text(resolved.read_text().replace("{here}", here.as_posix()))

    assert rc.Experiment.from_file(resolved).run()["rows"] == EXPECTED["run"]
