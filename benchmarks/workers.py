"""What a second worker gains in wall time, beside what two independent processes gain.

    python benchmarks/workers.py gz                one large .jsonl.gz, of the lines of inputs.py
    python benchmarks/workers.py lm1b CORPUS       LM1B, or a stand-in with its layout
    python benchmarks/workers.py text PATH         any large file or folder of text

The vocabulary is learned beforehand, or --encoder names one that learns nothing. It needs two idle
cores.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import report, run
from inputs import text

import registry_core as rc


def write_documents(path, megabytes):
    rng, lines = random.Random(0), text()[1]
    with gzip.open(path, "wb", compresslevel=1) as file:
        while file.tell() < megabytes * 1e6:
            document = {"text": "\n".join(rng.choices(lines, k=rng.randint(1, 30))), "id": 0}
            file.write(json.dumps(document).encode() + b"\n")
    return path


def wall_seconds(options, workers, processes):
    """The time until `processes` commands, started together, have each prepared all the text."""
    scratch = Path(tempfile.mkdtemp())

    def prepare(number):
        # A cache of its own, so that the text is hashed too.
        environment = os.environ | {"REGISTRY_CORE_CACHE": str(scratch / str(number))}
        line = [sys.executable, "-m", "registry_core", "prepare", *options, "--workers", workers]
        run(*line, env=environment)

    start = time.perf_counter()
    with ThreadPoolExecutor(processes) as threads:
        list(threads.map(prepare, range(processes)))
    seconds = time.perf_counter() - start
    shutil.rmtree(scratch)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["gz", "lm1b", "text"])
    parser.add_argument("path", nargs="?", type=Path)
    parser.add_argument("--encoder")
    parser.add_argument("--megabytes", type=float, default=300, help="of text in the .jsonl.gz")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch, name = Path(temporary), "lm1b/subword" if arguments.kind == "lm1b" else "text"
        path = arguments.path or write_documents(scratch / "a.jsonl.gz", arguments.megabytes)
        options = [name, "--path", path, "--encoder", arguments.encoder or "subword"]
        if not arguments.encoder:
            rc.fit("subword", rc.problem(name, path=path)).save(scratch)
            options += ["--set", f"encoder.vocab={scratch / 'vocab.subwords'}"]
        cases = [(1, 1), (2, 1), (1, 2)]
        turns = [[wall_seconds(options, *case) for case in cases] for _ in range(arguments.rounds)]
    one, two, pair = map(min, zip(*turns, strict=True))
    each = ", ".join(f"{first / second:.2f}" for first, second, _ in turns)
    report("one worker", f"{one:.1f} s")
    report("two workers against one", f"{one / two:.2f}x (each round: {each})", "1.6")
    report("two independent processes against one", f"{2 * one / pair:.2f}x")


if __name__ == "__main__":
    main()
