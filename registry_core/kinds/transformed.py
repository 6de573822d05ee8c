"""A problem followed by transforms, which is what `problem.then(...)` makes and `prepare` reads.

In a mixture, the transforms that all sources share survey those sources as one, and each train
split loses its copies of the splits that any source cuts.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs

from registry_core.arrays import Flags
from registry_core.errors import ConfigError, PluginError, blaming
from registry_core.kernels.row_hashes import HashSet
from registry_core.kinds.problem import Problem, Wrapper, all_files, check_declaration, forwarded
from registry_core.kinds.steps import Step, dropped_rows
from registry_core.kinds.transform import Transform
from registry_core.registry.components import name_of
from registry_core.rows.blocks import Block, Columns
from registry_core.rows.copies import HeldOut, held_out_splits
from registry_core.rows.origins import Dropped
from registry_core.rows.stream import PartReader, named_splits
from registry_core.rows.survey import Survey
from registry_core.rows.workplace import Workplace, or_temporary

_COPIES = "examples dropped for repeating one of valid"
_MOSTLY_COPIES = (
    "valid_fraction dropped most rows, since their first field is that of a row of valid. If a "
    "template puts a prompt or a label there, give that field a new name, and list it in `keep`."
)


@attrs.frozen
class Setting:
    """What decides a transformed problem's rows, besides its options."""

    name: str = ""  # Its own among `sources`.
    # The sources of its mixture that bear on it, in order.
    sources: Mapping[str, Transformed] = attrs.field(factory=dict, hash=False)
    shared: int = 0  # How many of the last transforms they share. A dataset among them has none.
    # Whether train loses its copies of cut splits before the transforms, as it did in 0.2.0.
    checks_first: bool = False
    keeps_rows: bool = False  # Whether filters and that check are left out.


class _Heading(NamedTuple):
    """Stands among the files, so that a fingerprint tells whose they are and how they are used."""

    name: str

    def version(self) -> str:
        return self.name


@attrs.frozen
class Transformed(Wrapper):
    """Another `problem`, whose rows go through `transforms` in order.

    `problem.then(...)`, `--transform` and a config's `[[transforms]]` make one.
    """

    problem: Problem
    transforms: tuple[Transform, ...] = ()
    _setting: Setting = attrs.field(factory=Setting, repr=False)
    _workplace: Workplace | None = attrs.field(default=None, repr=False, eq=False)
    steps: list[Step] = attrs.field(init=False, repr=False, eq=False)

    _inner = property(lambda self: self.problem)
    fields = property(lambda self: self.columns().fields)
    values = property(lambda self: self.columns().types)
    splits = forwarded("splits")
    cut_splits = forwarded("cut_splits")
    allow_overlap = forwarded("allow_overlap")
    citation = forwarded("citation")
    license = forwarded("license")
    audit = forwarded("audit")

    def __attrs_post_init__(self) -> None:
        inner = self.problem
        if isinstance(inner, Transformed) and not inner.peers:
            object.__setattr__(self, "transforms", (*inner.transforms, *self.transforms))
            object.__setattr__(self, "problem", inner.problem)
        check_declaration(self.problem)
        object.__setattr__(self, "steps", list(_steps(self.problem, self.transforms)))

    @classmethod
    def of(cls, problem: Problem) -> Transformed:
        """Any problem in this form, so that the core need not ask whether it has transforms."""
        return problem if isinstance(problem, Transformed) else cls(problem)

    @property
    def peers(self) -> list[Transformed]:
        """The other sources that decide which of its rows stay."""
        return [each for name, each in self._setting.sources.items() if name != self._setting.name]

    def columns(self, left: int = 0) -> Columns:
        """The columns of the rows when `left` transforms are still to come."""
        if left < len(self.steps):
            return self.steps[-1 - left].columns
        return Columns.of(self.problem.fields, self.problem.values)

    @property
    def example_keys(self) -> Sequence[str]:
        given = {*self.problem.fields, *self.problem.values, *self.riders}
        hidden = given.difference(self.problem.example_keys)
        return [name for name in (*self.columns().names, *self.riders) if name not in hidden]

    def as_stored(self, workplace: Workplace | None = None) -> Self:
        return attrs.evolve(self, workplace=self._workplace or workplace)

    def unfiltered(self) -> Problem:
        setting = Setting(self._setting.name, keeps_rows=True)
        return attrs.evolve(self, problem=self.problem.unfiltered(), setting=setting)

    def parts(self, split: str) -> list[PartReader]:
        setting = attrs.evolve(self._setting, sources=self._sources)
        with or_temporary(self._workplace) as workplace:
            return _RowsSoFar(setting, workplace, (setting.name,), left=0).parts_of(
                setting.name, split
            )

    part_readers = parts

    def read(self, part: PartReader) -> Iterator[Block]:
        return part.blocks()

    def dropped(self, split: str) -> Iterator[Dropped]:
        for each in named_splits(self.splits, [split]):
            yield from dropped_rows(self.parts(each))

    def part_files(self, part: PartReader) -> Mapping[str, Any] | None:
        return self.problem.part_files(part.part)

    def files(self, split: str) -> list[Any]:
        applied = [step.transform for step in self._applied(split)]
        is_joint = split == "train" or any(each.surveys for each in applied)
        sources = list(self._sources.values()) if is_joint else [self]
        known = list(dict.fromkeys(each for source in sources for each in source.splits))
        read = [split, *(other for each in applied for other in each.surveyed_splits(known))]
        files: list[Any] = [_Heading("checked first")] if self._setting.checks_first else []
        for source in sources:
            if len(sources) > 1:
                files.append(_Heading("its own" if source is self else "another"))
            for each in dict.fromkeys(read):
                if each in source.splits:
                    files += all_files(source.problem, each)
        return files

    def fit_texts(self) -> Iterator[Block]:
        has_own = type(self.problem).fit_texts is not Problem.fit_texts
        if has_own and (self.encodes_itself or not self._applied("train")):
            return self.problem.fit_texts()
        return super().fit_texts()

    @property
    def fit_texts_is_sample(self) -> bool:
        return bool(self._applied("train")) or self.problem.fit_texts_is_sample

    def published_counts(self, split: str) -> Mapping[str, int]:
        return {} if self._applied(split) else self.problem.published_counts(split)

    def remarks(self) -> list[str]:
        remarks = list(self.problem.remarks())
        for split in self.splits:
            names = ", ".join(step.name for step in self._applied(split))
            if names and split != "train" and self.problem.published_counts(split):
                remarks.append(
                    f"The split {split!r} went through {names}, so its scores may not compare "
                    "with published ones."
                )
        return remarks

    def losses(self, examples: int, tallies: Mapping[str, int]) -> list[str]:
        """A note for each step with rules that dropped over half of the rows that reached it."""
        rows = examples + tallies.get(_COPIES, 0)
        notes = [_MOSTLY_COPIES] if 2 * examples < rows and self.steps else []
        for step in reversed(self.steps):
            dropped = tallies.get(step.label, 0)
            rows += dropped
            if 2 * dropped > rows and (rule := step.commonest_rule(tallies)):
                note = f"{step.name} dropped {dropped / rows:.0%} of the rows, the most for {rule}."
                notes.insert(0, f"{note} {step.transform.advice}".strip())
        return notes

    def _applied(self, split: str) -> list[Step]:
        return [step for step in self.steps if split in step.splits]

    @property
    def _sources(self) -> dict[str, Transformed]:
        return {**self._setting.sources, self._setting.name: self}


def _steps(problem: Problem, transforms: Sequence[Transform]) -> Iterator[Step]:
    """Each transform with its splits, its columns and its name, numbered if it comes again."""
    columns = Columns.of(problem.fields, problem.values)
    seen = collections.Counter[str]()
    fixed = problem.fields if problem.encodes_itself else [t.field for t in problem.tracks.values()]
    for transform in transforms:
        name = name_of(transform)
        seen[name] += 1
        name = name if seen[name] == 1 else f"{name} {seen[name]}"
        title = f"The transform {name!r}"
        if transform.splits is None:
            splits = ["train"] if transform.drops_rows else problem.splits
        elif not (splits := named_splits(problem.splits, transform.splits)):
            raise ConfigError(f"{title} is given no splits.")
        before = columns
        with blaming(title, "to give its columns"):
            columns = Columns.of(*transform.columns(before.fields, before.types))
        if columns != before and (left_out := [s for s in problem.splits if s not in splits]):
            raise ConfigError(
                f"{title} changes the columns, so it must apply to {left_out[0]} too. Set its "
                'option splits to ["all"].'
            )
        yield Step(transform, name, f"rows dropped by {name}", columns, splits, fixed)


@attrs.frozen
class _RowsSoFar(Problem):
    """The rows of some sources with the same columns, in order, as a survey sees them.

    They stand before the last `left` transforms. Counted so, a shared transform has the same place
    in every source.
    """

    setting: Setting
    workplace: Workplace
    names: tuple[str, ...]
    left: int

    _first = property(lambda self: self.setting.sources[self.names[0]])
    fields = property(lambda self: self._first.columns(self.left).fields)
    values = property(lambda self: self._first.columns(self.left).types)
    classes = property(lambda self: self._first.classes)
    cut_splits = ()

    @property
    def splits(self) -> Sequence[str]:
        sources = self.setting.sources
        return tuple(dict.fromkeys(split for name in self.names for split in sources[name].splits))

    def parts(self, split: str) -> list[PartReader]:
        return [part for name in self._having(split) for part in self.parts_of(name, split)]

    part_readers = parts

    def read(self, part: PartReader) -> Iterator[Block]:
        return part.blocks()

    def parts_of(self, name: str, split: str) -> list[PartReader]:
        """One source's parts with their steps so far. The surveys that these need run now."""
        key = ("parts", name, split, self.left, self.setting.keeps_rows)
        return self.workplace.once(key, lambda: self._planned(name, split))

    def _having(self, split: str) -> list[str]:
        return [name for name in self.names if split in self.setting.sources[name].splits]

    def _planned(self, name: str, split: str) -> list[PartReader]:
        setting = self.setting
        source = setting.sources[name]
        is_first = self.left >= len(source.steps)
        if is_first:
            parts = source.problem.part_readers(split)
            if split in held_out_splits(source.splits):  # The check for copies needs them too.
                parts = [part._replace(replay=self.workplace.new_file()) for part in parts]
        else:
            parts = self._after(source.steps[-1 - self.left], name, split)
        is_checked = split == "train" and (is_first if setting.checks_first else self.left == 0)
        cutting = [each for each in setting.sources if setting.sources[each].cut_splits]
        if setting.keeps_rows or not (is_checked and cutting):
            return parts
        held_out = HeldOut(HashSet(self._cut_keys(each).hashes for each in cutting))
        columns = source.columns(self.left)
        step = Step(_WithoutCopies(), "valid_fraction", _COPIES, columns, finding=held_out)
        return [part.then(step.run, is_surveyed=True) for part in parts]

    def _after(self, step: Step, name: str, split: str) -> list[PartReader]:
        """The parts as they reach `step`, which is added to them if it applies."""
        transform, setting = step.transform, self.setting
        left = self.left + 1
        columns = setting.sources[name].columns(left)
        sharing = setting.sources if left <= setting.shared else [name]
        alike = tuple(each for each in sharing if setting.sources[each].columns(left) == columns)
        before = _RowsSoFar(setting, self.workplace, alike, left)
        parts = before.parts_of(name, split)
        is_filter = transform.drops_rows and columns == step.columns
        if split not in step.splits or (setting.keeps_rows and is_filter):
            return parts
        findings = [None] * len(parts)
        if transform.surveys:
            key = ("findings", alike, split, left, setting.keeps_rows)
            findings = self.workplace.once(key, lambda: before._findings(step, split))[name]
        # A transform that does not say that it drops rows must leave a held-out split whole.
        is_spared = setting.keeps_rows or (transform.splits is None and split != "train")
        if is_spared and not transform.drops_rows:
            step = step._replace(spares_rows=True, is_strict=not setting.keeps_rows)
        planned = []
        for part, finding in zip(parts, findings, strict=True):
            own = step._replace(finding=finding, memo=self.workplace.new_file())
            planned.append(part.then(own.run, is_surveyed=finding is not None))
        return planned

    def _findings(self, step: Step, split: str) -> dict[str, list[Any]]:
        """The findings for each source's parts, from one survey of all the sources."""
        count = len(self.parts(split))
        with blaming(str(step), f"in its survey of {split!r}"):
            findings = step.transform.survey(Survey(self, split, self.workplace), split)
        if findings is not None and len(findings) != count:
            raise PluginError(f"{step}: survey must give one finding for each part.")
        found = iter([None] * count if findings is None else findings)
        return {n: [next(found) for _ in self.parts_of(n, split)] for n in self._having(split)}

    def _cut_keys(self, name: str) -> HashSet:
        survey = Survey(attrs.evolve(self, names=(name,)), "cut rows", self.workplace)
        splits = self.setting.sources[name].cut_splits
        key = ("cut", name, self.left)
        return self.workplace.once(key, lambda: survey.held_out(splits, is_cut=True).keys)


class _WithoutCopies(Transform):
    def flag(self, block: Block, finding: HeldOut, first_row: int) -> dict[str, Flags]:
        return {"": finding.copies_in(block)}
