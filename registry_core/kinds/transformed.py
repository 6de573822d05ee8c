"""A problem followed by transforms, which is what `problem.then(...)` makes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs

from registry_core.kinds.chain import Chain, Setting
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.kinds.stages import Stages
from registry_core.kinds.steps import COPIES, PlannedPart, dropped_rows, label_of
from registry_core.kinds.transform import Transform
from registry_core.rows.blocks import Block
from registry_core.rows.origins import Dropped
from registry_core.rows.stream import named_splits
from registry_core.rows.values import TYPES
from registry_core.rows.workplace import Workplace, or_temporary

_MOSTLY_COPIES = (
    "valid_fraction dropped most rows, since their first field is that of a row of valid. If a "
    "template puts a prompt or a label there, give that field a new name, and list it in `keep`."
)


class _Heading(NamedTuple):
    """Stands among the files, so that a fingerprint tells whose they are and how they are used."""

    name: str

    def version(self) -> str:
        return self.name


def _forwarded(name: str) -> Any:
    return property(lambda self: getattr(self.problem, name))


@attrs.frozen
class Transformed(Problem):
    """Another `problem`, whose rows go through `transforms` in order.

    `problem.then(...)`, `--transform` and a config's `[[transforms]]` make one.
    """

    problem: Problem
    transforms: tuple[Transform, ...] = ()
    # In a mixture: its name there, and the sources that decide which of its rows stay.
    _name: str = attrs.field(default="", repr=False)
    _setting: Setting = attrs.field(factory=Setting, repr=False)
    _workplace: Workplace | None = attrs.field(default=None, repr=False, eq=False)
    _stages: Stages = attrs.field(init=False, repr=False, eq=False)

    splits = _forwarded("splits")
    cut_splits = _forwarded("cut_splits")
    allow_overlap = _forwarded("allow_overlap")
    classes = _forwarded("classes")
    tracks = _forwarded("tracks")
    riders = _forwarded("riders")
    encodes_itself = _forwarded("encodes_itself")
    citation = _forwarded("citation")
    license = _forwarded("license")
    audit = _forwarded("audit")
    default_encoder = _forwarded("default_encoder")
    encode = _forwarded("encode")
    chat_template = _forwarded("chat_template")

    def __attrs_post_init__(self) -> None:
        inner = self.problem
        if isinstance(inner, Transformed) and not (self.transforms and inner._peers):
            object.__setattr__(self, "transforms", (*inner.transforms, *self.transforms))
            object.__setattr__(self, "problem", inner.problem)
        object.__setattr__(self, "_stages", Stages(self.problem, self.transforms))

    @property
    def fields(self) -> Sequence[str]:
        return self._stages.columns[-1].fields

    @property
    def values(self) -> Mapping[str, type]:
        return {name: TYPES[kind] for name, kind in self._stages.columns[-1].values.items()}

    @property
    def example_keys(self) -> Sequence[str]:
        first, last = self._stages.columns[0], self._stages.columns[-1]
        hidden = {*first.names, *self.riders}.difference(self.problem.example_keys)
        return [name for name in (*last.names, *self.riders) if name not in hidden]

    def as_stored(self, workplace: Workplace | None = None) -> Self:
        return attrs.evolve(self, workplace=self._workplace or workplace)

    def unfiltered(self) -> Problem:
        whole = self.problem.unfiltered()
        return attrs.evolve(self, problem=whole, setting=Setting(keeps_rows=True))

    def parts(self, split: str) -> list[PlannedPart]:
        setting = attrs.asdict(attrs.evolve(self._setting, sources=self._sources), recurse=False)
        with or_temporary(self._workplace) as workplace:
            return Chain(**setting, workplace=workplace).parts(self._name, split)

    def read(self, part: PlannedPart) -> Iterator[Block]:
        return part.blocks(self.problem)

    def dropped(self, split: str) -> Iterator[Dropped]:
        for each in named_splits(self, [split]):
            yield from dropped_rows(part.run(self.problem) for part in self.parts(each))

    def part_files(self, part: PlannedPart) -> Mapping[str, Any] | None:
        return self.problem.part_files(part.inner)

    def files(self, split: str) -> list[Any]:
        applied = self._stages.applied(split).values()
        is_joint = split == "train" or any(each.surveys for each in applied)
        problems = {n: s.problem for n, s in self._sources.items() if is_joint or n == self._name}
        known = [*{each: 0 for problem in problems.values() for each in problem.splits}]
        read = [split, *(other for each in applied for other in each.surveyed_splits(known))]
        files: list[Any] = [_Heading("checked first")] * self._setting.checks_first
        for name, problem in problems.items():
            if len(problems) > 1:
                files.append(_Heading("its own" if name == self._name else "another"))
            for each in (each for each in dict.fromkeys(read) if each in problem.splits):
                files += [*problem.files(each), *problem.nested_files(each)]
        return files

    def nested_files(self, split: str) -> list[Any]:
        return []

    def peer_components(self) -> list[object]:
        """The problems and transforms of other sources that decide which of its rows stay."""
        return [component for each in self._peers for component in (each.problem, *each.transforms)]

    def check_encoders(self, encoders: Mapping[str, Encoder]) -> None:
        for transform in self.transforms:
            transform.check_encoders(encoders)

    def fit_texts(self) -> Iterator[Block]:
        has_own = type(self.problem).fit_texts is not Problem.fit_texts
        if has_own and (self.encodes_itself or not self._stages.applied("train")):
            return self.problem.fit_texts()
        return super().fit_texts()

    @property
    def fit_texts_is_sample(self) -> bool:
        return bool(self._stages.applied("train")) or self.problem.fit_texts_is_sample

    def published_counts(self, split: str) -> Mapping[str, int]:
        return {} if self._stages.applied(split) else self.problem.published_counts(split)

    def remarks(self) -> list[str]:
        return [*self.problem.remarks()] + [
            f"The split {split!r} went through {', '.join(names)}, so its scores may not compare "
            "with published ones."
            for split in self.splits
            if split != "train"
            and (names := self._stages.applied(split))
            and self.problem.published_counts(split)
        ]

    def losses(self, examples: int, tallies: Mapping[str, int]) -> list[str]:
        """A note for each step that dropped over half of the rows that reached it."""
        rows = examples + tallies.get(COPIES, 0)
        notes = [_MOSTLY_COPIES] if 2 * examples < rows and self.transforms else []
        for name, transform in reversed(self._stages.named.items()):
            rows += (dropped := tallies.get(label := label_of(name), 0))
            rules = {k[len(label) + 2 : -1]: n for k, n in tallies.items() if f"{label} (" in k}
            if rules and 2 * dropped > rows:
                note = f"{name} dropped {dropped / rows:.0%} of the rows, the most for"
                notes.append(f"{note} {max(rules, key=rules.__getitem__)}. {transform.advice}")
        return [note.strip() for note in reversed(notes)]

    @property
    def _sources(self) -> dict[str, Stages]:
        return {**self._setting.sources, self._name: self._stages}

    @property
    def _peers(self) -> list[Stages]:
        return [each for name, each in self._setting.sources.items() if name != self._name]
