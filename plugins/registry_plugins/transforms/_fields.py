"""What the shipped transforms share: they name columns, never files."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import attrs

import registry_core as rc


@attrs.frozen
class OnColumns(rc.Transform):
    def files(self) -> list[Path]:
        return []  # So a folder that happens to be called "test" or "text" changes nothing.

    def require(
        self, option: str, names: Iterable[str], known: Collection[str], advice: str = ""
    ) -> None:
        for name in names:
            if name not in known:
                raise rc.ConfigError(
                    f"The option {option} of the transform {type(self).__name__.lower()!r} names "
                    f"{rc.quote(name)}, which the rows lack. {rc.suggest(name, known)}{advice}"
                )


@attrs.frozen
class OnFields(OnColumns):
    """One that looks at every field, or at those in its option `fields`."""

    fields: tuple[str, ...] | None = attrs.field(
        default=None, kw_only=True, validator=attrs.validators.optional(attrs.validators.min_len(1))
    )

    def columns(
        self, fields: Sequence[str], values: Mapping[str, type]
    ) -> tuple[Sequence[str], Mapping[str, type]]:
        self.require("fields", self.fields or (), fields)
        return fields, values

    def chosen(self, fields: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.fields or fields)

    def texts(self, block: rc.Block) -> list[rc.Texts]:
        return [rc.Texts.of(block[field]) for field in self.chosen(rc.fields_of(block))]
