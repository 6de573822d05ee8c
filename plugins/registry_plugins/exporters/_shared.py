"""What the shipped exporters share: patterns of file names, and a notice."""

import logging
import re
from collections.abc import Iterable

import registry_core as rc

log = logging.getLogger(__name__)


def any_of(names: Iterable[str]) -> str:
    """A regular expression that matches each of `names`."""
    return f"(?:{'|'.join(map(re.escape, names))})"


def any_split(splits: Iterable[str]) -> str:
    """One that matches these splits and the usual ones, which an earlier export may have had."""
    return any_of([*splits, "train", "valid", "validation", "dev", "test"])


def warn_of_values(dataset: rc.Dataset, exporter: str) -> None:
    if dataset.value_types:
        log.warning(
            "The exporter %s writes only fields, so it left out the values %s. "
            "The exporters parquet and tfrecord keep them.",
            exporter,
            ", ".join(map(rc.quote, dataset.value_types)),
        )
