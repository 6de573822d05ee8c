"""The transform `template`."""

import string
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.transforms._fields import OnColumns


@attrs.frozen
class Template(OnColumns):
    """Rewrites or adds fields, as in `fields = {source = "<2de> {source}"}`.

    A name in braces stands for that field or value as it came in; write `{{` and `}}` for braces.
    New fields go last. `keep` lists the fields that remain, in order; the last is predicted.
    """

    fields: dict[str, str] = attrs.field(factory=dict, hash=False)
    keep: tuple[str, ...] | None = None

    drops_rows = False

    def __attrs_post_init__(self) -> None:
        if not (self.fields or self.keep) or self.keep == ():
            raise rc.ConfigError("The transform 'template' needs `fields`, or fields to `keep`.")
        for template in self.fields.values():
            _parsed(template)

    def columns(
        self, fields: Sequence[str], values: Mapping[str, type]
    ) -> tuple[Sequence[str], Mapping[str, type]]:
        for field, template in self.fields.items():
            names = (name for _, name in _parsed(template) if name)
            advice = " To use another column of the files, list it in the problem's `values`."
            self.require("fields", names, [*fields, *values], advice)
            if field in values:
                raise rc.ConfigError(f"{field!r} is a value, so a template cannot make it a field.")
        every = tuple(dict.fromkeys([*fields, *self.fields]))
        self.require("keep", self.keep or (), every)
        return self.keep or every, values

    def apply(self, block: rc.Block) -> rc.Block:
        dropped = {*rc.fields_of(block), *self.fields} - set(self.keep) if self.keep else set()
        made = {field: _filled(template, block) for field, template in self.fields.items()}
        return {name: column for name, column in {**block, **made}.items() if name not in dropped}


def _parsed(template: str) -> list[tuple[str, str | None]]:
    """Pairs of some text and the column, if any, that follows it."""
    try:
        pieces = list(string.Formatter().parse(template))
    except ValueError:
        pieces = [("", "", None, None)]
    if any(name == "" or spec or conversion for _, name, spec, conversion in pieces):
        raise rc.ConfigError(
            f"The template {rc.quote(template)} may hold only the names of columns in braces, "
            "such as {text}. Write {{ and }} for braces themselves."
        )
    return [(text, name) for text, name, _, _ in pieces]


def _filled(template: str, block: rc.Block) -> rc.Texts:
    """Made from bytes. Decoding and encoding every row would add a tenth to `prepare`."""
    size = len(next(iter(block.values())))
    pieces: list[Iterable[bytes]] = []
    for text, name in _parsed(template) or [("", None)]:
        pieces.append([rc.Texts.of([text]).buffer] * size)
        if name:
            pieces.append(_as_texts(block[name]).as_bytes())
    rows = list(map(b"".join, zip(*pieces, strict=True)))
    return rc.Texts(b"".join(rows), rc.offsets_of(np.fromiter(map(len, rows), np.int64, size)))


def _as_texts(column: Any) -> rc.Texts:
    return rc.Texts.of(map(str, column.tolist()) if isinstance(column, np.ndarray) else column)


@rc.hookimpl
def register_transforms() -> dict[str, type[rc.Transform]]:
    return {"template": Template}
