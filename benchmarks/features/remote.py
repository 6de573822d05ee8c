"""Text on servers at the loopback address, which the tests use too."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import plain
from plain import exhaust

import registry_core as rc
from features.rows import feature, served

TESTS = Path(__file__).parents[2] / "tests"
# Each prints how it is reached, and serves the file a.txt until its input ends.
SERVERS = {
    "HTTP": """
with servers.serve_folder(path.parent) as server:
    print(json.dumps([f"{server.url}/{path.name}", {}]), flush=True)
    sys.stdin.read()
""",
    "S3": """
with servers.s3_server() as (client, options):
    client.upload_file(str(path), "corpora", path.name)
    print(json.dumps([f"s3://corpora/{path.name}", options]), flush=True)
    sys.stdin.read()
""",
}


@contextlib.contextmanager
def serving(kind, path):
    """The file's URL and storage options. The server is another process, which is not timed."""
    script = f"import json, pathlib, sys, servers\npath = pathlib.Path(sys.argv[1]){SERVERS[kind]}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], cwd=TESTS, **pipes) as server:
        yield json.loads(server.stdout.readline())


@feature("examples from {}", SERVERS)
def streaming(kind, given):
    import moto  # noqa: F401  So that the row is skipped without it.

    url, options = given.for_this_row.enter_context(serving(kind, given.file("a.txt")))
    problem = rc.problem("text", train=url, storage_options=options)
    return {
        "ours": served(problem.examples, "train"),
        "fsspec": served(plain.remote_lines, url, options),
    }


@feature("examples from the Hugging Face Hub")
def hub(given):
    """This server is a thread, so its time counts for both sides."""
    import datasets
    import pytest

    sys.path.append(str(TESTS))
    from hub import serve_hub

    home, enter = given.new_folder("hub"), given.for_this_row.enter_context
    server = enter(serve_hub(home, patch := enter(pytest.MonkeyPatch.context())))
    patch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)  # That is on another host.
    server.push("acme/news", {"train.parquet": given.file("a.parquet").read_bytes()})

    def theirs():
        shutil.rmtree(home, ignore_errors=True)
        exhaust(datasets.load_dataset("acme/news", split="train", columns=["text"]).iter(1000))

    return {
        "ours": lambda: exhaust(rc.problem("hf/acme/news").examples("train")),
        "datasets": theirs,
    }
