"""The commands that look things up, run configs and help with plugins."""

import itertools
import os
import shutil
from functools import partial
from pathlib import Path

import plain
import sweeps
from harness import registry_core

import registry_core as rc
from features.rows import COMMAND, feature


@feature("{}", ["info", "show", "verify"], through=COMMAND)
def looking(name, given):
    dataset, folder = given.dataset.path, given.plain_dataset
    theirs = {
        "info": partial(plain.describe, folder),
        "show": partial(plain.show, folder),
        "verify": partial(plain.verify, dataset),
    }[name]
    return {"command": [name, dataset], "a script": theirs}


@feature("{}", ["list", "info on a plugin", "plugins", "cache"], through=COMMAND, has_input=False)
def listing(name, given):
    config(given)  # So that the cache holds something.
    command, theirs = {
        "list": (["list"], plain.list_plugins),
        "info on a plugin": (["info", "subword"], plain.list_plugins),
        "plugins": (["plugins"], plain.load_plugins),
        "cache": (["cache"], partial(plain.disk_usage, Path(os.environ["REGISTRY_CORE_CACHE"]))),
    }[name]
    return {"command": command, "a script": theirs}


@feature("new", through=COMMAND, has_input=False)
def scaffolding(given):
    template = given.new_folder("new") / "template"
    registry_core("new", "encoder", "owl", "--out", template)
    return {
        "command": ["new", "encoder", "owl", "--out", given.out / "owl"],
        "a script": partial(plain.copy_folder, template, given.out / "owl"),
    }


@feature("check", through=COMMAND, has_input=False)
def checking(given):
    """The peer runs the same checks as tests."""
    (file := given.new_folder("check") / "test_byte.py").write_text(
        "import registry_core as rc\nfrom registry_core.testing import EncoderContract\n"
        "class TestByte(EncoderContract):\n"
        "    def instance(self, tmp_path):\n        return rc.encoder('byte')\n"
    )
    return {"command": ["check", "encoder", "byte"], "pytest": partial(plain.run_pytest, file)}


def config(given):
    """Its target only opens the data, which is already prepared."""
    path = given.file("b.txt")  # Unlike a.txt, its hash may be remembered.
    rc.prepare(rc.problem("text", train=path), "byte", workers=1)
    (given.folder / "job.py").write_text(
        "def main(run):\n    return {'ids': run.dataset.vocab_size}\n"
    )
    (file := given.folder / "job.toml").write_text(
        'problem = {name = "text", train = "b.txt"}\nencoder = {name = "byte"}\n'
        'run = {target = "job.py:main"}\n'
    )
    return file


@feature("run", through=COMMAND)
def running(given):
    hydra = partial(plain.run_with_hydra, given.plain_dataset)
    return {"command": ["run", config(given)], "Hydra": hydra}


@feature("run a sweep of twelve", has_input=False)
def sweeping(given):
    """Both sides are whole commands."""
    import hydra  # noqa: F401  So that the row is skipped without it.

    sides = sweeps.sides(given.new_folder("sweep"), "\n".join(given.lines))
    return {name: sides[name] for name in ("ours", "Hydra")}


@feature("runs{}", ["", " --over params.steps"], through=COMMAND)
def comparing(options, given):
    """On 4 runs, or on 400."""
    first, folder = given.new_folder("sweep"), given.new_folder("runs")
    registry_core("run", config(given), "--sweep=params.steps=0,1,2,3", f"--set=run.runs={first}")
    for run, number in itertools.product(first.iterdir(), range(given.size // 1000)):
        shutil.copytree(run, folder / f"{run.name}-{number}")
    theirs = partial(plain.tabulate_runs, folder)
    return {"command": ["runs", folder, *options.split()], "a script": theirs}
