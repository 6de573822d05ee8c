"""Serve a mixture of three beside one split, Hugging Face datasets and grain, on one core.

pip install psutil datasets grain
python benchmarks/mixtures.py LM1B_FOLDER WORK_FOLDER
"""

import itertools
import json
import logging
import subprocess
import sys

import datasets
import numpy as np
from batch_data import Corpora, as_arrow, pad, ragged, rates, totals
from harness import report

import registry_core as rc

WEIGHTS = {"a": 0.6, "b": 0.35, "c": 0.05}
PEER_BATCHES = 200
LAYOUTS = {
    "padded": lambda source, **end: source.batches(max_tokens=4096, **end),
    "windows": lambda source, **end: source.windows(1024, 8, **end),
    "packed": lambda source, **end: source.packed(1024, 8, too_long="truncate", **end),
}

STARTUP = """
import json, psutil, sys, time, tracemalloc
from registry_core import load, mix

def first_batch():
    mixed = mix({path: load(path)["train"] for path in sys.argv[2:]})
    next(mixed.batches(max_tokens=4096, state=json.loads(sys.argv[1])))

start = time.process_time()
first_batch()
seconds = time.process_time() - start
tracemalloc.start()  # It sees NumPy's arrays, and no mapped file.
first_batch()
size = psutil.Process().memory_info()
print(seconds, size.rss - getattr(size, "shared", 0) + tracemalloc.get_traced_memory()[1])
"""


def measure_shares(corpora):
    """The run is stopped in the middle of a round, and the longest examples have least weight."""
    mixed = rc.mix(
        {"a": corpora.lm1b(0), "b": corpora.lm1b(1, 3), "c": corpora.lm1b(2, 10)}, WEIGHTS
    )
    for name, layout in LAYOUTS.items():
        worst = {}
        for end, seed in itertools.product((10**7, None), range(5)):
            tokens = np.zeros(3)
            for batch in layout(mixed, tokens=end, seed=seed):
                tokens += np.bincount(batch["origin"], batch["text_mask"].sum(axis=1), 3)
                if tokens.sum() >= 10**7:
                    break
            error = np.abs(tokens / tokens.sum() / list(WEIGHTS.values()) - 1).max()
            worst[end] = max(worst.get(end, 0), error)
        result = f"{worst[10**7]:.2%} at the run's end, {worst[None]:.2%} within a round"
        report(f"{name}: worst error of a share at 10 M tokens", result, "1%")


def by_datasets(sources, rows):
    shuffled = [each.shuffle(seed=0, keep_in_memory=True) for each in sources]
    mixed = datasets.interleave_datasets(shuffled, list(WEIGHTS.values()), seed=0)
    return map(pad, mixed.with_format("arrow").iter(rows))


def by_grain(sources, rows):
    import grain

    def padded(examples):
        lengths = np.fromiter(map(len, examples), np.int64)
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(examples)
        return ids, mask

    shuffled = [grain.MapDataset.source(each).shuffle(seed=0).repeat() for each in sources]
    batches = grain.MapDataset.mix(shuffled, list(WEIGHTS.values())).batch(rows, batch_fn=padded)
    served = batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    return itertools.islice(served, PEER_BATCHES)


def peers(rows, size, note=""):
    """The peers get their rows in memory, and `size` of them make a batch."""
    tables, lists = list(map(as_arrow, rows)), list(map(list, rows))
    return {
        f"interleave_datasets{note}": lambda: (
            np.count_nonzero(m) for _, m in by_datasets(tables, size)
        ),
        f"grain{note}": lambda: (np.count_nonzero(m) for _, m in by_grain(lists, size)),
    }


def as_windows(rows):
    count = len(rows.values) // 1024
    return rc.Ragged(rows.values[: count * 1024], np.arange(count + 1) * 1024)


def compare_speed(corpora, name):
    train, thirds = corpora.whole["train"], [corpora.lm1b(third) for third in range(3)]
    mixed, tokens = rc.mix(dict(zip(WEIGHTS, thirds, strict=True)), WEIGHTS), train.totals().tokens
    forms = {
        "mixture": lambda: totals(LAYOUTS[name](mixed, tokens=3 * tokens)),
        "one split": lambda: totals(LAYOUTS[name](train, epochs=3)),
    }
    # From examples, the peers mix as many tokens a batch as ours. Cutting windows is not timed.
    rows, budget = [ragged(split) for split in thirds], 4096 if name == "padded" else 8192
    forms |= peers(rows, budget * len(train) // tokens)
    if name == "windows":
        forms |= peers(list(map(as_windows, rows)), 8, ", cut before")
    found = rates(forms)
    ours = found.pop("mixture")
    for other, rate in found.items():
        result = f"{ours:.0f} against {rate:.1f} M tokens/s: {ours / rate:.2f}x"
        report(
            f"{name}: mixture against {other}", result, "0.7x" if other == "one split" else "10x"
        )


def measure_startup(corpora, millions):
    paths = [str(corpora.noise(millions // 3, seed).path) for seed in range(3)]
    batches = rc.mix({path: rc.load(path)["train"] for path in paths}).batches(max_tokens=4096)
    next(tokens for tokens in itertools.accumulate(totals(batches)) if tokens >= 10**9)
    for name, state in (("first batch", None), ("resumed at token 10^9", batches.state_dict())):
        line = [sys.executable, "-c", STARTUP, json.dumps(state), *paths]
        seconds, peak = map(float, subprocess.check_output(line).split())
        report(
            f"{name}, {millions} M examples",
            f"{seconds:.2f} s, {peak / 1e6:.0f} MB",
            "0.5 s, 200 MB",
        )


def main():
    logging.disable(logging.WARNING)
    corpora = Corpora(__doc__)
    measure_shares(corpora)
    for name in ("padded", "windows"):
        compare_speed(corpora, name)
    for millions in (3, 30):
        measure_startup(corpora, millions)


if __name__ == "__main__":
    main()
