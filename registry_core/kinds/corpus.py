"""A corpus that is declared as data: a generic problem, with its files and what is known of them.

Each split is read by a generic problem of its own, so that only its files need be at hand.
"""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import attrs

from registry_core.errors import ConfigError, DataError, human_size, naming, quote
from registry_core.io.cache import offline
from registry_core.io.compression import plain_name
from registry_core.io.downloads import HUGE_BYTES
from registry_core.io.files import find_sources, locate
from registry_core.io.sources import Source
from registry_core.kinds.corpus_table import CorpusTable, counts_for, is_file_option
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem, Wrapper, forwarded
from registry_core.registry.components import make
from registry_core.registry.settings import ConfigText, map_leaves
from registry_core.rows.blocks import Block
from registry_core.urls import is_url

log = logging.getLogger(__name__)

_SPLITS = ("train", "valid", "test")
_DATA_FILE = re.compile(r".*\.(parquet|jsonl?|[ct]sv|txt)", re.IGNORECASE)
_UNREAD = "unread://file"


@attrs.frozen(slots=False, kw_only=True)
class Corpus(Wrapper):
    table: ClassVar[CorpusTable]
    _folder: ClassVar[Path]  # That of its TOML file.
    _place: ClassVar[str]  # That file and its name there, for messages.

    path: Source | None = None
    valid_fraction: float | None = None
    max_files: int | None = None
    _member: str = ""
    _is_raw: bool = False  # Whether it stands before the table's transforms.
    # It reads every part, and is a field so that its code and options are in the fingerprint.
    _inner: Problem = attrs.field(default=None, eq=False)

    read = forwarded("read")

    def __attrs_post_init__(self) -> None:
        if self.table.pairs and self._member.count("-") != 1:
            raise ConfigError(f"{quote(self._member)} is not of the form SOURCE-TARGET.")
        if self.valid_fraction and "valid" in self.table.known_splits:
            raise ConfigError("The option valid_fraction is for a corpus with no valid split.")
        if self.table.options and self.table.downloads:
            for name in (name for names in self._files.values() for name in names):
                if name.partition("/")[0] not in self.table.downloads:
                    options = " or ".join(self.table.options)
                    raise ConfigError(f"{name} was not published. Choose another {options}.")
        raw = attrs.evolve(self, is_raw=True) if self._is_transformed else None
        with naming(self._place):
            if raw:
                inner = raw.then(*ConfigText.throughout(self._folder, list(self.table.transforms)))
            else:
                file_options = self._files or (["path"] if self.path else [])
                inner = self._made(dict.fromkeys(file_options, _UNREAD))
        object.__setattr__(self, "_inner", inner)

    @property
    def splits(self) -> Sequence[str]:
        if not self.table.known_splits:
            return (self._reading("train") if self.path else self._inner).splits
        known = {*self.table.known_splits, *self.cut_splits}
        return (*(split for split in _SPLITS if split in known), *sorted(known - {*_SPLITS}))

    @property
    def cut_splits(self) -> Sequence[str]:
        return ("valid",) if self._options.get("valid_fraction") else ()

    def files(self, split: str) -> Sequence[Any]:
        return self._reading(split).files(split)

    def parts(self, split: str) -> Sequence[Any]:
        return self._reading(split).parts(split)

    def fit_texts(self) -> Iterator[Block]:
        return self._reading("train").fit_texts() if "train" in self.splits else super().fit_texts()

    def unfiltered(self) -> Problem:
        if self._is_transformed:
            return self._inner.unfiltered()
        whole: Problem = make("problem", self, {"valid_fraction": 0.0} if self.cut_splits else {})
        return whole

    def default_encoder(self) -> Encoder | str:
        if not self.table.encoder:
            return self._inner.default_encoder()
        with naming(self._place):
            given = ConfigText.throughout(self._folder, self.table.encoder)
            encoder: Encoder = make("encoder", given, {}, "encoder.")
        return encoder

    def published_counts(self, split: str) -> Mapping[str, int]:
        if self._is_raw or (split == "train" and (self.cut_splits or self.max_files)):
            return {}
        every = {"examples": self.table.examples, "words": self.table.words}
        found = {what: counts_for(each, self._variables.values()) for what, each in every.items()}
        return {what: counts[split] for what, counts in found.items() if split in counts}

    def remarks(self) -> Sequence[str]:
        if not self.path:
            return self._inner.remarks()
        if self.table.examples:  # Only files that come with no counts are compared by their size.
            return []
        remarks = []
        for option, names in self._files.items():
            for name in self.table.downloads.keys() & names:
                with contextlib.suppress(DataError):
                    if verdict := _compared(self._located(name), name, self.table):
                        remarks.append(f"The split {option.partition('_')[0]!r} {verdict}.")
        return remarks

    @property
    def _is_transformed(self) -> bool:
        return bool(self.table.transforms) and not self._is_raw

    @functools.cached_property
    def _variables(self) -> dict[str, str]:
        source, _, target = self._member.partition("-")
        pair = f"{target}-{source}" if f"{target}-{source}" in self.table.pairs else self._member
        sides = {"source": source, "target": target, "pair": pair} if self._member else {}
        return sides | {name: getattr(self, name) for name in self.table.options}

    @functools.cached_property
    def _options(self) -> dict[str, Any]:
        """The generic problem's table, with its {variables} filled in."""
        options: dict[str, Any] = map_leaves(self.table.problem, self._filled)
        given = {"valid_fraction": self.valid_fraction, "max_files": self.max_files}
        return options | {name: value for name, value in given.items() if value is not None}

    @functools.cached_property
    def _files(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = map_leaves(self.table.files, self._filled)
        return files

    def _filled(self, _key: str, value: Any) -> Any:
        if isinstance(value, str):
            for name, text in self._variables.items():
                value = value.replace(f"{{{name}}}", text)
        return value

    def _made(self, files: Mapping[str, Any]) -> Problem:
        """The generic problem, with `files` in place of those in the table."""
        options = ConfigText.throughout(self._folder, self._options)
        if files:
            options = {k: v for k, v in options.items() if k != "path" and not is_file_option(k)}
            if not any(key == "path" or key.startswith("train") for key in files):
                options.pop("valid_fraction", None)
        problem: Problem = make("problem", {**options, **files}, {}, "problem.")
        return problem

    def _reading(self, split: str) -> Problem:
        """A problem that has the files of `split`, which are downloaded now if need be."""
        if self._is_transformed:
            return self._inner
        if self.table.needs_path and not self.path:
            raise DataError(f"{self.table.needs_path} Name your copy in the option `path`.")
        split = "train" if split in self.cut_splits else split
        most = self.max_files if split == "train" else None
        if named := {key: names for key, names in self._files.items() if key.startswith(split)}:
            return self._made({key: [*map(self._located, named[key][:most])] for key in named})
        if self.path and self.table.is_on_hub and self.table.known_splits:
            return self._made({split: self._in_copy(self.path, split)})
        if self.path:
            return self._made({"path": self.path})
        fetches_all = self.table.is_on_hub and split == "train" and not (most or offline())
        return self._announced if fetches_all else self._inner

    @functools.cached_property
    def _announced(self) -> Problem:
        """The generic problem, once the user has been told the size of a huge one."""
        size = self.table.size or sum(Source.of(f).size or 0 for f in self._inner.files("train"))
        if size >= HUGE_BYTES:
            advice = "The option max_files takes only its first files."
            log.warning("This downloads %s. %s", human_size(size), advice)
        return self._inner

    def _located(self, name: str) -> Source:
        first, _, rest = name.partition("/")
        download = self.table.download(first)
        if not self.path and not download:
            return Source.from_option(name, self._folder)
        if is_url(name) or os.path.isabs(name):  # noqa: PTH117
            name = Source(name).name
        inner = rest if download and rest else name
        if self.path and not download:  # It may be a folder or a glob.
            with contextlib.suppress(DataError):
                find_sources(self.path / inner)
                return self.path / inner
        if self.path and inner in self.table.other_names:
            with contextlib.suppress(DataError):
                return locate(self.path, self.table.other_names[inner])
        return locate(self.path, inner, download)

    def _in_copy(self, path: Source, split: str) -> list[Source]:
        """The files of `split` in a copy of a Hub dataset, which are named after their split."""
        top = (path.parent if path.is_file() else path).as_posix().rstrip("/")
        files = {file.as_posix().removeprefix(top): file for file in find_sources(path)}
        names = [name for name in files if _DATA_FILE.fullmatch(plain_name(name))]
        config = self._options.get("config")
        names = [name for name in names if f"/{config}/" in name] or names
        word = self._options.get(f"{split}_set", "valid(ation)?" if split == "valid" else split)
        named = [name for name in names if re.search(rf"(?<![a-z]){word}(?![a-z])", name)]
        if named or len(self.table.known_splits) > 1:  # The files of a lone split need no name.
            names = named
        if not names:
            raise DataError(f"{path} does not hold a file with {split!r} in its name.")
        if config and len({name.rpartition("/")[0] for name in names}) > 1:
            raise DataError(f"{path} holds {split!r} in several folders. Give that of {config}.")
        return [files[name] for name in names]


def _compared(file: Source, name: str, table: CorpusTable) -> str:
    if not (size := table.downloads[name].size) or size == file.size:
        return ""
    if file.size is None or file.name != name:
        return "was not compared with the published one"
    return f"differs from the published one: its file has {file.size:,} bytes, not {size:,}"
