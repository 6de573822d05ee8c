"""What `prepare` costs from each format of your own text, and how that grows.

    python benchmarks/tables.py TEXT_FOLDER [--only CHECK] [--baseline PYTHON] [--megabytes 40]

TEXT_FOLDER is any plain text, such as LM1B's held-out folder. The checks are:

    prepare  the whole command, beside plain lines or the installation that PYTHON belongs to
    origins  the share of a `prepare` that goes on each row's file and line, and their size
    growth   each reader's time and memory at a tenth of the text and at all of it
    workers  one compressed file on two workers against one
"""

import argparse
import cProfile
import csv
import functools
import gzip
import itertools
import json
import pstats
import shutil
import sys
import tempfile
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from harness import best_of, best_seconds, report, run

import registry_core as rc

FORMATS = ["a.txt", "a.jsonl", "a.json", "a.csv", "a.tsv", "a.parquet"]
OTHERS = {"a.paragraphs": ("text", {"unit": "paragraph"}), "a.conll": ("tagged", {})}


def write_files(text_folder: Path, folder: Path, megabytes: float) -> None:
    files = rc.find_files(text_folder)
    every = (
        line for file in itertools.cycle(files) for block in rc.read_lines(file) for line in block
    )
    texts, size = [], 0
    while size < megabytes * 10**6:
        texts.append(next(every))
        size += len(texts[-1]) + 1
    records = [{"id": number, "text": text} for number, text in enumerate(texts)]
    objects = [json.dumps(each, ensure_ascii=False) for each in records]
    contents = {
        "a.txt": "\n".join(texts),
        "a.paragraphs": "\n\n".join(texts),
        "a.conll": "\n".join(text.replace(" ", "\tO\n") + "\tO\n" for text in texts[::10]),
        "a.jsonl": "\n".join(objects),
        "a.json": f"[{','.join(objects)}]",
        "a.tsv": "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts)),
    }
    folder.mkdir()
    for name, text in contents.items():
        (folder / name).write_text(text, encoding="utf-8")
    with (folder / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])
    pq.write_table(pa.Table.from_pylist(records), folder / "a.parquet", row_group_size=50_000)


def prepare(python: str, file: Path, workers: int = 1, learns: bool = False) -> None:
    shutil.rmtree(out := file.parent / "ids", ignore_errors=True)
    command = ["prepare", "text", "--path", file, "--workers", workers, "--out", out]
    command += [] if learns else ["--encoder-from", file.parent / "vocabulary"]
    run(python, "-m", "registry_core", *command, cwd=file.parent)


def learn_vocabulary(python: str, folder: Path) -> None:
    """Once, since learning takes as long for every format."""
    (folder / "head.txt").write_bytes((folder / "a.txt").read_bytes()[: 10**6].rpartition(b"\n")[0])
    arguments = ["--path", folder / "head.txt", "--out", folder / "vocabulary"]
    run(python, "-m", "registry_core", "prepare", "text", *arguments, cwd=folder)


def whole_command(folder: Path, baseline: str | None, rounds: int, learns: bool) -> None:
    for name in FORMATS:
        peer = (baseline, folder / name) if baseline else (sys.executable, folder / "a.txt")
        ours, theirs = best_seconds(
            functools.partial(prepare, sys.executable, folder / name, learns=learns),
            functools.partial(prepare, *peer, learns=learns),
            rounds=rounds,
        )
        beside = "the baseline" if baseline else "plain lines"
        report(
            f"prepare {name}", f"{ours:.2f} s, {ours / theirs:.2f} times {beside} ({theirs:.2f} s)"
        )


def origins(folder: Path) -> None:
    encoder = rc.load(folder / "vocabulary").encoder
    for name in FORMATS:
        shutil.rmtree(out := folder / "ids", ignore_errors=True)
        with cProfile.Profile() as profile:
            rc.prepare(rc.problem("text", path=folder / name), encoder, out=out, workers=1)
        stats = pstats.Stats(profile)
        # Each function about origins, with all that it calls. Nested ones count twice.
        rows = {(Path(file).name, call): row for (file, _, call), row in stats.stats.items()}
        spent = sum(row[3] for place, row in rows.items() if "origin" in " ".join(place))
        # Counting a part's lines, without the reading that passes through it.
        spent += rows.get(("records.py", "_passing"), [0] * 4)[2]
        callers = rows["numeric.py", "count_nonzero"][4]
        spent += sum(row[3] for (*_, caller), row in callers.items() if caller == "_passing")
        sizes = {file: file.stat().st_size for file in out.rglob("*") if file.is_file()}
        stored = sum(size for file, size in sizes.items() if "origin" in file.name)
        of_time, of_size = spent / stats.total_tt, stored / sum(sizes.values())
        shares = f"{of_time:.1%} of the time, {of_size:.2%} of the size"
        report(f"origins of {name}", shares, "under 3%")


def growth(small: Path, large: Path) -> None:
    def read(folder: Path, name: str) -> None:
        kind, options = OTHERS.get(name, ("text", {}))
        rc.problem(kind, path=folder / name, **options).count("train")

    def peak(folder: Path, name: str) -> float:
        tracemalloc.start()
        read(folder, name)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most / 1e6

    for name in [*FORMATS, *OTHERS]:
        few, many = best_seconds(
            *(functools.partial(read, f, name) for f in (small, large)), rounds=3
        )
        memory = f"{peak(small, name):.0f} MB and {peak(large, name):.0f} MB in Python"
        report(
            f"read {name} at ten times the size", f"{many:.2f} s, {many / few:.1f} times; {memory}"
        )


def two_workers(folder: Path, rounds: int) -> None:
    data = (folder / "a.jsonl").read_bytes()
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(data, 4))
    with (
        (folder / "a.jsonl.zst").open("wb") as file,
        rc.io.compressed(file, Path(file.name), "wb") as packed,
    ):
        packed.write(data)
    for name in ("a.jsonl.gz", "a.jsonl.zst"):
        seconds, digests = {}, set()
        for workers in (1, 2):
            seconds[workers] = best_of(
                rounds, functools.partial(prepare, sys.executable, folder / name, workers)
            )
            digests.add(rc.load(folder / "ids")["train"].digest)
        one, two = seconds.values()
        result = f"{two:.2f} s, {one / two:.2f} times as fast as one ({one:.2f} s)"
        report(f"{name} on two workers", f"{result}; same ids: {len(digests) == 1}", "1.3")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("text_folder", type=Path)
    parser.add_argument("--only", choices=["prepare", "origins", "growth", "workers"])
    parser.add_argument("--baseline", metavar="PYTHON")
    parser.add_argument("--megabytes", type=int, default=40)
    parser.add_argument("--learn", action="store_true", help="time learning the vocabulary too")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, small = Path(name) / "large", Path(name) / "small"
        write_files(arguments.text_folder, folder, arguments.megabytes)
        learn_vocabulary(arguments.baseline or sys.executable, folder)
        if arguments.only in (None, "prepare"):
            whole_command(folder, arguments.baseline, arguments.rounds, arguments.learn)
        if arguments.only in (None, "origins"):
            origins(folder)
        if arguments.only in (None, "growth"):
            write_files(arguments.text_folder, small, arguments.megabytes / 10)
            growth(small, folder)
        if arguments.only in (None, "workers"):
            two_workers(folder, arguments.rounds)


if __name__ == "__main__":
    main()
