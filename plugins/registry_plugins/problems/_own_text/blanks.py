"""Find the rows that hold nothing but white space."""

import numpy as np
import numpy.typing as npt

import registry_core as rc

# U+3000 is the last character that Unicode counts as white space.
_SPACES = [chr(code).encode() for code in range(0x3001) if chr(code).isspace()]
_OPENS_SPACE = np.isin(np.arange(256), [space[0] for space in _SPACES])
_ENDS_SPACE = np.isin(np.arange(256), [space[-1] for space in _SPACES])


def is_blank(texts: rc.Texts) -> npt.NDArray[np.bool_]:
    blank: npt.NDArray[np.bool_] = texts.lengths == 0
    rows = np.flatnonzero(~blank)
    # The first and the last byte clear nearly every row, with no string made.
    rows = rows[_OPENS_SPACE[texts.array[texts.offsets[rows]]]]
    rows = rows[_ENDS_SPACE[texts.array[texts.offsets[rows + 1] - 1]]]
    blank[rows] = [text.isspace() for text in texts.take(rows)]
    return blank


def emptied(texts: rc.Texts) -> rc.Texts:
    """The same rows, each blank one as the empty string."""
    blank, lengths = is_blank(texts), texts.lengths
    if not lengths[blank].any():
        return texts
    lengths[blank] = 0
    return rc.Texts(texts.take(np.flatnonzero(~blank)).buffer, rc.offsets_of(lengths))
