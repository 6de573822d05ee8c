"""The problem `parallel`."""

from typing import Any

import attrs

import registry_core as rc
from registry_plugins.problems._own_text import OwnText
from registry_plugins.problems._own_text.splits import Sources


@attrs.frozen(kw_only=True)
class Parallel(OwnText):
    """Your own pairs of texts, such as sentences and their translations.

    A split is two files whose lines or <seg> elements belong together (`train_source` and
    `train_target`, and so on), or one file of TSV, CSV, JSON, Parquet, TMX or WMT's XML (`train` or
    `path`, `valid`, `test`). Each may also be a folder, an archive, a glob, a URL or a list.
    `source_field` and `target_field` name the columns, or in TMX the languages; `columns` gives
    their numbers where there is no header. A test set may have a source alone. A pair is skipped if
    both sides are blank. The other options are as for the problem text.
    """

    train_source: Sources = ()
    train_target: Sources = ()
    valid_source: Sources = ()
    valid_target: Sources = ()
    test_source: Sources = ()
    test_target: Sources = ()
    source_field: str = "source"
    target_field: str = "target"

    fields = ("source", "target")

    def reader(self, split: str, **card: Any) -> rc.io.Reader:
        if split != "test" or not self.test_source or self.test_target:
            return super().reader(split, **card)
        return rc.io.Reader(
            {"source": rc.io.Column(self.source_field, option="source_field")},
            format=self.format if self.format in ("lines", "xml") else None,
            encoding=self.encoding,
            errors=self.errors,
            keep_blank=self.keep_blank,
        )

    def convert(self, block: dict[str, Any]) -> rc.Block:
        block.setdefault("target", [""] * len(block["source"]))
        return block

    def _sides(self, split: str) -> list[Any]:
        source, target = (getattr(self, f"{split}_{field}") for field in self.fields)
        if not source and not target:
            return super()._sides(split)
        if not source or not (target or split == "test") or getattr(self, split):
            raise rc.ConfigError(
                f"Give both {split}_source and {split}_target, or else {split} alone for files "
                "that hold both sides."
            )
        if self.values:
            raise rc.ConfigError(f"The option values needs a table, not {split}_source's lines.")
        return [source, target] if target else [source]


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"parallel": Parallel}
