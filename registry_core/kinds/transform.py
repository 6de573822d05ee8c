"""The contract of a plugin that filters or rewrites a problem's rows."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import attrs

from registry_core.errors import PluginError
from registry_core.io.files import find_files
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.showing import Shown
from registry_core.registry.code import Component
from registry_core.registry.identity import named_files
from registry_core.rows.blocks import Block
from registry_core.rows.survey import Survey


@attrs.define(slots=False, eq=False, on_setattr=attrs.setters.NO_OP)
class Transform(Component, Shown):
    """Write `apply`, and say whether it `drops_rows`; the rest is optional.

    `splits` are those that it applies to. By default that is train alone for one that drops rows,
    so that held-out scores stay comparable, and every split for one that rewrites them.
    """

    splits: tuple[str, ...] | None = attrs.field(
        default=attrs.Factory(lambda self: self._usual_splits, takes_self=True), kw_only=True
    )
    """The splits that it applies to, or `("all",)`. A subclass's constant is the default."""

    drops_rows: ClassVar[bool | None] = None
    """True for a filter and False for a rewrite. With None, held-out splits never lose rows."""

    advice: ClassVar[str] = ""
    """What the summary adds if the rules of `flag` drop over half of the rows."""

    lists_nested_files: ClassVar[bool] = False
    """Whether `files` has those that it reads of the problems in its options. If not, all count."""

    _usual_splits: ClassVar[tuple[str, ...] | None] = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(splits := vars(cls).get("splits"), tuple | list):
            cls._usual_splits = tuple(splits)

    def apply(self, block: Block) -> Block:
        """The block with the same rows, which may be rewritten, or with fewer."""
        raise PluginError(f"{type(self).__name__} needs a method apply(block).")

    def flag(self, block: Block, finding: Any, first_row: int) -> Mapping[str, Any] | None:
        """In place of `apply`: for each of a filter's rules, a mask of the rows that it drops.

        The summary counts them by rule. The arguments are those of `apply_finding`.
        """
        return None

    def check_encoders(self, encoders: Mapping[str, Encoder]) -> None:
        """Before encoding: refuse a field's encoder if it cannot take what the transform writes."""

    def columns(
        self, fields: Sequence[str], values: Mapping[str, type]
    ) -> tuple[Sequence[str], Mapping[str, type]]:
        """The fields and values that come out. Refuse here any column that it needs and lacks."""
        return fields, values

    def files(self) -> Sequence[Any]:
        """Every file that it reads; a dataset is rebuilt when one changes."""
        return find_files(named_files(self))

    def survey(self, survey: Survey, split: str) -> Sequence[Any] | None:
        """For one that must see all of `split` first: a picklable finding for each of its parts."""
        return None

    @property
    def surveys(self) -> bool:
        """Whether it overrides `survey`."""
        return type(self).survey is not Transform.survey

    def apply_finding(self, block: Block, finding: Any, first_row: int) -> Block:
        """`apply`, given the finding for the block's part and its first row's number there."""
        return self.apply(block)

    def surveyed_splits(self, splits: Sequence[str]) -> Sequence[str]:
        """Which of the problem's `splits` its survey reads, besides the one being transformed."""
        return ()


# For a subclass with an `__init__` of its own, which does not set the field.
Transform.splits = None
