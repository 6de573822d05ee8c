"""`near_dedup`, `quality` and `decontaminate` beside datatrove and rensa, on one core.

    pip install datatrove spacy rensa
    python benchmarks/cleaning.py DOCUMENTS BENCHMARK [COPIES]

DOCUMENTS is JSON Lines with a key `text`, and BENCHMARK with `question` and `answer`, as GSM8K has.
The documents are written COPIES times (default 4), each time with other letters in their longer
words, so that no cache of words has an easy time; a tenth are near copies. Times are CPU time, and
each side reads the same file, after a run on a few rows that loads its libraries.
"""

import json
import random
import re
import string
import sys
import tempfile
from pathlib import Path

import numpy as np
import xxhash
from harness import best_seconds, cpu_seconds, report

import registry_core as rc
from registry_plugins.transforms._words import loose_words


def records(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(map(json.loads, file))


def write_documents(folder, texts):
    folder.mkdir()
    lines = (json.dumps({"text": text, "id": str(n)}) + "\n" for n, text in enumerate(texts))
    (folder / "a.jsonl").write_text("".join(lines))
    return folder


def varied(texts, copies, questions):
    rng, letters = random.Random(0), string.ascii_lowercase
    for copy in range(copies):
        table = str.maketrans(letters, letters[copy % 26 :] + letters[: copy % 26])
        for number, text in enumerate(texts):
            text = re.sub(r"\w{5,}", lambda word: word[0].translate(table), text)  # noqa: B023
            yield f"{text} {rng.choice(questions)}" if number % 50 == 0 else text
            if number % 10 == 0:
                yield f"{text} Read more."


def ours(folder, transform):
    return rc.problem("text", train=folder).then(transform).count("train")


def set_up_datatrove():
    from datatrove.utils.hashes import xxhash as their_hashes
    from datatrove.utils.logging import logger

    logger.remove()
    # It passes strings, which xxhash has stopped encoding by itself.
    their_hashes.xxhash64 = lambda text: xxhash.xxh64_intdigest(text.encode())


def documents(folder):
    from datatrove.pipeline.readers import JsonlReader

    return JsonlReader(str(folder)).run()


def datatrove_minhash(folder):
    from datatrove.pipeline.dedup import minhash

    set_up_datatrove()
    with tempfile.TemporaryDirectory() as work:
        config = minhash.MinhashConfig()
        minhash.MinhashDedupSignature(f"{work}/1", config).run(documents(folder))
        for band in range(config.num_buckets):
            buckets = minhash.MinhashDedupBuckets(f"{work}/1", f"{work}/2", config=config)
            buckets.run(None, band, config.num_buckets)
        minhash.MinhashDedupCluster(f"{work}/2", f"{work}/3", config).run()
        return sum(1 for _ in minhash.MinhashDedupFilter(f"{work}/3").run(documents(folder)))


def datatrove_filters():
    from datatrove.pipeline import filters

    set_up_datatrove()
    names = ("GopherRepetitionFilter", "GopherQualityFilter", "FineWebQualityFilter")
    return [getattr(filters, name)() for name in names]


def datatrove_quality(folder):
    rows = documents(folder)
    for each in datatrove_filters():
        rows = each.run(rows)
    return sum(1 for _ in rows)


def datatrove_decontaminate(folder, problems):
    from datatrove.pipeline.decont import n_grams

    set_up_datatrove()
    config = n_grams.NGramsDecontConfig(13, find_query_ngrams=True, find_overlap_ngrams=False)
    with tempfile.TemporaryDirectory() as work:
        # Its indexer needs lighteval, but only to fetch the tasks that are given here.
        n_grams.NGramsDecontIndexer._requires_dependencies = []
        indexer = n_grams.NGramsDecontIndexer(work, config=config)
        hashes = {
            h for row in problems for h in indexer.compute_hashes(row["answer"], row["question"])
        }
        np.array(list(hashes), config.hash_config.np_descr).tofile(f"{work}/task.index.hashes")
        return sum(1 for _ in n_grams.NGramsDecontFilter(work, config).run(documents(folder)))


def compare(name, transform, peer, folder, warm_up):
    ours(warm_up, transform), peer(warm_up)
    kept = []
    mine = cpu_seconds(lambda: kept.append(ours(folder, transform)))
    theirs = cpu_seconds(lambda: kept.append(peer(folder)))
    size = (folder / "a.jsonl").stat().st_size / 1e6
    rates = f"{size / mine:.1f} and {size / theirs:.2f} MB/s, keeping {kept[0]:,} and {kept[1]:,}"
    report(f"{name} against datatrove", f"{theirs / mine:.0f}x ({rates})")


def signatures(texts):
    """From shingles that are hashed already, and from texts, which only we normalise."""
    from rensa import RMinHash

    near = rc.transform("near_dedup")
    blocks = list(rc.Texts.of(texts).blocks(2**20))
    hashed = [loose_words(block).runs_by_row(5) for block in blocks]
    flat = [(shingles, offsets.astype(np.uint64)) for shingles, offsets in hashed]

    def shingles(text):
        words = text.split()
        return list(map(" ".join, zip(*(words[n:] for n in range(5)), strict=False)))

    strings = list(map(shingles, texts))
    size = sum(len(block.buffer) for block in blocks) / 1e6
    for measure, *runs in [
        (
            "signatures of texts, against rensa given their shingles",
            lambda: [near.signatures(*loose_words(block).runs_by_row(5)) for block in blocks],
            lambda: RMinHash.digest_matrix_from_token_sets(strings, 112, 1),
        ),
        (
            "signatures of hashed shingles, against rensa",
            lambda: [near.signatures(*each) for each in hashed],
            lambda: [RMinHash.digest_matrix_from_flat_token_hashes(*each, 112, 1) for each in flat],
        ),
        (
            "signatures of texts, against rensa",
            lambda: [near.signatures(*loose_words(block).runs_by_row(5)) for block in blocks],
            lambda: RMinHash.digest_matrix_from_token_sets(list(map(shingles, texts)), 112, 1),
        ),
    ]:
        mine, theirs = best_seconds(*runs, rounds=3)
        report(measure, f"{theirs / mine:.1f}x ({size / mine:.0f} and {size / theirs:.0f} MB/s)")


def agreement(texts):
    from datatrove.data import Document

    quality, filters, same = rc.transform("quality"), datatrove_filters(), 0
    for number, text in enumerate(texts, 1):
        verdicts = (each.filter(Document(text, "")) for each in filters)
        theirs = next((verdict[1] for verdict in verdicts if verdict is not True), None)
        mine = next(quality.broken_by(text), None)
        same += bool(mine) == bool(theirs)
        if bool(mine) != bool(theirs):
            print(f"  line {number}: ours {mine or 'kept'}, datatrove's {theirs or 'kept'}")
    report("documents on which quality decides as datatrove does", f"{same:,} of {len(texts):,}")


def main(path, benchmark, copies="4"):
    texts, problems = [row["text"] for row in records(path)], records(benchmark)
    many = list(varied(texts, int(copies), [row["question"] for row in problems]))
    pairs = {
        "name": "parallel",
        "test": benchmark,
        "source_field": "question",
        "target_field": "answer",
    }
    with tempfile.TemporaryDirectory() as work:
        folders = (
            write_documents(Path(work, "many"), many),
            write_documents(Path(work, "few"), many[:3]),
        )
        compare("near_dedup", "near_dedup", datatrove_minhash, *folders)
        compare("quality", "quality", datatrove_quality, *folders)
        clean = {"name": "decontaminate", "against": [pairs]}
        compare("decontaminate", clean, lambda f: datatrove_decontaminate(f, problems), *folders)
    signatures(many)
    agreement(texts)


if __name__ == "__main__":
    main(*sys.argv[1:])
