"""The objective `span_corruption`."""

import bisect
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc

Ints = npt.NDArray[np.integer[Any]]
Flags = npt.NDArray[np.bool_]

_KEYS = ("source", "source_mask", "target", "target_mask")
_PLACE_BITS = np.uint64(2**24 - 1)


class _Markers(NamedTuple):
    sentinels: Ints
    eos: int
    fill: int


class _Corruption(NamedTuple):
    kept: Ints
    noise: Ints
    spans: Ints


@attrs.frozen
class SpanCorruption(rc.Objective):
    """T5's denoising: swap spans of each row for sentinels, and predict the spans.

    `rate` of a row's tokens are noise, in spans of `mean_span` tokens on average. A batch has
    `source` and `target`, as a pair has. In windows, `length` is that of `source`: 512 takes 568
    tokens and gives a target of 114.
    """

    rate: float = 0.15
    mean_span: float = 3.0
    _markers: _Markers = attrs.field(default=None, kw_only=True, repr=False, eq=False)

    framed = False

    def __attrs_post_init__(self) -> None:
        if not 0 < self.rate < 1:
            raise rc.ConfigError(f"The option rate must be between 0 and 1, not {self.rate}.")
        if not self.mean_span >= 1:
            raise rc.ConfigError(f"The option mean_span must be at least 1, not {self.mean_span}.")

    def bind(self, encoder: rc.Encoder, longest: int) -> Self:
        sentinels, needed = encoder.sentinels, int(self._counts(np.array([longest])).spans[0])
        if len(sentinels) < needed:
            raise rc.ConfigError(
                f"A row of {longest:,} tokens has {needed:,} spans, and the encoder has "
                f"{len(sentinels):,} sentinels, named <extra_id_0>, <extra_id_1> and so on. Use "
                "the encoder t5, list them in the option `reserved` of one that is learned, lower "
                "`length` or `max_length`, or raise `mean_span`."
            )
        eos, pad = encoder.specials.eos or 0, encoder.specials.pad
        markers = _Markers(np.array(sentinels, np.int64), eos, eos if pad is None else pad)
        return attrs.evolve(self, markers=markers)

    def raw_length(self, length: int) -> int:
        def lengths(tokens: int) -> tuple[int, int]:
            found = self.scored(np.array([tokens]), np.array([tokens]))
            return int(found["source"][0]), int(found["target"][0])

        tokens = bisect.bisect_right(range(2**24), length, key=lambda n: lengths(n)[0]) - 1
        source, target = lengths(tokens)
        # T5's own rule, for when half of the tokens are noise.
        return tokens - 1 if self.rate == 0.5 and target > source else tokens

    def scored(self, lengths: Ints, tokens: Ints) -> dict[str, Ints]:
        kept, noise, spans = self._counts(tokens)
        return {"source": kept + spans * (noise > 0) + 1, "target": noise + spans + 1}

    def apply(self, ids: Ints, mask: Flags, lengths: Ints, noise: rc.Noise) -> dict[str, Any]:
        counts, sizes = self._counts(lengths), self.scored(lengths, lengths)
        most = int(counts.spans.max(initial=1))
        kept = _cuts(counts.kept, counts.spans, most, noise, draw=0)
        hidden = _cuts(counts.noise, counts.spans, most, noise, draw=1)
        # Kept runs and spans alternate. Each takes one place more, for the sentinel: after a kept
        # run in the source, and before a span in the target.
        has_span, has_run = np.diff(hidden) > 0, np.diff(kept) > 0
        source = self._field(ids, kept, hidden[:, :-1], has_span, sizes["source"], is_after=True)
        target = self._field(ids, hidden, kept[:, 1:] - 1, has_run, sizes["target"], is_after=False)
        return dict(zip(_KEYS, (*source, *target), strict=True))

    def _counts(self, tokens: Ints) -> _Corruption:
        # As in T5, in float32, and with one token treated as the first of two.
        noise = np.rint(tokens.astype(np.float32) * np.float32(self.rate))
        noise = np.minimum(noise.clip(min=1), (tokens - 1).clip(min=0)).astype(np.int64)
        spans = np.rint(noise.astype(np.float32) / np.float32(self.mean_span)).astype(np.int64)
        return _Corruption(tokens - noise, noise, np.minimum(spans.clip(min=1), tokens - noise))

    def _field(
        self, ids: Ints, cuts: Ints, skipped: Ints, is_marked: Flags, sizes: Ints, is_after: bool
    ) -> tuple[Ints, Flags]:
        """The runs between `cuts`, each `skipped` further on in its row, with their sentinels."""
        rows, width = np.arange(len(ids)), int(sizes.max(initial=1))
        bounds = cuts.copy()
        bounds[:, 1:] += np.cumsum(is_marked, axis=1)
        marks = (bounds[:, 1:] - 1 if is_after else bounds[:, :-1]) + rows[:, None] * width
        marks = marks[is_marked]
        shifts = cuts[:, :-1] + skipped - bounds[:, :-1] + rows[:, None] * (ids.shape[1] - width)
        bounds[:, -1] = width
        places = shifts.ravel().repeat(np.diff(bounds).ravel())
        places += np.arange(len(places))
        flat = ids.take(places, mode="clip")
        flat[marks] = self._markers.sentinels[np.nonzero(is_marked)[1]]
        field, mask = flat.reshape(-1, width), np.arange(width) < sizes[:, None]
        field[~mask] = self._markers.fill
        field[rows, sizes - 1] = self._markers.eos
        return field, mask


def _cuts(totals: Ints, counts: Ints, most: int, noise: rc.Noise, draw: int) -> Ints:
    """Where each total is cut into its count of positive parts, every way being equally likely.

    A row starts with 0, and is filled up with its total.
    """
    gaps = np.arange(1, max(totals.max(initial=0), most), dtype=np.uint64)
    # Sorting keys that end in their gap's number is several times quicker than argsort.
    keys = noise.bits(len(gaps), draw)
    keys &= ~_PLACE_BITS
    keys |= gaps
    if totals.min(initial=len(gaps) + 1) <= len(gaps):
        keys[gaps >= totals[:, None]] = ~np.uint64(0)
    if most < len(gaps):
        keys.partition(most, axis=1)
    cuts = np.zeros((len(totals), most + 1), np.int64)
    cuts[:, 1:-1] = np.sort(keys[:, :most], axis=1)[:, : most - 1] & _PLACE_BITS
    return np.sort(np.where(np.arange(most + 1) < counts[:, None], cuts, totals[:, None]), axis=1)


@rc.hookimpl
def register_objectives() -> dict[str, type[rc.Objective]]:
    return {"span_corruption": SpanCorruption}
