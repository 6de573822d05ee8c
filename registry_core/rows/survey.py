"""A pass over a whole split before any of it is written, spread over the workers."""

import contextlib
import functools
import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry_core.io.checksums import digest_of
from registry_core.kernels.row_hashes import Hashes, HashSet
from registry_core.registry.identity import settings_digest
from registry_core.rows.blocks import Block
from registry_core.rows.copies import HeldOut, held_out_keys
from registry_core.rows.grouping import KeysOf, Marks, later_rows, sorted_runs
from registry_core.rows.stream import PartReader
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
        self._readers = functools.cache(problem.part_readers)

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
        return self.map(functools.partial(_scanned, function), self._readers(split))

    def map(
        self, function: Callable[[Any], Iterable[Array]], items: Sequence[Any]
    ) -> list[SurveyResults]:
        """For each item, the arrays that `function` yields. Use it to combine a scan's results."""
        return self._workplace.map(next(self._names), function, items)

    def hashes(self, splits: Iterable[str], of_block: Callable[[Block], Hashes]) -> HashSet:
        """All the hashes that `of_block` gives for the blocks of `splits`."""
        of_part = functools.partial(_distinct_hashes, of_block)
        return HashSet(np.array(each.load()) for s in splits for each in self.scan(s, of_part))

    def held_out(
        self, splits: Iterable[str], fields: Sequence[str] | None = None, *, is_cut: bool = False
    ) -> HeldOut:
        """What finds copies of the rows of `splits`, in all their fields or in `fields`."""
        return HeldOut(self.hashes(splits, functools.partial(_keys, fields, is_cut)), fields)

    def repeats(self, split: str, keys_of: KeysOf, *, chains: bool = False) -> list[Marks]:
        """For each part, marks on the rows that share a key with an earlier row of `split`.

        `keys_of(block)` gives rising row numbers, and a hash for each. With `chains`, a row with
        several keys joins their groups, and only the first row of them all is left unmarked.
        """
        scans = self.scan(split, functools.partial(sorted_runs, keys_of))
        return later_rows(scans, self.map, chains)


def _scanned(function: Callable[[Iterator[Block]], Iterable[Array]], part: PartReader) -> Any:
    return function(part.blocks())


def _distinct_hashes(of_block: Callable[[Block], Hashes], blocks: Iterator[Block]) -> list[Array]:
    return [HashSet(map(of_block, blocks)).hashes]


def _keys(fields: Sequence[str] | None, is_cut: bool, block: Block) -> Hashes:
    return held_out_keys(block, fields, is_cut=is_cut)[1]
