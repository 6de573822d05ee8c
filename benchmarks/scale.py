"""Take two sizes of LM1B from the archive through prepare, verify and an epoch of batches.

    pip install psutil
    python benchmarks/scale.py SMALL_ARCHIVE LARGE_ARCHIVE

Each is a .tar.gz laid out as the official one, with its word list beside it. The temporary folder
needs about four times the size of the larger.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import measure, registry_core, report

EPOCH = """
import sys, registry_core as rc
train = rc.load(sys.argv[1])["train"]
assert sum(batch["text_total"] for batch in train.batches(max_tokens=4096)) == train.totals().tokens
"""


def stages(archive):
    """The megabytes of text, and the measurement of each stage."""
    with tempfile.TemporaryDirectory() as folder:
        out, cache = Path(folder, "out"), {"REGISTRY_CORE_CACHE": folder}
        prepare = ["prepare", "lm1b/subword", "--path", archive, "--out", out]
        runs = {
            "prepare": registry_core(*prepare, env=cache),
            "verify": registry_core("verify", out),
            "an epoch": measure(sys.executable, "-c", EPOCH, out),
            "prepare again": registry_core(*prepare, env=cache),
        }
        text = sum(file.stat().st_size for file in Path(folder, "unpacked").rglob("news.*"))
    return text / 1e6, runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archives", type=Path, nargs=2)
    (small_mb, small), (large_mb, large) = map(stages, parser.parse_args().archives)

    print(f"{small_mb:,.0f} MB and {large_mb:,.0f} MB of text")
    for stage in small:
        one, other = small[stage], large[stage]
        growth = other.seconds / one.seconds / (large_mb / small_mb)
        times = f"{one.seconds:.1f} s and {other.seconds:.1f} s: {growth:.2f} of linear"
        peaks = f"{one.peak_mb:.0f} and {other.peak_mb:.0f} MB"
        report(stage, f"{times}; {peaks}", "1.2 at most; 1,500 MB")


if __name__ == "__main__":
    main()
