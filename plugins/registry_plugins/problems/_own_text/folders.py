"""Tell from the names in a folder which split each of its files belongs to."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

import registry_core as rc

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev", "devel", "development"], "valid"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
# README_zh.md and LICENSE-MIT, but not license_plates.txt.
_ABOUT = re.compile(r"(?i:readme|licen[cs]e|copying)(\..*)?|(README|LICEN[CS]E|COPYING)[-_].*")
_TELLING = re.compile("|".join([*_SPLITS, "readme", "licen", "copying"]), re.IGNORECASE)
_START = re.compile(f"({'|'.join(_SPLITS)})(?=(set)?(?![a-z]))", re.IGNORECASE)
_NUMBERING = re.compile(r"\d+[-_]of[-_]\d+|\b[0-9a-f]{8,}\b")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")


def splits_by_name(paths: Sequence[str], is_folder: bool) -> Iterator[tuple[str, str | None]]:
    """For each relative path: the file or subfolder that decides its split, and that split.

    At any depth, a name decides if a sibling has train in its place. At the top of a folder it
    needs no such sibling, and a README has no split.
    """
    top = _wrapping_depth([path.split("/") for path in paths]) if is_folder else -1
    steps = {step for path in paths for step in _telling_steps(path)}
    trains = {(at, rest) for at, name in steps for s, rest in _readings(name) if s == "train"}

    @functools.cache
    def split_of(folder: str, name: str) -> str | None:
        is_at_top = folder.count("/") <= top
        if is_at_top and _ABOUT.fullmatch(name) and not name.endswith("/"):
            return None
        if is_at_top and (split := _SPLITS.get(_stem(name).lower())):
            return split
        others = (s for s, rest in _readings(name) if s != "train" and (folder, rest) in trains)
        return next(others, "train")

    for path in paths:
        homes = {folder + name: split_of(folder, name) for folder, name in _telling_steps(path)}
        in_train = next(iter(homes), path), "train"
        yield next((home for home in homes.items() if home[1] != "train"), in_train)


def _telling_steps(path: str) -> list[tuple[str, str]]:
    """Each name on `path` that may decide, after its folder. A subfolder's name ends in a slash."""
    names = re.finditer("[^/]+/?", path)
    return [(path[: name.start()], name[0]) for name in names if _TELLING.search(name[0])]


def sounds_held_out(names: Iterable[str]) -> list[str]:
    """The names that start with that of a held-out split, if another starts with train's."""
    starts = {name: _SPLITS[start[0].lower()] for name in names if (start := _START.match(name))}
    has_train = "train" in starts.values()
    return [name for name, split in starts.items() if has_train and split != "train"]


def _wrapping_depth(files: Sequence[list[str]]) -> int:
    """How many folders hold nothing but the next one, as in most archives."""
    depth = 0
    while True:
        rests = (steps[depth:] for steps in files if not _ABOUT.fullmatch(steps[-1]))
        tops = {rest[0] if len(rest) > 1 else None for rest in rests}
        if len(tops) != 1 or not (top := tops.pop()) or _stem(f"{top}/").lower() in _SPLITS:
            return depth
        depth += 1


def _stem(name: str) -> str:
    """The name with no extension, unless that is a split's name, as in news.test."""
    last = PurePosixPath(name).name
    if name.endswith("/"):
        return rc.io.archive_stem(last) or last
    path = PurePosixPath(rc.io.plain_name(last))
    return path.name if path.suffix[1:].lower() in _SPLITS else path.stem


def _readings(name: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each split that `name` mentions, with the name's other words. Numbers do not count."""
    words = [word.lower() for word in _WORD.findall(_NUMBERING.sub("", _stem(name)))]
    for place, word in enumerate(words):
        if word in _SPLITS:
            yield _SPLITS[word], (*words[:place], "", *words[place + 1 :])
