"""Time each encoder beside its peers: CPU time on one core, from cold.

    pip install ".[bench]"
    pip install --no-deps --target tokenizers-1 "tokenizers>=1"
    python benchmarks/encoders.py NEWS --tokenizers-1 tokenizers-1 [--only GROUP...] [--large]

NEWS is the folder of LM1B's held-out files (42 MB), which do not repeat. `--large` adds that text
ten times over, so it does. "Code" is 30 MB of installed Python source, a file a row of JSON Lines.

Ours is the whole `prepare` command. A peer is a script of encoder_peers.py. The groups t5,
gigatoken, bpe and offsets take a minute together, and the others several.
"""

import argparse
import functools
import importlib.util
import itertools
import json
import os
import shutil
import statistics
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from harness import ENVIRONMENT, best_seconds, cpu_seconds, report, run
from huggingface_hub import hf_hub_download

import registry_core as rc

MODELS = {
    "GPT-2": "openai-community/gpt2",
    "BERT": "google-bert/bert-base-uncased",
    "XLM-R": "FacebookAI/xlm-roberta-base",
}
CODE_BYTES, REPEATS_IN_LARGE = 30_000_000, 10
# A row is timed again, up to so many times, until this much time has passed.
LEAST_TURNS, MOST_TURNS, SECONDS_A_ROW = 3, 5, 5


class Bench:
    def __init__(self, arguments, scratch):
        self.arguments, self.scratch = arguments, scratch
        self.versions = {"0.23": None}
        if arguments.tokenizers_1:
            self.versions["1.0"] = arguments.tokenizers_1.absolute()
        self.news = ["news.txt", "large.txt"] if arguments.large else ["news.txt"]

    def file(self, name):
        path = self.scratch / name
        if not path.exists():
            path.write_bytes(self._contents(name))
        return path

    def _contents(self, name):
        news = b"".join(file.read_bytes() for file in sorted(self.arguments.news.iterdir()))
        if name.endswith(".jsonl"):
            texts = news.decode().split("\n")[:-1] if name == "news.jsonl" else source_files()
            return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
        return news * (REPEATS_IN_LARGE if name == "large.txt" else 1)

    def cpu_time(self, version, *command):
        out, paths = self.scratch / "out", [self.versions[version], os.environ.get("PYTHONPATH")]
        shutil.rmtree(out, ignore_errors=True)
        for file in self.scratch.iterdir():
            file.touch()  # So that its hash is not remembered.
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
        return cpu_seconds(lambda: run(sys.executable, *command, out, env=env))

    def ours(self, version, model, name):
        encoder = ["t5"]
        if model != "T5":
            encoder = ["huggingface", "--set", f"encoder.tokenizer={model_file(model)}"]
        options = ["--path", self.file(name), "--encoder", *encoder, "--workers", 1, "--out"]
        return self.cpu_time(version, "-m", "registry_core", "prepare", "text", *options)

    def theirs(self, peer, version, model, name):
        script = Path(__file__).with_name("encoder_peers.py")
        return self.cpu_time(version, script, peer, model_file(model), self.file(name))

    def compare(self, peer, version, model, name, ours_on=None):
        ours, theirs, until = [], [], time.monotonic() + SECONDS_A_ROW
        # In turns, to meet the same load.
        while len(ours) < MOST_TURNS and time.monotonic() < until:
            ours.append(self.ours(ours_on or version, model, name))
            theirs.append(self.theirs(peer, version, model, name))
        while len(ours) < LEAST_TURNS:  # A slow peer's one run is long enough to even out noise.
            ours.append(self.ours(ours_on or version, model, name))
        own, other = statistics.median(ours), statistics.median(theirs)
        label = f"{peer} {version}" if peer in ("tokenizers", "datasets", "datatrove") else peer
        result = f"{own:.2f} s against {other:.2f} s: {other / own:.2f}x"
        report(f"prepare {name}, {model}, against {label}", result)


@functools.cache
def model_file(model):
    if model == "T5":
        return hf_hub_download("google-t5/t5-small", "spiece.model")
    return hf_hub_download(MODELS[model], "tokenizer.json")


def source_files():
    """Distinct files of the standard library, and then of installed packages."""
    texts, size = {}, 0
    folders = (
        Path(sysconfig.get_path("stdlib")),
        Path(importlib.util.find_spec("numpy").origin).parents[1],
    )
    for file in itertools.chain.from_iterable(sorted(folder.rglob("*.py")) for folder in folders):
        text = file.read_bytes().decode(errors="replace").replace("\0", "")
        if text.strip() and text not in texts:
            texts[text], size = None, size + len(text)
        if size >= CODE_BYTES:
            break
    return list(texts)


def t5(bench):
    for name in bench.news:
        bench.compare("sentencepiece", "0.23", "T5", name)


def gigatoken(bench):
    for version in bench.versions:
        print(f"With tokenizers {version} on our side:")
        for name in ("news.txt", "news.jsonl"):
            bench.compare("gigatoken", "0.23", "GPT-2", name, ours_on=version)


def bpe(bench):
    """Learning 8,000 tokens from the same 8 MB in memory."""
    import tokenizers

    lines = bench.file("news.txt").read_text(encoding="utf-8").split("\n")[:60_000]
    special = ["<|pad|>", "<|endoftext|>"]
    own, other = best_seconds(
        lambda: rc.encoder("bpe", size=8000).fit([{"text": lines}]),
        lambda: tokenizers.ByteLevelBPETokenizer().train_from_iterator(
            lines, 8000, 0, False, special
        ),
        rounds=2,
    )
    report(
        "learn bpe, against tokenizers", f"{own:.2f} s against {other:.2f} s: {other / own:.2f}x"
    )


def offsets(bench):
    """The ids and spans of 4 MB, with a new encoder."""
    import tokenizers

    lines = bench.file("news.txt").read_text(encoding="utf-8").split("\n")[:30_000]
    for model in ("GPT-2", "BERT"):
        encoder = rc.encoder("huggingface", tokenizer=model_file(model))
        library = tokenizers.Tokenizer.from_file(model_file(model))
        own = cpu_seconds(functools.partial(encoder.encode_offsets, lines))
        other = cpu_seconds(lambda t=library: [(r.ids, r.offsets) for r in t.encode_batch(lines)])
        result = f"{own:.2f} s against {other:.2f} s: {other / own:.2f}x"
        report(f"offsets, {model}, against tokenizers", result)


def huggingface(bench):
    for version, model, name in itertools.product(bench.versions, MODELS, bench.news):
        bench.compare("tokenizers", version, model, name)


def pipelines(bench):
    for name in ("code.jsonl", *bench.news[1:]):
        bench.compare("datatrove", "0.23", "GPT-2", name)  # It does not run on 1.0.
        for version in bench.versions:
            bench.compare("datasets", version, "GPT-2", name)


def main():
    every = (t5, gigatoken, bpe, offsets, huggingface, pipelines)
    groups = {group.__name__: group for group in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("news", type=Path)
    parser.add_argument("--tokenizers-1", type=Path, help="a folder that holds tokenizers 1.0")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    arguments = parser.parse_args()
    os.environ.update(ENVIRONMENT)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    rc.encoder("t5").encode("")  # Downloads the model.
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
        for name in arguments.only:
            groups[name](bench)


if __name__ == "__main__":
    main()
