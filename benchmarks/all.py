"""Time every public feature beside its fastest peer, with the longest needless wait first.

    pip install ".[bench]"
    python benchmarks/all.py [--growth] [PATTERN]

PATTERN is a regular expression that picks rows by name, such as 'export.*large'. The rows are in
features/, and their inputs in inputs.py. Each time is the least CPU time of a few runs on one
thread. In a row marked "command", both sides are whole processes.

--growth times only our side, on a tenth of the large input and on all of it, and takes the peak of
the memory that Python and NumPy allocate.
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
import tracemalloc
import warnings
from pathlib import Path

from harness import ENVIRONMENT, cpu_seconds, run

SIZES = {"small": 1000, "large": 100_000}  # In lines.
GROWTH_SIZES = {"tenth": 10_000, "large": 100_000}
MOST_GROWTH = 13  # Ten, with room for noise and for the logarithm of a sort.
SECONDS_A_SIDE, LONG_RUN, MOST_RUNS = 0.1, 1.5, 30
IN_A_NEW_PROCESS = "import pickle, sys; pickle.loads(bytes.fromhex(sys.argv[1]))()"


def sides_of(name, feature, inputs):
    """In a command's row, ours becomes its command, and each peer a script."""
    sides = feature(inputs)
    command = sides.pop("command", None)
    if name.endswith(", command"):
        script = [sys.executable, "-c", IN_A_NEW_PROCESS]
        lines = {k: [*script, pickle.dumps(v).hex()] for k, v in sides.items() if k != "ours"}
        lines["ours"] = [sys.executable, "-m", "registry_core", *command]
        here = Path(__file__).parent
        sides = {k: functools.partial(run, *line, cwd=here) for k, line in lines.items()}
    gc.collect()
    gc.freeze()  # Or a side that makes objects would pay for those of earlier rows.
    return sides


def race(sides, inputs):
    """The least time of each side that is installed. They take turns, to meet the same load."""
    times = {name: [] for name in sides}

    def is_done(runs):
        # A small input's first run meets cold caches, so it never counts alone.
        is_long = inputs.is_large and sum(runs) > LONG_RUN
        return is_long or len(runs) == MOST_RUNS or (len(runs) > 1 and sum(runs) > SECONDS_A_SIDE)

    while waiting := [name for name in times if not is_done(times[name])]:
        for name in waiting:
            inputs.reset()
            try:
                modules, seconds = len(sys.modules), cpu_seconds(sides[name])
                if len(sys.modules) == modules:  # A run that imports does not count.
                    times[name].append(seconds)
            except ModuleNotFoundError:
                if name == "ours":
                    raise
                del times[name]
    return {name: min(runs) for name, runs in times.items()}


def against_peers(name, sides, inputs):
    """The seconds that the fastest peer would save, and the table's cells."""
    times = race(sides, inputs)
    absent = ", ".join(peer for peer in sides if peer not in times)
    ours = times.pop("ours")
    if not times:
        raise ModuleNotFoundError(f"{absent} is not installed")
    theirs, peer = min((seconds, peer) for peer, seconds in times.items())
    note = f"; skipped: {absent}" if absent else ""
    return ours - theirs, f"{theirs / ours:.2f} | {ms(ours)} against {ms(theirs)} ({peer}{note})"


def cost(name, sides, inputs):
    """Our seconds and peak bytes. Those of a command are as for the same call in Python."""
    seconds = race({"ours": sides["ours"]}, inputs)["ours"]
    if name.endswith(", command"):
        return seconds, None
    inputs.reset()
    tracemalloc.start()
    try:
        sides["ours"]()
        return seconds, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measured(measure, sizes, is_wanted):
    """What `measure` gives for each row and size; or a string that says why it gave nothing."""
    import features
    import inputs

    import registry_core as rc

    results = collections.defaultdict(dict)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REGISTRY_CORE_CACHE"] = f"{scratch}/cache"
        for size, lines in sizes.items():
            given = inputs.Inputs(Path(scratch, size), lines)
            for name in (name for name in features.FEATURES if is_wanted(name, size)):
                try:
                    with given.for_this_row:
                        sides = sides_of(name, features.FEATURES[name], given)
                        results[name][size] = measure(name, sides, given)
                except (ModuleNotFoundError, rc.DownloadError) as error:
                    results[name][size] = f"skipped | {error}"
                except (Exception, SystemExit) as error:
                    results[name][size] = f"FAILED | {error!r}"
                print(f"{name}, {size}: {results[name][size]}", file=sys.stderr)
    if not results:
        sys.exit("No row matches. The rows are:\n" + "\n".join(features.FEATURES))
    print(f"\nText: {inputs.text()[0]}.")
    return results


def print_races(results):
    rows = []
    for name, by_size in results.items():
        found = [by_size.get(size, "|") for size in SIZES]
        lost = max((each[0] for each in found if not isinstance(each, str)), default=-math.inf)
        cells = (each if isinstance(each, str) else each[1] for each in found)
        rows.append((lost, f"| {name} | {max(lost, 0):.2f} | {' | '.join(cells)} |"))
    print("A ratio above 1 means that registry-core is faster.\n")
    print("| Feature | Seconds that the peer saves | Small | Milliseconds | Large | Milliseconds |")
    print("|---" * 6 + "|", *(row for _, row in sorted(rows, reverse=True)), sep="\n")


def print_growth(results):
    rows = []
    for name, by_size in results.items():
        if reasons := [each for each in by_size.values() if isinstance(each, str)]:
            rows.append((0, f"| {name} | {reasons[0]} | |"))
            continue
        (before, small), (after, large) = by_size.values()
        # Under a megabyte, a peak says more about caches than about the input.
        ratios = after / before, large / max(small, 1e6) if large else 0
        memory = f"{small / 1e6:.1f} and {large / 1e6:.1f}" if large else ""
        verdict = "faster than the input" if max(ratios) > MOST_GROWTH else f"{max(ratios):.1f}"
        rows.append(
            (max(ratios), f"| {name} | {ms(before)} and {ms(after)} | {memory} | {verdict} |")
        )
    print("\n| Feature | Milliseconds | Megabytes | Growth at ten times the input |")
    print("|---" * 4 + "|", *(row for _, row in sorted(rows, reverse=True)), sep="\n")


def ms(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.01 else f"{seconds * 1e3:.2g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--growth", action="store_true")
    arguments = parser.parse_args()
    os.environ.update(ENVIRONMENT)  # Before NumPy and the peers are imported.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    from features import FIXED_SIZES, WITHOUT_INPUT

    def is_wanted(name, size):
        if arguments.growth:
            size, is_needless = "large", name in WITHOUT_INPUT | FIXED_SIZES
        else:
            is_needless = size == "large" and name in WITHOUT_INPUT
        return re.search(arguments.pattern, f"{name}, {size}") and not is_needless

    if arguments.growth:
        print_growth(results := measured(cost, GROWTH_SIZES, is_wanted))
    else:
        print_races(results := measured(against_peers, SIZES, is_wanted))
    if failed := [name for name, by_size in results.items() if "FAILED" in str(by_size)]:
        sys.exit(f"These rows failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
