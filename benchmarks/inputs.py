"""The files and datasets that all.py's rows work on. Each is made when it is first asked for.

The text is LM1B's held-out files, if REGISTRY_CORE_TEST_DATA names a folder that holds them, and
otherwise the distinct lines of installed Python source. Neither repeats.
"""

import contextlib
import csv
import functools
import gzip
import json
import os
import shutil
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import zstandard

import registry_core as rc

NEWS = "data/lm1b/heldout-monolingual.tokenized.shuffled"
DIM = 100


@functools.cache
def text():
    """A description of the text, and its lines."""
    folder = os.environ.get("REGISTRY_CORE_TEST_DATA")
    if folder and (news := Path(folder, NEWS)).is_dir():
        files = sorted(news.iterdir())
        lines = (line for file in files for block in rc.read_lines(file) for line in block)
        return "LM1B's held-out news", list(lines)
    from encoders import source_files

    lines = (" ".join(line.split()) for file in source_files() for line in file.split("\n"))
    # Some lines of code would make a file look like JSON or XML, or be illegal in XML.
    fit = (line for line in lines if line[:1].isalpha() and line.isprintable())
    return "installed Python source", list(dict.fromkeys(fit))


class Inputs:
    def __init__(self, folder, size):
        self.folder, self.size, self.out = folder, size, folder / "out"
        self.is_large, self.encoders = size >= 10_000, {}
        self.for_this_row, self._before_each = contextlib.ExitStack(), []
        folder.mkdir()

    def reset(self):
        """Leave an empty folder `out`, and no remembered hash of the text."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        for file in self.folder.glob("a.*"):
            file.touch()
        for action in self._before_each:
            action()

    def do_before_each(self, action):
        """Call `action`, untimed, before each run of the current row."""
        self._before_each.append(action)
        self.for_this_row.callback(self._before_each.clear)

    def new_folder(self, name):
        return Path(tempfile.mkdtemp(prefix=name.partition("/")[0], dir=self.folder))

    @functools.cached_property
    def lines(self):
        return text()[1][: self.size]

    @functools.cached_property
    def records(self):
        return [
            {"text": line, "year": 2000 + number % 25, "topic": f"topic {number % 7}"}
            for number, line in enumerate(self.lines)
        ]

    def file(self, name):
        """The lines in the format that the name's extension stands for."""
        if not (path := self.folder / name).exists():
            self._write(path)
        return path

    def _write(self, path):
        if compress := {".gz": gzip.compress, ".zst": zstandard.compress}.get(path.suffix):
            path.write_bytes(compress(self.file(path.stem).read_bytes()))
        elif path.suffix == ".parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(self.records), path)
        elif path.suffix == ".csv":
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([self.records[0], *map(dict.values, self.records)])
        else:
            path.write_bytes("".join(f"{line}\n" for line in self._lines_of(path)).encode())

    def _lines_of(self, path):
        escaped = map(escape, self.lines)
        match path.suffix:
            case ".jsonl":
                return (json.dumps(record, ensure_ascii=False) for record in self.records)
            case ".json":
                return [json.dumps(self.records, ensure_ascii=False)]
            case ".tsv":
                rows = self.records[0], *map(dict.values, self.records)
                return ("\t".join(map(str, row)) for row in rows)
            case ".tmx":
                side = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
                units = (f"<tu>{side('de', each)}{side('en', each)}</tu>" for each in escaped)
                return ['<tmx version="1.4"><header/><body>', *units, "</body></tmx>"]
            case ".xml":
                segments = (f'<seg id="{n}">{each}</seg>' for n, each in enumerate(escaped, 1))
                return ['<srcset><doc docid="a">', *segments, "</doc></srcset>"]
            case ".paragraphs":
                return (line + "\n" * (n % 5 == 4) for n, line in enumerate(self.lines))
            case ".stories":
                return (x + "\n<|endoftext|>" * (n % 5 == 4) for n, x in enumerate(self.lines))
            case ".conll":
                tagged = (
                    [f"{w} {'B-name' if w.istitle() else 'O'}" for w in x.split()]
                    for x in self.lines
                )
                return ("\n".join(words) + "\n" for words in tagged)
            case ".valid":
                return self.lines[::50]
            case ".twentieth":
                return self.lines[: max(1000, self.size // 20)]
        return self.lines

    @functools.cached_property
    def dataset(self):
        problem = rc.problem("text", train=self.file("a.txt"))
        return rc.prepare(problem, "subword", out=self.folder / "dataset", workers=1)

    @functools.cached_property
    def train(self):
        return self.dataset["train"]

    @functools.cached_property
    def ids(self):
        return rc.Ragged.concatenate(block["text"] for block in self.train.blocks())

    @functools.cached_property
    def plain_dataset(self):
        """The same ids as a plain script would keep them."""
        (folder := self.folder / "plain").mkdir()
        self.ids.values.astype(np.uint16).tofile(folder / "ids.bin")
        np.save(folder / "offsets.npy", self.ids.offsets)
        (folder / "tokens.json").write_text(json.dumps(list(self.dataset.encoder.tokens())))
        return folder

    @functools.cached_property
    def word_list(self):
        words = ["<pad>", "<EOS>", "<UNK>", *dict.fromkeys(" ".join(self.lines).split())]
        (path := self.folder / "words").write_bytes("\n".join([*words[:30_000], ""]).encode())
        return path

    @functools.cached_property
    def table(self):
        from embeddings import random_table

        return random_table(max(1000, self.size // 10), DIM)

    def table_file(self, name):
        if not (path := self.folder / f"table.{name}").exists():
            rc.embedding_format(name).write(self.table, path)
        return path
