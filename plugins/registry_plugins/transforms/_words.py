"""Hash the words of texts, and runs of them, without regard to case or punctuation."""

import functools
import re
import string
import unicodedata

import numpy as np
import numpy.typing as npt

import registry_core as rc

Hashes = npt.NDArray[np.uint64]
Numbers = npt.NDArray[np.int64]

_BASE = 0x9E3779B97F4A7C15
_END = b"\xff"  # Ends each row while all are rewritten at once. It is in no UTF-8.
_MARKS = string.punctuation.encode()
# Each starts with one character by itself, which `re` finds several times as fast.
_NOT_ASCII, _NUMBER = re.compile(rb"[\x80-\xfe][\x80-\xfe]*"), re.compile(rb"00*(?:[.,]0+)*")
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


class Words:
    """The words of some rows, each cut at white space. Row `i` has those from `offsets[i]` on."""

    def __init__(self, rows: bytes) -> None:
        row_ends = np.flatnonzero(np.frombuffer(rows, np.uint8) == _END[0]) + 1
        texts = rc.Texts(rows.replace(_END, b" "), np.r_[0, row_ends])
        starts, ends, offsets = rc.find_words(texts)
        self.offsets: Numbers = np.asarray(offsets, np.int64)
        # The hash of a run is a polynomial in those of its words, so sums give it in one step.
        self._sums = np.zeros(len(starts) + 1, np.uint64)
        np.cumsum(_hashed(texts, starts, ends) * _powers(_BASE, len(starts)), out=self._sums[1:])
        self._inverses = _powers(pow(_BASE, -1, 2**64), len(starts))

    def runs(self, size: int) -> Hashes:
        """A hash of the `size` words from each word on. Some reach into the next row."""
        sums = self._sums[size:] - self._sums[:-size]
        return sums * self._inverses[: len(sums)]

    def runs_by_row(self, size: int) -> tuple[Hashes, Numbers]:
        """The runs that lie within one row, and the offsets of each row's."""
        counts = np.maximum(np.diff(self.offsets) - size + 1, 0)
        runs = rc.Ragged.gather(self.runs(size), self.offsets[:-1], counts)
        return np.asarray(runs.values, np.uint64), runs.offsets

    def rows_of(self, firsts: Numbers, size: int) -> Numbers:
        """The row of the run that starts at each of these words, or -1 if it leaves its row."""
        rows = self.offsets.searchsorted(firsts, "right") - 1
        return np.where(firsts + size <= self.offsets[rows + 1], rows, -1)


def plain_words(texts: rc.Texts) -> Words:
    """In lower case, with punctuation deleted, as GPT-3 compared them."""
    return Words(_folded(texts, False).translate(None, _MARKS))


def loose_words(texts: rc.Texts) -> Words:
    """As FineWeb compares them: also cut at punctuation, with no accents, and each number 0."""
    rows = _folded(texts, True).translate(bytes.maketrans(b"123456789", b"0" * 9))
    return Words(_NUMBER.sub(b"0", rows).translate(bytes.maketrans(_MARKS, b" " * len(_MARKS))))


def _folded(texts: rc.Texts, is_loose: bool) -> bytes:
    """The rows in lower case, each followed by `_END`."""

    @functools.cache
    def fold(run: bytes) -> bytes:
        characters = [_character(each, is_loose) for each in run.decode(errors="surrogatepass")]
        return "".join(characters).encode(errors="surrogatepass")

    rows = _END.join([*texts.as_bytes(), b""])
    return _NOT_ASCII.sub(lambda match: fold(match[0]), rows).lower()


@functools.cache
def _character(character: str, is_loose: bool) -> str:
    """What a character outside ASCII is compared as."""
    text = unicodedata.normalize("NFD", character.casefold())
    kind = unicodedata.category(text[0])
    if text.isspace() or (is_loose and (kind[0] == "P" or kind == "Cc")):
        return " "
    if kind[0] == "P" or kind in ("Cc", "Cf"):
        return ""
    if is_loose and kind == "Nd":
        return "0"
    return "".join(each for each in text if not is_loose or unicodedata.category(each) != "Mn")


def _hashed(
    texts: rc.Texts, starts: npt.NDArray[np.integer], ends: npt.NDArray[np.integer]
) -> Hashes:
    """Nearly every word fits in 16 bytes, which are read as two numbers and not one by one.

    That takes a sixth off a whole `prepare` with `near_dedup`.
    """
    padded, lengths = texts.buffer + bytes(16), ends - starts
    eights = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    hashes = eights[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    longer = np.flatnonzero(lengths > 8)
    rest = eights[starts[longer] + 8] & _FIRST_BYTES.take(lengths[longer] - 8, mode="clip")
    hashes[longer] ^= rc.stable_hash(rest)
    longest = longer[lengths[longer] > 16]
    bounds = map(slice, starts[longest].tolist(), ends[longest].tolist())
    hashes[longest] = rc.io.hash_bytes(map(padded.__getitem__, bounds))[:, 0]
    return rc.stable_hash(hashes)


def _powers(base: int, count: int) -> Hashes:
    return np.cumprod(np.full(count, base, np.uint64), dtype=np.uint64)
