"""Updating a dataset, and finding where its rows come from."""

import itertools
from functools import partial

import encoder_peers
import numpy as np
import plain
from plain import exhaust

import registry_core as rc
from features.encoding import model_file
from features.rows import BOTH, COMMAND, feature, served

FILES = 21


@feature("prepare --update", through=BOTH)
def updating(given):
    """One file of 21 is new each time. The peers are told which, and encode only that one."""
    folder, out, model = given.new_folder("text"), given.new_folder("ids"), model_file("GPT-2")
    for number in range(FILES):
        (new := folder / f"{number:02}.txt").write_text("\n".join(given.lines[number::FILES]))
    text, edits = new.read_text(), itertools.count()
    encoder = {"name": "huggingface", "tokenizer": model}
    rc.prepare(rc.problem("text", path=folder), encoder, out=out, workers=1)
    given.do_before_each(lambda: new.write_text(f"{text} {next(edits)}\n"))
    options = ["--encoder=huggingface", f"--set=encoder.tokenizer={model}", "--workers=1"]
    return {
        "ours": lambda: rc.prepare(
            rc.problem("text", path=folder), encoder, out=out, workers=1, update=True
        ),
        "command": ["prepare", "text", "--path", folder, *options, "--out", out, "--update"],
        "gigatoken": partial(encoder_peers.with_gigatoken, model, new, given.out),
        "tokenizers": partial(encoder_peers.with_tokenizers, model, new, given.out),
    }


@feature("{}", ["split.provenance", "batches.trace"])
def finding(name, given):
    """A tenth of the rows. The peer has an array with the line of each."""
    train, lines = given.train, np.arange(1, len(given.train) + 1)
    batches = train.batches(batch_size=100)
    taken = list(itertools.islice(batches, len(train) // 1000))
    rows = [number for batch in taken for number in batch["index"].tolist()]
    ours = {"split.provenance": (train.provenance, rows), "batches.trace": (batches.trace, taken)}
    return {
        "ours": served(map, *ours[name]),
        "NumPy": lambda: exhaust(("a.txt", int(lines[number])) for number in rows),
    }


@feature("show --step 1000000 of a mixture, {}", ["padded", "windows", "packed"], through=COMMAND)
def stepping(layout, given):
    """The script prints rows that it need not look for."""
    size = "max_tokens = 4096" if layout == "padded" else "length = 1024, batch_size = 8"
    sources = (f"mix.sources.{name}.dataset = '{given.dataset.path}'\n" for name in "ab")
    (file := given.folder / "step.toml").write_text(
        f"batches = {{layout = '{layout}', {size}}}\n{''.join(sources)}"
    )
    return {
        "command": ["show", file, "--step=1000000"],
        "a script": partial(plain.show, given.plain_dataset),
    }


@feature("show --dropped", through=COMMAND)
def dropping(given):
    path, length = given.file("a.txt"), "{name='length', min_words=5, max_words=50}"
    return {
        "command": ["show", "text", "--path", path, "--transform", length, "--dropped", "-n1000"],
        "a script": partial(plain.dropped, path, 1000),
    }
