"""Read embedding files beside gensim, and watch `convert` as its table grows tenfold.

    pip install gensim
    python benchmarks/embeddings.py [--scratch DIR] [--rows N] [--dim N] [--only read|convert]

The tables are random and are written to a temporary folder, which needs about 2 GB. Times are CPU
seconds. Peak memory comes from the `resource` module, so the second half does not run on Windows.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import registry_core as rc

FORMATS = ("paddle", "paddle_text", "word2vec_binary", "word2vec_text", "glove", "npy")
WORDLESS = ("paddle", "paddle_text", "npy")

# A child's peak memory starts at its parent's size, so the parent that measures must be small.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def random_table(rows, dim):
    vectors = np.random.default_rng(0).standard_normal((rows, dim), np.float32) * np.float32(0.3)
    return rc.Embeddings(vectors, [f"word{row}" for row in range(rows)])


def best_of(repeats, function, *arguments, **options):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments, **options)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def compare_reading(folder, rows, dim):
    from gensim.models import KeyedVectors

    table, path = random_table(rows, dim), folder / "table"
    cases = [
        ("text, 6 decimals, as word2vec writes", "word2vec_text", {"decimals": 6}),
        ("text, 9 digits, lossless", "word2vec_text", {}),
        ("binary", "word2vec_binary", {}),
    ]
    print(f"Reading {rows:,} x {dim}")
    for title, name, options in cases:
        rc.embedding_format(name, **options).write(table, path)
        binary = name == "word2vec_binary"
        ours, read = best_of(5 if binary else 3, rc.embedding_format(name).read, path)
        load = KeyedVectors.load_word2vec_format
        theirs, loaded = best_of(5 if binary else 1, load, path, binary=binary)
        assert read.words == loaded.index_to_key
        assert read.vectors.tobytes() == loaded.vectors.tobytes()
        print(
            f"  {title:38} ours {ours:5.2f} s  gensim {theirs:5.2f} s  {theirs / ours:4.1f} times"
        )
    path.unlink()


def measure_convert(folder, source, target, dim):
    """CPU seconds and peak resident MB of one run of the command."""
    command = ["convert", folder / source, folder / "out", "--from", source, "--to", target]
    command += ["--set", f"dim={dim}", "--force"]
    if source in WORDLESS:
        command += ["--set", f"words={folder / source}.words.txt"]
    python = sys.executable
    output = subprocess.check_output(
        [python, "-c", MEASURE, python, "-m", "registry_core", *command]
    )
    seconds, peak = map(float, output.split())
    return seconds, peak / 1e6


def compare_sizes(folder, rows, dim, all_pairs):
    # By default, each format is read once and written once.
    ring = list(itertools.pairwise([*FORMATS, FORMATS[0]]))
    pairs = list(itertools.product(FORMATS, repeat=2)) if all_pairs else ring
    results = {pair: [] for pair in pairs}
    for size in (rows // 10, rows):
        table = random_table(size, dim)
        for source in FORMATS:
            rc.embedding_format(source).write(table, folder / source)
            for pair in pairs:
                if pair[0] == source:
                    results[pair].append(measure_convert(folder, *pair, dim))
            (folder / source).unlink()
    growth = (rows - rows // 10) * dim * 4 / 1e6
    print(f"convert, from {rows // 10:,} to {rows:,} rows: {growth:.0f} MB more of vectors")
    print("  Targets: at most about 10 times the time (start-up is included); memory flat")
    for (source, target), ((short, low), (long, high)) in results.items():
        print(
            f"  {source:>15} to {target:15} "
            f"{short:5.2f} s -> {long:5.2f} s ({long / short:4.1f} times)  "
            f"{low:3.0f} MB -> {high:3.0f} MB ({high / low:.2f} times)"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scratch", type=Path, help="where to make the temporary folder")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--dim", type=int, default=300)
    parser.add_argument("--only", choices=["read", "convert"])
    parser.add_argument("--all-pairs", action="store_true", help="convert all 36 pairs, not six")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        if arguments.only != "convert":
            compare_reading(Path(folder), arguments.rows, arguments.dim)
        if arguments.only != "read":
            compare_sizes(Path(folder), arguments.rows, arguments.dim, arguments.all_pairs)


if __name__ == "__main__":
    main()
