"""The transform `length`."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc
from registry_plugins.transforms._fields import OnFields

Counts = npt.NDArray[np.int64]


@attrs.frozen
class Length(OnFields):
    """Keeps the rows whose fields are neither too short nor too long.

    `min_words`, `max_words`, `min_chars` and `max_chars` hold for every field, or for those in
    `fields`. Words are those of `str.split()`. With `max_ratio`, no field may have more than that
    many times the words of another. A row on a limit is kept.
    """

    min_words: int | None = None
    max_words: int | None = None
    min_chars: int | None = None
    max_chars: int | None = None
    max_ratio: float | None = None

    drops_rows = True

    def __attrs_post_init__(self) -> None:
        limits = [self.min_words, self.max_words, self.min_chars, self.max_chars, self.max_ratio]
        if all(limit is None for limit in limits):
            raise rc.ConfigError("The transform 'length' needs a limit, such as max_words.")
        for unit in ("words", "chars"):
            least, most = getattr(self, f"min_{unit}") or 0, getattr(self, f"max_{unit}")
            rc.check_integer(f"min_{unit}", least, 0)
            rc.check_integer(f"max_{unit}", least if most is None else most, least)
        if self.max_ratio is not None and not 1 <= self.max_ratio < np.inf:
            raise rc.ConfigError(f"max_ratio must be at least 1, not {self.max_ratio}.")

    def columns(
        self, fields: Sequence[str], values: Mapping[str, type]
    ) -> tuple[Sequence[str], Mapping[str, type]]:
        if self.max_ratio and len(self.chosen(fields)) < 2:
            raise rc.ConfigError("max_ratio compares fields, so it needs two of them.")
        return super().columns(fields, values)

    def apply(self, block: rc.Block) -> rc.Block:
        columns = self.texts(block)
        words = np.array([rc.io.words_per_row(texts) for texts in columns])
        keep = _within(words, self.min_words, self.max_words)
        if self.max_ratio:
            keep &= words.max(axis=0) <= self.max_ratio * words.min(axis=0)
        if (self.min_chars, self.max_chars) != (None, None):
            keep &= _within(np.array([*map(_characters, columns)]), self.min_chars, self.max_chars)
        return rc.take_rows(block, keep)


def _within(counts: Counts, least: int | None, most: int | None) -> npt.NDArray[np.bool_]:
    inside = (counts >= (least or 0)) & (counts <= (np.inf if most is None else most))
    return np.asarray(inside.all(axis=0))


def _characters(texts: rc.Texts) -> Counts:
    continuations = np.flatnonzero(texts.array.view(np.int8) < -0x40)  # 0x80 to 0xBF.
    return texts.lengths - np.diff(continuations.searchsorted(texts.offsets))


@rc.hookimpl
def register_transforms() -> dict[str, type[rc.Transform]]:
    return {"length": Length}
