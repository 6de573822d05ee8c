"""What the exporters' file names share."""

import re
from collections.abc import Iterable


def any_of(names: Iterable[str]) -> str:
    """A regular expression that matches each of `names`."""
    return f"(?:{'|'.join(map(re.escape, names))})"


def any_split(splits: Iterable[str]) -> str:
    """One that matches these splits and the usual ones, which an earlier export may have had."""
    return any_of([*splits, "train", "valid", "validation", "dev", "test"])
