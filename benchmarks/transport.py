"""Time listing problems and reusing many archives, and count the bytes fetched from a server.

    python benchmarks/transport.py [--only list|archives|bytes] [--beside PYTHON]

`--beside` is the interpreter of another installation, such as the last release, whose `list` and
look-up are timed in turn with ours. Times are the best CPU seconds of several runs.
"""

import argparse
import csv
import gzip
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import registry_core as rc

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import serve_folder


def cpu_seconds(command, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True, cwd=folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_listing(folder, beside):
    pythons = [sys.executable, *([beside] if beside else [])]
    commands = {
        "list problems": ["-m", "registry_core", "list", "problems"],
        "info ptb": ["-m", "registry_core", "info", "ptb"],
        'rc.problem("ptb")': ["-c", "import registry_core as rc; rc.problem('ptb')"],
    }
    for title, words in commands.items():
        rounds = [[cpu_seconds([each, *words], folder) for each in pythons] for _ in range(8)]
        ours, *other = map(min, zip(*rounds, strict=True))
        compared = "".join(f", beside {t:.3f} s: {ours / t:.2f} times as long" for t in other)
        print(f"{title:20}{ours:.3f} s{compared}")


def time_archives(folder):
    seconds = {}
    for count in (500, 5000):
        (archives := folder / f"{count}-zips").mkdir()
        for number in range(count):
            with zipfile.ZipFile(archives / f"{number}.zip", "w") as archive:
                archive.writestr(f"{number}.txt", f"Text {number} of {count}.\n")
        times = []
        for _ in range(3):  # The first run makes the dataset.
            start = time.process_time()
            rc.prepare(rc.problem("text", path=archives), "byte", workers=1)
            times.append(time.process_time() - start)
        seconds[count] = min(times[1:])
        print(f"Reusing a dataset of {count:,} zip files: {seconds[count]:.2f} s")
    print(f"Ten times the files take {seconds[5000] / seconds[500]:.1f} times as long")


def write_rows(path, count):
    import pyarrow.parquet

    rng = random.Random(path.name)
    rows = [{"id": n, "text": rng.randbytes(100).hex(" ", 4)} for n in range(count)]
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, row_group_size=5000)
        return
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        if path.suffix in (".csv", ".tsv"):
            writer = csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t")
            writer.writerows([rows[0], *map(dict.values, rows)])
        else:
            lines = (row["text"] if path.suffix == ".txt" else json.dumps(row) for row in rows)
            file.writelines(line + "\n" for line in lines)


def count_bytes(folder):
    print("Bytes fetched in one prepare, over the size of the files")
    with serve_folder(folder) as server:
        for suffix in ("txt", "jsonl", "jsonl.gz", "csv", "tsv", "parquet"):
            shares = []
            for files, rows in ((1, 80_000), (20, 400)):
                (place := folder / f"{files}-{suffix}").mkdir()
                for number in range(files):
                    write_rows(place / f"{number}.{suffix}", rows)
                server.sent = 0
                rc.prepare(
                    rc.problem("text", train=f"{server.url}/{place.name}/"), "byte", workers=1
                )
                shares.append(server.sent / sum(file.stat().st_size for file in place.iterdir()))
            print(
                f"  {suffix:10}one large file {shares[0]:.3f}   twenty small ones {shares[1]:.3f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=["list", "archives", "bytes"])
    parser.add_argument("--beside", metavar="PYTHON")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REGISTRY_CORE_CACHE"] = str(Path(scratch, "cache"))
        if arguments.only in (None, "list"):
            time_listing(Path(scratch), arguments.beside)
        if arguments.only in (None, "archives"):
            time_archives(Path(scratch))
        if arguments.only in (None, "bytes"):
            count_bytes(Path(scratch))


if __name__ == "__main__":
    main()
