"""The few numbers from which a round of a mixture follows. They are the mixture's state."""

import base64
import binascii
import math
import operator
import zlib
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from registry_core.arrays import Flags, Ints
from registry_core.batching.order import State
from registry_core.errors import ConfigError
from registry_core.registry.values import convert

_MOST_BYTES = 2**27
_DAMAGED = "The state cannot be resumed: its counts are damaged."


@attrs.frozen(kw_only=True)
class RoundStart:
    """The tuples have an entry for each source that the run has had, in the order they came."""

    round: int = 0
    sources: tuple[str, ...] = ()
    data: tuple[str, ...] = ()  # Their digests.
    cursors: tuple[int, ...] = ()  # Places in their endless orders.
    drawn: tuple[int, ...] = ()  # Predicted tokens so far.
    owed: tuple[float, ...] = ()  # How many tokens each is behind, since units are taken whole.
    weights: tuple[float | None, ...] = ()  # None for a source that has been removed.
    stop: int | None = None  # The run's token count that cuts the round short.
    # After a round that was broken off: by source, which places from its cursor on were served.
    served: dict[str, str] = attrs.field(factory=dict)
    # If the run began on the first source alone, the epoch whose order that pass keeps.
    begun: int | None = None

    @classmethod
    def of(cls, state: State) -> "RoundStart":
        if missing := [key for key in ("round", "stop") if key not in state]:
            raise ConfigError(f"The state cannot be resumed: it lacks {missing[0]!r}.")
        saved = {key: state[key] for key in attrs.fields_dict(cls) if key in state}
        start: RoundStart = convert(saved, cls, "The state")
        columns = (start.sources, start.data, start.cursors, start.drawn, start.owed, start.weights)
        weights = [weight or 0 for weight in start.weights]
        counts = (*start.cursors, *start.drawn, *weights, start.begun or 0)
        if not (
            all(len(column) == len(set(start.sources)) for column in columns)
            and all(0 <= count < 2**60 for count in counts)
            and all(abs(tokens) < 2**32 for tokens in start.owed)
            and math.isclose(sum(weights), 1, abs_tol=1e-6)
        ):
            raise ConfigError(_DAMAGED)
        return start

    def with_sources(self, digests: Mapping[str, str]) -> "RoundStart":
        """With these new sources after the others."""
        if not digests:
            return self
        return attrs.evolve(
            self,
            sources=(*self.sources, *digests),
            data=(*self.data, *digests.values()),
            cursors=self.cursors + (0,) * len(digests),
            drawn=self.drawn + (0,) * len(digests),
            owed=self.owed + (0.0,) * len(digests),
        )

    def following(self, cursors: Sequence[int], tokens: Sequence[int]) -> "RoundStart":
        """The next round's start, once this one has taken `tokens` up to `cursors`."""
        total = sum(tokens)
        shares = zip(self.owed, self.weights, tokens, strict=True)
        moves = zip(self.sources, self.cursors, cursors, strict=True)
        served = {n: self.served_by(n)[new - old :] for n, old, new in moves if n in self.served}
        return attrs.evolve(
            self,
            round=self.round + 1,
            cursors=tuple(cursors),
            drawn=tuple(map(operator.add, self.drawn, tokens)),
            owed=tuple(owed + (weight or 0) * total - taken for owed, weight, taken in shares),
            served=_encoded(served),
        )

    def having_served(self, places: Sequence[Ints], tokens: Sequence[int]) -> "RoundStart":
        """The counts if the round were broken off after these places of each source."""
        cursors, served = [], {}
        for name, cursor, own in zip(self.sources, self.cursors, places, strict=True):
            offsets = np.append(np.flatnonzero(self.served_by(name)), own - cursor)
            flags = np.bincount(offsets, minlength=offsets.max(initial=0) + 2) > 0
            cursors.append(cursor + int(flags.argmin()))
            served[name] = flags[flags.argmin() :]
        drawn = tuple(map(operator.add, self.drawn, tokens))
        return attrs.evolve(self, cursors=tuple(cursors), drawn=drawn, served=_encoded(served))

    def served_by(self, name: str) -> Flags:
        try:
            packed = base64.b64decode(self.served.get(name, ""), validate=True)
            bits = zlib.decompressobj().decompress(packed, _MOST_BYTES)
        except (binascii.Error, zlib.error):
            raise ConfigError(_DAMAGED) from None
        return np.unpackbits(np.frombuffer(bits, np.uint8)).view(np.bool_)


def _encoded(served: dict[str, Flags]) -> dict[str, str]:
    """Flags as `RoundStart.served` holds them."""
    return {
        name: base64.b64encode(zlib.compress(np.packbits(flags).tobytes())).decode()
        for name, flags in served.items()
        if flags.any()
    }
