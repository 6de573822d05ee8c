"""Exports and files of vectors."""

import itertools
from functools import partial

import numpy as np
import plain
from inputs import DIM

import registry_core as rc
from features.rows import BOTH, COMMAND, feature

EXPORTERS = {"megatron": "NumPy", "parquet": "pyarrow", "tfrecord": "TensorFlow", "text": "a loop"}


@feature("export {}", EXPORTERS, through=BOTH)
def exporting(name, given):
    theirs = partial(getattr(plain, f"export_{name}"), given.plain_dataset, given.out)
    options = {"train_shards": 1} if name == "tfrecord" else {}  # One file, as the peer writes.
    settings = [f"--set={key}={value}" for key, value in options.items()]
    return {
        "ours": partial(rc.exporter(name, **options).export, given.dataset, given.out),
        "command": ["export", given.dataset.path, "--to", name, "--out", given.out, *settings],
        EXPORTERS[name]: theirs,
    }


VECTORS = dict.fromkeys(["word2vec_text", "word2vec_binary", "glove"], "gensim")
VECTORS |= dict.fromkeys(["npy", "paddle", "paddle_text"], "NumPy")


@feature("{} vectors as {}", ["read", "write"], VECTORS)
def embedding_files(action, name, given):
    path, out, ours = (
        given.table_file(name),
        given.out / "table",
        rc.embedding_format(name, dim=DIM),
    )
    theirs = partial(plain.read_vectors, name, path, DIM)
    if action == "read":
        return {"ours": partial(ours.read, path), VECTORS[name]: theirs}
    return {
        "ours": partial(ours.write, ours.read(path), out),
        VECTORS[name]: partial(plain.write_vectors, name, theirs(), out),
    }


@feature("convert {} to {}", ["glove"], ["word2vec_binary"], through=COMMAND)
@feature("convert {} to {}", ["paddle"], ["paddle_text"], through=COMMAND)
def converting(source, target, given):
    path, out = given.table_file(source), given.out / "table"
    return {
        "command": ["convert", path, out, "--from", source, "--to", target, f"--set=dim={DIM}"],
        VECTORS[source]: partial(plain.convert, source, path, target, out, DIM),
    }


@feature("align vectors to an encoder")
def aligning(given):
    encoder = rc.encoder("word", vocab=given.word_list)
    vectors = given.table.vectors
    words = encoder.tokens()[::-1][: len(vectors)]

    def theirs():
        rows, matrix = dict(zip(words, itertools.count())), np.zeros((encoder.vocab_size, DIM), "f")
        for number, word in enumerate(encoder.tokens()):
            if word in rows:
                matrix[number] = vectors[rows[word]]

    return {"ours": lambda: rc.Embeddings(vectors, words).aligned_to(encoder), "a loop": theirs}
