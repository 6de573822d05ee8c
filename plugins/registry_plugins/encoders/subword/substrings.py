"""Number the substrings of a set of tokens once, as a suffix tree held in arrays.

Of a chain of substrings that occur in exactly the same places, learning can only ever keep the
longest. So only those are numbered: the suffixes, and the points where suffixes part ways. There
are at most two for each character, however long or repetitive the tokens are.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

import registry_core as rc

Ints = npt.NDArray[np.int64]
_Ranks = npt.NDArray[np.int32]


class Substrings:
    """The substrings, of up to `limit` characters, of tokens that each end in a unique marker.

    Node `n` is `text[place[n] : place[n] + length[n]]`, and `parent[n]` is its longest prefix that
    is a node. The first nodes are `characters`. `levels` lists the other nodes by length, longest
    first, and `leaf[p]` is the longest node that starts at place `p`.
    """

    def __init__(self, tokens: Sequence[str], characters: Sequence[str], limit: int) -> None:
        self.text = "".join(tokens)
        self.offsets = rc.offsets_of([len(token) for token in tokens])
        codes = np.frombuffer(self.text.encode("utf-32-le"), "<u4")
        character = np.searchsorted([ord(each) for each in characters], codes).astype(np.int32)
        left = np.repeat(self.offsets[1:], np.diff(self.offsets)) - np.arange(len(codes))
        ranks = _prefix_ranks(character, left, limit)
        suffix = ranks[max(ranks)]
        places = np.zeros(suffix.max(initial=-1) + 1, np.int64)
        places[suffix] = np.arange(len(suffix))
        shared = _shared_lengths(ranks, places)
        del ranks

        first_leaf = len(characters)
        self.leaf = first_leaf + suffix
        fork_places, fork_lengths, links = _forks(shared, places, first_leaf)
        self.place = np.concatenate([np.zeros(first_leaf, np.int64), places, *fork_places])
        leaf_lengths = np.minimum(left[places], limit)
        self.length = np.concatenate([np.ones(first_leaf, np.int64), leaf_lengths, *fork_lengths])
        self.parent = np.arange(len(self.place))
        self.parent[first_leaf:] = character[self.place[first_leaf:]]
        for children, parents in links:
            self.parent[children] = parents
        nodes = first_leaf + np.argsort(-self.length[first_leaf:], kind="stable")
        self.levels = np.split(nodes, np.flatnonzero(np.diff(self.length[nodes])) + 1)

    def string(self, node: int) -> str:
        return self.text[self.place[node] : self.place[node] + self.length[node]]


def _prefix_ranks(character: _Ranks, left: Ints, limit: int) -> dict[int, _Ranks]:
    """For doubling lengths, the sorted rank of the string of that length at each place."""
    ranks, length = {1: _dense(character)}, 1
    while length < min(limit, left.max(initial=0)):
        step = min(length, limit - length)
        # A string that has reached the end of its token is followed by nothing.
        following = np.where(left > length, np.roll(ranks[length], -step), -1)
        pairs = (ranks[length].astype(np.int64) << 32) + following + 1
        length += step
        ranks[length] = _dense(pairs)
    return ranks


def _dense(keys: npt.NDArray[np.signedinteger]) -> _Ranks:
    return np.unique(keys, return_inverse=True)[1].astype(np.int32)


def _shared_lengths(ranks: dict[int, _Ranks], places: Ints) -> Ints:
    """How many characters each of the sorted, distinct suffixes has in common with the next."""
    shared = np.zeros(max(len(places) - 1, 0), np.int64)
    for length in sorted(ranks, reverse=True)[1:]:
        same = ranks[length][places[:-1] + shared] == ranks[length][places[1:] + shared]
        shared[same] += length
    return shared


def _forks(
    shared: Ints, places: Ints, first_leaf: int
) -> tuple[list[Ints], list[Ints], list[tuple[Ints, Ints]]]:
    """Merge neighbouring groups of suffixes, deepest first; each merged group is a new node.

    Returns the places and lengths of those nodes, and pairs of children and their parents.
    """
    # A group is a range of suffixes. Its node and its other end are kept at both of its ends.
    node = first_leaf + np.arange(len(places))
    other_end = np.arange(len(places))
    count = first_leaf + len(places)
    fork_places, fork_lengths, links = [], [], []
    gaps = np.flatnonzero(shared >= 2)
    gaps = gaps[np.argsort(-shared[gaps], kind="stable")]
    levels = np.split(gaps, np.flatnonzero(np.diff(shared[gaps])) + 1) if len(gaps) else []
    for level in levels:
        # Gap g lies between the group that ends at g and the one that starts at g + 1.
        opens = np.r_[True, other_end[level[:-1] + 1] != level[1:]]
        closes = np.r_[opens[1:], True]
        fork = count - 1 + np.cumsum(opens)
        links += [(node[level], fork), (node[level + 1], fork)]
        firsts, lasts = other_end[level[opens]], other_end[level[closes] + 1]
        node[firsts] = node[lasts] = fork[opens]
        other_end[firsts], other_end[lasts] = lasts, firsts
        fork_places.append(places[firsts])
        fork_lengths.append(shared[level[opens]])
        count += len(firsts)
    return fork_places, fork_lengths, links
