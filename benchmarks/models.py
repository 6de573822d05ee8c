"""Time the test of a model, and a step of our trainer against the stock one's.

python benchmarks/models.py [--against PYTHON]

PYTHON has another version of registry-core, whose steps are timed too.
"""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time

import torch
import transformers
from harness import report

import registry_core as rc
from registry_core.transformers import Trainer, model_inputs

LENGTH, ROWS, STEPS = 256, 4, 40


class Timer(transformers.TrainerCallback):
    def __init__(self):
        self.times = []

    def on_step_end(self, *_, **__):
        self.times.append(time.process_time())


def step_seconds(trainer, size, rows, **options):
    """The least CPU time from the end of one step to the end of the next, for a small Llama."""
    widths = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=size, num_hidden_layers=2, **widths)
    settings = {"max_steps": STEPS, "per_device_train_batch_size": ROWS, "use_cpu": True}
    settings |= {"save_strategy": "no", "report_to": [], "disable_tqdm": True}
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        args, timer = transformers.TrainingArguments(out, **settings), Timer()
        model = transformers.LlamaForCausalLM(config)
        trainer(model, args, train_dataset=rows, callbacks=[timer], **options).train()
    return torch.tensor(timer.times, dtype=torch.float64).diff().min().item()


def our_steps(train):
    layouts = {
        "windows": train.windows(LENGTH, ROWS),
        "packed": train.packed(LENGTH, ROWS, too_long="truncate"),
    }
    return {name: step_seconds(Trainer, train.vocab_size, rows) for name, rows in layouts.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--json", action="store_true", help="Print only our steps' times.")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as out:
        train = rc.prepare("pydoc", "byte", out=out, splits=["train"], workers=1)["train"]
        ours = our_steps(train)
        if arguments.json:
            return print(json.dumps(ours))
        cut = torch.as_tensor(next(train.windows(LENGTH, ROWS * STEPS))["text"])
        batch = next(train.packed(LENGTH, ROWS, too_long="truncate", shift=True))

    def compare(name, seconds, other):
        report(name, f"{seconds * 1e3:.1f} ms against {other * 1e3:.1f}: {other / seconds:.2f}x")

    rows = [{"input_ids": row, "labels": row} for row in cut]
    stock = step_seconds(transformers.Trainer, train.vocab_size, rows)
    compare("a step on windows, against the stock Trainer", ours["windows"], stock)
    if arguments.against:
        output = subprocess.check_output([arguments.against, __file__, "--json"])
        for name, seconds in json.loads(output).items():
            compare(f"a step on {name}, against the other version", ours[name], seconds)

    gpt2 = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    for name in ("the first packed batch of GPT-2 small, with its test", "a later one"):
        start = time.process_time()
        model_inputs(batch, gpt2)
        report(name, f"{(time.process_time() - start) * 1e3:,.1f} ms")


if __name__ == "__main__":
    sys.exit(main())
