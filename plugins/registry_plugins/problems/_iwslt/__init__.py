"""What the problems `iwslt2016` and `iwslt2017` share."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

import registry_core as rc
from registry_plugins.problems._iwslt import layout, releases
from registry_plugins.problems._iwslt.segments import read_segments
from registry_plugins.problems._iwslt.training import read_training

_PART_BYTES = 2**22


class _Part(NamedTuple):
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

    @property
    @abc.abstractmethod
    def _default_sets(self) -> tuple[str, str]: ...

    def __attrs_post_init__(self) -> None:
        for option, default in zip(("valid_set", "test_set"), self._default_sets, strict=True):
            given = getattr(self, option)
            names = (given,) if isinstance(given, str) else (default,) if given is None else given
            self._check_sets(option, names)
            # One spelling for each choice: the manifest then names the sets, and runs match.
            object.__setattr__(self, option, names[0] if len(names) == 1 else tuple(names))

    def _check_sets(self, option: str, names: tuple[str, ...]) -> None:
        known = self._release.sets_of(self._pair)
        if not names:
            raise rc.ConfigError(f"The option {option} is empty. Choose from: {', '.join(known)}.")
        for name in names:
            if name not in known:
                bilingual = releases.BILINGUAL
                elsewhere = (
                    self._release is releases.MULTILINGUAL
                    and self._pair in bilingual.pairs
                    and name in bilingual.sets
                )
                raise rc.ConfigError(
                    f"The option {option} names no set of {self._release.name} {self._pair}: "
                    f"{name!r}. Choose from: {', '.join(known)}."
                    + ' Or set the option `release` to "bilingual", which has it.'
                    * elsewhere
                )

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

    def parts(self, split: str) -> list[_Part]:
        files = [(rc.io.FileRange(a), rc.io.FileRange(b)) for a, b in self._file_pairs(split)]
        # A talk's id comes once, before its sentences, so for that the file is read whole.
        if split == "train" and not self.talk_id:
            cuts = rc.io.cut_in_step(*files[0], _PART_BYTES)
            return [_Part(*pair, is_xml=False) for pair in cuts.pairs]
        return [_Part(*pair, is_xml=split != "train") for pair in files]

    def read(self, part: _Part) -> Iterator[rc.Block]:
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

    def default_encoder(self) -> rc.Encoder:
        return rc.encoder("subword")
