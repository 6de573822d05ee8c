"""The contract of a plugin that writes a prepared dataset in another system's format."""

from __future__ import annotations

import abc
import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from registry_core.errors import ConfigError
from registry_core.io.paths import expand_path
from registry_core.io.staging import check_export, receiving
from registry_core.kinds.showing import Shown

if TYPE_CHECKING:
    from registry_core.store.dataset import Dataset


class Exporter(Shown, abc.ABC):
    """Writes a dataset in another format. Write `export`; `staging` replaces files safely."""

    keeps_tracks = False
    """Whether it writes tracks, such as a loss mask. If not, `staging` refuses any."""
    writes_examples = True
    """False for an exporter that writes only what describes them, such as the vocabulary."""

    @abc.abstractmethod
    def export(self, dataset: Dataset, out: Path) -> None:
        """Write every split of `dataset` into the folder `out`."""

    @contextlib.contextmanager
    def staging(
        self,
        dataset: Dataset,
        out: str | os.PathLike[str],
        names: Sequence[str],
        *,
        related: str | None = None,
        overwrite: bool = False,
    ) -> Iterator[Path]:
        """Verify `dataset` and give a folder to write the files `names` in, which then go to `out`.

        After an error, `out` is as it was. A file there with other contents is replaced only with
        `overwrite`. `related` is a regular expression for the names that a reader would take as
        part of this export: one in `out` that is not among `names` is an error.
        """
        name = type(self).__name__.lower().removesuffix("exporter")
        if dataset.tracks and self.writes_examples and not self.keeps_tracks:
            raise ConfigError(
                f"The exporter {name} would lose the tracks {list(dataset.tracks)}, which say "
                "what a model is to learn. The exporters parquet and tfrecord keep them."
            )
        folder = expand_path(out)
        check_export(folder, names, related)
        dataset.verify()
        with receiving(folder, names, name, overwrite) as scratch:
            yield scratch
