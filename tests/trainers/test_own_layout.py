"""A layout from another package, under the Trainer. As a script, this is one rank of a run."""

import itertools
import json
import os
import signal
import sys
from pathlib import Path

import transformers

from registry_core.transformers import Trainer
from support import ROOT, install, run
from trainers.ranks import on_two_ranks
from trainers.tiny import arguments, tiny, train_of

KILLED_AT, SAVED_AT = 5, 4


class Recording(Trainer):
    def get_batch_samples(self, epoch_iterator, num_batches, device):
        batches = list(itertools.islice(epoch_iterator, num_batches))
        with Path(self.args.output_dir, f"rows-{self.args.world_size}").open("a") as file:
            file.writelines(f"{[self.state.global_step, b['index'].tolist()]}\n" for b in batches)
        return super().get_batch_samples(iter(batches), num_batches, device)


class Kill(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == KILLED_AT:
            os.kill(os.getpid(), signal.SIGKILL)


def train(folders, out):
    resumes = "RANK" in os.environ
    args = arguments(out, num_train_epochs=2, save_strategy="steps", save_steps=SAVED_AT)
    batches = train_of(folders, "gpt2").batches(layout="curriculum", batch_size=3, stages=3)
    trainer = Recording(tiny("gpt2"), args, train_dataset=batches, callbacks=[Kill] * (not resumes))
    trainer.train(resumes)


def test_it_trains_is_killed_and_resumes_on_another_number_of_ranks(folders, tmp_path, monkeypatch):
    source = (ROOT / "examples/curriculum.py").read_text()
    install(tmp_path / "site", "lab-layouts", source, {"layouts": ["curriculum"]})
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [tmp_path / "site", ROOT / "tests"])))

    assert run(sys.executable, __file__, folders, tmp_path).returncode == -signal.SIGKILL
    on_two_ranks(__file__, folders, tmp_path)

    before, after = (
        sorted(map(json.loads, (tmp_path / f"rows-{ranks}").read_text().splitlines()))
        for ranks in (1, 2)
    )
    rows = [row for _, batch in before[:SAVED_AT] + after for row in batch]
    lengths = train_of(folders, "gpt2").lengths()
    size = len(lengths)
    assert sorted(rows[:size]) == sorted(rows[size:]) == list(range(size))
    assert lengths[rows[:12]].max() <= lengths[rows[size - 11 : size]].min()


if __name__ == "__main__":
    train(*map(Path, sys.argv[1:]))
