"""The objective `span_corruption`."""

import bisect
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
import numpy.typing as npt

import registry_core as rc

Ints = npt.NDArray[np.integer[Any]]
Flags = npt.NDArray[np.bool_]

_PLACE_BITS = np.uint64(2**24 - 1)


class _Markers(NamedTuple):
    sentinels: Ints
    eos: int
    fill: int


class _Counts(NamedTuple):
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
        return tokens - (self.rate == 0.5 and target > source)

    def scored(self, lengths: Ints, tokens: Ints) -> dict[str, Ints]:
        kept, noise, spans = self._counts(tokens)
        return {"source": kept + spans * (noise > 0) + 1, "target": noise + spans + 1}

    def apply(self, ids: Ints, mask: Flags, lengths: Ints, noise: rc.Noise) -> dict[str, Any]:
        counts = self._counts(lengths)
        most = int(counts.spans.max(initial=1))
        # Each row is a kept run, a run of noise, and so on, and last its filler.
        runs = np.empty((len(ids), 2 * most + 1), np.int64)
        runs[:, :-1:2] = _parts(counts.kept, counts.spans, most, noise, draw=0)
        runs[:, 1::2] = _parts(counts.noise, counts.spans, most, noise, draw=1)
        runs[:, -1] = ids.shape[1] - lengths
        is_noise = np.tile(np.arange(2 * most + 1) % 2 == 1, len(ids)).repeat(runs.ravel())
        starts = (np.cumsum(runs) - runs.ravel()).reshape(runs.shape)
        sizes, batch = self.scored(lengths, lengths), {}
        for field, is_shown, hidden in (
            ("source", mask.ravel() & ~is_noise, np.s_[:, 1::2]),
            ("target", is_noise, np.s_[:, :-1:2]),
        ):
            # The first place of each hidden run stays, to hold its sentinel.
            rows, numbers = np.nonzero(runs[hidden])
            places, flat = starts[hidden][rows, numbers], ids.flatten()
            flat[places], is_shown[places] = self._markers.sentinels[numbers], True
            batch |= self._padded(field, flat[is_shown], sizes[field])
        return batch

    def _counts(self, tokens: Ints) -> _Counts:
        # As in T5, in float32, and with one token treated as the first of two.
        noise = np.rint(tokens.astype(np.float32) * np.float32(self.rate))
        noise = np.minimum(noise.clip(min=1), (tokens - 1).clip(min=0)).astype(np.int64)
        spans = np.rint(noise.astype(np.float32) / np.float32(self.mean_span)).astype(np.int64)
        return _Counts(tokens - noise, noise, np.minimum(spans.clip(min=1), tokens - noise))

    def _padded(self, field: str, values: Ints, lengths: Ints) -> dict[str, Any]:
        """Rows of `lengths`, which count the EOS that is put after each."""
        places = np.arange(lengths.max(initial=1))
        ids = np.full((len(lengths), len(places)), self._markers.fill)
        ids[places < lengths[:, None] - 1] = values
        ids[np.arange(len(ids)), lengths - 1] = self._markers.eos
        return {field: ids, f"{field}_mask": places < lengths[:, None]}


def _parts(totals: Ints, counts: Ints, width: int, noise: rc.Noise, draw: int) -> Ints:
    """Each total cut into its count of positive parts, every way being equally likely."""
    gaps = np.arange(1, max(totals.max(initial=0), width), dtype=np.uint64)
    # Sorting keys that end in their gap's number is several times quicker than argsort.
    keys = noise.bits(len(gaps), draw) & ~_PLACE_BITS | gaps
    if totals.min(initial=0) <= len(gaps):
        keys[gaps >= totals[:, None]] = ~np.uint64(0)
    keys.sort(axis=1)
    cuts = np.empty((len(totals), width + 1), np.int64)
    cuts[:, 0], cuts[:, 1:-1] = 0, keys[:, : width - 1] & _PLACE_BITS
    cuts = np.where(np.arange(width + 1) < counts[:, None], cuts, totals[:, None])
    cuts.sort(axis=1)
    return cuts[:, 1:] - cuts[:, :-1]


@rc.hookimpl
def register_objectives() -> dict[str, type[rc.Objective]]:
    return {"span_corruption": SpanCorruption}
