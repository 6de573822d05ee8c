"""The frame, tags, conversations, preferences and objectives."""

import itertools
import json
from functools import partial

import numpy as np
import objectives
import plain

import conversations
import registry_core as rc
from features.encoding import model_file
from features.rows import BOTH, COMMAND, feature, served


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


def talks(given):
    """A conversation for every 50 lines."""
    return conversations.write_conversations(given.folder / "a.talks.jsonl", given.size // 50)


@feature("prepare chat")
def chatting(given):
    ours = prepared("chat", conversations.SMOL, given, train=(path := talks(given)))["ours"]
    return {"ours": ours, "TRL": conversations.trl_preparation(path)}


@feature("prepare chat", through=COMMAND)
def chatting_by_command(given):
    """The peer makes no masks."""
    sides = prepared("chat", conversations.SMOL, given, train=(path := talks(given)))
    return sides | {"transformers": partial(plain.apply_template, conversations.SMOL, path)}


@feature("prepare preferences", through=BOTH)
def preferring(given):
    """The peer makes no masks."""
    rows = [json.loads(line)["messages"] for line in talks(given).read_text("utf-8").splitlines()]
    pairs = ({"chosen": a, "rejected": [*a[:-1], b[-1]]} for a, b in itertools.pairwise(rows))
    (path := given.folder / "a.pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    sides = prepared("preferences", conversations.SMOL, given, train=path)
    return sides | {"transformers": partial(plain.apply_template, conversations.SMOL, path)}


@feature("objective masked_lm")
def masking(given):
    """The peer has the rows in memory, as in the next two."""
    import transformers

    train = with_bert(rc.problem("text", train=given.file("b.txt")))
    tokenizer = transformers.AutoTokenizer.from_pretrained(objectives.BERT)
    collator = transformers.DataCollatorForLanguageModeling(tokenizer)
    rows = [[{"input_ids": row} for row in b["text"].tolist()] for b in train.windows(512, 32)]
    ours = served(train.windows, 512, 32, objective="masked_lm")
    return {"ours": ours, "transformers": served(map, collator, rows)}


@feature("objective span_corruption")
def corrupting(given):
    train = rc.prepare(rc.problem("text", train=given.file("b.txt")), "t5", workers=1)["train"]
    rows = [row for batch in train.windows(568, 32) for row in batch["text"]]
    loop = partial(objectives.corrupt_row, rng=np.random.default_rng(0))
    ours = served(train.windows, 512, 32, objective="span_corruption")
    return {"ours": ours, "a loop": served(map, loop, rows)}


@feature("layout skip_grams")
def pairing(given):
    """The peer makes the same pairs and trains on them too, with vectors of one number."""
    from gensim.models import Word2Vec

    problem = rc.problem("text", train=given.file("b.txt"))
    train = rc.prepare(problem, {"name": "word", "min_count": 5}, workers=1)["train"]
    sentences = [line.split() for line in given.lines]
    model = Word2Vec(sg=1, vector_size=1, negative=1, workers=1)
    model.build_vocab(sentences)
    theirs = partial(model.train, sentences, total_examples=len(sentences), epochs=1)
    return {"ours": served(train.batches, layout="skip_grams"), "gensim": theirs}
