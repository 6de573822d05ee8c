"""Find the share of each held-out split that is also in train.

Train is looked at while it is read for encoding, so the report costs no pass of its own.
"""

import functools
import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from registry_core.errors import DataError
from registry_core.io.checksums import digest_of
from registry_core.kernels.row_hashes import HashSet, Mask
from registry_core.kinds.problem import Problem
from registry_core.rows.blocks import Block
from registry_core.rows.copies import HeldOut, blank_rows, held_out_keys
from registry_core.rows.stream import blocks_of, title_of
from registry_core.rows.survey import Survey
from registry_core.rows.workplace import Array, SurveyResults, Workplace, keep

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
    """The rows of some held-out splits, each named by its problem's name and its own."""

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

    def found_in(self, problem: Problem, name: str = "") -> Mask:
        """Which of the held-out keys the problem's train split has."""
        search = functools.partial(self._search, problem, title_of(problem))
        found, parts = self._none_found(), problem.parts("train")
        for places in _arrays(self._workplace.map(self._name(name), search, parts)):
            found[places] = True
        return found

    def share(self, name: str, split: str, found: Mask) -> Share:
        copied = rows = 0
        for keyed in _arrays(self._scans[name, split]):
            is_found = found[self._held_out.keys.places(keyed[:, :2])]
            copied += len(np.unique(keyed[is_found, 2]))
            rows += len(np.unique(keyed[:, 2]))
        return Share(copied, rows)

    def _name(self, source: str) -> str:
        return f"overlap-{digest_of([list(self._scans), source])[:16]}"

    def _none_found(self) -> Mask:
        return np.zeros(len(self._held_out.keys), np.bool_)

    def _marking(self, found: Mask, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            for _, places in self._held_out.matches(block):
                found[places] = True
            yield block

    def _search(self, problem: Problem, title: str, part: object) -> Iterator[Array]:
        found = self._none_found()
        for _ in self._marking(found, blocks_of(problem, part, title)):
            pass
        yield np.flatnonzero(found)


class OwnOverlap(Overlap):
    """Of the `splits` that a problem was given, with its own train."""

    def __init__(
        self, problem: Problem, splits: Collection[str], at_hand: list[str], workplace: Workplace
    ) -> None:
        # A train split that is not prepared is read only where the share could be an error.
        counts = "train" in at_hand and ("train" in splits or not problem.allow_overlap)
        given = [s for s in held_out_splits(at_hand) if s in splits and s not in problem.cut_splits]
        super().__init__({("", split): problem for split in given if counts}, workplace)
        self._problem = problem
        self._digest = hashlib.sha256(self._held_out.keys.hashes.tobytes()).hexdigest()[:16]

    def watching(self, split: str, number: int, blocks: Iterator[Block]) -> Iterator[Block]:
        """The same blocks. If they are a part of train, `notes` then need not read it."""
        if split != "train" or not self._scans:
            yield from blocks
        else:
            yield from self._marking(found := self._none_found(), blocks)
            keep(self._stem(number), [np.flatnonzero(found)])

    def memo(self, split: str, number: int) -> str | None:
        """What was found in a part that was watched, if that is little, for the manifest."""
        if split != "train" or not self._scans:
            return None
        places = SurveyResults(self._stem(number), 1).load()
        return " ".join([self._digest, *map(str, places)]) if len(places) <= _MOST_NOTED else None

    def recall(self, number: int, memo: str | None) -> None:
        """Spare `notes` a part of train, if its memo is about the same held-out rows."""
        digest, *places = (memo or "").split(" ")
        if digest == self._digest:
            keep(self._stem(number), [np.array(places, np.int64)])

    def notes(self) -> Iterator[tuple[str, str]]:
        found = self.found_in(self._problem) if self._scans else self._none_found()
        for name, split in self._scans:
            if (share := self.share(name, split, found)).copied:
                if not self._problem.allow_overlap:
                    share.refuse_most(split, "", "train")
                yield split, f"{share} are also in train"

    def _stem(self, number: int) -> Path:
        return self._workplace.stem(self._name(""), number)


def held_out_splits(splits: Iterable[str]) -> list[str]:
    return [split for split in splits if not split.startswith("train")]


def _keyed_rows(is_cut: bool, blocks: Iterator[Block]) -> Iterator[Array]:
    """For each block, (key, key, row). Blank rows are left out: they tell a model nothing."""
    for block in blocks:
        rows, keys = held_out_keys(block, is_cut=is_cut)
        yield np.column_stack([keys, rows.astype(np.uint64)])[~blank_rows(block)[rows]]


def _arrays(scans: Iterable[SurveyResults]) -> Iterator[Array]:
    return (np.array(array) for scan in scans for array in scan.arrays())
