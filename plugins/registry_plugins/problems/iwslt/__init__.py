"""The problems `iwslt2016/SOURCE-TARGET` and `iwslt2017/SOURCE-TARGET`."""

import abc
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import attrs

import registry_core as rc
from registry_plugins.problems.iwslt import layout, releases
from registry_plugins.problems.iwslt.reading import read_segments, read_training

_PART_BYTES = 2**22
_RELEASES = {"multilingual": releases.MULTILINGUAL, "bilingual": releases.BILINGUAL}


class _SidesPart(NamedTuple):
    source: rc.io.FileRange
    target: rc.io.FileRange
    is_xml: bool


@attrs.frozen
class Iwslt(rc.Problem):
    _pair: str
    path: rc.io.Source | None = None
    valid_set: str | tuple[str, ...] | None = None
    test_set: str | tuple[str, ...] | None = None
    talk_id: bool = attrs.field(default=False, kw_only=True)

    splits = ("train", "valid", "test")
    fields = ("source", "target")
    task = "translation"
    citation = (
        "Cettolo, Girardi and Federico (2012). WIT3: Web Inventory of Transcribed and Translated "
        "Talks. Proceedings of EAMT, pages 261-268."
    )
    license = "CC BY-NC-ND 3.0, TED Conference LLC."

    @property
    @abc.abstractmethod
    def _release(self) -> releases.Release: ...

    def __attrs_post_init__(self) -> None:
        known = self._release.sets_of(self._pair)
        for option, default in zip(
            ("valid_set", "test_set"), self._release.defaults(self._pair), strict=True
        ):
            given = default if getattr(self, option) is None else getattr(self, option)
            names = (given,) if isinstance(given, str) else given
            if strays := [name for name in names or [""] if name not in known]:
                raise rc.ConfigError(
                    f"The option {option} names no set of {self._release.name} {self._pair}: "
                    f"{strays[0]!r}. Choose from: {', '.join(known)}."
                    + self._release.hint(self._pair)
                )
            # One spelling for each choice: the manifest then names the sets, and runs match.
            object.__setattr__(self, option, names[0] if len(names) == 1 else tuple(names))

    @property
    def values(self) -> Mapping[str, type]:
        return {"talk_id": str} if self.talk_id else {}

    def _sets(self, split: str) -> tuple[str, ...]:
        names = {"train": "train", "valid": self.valid_set, "test": self.test_set}[split]
        return (names,) if isinstance(names, str) else names or ()

    def _file_pairs(self, split: str) -> list[tuple[rc.io.Source, rc.io.Source]]:
        sets = self._sets(split)
        return [layout.set_files(self.path, self._release, self._pair, name) for name in sets]

    def files(self, split: str) -> list[Path | rc.io.Source]:
        return [file.path or file for pair in self._file_pairs(split) for file in pair]

    def parts(self, split: str) -> list[_SidesPart]:
        files = [(rc.io.FileRange(a), rc.io.FileRange(b)) for a, b in self._file_pairs(split)]
        # A talk's id comes once, before its sentences, so for that the file is read whole.
        if split == "train" and not self.talk_id:
            cuts = rc.io.cut_in_step(*files[0], _PART_BYTES)
            return [_SidesPart(*pair, is_xml=False) for pair in cuts.pairs]
        return [_SidesPart(*pair, is_xml=split != "train") for pair in files]

    def read(self, part: _SidesPart) -> Iterator[rc.Block]:
        read = read_segments if part.is_xml else read_training
        return read(part.source, part.target, self.talk_id)

    def audit(self, splits: Sequence[str], rows: rc.Problem) -> Mapping[str, Sequence[str]]:
        shared = [name for name in self._sets("valid") if name in self._sets("test")]
        if shared and {"valid", "test"} <= set(splits):
            raise rc.ConfigError(
                f"{shared[0]} is in both valid_set and test_set, so the test would not be held "
                "out. Name another set in one of them, or prepare only one of the two splits."
            )
        return {}

    def published_counts(self, split: str) -> Mapping[str, int]:
        rows = self._release.published_rows(self._pair, self._sets(split))
        return {"examples": rows} if rows else {}


@attrs.frozen
class Iwslt2016(Iwslt):
    """TED talks of IWSLT 2016: English to and from ar, cs, de and fr.

    `path` is 2016-01.tgz, one pair's archive, or a folder unpacked from either; the corpus cannot
    be downloaded. `valid_set` and `test_set` are each a set, or a list, of dev2010 and tst2010 to
    tst2014 (for cs, to tst2013), by default the last two. de-en also has TEDX.dev2012,
    TEDX.tst2013 and TEDX.tst2014. `talk_id` keeps each row's talk as the value talk_id.
    """

    _release = releases.IWSLT2016
    languages = ("ar", "cs", "de", "en", "fr")
    size = "196,884 rows in de-en"
    checked = "The rows of de-en's valid and test sets, and of an excerpt of en-de."


@attrs.frozen
class Iwslt2017(Iwslt):
    """TED talks of IWSLT 2017: among de, en, it, nl and ro, and en with ar, fr, ja, ko and zh.

    With no `path` (an archive or an unpacked folder), the pair's archive is downloaded. `release`
    is by default multilingual where that has the pair; de-en and en-de are in both. `valid_set`
    and `test_set` are each a set or a list, by default dev2010 and tst2010. The bilingual release
    also has tst2011 to tst2017; the last two need the folder 2017-01-ted-test in `path`.
    `talk_id` keeps each row's talk as the value talk_id.
    """

    release: Literal["multilingual", "bilingual"] | None = None

    languages = ("ar", "de", "en", "fr", "it", "ja", "ko", "nl", "ro", "zh")
    size = "206,112 rows in de-en"
    checked = "The rows of nine valid and test sets, and of excerpts of train."
    citation = (
        "Cettolo, Federico, Bentivogli, Niehues, Stüker, Sudoh, Yoshino and Federmann (2017). "
        "Overview of the IWSLT 2017 Evaluation Campaign. Proceedings of IWSLT, pages 2-14. "
        + Iwslt.citation
    )

    def __attrs_post_init__(self) -> None:
        holders = [name for name, release in _RELEASES.items() if self._pair in release.pairs]
        if self.release not in (None, *holders):
            raise rc.ConfigError(
                f"The {self.release} release of IWSLT 2017 has no pair {self._pair}, only "
                f"{', '.join(self._release.pairs)}. The {holders[0]} release has it."
            )
        object.__setattr__(self, "release", self.release or holders[0])
        super().__attrs_post_init__()

    @property
    def _release(self) -> releases.Release:
        return _RELEASES[str(self.release)]


@rc.hookimpl
def register_problems() -> dict[str, Callable[..., rc.Problem]]:
    years = {2016: (Iwslt2016, [releases.IWSLT2016]), 2017: (Iwslt2017, [*_RELEASES.values()])}
    return {
        f"iwslt{year}/{pair}": functools.partial(cls, pair=pair)
        for year, (cls, published) in years.items()
        for release in published
        for pair in release.pairs
    }
