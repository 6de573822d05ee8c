"""Work out the steps for each part of a transformed problem, running the surveys that they need.

In a mixture, the transforms that all sources share survey those sources as one, and each train
split loses its copies of the splits that any source cuts. The shared transforms come last, so a
place in the chain is given by how many transforms are `left`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from registry_core.errors import PluginError, blaming
from registry_core.kernels.row_hashes import HashSet, Mask
from registry_core.kinds.problem import Problem
from registry_core.kinds.stages import Stages
from registry_core.kinds.steps import COPIES, PlannedPart, Step, label_of
from registry_core.kinds.transform import Transform
from registry_core.rows.blocks import Block
from registry_core.rows.copies import HeldOut, held_out_splits
from registry_core.rows.origins import place_of
from registry_core.rows.stream import title_of
from registry_core.rows.survey import Survey
from registry_core.rows.values import TYPES
from registry_core.rows.workplace import Workplace


@attrs.frozen
class Setting:
    """What decides a transformed problem's rows, besides its options."""

    # The sources of a mixture that bear on each other, in order. A problem by itself is named "".
    sources: Mapping[str, Stages] = attrs.field(factory=dict, hash=False)
    shared: int = 0  # How many of the last transforms they share. A stored source has none at all.
    checks_first: bool = False  # For copies of cut splits, as resolved configs of 0.2.0 expect.
    keeps_rows: bool = False  # Whether filters and that check are left out.


@attrs.frozen
class Chain(Setting):
    workplace: Workplace = attrs.field(kw_only=True, eq=False)

    def parts(self, name: str, split: str, left: int = 0) -> list[PlannedPart]:
        key = (name, split, left, self.keeps_rows)
        return self.workplace.once(key, lambda: self._planned(name, split, left))

    def _planned(self, name: str, split: str, left: int) -> list[PlannedPart]:
        source = self.sources[name]
        is_first = left >= len(source.transforms)
        parts = self._as_read(source.problem, split) if is_first else self._next(name, split, left)
        is_due = split == "train" and (is_first if self.checks_first else left == 0)
        cutting = [each for each, stages in self.sources.items() if stages.problem.cut_splits]
        if self.keeps_rows or not (is_due and cutting):
            return parts
        held_out = HeldOut(HashSet(self._cut_keys(each, left).hashes for each in cutting))
        step = Step(_WithoutCopies(), "valid_fraction", COPIES, source.columns_before(left))
        return [part.then(step, finding=held_out) for part in parts]

    def _as_read(self, problem: Problem, split: str) -> list[PlannedPart]:
        # Held-out rows are needed for the check too, and their source is read only once.
        is_replayed, title = split in held_out_splits(problem.splits), title_of(problem)
        replay = self.workplace.new_file if is_replayed else lambda: None
        parts = enumerate(problem.parts(split))
        return [PlannedPart(part, title, place_of(split, n, part), replay()) for n, part in parts]

    def _next(self, name: str, split: str, left: int) -> list[PlannedPart]:
        """The parts after the one transform that leaves `left` more."""
        source, parts = self.sources[name], self.parts(name, split, left + 1)
        title, transform = list(source.named.items())[-1 - left]
        before, after = source.columns_before(left + 1), source.columns_before(left)
        is_filter = transform.drops_rows and before == after
        if title not in source.applied(split) or (self.keeps_rows and is_filter):
            return parts
        problem = source.problem
        fixed = [track.field for track in problem.tracks.values()]
        is_spared = self.keeps_rows or (transform.splits is None and split != "train")
        step = Step(
            transform,
            title,
            label_of(title),
            after,
            fixed=(*fixed, *(problem.fields if problem.encodes_itself else ())),
            spares_rows=is_spared and not transform.drops_rows,
            is_strict=not self.keeps_rows,
        )
        findings = [None] * len(parts)
        if transform.surveys:
            peers = self.sources if left < self.shared else {name: source}
            alike = [each for each in peers if peers[each].columns_before(left + 1) == before]
            rows = _Rows(self, tuple(alike), left + 1)
            key = (rows.names, split, left, self.keeps_rows)
            found = self.workplace.once(key, lambda: self._findings(step, rows, split))
            findings = [finding for owner, finding in found if owner == name]
        pairs = zip(parts, findings, strict=True)
        return [part.then(step, finding=f, memo=self.workplace.new_file()) for part, f in pairs]

    def _findings(self, step: Step, rows: "_Rows", split: str) -> list[tuple[str, Any]]:
        """Each part's source and finding."""
        survey = Survey(rows, split, self.workplace)
        owners = [name for name, _ in survey.parts(split)]
        with blaming(str(step), f"in its survey of {split!r}"):
            findings = step.transform.survey(survey, split)
        if findings is not None and len(findings) != len(owners):
            raise PluginError(f"{step}: survey must give one finding for each part.")
        return list(
            zip(owners, [None] * len(owners) if findings is None else findings, strict=True)
        )

    def _cut_keys(self, name: str, left: int) -> HashSet:
        survey = Survey(_Rows(self, (name,), left), "cut rows", self.workplace)
        splits = self.sources[name].problem.cut_splits
        return self.workplace.once((name, left), lambda: survey.held_out(splits, is_cut=True).keys)


@attrs.frozen
class _Rows(Problem):
    """Those of some sources with the same columns, in order, before the last `left` transforms."""

    chain: Chain
    names: tuple[str, ...]
    left: int

    cut_splits = ()
    _columns = property(lambda self: self.chain.sources[self.names[0]].columns_before(self.left))
    fields = property(lambda self: self._columns.fields)
    values = property(lambda self: {n: TYPES[kind] for n, kind in self._columns.values.items()})
    classes = property(lambda self: self._problem(self.names[0]).classes)

    @property
    def splits(self) -> Sequence[str]:
        return tuple({split: 0 for name in self.names for split in self._problem(name).splits})

    def parts(self, split: str) -> list[tuple[str, PlannedPart]]:
        having = [name for name in self.names if split in self._problem(name).splits]
        return [(n, part) for n in having for part in self.chain.parts(n, split, self.left)]

    def read(self, part: tuple[str, PlannedPart]) -> Iterator[Block]:
        return part[1].blocks(self._problem(part[0]))

    def _problem(self, name: str) -> Problem:
        return self.chain.sources[name].problem


class _WithoutCopies(Transform):
    def flag(self, block: Block, finding: HeldOut, first_row: int) -> dict[str, Mask]:
        return {"": finding.copies_in(block)}
