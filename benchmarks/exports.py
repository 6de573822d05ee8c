"""Export LM1B at two sizes with each exporter.

    pip install psutil pyarrow
    python benchmarks/exports.py CORPUS SMALL_CORPUS

Each argument is a folder that holds the unpacked benchmark and its word list; the second has about
a tenth of the text of the first. A time covers the whole command: starting Python, verifying the
dataset, and writing the files through to the disk. Rates count the bytes written.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from harness import registry_core, report

import registry_core as rc

EXPORTERS = ("tfrecord", "parquet", "megatron", "text")
REPEATS = 2


def export(dataset, name, out):
    """Report one exporter on one dataset, and return its peak memory."""
    runs = []
    for _ in range(REPEATS):
        runs.append(registry_core("export", dataset.path, "--to", name, "--out", out))
        megabytes = sum(file.stat().st_size for file in out.iterdir()) / 1e6
        shutil.rmtree(out)
    seconds, peak = min(runs).seconds, max(run.peak_mb for run in runs)
    millions = dataset["train"].totals().tokens / 1e6
    report(
        f"{name}, {millions:.0f} million ids, {megabytes:.0f} MB",
        f"{megabytes / seconds:.0f} MB/s, {millions / seconds:.0f} million ids/s, "
        f"peak memory {peak:.0f} MB",
    )
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("small_corpus", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (
            rc.prepare(
                rc.problem("lm1b/subword", path=path), splits="train", out=Path(scratch, name)
            )
            for name, path in (("small", arguments.small_corpus), ("large", arguments.corpus))
        )
        for name in EXPORTERS:
            low, high = (export(each, name, Path(scratch, "out")) for each in (small, large))
            report(f"{name}, peak memory, large against small", f"{high / low:.2f}x")


if __name__ == "__main__":
    main()
