"""A problem followed by transforms, which is what `problem.then(...)` makes."""

import collections
import functools
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from registry_core.errors import ConfigError, PluginError, blaming
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.kinds.transform import Transform
from registry_core.registry.components import entry_of
from registry_core.registry.identity import settings_digest
from registry_core.rows.blocks import (
    Block,
    Columns,
    kept_rows,
    numbered,
    rows_of,
    take_rows,
    tally,
    with_riders_of,
)
from registry_core.rows.stream import blocks_of, check_declaration, named_splits, title_of
from registry_core.rows.survey import Survey
from registry_core.rows.tracks import Encoded, Track
from registry_core.rows.values import TYPES


class _Step(NamedTuple):
    number: int
    name: str
    must_keep_rows: bool
    finding: Any


class _Part(NamedTuple):
    inner: Any
    title: str  # Names are found once, since a worker may not know those of registered plugins.
    steps: tuple[_Step, ...]

    def __repr__(self) -> str:
        return repr(self.inner)


@attrs.frozen
class Transformed(Problem):
    """Another `problem`, whose rows go through `transforms` in order.

    `problem.then(...)`, `--transform` and a config's `[[transforms]]` make one.
    """

    problem: Problem
    transforms: tuple[Transform, ...] = ()
    _keep_rows: bool = attrs.field(default=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if isinstance(self.problem, Transformed):
            object.__setattr__(self, "transforms", (*self.problem.transforms, *self.transforms))
            object.__setattr__(self, "problem", self.problem.problem)
        check_declaration(self.problem)
        for number, transform in enumerate(self.transforms):
            if transform.splits is not None and not transform.splits:
                raise ConfigError(f"The transform {self._names[number]!r} is given no splits.")
            left_out = [split for split in self.splits if not self._applies(transform, split)]
            if left_out and self._columns[number] != self._columns[number + 1]:
                raise ConfigError(
                    f"The transform {self._names[number]!r} changes the columns, so it must apply "
                    f'to {left_out[0]} too. Set its option splits to ["all"].'
                )

    @property
    def splits(self) -> Sequence[str]:
        return self.problem.splits

    @property
    def fields(self) -> Sequence[str]:
        return self._columns[-1].fields

    @property
    def values(self) -> Mapping[str, type]:
        return {name: TYPES[kind] for name, kind in self._columns[-1].values.items()}

    @property
    def classes(self) -> Mapping[str, Sequence[str]]:
        return self.problem.classes

    @property
    def tracks(self) -> Mapping[str, Track]:
        return self.problem.tracks

    @property
    def riders(self) -> Sequence[str]:
        return self.problem.riders

    @property
    def example_keys(self) -> Sequence[str]:
        hidden = {*self._columns[0].names, *self.riders}.difference(self.problem.example_keys)
        return [name for name in (*self._columns[-1].names, *self.riders) if name not in hidden]

    @property
    def encodes_itself(self) -> bool:
        return self.problem.encodes_itself

    def encode(self, block: Block, encoders: Mapping[str, Encoder]) -> Encoded | None:
        return self.problem.encode(block, encoders)

    def chat_template(self, encoder: Encoder) -> str | None:
        return self.problem.chat_template(encoder)

    def part_files(self, part: _Part) -> Mapping[str, Any] | None:
        return self.problem.part_files(part.inner)

    @property
    def citation(self) -> str:
        return self.problem.citation

    @property
    def license(self) -> str:
        return self.problem.license

    def unfiltered(self) -> Problem:
        return attrs.evolve(self, problem=self.problem.unfiltered(), keep_rows=True)

    def parts(self, split: str) -> list[_Part]:
        if not self.transforms:
            title = title_of(self.problem)
            return [_Part(part, title, ()) for part in self.problem.parts(split)]
        transform, number = self.transforms[-1], len(self.transforms) - 1
        before = attrs.evolve(self, transforms=self.transforms[:-1])
        keeps_columns = self._columns[-2] == self._columns[-1]
        if not self._applies(transform, split) or (
            self._keep_rows and transform.drops_rows and keeps_columns
        ):
            return before.parts(split)
        name, findings = self._names[-1], None
        if type(transform).survey is Transform.survey:
            parts: Sequence[_Part] = before.parts(split)
        else:
            settings = settings_digest(transform, with_paths=True)
            with Survey(before, f"{split} {settings or secrets.token_hex()}") as survey:
                parts, doing = survey.parts(split), f"in its survey of {split!r}"
                with blaming(f"The transform {name!r}", doing, sparing=OSError):
                    findings = transform.survey(survey, split)
        if findings is not None and len(findings) != len(parts):
            raise PluginError(
                f"The transform {name!r}: survey must give one finding for each part."
            )
        is_spared = self._keep_rows or (transform.splits is None and split != "train")
        keep = is_spared and not transform.drops_rows
        return [
            part._replace(steps=(*part.steps, _Step(number, name, keep, finding)))
            for part, finding in zip(
                parts, [None] * len(parts) if findings is None else findings, strict=True
            )
        ]

    def read(self, part: _Part) -> Iterator[Block]:
        blocks = blocks_of(self.problem, part.inner, part.title)
        for step in part.steps:
            blocks = self._apply(step, blocks, part)
        return blocks

    def files(self, split: str) -> list[Any]:
        applied = [each for each in self.transforms if self._applies(each, split)]
        others = [other for each in applied for other in each.surveyed_splits(self.splits)]
        read = dict.fromkeys([split, *others])
        return [f for s in read for f in (*self.problem.files(s), *self.problem.nested_files(s))]

    def nested_files(self, split: str) -> list[Any]:
        return []

    def default_encoder(self) -> Encoder | str:
        return self.problem.default_encoder()

    def fit_texts(self) -> Iterator[Block]:
        return super().fit_texts() if self._changing("train") else self.problem.fit_texts()

    @property
    def fit_texts_is_sample(self) -> bool:
        return bool(self._changing("train")) or self.problem.fit_texts_is_sample

    def audit(self, splits: Sequence[str], rows: Problem) -> Mapping[str, Sequence[str]]:
        return self.problem.audit(splits, rows)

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

    def _applies(self, transform: Transform, split: str) -> bool:
        if transform.splits is None:
            return split == "train" or not transform.drops_rows
        return split in named_splits(self.problem, transform.splits)

    def _changing(self, split: str) -> list[str]:
        pairs = zip(self._names, self.transforms, strict=True)
        return [name for name, transform in pairs if self._applies(transform, split)]

    @functools.cached_property
    def _names(self) -> list[str]:
        """Each transform's name, with a number if it comes again."""
        seen: collections.Counter[str] = collections.Counter()
        names = []
        for transform in self.transforms:
            name = entry.name if (entry := entry_of(transform)) else type(transform).__name__
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} {seen[name]}")
        return names

    @functools.cached_property
    def _columns(self) -> list[Columns]:
        """The columns before each transform, and after the last."""
        stages = [Columns.of(self.problem.fields, self.problem.values)]
        for transform in self.transforms:
            values = {name: TYPES[kind] for name, kind in stages[-1].values.items()}
            with blaming(f"The transform {type(transform).__name__}", "to give its columns"):
                stages.append(Columns.of(*transform.columns(stages[-1].fields, values)))
        return stages

    def _apply(self, step: _Step, blocks: Iterator[Block], part: _Part) -> Iterator[Block]:
        transform, columns = self.transforms[step.number], self._columns[step.number + 1]
        culprit, first_row = f"The transform {step.name!r}", 0
        for block in blocks:
            size = len(next(iter(block.values())))
            with blaming(culprit, f"in the part {part!r:.200}"):
                result = transform.apply_finding(numbered(block), step.finding, first_row)
            result = columns.checked(result, culprit, first_row)
            first_row += size
            dropped = size - len(result[columns.fields[0]])
            if dropped < 0 or (dropped and transform.drops_rows is False):
                raise PluginError(
                    f"{culprit} turned {size} rows into {size - dropped}. It may only drop rows, "
                    "and then says drops_rows = True."
                )
            if dropped and step.must_keep_rows:
                if _only_lost_rows(block, result, columns):
                    result, dropped = block, 0
                elif not self._keep_rows:
                    raise PluginError(
                        f"{culprit} both drops and rewrites rows, which would change the rows of "
                        "a held-out split. Make it two transforms, or name its splits in the "
                        "option `splits`."
                    )
            if dropped or transform.drops_rows:
                tally(f"rows dropped by {step.name}", dropped, even_zero=True)
            if dropped < size:
                yield result if result is block else self._followed(block, result, culprit)

    def _followed(self, block: Block, result: Block, culprit: str) -> Block:
        """`result` with the riders of its rows, which hold only while their text is unchanged."""
        kept = kept_rows(block, result)
        tracked = self.problem.fields if self.encodes_itself else ()
        for field in {*tracked, *(track.field for track in self.tracks.values())}:
            if kept is None or list(result.get(field, ())) != list(take_rows(block, kept)[field]):
                raise ConfigError(
                    f"{culprit} rewrites {field!r}, whose tracks or conversation would then no "
                    "longer match it. Leave it out, or change the files themselves."
                )
        return with_riders_of(block, result, kept)


def _only_lost_rows(block: Block, result: Block, columns: Columns) -> bool:
    rows = rows_of(block, columns.names) if set(block) == set(result) else iter(())
    return all(row in rows for row in rows_of(result, columns.names))
