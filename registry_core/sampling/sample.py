"""What a draw of candidates gives."""

from typing import NamedTuple

from registry_core.sampling.ids import Floats, Ids


class Sample(NamedTuple):
    """One draw of candidates, with how often each id is expected in it."""

    ids: Ids
    """The candidates."""
    expected: Floats
    """How often each candidate is expected in such a sample."""
    true_expected: Floats | None
    """The same for each of `true_ids`, in their shape; None if there were none."""
    tries: float
    """The draws made, kept or not. A float, since skewed weights can overflow any integer."""
