"""The frame, tags, conversations, preferences and objectives."""

from functools import partial

import plain

import registry_core as rc
from features.encoding import model_file
from features.rows import BOTH, feature, served


def prepared(name, model, given, **options):
    """Our sides for preparing the problem `name` with a Hugging Face tokenizer."""
    encoder = {"name": "huggingface", "tokenizer": model}
    settings = [f"--set=problem.{key}={value}" for key, value in options.items()]
    settings += ["--encoder=huggingface", f"--set=encoder.tokenizer={model}"]
    return {
        "ours": lambda: rc.prepare(rc.problem(name, **options), encoder, out=given.out, workers=1),
        "command": ["prepare", name, *settings, "--workers=1", "--out", given.out],
    }


def with_bert(problem):
    encoder = {"name": "huggingface", "tokenizer": model_file("BERT"), "eos": "[SEP]"}
    return rc.prepare(problem, encoder, workers=1)["train"]


@feature("batches of pairs in BERT's frame")
def framing(given):
    """The loop has each side's ids in lists."""
    files = {"train_source": given.file("b.txt"), "train_target": given.file("b.target")}
    train = with_bert(rc.problem("parallel", **files))
    sides = [[row[field][:-1].tolist() for row in train] for field in train.fields]
    return {
        "ours": served(train.batches, batch_size=32, join=True, bare=True, by_length=False),
        "a loop": served(plain.framed_pairs, *sides, 101, 102, 32),
    }


@feature("prepare tagged", through=BOTH)
def tagging(given):
    path, model = given.file("a.conll"), model_file("BERT")
    theirs = partial(plain.prepare_tags, model, path, given.out)
    return prepared("tagged", model, given, train=path) | {"tokenizers": theirs}
