"""Find the share of each held-out split that is also in train.

Each part of train is looked at while it is read for encoding, and the manifest keeps a memo of what
was found. So the report costs no pass of its own, and an update need not read old parts for it.
"""

import functools
import hashlib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from registry_core.arrays import Flags
from registry_core.errors import DataError
from registry_core.kernels.row_hashes import HashSet
from registry_core.kinds.problem import Problem
from registry_core.rows.blocks import Block
from registry_core.rows.copies import HeldOut, blank_rows, held_out_keys, held_out_splits
from registry_core.rows.stream import PartReader
from registry_core.rows.survey import Survey
from registry_core.rows.workplace import Array, SurveyResults, Workplace

_MOST_NOTED = 1000


class Share(NamedTuple):
    copied: int
    rows: int

    def __str__(self) -> str:
        return f"{self.copied:,} of {self.rows:,} examples ({100 * self.copied / self.rows:.3g}%)"

    def refuse_most(self, split: str, where: str, train: str) -> None:
        if split in ("valid", "test") and 2 * self.copied > self.rows:
            raise DataError(
                f"In the split {split!r}{where}, {self} are also in {train}, so its scores would "
                "mean little. Give it other text, add decontaminate as the last transform, or set "
                "the option `allow_overlap`."
            )


class Overlap:
    """The keys of some held-out splits, each named by its problem's name and its own."""

    def __init__(self, splits: Mapping[tuple[str, str], Problem], workplace: Workplace) -> None:
        self._workplace = workplace
        self._scans = {
            (name, split): Survey(problem, f"overlap of {name}/{split}", workplace).scan(
                split, functools.partial(_keyed_rows, split in problem.cut_splits)
            )
            for (name, split), problem in splits.items()
        }
        blocks = (keyed for scans in self._scans.values() for keyed in _arrays(scans))
        self._held_out = HeldOut(HashSet(keyed[:, :2] for keyed in blocks))
        self._digest = hashlib.sha256(self._held_out.keys.hashes.tobytes()).hexdigest()[:16]

    @classmethod
    def within(
        cls, problem: Problem, splits: Collection[str], at_hand: list[str], workplace: Workplace
    ) -> Self:
        """Of those `splits` that a problem was given, and did not cut from its train."""
        # A train split that is not prepared is read only where the share could be an error.
        if "train" not in splits and problem.allow_overlap:
            return cls({}, workplace)
        given = [s for s in held_out_splits(at_hand) if s in splits and s not in problem.cut_splits]
        return cls({("", split): problem for split in given}, workplace)

    def places_in(self, block: Block) -> list[int]:
        """Which of the keys the block has."""
        matches = self._held_out.matches(block) if self._scans else ()
        return [place for _, places in matches for place in places.tolist()]

    def memo(self, places: Collection[int]) -> str | None:
        """What a part of train has, if that is little enough for the manifest."""
        is_noted = self._scans and len(places) <= _MOST_NOTED
        return " ".join([self._digest, *map(str, sorted(places))]) if is_noted else None

    def found_in(self, problem: Problem, memos: Sequence[str | None] = ()) -> Flags:
        """Which of the keys the problem's train has. A part is read unless its memo tells."""
        found = np.zeros(len(self._held_out.keys), np.bool_)
        unknown = []
        parts = problem.part_readers("train")
        for part, memo in itertools.zip_longest(parts, memos if len(memos) == len(parts) else ()):
            digest, *places = (memo or "").split(" ")
            if digest == self._digest:
                found[list(map(int, places))] = True
            else:
                unknown.append(part)
        for places in self._workplace.on_workers(self._search, unknown):
            found[list(places)] = True
        return found

    def share(self, name: str, split: str, found: Flags) -> Share:
        copied = rows = 0
        for keyed in _arrays(self._scans[name, split]):
            is_found = found[self._held_out.keys.places(keyed[:, :2])]
            copied += len(np.unique(keyed[is_found, 2]))
            rows += len(np.unique(keyed[:, 2]))
        return Share(copied, rows)

    def notes(self, problem: Problem, memos: Sequence[str | None]) -> dict[str, list[str]]:
        """For one made `within` the problem: a note for each split that has copies."""
        if not self._scans:
            return {}
        found = self.found_in(problem, memos)
        notes = {}
        for name, split in self._scans:
            if (share := self.share(name, split, found)).copied:
                if not problem.allow_overlap:
                    share.refuse_most(split, "", "train")
                notes[split] = [f"{share} are also in train"]
        return notes

    def _search(self, part: PartReader) -> set[int]:
        return {place for block in part.blocks() for place in self.places_in(block)}


def _keyed_rows(is_cut: bool, blocks: Iterator[Block]) -> Iterator[Array]:
    """For each block, (key, key, row). Blank rows are left out: they tell a model nothing."""
    for block in blocks:
        rows, keys = held_out_keys(block, is_cut=is_cut)
        yield np.column_stack([keys, rows.astype(np.uint64)])[~blank_rows(block)[rows]]


def _arrays(scans: Iterable[SurveyResults]) -> Iterator[Array]:
    return (np.array(array) for scan in scans for array in scan.arrays())
