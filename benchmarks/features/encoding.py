"""Learning vocabularies, preparing, and the calls of encoders."""

from functools import partial

import encoder_peers
import numpy as np
import plain

import registry_core as rc
from features.rows import BOTH, feature, served


def model_file(name):
    import encoders

    try:
        return encoders.model_file(name)
    except OSError as error:
        raise rc.DownloadError(f"the {name} tokenizer cannot be downloaded") from error


LEARNERS = {
    "word": "collections.Counter",
    "subword": "tokenizers",
    "sentencepiece": "sentencepiece",
}


@feature("learn {}", [*LEARNERS, "subword from two problems"])
def learning(case, given):
    name, *more = case.split()
    paths = [given.file("a.twentieth" if name == "sentencepiece" else "a.txt")]
    paths = [given.file("a.twentieth"), given.file("a.valid")] if more else paths
    problems = [rc.problem("text", train=path) for path in paths]
    return {
        "ours": partial(rc.fit, {"name": name, "size": 8000}, problems),
        LEARNERS[name]: partial(getattr(plain, f"learn_{name}"), paths),
    }


def encoder_table(name, given):
    """With its vocabulary given, as the peers' is."""
    if name == "subword":
        return {"name": name, "vocab": next(given.dataset.path.rglob("vocab.subwords"))}
    if name == "word":
        return {"name": name, "vocab": given.word_list}
    if name == "sentencepiece":
        return {"name": name, "model": model_file("T5")}
    if name == "huggingface":
        return {"name": name, "tokenizer": model_file("GPT-2")}
    return {"name": name}


ENCODERS = ["byte", "word", "subword", "sentencepiece", "t5", "huggingface"]


@feature("prepare {}", [*ENCODERS, "byte with values"], through=BOTH)
def preparing(case, given):
    name, *has_values = case.split()
    path, out = given.file("a.jsonl" if has_values else "a.txt"), given.out
    table, values = encoder_table(name, given), {"year": "int", "topic": "label"}
    rc.create("encoder", table).encode("")  # Downloads T5's model.
    settings = [f"--set=encoder.{key}={value}" for key, value in table.items() if key != "name"]
    if has_values:
        settings += [f"--set=problem.values.{key}={value}" for key, value in values.items()]
        peers = {"a script": partial(plain.prepare_values, path, out)}
    elif name == "byte":
        peers = {"NumPy": partial(plain.prepare_bytes, path, out)}
    elif name == "word":
        peers = {"a dict": partial(plain.prepare_words, given.word_list, path, out)}
    else:  # No other library has subword's ids, so its peers are those of GPT-2.
        is_t5 = name in ("sentencepiece", "t5")
        model = model_file("T5" if is_t5 else "GPT-2")
        libraries = ["sentencepiece"] if is_t5 else ["gigatoken"]
        # On the large text, tokenizers is far slower than gigatoken: see encoders.py.
        libraries += ["tokenizers"] * (not is_t5 and not given.is_large)
        peers = {
            each: partial(getattr(encoder_peers, f"with_{each}"), model, path, out)
            for each in libraries
        }
    problem = rc.problem("text", train=path, values=values if has_values else {})
    options = ["--path", path, "--encoder", name, *settings, "--workers", 1, "--out", out]
    ours = partial(rc.prepare, problem, table, out=out, workers=1)
    return {"ours": ours, "command": ["prepare", "text", *options], **peers}


@feature("prepare again")
def reusing(given):
    """Each side finds what it made before."""
    import datasets

    path, out = given.file("b.txt"), given.new_folder("again")
    sides = {
        "ours": lambda: rc.prepare(rc.problem("text", train=path), "byte", out=out / "ids"),
        "datasets": partial(datasets.load_dataset, "text", data_files=str(path), cache_dir=out),
    }
    for side in sides.values():
        side()
    return sides


def library_calls(name, given):
    """A peer's name, and its calls that encode a text, decode a row and encode a list."""
    if name == "byte":
        return (
            "a loop",
            lambda text: [byte + 2 for byte in text.encode()],
            lambda ids: bytes([number - 2 for number in ids]).decode(),
            lambda texts: np.frombuffer("".join(texts).encode(), np.uint8).astype(np.uint16) + 2,
        )
    if name == "word":
        encode, decode = plain.word_calls(given.word_list)
        return "a dict", encode, decode, lambda texts: list(map(encode, texts))
    if name == "t5":
        import sentencepiece

        library = sentencepiece.SentencePieceProcessor(model_file("T5"), num_threads=1)
        return "sentencepiece", library.encode, library.decode, library.encode
    import tokenizers

    library = tokenizers.Tokenizer.from_file(model_file("GPT-2"))
    library = library.compile() if hasattr(library, "compile") else library
    encode_batch = encoder_peers.batch_encoder(model_file("GPT-2"))
    return "tokenizers", lambda text: library.encode(text).ids, library.decode, encode_batch


CALLS = ["encode", "decode", "encode_batch", "decode_batch", "encode_padded"]


@feature("{} with {}", CALLS, [name for name in ENCODERS if name != "sentencepiece"])
def calling(call, name, given):
    """On a twentieth of the large text. Each side has met the lines before."""
    lines = given.lines[: max(1000, given.size // 20)]
    if name not in given.encoders:
        encoder = rc.create("encoder", encoder_table(name, given))
        given.encoders[name] = encoder, *library_calls(name, given)
    encoder, peer, encode, decode, encode_batch = given.encoders[name]

    def padded():
        rows = map(encode, lines) if name == "byte" else encode_batch(lines)
        ids = np.zeros((len(lines), 128), np.int32)
        for target, row in zip(ids, rows, strict=True):
            target[: len(row)] = row[:128]

    if call.startswith("decode"):
        rows, theirs = encoder.encode_batch(lines).tolist(), list(map(encode, lines))
        ours = served(map, encoder.decode, rows)
        ours = ours if call == "decode" else partial(encoder.decode_batch, rows)
        return {"ours": ours, peer: served(map, decode, theirs)}
    ours, theirs = {
        "encode": (served(map, encoder.encode, lines), served(map, encode, lines)),
        "encode_batch": (partial(encoder.encode_batch, lines), partial(encode_batch, lines)),
        "encode_padded": (partial(encoder.encode_padded, lines, max_num_tokens=128), padded),
    }[call]
    return {"ours": ours, peer: theirs}
