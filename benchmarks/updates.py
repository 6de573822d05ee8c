"""What an update costs beside a cold run, and what origins add to `prepare`.

    python benchmarks/updates.py [MEGABYTES_A_FILE]

The text is twenty-one files, by default of 8 MB each, of the lines of inputs.py in new orders.
"""

import contextlib
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from harness import cpu_seconds, report, run
from inputs import text

import registry_core as rc
from registry_core.preparing import shards
from registry_core.rows import blocks
from registry_core.rows.origins import Origins


def write_file(path, lines, size):
    rng = random.Random(path.name)
    rows = rng.choices(lines, k=int(size * len(lines) / sum(map(len, lines))))
    path.write_text("\n".join(rows), encoding="utf-8")


def command_seconds(folder, out, *options):
    line = ["prepare", "text", "--path", folder, "--out", out, "--workers", 1, *options]
    return cpu_seconds(lambda: run(sys.executable, "-m", "registry_core", *line))


def update(scratch, folder, lines, size):
    command_seconds(folder, scratch / "grown")
    write_file(folder / "20.txt", lines, size)
    time.sleep(0.05)  # The hash of a file that has only just been written is not remembered.
    grown = command_seconds(folder, scratch / "grown", "--update")
    cold = command_seconds(folder, scratch / "cold", "--encoder-from", scratch / "grown")
    assert rc.load(scratch / "grown")["train"].digest == rc.load(scratch / "cold")["train"].digest
    result = f"{grown:.2f} s against {cold:.2f} s of CPU: {grown / cold:.2f}"
    report("one file added to twenty, against a cold run, same encoder", result, "under 0.25")


def origins(name, problem, encoder, out):
    """The time in all that makes, carries and writes origins, and the size of their files."""
    spent = []

    def timed(function):
        def call(*arguments, **options):
            start = time.thread_time()
            result = function(*arguments, **options)
            spent.append(time.thread_time() - start)
            return result

        return call

    steps = [(blocks, "with_origins"), (Origins, "take"), (Origins, "concatenate")]
    with contextlib.ExitStack() as stack:
        for owner, step in [*steps, (shards, "write_origins")]:
            stack.enter_context(mock.patch.object(owner, step, timed(getattr(owner, step))))
        total = cpu_seconds(lambda: rc.prepare(problem, encoder, out=out, workers=1))
    manifest = rc.load(out).manifest
    size = sum(part.origins.size + len(str(part)) for part in manifest.splits["train"].parts)
    shares = sum(spent) / total, size / sum(file.size for file in manifest.files())
    report(f"origins, {name}", "{:.2%} of the time, {:.2%} of the size".format(*shares), "3% each")
    shutil.rmtree(out)


def main(megabytes=8):
    lines, size = text()[1], float(megabytes) * 1e6
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (scratch := Path(temporary)) / "text").mkdir()
        for number in range(20):
            write_file(folder / f"{number:02}.txt", lines, size)
        update(scratch, folder, lines, size)
        problem, encoder = rc.problem("text", train=folder / "0*.txt"), rc.load(scratch / "cold")
        origins("every line", problem, encoder, scratch / "out")
        filtered = problem.then({"name": "length", "max_words": 24})
        origins("through a filter", filtered, encoder, scratch / "out")


if __name__ == "__main__":
    main(*sys.argv[1:])
