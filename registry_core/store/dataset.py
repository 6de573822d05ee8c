"""Open a prepared dataset. This needs neither the text nor the problem's plugin."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from registry_core.errors import ConfigError, NotFoundError, quote, suggest
from registry_core.io.sources import Source
from registry_core.kinds.encoder import Encoder
from registry_core.registry.values import convert
from registry_core.store.checks import require_sound
from registry_core.store.contents import Contents
from registry_core.store.manifest import Manifest
from registry_core.store.manifest_file import read_manifest
from registry_core.store.remote import RemoteFolder
from registry_core.store.split import Schema, Split
from registry_core.store.table import Table


def load(folder: str | os.PathLike[str] | Source | Mapping[str, Any]) -> "Dataset":
    """The dataset that `prepare` wrote into `folder`. A missing or cut file is an error.

    `folder` may be a URL. Each file is then copied into the cache and checked when first read.
    """
    source: Source = convert(folder, Source, "The dataset's folder")
    if source.path:
        return Dataset(source.path, read_manifest(source.path))
    remote = RemoteFolder(source)
    return Dataset(remote.path, remote.manifest, remote=remote)


class Dataset(Schema, Mapping[str, Split]):
    """A prepared dataset, which maps each split's name to its `Split`: `data["train"]`.

    Get one from `rc.prepare` or `rc.load`.
    """

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        encoder_classes: Mapping[str, type[Encoder]] | None = None,
        remote: RemoteFolder | None = None,
    ) -> None:
        require_sound(path, () if remote else manifest.files(), read=False)
        super().__init__(manifest)
        self.path = path
        """The dataset's folder. For one at a URL, that of its copy in the cache."""
        self.url = str(remote) if remote else None
        """Its URL, without credentials, if it has one."""
        self.fingerprint = manifest.fingerprint
        """A digest of the plugins, options and files that give its ids."""
        self.splits = tuple(manifest.splits)
        """The names of the splits."""
        self._contents = Contents(path, manifest, encoder_classes or {}, remote)
        self._splits = {name: Split(Table(self._contents, name)) for name in manifest.splits}

    def __getitem__(self, split: str) -> Split:
        if split not in self._splits:
            raise _NoSuchSplitError(
                f"The dataset in {self.path} has no split {quote(split)}. "
                f"{suggest(str(split), self)}"
            )
        return self._splits[split]

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {len(split):,}" for name, split in self.items())
        return f"<Dataset {self.manifest.recipe.problem.name} at {self.path} ({sizes})>"

    @property
    def has_one_encoder(self) -> bool:
        """Whether ids mean the same in every field."""
        return len({self.manifest.encoder_digest(field) for field in self.fields}) == 1

    @property
    def encoder(self) -> Encoder:
        """The fitted encoder of all the fields. It is an error where they have different ones."""
        if not self.has_one_encoder:
            raise ConfigError(
                f"The fields of the dataset in {self.path} have different encoders. Choose one, as "
                f"in encoders[{self.fields[-1]!r}]."
            )
        return self.encoders[self.fields[-1]]

    @property
    def encoders(self) -> Mapping[str, Encoder]:
        """Each field's fitted encoder, read from the folder. Its plugin must be installed."""
        return {field: self._contents.encoder(field) for field in self.fields}

    @property
    def chat_template(self) -> str | None:
        """The Jinja template with which its conversations were rendered, if it holds any."""
        return self.manifest.chat_template

    def verify(self) -> None:
        """Check every file against its recorded SHA-256; a `DataError` names those that differ."""
        self._contents.check(list(self.manifest.files()))

    def caveats(self) -> list[str]:
        """Reasons why results on this dataset may not compare with published ones."""
        departures = [
            f"The split {name!r} differs from the published one: it has {' and '.join(found)}."
            for name, split in self.manifest.splits.items()
            if (found := split.departures())
        ]
        return [*departures, *self.manifest.remarks]


class _NoSuchSplitError(NotFoundError, KeyError):
    """A KeyError too, so that `in` and `get` work as on any mapping."""

    __str__ = Exception.__str__
