"""Time each encoder beside its peers: CPU time on one core, from cold.

    pip install ".[bench]"
    pip install --no-deps --target tokenizers-1 "tokenizers>=1"
    python benchmarks/encoders.py NEWS --tokenizers-1 tokenizers-1 [--cjk FILE] [--only GROUP...]

NEWS is the folder of LM1B's held-out files (42 MB), which do not repeat. "Large" is that text ten
times over, so it does. "Code" is 30 MB of installed Python source, one file a row of JSON Lines.
FILE is Chinese and Japanese text, such as Debian's manpages-zh and manpages-ja, unpacked.

Ours is the whole `prepare` command. A peer is a script of encoder_peers.py. It all takes about 25
minutes, most of them for the peers on "large".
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
LEAST_TURNS, MOST_TURNS, SECONDS_A_ROW = 3, 7, 20


class Bench:
    def __init__(self, arguments, scratch):
        self.arguments, self.scratch = arguments, scratch
        self.versions = {"0.23": None}
        if arguments.tokenizers_1:
            self.versions["1.0"] = arguments.tokenizers_1.absolute()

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
        if name == "ten.txt":
            return b"".join(news.splitlines(keepends=True)[:10])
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

    def compare(self, peer, version, model, name, target, ours_on=None):
        ours, theirs, until = [], [], time.monotonic() + SECONDS_A_ROW
        while (
            len(ours) < MOST_TURNS and time.monotonic() < until
        ):  # In turns, to meet the same load.
            ours.append(self.ours(ours_on or version, model, name))
            theirs.append(self.theirs(peer, version, model, name))
        while len(ours) < LEAST_TURNS:  # A slow peer's one run is long enough to even out noise.
            ours.append(self.ours(ours_on or version, model, name))
        own, other = statistics.median(ours), statistics.median(theirs)
        label = f"{peer} {version}" if peer in ("tokenizers", "datasets", "datatrove") else peer
        result = f"{own:.2f} s against {other:.2f} s: {other / own:.2f}x"
        report(f"prepare {name}, {model}, against {label}", result, target)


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


def huggingface(bench):
    targets = {"0.23": ("4x", "25x"), "1.0": ("1x", "1.3x")}
    for version, model in itertools.product(bench.versions, MODELS):
        for name, target in zip(("news.txt", "large.txt"), targets[version], strict=True):
            bench.compare("tokenizers", version, model, name, target)


def t5(bench):
    for name, target in (("news.txt", "2.5x"), ("large.txt", "6x")):
        bench.compare("sentencepiece", "0.23", "T5", name, target)


def gigatoken(bench):
    for version, name in itertools.product(bench.versions, ("news.txt", "news.jsonl")):
        print(f"With tokenizers {version} on our side:")
        bench.compare("gigatoken", "0.23", "GPT-2", name, "0.6x", ours_on=version)


def pipelines(bench):
    for name in ("code.jsonl", "large.txt"):
        bench.compare("datatrove", "0.23", "GPT-2", name, "2x")  # It does not run on 1.0.
        for version in bench.versions:
            bench.compare("datasets", version, "GPT-2", name, "2x")


def startup(bench):
    for version in bench.versions:
        bench.compare("tokenizers", version, "XLM-R", "ten.txt", "0.67x")


def cjk(bench):
    if bench.arguments.cjk:
        blocks = list(rc.read_lines(bench.arguments.cjk))
        encoder = rc.encoder("subword").fit({"text": block} for block in blocks[::8])
        seconds = cpu_seconds(lambda: list(map(encoder.encode_batch, blocks)))
        megabytes = bench.arguments.cjk.stat().st_size / 1e6
        report("subword on CJK, encoding alone", f"{megabytes / seconds:.1f} MB/s", "5.4 MB/s")


def small_calls(bench):
    """With the version of tokenizers that is installed."""
    import sentencepiece
    import tokenizers

    lines = bench.file("news.txt").read_text(encoding="utf-8").split("\n")[:3000]
    library = sentencepiece.SentencePieceProcessor(model_file=model_file("T5"), num_threads=1)
    calls = {"T5": (rc.encoder("t5"), library.encode, library.decode, library.decode)}
    for model in MODELS:
        library = tokenizers.Tokenizer.from_file(model_file(model))
        library = library.compile() if hasattr(library, "compile") else library
        calls[f"{model}, tokenizers {tokenizers.__version__}"] = (
            rc.encoder("huggingface", tokenizer=model_file(model)),
            lambda text, library=library: library.encode(text, add_special_tokens=False).ids,
            library.decode,
            getattr(
                library, "decode_batch", lambda rows, library=library: [*map(library.decode, rows)]
            ),
        )
    for name, (encoder, *theirs) in calls.items():
        rows = list(map(encoder.encode, lines))
        batches = [rows[first : first + 32] for first in range(0, len(rows), 32)]
        ours = (encoder.encode, encoder.decode, encoder.decode_batch)
        for own, other, inputs in zip(ours, theirs, (lines, rows, batches), strict=True):
            both = (functools.partial(call_on_each, call, inputs) for call in (own, other))
            a, b = best_seconds(*both, rounds=5)
            result = f"{a / len(inputs) * 1e6:.1f} us against {b / len(inputs) * 1e6:.1f} us"
            report(f"one {own.__name__}, {name}", f"{result}: {b / a:.2f}x", "0.67x")


def call_on_each(call, inputs):
    return list(map(call, inputs))


def main():
    every = (huggingface, t5, gigatoken, pipelines, startup, cjk, small_calls)
    groups = {group.__name__: group for group in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("news", type=Path)
    parser.add_argument("--tokenizers-1", type=Path, help="a folder that holds tokenizers 1.0")
    parser.add_argument("--cjk", type=Path)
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
