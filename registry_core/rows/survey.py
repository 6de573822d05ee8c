"""A pass over a whole split before any of it is written, spread over the workers."""

import contextlib
import functools
import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry_core.arrays import Ints
from registry_core.io.checksums import digest_of
from registry_core.kernels.row_hashes import Hashes, HashSet
from registry_core.registry.identity import settings_digest
from registry_core.rows.blocks import Block
from registry_core.rows.copies import HeldOut, held_out_keys
from registry_core.rows.grouping import KeysOf, Marks, keys_in, later_rows, sorted_runs
from registry_core.rows.origins import place_of
from registry_core.rows.stream import blocks_of, title_of
from registry_core.rows.workplace import Array, SurveyResults, Workplace, or_temporary

if TYPE_CHECKING:
    from registry_core.kinds.problem import Problem


class Survey(contextlib.ExitStack):
    """Runs a transform's first pass over a split on the workers, and keeps the results in files.

    Use it in a `with` block. Surveys of one problem that have the same `purpose` share their
    results. Outside `prepare`, the work is done in this process, in a temporary folder.
    """

    def __init__(
        self, problem: "Problem", purpose: str, workplace: Workplace | None = None
    ) -> None:
        super().__init__()
        self.problem = problem
        """The rows as they reach the transform."""
        self._workplace = self.enter_context(or_temporary(workplace))
        settings = settings_digest(problem, with_paths=True) or secrets.token_hex()
        key = digest_of([settings, purpose])[:24]
        self._names = (f"{key}-{number}" for number in itertools.count())
        self._parts = functools.cache(problem.parts)

    def of(self, problem: "Problem") -> "Survey":
        """A survey of another problem, on the same workers."""
        return Survey(problem, next(self._names), self._workplace)

    def parts(self, split: str) -> Sequence[Any]:
        """The parts of `split`, found once: that may take the surveys of earlier transforms."""
        return self._parts(split)

    def scan(
        self, split: str, function: Callable[[Iterator[Block]], Iterable[Array]]
    ) -> list[SurveyResults]:
        """For each part of `split`, the arrays that `function` yields when given its blocks."""
        read = functools.partial(_read, function, self.problem, title_of(self.problem))
        parts = enumerate(self.parts(split))
        return self.map(read, [(part, place_of(split, number, part)) for number, part in parts])

    def map(
        self, function: Callable[[Any], Iterable[Array]], items: Sequence[Any]
    ) -> list[SurveyResults]:
        """For each item, the arrays that `function` yields. Use it to combine a scan's results."""
        return self._workplace.map(next(self._names), function, items)

    def hashes(self, splits: Iterable[str], of_block: Callable[[Block], Hashes]) -> HashSet:
        """All the hashes that `of_block` gives for the blocks of `splits`."""
        return self._keys(splits, functools.partial(_of_no_row, of_block))

    def held_out(
        self, splits: Iterable[str], fields: Sequence[str] | None = None, *, is_cut: bool = False
    ) -> HeldOut:
        """What finds copies of the rows of `splits`, in all their fields or in `fields`."""
        keys_of = functools.partial(held_out_keys, fields=fields, is_cut=is_cut)
        return HeldOut(self._keys(splits, keys_of), fields)

    def repeats(self, split: str, keys_of: KeysOf, *, chains: bool = False) -> list[Marks]:
        """For each part, marks on the rows that share a key with an earlier row of `split`.

        `keys_of(block)` gives rising row numbers, and a hash for each. With `chains`, a row with
        several keys joins their groups, and only the first row of them all is left unmarked.
        """
        scans = self.scan(split, functools.partial(sorted_runs, keys_of))
        return later_rows(scans, self.map, chains)

    def _keys(self, splits: Iterable[str], keys_of: KeysOf) -> HashSet:
        runs = functools.partial(sorted_runs, keys_of)
        return HashSet(
            np.array(k) for s in splits for scan in self.scan(s, runs) for k in keys_in(scan)
        )


def _read(function: Any, problem: "Problem", culprit: str, item: tuple[Any, str]) -> Any:
    return function(blocks_of(problem, item[0], culprit, item[1]))


def _of_no_row(of_block: Callable[[Block], Hashes], block: Block) -> tuple[Ints, Hashes]:
    hashes = of_block(block)
    return np.zeros(len(hashes), np.int64), hashes
