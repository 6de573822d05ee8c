"""Each job as a plain script would do it, with the standard library or one other, and no checks.

Libraries are imported where they are used, so that a script's start-up is only its own.
"""

import collections
import itertools
import json


def exhaust(iterable):
    collections.deque(iterable, maxlen=0)


def opened(path):
    if path.suffix == ".gz":
        import gzip

        return gzip.open(path, "rt", encoding="utf-8")
    if path.suffix == ".zst":
        import zstandard

        return zstandard.open(path, "rt", encoding="utf-8")
    return path.open(encoding="utf-8")


def lines(path):
    with opened(path) as file:
        for line in file:
            yield {"text": line[:-1]}


def paragraphs(path):
    return ({"text": text} for text in path.read_text("utf-8").split("\n\n"))


def aligned(path):
    with opened(path) as sources, opened(path) as targets:
        for source, target in zip(sources, targets, strict=True):
            yield {"source": source[:-1], "target": target[:-1]}


def stories(path):
    return ({"text": text} for text in path.read_text("utf-8").split("\n<|endoftext|>\n"))


def talks(path):
    with opened(path) as sources, opened(path) as targets:
        for source, target in zip(sources, targets, strict=True):
            if not source.startswith("<"):
                yield {"source": source.strip(), "target": target.strip()}


def cleaned(paths, known):
    for row in itertools.chain.from_iterable(map(lines, paths)):
        yield {"text": " ".join([word if word in known else "UNK" for word in row["text"].split()])}


def remote_lines(url, options):
    import fsspec

    with fsspec.open(url, "rt", encoding="utf-8", **options) as file:
        for line in file:
            yield {"text": line[:-1]}


def shuffled(path):
    import random

    rows = list(lines(path))
    random.Random(0).shuffle(rows)
    return rows


def json_lines(path):
    from msgspec.json import decode

    with opened(path) as file:
        yield from map(decode, file)


def json_array(path):
    from msgspec.json import decode

    return decode(path.read_bytes())


def table(path):
    import csv

    tabs = {"delimiter": "\t", "quoting": csv.QUOTE_NONE} if path.suffix == ".tsv" else {}
    with opened(path) as file:
        for row in itertools.islice(csv.reader(file, **tabs), 1, None):
            yield {"text": row[0]}


def segments(path):
    from lxml import etree

    return ({"text": each.text} for each in etree.parse(path).iter("seg"))


def units(path):
    from lxml import etree

    pairs = etree.parse(path).iter("tu")
    return ({"source": each[0][0].text, "target": each[1][0].text} for each in pairs)


def arrow_column(path):
    import pyarrow.csv
    import pyarrow.json
    import pyarrow.parquet

    if path.suffix == ".parquet":
        return pyarrow.parquet.ParquetFile(path).read(["text"], use_threads=False)["text"]
    if ".jsonl" in path.suffixes:
        return pyarrow.json.read_json(path, pyarrow.json.ReadOptions(use_threads=False))["text"]
    is_csv, names = path.suffix == ".csv", ["text"] if ".txt" in path.suffixes else None
    return pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
        pyarrow.csv.ParseOptions(delimiter="," if is_csv else "\t", quote_char=is_csv and '"'),
        pyarrow.csv.ConvertOptions(include_columns=["text"]),
    )["text"]


def arrow_rows(path):
    return ({"text": text} for text in arrow_column(path).to_pylist())


def length(rows, held_out):
    return (row for row in rows if 5 <= len(row["text"].split()) <= 50)


def where(rows, held_out):
    return (row for row in rows if row["year"] >= 2010)


def normalize(rows, held_out):
    from unicodedata import normalize

    return ({"text": " ".join(normalize("NFKC", row["text"]).lower().split())} for row in rows)


def template(rows, held_out):
    return ({"text": f"<2de> {row['text']}"} for row in rows)


def dedup(rows, held_out):
    seen = set()
    return (row for row in rows if not (row["text"] in seen or seen.add(row["text"])))


def decontaminate(rows, held_out):
    held = {row["text"] for row in held_out}
    return (row for row in rows if row["text"] not in held)


def decontaminate_ngrams(rows, held_out):
    import re

    def ngrams(row):
        if len(words := re.findall(r"\w+", row["text"].lower())) < 8:
            return [row["text"]]
        return zip(*(words[first:] for first in range(8)), strict=False)

    held = set(itertools.chain.from_iterable(map(ngrams, held_out)))
    return (row for row in rows if held.isdisjoint(ngrams(row)))


def learn_word(paths):
    counts = collections.Counter()
    for path in paths:
        counts.update(path.read_text("utf-8").split())
    return counts.most_common()


def learn_subword(paths):
    import tokenizers

    library = tokenizers.Tokenizer(tokenizers.models.BPE())
    library.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=8000, show_progress=False)
    library.train(list(map(str, paths)), trainer)


def learn_sentencepiece(paths):
    import io

    import sentencepiece

    settings = {"hard_vocab_limit": False, "minloglevel": 2, "character_coverage": 1.0}
    sentencepiece.SentencePieceTrainer.train(
        input=list(map(str, paths)), model_writer=io.BytesIO(), vocab_size=8000, **settings
    )


def word_calls(word_list):
    """Functions that encode a text and decode its ids."""
    words = word_list.read_text("utf-8").split()
    number_of = {word: number for number, word in enumerate(words)}.get
    return (
        lambda text: [number_of(word, 2) for word in text.split()],
        lambda ids: " ".join([words[number] for number in ids]),
    )


def prepare_words(word_list, source, out):
    from encoder_peers import write

    encode, _ = word_calls(word_list)
    write(lambda texts: list(map(encode, texts)), source, out)


def prepare_bytes(source, out):
    import numpy as np

    data = np.fromfile(source, np.uint8)
    np.save(out / "ids", data.astype(np.uint16) + 2)
    np.save(out / "ends", np.flatnonzero(data == 10))


def prepare_values(source, out):
    import numpy as np

    rows = list(json_lines(source))
    texts = [row["text"].encode() for row in rows]
    np.save(out / "ids", np.frombuffer(b"\n".join(texts), np.uint8).astype(np.uint16) + 2)
    np.save(out / "lengths", list(map(len, texts)))
    np.save(out / "year", [row["year"] for row in rows])
    np.save(out / "topic", np.unique([row["topic"] for row in rows], return_inverse=True)[1])


def load(folder):
    import numpy as np

    ids = np.memmap(folder / "ids.bin", np.uint16, "r")
    return np.asarray(ids), np.asarray(np.load(folder / "offsets.npy", "r"))


def rows_of(folder, stop=None):
    ids, offsets = load(folder)
    return (ids[a:b] for a, b in itertools.pairwise(offsets[:stop].tolist()))


def decoded(folder, stop=None):
    tokens = json.loads((folder / "tokens.json").read_bytes())
    return (" ".join([tokens[n] for n in row.tolist()]) for row in rows_of(folder, stop))


def streams(folder, length, rows):
    """As in PyTorch's example of a word language model."""
    import numpy as np

    ids, _ = load(folder)
    ids = ids[: len(ids) // rows * rows].reshape(rows, -1)
    for at in range(1, ids.shape[1], length):
        text = ids[:, at : at + length].astype(np.int64)
        inputs = ids[:, at - 1 : at - 1 + text.shape[1]].astype(np.int64)
        yield {"text": text, "text_input": inputs, "text_mask": np.ones(text.shape, np.bool_)}


def export_megatron(folder, out):
    import numpy as np

    ids, offsets = load(folder)
    ids.tofile(out / "ids.bin")
    tables = np.diff(offsets).astype(np.int32), offsets[:-1] * 2, np.arange(len(offsets))
    (out / "ids.idx").write_bytes(b"".join(each.tobytes() for each in tables))


def export_parquet(folder, out):
    import pyarrow.parquet

    ids, offsets = load(folder)
    column = pyarrow.ListArray.from_arrays(offsets.astype("int32"), ids.astype("int32"))
    pyarrow.parquet.write_table(pyarrow.table({"text": column}), out / "ids.parquet")


def export_tfrecord(folder, out):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(out / "ids.tfrecord")) as writer:
        for row in rows_of(folder):
            example = tf.train.Example()
            example.features.feature["targets"].int64_list.value.extend(row.tolist())
            writer.write(example.SerializeToString())


def export_text(folder, out):
    (out / "text").write_text("\n".join(decoded(folder)), "utf-8")


def read_vectors(name, path, dim):
    import numpy as np

    if name == "npy":
        return np.load(path)
    if name == "paddle":
        return np.fromfile(path, np.float32, offset=16).reshape(-1, dim)
    if name == "paddle_text":
        return np.loadtxt(path, np.float32, delimiter=",", skiprows=1, usecols=range(dim))
    from gensim.models import KeyedVectors

    options = {"binary": name == "word2vec_binary", "no_header": name == "glove"}
    return KeyedVectors.load_word2vec_format(path, **options)


def write_vectors(name, vectors, path):
    import numpy as np

    if name == "npy":
        np.save(path, vectors)
    elif name == "paddle":
        vectors.tofile(path)
    elif name == "paddle_text":
        np.savetxt(path, vectors, "%.9g", ",")
    else:
        options = {"binary": name == "word2vec_binary", "write_header": name != "glove"}
        vectors.save_word2vec_format(path, **options)


def convert(source, path, target, out, dim):
    write_vectors(target, read_vectors(source, path, dim), out)


def list_plugins():
    """The names alone. Ours also imports each plugin, for its description."""
    import importlib.metadata

    import numpy  # noqa: F401  As any library of arrays does.

    print(importlib.metadata.entry_points(group="registry_core.problems").names)


def load_plugins():
    import importlib.metadata

    for each in importlib.metadata.distribution("registry-core").entry_points:
        print(each.name, each.group.startswith("registry_core.") and each.load())


def disk_usage(folder):
    for entry in folder.glob("*/*"):
        print(entry.name, sum(file.stat().st_size for file in entry.rglob("*")))


def tabulate_runs(folder):
    import tomllib

    for results in folder.rglob("results.json"):
        settings = tomllib.loads(results.with_name("resolved.toml").read_text("utf-8"))
        print(settings, json.loads(results.read_bytes()))


def copy_folder(source, target):
    import shutil

    shutil.copytree(source, target)


def run_pytest(file):
    import pytest

    assert not pytest.main([str(file), "-p", "no:cacheprovider", "--noconftest"])


def describe(folder):
    ids, offsets = load(folder)
    print(len(offsets) - 1, len(ids))


def show(folder):
    print(*decoded(folder, 6), sep="\n")


def verify(folder):
    import hashlib

    for path in folder.rglob("*.*"):
        if path.is_file():
            print(hashlib.sha256(path.read_bytes()).hexdigest())


def run_with_hydra(folder):
    import hydra

    with hydra.initialize_config_dir(str(folder), version_base=None):
        hydra.compose(overrides=["+steps=1"])
        describe(folder)


def prepare_tags(model, source, out):
    import numpy as np
    import tokenizers

    library, classes, ids, tags = tokenizers.Tokenizer.from_file(model), {}, [], []
    sentences = [
        [line.split() for line in block.split("\n")]
        for block in source.read_text("utf-8").strip().split("\n\n")
    ]
    words = [[cells[0] for cells in sentence] for sentence in sentences]
    rows = library.encode_batch(words, is_pretokenized=True)
    for sentence, row in zip(sentences, rows, strict=True):
        ids += row.ids
        for before, word in itertools.pairwise([None, *row.word_ids]):
            is_first = word is not None and word != before
            tags.append(classes.setdefault(sentence[word][-1], len(classes)) if is_first else -100)
    np.save(out / "ids", np.array(ids, np.uint16))
    np.save(out / "tags", np.array(tags, np.int32))


def framed_pairs(firsts, seconds, opening, separator, batch_size):
    import numpy as np

    order = np.random.default_rng(0).permutation(len(firsts)).tolist()
    for start in range(0, len(order), batch_size):
        chosen = order[start : start + batch_size]
        rows = [[opening, *firsts[n], separator, *seconds[n], separator] for n in chosen]
        ids, types = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
        for place, (number, row) in enumerate(zip(chosen, rows, strict=True)):
            ids[place, : len(row)] = row
            types[place, len(firsts[number]) + 2 : len(row)] = 1
        yield ids, types, ids > 0


def dropped(path, count):
    numbered = enumerate(lines(path), 1)
    found = ((line, row) for line, row in numbered if not 5 <= len(row["text"].split()) <= 50)
    print(*itertools.islice(found, count), sep="\n")


def apply_template(model, path):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    return tokenizer.apply_chat_template(
        [talk for row in json_lines(path) for talk in row.values()]
    )


def fill_in_middle(rows, held_out):
    import random

    rng = random.Random(0)
    for text in (row["text"] for row in rows):
        if rng.random() < 0.5:
            a, b = sorted(rng.randrange(len(text) + 1) for _ in range(2))
            text = f"<fim_prefix>{text[:a]}<fim_suffix>{text[b:]}<fim_middle>{text[a:b]}"
        yield {"text": text}
