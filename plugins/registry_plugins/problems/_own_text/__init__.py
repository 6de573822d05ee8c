"""What the problems `text` and `parallel` share: from options to files, parts and blocks."""

import abc
import contextlib
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.problems._own_text import holdout, pieces
from registry_plugins.problems._own_text.blanks import emptied
from registry_plugins.problems._own_text.json_lines import read_json_lines
from registry_plugins.problems._own_text.parquet import read_parquet
from registry_plugins.problems._own_text.pieces import Piece

SPLITS = ("train", "valid", "test")
Paths = tuple[Path, ...]


class _Part(NamedTuple):
    pieces: tuple[Piece, ...]
    # With `valid_fraction`: rows whose lot is at most this are held out, and which side this is.
    highest_held_lot: int | None = None
    is_held_out: bool = False

    def __repr__(self) -> str:
        more = f" and {len(self.pieces) - 1:,} more" if len(self.pieces) > 1 else ""
        return f"{self.pieces[0].stretches[0].path}{more}"


@attrs.frozen
class OwnText(rc.Problem):
    path: Paths = ()
    train: Paths = ()
    valid: Paths = ()
    test: Paths = ()
    valid_fraction: float = 0.0
    encoding: str = "utf-8"
    format: str | None = None

    _formats: ClassVar[tuple[str, ...]] = ("lines", "jsonl", "parquet")

    @property
    @abc.abstractmethod
    def _names(self) -> Mapping[str, str]:
        """For each column, the option that names its field in a file, and that name."""

    @abc.abstractmethod
    def _pieces(self, split: str, size: int) -> list[Piece]:
        """The files given for `split`, cut to about `size` bytes."""

    @abc.abstractmethod
    def _read_lines(self, piece: Piece) -> Iterator[list[rc.Texts]]:
        """The columns of a piece that is neither JSON Lines nor Parquet."""

    def _sides(self, split: str) -> list[Paths]:
        """What was given for `split`: nothing, one option's paths, or those of two sides."""
        return [given] if (given := getattr(self, split)) else []

    def __attrs_post_init__(self) -> None:
        if self.path and self.train:
            raise rc.ConfigError("The option path is short for train. Give only one of them.")
        # One spelling, so that either matches a dataset that the other made.
        object.__setattr__(self, "train", self.train or self.path)
        object.__setattr__(self, "path", ())
        if self.format not in (None, *self._formats):
            raise rc.ConfigError(
                f"The option format must be one of {', '.join(self._formats)}, not {self.format!r}."
            )
        if not 0 <= self.valid_fraction < 1:
            raise rc.ConfigError(
                "The option valid_fraction must be at least 0 and below 1, such as 0.01, "
                f"not {self.valid_fraction}."
            )
        if self.valid_fraction and (self._sides("valid") or not self._sides("train")):
            raise rc.ConfigError(
                "The option valid_fraction makes the split valid out of train, so it needs "
                "files for train and none for valid."
            )
        if not self.splits:
            raise rc.ConfigError(
                "No text was given. Name a file, a folder or a glob in the option path (--path), "
                "or in train, valid or test."
            )

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(split for split in SPLITS if self._sides(self._origin(split)))

    def default_encoder(self) -> rc.Encoder:
        return rc.encoder("subword")

    def files(self, split: str) -> list[Path]:
        return [file for side in self._files_by_side(self._origin(split)) for file in side]

    def parts(self, split: str) -> list[_Part]:
        origin = self._origin(split)
        size = pieces.part_size(self.files(origin))
        every = self._pieces(origin, size)
        highest = None
        if self.valid_fraction and origin == "train":
            firsts = (columns[0] for piece in every for columns, _ in self._filled_rows(piece))
            highest = holdout.highest_held_lot(firsts, self.valid_fraction)
        return [_Part(run, highest, split != origin) for run in pieces.gather(every, size)]

    def read(self, part: _Part) -> Iterator[rc.Block]:
        for columns, blank in itertools.chain.from_iterable(map(self._filled_rows, part.pieces)):
            if not part.is_held_out:  # Train has counted them.
                rc.tally(f"blank {'pairs' if len(columns) > 1 else 'lines'} skipped", blank)
            if part.highest_held_lot is not None:
                held = holdout.lots(columns[0]) <= np.uint64(part.highest_held_lot)
                rows = np.flatnonzero(held == part.is_held_out)
                columns = [column.take(rows) for column in columns]
            if len(columns[0]):
                yield dict(zip(self.fields, columns, strict=True))

    def remarks(self) -> list[str]:
        with contextlib.suppress(rc.DataError):
            train = {file.resolve() for side in self._files_by_side("train") for file in side}
            if not train.isdisjoint(self._evaluation_files()):
                return ["A file of train is also in valid or test, which is then not held out."]
        return []

    def _origin(self, split: str) -> str:
        """The split whose files `split` is read from."""
        return "train" if split == "valid" and self.valid_fraction else split

    def _files_by_side(self, split: str) -> list[list[Path]]:
        taken = self._evaluation_files() if split == "train" else set()
        return [
            [file for path in side for file in _without(rc.find_files(path), taken)]
            for side in self._sides(split)
        ]

    def _evaluation_files(self) -> set[Path]:
        return {file.resolve() for file in self._files_at_hand("valid", "test")}

    def _files_at_hand(self, *splits: str) -> Iterator[Path]:
        for path in (path for split in splits for side in self._sides(split) for path in side):
            # One split's missing files must not stop the reading of another.
            with contextlib.suppress(rc.DataError):
                yield from rc.find_files(path)

    def _filled_rows(self, piece: Piece) -> Iterator[tuple[list[rc.Texts], int]]:
        """Blocks of columns, each with the number of wholly blank rows that were taken out."""
        for raw in self._columns(piece):
            columns = list(map(emptied, raw))
            filled = np.flatnonzero(np.any([column.lengths for column in columns], axis=0))
            blank = len(columns[0]) - len(filled)
            yield [column.take(filled) for column in columns] if blank else columns, blank

    def _columns(self, piece: Piece) -> Iterator[list[rc.Texts]]:
        stretch = piece.stretches[0]
        if piece.format == "jsonl":
            return read_json_lines(stretch, self._names, self.encoding)
        if piece.format == "parquet":
            return read_parquet(stretch.path, slice(stretch.start, stretch.stop), self._names)
        return self._read_lines(piece)


def _without(files: list[Path], taken: set[Path]) -> list[Path]:
    """A folder or glob for train gives up the files of valid and test, unless they are all."""
    return (taken and [file for file in files if file.resolve() not in taken]) or files
