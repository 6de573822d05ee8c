"""The transform `normalize`."""

import unicodedata
from collections.abc import Sequence
from typing import Literal

import attrs

import registry_core as rc
from registry_plugins.transforms._fields import OnFields


@attrs.frozen
class Normalize(OnFields):
    """Rewrites every field, or those in `fields`, in a standard way.

    `form` is a Unicode normal form. `lowercase` follows it, and `spaces` then turns each run of
    white space, line breaks included, into one space and trims the ends.
    """

    form: Literal["NFC", "NFKC", "NFD", "NFKD"] | None = None
    lowercase: bool = False
    spaces: bool = False

    drops_rows = False

    def __attrs_post_init__(self) -> None:
        if not (self.form or self.lowercase or self.spaces):
            raise rc.ConfigError("The transform 'normalize' needs form, lowercase or spaces.")

    def apply(self, block: rc.Block) -> rc.Block:
        fields = self.chosen(rc.fields_of(block))
        return {**block, **{field: self._normal(block[field]) for field in fields}}

    def _normal(self, column: Sequence[str]) -> Sequence[str]:
        if isinstance(column, rc.Texts) and column.buffer.isascii():  # `prepare` is 17% faster.
            column = rc.Texts(column.buffer.lower(), column.offsets) if self.lowercase else column
        else:
            if self.form:
                column = [unicodedata.normalize(self.form, text) for text in column]
            if self.lowercase:
                column = [text.lower() for text in column]
        return rc.io.collapse_spaces(column) if self.spaces else column


@rc.hookimpl
def register_transforms() -> dict[str, type[rc.Transform]]:
    return {"normalize": Normalize}
