"""The commands that look things up, run configs and help with plugins."""

import itertools
import os
import shutil
from functools import partial
from pathlib import Path

import plain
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


def sweep(given, runs):
    return ["run", config(given), "--sweep", "params.steps=0,1,2,3", "--set", f"run.runs={runs}"]


@feature("run", through=COMMAND)
def running(given):
    hydra = partial(plain.run_with_hydra, given.plain_dataset)
    return {"command": ["run", config(given)], "Hydra": hydra}


@feature("run a sweep of four", through=COMMAND)
def sweeping(given):
    hydra = partial(plain.run_with_hydra, given.plain_dataset, 4)
    return {"command": sweep(given, given.out), "Hydra": hydra}


@feature("runs", through=COMMAND)
def comparing(given):
    """On 4 runs, or on 400."""
    first, folder = given.new_folder("sweep"), given.new_folder("runs")
    registry_core(*sweep(given, first))
    for run, number in itertools.product(first.iterdir(), range(100 if given.is_large else 1)):
        shutil.copytree(run, folder / f"{run.name}-{number}")
    return {"command": ["runs", folder], "a script": partial(plain.tabulate_runs, folder)}
