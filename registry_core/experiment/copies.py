"""Keep each source's held-out rows out of the other sources of a mixture, or report them."""

import contextlib
import itertools
import json
import logging
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from registry_core.arrays import offsets_of
from registry_core.io.atomic import atomic_write
from registry_core.io.cache import cache_folder, working_on
from registry_core.io.checksums import digest_of
from registry_core.kinds.problem import Problem
from registry_core.kinds.transform import Transform
from registry_core.kinds.transformed import Setting, Transformed
from registry_core.preparing.encoders import Encoders
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.overlap import Overlap, Share
from registry_core.preparing.workers import Workers
from registry_core.rows.blocks import Block
from registry_core.rows.copies import held_out_splits
from registry_core.rows.workplace import Workplace
from registry_core.store.dataset import Dataset

log = logging.getLogger(__name__)

_BLOCK_IDS = 2**18
_MOST_SEARCHED = 2**26  # Ids of a dataset's train. All of a corpus would take hours to fetch.


@attrs.define(eq=False)
class Decoded(Problem):
    """The rows of a prepared dataset, as its encoders give them back."""

    digests: dict[str, str]
    step: int = 1  # Of train it has one shard in so many.
    dataset: Dataset = attrs.field(init=False)

    @classmethod
    def of(cls, dataset: Dataset, step: int = 1) -> Self:
        rows = cls({name: split.digest for name, split in dataset.items()}, step)
        rows.dataset = dataset
        return rows

    splits = property(lambda self: tuple(self.digests))
    fields = property(lambda self: self.dataset.fields)
    values = property(lambda self: self.dataset.value_types)

    @property
    def cut_splits(self) -> Sequence[str]:
        was_cut = self.dataset.manifest.recipe.problem.options.get("valid_fraction")
        return ("valid",) if was_cut and "valid" in self.digests else ()

    def parts(self, split: str) -> list[tuple[str, range]]:
        ends = offsets_of([shard.examples for shard in self.dataset.manifest.splits[split].shards])
        parts = [(split, range(*bounds)) for bounds in itertools.pairwise(ends)]
        return parts[:: self.step] if split == "train" else parts

    def read(self, part: tuple[str, range]) -> Iterator[Block]:
        split, rows = self.dataset[part[0]], part[1]
        size = max(1, _BLOCK_IDS * len(split) // split.totals().tokens)
        for first in rows[::size]:
            taken = split.take(np.arange(first, min(first + size, rows.stop)))
            texts = {f: self.dataset.encoders[f].decode_batch(taken[f]) for f in self.fields}
            yield texts | {name: taken[name] for name in self.values}


def mixed_problems(
    own: Mapping[str, tuple[Problem, Sequence[Transform]]],
    shared: Sequence[Transform],
    datasets: Mapping[str, Dataset],
    as_released: bool,
) -> dict[str, Problem]:
    """Each problem after its own transforms and the `shared` ones, with the sources it must see."""
    alone = {name: Transformed(each, (*steps, *shared)) for name, (each, steps) in own.items()}
    # Datasets come first: of two copies, theirs is the one that cannot be dropped.
    sources = {name: Transformed(Decoded.of(each)) for name, each in datasets.items()} | alone
    surveys = any(transform.surveys for transform in shared)
    seen = [n for n in sources if (surveys or sources[n].cut_splits) and not as_released]
    problems: dict[str, Problem] = {}
    for name, rows in alone.items():
        peers = {other: each for other, each in sources.items() if other in (name, *seen)}
        checks_first = bool(as_released and rows.cut_splits and rows.transforms)
        placed = attrs.evolve(rows, setting=Setting(name, peers, len(shared), checks_first))
        problems[name] = placed if rows.transforms or len(sources) > 1 else rows.problem
    return problems


@contextlib.contextmanager
def shared_workplace(
    problems: Mapping[str, Problem],
    splits: Mapping[str, Sequence[str]],
    encoders: Encoders | None,
    workers: Workers,
) -> Iterator[Workplace]:
    """One for all the sources. It lies in the cache, and stays there only if the work fails."""
    inputs = [
        Inputs(each, encoders, splits[n], workers) for n, each in problems.items() if encoders
    ]
    names = [(each.fingerprint, each.stamp()) for each in inputs]
    folder = cache_folder() / "surveys" / digest_of(names or secrets.token_hex())[:32]
    with working_on(folder):
        folder.mkdir(exist_ok=True)
        sizes = {file: size for each in inputs for file, size in each.files.sizes().items()}
        yield workers.share(folder, [c for each in inputs for c in each.components()], sizes)
        shutil.rmtree(folder, ignore_errors=True)


def report_overlap(
    problems: Mapping[str, Problem], datasets: Mapping[str, Dataset], workplace: Workplace
) -> None:
    """Log the share of each source's held-out splits that is in the train of other sources."""
    sources = {name: [d.fingerprint, list(d), name in problems] for name, d in datasets.items()}
    stored = {name: each["train"] for name, each in datasets.items() if name not in problems}
    steps = {name: -(-train.totals().tokens // _MOST_SEARCHED) for name, train in stored.items()}
    note = cache_folder() / "overlaps" / digest_of([sources, steps])[:32]
    if not note.exists():
        # Beside a dataset all rows are decoded, so that both sides lose what an encoder does.
        decoded = {name: Decoded.of(each, steps.get(name, 1)) for name, each in datasets.items()}
        shares = _shares(decoded if stored else problems, datasets, list(problems), workplace)
        note.parent.mkdir(exist_ok=True)
        with atomic_write(note) as temporary:
            temporary.write_text(json.dumps(shares))
    for name, split, trains, counts in json.loads(note.read_text()):
        where = f"the train of {' or '.join(trains)}"
        share = Share(*counts)
        if {name, *trains} <= set(problems) and not problems[name].allow_overlap:
            share.refuse_most(split, f" of {name}", where)
        log.warning("In the split %r of %s, %s are also in %s.", split, name, share, where)
    for name, step in steps.items():
        if step > 1 and any(held_out_splits(datasets[each]) for each in datasets if each != name):
            log.warning(
                "Of %s, 1 shard in %s was searched for copies of held-out rows.", name, step
            )


def _shares(
    sources: Mapping[str, Problem],
    datasets: Mapping[str, Dataset],
    filtered: Sequence[str],
    workplace: Workplace,
) -> list[Any]:
    """The `filtered` sources come from problems, and have lost their copies of cut splits."""
    held_out = {
        (name, split): source
        for name, source in sources.items()
        for split in held_out_splits(source.splits)
        if split in datasets[name]
        and not (len(filtered) == len(sources) and split in source.cut_splits)
    }
    overlap = Overlap(held_out, workplace)
    trains = [name for name in sources if "train" in datasets[name]]
    wanted = [train for train in trains if any(train != name for name, _ in held_out)]
    found = {train: overlap.found_in(sources[train]) for train in wanted}
    shares = []
    for name, split in held_out:
        having = [t for t in wanted if t != name and overlap.share(name, split, found[t]).copied]
        # Apart, since only a problem's copies can be dropped, and so be an error.
        droppable = [train for train in having if train in filtered]
        for group in filter(None, [droppable, [t for t in having if t not in droppable]]):
            in_any = np.any([found[train] for train in group], axis=0)
            shares.append([name, split, group, overlap.share(name, split, in_any)])
    return shares
