"""Small helpers that several test modules share."""

import hashlib
import subprocess
import sys
import time
from pathlib import Path

import toys

ROOT = Path(__file__).parent.parent


def snapshot(folder):
    """The contents of every file under `folder`."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def digest(rows):
    """SHA-256 over each row's decimal ids, joined by spaces, and a line feed."""
    text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    return hashlib.sha256(text.encode()).hexdigest()


def texts_of(dataset, split):
    return dataset.encoder.decode_batch(row["text"] for row in dataset[split])


def command(*arguments):
    """The command line, with the toy plugins."""
    return [sys.executable, "-m", "registry_core", "--plugin", toys.__file__, *map(str, arguments)]


def run(*arguments, **options):
    return subprocess.run(
        list(map(str, arguments)), capture_output=True, text=True, timeout=600, **options
    )


def limited(resource, limit):
    """Words to put before a command, so that it runs under a limit such as RLIMIT_NOFILE."""
    code = f"import os, resource, sys; resource.setrlimit(resource.{resource}, ({limit},) * 2)"
    return [sys.executable, "-c", f"{code}; os.execv(sys.argv[1], sys.argv[1:])"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def install(site, name, source, entry_points, requires=""):
    """Lay out a distribution with one module in the folder `site`, as pip would."""
    module = name.replace("-", "_")
    info = site / f"{module}-1.2.dist-info"
    info.mkdir(parents=True)
    needs = f"Requires-Dist: {requires}\n" if requires else ""
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n{needs}")
    groups = (
        f"[registry_core.{group}]\n" + "".join(f"{each} = {module}\n" for each in names)
        for group, names in entry_points.items()
    )
    (info / "entry_points.txt").write_text("".join(groups))
    (site / f"{module}.py").write_text(source, encoding="utf-8")
