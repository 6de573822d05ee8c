"""The one check for copies of held-out rows.

Two rows are copies if their fields are equal in any order, once each run of white space is one
space. A row counts both as it is now and as it was read. Its first field decides alone for a
held-out row that was cut from train by that field, or that has no other text.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Flags, Ints, Texts
from registry_core.kernels.row_hashes import END_BITS, Hashes, HashSet, hash_rows
from registry_core.kernels.spans import collapse_spaces, words_per_row
from registry_core.rows.blocks import Block, fields_of, riders_of, size_of, with_riders

_AS_READ = "@read "  # Before the name of a field, in a rider that holds its first text.
_Form = dict[str, Texts]


class HeldOut:
    """Some held-out rows, whose copies it finds. `survey.held_out` makes one."""

    def __init__(self, keys: HashSet, fields: Sequence[str] | None = None) -> None:
        self.keys, self._fields = keys, fields

    def copies_in(self, block: Block) -> Flags:
        """Whether each row of the block is a copy of a held-out row."""
        copies = np.zeros(size_of(block), np.bool_)
        for rows, _ in self.matches(block):
            copies[rows] = True
        return copies

    def matches(self, block: Block) -> Iterator[tuple[Ints, Ints]]:
        """Rows of the block that are copies, each with the place in `keys` of what it matches."""
        for form in _forms(block, self._fields):
            sketches = [_sketches(texts) for texts in form.values()]
            rows = np.flatnonzero(np.any([*map(self.keys.may_contain, _sought(sketches))], axis=0))
            if len(rows):
                pairs = zip(form.values(), sketches, strict=True)
                keys = [_keys(texts.take(rows), sketch[rows]) for texts, sketch in pairs]
                for each in _sought(keys):
                    places = self.keys.places(each)
                    yield rows[places >= 0], places[places >= 0]


def held_out_splits(splits: Collection[str]) -> list[str]:
    """Those of a problem's `splits` that are compared with its train, if it has one."""
    return [split for split in splits if "train" in splits and not split.startswith("train")]


def held_out_keys(
    block: Block, fields: Sequence[str] | None = None, *, is_cut: bool = False
) -> tuple[Ints, Hashes]:
    """Row numbers, and for each a key by which copies of that row are known."""
    forms = _forms(block, fields)
    rows, found = [], []
    for form in forms:
        keys = [_keys(texts, _sketches(texts)) for texts in form.values()]
        rows.append(np.arange(len(keys[0])))
        found.append(np.sum(keys, axis=0))  # A sum, so that the order does not count.
        if len(keys) > 1:
            # A field that a template puts first may be a prompt that many rows share.
            was_cut_by = is_cut and next(iter(form)) == next(iter(forms[-1]))
            rows.append(np.flatnonzero(was_cut_by | _are_blank([*form.values()][1:])))
            found.append(keys[0][rows[-1]])
    return np.concatenate(rows), np.concatenate(found)


def blank_rows(block: Block) -> Flags:
    """Whether each row was read with no text at all."""
    return _are_blank(_forms(block, None)[-1].values())


def remembering_fields(block: Block) -> Block:
    """Before a rewrite: the block, with riders that hold its fields as they were read."""
    if _as_read(block):
        return block
    as_read = {_AS_READ + field: Texts.of(block[field]) for field in fields_of(block)}
    return with_riders(block, {**riders_of(block), **as_read})


def _sought(of_fields: list[Hashes]) -> list[Hashes]:
    """The keys to look up: those of the first field, and of the whole row if it has more."""
    return [of_fields[0], np.sum(of_fields, axis=0)] if len(of_fields) > 1 else of_fields


def _as_read(block: Block) -> _Form:
    riders = riders_of(block)
    return {k.removeprefix(_AS_READ): riders[k] for k in riders if k.startswith(_AS_READ)}


def _forms(block: Block, fields: Sequence[str] | None) -> list[_Form]:
    """The chosen fields as they are now and, if they were rewritten, as they were read."""
    forms = [{field: Texts.of(block[field]) for field in fields or fields_of(block)}]
    if (as_read := _as_read(block)) and as_read.keys() >= set(fields or ()):
        forms.append({field: as_read[field] for field in fields or as_read})
    return forms


def _are_blank(columns: Iterable[Texts]) -> Flags:
    return np.asarray(sum(map(words_per_row, columns)) == 0)


def _keys(texts: Texts, sketches: npt.NDArray[np.uint64]) -> Hashes:
    """A hash of each text that ends in its sketch, so that the sketch alone can rule it out."""
    keys = hash_rows(collapse_spaces(texts))
    keys[:, 1] = keys[:, 1] << np.uint64(END_BITS) | sketches
    return keys


def _sketches(texts: Texts) -> npt.NDArray[np.uint64]:
    """A checksum of `END_BITS` bits that ignores white space. It saves a tenth of `prepare`."""
    data, filled = texts.array, np.flatnonzero(texts.lengths)
    # The UTF-8 of no white space holds a visible ASCII byte, or one from 0xB0 to 0xBF.
    counted = data * ((data.view(np.int8) > 0x20) | (data & 0xF0 == 0xB0)).view(np.uint8)
    sketches, starts = np.zeros(len(texts), np.uint64), texts.offsets[filled]
    sums = np.add.reduceat(counted, starts, dtype=np.uint16).astype(np.uint64)
    sketches[filled] = sums << np.uint64(8) | np.bitwise_xor.reduceat(counted, starts)
    # Scrambled, since a small set looks only at the last few bits.
    return sketches * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - END_BITS)
