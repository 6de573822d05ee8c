"""The files of an open dataset, here or on a server, and the encoders that they hold."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from registry_core.errors import NotFoundError, quote
from registry_core.kinds.encoder import Encoder, set_label_classes
from registry_core.registry.kinds import class_of
from registry_core.registry.lookup import find
from registry_core.store.checks import require_sound
from registry_core.store.manifest import Manifest, Vocabulary
from registry_core.store.remote import RemoteFolder
from registry_core.store.shard_records import File
from registry_core.store.stored_encoder import restore_encoder


@attrs.frozen(eq=False)
class Contents:
    """A dataset shares it with its splits. It goes to a loader's workers, without its encoders."""

    path: Path
    manifest: Manifest
    encoder_classes: Mapping[str, type[Encoder]]  # By field. They need not be registered.
    remote: RemoteFolder | None
    _loaded: dict[str, Encoder] = attrs.field(factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        named = {f: c for f, c in self.encoder_classes.items() if "<locals>" not in c.__qualname__}
        return Contents, (self.path, self.manifest, named, self.remote)

    def fetch(self, file: File) -> Path:
        return self.remote.fetch(file) if self.remote else self.path / file.path

    def check(self, files: Sequence[File]) -> None:
        for file in files:
            self.fetch(file)
        require_sound(self.path, files, read=True)

    def encoder(self, field: str) -> Encoder:
        vocabulary = self.manifest.vocabulary_of(field)
        if vocabulary.folder not in self._loaded:
            cls = self.encoder_classes.get(field) or self._plugin(field)
            self.check(vocabulary.files)
            encoder = restore_encoder(cls, self.path / vocabulary.path)
            if self.manifest.classes:
                set_label_classes(encoder, self.manifest.classes)
            self._loaded[vocabulary.folder] = encoder
        return self._loaded[vocabulary.folder]

    def vocabulary(self, field: str) -> Vocabulary:
        """Its record. Older formats lack the frame or the start token, which the encoder knows."""
        record = self.manifest.vocabulary_of(field)
        if self.manifest.format_version < 3:
            with contextlib.suppress(NotFoundError, ImportError):
                return Vocabulary.of(self.encoder(field), record.files, record.folder)
        return record

    def _plugin(self, field: str) -> type[Encoder]:
        record = self.manifest.recipe.encoder_of(field)
        try:
            return class_of(find("encoder", record.name).factory)
        except NotFoundError:
            origin, name = record.distribution, quote(record.name)
            fix = f"Install {origin}" if origin else "Register it under that name (--plugin)"
            raise NotFoundError(
                f"The dataset in {self.path} was made with the encoder {name}, and there is no "
                f"encoder {name} here. {fix}."
            ) from None
