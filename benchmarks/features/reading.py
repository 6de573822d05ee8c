"""Reading files of each format, and transforms."""

from functools import partial

import cleaning
import plain
from plain import exhaust

import registry_core as rc
from features.rows import BOTH, feature, served

# Each format's file, its options, a loop that reads it, and whether pyarrow does.
FORMATS = {
    "lines": ("a.txt", {}, plain.lines, True),
    "lines.gz": ("a.txt.gz", {}, plain.lines, True),
    "paragraphs": ("a.paragraphs", {"unit": "paragraph"}, plain.paragraphs, False),
    "aligned files": ("a.txt", {}, plain.aligned, False),
    "jsonl": ("a.jsonl", {}, plain.json_lines, True),
    "jsonl with values": (
        "a.jsonl", {"values": {"year": "int", "topic": "label"}}, plain.json_lines, True,
    ),
    "jsonl.zst": ("a.jsonl.zst", {}, plain.json_lines, True),
    "json": ("a.json", {}, plain.json_array, False),
    "csv": ("a.csv", {}, plain.table, True),
    "tsv": ("a.tsv", {}, plain.table, True),
    "parquet": ("a.parquet", {}, plain.arrow_rows, True),
    "xml": ("a.xml", {}, plain.segments, False),
    "tmx": ("a.tmx", {"source_field": "de", "target_field": "en"}, plain.units, False),
}  # fmt: skip


@feature("examples of {}", FORMATS)
def reading(name, given):
    file, options, loop, has_arrow = FORMATS[name]
    files = {"train": (path := given.file(file))}
    if loop is plain.aligned:
        files = {"train_source": path, "train_target": given.file("a.target")}
    kind = "parallel" if loop in (plain.aligned, plain.units) else "text"
    problem = rc.problem(kind, **files, **options)
    sides = {"ours": served(problem.examples, "train"), "a loop": served(loop, path)}
    if has_arrow:
        sides["pyarrow"] = served(plain.arrow_rows, path)
    if loop is plain.arrow_rows:
        del sides["a loop"]
    return sides


@feature("examples of rows in memory")
def rows_in_memory(given):
    import pyarrow

    return {
        "ours": lambda: exhaust(rc.problem("rows", train=given.lines).examples("train")),
        "pyarrow": lambda: pyarrow.table({"text": given.lines}).to_pylist(),
    }


TRANSFORMS = {
    "length": {"min_words": 5, "max_words": 50},
    "where": {"value": "year", "min": 2010},
    "normalize": {"form": "NFKC", "lowercase": True, "spaces": True},
    "template": {"fields": {"text": "<2de> {text}"}},
    "fill_in_middle": {},
    "dedup": {},
    "decontaminate": {},
    "decontaminate_ngrams": {"name": "decontaminate", "ngram": 8},
}


@feature("transform {}", TRANSFORMS)
def transforming(name, given):
    """The loop is quicker than datasets and datatrove."""
    path, valid, read, options = given.file("a.txt"), given.file("a.valid"), plain.lines, {}
    if name == "where":
        path, read, options = given.file("a.jsonl"), plain.json_lines, {"values": {"year": "int"}}
    options |= {"valid": valid} if name.startswith("decontaminate") else {}

    def ours():
        problem = rc.problem("text", train=path, **options)
        return problem.then({"name": name} | TRANSFORMS[name]).count("train")

    def loop():
        return sum(1 for _ in getattr(plain, name)(read(path), plain.lines(valid)))

    # The loop has a simpler idea of a word.
    assert abs(ours() - loop()) <= (given.size // 500 if name == "decontaminate_ngrams" else 0)
    return {"ours": ours, "a loop": loop}


@feature("transform {}", ["near_dedup", "quality"], through=BOTH)
def sifting(name, given):
    """Documents of ten lines, from a twentieth of the large text. The command also encodes them."""
    lines = given.lines[: max(100, given.size // 20)]
    texts = ["\n".join(lines[first : first + 10]) for first in range(0, len(lines), 10)]
    folder = cleaning.write_documents(given.new_folder(name) / "documents", texts)
    theirs = cleaning.datatrove_quality if name == "quality" else cleaning.datatrove_minhash
    options = ["--transform", name, "--encoder=byte", "--workers=1", "--out", given.out]
    return {
        "ours": partial(cleaning.ours, folder, name),
        "command": ["prepare", "text", "--path", folder, *options],
        "datatrove": partial(theirs, folder),
    }


@feature("examples, shuffled")
def shuffling(given):
    """The peer holds every row in memory."""
    problem = rc.problem("text", train=(path := given.file("a.txt")))
    return {
        "ours": served(problem.examples, "train", shuffle=True),
        "a loop": served(plain.shuffled, path),
    }
