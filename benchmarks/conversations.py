"""Preparing conversations, beside TRL's preparation with assistant masks.

    python benchmarks/conversations.py [CONVERSATIONS]

The messages are runs of the lines of inputs.py, in one to five exchanges. Figures are CPU time.
Both sides have loaded the tokenizer beforehand.
"""

import itertools
import json
import os
import random
import sys
import tempfile
from pathlib import Path

from harness import ENVIRONMENT, best_seconds, cpu_seconds, registry_core, report
from inputs import text

import registry_core as rc

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_conversations(path, count, exchanges=range(1, 6)):
    rng, lines = random.Random(0), itertools.cycle(text()[1])

    def message(role, most):
        return {"role": role, "content": " ".join(itertools.islice(lines, rng.randint(1, most)))}

    with path.open("w", encoding="utf-8") as file:
        for _ in range(count):
            turns = [("user", 2), ("assistant", 6)] * rng.choice(exchanges)
            print(json.dumps({"messages": list(itertools.starmap(message, turns))}), file=file)
    return path


def preparation(path, rounds=2):
    """A function that prepares the file, each time with an encoder that has met no word yet."""
    encoders = [rc.encoder("huggingface", tokenizer=SMOL) for _ in range(rounds)]

    def run():
        out = tempfile.mkdtemp(dir=path.parent)
        return rc.prepare(rc.problem("chat", train=path), encoders.pop(), out=out, workers=1)

    return run


def trl_preparation(path):
    """A function that reads the file and makes an SFTTrainer, which tokenizes it."""
    import datasets
    import transformers
    import trl

    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, num_hidden_layers=1))

    def run():
        out = tempfile.mkdtemp(dir=path.parent)
        rows = datasets.Dataset.from_json(str(path), cache_dir=out)
        args = trl.SFTConfig(out, assistant_only_loss=True, max_length=None, use_cpu=True)
        trainer = trl.SFTTrainer(model, args, train_dataset=rows, processing_class=tokenizer)
        return trainer.train_dataset

    return run


def main(count=4000):
    os.environ |= ENVIRONMENT
    count = int(count)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        path = write_conversations(folder / "talks.jsonl", count)
        peer, prepare, kept = trl_preparation(path), preparation(path), []
        theirs = cpu_seconds(lambda: kept.append(peer()))
        (ours,) = best_seconds(lambda: kept.append(prepare()["train"]), rounds=2)
        assert all(kept[0][n]["input_ids"] == kept[1][n]["text"].tolist() for n in range(99))
        result = f"{count / ours:,.0f} against {count / theirs:,.0f} a second: {theirs / ours:.1f}x"
        report("prepare of conversations, against TRL", result, "5x")

        short, long = (write_conversations(folder / f"{n}.jsonl", 200, [n // 2]) for n in (20, 200))
        few, many = best_seconds(preparation(short), preparation(long), rounds=2)
        report("200 turns against 20", f"{many / few:.1f} times as long", "at most 15")

        peaks = []
        for size in (count, 10 * count):
            file = write_conversations(folder / f"{size}.jsonl", size)
            options = ["--encoder", "huggingface", "--set", f"encoder.tokenizer={SMOL}"]
            where = ["--path", file, "--out", folder / str(size), "--workers", 1]
            peaks.append(registry_core("prepare", "chat", *where, *options).peak_mb)
        result = "{:.0f} MB and {:.0f} MB".format(*peaks)
        report(f"memory for {count:,} and {10 * count:,} conversations", result, "level")


if __name__ == "__main__":
    main(*sys.argv[1:])
