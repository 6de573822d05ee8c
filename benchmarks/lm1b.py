"""Prepare LM1B beside Tensor2Tensor.

    pip install psutil six && pip install --no-deps tensor2tensor==1.15.7
    python benchmarks/lm1b.py CORPUS SMALL_CORPUS

Each argument is a folder that holds the unpacked benchmark and its word list; the second has about
a tenth of the text of the first.
"""

import argparse
import collections
import importlib.util
import itertools
import random
import string
import sys
import tempfile
from pathlib import Path
from unittest import mock

from harness import best_of, measure, registry_core, report

import registry_core as rc

PEER_FILES = 3  # Tensor2Tensor is timed on this many training files, as a rate.


def load_tensor2tensor():
    """Its two text modules, without the TensorFlow that they import and do not use here."""
    root = Path(importlib.util.find_spec("tensor2tensor").submodule_search_locations[0])
    for name in ("tensorflow", "tensorflow.compat", "tensorflow.compat.v1", "tensor2tensor"):
        sys.modules[name] = mock.MagicMock()
    for name in ("tensor2tensor.utils", "tensor2tensor.data_generators"):
        sys.modules[name] = mock.MagicMock()
    # A mock would record every call, and so slow the peer down.
    sys.modules["tensor2tensor.utils"].mlperf_log.transformer_print = lambda **_: None
    modules = []
    for name in ("tokenizer", "text_encoder"):
        spec = importlib.util.spec_from_file_location(name, root / f"data_generators/{name}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(sys.modules["tensor2tensor.data_generators"], name, module)
        modules.append(module)
    return modules


def learning(problem, t2t_tokenizer, t2t_encoder):
    lines = [line for block in problem.fit_texts() for line in block["text"]]
    learned = {}

    def theirs():
        counts = collections.Counter(
            itertools.chain.from_iterable(map(t2t_tokenizer.encode, lines))
        )
        build = t2t_encoder.SubwordTextEncoder.build_to_target_size
        learned["theirs"] = build(8192, counts, 1, 1000).all_subtoken_strings

    def ours():
        learned["ours"] = rc.encoder("subword", size=8192).fit([{"text": lines}]).entries

    peer, own = best_of(1, theirs), best_of(2, ours)
    assert tuple(learned["theirs"]) == learned["ours"]
    report("learning size=8192", f"{own:.1f} s against {peer:.1f} s: {peer / own:.1f}x", "5x")


def tensor2tensor_rate(problem, vocab, lines, t2t_encoder):
    known = set(problem.files("train")[0].read_text(encoding="utf-8").split())
    encoder = t2t_encoder.SubwordTextEncoder()
    encoder._load_from_file_object(vocab.read_text(encoding="utf-8").split("\n")[:-1])

    def loop():
        for line in lines:
            encoder.encode(" ".join([word if word in known else "UNK" for word in line.split()]))

    loop()  # Warms its cache.
    return megabytes(lines) / best_of(2, loop)


def long_lines():
    rng = random.Random(0)
    letters = "".join(rng.choices(string.ascii_letters, k=10**6))
    cases = {
        "one token": letters,
        "tokens of 999 letters": ",".join(letters[at : at + 999] for at in range(0, 10**6, 1000)),
        "repetitive tokens": ",".join(f"{'a' * 990}{number}" for number in range(1000)),
    }
    for name, line in cases.items():
        learner = rc.encoder("subword", size=8192)
        fitted = []
        learn = best_of(1, lambda: fitted.append(learner.fit([{"text": [line]}])))  # noqa: B023
        encode = best_of(1, lambda: fitted[0].encode_batch([line]))  # noqa: B023
        report(f"1 MB line, {name}", f"learn {learn:.1f} s, encode {encode:.1f} s", "under 5 s")


def megabytes(lines):
    return sum(len(line.encode()) + 1 for line in lines) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("small_corpus", type=Path)
    arguments = parser.parse_args()
    t2t_tokenizer, t2t_encoder = load_tensor2tensor()
    problem = rc.problem("lm1b/subword", path=arguments.corpus)
    size = sum(file.size for split in problem.splits for file in problem.parts(split)) / 1e6
    files = problem.parts("train")[:PEER_FILES]
    lines = [line for file in files for block in rc.read_lines(file) for line in block]

    with tempfile.TemporaryDirectory() as folder:
        scratch, numbers = Path(folder), itertools.count()
        encoder = rc.encoder("subword").fit(problem.fit_texts())
        encoder.save(scratch)
        vocab = scratch / "vocab.subwords"

        def prepare(corpus, workers):
            fresh = scratch / str(next(numbers))  # A fresh cache too, so that all is hashed.
            options = ["--path", corpus, "--set", f"encoder.vocab={vocab}", "--workers", workers]
            cache = {"REGISTRY_CORE_CACHE": str(fresh)}
            return registry_core("prepare", "lm1b/subword", *options, env=cache)

        peer = tensor2tensor_rate(problem, vocab, lines, t2t_encoder)
        one, two = map(
            min,
            zip(*([prepare(arguments.corpus, n) for n in (1, 2)] for _ in range(4)), strict=True),
        )
        small = prepare(arguments.small_corpus, 2)
        rate = size / one.seconds
        result = f"{rate:.1f} MB/s against {peer:.2f}: {rate / peer:.1f}x"
        report(f"prepare {size:.0f} MB, one worker, against Tensor2Tensor", result, "10x")
        report("two workers against one", f"{one.seconds / two.seconds:.2f}x", "1.5x")
        result = f"{two.peak_mb:.0f} MB; {small.peak_mb:.0f} MB on the small corpus"
        report("peak memory of a worker", result, "under 1 GB, and flat")

    learning(problem, t2t_tokenizer, t2t_encoder)
    long_lines()
    numpy = min(measure(sys.executable, "-c", "import numpy") for _ in range(9)).seconds
    listing = min(registry_core("list") for _ in range(9)).seconds
    report("list against import numpy", f"{listing:.2f} s: {listing / numpy:.1f}x", "5x at most")


if __name__ == "__main__":
    main()
