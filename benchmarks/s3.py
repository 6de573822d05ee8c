"""What reading from S3 adds to `prepare`, in time and in memory.

    python benchmarks/s3.py TEXT_FOLDER [--megabytes 40]

TEXT_FOLDER is any plain text, such as LM1B's held-out folder. It needs `psutil`, `s3fs` and `moto`,
whose server is started on the loopback address.
"""

import argparse
import itertools
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harness import registry_core, report

import registry_core as rc

OBJECT_MEGABYTES = 10


def repeat_text(text: Path, size: int, out: Path) -> None:
    with out.open("wb") as file:
        for path in itertools.cycle(rc.find_files(text)):
            for lines in rc.read_lines(path):
                file.write("".join(f"{line}\n" for line in lines).encode())
                if file.tell() >= size:
                    return


def children_seconds() -> float:
    return os.times().children_user + os.times().children_system


def s3_cost(text: Path, scratch: Path, megabytes: int) -> None:
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from servers import s3_server

    repeat_text(text, OBJECT_MEGABYTES * 10**6, scratch / "object.txt")
    runs, cpu = {}, {}
    with s3_server() as (client, options):
        table = ", ".join(f'{key} = "{value}"' for key, value in options.items())
        for size in (megabytes, 10 * megabytes):
            folder = scratch / str(size)
            folder.mkdir()
            for number in range(size // OBJECT_MEGABYTES):
                file = shutil.copy(scratch / "object.txt", folder / f"{number:03d}.txt")
                client.upload_file(str(file), "corpora", f"{size}/{file.name}")
            for place, path in {"disk": folder, "S3": f"s3://corpora/{size}"}.items():
                before = children_seconds()
                runs[place, size] = registry_core(
                    *("prepare", "text", "--path", path, "--workers", "1"),
                    *("--set", f"problem.storage_options={{{table}}}", "--out", scratch / "ids"),
                    env={"REGISTRY_CORE_CACHE": str(scratch / "cache")},
                )
                cpu[place] = children_seconds() - before
                shutil.rmtree(scratch / "ids")
            disk, s3 = runs["disk", size].seconds, runs["S3", size].seconds
            result = f"{s3:.1f} s, {s3 / disk:.2f} times the {disk:.1f} s from disk"
            report(f"prepare {size} MB from S3", result, "at most 1.5")
            report(
                "  in processor time, without the server's", f"{cpu['S3'] / cpu['disk']:.2f} times"
            )
    small, large = (runs["S3", size].peak_mb for size in (megabytes, 10 * megabytes))
    report(
        "peak memory from S3, and at ten times the text",
        f"{small:.0f} MB, {large:.0f} MB",
        "the same",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text_folder", type=Path)
    parser.add_argument("--megabytes", type=int, default=40)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        s3_cost(arguments.text_folder, Path(scratch), arguments.megabytes)


if __name__ == "__main__":
    main()
