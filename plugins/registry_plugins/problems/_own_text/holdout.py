"""Hold out a share of the examples, chosen by their text alone.

So the choice does not depend on how the files are saved, cut or ordered, and copies of an example
fall on one side. Changing the hash would change every user's split.
"""

import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt

import registry_core as rc


def hashes(column: Sequence[str]) -> npt.NDArray[np.uint64]:
    """A number below 2**64 for each row. Spaces at a row's ends do not count."""
    rows = map(bytes.strip, rc.Texts.of(column).as_bytes())
    return rc.stable_hash(np.fromiter(map(zlib.crc32, rows), np.int64, len(column)))


def threshold(blocks: Iterable[Sequence[str]], fraction: float) -> int:
    """The hash up to which rows are held out, moved if either side would have none.

    Reading stops once both sides have a row, which is nearly always in the first block.
    """
    wanted, least, most = int(fraction * 2**64), 2**64, -1
    for found in map(hashes, filter(len, blocks)):
        least, most = min(least, int(found.min())), max(most, int(found.max()))
        if least <= wanted < most:
            return wanted
    if least >= most:
        raise rc.DataError(
            "The option valid_fraction needs at least two different examples in train, "
            "one to hold out and one to keep."
        )
    return least if wanted < least else most - 1
