"""The datasets, the peers' inputs and the timing that layouts.py and mixtures.py share."""

import argparse
import itertools
import sysconfig
import time
from pathlib import Path

import attrs
import datasets
import numpy as np
import pyarrow as pa

import registry_core as rc

pa.set_cpu_count(1)
datasets.disable_progress_bars()


@attrs.frozen
class Lines(rc.Problem):
    """Every `join` lines of the files are one example. Without `join`, a whole file is."""

    paths: tuple[Path, ...]
    join: int | None = 1
    splits = ("train",)

    def parts(self, split):
        return list(self.paths) if self.join else [None]

    def read(self, part):
        if self.join is None:
            yield {"text": [path.read_text("utf-8", "replace") for path in self.paths]}
        else:
            lines = part.read_text("utf-8").splitlines()
            starts = range(0, len(lines), self.join)
            yield {"text": [" ".join(lines[at : at + self.join]) for at in starts]}


@attrs.frozen
class Noise(rc.Problem):
    """`millions` million examples of 10 to 50 random letters."""

    millions: int
    seed: int = 0
    splits = ("train",)

    def parts(self, split):
        return range(4 * self.millions)

    def read(self, part):
        rng = np.random.default_rng([self.seed, part])
        offsets = np.cumsum([0, *rng.integers(10, 51, 250_000).tolist()])
        yield {"text": rc.Texts(rng.integers(97, 123, offsets[-1], np.uint8).tobytes(), offsets)}


class Corpora:
    """Datasets made from the command line's folder of LM1B text, and kept in its work folder."""

    def __init__(self, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("lm1b", type=Path, help="a folder of LM1B files")
        parser.add_argument("work", type=Path, help="where to keep the datasets")
        arguments = parser.parse_args()
        self._work, self.files = arguments.work, sorted(arguments.lm1b.glob("news.en*"))
        self.whole = self._prepare("lm1b", Lines(self.files), "subword")

    def lm1b(self, third, join=1):
        problem = Lines(self.files[third::3], join)
        return self._prepare(f"lm1b-{third}-{join}", problem, self.whole.encoder)["train"]

    def python(self):
        library = Path(sysconfig.get_path("stdlib"))
        files = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
        return self._prepare("python", Lines(files, None), "subword")["train"]

    def noise(self, millions, seed):
        return self._prepare(f"noise-{millions}-{seed}", Noise(millions, seed), "byte")

    def _prepare(self, name, problem, encoder):
        out = self._work / name
        return rc.load(out) if out.exists() else rc.prepare(problem, encoder, out=out, workers=1)


def ragged(split):
    return rc.Ragged.concatenate(block["text"] for block in split.blocks())


def as_arrow(rows):
    column = pa.ListArray.from_arrays(rows.offsets.astype(np.int32), rows.values)
    # Given no fingerprint, datasets pickles the table for one, which fails with pyarrow 27.
    return datasets.Dataset(pa.table({"text": column}), fingerprint="ids")


def rates(forms, repeats=5):
    """Millions of tokens a second of CPU time. Each form returns an iterator of token counts.

    The forms take turns, so that a busy machine slows them alike.
    """
    best = dict.fromkeys(forms, 0.0)
    for _, (name, form) in itertools.product(range(repeats), forms.items()):
        start = time.process_time()
        tokens = sum(form())
        best[name] = max(best[name], tokens / (time.process_time() - start) / 1e6)
    return best


def totals(batches):
    return (batch["text_total"] for batch in batches)


def pad(table):
    """The quickest way found from Arrow to ids and a mask: no Python object for any row."""
    column = table["text"].combine_chunks()
    lengths = np.diff(column.offsets.to_numpy())
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = column.flatten().to_numpy()
    return ids, mask
