"""A problem followed by transforms, which is what `problem.then(...)` makes."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import attrs

from registry_core.kinds.chain import Joint, PlannedPart, parts_of, sources_of
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.kinds.stages import Stages
from registry_core.kinds.steps import COPIES, Loss, dropped_rows, label_of, run_steps
from registry_core.kinds.transform import Transform
from registry_core.rows.blocks import Block, size_of
from registry_core.rows.origins import Dropped
from registry_core.rows.replay import replayed
from registry_core.rows.stream import blocks_of, named_splits
from registry_core.rows.workplace import Workplace, temporary_workplace


class _Heading(NamedTuple):
    """Stands before each source's files, so that a fingerprint tells whose they are."""

    name: str

    def version(self) -> str:
        return self.name


@attrs.frozen
class Transformed(Stages):
    """Another `problem`, whose rows go through `transforms` in order.

    `problem.then(...)`, `--transform` and a config's `[[transforms]]` make one.
    """

    def part_files(self, part: PlannedPart) -> Mapping[str, Any] | None:
        return self.problem.part_files(part.inner)

    def as_stored(self, workplace: Workplace | None = None) -> Self:
        return self.under(workplace=self.circumstances.workplace or workplace)

    def unfiltered(self) -> Problem:
        alone = self.under(keep_rows=True, check="never", peers=None)
        return attrs.evolve(alone, problem=self.problem.unfiltered())

    def parts(self, split: str) -> list[PlannedPart]:
        if workplace := self.circumstances.workplace:
            return parts_of(self, split, workplace)
        with temporary_workplace() as workplace:
            return self.as_stored(workplace).parts(split)

    def read(self, part: PlannedPart) -> Iterator[Block]:
        return (block for block, _ in self._run(part) if size_of(block))

    def dropped(self, split: str) -> Iterator[Dropped]:
        for each in named_splits(self, [split]):
            yield from dropped_rows(map(self._run, self.parts(each)))

    def files(self, split: str) -> list[Any]:
        applied = self._changing(split).values()
        is_joint = split == "train" or any(each.surveys for each in applied)
        known = Joint(tuple(sources := sources_of(self) if is_joint else [self])).splits
        read = [split, *(other for each in applied for other in each.surveyed_splits(known))]
        files: list[Any] = []
        for source in sources:
            files += [_Heading("its own" if source is self else "another")] * (len(sources) > 1)
            for each in (each for each in dict.fromkeys(read) if each in source.splits):
                files += [*source.problem.files(each), *source.problem.nested_files(each)]
        return files

    def nested_files(self, split: str) -> list[Any]:
        return []

    def peer_components(self) -> list[object]:
        """The problems and transforms of other sources that decide which of its rows stay."""
        others = [each for each in sources_of(self) if each is not self]
        return [component for each in others for component in (each.problem, *each.transforms)]

    def check_encoders(self, encoders: Mapping[str, Encoder]) -> None:
        for transform in self.transforms:
            transform.check_encoders(encoders)

    def fit_texts(self) -> Iterator[Block]:
        has_own = type(self.problem).fit_texts is not Problem.fit_texts
        if has_own and (self.encodes_itself or not self._changing("train")):
            return self.problem.fit_texts()
        return super().fit_texts()

    @property
    def fit_texts_is_sample(self) -> bool:
        return bool(self._changing("train")) or self.problem.fit_texts_is_sample

    def published_counts(self, split: str) -> Mapping[str, int]:
        return {} if self._changing(split) else self.problem.published_counts(split)

    def remarks(self) -> list[str]:
        return [*self.problem.remarks()] + [
            f"The split {split!r} went through {', '.join(names)}, so its scores may not compare "
            "with published ones."
            for split in self.splits
            if split != "train"
            and (names := self._changing(split))
            and self.problem.published_counts(split)
        ]

    def losses(self, examples: int, tallies: Mapping[str, int]) -> list[str]:
        """A note for each transform whose rules dropped over half of the rows that reached it."""
        notes, rows = [], examples + tallies.get(COPIES, 0)
        for name, transform in zip(self.names[::-1], self.transforms[::-1], strict=True):
            rows += (dropped := tallies.get(label := label_of(name), 0))
            rules = {k[len(label) + 2 : -1]: n for k, n in tallies.items() if f"{label} (" in k}
            if rules and 2 * dropped > rows:
                note = f"{name} dropped {dropped / rows:.0%} of the rows, the most for"
                notes.append(f"{note} {max(rules, key=rules.__getitem__)}. {transform.advice}")
        return [note.strip() for note in reversed(notes)]

    def _run(self, part: PlannedPart) -> Iterator[tuple[Block, list[Loss]]]:
        blocks = replayed(part.replay, blocks_of(self.problem, part.inner, part.title))
        return run_steps(part.steps, blocks, f"in the part {part!r:.200}")

    def _changing(self, split: str) -> dict[str, Transform]:
        pairs = zip(self.names, self.transforms, strict=True)
        return {name: transform for name, transform in pairs if self.applies(transform, split)}
