"""Prepare one text file with T5's model, beside the sentencepiece library alone.

    pip install psutil
    python benchmarks/pretrained.py CORPUS

CORPUS is a folder that holds LM1B, from which 60 MB of lines are taken. Ours is the whole command,
from starting Python to the finished dataset. The library's is one call of its batch encode on one
thread, with the lines already in memory. The model is downloaded if it is not in the cache.
"""

import argparse
import tempfile
from pathlib import Path

import sentencepiece
from harness import best_of, registry_core, report

import registry_core as rc

TEXT_BYTES = 60_000_000
REPEATS = 3


def take_lines(corpus):
    lines, size = [], 0
    for example in rc.problem("lm1b/word", path=corpus).examples("all"):
        lines.append(example["text"])
        size += len(example["text"].encode()) + 1
        if size >= TEXT_BYTES:
            break
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    lines = take_lines(parser.parse_args().corpus)
    library = sentencepiece.SentencePieceProcessor(model_proto=rc.encoder("t5").serialized())
    with tempfile.TemporaryDirectory() as scratch:
        text = Path(scratch, "text.txt")
        megabytes = text.write_bytes("".join(f"{line}\n" for line in lines).encode()) / 1e6
        ours, theirs = [], []
        for turn in range(REPEATS):  # In turns, so that both meet the same load.
            out = Path(scratch, f"ids{turn}")
            arguments = ["--encoder", "t5", "--path", text, "--workers", 1, "--out", out]
            ours.append(registry_core("prepare", "text", *arguments))
            theirs.append(best_of(1, lambda: library.encode(lines, num_threads=1)))
        stored = [row[:-1] for b in rc.load(out)["train"].blocks() for row in b["text"].tolist()]
        assert stored == library.encode(lines)
    own, peer = megabytes / min(ours).seconds, megabytes / min(theirs)
    report(
        f"prepare text --encoder t5, one worker, {megabytes:.0f} MB",
        f"{own:.1f} MB/s against {peer:.1f} MB/s: {own / peer:.2f}x",
        "0.8x",
    )
    report("its peak memory", f"{max(run.peak_mb for run in ours):.0f} MB")


if __name__ == "__main__":
    main()
