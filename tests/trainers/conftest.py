import accelerate
import pytest

import registry_core as rc
from batching.invented import sentences
from toys import Letters, Rows
from trainers.tiny import Labelled


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    problems = {
        "gpt2": Rows(None, sentences(41, 0), 17),
        "other": Rows(None, sentences(30, 1, longest=12)),
        "t5": Rows(sentences(21, 1), sentences(21, 2)),
        "bert": Labelled(),
    }
    root = tmp_path_factory.mktemp("datasets")
    for name, problem in problems.items():
        rc.prepare(problem, Letters(bos=299), out=root / name, workers=1)
    return root


@pytest.fixture(autouse=True)
def fresh_accelerate():
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.state.GradientState._reset_state()


@pytest.fixture
def datasets_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
