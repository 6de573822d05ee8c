"""Find the files of all splits at once, so that a misspelt `valid` never leaves one in train."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import attrs

import registry_core as rc
from registry_plugins.problems._own_text.folders import sounds_held_out, splits_by_name
from registry_plugins.problems._own_text.pairing import paired

SPLITS = ("train", "valid", "test")
Sources = tuple[rc.io.Source, ...]

_MOST_NAMES_LISTED = 8


class SplitFiles(NamedTuple):
    groups: list[Sources]  # Each file, alone or with its partner.
    root: str  # The folder that origins are relative to.
    remarks: tuple[str, ...] = ()  # What the names in a folder decided.


def find_splits(
    sides: Mapping[str, list[Sources]], path: Sources, storage_options: Mapping[str, Any]
) -> dict[str, SplitFiles]:
    def reached(places: Sources) -> Sources:
        options = ({**storage_options, **place.storage_options} for place in places)
        return tuple(
            attrs.evolve(p, storage_options=o) for p, o in zip(places, options, strict=True)
        )

    found: dict[str, SplitFiles] = {}
    held_out: set[str] = set()
    for split in ("valid", "test", "train"):
        if places := list(map(reached, sides[split])):
            taken = held_out if split == "train" else set()
            files = [[_without(rc.io.find_sources(p), taken) for p in side] for side in places]
            alone: list[Sources] = [(file,) for entry in files[0] for file in entry]
            groups: list[Sources] = [*paired(files[0], files[1], split)] if files[1:] else alone
            every = [file for group in groups for file in group]
            found[split] = SplitFiles(groups, _root(sum(places, ()), every))
            if split != "train":
                held_out.update(map(_place, every))
    return found | _sorted_out(reached(path), set(found), held_out) if path else found


def _sorted_out(path: Sources, given: set[str], taken: set[str]) -> dict[str, SplitFiles]:
    """The files of `path` in the splits that their names say, unless an option gave those."""
    groups: dict[str, list[Sources]] = {}
    names: dict[str | None, dict[str, None]] = {split: {} for split in (*SPLITS, None)}
    for place in path:
        files = rc.io.find_sources(place)
        free, root = set(_without(files, taken)), _root([place], files)
        below = [file.as_posix().removeprefix(f"{root}/") for file in files]
        homes = splits_by_name(below, is_folder=root == place.as_posix().rstrip("/"))
        for file, (name, split) in zip(files, homes, strict=True):
            if file in free:
                names[None if split in given else split][name] = None
                if split and split not in given:
                    groups.setdefault(split, []).append((file,))
    if not groups and not given:
        raise rc.DataError(f"{path[0]} holds no text but a README or a licence.")
    remarks = []
    if any(names[split] for split in ("valid", "test", None)):
        lists = (f"{split or 'left out'}: {_listed(each)}" for split, each in names.items() if each)
        remarks.append(f"By their names in the folder, {'; '.join(lists)}.")
    if doubtful := sounds_held_out(file.name for (file,) in groups.get("train", ())):
        remarks.append(
            f"Train includes {_listed(doubtful)}. To hold such files out, name them in the "
            "option valid or test."
        )
    root = _root(path, [file for each in groups.values() for (file,) in each])
    return {split: SplitFiles(each, root, tuple(remarks)) for split, each in groups.items()}


def _root(places: Iterable[rc.io.Source], files: Iterable[rc.io.Source]) -> str:
    """The deepest folder that holds both what the user named and the files."""
    names = [p.as_posix().rstrip("/") + "/" for p in places] + [f.as_posix() for f in files]
    return os.path.commonprefix(names).rpartition("/")[0]  # noqa: RUF071


def _without(files: list[rc.io.Source], taken: set[str]) -> list[rc.io.Source]:
    """A folder or glob for train gives up the files of valid and test, unless they are all."""
    if not taken:
        return files
    return [file for file in files if _place(file) not in taken] or files


def _place(file: rc.io.Source) -> str:
    return os.path.realpath(file.location) if file.path else str(file)


def _listed(entries: Iterable[str]) -> str:
    names = list(entries)
    more = len(names) - _MOST_NAMES_LISTED
    shown = ", ".join(map(rc.quote, names[:_MOST_NAMES_LISTED]))
    return f"{shown} and {more:,} more" if more > 0 else shown
