"""Time every public feature beside its fastest peer, and print the ratios, worst first.

    pip install ".[bench]"
    python benchmarks/all.py [PATTERN]

PATTERN is a regular expression that picks rows by name, such as 'export.*large'. The rows are in
features/, and their inputs in inputs.py. Each time is the least CPU time of a few runs on one
thread. In a row marked "command", both sides are whole processes.
"""

import argparse
import collections
import functools
import gc
import logging
import math
import os
import pickle
import re
import sys
import tempfile
import warnings
from pathlib import Path

from harness import ENVIRONMENT, cpu_seconds, run

SIZES = {"small": 1000, "large": 100_000}  # In lines.
SECONDS_A_SIDE, LONG_RUN, MOST_RUNS = 0.1, 1.5, 30
IN_A_NEW_PROCESS = "import pickle, sys; pickle.loads(bytes.fromhex(sys.argv[1]))()"


def as_commands(sides):
    """Ours becomes its command, and each peer a script."""
    script = [sys.executable, "-c", IN_A_NEW_PROCESS]
    commands = {
        name: [*script, pickle.dumps(call).hex()]
        for name, call in sides.items()
        if name not in ("ours", "command")
    }
    commands["ours"] = [sys.executable, "-m", "registry_core", *sides["command"]]
    here = Path(__file__).parent
    return {name: functools.partial(run, *each, cwd=here) for name, each in commands.items()}


def race(sides, inputs):
    """The least time of each side that is installed. They take turns, to meet the same load."""
    times = {name: [] for name in sides}

    def is_done(runs):
        # A small input's first run may include imports, so it never counts alone.
        is_long = inputs.is_large and sum(runs) > LONG_RUN
        return is_long or len(runs) == MOST_RUNS or (len(runs) > 1 and sum(runs) > SECONDS_A_SIDE)

    while waiting := [name for name in times if not is_done(times[name])]:
        for name in waiting:
            inputs.reset()
            try:
                times[name].append(cpu_seconds(sides[name]))
            except ModuleNotFoundError:
                if name == "ours":
                    raise
                del times[name]
    return {name: min(runs) for name, runs in times.items()}


def measure(name, feature, inputs):
    """The peer's time over ours, and the table's cells. A skipped row sorts last."""
    import registry_core as rc

    try:
        with inputs.for_this_row:
            sides = feature(inputs)
            sides = as_commands(sides) if name.endswith(", command") else sides
            sides.pop("command", None)
            gc.collect()
            gc.freeze()  # Or a side that makes objects would pay for those of earlier rows.
            times = race(sides, inputs)
    except (ModuleNotFoundError, rc.DownloadError) as error:
        return math.inf, f"skipped | {error}"
    absent = ", ".join(peer for peer in sides if peer not in times)
    ours = times.pop("ours")
    if not times:
        return math.inf, f"skipped | {absent} is not installed"
    theirs, peer = min((seconds, peer) for peer, seconds in times.items())
    note = f"; skipped: {absent}" if absent else ""
    return theirs / ours, f"{theirs / ours:.2f} | {ms(ours)} against {ms(theirs)} ({peer}{note})"


def ms(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.01 else f"{seconds * 1e3:.2g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="")
    pattern = parser.parse_args().pattern
    os.environ.update(ENVIRONMENT)  # Before NumPy and the peers are imported.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    import features
    import inputs

    results = collections.defaultdict(lambda: dict.fromkeys(SIZES, (math.inf, "|")))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REGISTRY_CORE_CACHE"] = f"{scratch}/cache"
        for size, lines in SIZES.items():
            given = inputs.Inputs(Path(scratch, size), lines)
            for name, feature in features.FEATURES.items():
                is_needless = given.is_large and name in features.WITHOUT_INPUT
                if re.search(pattern, f"{name}, {size}") and not is_needless:
                    results[name][size] = measure(name, feature, given)
                    print(f"{name}, {size}: {results[name][size][1]}", file=sys.stderr)
    if not results:
        sys.exit("No row matches. The rows are:\n" + "\n".join(features.FEATURES))
    print(f"\nText: {inputs.text()[0]}. A ratio above 1 means that registry-core is faster.\n")
    print("| Feature | Small | Milliseconds | Large | Milliseconds |\n|---|---|---|---|---|")
    for name, cells in sorted(results.items(), key=lambda row: min(row[1].values())):
        print(f"| {name} | {' | '.join(text for _, text in cells.values())} |")


if __name__ == "__main__":
    main()
