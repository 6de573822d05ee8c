"""Work out the steps for each part of a transformed problem, running the surveys that they need.

In a mixture, the transforms that all sources share survey those sources as one, and each train
split loses its copies of the splits that any source cuts.
"""

from __future__ import annotations

import functools
import itertools
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from registry_core.errors import PluginError, blaming
from registry_core.kernels.row_hashes import HashSet, Mask
from registry_core.kinds.problem import Problem
from registry_core.kinds.stages import Stages
from registry_core.kinds.steps import COPIES, Step, label_of
from registry_core.kinds.transform import Transform
from registry_core.registry.identity import settings_digest
from registry_core.rows.blocks import Block
from registry_core.rows.copies import HeldOut
from registry_core.rows.stream import title_of
from registry_core.rows.survey import Survey
from registry_core.rows.workplace import Workplace


class PlannedPart(NamedTuple):
    inner: Any
    title: str  # Names are found once, since a worker may not know those of registered plugins.
    replay: Path | None  # For the blocks of a cut split, which are a few rows of many files.
    steps: tuple[Step, ...] = ()

    def then(self, step: Step, **changes: Any) -> PlannedPart:
        return self._replace(steps=(*self.steps, step._replace(**changes)))

    def __repr__(self) -> str:
        return repr(self.inner)


@attrs.frozen
class Joint(Problem):
    """The rows of several sources that have the same columns, one source after another."""

    sources: tuple[Problem, ...]

    cut_splits = ()

    @property
    def splits(self) -> Sequence[str]:
        return tuple(dict.fromkeys(split for each in self.sources for split in each.splits))

    @property
    def fields(self) -> Sequence[str]:
        return self.sources[0].fields

    @property
    def values(self) -> Mapping[str, Any]:
        return self.sources[0].values

    def parts(self, split: str) -> list[tuple[int, Any]]:
        having = [(n, each) for n, each in enumerate(self.sources) if split in each.splits]
        return [(number, part) for number, each in having for part in each.parts(split)]

    def read(self, part: tuple[int, Any]) -> Iterator[Block]:
        return self.sources[part[0]].read(part[1])


class _WithoutCopies(Transform):
    def flag(self, block: Block, finding: HeldOut, first_row: int) -> dict[str, Mask]:
        return {"": finding.copies_in(block)}


def sources_of(rows: Stages) -> list[Stages]:
    """Its peers and itself, each after as many of the shared transforms as it is."""
    if not (peers := rows.circumstances.peers):
        return [rows]
    return [
        attrs.evolve(
            rows.under(peers=attrs.evolve(peers, name=name)),
            problem=source,
            transforms=() if name in peers.stored else peers.shared(rows),
        )
        if name != peers.name
        else rows
        for name, source in peers.sources.items()
    ]


def parts_of(rows: Stages, split: str, workplace: Workplace) -> list[PlannedPart]:
    check = rows.circumstances.check
    is_due = split == "train" and (check == "last" or (check == "first" and not rows.transforms))
    find = functools.partial(_without_copies if is_due else _transformed, rows, split, workplace)
    label = (split, check, rows.circumstances.keep_rows)
    return workplace.once(find, label, [rows.problem, *rows.transforms])


def _without_copies(rows: Stages, split: str, workplace: Workplace) -> list[PlannedPart]:
    def keys_of(source: Stages) -> HashSet:
        return Survey(source, "cut rows", workplace).held_out(source.cut_splits, is_cut=True).keys

    unchecked = rows.under(check="never")
    sets = [
        workplace.once(functools.partial(keys_of, p), "cut rows", [p.problem, *p.transforms])
        for p in sources_of(unchecked)
        if p.cut_splits
    ]
    held_out = HeldOut(HashSet(keys.hashes for keys in sets))
    step = Step(_WithoutCopies(), "valid_fraction", COPIES, rows.stages[-1])
    return [part.then(step, finding=held_out) if sets else part for part in unchecked.parts(split)]


def _transformed(rows: Stages, split: str, workplace: Workplace) -> list[PlannedPart]:
    if not rows.transforms:
        as_read = functools.partial(_as_read, rows.problem, split, workplace)
        return workplace.once(as_read, split, [rows.problem])
    transform, name, keep_rows = rows.transforms[-1], rows.names[-1], rows.circumstances.keep_rows
    before = attrs.evolve(rows, transforms=rows.transforms[:-1])
    before = before.under(check="never") if rows.circumstances.check == "last" else before
    parts, is_filter = (
        before.parts(split),
        transform.drops_rows and rows.stages[-2] == rows.stages[-1],
    )
    if not rows.applies(transform, split) or (keep_rows and is_filter):
        return list(parts)
    tracked = rows.problem.fields if rows.encodes_itself else ()
    is_spared = keep_rows or (transform.splits is None and split != "train")
    step = Step(
        transform,
        name,
        label_of(name),
        rows.stages[-1],
        fixed=(*tracked, *(track.field for track in rows.tracks.values())),
        spares_rows=is_spared and not transform.drops_rows,
        is_strict=not keep_rows,
    )
    if not transform.surveys:
        findings: Sequence[Any] = [None] * len(parts)
    elif (peers := rows.circumstances.peers) and peers.shared(rows):
        findings = _shared_findings(step, before, split, workplace)
    else:
        findings = _findings(step, before, split, workplace)
    found = zip(parts, findings, _own_files(workplace), strict=False)
    return [part.then(step, finding=finding, memo=file) for part, finding, file in found]


def _as_read(problem: Problem, split: str, workplace: Workplace) -> list[PlannedPart]:
    title, is_cut = title_of(problem), split in problem.cut_splits
    pairs = zip(problem.parts(split), _own_files(workplace), strict=False)
    return [PlannedPart(part, title, file if is_cut else None) for part, file in pairs]


def _own_files(workplace: Workplace) -> Iterator[Path]:
    """Names of this run's own, so that it unpickles nothing that another wrote."""
    return map(functools.partial(workplace.stem, secrets.token_hex(8)), itertools.count())


def _findings(step: Step, rows: Problem, split: str, workplace: Workplace) -> Sequence[Any]:
    settings = settings_digest(step.transform, with_paths=True) or secrets.token_hex()
    survey = Survey(rows, f"{split} {settings}", workplace)
    count = len(survey.parts(split))
    with blaming(str(step), f"in its survey of {split!r}"):
        findings = step.transform.survey(survey, split)
    if findings is not None and len(findings) != count:
        raise PluginError(f"{step}: survey must give one finding for each part.")
    return [None] * count if findings is None else findings


def _shared_findings(step: Step, rows: Stages, split: str, workplace: Workplace) -> list[Any]:
    """Its share of one survey of all the sources that have its columns."""
    alike = tuple(each for each in sources_of(rows) if each.stages[-1] == rows.stages[-1])
    survey = functools.partial(_findings, step, joint := Joint(alike), split, workplace)
    owners = [step.transform, *(each.problem for each in alike)]
    pairs = zip(workplace.once(survey, split, owners), joint.parts(split), strict=True)
    return [finding for finding, (source, _) in pairs if alike[source] is rows]
