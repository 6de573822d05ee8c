"""Time each layout with a tokenizer's frame or a loss mask, and seeks in a mixture, on one core.

    python benchmarks/frames.py LM1B_FOLDER WORK_FOLDER [--against PYTHON]

PYTHON is an interpreter with another release of registry-core, which is timed on the same text.
"""

import argparse
import itertools
import logging
import subprocess
import sys
import time
from pathlib import Path

import attrs

import registry_core as rc

BERT, GPT2 = "google-bert/bert-base-uncased", "openai-community/gpt2"
LINES = 200_000
CASES = {
    "BERT, padded": (BERT, "text", "batches", {"max_tokens": 4096}),
    "BERT, truncated": (
        *(BERT, "text", "batches"),
        {"batch_size": 128, "max_length": 48, "too_long": "truncate"},
    ),
    "BERT, joined pairs": (BERT, "pairs", "batches", {"max_tokens": 4096, "join": True}),
    "GPT-2, padded": (GPT2, "text", "batches", {"max_tokens": 4096, "shift": True}),
    "GPT-2, packed": (GPT2, "text", "packed", {"length": 1024, "batch_size": 8, "shift": True}),
    "GPT-2, packed pairs": (
        *(GPT2, "pairs", "packed"),
        {"length": 1024, "batch_size": 8, "shift": True, "join": True},
    ),
    "GPT-2, windows": (GPT2, "text", "windows", {"length": 1024, "batch_size": 8, "shift": True}),
    "GPT-2, streams": (GPT2, "text", "streams", {"length": 35, "global_batch_size": 20}),
}


@attrs.frozen
class News(rc.Problem):
    """Each line, each two lines as a pair, or six turns of four lines with every second scored."""

    folder: Path
    form: str
    splits = ("train",)

    @property
    def fields(self):
        return ("source", "target") if self.form == "pairs" else ("text",)

    @property
    def tracks(self):
        return {"text_mask": rc.Track("text")} if self.form == "masked" else {}

    def read(self, split):
        files = sorted(self.folder.glob("news.en*"))
        lines = itertools.chain.from_iterable(f.read_text("utf-8").splitlines() for f in files)
        lines = [line[:600] for line in itertools.islice(lines, LINES)]
        if self.form in ("text", "pairs"):
            yield {f: lines[n :: len(self.fields)] for n, f in enumerate(self.fields)}
            return
        turns = ["".join(lines[first : first + 4]) for first in range(0, len(lines), 4)]
        talks = [turns[first : first + 6] for first in range(0, len(turns), 6)]
        block = {"text": list(map("".join, talks))}
        ends = (itertools.accumulate(map(len, talk), initial=0) for talk in talks)
        masks = [list(itertools.pairwise(each))[1::2] for each in ends]
        yield block | {"text_mask": masks} if self.form == "masked" else block


def train(arguments, tokenizer, form):
    out = arguments.work / f"{rc.__version__}-{Path(tokenizer).name}-{form}"
    if not (out / "manifest.json").exists():
        encoder = rc.encoder("huggingface", tokenizer=tokenizer)
        rc.prepare(News(arguments.lm1b, form), encoder, out=out, workers=1)
    return rc.load(out)["train"]


def seconds(split, call, options):
    """The CPU time of an epoch, from the call on."""
    start = time.process_time()
    for _ in getattr(split, call)(**options):
        pass
    return time.process_time() - start


def serve_timings(arguments):
    """Time the case named on each line of input."""
    splits = {key: train(arguments, *key) for key in {case[:2] for case in CASES.values()}}
    for name in map(str.strip, sys.stdin):
        print(seconds(splits[CASES[name][:2]], *CASES[name][2:]), flush=True)


def compare_releases(arguments, report):
    """The releases take turns, so that a busy spell hits both alike."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    timers = [
        subprocess.Popen([python, __file__, arguments.lm1b, arguments.work, "--serve"], **pipes)
        for python in filter(None, [sys.executable, arguments.against])
    ]
    for name in CASES:
        times = [[] for _ in timers]
        for _, (timer, own) in itertools.product(range(9), zip(timers, times, strict=True)):
            print(name, file=timer.stdin, flush=True)
            own.append(float(timer.stdout.readline()))
        ours, *other = map(min, times)
        ratios = (f" against {each * 1e3:.0f} ms: {each / ours:.2f}x" for each in other)
        report(f"an epoch: {name}", f"{ours * 1e3:.0f} ms{''.join(ratios)}")
    for timer in timers:
        timer.communicate()


def time_seeks(arguments, report):
    """Fewer steps are taken where a million would be slow. The time is linear in them."""
    lines, talks = (train(arguments, GPT2, form) for form in ("text", "unmasked"))
    for name, split, options, steps in (
        ("windows of 1024 x 8", talks, {"length": 1024, "batch_size": 8}, 10**6),
        ("32 sentences", lines, {"batch_size": 32}, 10**6),
        ("8,192 tokens of documents", talks, {"max_tokens": 8192}, 10**6),
        ("4,096 tokens of sentences", lines, {"max_tokens": 4096}, 10**5),
        (
            "packed documents, 2048 x 8",
            talks,
            {"layout": "packed", "length": 2048, "batch_size": 8},
            10**5,
        ),
    ):
        start = time.process_time()
        batches = rc.mix({"a": split, "b": split}, {"a": 3, "b": 1}).batches(**options)
        batches.seek(steps)
        batches.trace(next(batches))
        report(f"step {steps:,} of a mixture: {name}", f"{time.process_time() - start:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lm1b", type=Path, help="a folder of LM1B files")
    parser.add_argument("work", type=Path, help="where to keep the datasets")
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.serve:
        serve_timings(arguments)
        return
    from harness import report  # The other release's interpreter need not have psutil.

    compare_releases(arguments, report)
    time_seeks(arguments, report)
    from batch_data import ragged
    from layouts import compare_windows

    lines, path = train(arguments, GPT2, "text"), arguments.work / "ids.bin"
    ragged(lines).values.astype("uint16").tofile(path)
    compare_windows(lines, path, 1024, 8, "")
    splits = [train(arguments, GPT2, form) for form in ("masked", "unmasked")]
    options = {"length": 4096, "batch_size": 2, "shift": True}
    turns = [[seconds(split, "packed", options) for split in splits] for _ in range(9)]
    masked, unmasked = map(min, zip(*turns, strict=True))
    result = f"{masked * 1e3:.0f} ms against {unmasked * 1e3:.0f} ms: {unmasked / masked:.2f}x"
    report("an epoch: packed with a loss mask, against without", result)


if __name__ == "__main__":
    main()
