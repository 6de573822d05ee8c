"""What the problems that read your own rows share: their options, and the way from these to blocks.

A subclass says which columns it wants, and may convert them. The rows may lie in files, on the
Hugging Face Hub or in memory.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.problems._own_text import holdout
from registry_plugins.problems._own_text.classes import ClassNames, not_a_class, numbers_by_cell
from registry_plugins.problems._own_text.hub import HubDataset, Snapshot
from registry_plugins.problems._own_text.memory import RowRange, RowsAsFile, RowsInMemory
from registry_plugins.problems._own_text.splits import SPLITS, Sources, SplitFiles, find_splits

_UNLABELLED = -1


class _SplitPart(NamedTuple):
    rows: rc.io.Part | RowRange
    reader: rc.io.Reader
    # With `valid_fraction`: rows whose hash is at most this are held out, and which side this is.
    threshold: int | None = None
    is_held_out: bool = False

    def __repr__(self) -> str:
        return repr(self.rows)


@attrs.frozen(kw_only=True)
class OwnText(rc.Problem):
    path: HubDataset | Sources = ()
    train: RowsInMemory | Sources = ()
    valid: RowsInMemory | Sources = ()
    test: RowsInMemory | Sources = ()
    valid_fraction: float = 0.0
    allow_overlap: bool = False
    max_files: int | None = None
    values: dict[str, Literal["label", "int", "float", "str"]] = attrs.field(
        factory=dict, hash=False
    )
    value_fields: dict[str, str] = attrs.field(factory=dict, hash=False)
    given_classes: dict[str, ClassNames] = attrs.field(factory=dict, hash=False, alias="classes")
    keep_blank: bool = False
    format: str | None = None
    encoding: str = "utf-8"
    errors: str = "strict"
    delimiter: str | None = None
    quoted: bool | None = None
    columns: tuple[int, ...] = ()
    column_names: tuple[str, ...] = ()
    storage_options: rc.io.StorageOptions = attrs.field(factory=rc.io.StorageOptions, hash=False)
    config: str | None = None
    revision: str | None = None
    train_set: str | None = None
    valid_set: str | None = None
    test_set: str | None = None

    def wanted(self, split: str) -> dict[str, rc.io.Column]:
        """The columns to read beside `values`. By default, each field's, as its option names it."""
        options = {name: "field" if name == "text" else f"{name}_field" for name in self.fields}
        names = {name: getattr(self, option) or name for name, option in options.items()}
        if not self.columns:
            wanted = {name: rc.io.Column(names[name], "text", options[name]) for name in names}
            # With no other split to show it up, a misspelt target_field must stay an error.
            if split == "test" and (names.get("target") == "target" or self.splits[1:]):
                wanted |= {n: wanted[n]._replace(default="") for n in self.fields[1:]}
            return wanted
        is_sound = len(self.columns) == len(names) and min(self.columns) >= 0
        others = (self.value_fields.get(name, name) for name in self.values)
        is_named = tuple(names.values()) != tuple(self.fields)
        if is_named or not is_sound or not all(map(str.isdecimal, others)):
            raise rc.ConfigError(
                f"The option columns takes a number from 0 for {' and '.join(self.fields)}, in "
                "a table with no header. Other columns then have no names either: the keys "
                "of `values` must be numbers too."
            )
        places = zip(self.fields, self.columns, strict=True)
        return {name: rc.io.Column(place, "text", "columns") for name, place in places}

    def convert(self, block: dict[str, Any]) -> rc.Block:
        """Set fields and riders in a block of the columns `wanted`. Return it, or rows of it."""
        return block

    def reader(self, split: str, **card: Any) -> rc.io.Reader:
        """How `split` is read. The user's options beat those of a Hub dataset's `card`."""
        columns = self.wanted(split)
        for name, kind in self.values.items():
            default = _UNLABELLED if kind == "label" and split != "train" else None
            column = self.value_fields.get(name, name)
            place = int(column) if self.columns and column.isdecimal() else column
            columns[name] = rc.io.Column(place, kind, "values", default)
        defaults = {field.name: field.default for field in attrs.fields(rc.io.Reader)[1:]}
        given = {n: getattr(self, n) for n, d in defaults.items() if getattr(self, n, d) != d}
        return rc.io.Reader(columns, **card | given)

    def reader_of(self, file: rc.io.Source, usual: rc.io.Reader) -> rc.io.Reader:
        """For a problem that reads some files in another way than the split's `usual` one."""
        return usual

    def __attrs_post_init__(self) -> None:
        if self.path and self._sides("train"):
            raise rc.ConfigError("Give only one of the options path and train.")
        if isinstance(self.path, tuple) and self.path and all(map(_is_one_file, self.path)):
            # One spelling, so that either matches a dataset that the other made.
            object.__setattr__(self, "train", self.path)
            object.__setattr__(self, "path", ())
        if not 0 <= self.valid_fraction < 1:
            raise rc.ConfigError(
                "The option valid_fraction must be at least 0 and below 1, such as 0.01, "
                f"not {self.valid_fraction}."
            )
        given = list(filter(self._sides, SPLITS))
        if not given and not self.path:
            raise rc.ConfigError(
                "No text was given. Name a file, a folder, a glob or a URL in the option path "
                "(--path), or in train, valid or test."
            )
        self._check_valid_fraction([*given, "train"] if self.path else given)
        if self.max_files is not None:
            rc.check_integer("The option max_files", self.max_files, 1)
        if shared := set(self.values) & set(self.fields):
            raise rc.ConfigError(f"The option values names {shared.pop()!r}, which is a field.")
        if strays := set(self.value_fields) - set(self.values):
            raise rc.ConfigError(f"The option value_fields names {strays.pop()!r}, not in values.")
        if strays := set(self.given_classes) - set(self._labels):
            raise rc.ConfigError(f"The option classes names {strays.pop()!r}, which is no label.")
        self.reader("train")

    @functools.cached_property
    def splits(self) -> tuple[str, ...]:
        given = [*filter(self._sides, SPLITS), *(self._find() if self.path else ())]
        return tuple(s for s in dict.fromkeys([*SPLITS, *given]) if self._origin(s) in given)

    @property
    def cut_splits(self) -> tuple[str, ...]:
        return ("valid",) if self.valid_fraction else ()

    @functools.cached_property
    def classes(self) -> Mapping[str, Sequence[str]]:
        given = self.given_classes.items()
        classes = {label: [*(v.values() if isinstance(v, dict) else v)] for label, v in given}
        if others := {label: name for label, name in self._labels.items() if label not in classes}:
            holder = self._snapshot or next(filter(None, map(self._in_memory, SPLITS)), None)
            known = holder.classes if holder else {}
            classes |= {label: known[name] for label, name in others.items() if name in known}
        return classes

    def files(self, split: str) -> list[Any]:
        origin = self._origin(split)
        if rows := self._in_memory(origin):
            return [RowsAsFile(origin, rows, self.reader(origin))]
        return [file.path or file for group in self._files_of(origin).groups for file in group]

    def part_files(self, part: _SplitPart) -> Mapping[str, Path | rc.io.Source] | None:
        return part.rows.files if isinstance(part.rows, rc.io.Part) else None

    def unfiltered(self) -> rc.Problem:
        return attrs.evolve(self, valid_fraction=0.0)

    def remarks(self) -> list[str]:
        if self._snapshot:
            return self._snapshot.remarks(self.classes)
        found = self._find().values() if self.path else ()
        return list(dict.fromkeys(remark for each in found for remark in each.remarks))

    def parts(self, split: str) -> list[_SplitPart]:
        origin = self._origin(split)
        reader = self.reader(origin, **self._snapshot.options if self._snapshot else {})
        if rows := self._in_memory(origin):
            parts = [_SplitPart(each, reader) for each in rows.ranges(origin)]
        else:
            groups, root, _ = self._files_of(origin)
            self._refuse_idle_options(reader)
            runs = itertools.groupby(groups, lambda group: self.reader_of(group[0], reader))
            parts = [_SplitPart(part, by) for by, files in runs for part in by.parts(files, root)]
        if not self.valid_fraction or origin != "train":
            return parts
        firsts = (block[self.fields[0]] for part in parts for block in self.read(part))
        threshold = holdout.threshold(firsts, self.valid_fraction)
        return [_SplitPart(*part[:2], threshold, split != origin) for part in parts]

    def read(self, part: _SplitPart) -> Iterator[rc.Block]:
        # Train counts what is skipped in its files.
        tally = (lambda *_: None) if part.is_held_out else rc.tally
        if isinstance(part.rows, RowRange):
            found = getattr(self, part.rows.split).read(part.rows, part.reader, tally)
        else:
            found = part.reader.read(part.rows, tally)
        for raw in found:
            for label in self.values.keys() & self.classes.keys():
                raw[label] = self._classes_in(raw, label)
            block: Any = self.convert(raw)
            for key in set(block) - {*self.fields, *self.values, *self.riders}:
                del block[key]
            if part.threshold is not None:
                held = holdout.hashes(block[self.fields[0]]) <= np.uint64(part.threshold)
                block = rc.take_rows(block, held == part.is_held_out)
            yield block

    @property
    def _labels(self) -> dict[str, str]:
        """Each value or track that names classes, and its column in the files."""
        labels = (name for name, kind in self.values.items() if kind == "label")
        return {name: self.value_fields.get(name, name) for name in labels}

    def _refuse_idle_options(self, reader: rc.io.Reader) -> None:
        """An option may serve the files of one split only, but it must serve some."""

    def _classes_in(self, block: rc.Block, label: str) -> list[Any]:
        """A card's classes are given by number, as in datasets, and the option's by name."""
        names, given = self.classes[label], self.given_classes.get(label)
        is_csv = bool(not given and self._snapshot and self._snapshot.format == "csv")
        by_cell = numbers_by_cell(given or tuple(names), numbers_first=is_csv)
        numbers: list[Any] = list(map(by_cell.get, block[label]))
        if None in numbers:
            row = numbers.index(None)
            raise not_a_class(block, row, label, block[label][row], given or tuple(names))
        return [names[n] if n >= 0 else n for n in numbers] if given else numbers

    def _sides(self, split: str) -> list[Any]:
        """What was given for `split`: nothing, one option's rows or files, or two sides' files."""
        return [given] if (given := getattr(self, split)) else []

    def _in_memory(self, split: str) -> RowsInMemory | None:
        given = getattr(self, split) if split in SPLITS else None
        return given if isinstance(given, RowsInMemory) else None

    def _origin(self, split: str) -> str:
        """The split whose files `split` is read from."""
        return "train" if split == "valid" and self.valid_fraction else split

    @property
    def _snapshot(self) -> Snapshot | None:
        hub = self.path
        return hub.snapshot(self.config, self.revision) if isinstance(hub, HubDataset) else None

    def _files_of(self, split: str) -> SplitFiles:
        found = self._find()[split]
        groups = found.groups[: self.max_files if split == "train" else None]
        return found._replace(groups=self._snapshot.resolved(groups) if self._snapshot else groups)

    def _find(self) -> dict[str, SplitFiles]:
        sides = {split: [] if self._in_memory(split) else self._sides(split) for split in SPLITS}
        path = self.path if isinstance(self.path, tuple) else ()
        found = find_splits(sides, path, self.storage_options)
        if self._snapshot:
            chosen = {split: getattr(self, f"{split}_set") for split in SPLITS}
            found = self._snapshot.splits(chosen) | found
        remarks = " ".join(dict.fromkeys(said for each in found.values() for said in each.remarks))
        self._check_valid_fraction([*found, *filter(self._in_memory, SPLITS)], remarks)
        return found

    def _check_valid_fraction(self, splits: Sequence[str], remarks: str = "") -> None:
        if self.valid_fraction and ("valid" in splits or "train" not in splits):
            advice = (
                f" {remarks} Unset it, or name the training files in `train`." if remarks else ""
            )
            raise rc.ConfigError(
                "The option valid_fraction makes the split valid out of train, so it needs files "
                f"for train and none for valid.{advice}"
            )


def _is_one_file(source: rc.io.Source) -> bool:
    path = source.path
    if not path or path.is_dir() or any(map(rc.io.archive_stem, path.parts)):
        return False
    return path.exists() or not set(str(path)) & set("*?[")
