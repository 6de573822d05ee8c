"""Keep each source's held-out rows out of the other sources of a mixture, or report them."""

import contextlib
import functools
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
from registry_core.kinds.stages import Peers
from registry_core.kinds.transform import Transform
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.encoders import Encoders
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.overlap import Overlap, Share, held_out_splits
from registry_core.preparing.workers import Workers
from registry_core.rows.blocks import Block
from registry_core.rows.workplace import Workplace
from registry_core.store.dataset import Dataset

log = logging.getLogger(__name__)

_BLOCK_IDS = 2**18


@attrs.define(eq=False)
class Decoded(Problem):
    """The rows of a prepared dataset, as its encoders give them back."""

    digests: dict[str, str]
    dataset: Dataset = attrs.field(init=False)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        rows = cls({name: split.digest for name, split in dataset.items()})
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
        return [(split, range(*bounds)) for bounds in itertools.pairwise(ends)]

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
    alone = {name: Transformed(problem, tuple(steps)) for name, (problem, steps) in own.items()}
    # Datasets come first: of two copies, theirs is the one that cannot be dropped.
    sources = {name: Transformed(Decoded.of(each)) for name, each in datasets.items()} | alone
    surveys = any(transform.surveys for transform in shared)
    seen = [name for name in sources if (surveys or sources[name].cut_splits) and not as_released]
    problems: dict[str, Problem] = {}
    for name, source in alone.items():
        peers = {other: each for other, each in sources.items() if other in (name, *seen)}
        rows = Transformed(source, tuple(shared)).under(check="first" if as_released else "last")
        if len(sources) > 1:  # Even with no other peer, its name keeps its surveys apart.
            rows = rows.under(peers=Peers(name, peers, tuple(datasets)))
        problems[name] = rows if rows.transforms or (seen and len(sources) > 1) else source.problem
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
        Inputs.of(p, encoders, {}, splits[n], workers) for n, p in problems.items() if encoders
    ]
    names = [each.fingerprint if each.identified else secrets.token_hex() for each in inputs]
    folder = cache_folder() / "surveys" / digest_of(names or secrets.token_hex())[:32]
    with working_on(folder):
        folder.mkdir(exist_ok=True)
        sizes = {file: size for each in inputs for file, size in each.sizes().items()}
        workers.share(folder, [c for each in inputs for c in each.components()], sizes)
        yield Workplace(folder, functools.partial(workers.map, doing="Surveying"))
        shutil.rmtree(folder, ignore_errors=True)


def report_overlap(
    problems: Mapping[str, Problem], datasets: Mapping[str, Dataset], workplace: Workplace
) -> None:
    """Log the share of each source's held-out splits that is in the train of other sources."""
    sources = {name: [d.fingerprint, list(d), name in problems] for name, d in datasets.items()}
    note = cache_folder() / "overlaps" / digest_of(sources)[:32]
    if not note.exists():
        shares = _shares(problems, datasets, workplace)
        note.parent.mkdir(exist_ok=True)
        with atomic_write(note) as temporary:
            temporary.write_text(json.dumps(shares))
    for name, split, trains, counts in json.loads(note.read_text()):
        where, share = f"the train of {' or '.join(trains)}", Share(*counts)
        if {name, *trains} <= set(problems) and not problems[name].allow_overlap:
            share.refuse_most(split, f" of {name}", where)
        log.warning("In the split %r of %s, %s are also in %s.", split, name, share, where)


def _shares(
    problems: Mapping[str, Problem], datasets: Mapping[str, Dataset], workplace: Workplace
) -> list[Any]:
    """Beside a dataset all rows are decoded, so that both sides lose what an encoder does."""
    is_all_text = len(problems) == len(datasets)
    sources = problems if is_all_text else {n: Decoded.of(each) for n, each in datasets.items()}
    held_out = {
        (name, split): sources[name]
        for name, dataset in datasets.items()
        for split in held_out_splits(dataset)
        if not (is_all_text and split in sources[name].cut_splits)
    }
    overlap, trains = Overlap(held_out, workplace), [n for n in sources if "train" in datasets[n]]
    wanted = [train for train in trains if any(train != name for name, _ in held_out)]
    found = {train: overlap.found_in(sources[train], train) for train in wanted}
    shares = []
    for name, split in held_out:
        having = [t for t in wanted if t != name and overlap.share(name, split, found[t]).copied]
        # Apart, since only a problem's copies can be dropped, and so be an error.
        droppable = [train for train in having if train in problems]
        for group in filter(None, [droppable, [t for t in having if t not in droppable]]):
            in_any = np.any([found[train] for train in group], axis=0)
            shares.append([name, split, group, overlap.share(name, split, in_any)])
    return shares
