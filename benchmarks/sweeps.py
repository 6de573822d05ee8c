"""Time a sweep of twelve trivial runs against one run, and against Hydra's --multirun.

    pip install hydra-core psutil
    python benchmarks/sweeps.py [--torch]

Each side's runs open the same prepared ids and record their number. Hydra does all its runs in one
process. With --torch, both runners import PyTorch.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import best_of, best_seconds, report, run

RUNS = 12
CONFIG = """
problem = {name = "text", train = "a.txt"}
encoder = "byte"
run = {target = "job.py:main", data = "ids", workers = 1}
"""
RUNNER = """
def main(run):
    return {"ids": len(run.dataset["train"][0]["text"])}
"""
HYDRA = """
import json, pathlib, hydra, numpy
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base=None)
def main(config):
    ids = numpy.load(next(pathlib.Path("ids").rglob("*.ids.npy")), "r")
    pathlib.Path(HydraConfig.get().runtime.output_dir, "results.json").write_text(str(len(ids)))

main()
"""


def sides(folder, text, runs=RUNS, imports=""):
    """Calls that do a sweep of `runs` in a new folder: ours, and Hydra's."""
    files = {"a.txt": text, "a.toml": CONFIG, "job.py": imports + RUNNER, "app.py": imports + HYDRA}
    for name, content in files.items():
        (folder / name).write_text(content, "utf-8")
    values = ",".join(map(str, range(runs)))

    def ours(*more):
        out = f"--set=run.runs={tempfile.mkdtemp(dir=folder)}"
        run(sys.executable, "-m", "registry_core", "run", "a.toml", out, *more, cwd=folder)

    ours()  # It prepares the ids.
    return {
        "one": ours,
        "ours": partial(ours, f"--sweep=params.n={values}"),
        "Hydra": partial(run, sys.executable, "app.py", "-m", f"+n={values}", cwd=folder),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", action="store_true")
    imports = "import torch\n" if parser.parse_args().torch else ""
    rounds = 2 if imports else 5
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REGISTRY_CORE_CACHE"] = f"{folder}/cache"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
        calls = sides(Path(folder), "The owl keeps the lantern.\n", imports=imports).values()
        clocks = {
            "CPU": best_seconds(*calls, rounds=rounds),
            "wall": [best_of(rounds, call) for call in calls],
        }
    for clock, (one, ours, hydra) in clocks.items():
        report(f"{RUNS} runs against one, {clock}", f"{ours:.2f} s, {one:.2f} s: {ours / one:.1f}")
        report(f"Hydra's against ours, {clock}", f"{hydra:.2f} s, {ours:.2f} s: {hydra / ours:.2f}")


if __name__ == "__main__":
    main()
