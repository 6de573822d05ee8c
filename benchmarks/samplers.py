"""Time the samplers beside TensorFlow's eager ops, at LM1B's 793,471 words.

    pip install tensorflow-cpu
    python benchmarks/samplers.py

The two take turns, and each figure is the best CPU time of several rounds.
TensorFlow is given its true ids as a ready tensor, and its fixed unigram as a file, which is the
faster of its two ways.
"""

import argparse
import functools
import itertools
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import registry_core as rc

SIZE = 793_471
DISTORTION = 0.75
ROUND_SECONDS = 0.01
# Zipf's law, from LM1B's commonest word down to its cut-off of three occurrences.
COUNTS = np.maximum(3, 3.6e7 / np.arange(1, SIZE + 1) ** 1.15).astype(np.int64)


def seconds_per_call(call, calls):
    start = time.process_time()
    for _ in range(calls):
        call()
    return (time.process_time() - start) / calls


def race(ours, theirs, rounds, calls=None):
    """The best time of each."""
    ours(), theirs()
    calls = calls or max(3, int(ROUND_SECONDS / seconds_per_call(theirs, 5)))
    times = [[seconds_per_call(call, calls) for call in (ours, theirs)] for _ in range(rounds)]
    return np.min(times, axis=0)


def report(measure, ours, theirs, target):
    ratio = theirs / ours
    verdict = f"target {target}: {'met' if ratio >= target else 'MISSED'}"
    print(f"{measure:<58}{ours * 1e6:9.1f}{theirs * 1e6:12.1f}{ratio:7.2f}  {verdict}", flush=True)


def in_turn(call, batches):
    """`call`, given the next of `batches` each time, as in training."""
    batches = itertools.cycle(batches)
    return lambda: call(next(batches))


def compare(tf, sampler, op, k, unique, batches, rounds, calls=None):
    rng = np.random.default_rng(0)
    ours = in_turn(lambda ids: sampler.sample(k, true_ids=ids, unique=unique, rng=rng), batches)
    theirs = in_turn(lambda ids: op(ids, 1, k, unique), [tf.constant(ids) for ids in batches])
    return race(ours, theirs, rounds, calls)


def vocab_file(folder):
    if not (path := Path(folder, "vocab.csv")).exists():
        path.write_text("".join(f"word{n},{count}\n" for n, count in enumerate(COUNTS.tolist())))
    return path


def contenders(tf, name, k, folder):
    """Our sampler and TensorFlow's op. For `all`, k is the size."""
    op = getattr(tf.random, f"{name}_candidate_sampler")
    if name == "all":
        return rc.sampler(name, size=k), op
    op = functools.partial(op, range_max=SIZE)
    if name != "fixed_unigram":
        return rc.sampler(name, size=SIZE), op
    op = functools.partial(op, vocab_file=str(vocab_file(folder)), distortion=DISTORTION)
    return rc.sampler(name, counts=COUNTS, distortion=DISTORTION), op


def compare_sampling(tf, folder, rounds):
    batches = np.random.default_rng(0).choice(SIZE, (64, 512, 1), p=COUNTS / COUNTS.sum())
    names = "uniform", "log_uniform", "learned_unigram", "fixed_unigram"
    for name, k, unique in itertools.product(names, (64, 1024, 8192), (False, True)):
        times = compare(tf, *contenders(tf, name, k, folder), k, unique, batches, rounds)
        report(f"{name}, k = {k:,}{', unique' * unique}", *times, 2)
    for k in (64, 1024, 8192, SIZE):
        times = compare(tf, *contenders(tf, "all", k, folder), k, True, batches % k, rounds)
        report(f"all, k = size = {k:,}", *times, 2)


def compare_learning(tf, counts):
    batches = np.random.default_rng(1).choice(SIZE, (64, 8192, 1), p=counts / counts.sum())
    op = functools.partial(tf.random.learned_unigram_candidate_sampler, range_max=SIZE, seed=1)
    for unique in (False, True):
        # Rounds this long include the rebuilds of the sampler's table.
        sampler = rc.sampler("learned_unigram", size=SIZE)
        times = compare(tf, sampler, op, 8192, unique, batches, rounds=4, calls=800)
        report(f"learned_unigram, k = 8,192{', unique' * unique}, 8,192 true ids", *times, 4)


def time_updates():
    print("\nlearned_unigram, an update of 512 ids, rebuilds included (target: level with size)")
    for size in (SIZE // 100, SIZE // 10, SIZE, SIZE * 10):
        batches = np.random.default_rng(0).zipf(1.15, (64, 512)) % size
        update = in_turn(rc.sampler("learned_unigram", size=size).update, batches)
        best = min(seconds_per_call(update, max(size // 60, 2000)) for _ in range(3))
        print(f"  size {size:>9,}: {best * 1e6:.1f} us")


def time_building(counts, vocab):
    print()
    for option, value in (("counts", counts), ("vocab", vocab)):
        options = {option: value, "distortion": DISTORTION}
        build = functools.partial(rc.sampler, "fixed_unigram", **options)
        best = min(seconds_per_call(build, 1) for _ in range(5))
        print(f"building fixed_unigram from {option}: {best:.3f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    print(f"TensorFlow {tf.__version__}, NumPy {np.__version__}; 512 true ids unless stated\n")
    print(f"{'microseconds a call':<58}{'ours':>9}{'TensorFlow':>12}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        compare_sampling(tf, folder, rounds)
        compare_learning(tf, COUNTS)
        time_updates()
        time_building(COUNTS, vocab_file(folder))


if __name__ == "__main__":
    main()
