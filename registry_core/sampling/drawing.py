"""Turn a sampler's independent draws into draws that avoid given ids, or never repeat one.

Both start by discarding unwanted draws. Where that would take long they list the ids that remain
and choose among those, which gives the same distribution, so neither can spin.
"""

from __future__ import annotations  # Or np.random would be imported with this module.

import sys
import threading
from typing import Any, Protocol

import numpy as np

from registry_core.arrays import sorted_with_order
from registry_core.errors import ConfigError, PluginError
from registry_core.sampling.ids import Floats, Ids, highest_bits

_MOST_LISTED = 2**28
_BLOCK = 2**20
_MOST_IN_TABLE = 2**24
_PLACES = np.arange(2**16, dtype=np.uint16)


class Distribution(Protocol):
    @property
    def size(self) -> int: ...
    def draw(self, n: int, rng: np.random.Generator) -> Any: ...
    def probability(self, ids: Any) -> Any: ...


class _Scratch(threading.local):
    def __init__(self) -> None:
        # It takes memory only as far as it is used.
        self.first_places = np.empty(_MOST_IN_TABLE, np.uint16)


_scratch = _Scratch()


def draw_independent(
    sampler: Distribution, k: int, avoided: Ids, rng: np.random.Generator
) -> tuple[Ids, float]:
    """`k` ids outside `avoided`, and the probability of all the ids outside it."""
    if not len(avoided):
        return draws(sampler, k, rng), 1.0
    share = 1 - float(probabilities(sampler, avoided).sum())
    if share < 0.01:  # Nearly every draw would be discarded, and the subtraction has lost digits.
        ids, chances = _remaining(sampler, avoided)
        if not len(ids):
            raise ConfigError("Nothing can be drawn: avoid holds every id with a probability.")
        share = float(chances.sum())
        return rng.choice(ids, k, p=chances / share), share
    kept, missing = [], k
    while missing:
        # Enough that a sound sampler keeps none with a chance below exp(-64).
        drawn = draws(sampler, min(int((missing * 1.05 + 64) / share), _BLOCK), rng)
        kept.append(drawn[np.isin(drawn, avoided, invert=True)][:missing])
        missing -= len(kept[-1])
        if not len(kept[-1]):
            raise _broken(sampler, "draw gave only avoided ids, against what probability says")
    return np.concatenate(kept), share


def draw_unique(
    sampler: Distribution, k: int, avoided: Ids, rng: np.random.Generator
) -> tuple[Ids, float]:
    """The first `k` different ids outside `avoided` that the sampler draws, and the draws made."""
    size = int(sampler.size)
    wanted = len(avoided) + k
    if wanted > size:
        raise _cannot_fill(k, size - len(avoided), avoided)
    # Past this many draws it is cheaper to list the ids, or time to give up if they are too many.
    patience = size if size <= _MOST_LISTED else 64 * max(wanted, _BLOCK // 4)
    seen, tries, count = avoided, 0, k + k // 4 + 16
    while tries + count <= patience:
        count = min(count, max(_BLOCK, 2 * wanted))
        drawn = draws(sampler, count, rng)
        before = len(seen)
        if not before and k * k < size and _are_different(drawn[:k], size):  # Saves a fifth.
            return drawn[:k], float(k)
        pool = np.concatenate((seen, drawn)) if before else drawn
        firsts = _first_places(pool, size)[:wanted]
        seen = pool[firsts]
        if len(seen) == wanted:
            return seen[len(avoided) :], float(tries + firsts.item(-1) - before + 1)
        tries += count
        # New ids grow rarer, so ask for half as many again as the last round's rate suggests.
        count = 3 * count * (wanted - len(seen)) // (2 * (len(seen) - before) + 1) + 16

    ids, chances = _remaining(sampler, seen)
    if len(seen) + len(ids) < wanted:
        raise _cannot_fill(k, len(seen) - len(avoided) + len(ids), avoided)
    places, more_tries = _race(chances, wanted - len(seen), rng)
    return np.concatenate((seen[len(avoided) :], ids[places])), tries + more_tries


def draws(sampler: Distribution, n: int, rng: np.random.Generator) -> Ids:
    """`sampler.draw`, held to its contract."""
    drawn = np.asarray(sampler.draw(n, rng))
    if drawn.shape != (n,) or drawn.dtype.kind not in "iu":
        raise _broken(sampler, f"draw({n}) gave {drawn.dtype} of shape {drawn.shape}, not {n} ids")
    ids = drawn.astype(np.int64, copy=False)
    if highest_bits(ids) >= sampler.size:
        raise _broken(sampler, f"draw gave an id outside 0 to {sampler.size - 1}")
    return ids


def probabilities(sampler: Distribution, ids: Ids) -> Floats:
    """`sampler.probability`, held to its contract."""
    chances = np.asarray(sampler.probability(ids), np.float64)
    if chances.shape != ids.shape:
        raise _broken(sampler, f"probability gave the shape {chances.shape} for {len(ids)} ids")
    if not (sound := (chances >= 0) & (chances <= 1)).all():
        place = sound.argmin()
        raise _broken(sampler, f"probability gave {chances[place]} for the id {ids[place]}")
    return chances


def distinct(ids: Ids) -> Ids:
    """Each of `ids` once, in rising order. np.unique takes 3 times as long for 512."""
    ordered = np.sort(ids, axis=None)
    return ordered.compress(np.diff(ordered, prepend=-1) != 0)


def _are_different(ids: Ids, size: int) -> bool:
    if size > _MOST_IN_TABLE:
        return False
    places, table = _PLACES[: len(ids)], _scratch.first_places
    table[ids] = places
    return table[ids].tobytes() == places.tobytes()


def _first_places(ids: Ids, size: int) -> Ids:
    """The places, in rising order, where an id occurs for the first time."""
    if size <= _MOST_IN_TABLE and len(ids) <= len(_PLACES):  # Far quicker than sorting.
        # Written from the back, each id is left with its first place. No other entry is read.
        places, table = _PLACES[: len(ids)], _scratch.first_places
        table[ids[::-1]] = places[::-1]
        return np.equal(table[ids], places).nonzero()[0]
    order, rising = sorted_with_order(ids)  # 5 times as quick as np.unique.
    is_first = np.empty(len(ids), np.bool_)
    is_first[order] = np.diff(rising, prepend=-1) != 0
    return is_first.nonzero()[0]


def _remaining(sampler: Distribution, excluded: Ids) -> tuple[Ids, Floats]:
    """Every id outside `excluded` that can be drawn, with its probability."""
    size = int(sampler.size)
    if size > _MOST_LISTED:
        raise ConfigError(
            "Nearly every draw repeats an id or gives an avoided one, and the sampler's "
            f"{size:,} ids are too many to search for the rest (the limit is {_MOST_LISTED:,}). "
            "Ask for fewer candidates, or avoid fewer ids."
        )
    allowed = np.ones(size, np.bool_)
    allowed[excluded] = False
    ids, chances = [], []
    for start in range(0, size, _BLOCK):
        block = np.arange(start, min(start + _BLOCK, size))
        of_block = probabilities(sampler, block)
        drawable = allowed[start : start + _BLOCK] & (of_block > 0)
        ids.append(block[drawable])
        chances.append(of_block[drawable])
    return np.concatenate(ids), np.concatenate(chances)


@np.errstate(divide="ignore", over="ignore")
def _race(chances: Floats, count: int, rng: np.random.Generator) -> tuple[Ids, float]:
    """The places of the first `count` different ids to be drawn, and the draws that it takes."""
    # Ids first appear in the order of exponential waits whose rates are their probabilities.
    waits = np.log(rng.standard_exponential(len(chances))) - np.log(chances)
    split = np.argpartition(waits, count - 1)
    winners = split[:count][np.argsort(waits[split[:count]], kind="stable")]
    # Before each winner, the chance that a draw is new: summed, since 1 - x would cancel.
    fresh = np.cumsum(chances[winners[::-1]]) + np.delete(chances, winners).sum()
    misses = np.floor(np.log1p(-rng.random(count)) / np.log1p(-np.minimum(fresh, 1)))
    # Infinite tries would make the expected count of an impossible id NaN.
    return winners, min(count + float(misses.sum()), sys.float_info.max)


def _cannot_fill(k: int, available: int, avoided: Ids) -> ConfigError:
    outside = " outside avoid" if len(avoided) else ""
    return ConfigError(
        f"Cannot draw {k:,} unique ids: the sampler has no more than {available:,} with a "
        f"probability above zero{outside}. Lower k, or pass unique=False."
    )


def _broken(sampler: Distribution, fault: str) -> PluginError:
    return PluginError(f"The sampler {type(sampler).__name__} breaks its contract: {fault}.")
