"""The columns of one split, with what a batch needs to know of them."""

import contextlib
import functools
from collections.abc import Mapping

import numpy as np

from registry_core.arrays import Ints, Ragged
from registry_core.errors import NotFoundError
from registry_core.io.checksums import digest_of
from registry_core.kinds.encoder import Encoder, Specials
from registry_core.kinds.frame import Frame
from registry_core.rows.tracks import TRACK_DTYPES
from registry_core.store.columns import ShardedColumn, ValueColumn
from registry_core.store.contents import Contents
from registry_core.store.provenance import Provenance

_LONGEST_ENDING = 16  # In ids: a closing token, and the white space after it.


class Table:
    """What lies behind a `Split`. It goes to a loader's workers, so all of it must pickle."""

    def __init__(self, contents: Contents, name: str) -> None:
        manifest = self.manifest = contents.manifest
        self.contents, self.name, self.record = contents, name, manifest.splits[name]
        fetch, shards = contents.fetch, self.record.shards
        vocabularies = {field: manifest.vocabulary_of(field) for field in manifest.fields}
        self.columns = {
            f: ShardedColumn(fetch, shards, f, v.dtype) for f, v in vocabularies.items()
        }
        """In order: the last field is the one predicted."""
        self.tracks = {
            name: ShardedColumn(fetch, shards, track.field, TRACK_DTYPES[track.type], name)
            for name, track in manifest.tracks.items()
        }
        self.masks = {
            track.field: self.tracks[name]
            for name, track in manifest.tracks.items()
            if (name, track.type) == (f"{track.field}_mask", "bool")
        }
        """The loss mask of each field that has one."""
        self.values = {n: ValueColumn(fetch, shards, n, t) for n, t in manifest.values.items()}
        self.specials = {field: Specials(**each.specials) for field, each in vocabularies.items()}
        self.classes = {name: tuple(map(str, each)) for name, each in manifest.classes.items()}
        self.provenance = Provenance(fetch, self.record)
        self.num_rows, self.last_field = self.record.examples, manifest.fields[-1]
        self.whole_rows = manifest.whole_rows
        """If so, rows need not end in EOS, and get no frame or start token."""
        options = (manifest.recipe.encoder_of(field).options for field in manifest.fields)
        self._has_reserved = any(each.get("reserved") for each in options)

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the contents. Saved states hold it."""
        shards = self.record.shards
        return digest_of([file.sha256 for shard in shards for file in shard.files()])[:32]

    @functools.cached_property
    def frames(self) -> dict[str, Frame | None]:
        if self.whole_rows:
            return dict.fromkeys(self.columns)
        frames = {field: self.contents.vocabulary(field).frame for field in self.columns}
        if len(frames) > 1:
            frames[self.last_field] = self.contents.vocabulary(self.last_field).target_frame
        return frames

    @functools.cached_property
    def start(self) -> int:
        """The model's input for the first token of an example."""
        specials = self.specials[self.last_field]
        starts = (self.contents.vocabulary(self.last_field).start, specials.bos, specials.eos)
        return next(start for start in starts if start is not None)

    @property
    def scored_tokens(self) -> int:
        """The stored tokens of the last field that count in a loss."""
        if self.last_field in self.masks:
            return self.record.marked[f"{self.last_field}_mask"]
        return self.columns[self.last_field].num_tokens

    @property
    def has_forms(self) -> bool:
        """Whether `shift` or `bare` can change the length of a row."""
        return self.whole_rows or self._has_reserved or any(self.frames.values())

    def texts_with(self, tokens: Mapping[str, int | None], place: int) -> dict[str, Ints]:
        """For each field that has any, how many ids its special token takes up in each text.

        `place` is 0 for the start, or -1 for the end, where white space after it counts too.
        """
        if self.whole_rows or not self._has_reserved:
            return {}
        found = {}
        for field, token in tokens.items():
            encoder = None
            with contextlib.suppress(NotFoundError):  # Without its plugin, the ids must tell.
                encoder = self.contents.encoder(field)
                if token not in encoder.reserved_ids():
                    continue
            # `prepare` keeps white space after the EOS of other fields, since a join needs it.
            reach = 1 if field == self.last_field or not encoder else _LONGEST_ENDING
            counts = [
                _endings(ids, offsets, token, reach, encoder)
                if place
                else (ids[offsets[:-1]] == token) & (np.diff(offsets) > 1)
                for ids, offsets in self.columns[field].shards()
            ]
            found[field] = np.concatenate(counts)
        return {field: counts for field, counts in found.items() if counts.any()}


def _endings(
    ids: Ints, offsets: Ints, token: int | None, reach: int, encoder: Encoder | None
) -> Ints:
    ends, lengths = offsets[1:] - 1, np.diff(offsets) - 1  # Without the stored EOS.
    counts = np.zeros(len(ends), np.uint8)
    for back in range(reach, 0, -1):
        counts[(lengths >= back) & (ids.take(ends - back, mode="clip") == token)] = back
    if encoder and len(rows := np.flatnonzero(counts > 1)):
        sizes = counts[rows].astype(np.int64) - 1
        after = Ragged.gather(ids, ends[rows] - sizes, sizes)
        counts[rows[[bool(text.strip()) for text in encoder.decode_rows(after)]]] = 0
        # Some encoders decode a reserved token to nothing.
        counts[rows[after.rows_where(np.isin(after.values, encoder.reserved_ids()))]] = 0
    return counts
