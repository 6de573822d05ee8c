"""What a problem declares once transforms follow it: its columns at each stage, and the rest."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import attrs

from registry_core.errors import ConfigError, blaming
from registry_core.kinds.problem import Problem
from registry_core.kinds.transform import Transform
from registry_core.registry.components import entry_of
from registry_core.rows.blocks import Columns
from registry_core.rows.stream import check_declaration, named_splits
from registry_core.rows.values import TYPES
from registry_core.rows.workplace import Workplace


@attrs.frozen
class Peers:
    """The sources of a mixture that bear on the one called `name`, and that one, in order.

    Each has its own transforms, and none of the shared ones, which skip those that are `stored`.
    """

    name: str
    sources: dict[str, Any] = attrs.field(hash=False)
    stored: tuple[str, ...]

    def shared(self, rows: "Stages") -> tuple[Transform, ...]:
        return rows.transforms[len(self.sources[self.name].transforms) :]


@attrs.frozen
class Circumstances:
    """What decides a transformed problem's work, besides its options."""

    keep_rows: bool = False
    # When train loses its copies of the cut splits. Resolved configs of 0.2.0 need "first".
    check: Literal["first", "last", "never"] = "last"
    peers: Peers | None = None
    workplace: Workplace | None = attrs.field(default=None, eq=False)


def _forwarded(name: str) -> Any:
    return property(lambda self: getattr(self.problem, name))


@attrs.frozen
class Stages(Problem):
    problem: Problem
    transforms: tuple[Transform, ...] = ()
    _circumstances: Circumstances = attrs.field(factory=Circumstances, repr=False)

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
        if isinstance(inner := self.problem, Stages):
            object.__setattr__(self, "transforms", (*inner.transforms, *self.transforms))
            object.__setattr__(self, "problem", inner.problem)
        check_declaration(self.problem)
        for number, transform in enumerate(self.transforms):
            if transform.splits is not None and not transform.splits:
                raise ConfigError(f"The transform {self.names[number]!r} is given no splits.")
            left_out = [split for split in self.splits if not self.applies(transform, split)]
            if left_out and self.stages[number] != self.stages[number + 1]:
                raise ConfigError(
                    f"The transform {self.names[number]!r} changes the columns, so it must apply "
                    f'to {left_out[0]} too. Set its option splits to ["all"].'
                )

    @property
    def fields(self) -> Sequence[str]:
        return self.stages[-1].fields

    @property
    def values(self) -> Mapping[str, type]:
        return {name: TYPES[kind] for name, kind in self.stages[-1].values.items()}

    @property
    def example_keys(self) -> Sequence[str]:
        hidden = {*self.stages[0].names, *self.riders}.difference(self.problem.example_keys)
        return [name for name in (*self.stages[-1].names, *self.riders) if name not in hidden]

    @property
    def circumstances(self) -> Circumstances:
        return self._circumstances

    def under(self, **changes: Any) -> Self:
        """The same rows, in other circumstances."""
        return attrs.evolve(self, circumstances=attrs.evolve(self._circumstances, **changes))

    def applies(self, transform: Transform, split: str) -> bool:
        if transform.splits is None:
            return split == "train" or not transform.drops_rows
        return split in named_splits(self.problem, transform.splits)

    @functools.cached_property
    def names(self) -> list[str]:
        """Each transform's name, with a number if it comes again."""
        seen: collections.Counter[str] = collections.Counter()
        names = []
        for transform in self.transforms:
            name = entry.name if (entry := entry_of(transform)) else type(transform).__name__
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} {seen[name]}")
        return names

    @functools.cached_property
    def stages(self) -> list[Columns]:
        """The columns before each transform, and after the last."""
        stages = [Columns.of(self.problem.fields, self.problem.values)]
        for transform in self.transforms:
            values = {name: TYPES[kind] for name, kind in stages[-1].values.items()}
            with blaming(f"The transform {type(transform).__name__}", "to give its columns"):
                stages.append(Columns.of(*transform.columns(stages[-1].fields, values)))
        return stages
