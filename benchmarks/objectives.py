"""Masking, span corruption and skip-grams, each beside what people use for it.

    python benchmarks/objectives.py

Ours are whole batches, fetched from a dataset. transformers' collator gets its rows in memory.
Figures are CPU time on one core.
"""

import itertools
import os
import tempfile

import numpy as np
from harness import ENVIRONMENT, best_seconds, report
from inputs import text

import registry_core as rc

BERT, STEPS = "google-bert/bert-base-uncased", 60


def steps_of(make):
    return lambda: sum(1 for _ in itertools.islice(make(), STEPS))


def compare(name, ours, theirs, target):
    ours, theirs = (seconds / STEPS for seconds in best_seconds(ours, theirs, rounds=5))
    result = f"{ours * 1e6:,.0f} against {theirs * 1e6:,.0f} µs a batch: {theirs / ours:.1f}x"
    report(name, result, target)


def masking(split):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    collator = transformers.DataCollatorForLanguageModeling(tokenizer)
    rows = [{"input_ids": row} for row in next(split.windows(512, 32))["text"].tolist()]
    ours = steps_of(lambda: split.windows(512, 32, objective="masked_lm"))
    theirs = steps_of(lambda: map(collator, itertools.repeat(rows)))
    compare("masking 32 x 512, against transformers' collator", ours, theirs, "10x")


def corrupt_row(ids, rng, first_sentinel=32099, eos=1):
    noise = round(len(ids) * 0.15)
    spans = round(noise / 3)

    def parts(total):
        cuts = np.sort(rng.choice(total - 1, spans - 1, replace=False)) + 1
        return np.diff(cuts, prepend=0, append=total)

    runs = np.stack([parts(len(ids) - noise), parts(noise)], axis=1).ravel()
    is_noise = np.repeat(np.arange(2 * spans) % 2 == 1, runs)

    def without(hidden):
        is_first = hidden & ~np.concatenate([[False], hidden[:-1]])
        marked = np.where(is_first, first_sentinel + 1 - np.cumsum(is_first), ids)
        return np.append(marked[is_first | ~hidden], eos)

    return without(is_noise), without(~is_noise)


def span_corruption(split):
    rng = np.random.default_rng(0)

    def loop(batch):
        pairs = (corrupt_row(row, rng) for row in batch["text"])
        return list(map(np.stack, zip(*pairs, strict=True)))

    ours = steps_of(lambda: split.windows(512, 32, objective="span_corruption"))
    theirs = steps_of(lambda: map(loop, split.windows(568, 32)))
    compare("span corruption 32 x 512, against a NumPy loop over rows", ours, theirs, "5x")


def skip_grams(split, lines):
    from gensim.models import Word2Vec

    sentences, rng = [line.split() for line in lines], np.random.default_rng(0)
    model = Word2Vec(sg=1, workers=1)
    model.build_vocab(sentences)
    sampler = rc.sampler("fixed_unigram", counts=split.counts(), distortion=0.75)

    def ours():
        for batch in split.batches(layout="skip_grams"):
            sampler.draw(5 * len(batch["center"]), rng)

    def theirs():
        model.train(sentences, total_examples=len(sentences), epochs=1)

    words = sum(map(len, sentences))
    fast, slow = (words / seconds for seconds in best_seconds(ours, theirs, rounds=2))
    result = f"{fast:,.0f} against {slow:,.0f} words a second: {fast / slow:.1f}x"
    report("skip-grams with 5 negatives, against gensim's training", result, "3x")


def main():
    os.environ |= ENVIRONMENT
    lines = text()[1][:40_000]
    with tempfile.TemporaryDirectory() as folder:

        def split(name, **options):
            problem, encoder = rc.problem("rows", train=lines), rc.encoder(name, **options)
            return rc.prepare(problem, encoder, out=f"{folder}/{name}", workers=1)["train"]

        masking(split("huggingface", tokenizer=BERT))
        span_corruption(split("t5"))
        skip_grams(split("word", min_count=5), lines)


if __name__ == "__main__":
    main()
