"""What the problems `chat` and `preferences` share: their options, and from a row to its ids."""

import abc
import datetime
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.problems._conversations.messages import (
    BlankRowError,
    Example,
    InvalidRowError,
    contents_of,
)
from registry_plugins.problems._own_text import OwnText
from registry_plugins.problems._own_text.classes import fault

PARSED = "parsed"
"""The rider that has each row's examples, one for each field."""

_SPELT_OUT = "conversations that spell a special token, which is kept as plain text"
_SPLIT = "conversations that became several rows, since the template rewrites earlier turns"
_SHARED_KEYS = (
    *("messages", "conversations", "instruction", "input", "history", "prompt"),
    *("system", "tools", "chat_template_kwargs", "images"),
)


@attrs.frozen(kw_only=True)
class Conversations(OwnText):
    field: str = "messages"
    keys: dict[str, str] = attrs.field(factory=dict, hash=False)
    template: Path | None = None
    template_args: dict[str, Any] = attrs.field(factory=dict, hash=False)
    date: str = "2025-01-01"
    invalid: Literal["error", "skip"] = "error"

    reply_keys: ClassVar[tuple[str, ...]]

    @abc.abstractmethod
    def parse(self, row: Mapping[str, Any]) -> Sequence[Example]:
        """The example of each field, or an `InvalidRowError`."""

    @property
    def scoring(self) -> str:
        return "last"

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        known = [*_SHARED_KEYS, *self.reply_keys]
        for key in self.keys:
            if key not in known:
                raise rc.ConfigError(
                    f"The option keys has {rc.quote(key)}. {rc.suggest(key, known)}"
                )
        try:
            datetime.date.fromisoformat(self.date)
        except ValueError:
            raise rc.ConfigError(
                f'The option date must be a day such as "2025-01-31", not {rc.quote(self.date)}.'
            ) from None

    @property
    def tracks(self) -> Mapping[str, rc.Track]:
        return {f"{field}_mask": rc.Track(field) for field in self.fields}

    def files(self, split: str) -> list[Any]:
        return [*super().files(split), *filter(None, [self.template])]

    def wanted(self, split: str) -> dict[str, rc.io.Column]:
        names = {key: key for key in (*_SHARED_KEYS, *self.reply_keys)}
        names |= {"messages": self.field, **self.keys}
        # The keys are set apart from those of `values`, which may name the same columns.
        return {f"@{key}": rc.io.Column(name, "json") for key, name in names.items()}

    def convert(self, block: dict[str, Any]) -> rc.Block:
        keys = (*_SHARED_KEYS, *self.reply_keys)
        parsed = []
        for number, cells in enumerate(zip(*(block.pop(f"@{key}") for key in keys), strict=True)):
            try:
                parsed.append(self.parse(dict(zip(keys, cells, strict=True))))
            except InvalidRowError as error:
                self._skip_or_raise(error, block, number)
                parsed.append(())
        block[PARSED] = parsed
        for side, field in enumerate(self.fields):
            block[field] = [contents_of(each[side]) if each else "" for each in parsed]
        for key in {*self.riders} - {PARSED}:
            block[key] = [getattr(each[0], key) if each else None for each in parsed]
        return rc.take_rows(block, np.array(list(map(bool, parsed)), np.bool_))

    def fit_texts(self) -> Iterator[rc.Block]:
        from registry_plugins.problems._conversations.rendering import PLAIN, own_words

        words = [*own_words(self._own_template() or PLAIN, self.template_args, self.date)]
        # Often enough for a learner that leaves out what is rare.
        return itertools.chain([dict.fromkeys(self.fields, words * 8)], super().fit_texts())

    def chat_template(self, encoder: rc.Encoder) -> str:
        from registry_plugins.problems._conversations.rendering import templates_of

        return templates_of(encoder, self._own_template())["default"]

    def encode(self, block: rc.Block, encoders: Mapping[str, rc.Encoder]) -> rc.Encoded:
        from registry_plugins.problems._conversations.rendering import Renderer

        settings = self._own_template(), self.template_args, self.date
        renderers = [Renderer(encoders[field], *settings) for field in self.fields]
        numbers: list[int] = []
        rendered: list[list[Any]] = [[] for _ in self.fields]
        markup = 0
        for number, examples in enumerate(block[PARSED]):
            notes: set[str] = set()
            try:
                sides = [
                    renderer.render(example, self.scoring, notes)
                    for renderer, example in zip(renderers, examples, strict=True)
                ]
            except InvalidRowError as error:
                self._skip_or_raise(error, block, number)
                continue
            if len(sides[0]) > 1:
                notes.add(_SPLIT)
            if any(row.plain for side in sides for row in side):
                if examples[0].has_template:
                    notes.add(_SPELT_OUT)
                else:  # With no template to write them, the tokens may well be meant.
                    markup += 1
            for note in notes:
                rc.tally(note)
            for rows, side in zip(rendered, sides, strict=True):
                rows += side
            numbers += [number] * len(sides[0])
        columns = {}
        for field, renderer, rows in zip(self.fields, renderers, rendered, strict=True):
            columns[field], columns[f"{field}_mask"] = renderer.encode(rows)
        return rc.Encoded(columns, np.array(numbers, np.int64), markup)

    def _skip_or_raise(self, error: InvalidRowError, block: rc.Block, row: int) -> None:
        if self.invalid == "error" and not isinstance(error, BlankRowError):
            advice = 'To leave such rows out and count them, set the option `invalid` to "skip".'
            raise fault(block, row, f"{error} {advice}") from None
        rc.tally(f"skipped: {error.kind}")

    def _own_template(self) -> str | None:
        try:
            return self.template.read_text("utf-8-sig") if self.template else None
        except (OSError, UnicodeDecodeError) as error:
            raise rc.ConfigError(
                f"The option template must name a Jinja file in UTF-8: {error}"
            ) from error
