"""Tell from the names in a folder which split each of its files belongs to."""

import collections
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


def splits_by_name(files: Sequence[list[str]], is_folder: bool) -> list[tuple[str, str | None]]:
    """For each path, given in steps: the file or subfolder that decides its split, and that split.

    At any depth, a name decides if a sibling has train in its place. At the top of a folder it
    needs no such sibling, and a README has no split.
    """
    top = _wrapping_depth(files) if is_folder else -1
    # Each file's way down, as pairs of a folder and a name in it. A subfolder's ends in a slash.
    ways = [
        [
            ("/".join([*steps[:n], ""]), name + "/" * (n + 1 < len(steps)))
            for n, name in enumerate(steps)
        ]
        for steps in files
    ]
    telling = {step for way in ways for step in way if _TELLING.search(step[1])}
    trains: dict[str, set[tuple[str, ...]]] = collections.defaultdict(set)
    for folder, name in telling:
        trains[folder].update(rest for split, rest in _readings(name) if split == "train")
    homes = {
        (folder, name): _split_of(name, trains[folder], is_at_top=folder.count("/") <= top)
        for folder, name in telling
    }
    deciding = [
        next((step for step in way if homes.get(step, "train") != "train"), None)
        or next((step for step in way if step in homes), way[min(max(top, 0), len(way) - 1)])
        for way in ways
    ]
    return [("".join(step), homes.get(step, "train")) for step in deciding]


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


def _split_of(name: str, trains: set[tuple[str, ...]], is_at_top: bool) -> str | None:
    if is_at_top and _ABOUT.fullmatch(name) and not name.endswith("/"):
        return None
    partnered = (split for split, rest in _readings(name) if rest in trains and split != "train")
    return (is_at_top and _SPLITS.get(_stem(name).lower())) or next(partnered, "train")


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
