"""What the check for copies adds to `prepare`, and the memory of it and of `near_dedup`.

    python benchmarks/copies.py time TEXT [ROWS]
    python benchmarks/copies.py memory TEXT [ROWS]

TEXT is a folder of files of sentences, which are numbered and repeated to ROWS rows (default one
million), with 1% held out. Times are the CPU time of `rc.prepare` on one worker, with a vocabulary
given. `memory` is the peak of the largest process, at a tenth of ROWS and at ROWS; for `near_dedup`
a row is the starts of three sentences, and a tenth of the rows are near copies.
"""

import functools
import json
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

from harness import best_seconds, registry_core, report

import registry_core as rc


def write(path, rows):
    with path.open("w", encoding="utf-8") as file:
        is_json = path.suffix == ".jsonl"
        file.writelines(f"{json.dumps({'text': row}) if is_json else row}\n" for row in rows)
    return path


def numbered(sentences, numbers):
    """The numbers are tokens that come again, so that they do not slow the encoder."""
    return (f"{n // 4096} {n % 4096} {sentences[n % len(sentences)]}" for n in numbers)


def documents(sentences, count):
    rng, last, starts = random.Random(0), "", [sentence[:50] for sentence in sentences]
    for number in range(count):
        last = f"{last} Yes." if number % 10 == 9 else " ".join(rng.choices(starts, k=3))
        yield last


def time_added(sentences, rows, folder):
    for name in ("train.txt", "train.jsonl"):
        train = write(folder / name, numbered(sentences, range(rows)))
        valid = write(folder / "valid.txt", numbered(sentences, range(rows, rows + rows // 100)))
        learned = rc.fit("subword", [rc.problem("text", train=valid)])
        for option in ({"valid": valid}, {"valid_fraction": 0.01}):
            problem = rc.problem("text", train=train, **option)
            run = functools.partial(prepare, problem, learned, folder / "ids")
            checked, plain = best_seconds(run, functools.partial(unchecked, problem, run), rounds=3)
            measure = f"the check adds to prepare, {name} with {next(iter(option))}"
            report(measure, f"{checked / plain - 1:.0%} (of {plain:.2f} s)")


def prepare(problem, encoder, out):
    rc.prepare(problem, encoder, out=out, workers=1)
    shutil.rmtree(out)


def unchecked(problem, run):
    """No option turns the check off, so it is told that nothing is held out."""
    with (
        mock.patch.object(type(problem), "cut_splits", ()),
        mock.patch("registry_core.kinds.transformed.held_out_splits", return_value=[]),
        mock.patch("registry_core.preparing.overlap.held_out_splits", return_value=[]),
    ):
        run()


def memory(sentences, rows, folder):
    valid = write(folder / "valid.txt", numbered(sentences, range(10_000)))
    for count in (rows // 10, rows):
        for name, texts, option in [
            ("nothing held out", numbered(sentences, range(9000, count)), "--split=train"),
            ("the check", numbered(sentences, range(9000, count)), f"--set=problem.valid={valid}"),
            ("near_dedup", documents(sentences, count), "--transform=near_dedup"),
        ]:
            train = write(folder / "train.txt", texts)
            options = ["--path", train, option, "--encoder=byte", "--out", folder / "ids"]
            run = registry_core("prepare", "text", *options)
            shutil.rmtree(folder / "ids")
            report(
                f"memory with {name}, {count:,} rows", f"{run.peak_mb:.0f} MB ({run.seconds:.0f} s)"
            )


def main(measure, text, rows="1000000"):
    sentences = [row["text"] for row in rc.problem("text", train=text).examples("train")]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REGISTRY_CORE_CACHE"] = f"{folder}/cache"
        {"time": time_added, "memory": memory}[measure](sentences, int(rows), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
