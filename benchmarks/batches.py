"""Serve shuffled, padded batches beside Hugging Face datasets, on one core and the same ids.

    pip install psutil datasets
    python benchmarks/batches.py DATASET

DATASET is a prepared dataset with one field; its split train is used.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time

import datasets
import numpy as np
import pyarrow as pa
from harness import best_of, report

import registry_core as rc

BUDGET = 4096
PEER_BATCHES = 1500  # For the forms whose speed does not depend on how many are read.

STARTUP = """
import json, sys, time, tracemalloc, registry_core as rc

def first_batch():
    next(rc.load(sys.argv[1])["train"].batches(max_tokens=4096, state=json.loads(sys.argv[2])))

start = time.perf_counter()
first_batch()
seconds = time.perf_counter() - start
tracemalloc.start()  # It sees NumPy's arrays, and no mapped file.
first_batch()
print(seconds, tracemalloc.get_traced_memory()[1])
"""


def pad(table):
    """The quickest way found from Arrow to ids and a mask: no Python object for any row."""
    column = table["text"].combine_chunks()
    lengths = np.diff(column.offsets.to_numpy())
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = column.flatten().to_numpy()
    return ids, mask


def rate(make_batches, limit=None):
    start = time.perf_counter()
    tokens = sum(np.count_nonzero(mask) for _, mask in itertools.islice(make_batches(), limit))
    return tokens / (time.perf_counter() - start) / 1e6


def peer_rates(train, folder):
    rows = [next(iter(block.values())) for block in train.blocks()]
    lists = [pa.ListArray.from_arrays(each.offsets.astype(np.int32), each.values) for each in rows]
    in_memory = datasets.Dataset(pa.table({"text": pa.concat_arrays(lists)}))
    in_memory.save_to_disk(folder)
    mapped = datasets.load_from_disk(folder)
    size = BUDGET * len(train) // train.totals().tokens  # As many real tokens a batch as ours.

    def shuffled(dataset):
        return dataset.shuffle(seed=0, keep_in_memory=True)

    def served(dataset):
        return map(pad, dataset.with_format("arrow").iter(size))

    def buffered():
        stream = mapped.to_iterable_dataset(num_shards=64).with_format("arrow")
        return map(pad, stream.shuffle(seed=0, buffer_size=10_000).iter(size))

    def rewritten():
        return served(shuffled(in_memory).flatten_indices(keep_in_memory=True))

    return {
        "mapped, shuffle, Arrow batches": rate(lambda: served(shuffled(mapped)), 4 * PEER_BATCHES),
        "in memory, shuffle, Arrow batches": rate(lambda: served(shuffled(in_memory))),
        "in memory, shuffle and flatten_indices": rate(rewritten),
        "iterable, shuffle buffer": rate(buffered, PEER_BATCHES // 5),
    }, rate(lambda: served(in_memory))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    path = parser.parse_args().dataset
    pa.set_cpu_count(1)
    datasets.disable_progress_bars()
    train = rc.load(path)["train"]
    tokens, places = train.totals().tokens, []

    def epoch():
        places[:] = [batch["text"].size for batch in train.batches(max_tokens=BUDGET)]

    ours = tokens / best_of(3, epoch) / 1e6
    with tempfile.TemporaryDirectory() as folder:
        peers, unshuffled = peer_rates(train, folder)
    for form, peer in peers.items():
        report(f"datasets: {form}", f"{peer:.1f} M tokens/s")
    report("datasets: in memory, not shuffled at all", f"{unshuffled:.1f} M tokens/s")
    best = max(peers.values())
    report(
        "ours against the fastest shuffled form", f"{ours:.0f} M tokens/s: {ours / best:.1f}x", "5x"
    )
    report("padding", f"{1 - tokens / sum(places):.2%}", "under 5%")

    batches = train.batches(max_tokens=BUDGET)
    next(itertools.islice(batches, len(places) * 9 // 10, None))
    for name, state in (("first batch", None), ("after a resume", batches.state_dict())):
        line = [sys.executable, "-c", STARTUP, path, json.dumps(state)]
        seconds, peak = map(float, subprocess.check_output(line).split())
        result = f"{seconds:.2f} s, {peak / len(train):.0f} bytes an example"
        report(f"{name}, {len(train):,} examples", result, "2 s, 40 bytes")


if __name__ == "__main__":
    main()
