"""A problem and its transforms as they are declared: their names, splits and columns."""

import collections
import functools

import attrs

from registry_core.errors import ConfigError, blaming
from registry_core.kinds.problem import Problem
from registry_core.kinds.transform import Transform
from registry_core.registry.components import entry_of
from registry_core.rows.blocks import Columns
from registry_core.rows.stream import check_declaration, named_splits
from registry_core.rows.values import TYPES


@attrs.frozen
class Stages:
    problem: Problem
    transforms: tuple[Transform, ...]

    def __attrs_post_init__(self) -> None:
        check_declaration(self.problem)
        for number, (name, transform) in enumerate(self.named.items()):
            if transform.splits is not None and not transform.splits:
                raise ConfigError(f"The transform {name!r} is given no splits.")
            left_out = [split for split in self.problem.splits if name not in self.applied(split)]
            if left_out and self.columns[number] != self.columns[number + 1]:
                raise ConfigError(
                    f"The transform {name!r} changes the columns, so it must apply to "
                    f'{left_out[0]} too. Set its option splits to ["all"].'
                )

    @functools.cached_property
    def named(self) -> dict[str, Transform]:
        """Each transform by its name, which has a number if it comes again."""
        seen, named = collections.Counter[str](), {}
        for transform in self.transforms:
            name = entry.name if (entry := entry_of(transform)) else type(transform).__name__
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name} {seen[name]}"] = transform
        return named

    def applied(self, split: str) -> dict[str, Transform]:
        """Those that apply to `split`."""

        def applies(transform: Transform) -> bool:
            if transform.splits is None:
                return split == "train" or not transform.drops_rows
            return split in named_splits(self.problem, transform.splits)

        return {name: transform for name, transform in self.named.items() if applies(transform)}

    @functools.cached_property
    def columns(self) -> list[Columns]:
        """Those before each transform, and after the last."""
        stages = [Columns.of(self.problem.fields, self.problem.values)]
        for transform in self.transforms:
            values = {name: TYPES[kind] for name, kind in stages[-1].values.items()}
            with blaming(f"The transform {type(transform).__name__}", "to give its columns"):
                stages.append(Columns.of(*transform.columns(stages[-1].fields, values)))
        return stages

    def columns_before(self, left: int) -> Columns:
        """Those before the last `left` transforms."""
        return self.columns[max(0, len(self.transforms) - left)]
