"""A corpus that is declared as data: a generic problem, with its files and what is known of them.

Each split is read by a generic problem of its own, so that only its files need be at hand.
"""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import attrs

from registry_core.errors import ConfigError, DataError, quote
from registry_core.io.cache import offline
from registry_core.io.compression import plain_name
from registry_core.io.files import find_sources, locate
from registry_core.io.sources import Source
from registry_core.kinds.corpus_table import CorpusTable, in_bytes, is_file_option, naming
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.registry.components import make
from registry_core.registry.config_text import ConfigText
from registry_core.registry.settings import map_leaves
from registry_core.rows.blocks import Block
from registry_core.urls import is_url

log = logging.getLogger(__name__)

_SPLITS = ("train", "valid", "test")
_DATA_FILE = re.compile(r".*\.(parquet|jsonl?|[ct]sv|txt)", re.IGNORECASE)
_UNREAD = "unread://file"
_HUGE_BYTES = 10**9


def _of_generic(name: str) -> Any:
    return property(lambda self: getattr(self._generic, name))


@attrs.frozen(slots=False, kw_only=True)
class Corpus(Problem):
    table: ClassVar[CorpusTable]

    path: Source | None = None
    _member: str = ""
    _is_raw: bool = False  # Whether it stands before the table's transforms.
    # It reads every part, and is a field so that its code and options are in the fingerprint.
    _generic: Problem = attrs.field(default=None, eq=False)

    fields, values, classes, tracks = map(_of_generic, ("fields", "values", "classes", "tracks"))
    riders, example_keys = map(_of_generic, ("riders", "example_keys"))
    encodes_itself, encode = map(_of_generic, ("encodes_itself", "encode"))
    part_files, chat_template = map(_of_generic, ("part_files", "chat_template"))
    fit_texts_is_sample = _of_generic("fit_texts_is_sample")

    def __attrs_post_init__(self) -> None:
        if self.table.pairs and self._member.count("-") != 1:
            raise ConfigError(f"{quote(self._member)} is not of the form SOURCE-TARGET.")
        for name in self._names(*_SPLITS) if self.table.options and self.table.downloads else ():
            if name.partition("/")[0] not in self.table.downloads:
                raise ConfigError(
                    f"{name} was not published. Choose another {' or '.join(self.table.options)}."
                )
        with naming(self.table._title):
            if self.table.transforms and not self._is_raw:
                steps = ConfigText.throughout(self.table._folder, list(self.table.transforms))
                generic = attrs.evolve(self, is_raw=True).then(*steps)
            else:
                unread = dict.fromkeys(self.table.files, _UNREAD)
                generic = self._made(unread or ({"path": _UNREAD} if self.path else {}))
        object.__setattr__(self, "_generic", generic)

    @property
    def splits(self) -> Sequence[str]:
        if not self.table.known_splits:
            return (self._reading("train") if self.path else self._generic).splits
        known = {*self.table.known_splits, *self.cut_splits}
        return (*(split for split in _SPLITS if split in known), *sorted(known - {*_SPLITS}))

    @property
    def cut_splits(self) -> Sequence[str]:
        return ("valid",) if self._options.get("valid_fraction") else ()

    def files(self, split: str) -> Sequence[Any]:
        return self._reading(split).files(split)

    def nested_files(self, split: str) -> list[Any]:
        return []

    def parts(self, split: str) -> Sequence[Any]:
        return self._reading(split).parts(split)

    def fit_texts(self) -> Iterator[Block]:
        return self._reading("train").fit_texts() if "train" in self.splits else super().fit_texts()

    def read(self, part: Any) -> Iterator[Block]:
        return self._generic.read(part)

    def unfiltered(self) -> Problem:
        if self._is_transformed:
            return self._generic.unfiltered()
        whole: Problem = make("problem", self, {"valid_fraction": 0.0} if self.cut_splits else {})
        return whole

    def default_encoder(self) -> Encoder | str:
        if not self.table.encoder:
            return self._generic.default_encoder()
        given = ConfigText.throughout(self.table._folder, self.table.encoder)
        encoder: Encoder = make("encoder", given, {}, "encoder.")
        return encoder

    def published_counts(self, split: str) -> Mapping[str, int]:
        is_cut = split == "train" and (self.cut_splits or getattr(self, "max_files", None))
        counts = {"examples": self.table.examples, "words": self.table.words}
        found = {
            what: self.table.counts(each, self._variables).get(split)
            for what, each in counts.items()
        }
        return {} if is_cut or self._is_raw else {what: n for what, n in found.items() if n}

    def remarks(self) -> list[str]:
        if not self.path:
            return [*self._generic.remarks()] if self.table.is_on_hub else []
        # Files that come with no counts are compared by their size.
        remarks = []
        for split in () if self.table.examples else self.splits:
            for name in self.table.downloads.keys() & self._names(split):
                with contextlib.suppress(DataError):
                    if verdict := _compared(self._located(name), name, self.table):
                        remarks.append(f"The split {split!r} {verdict}.")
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
        if options["name"].startswith("hf/"):  # Or `path` could not take the Hub's place.
            name = "parallel" if "source_field" in options else "text"
            options |= {"name": name, "path": options["name"]}
        own = {name: getattr(self, name, None) for name in ("valid_fraction", "max_files")}
        return options | {name: value for name, value in own.items() if value is not None}

    def _filled(self, _key: str, value: Any) -> Any:
        for name, text in self._variables.items() if isinstance(value, str) else ():
            value = value.replace(f"{{{name}}}", text)
        return value

    def _names(self, *splits: str) -> list[str]:
        """The files that the table names for `splits`."""
        return [name for s in splits for names in self._file_options(s).values() for name in names]

    def _file_options(self, split: str) -> dict[str, list[str]]:
        named = {key: names for key, names in self.table.files.items() if key.startswith(split)}
        options: dict[str, list[str]] = map_leaves(named, self._filled)
        return options

    def _made(self, files: Mapping[str, Any]) -> Problem:
        """The generic problem, with `files` in place of those in the table."""
        options = ConfigText.throughout(self.table._folder, self._options)
        if files:
            options = {k: v for k, v in options.items() if k != "path" and not is_file_option(k)}
            if not any(key == "path" or key.startswith("train") for key in files):
                options.pop("valid_fraction", None)
        problem: Problem = make("problem", {**options, **files}, {}, "problem.")
        return problem

    def _reading(self, split: str) -> Problem:
        """A problem that has the files of `split`, which are downloaded now if need be."""
        if self._is_transformed:
            return self._generic
        if self.table.needs_path and not self.path:
            raise DataError(f"{self.table.needs_path} Name your copy in the option `path`.")
        split = "train" if split in self.cut_splits else split
        if not (self.path or offline() or "max_files" in self._options):
            is_unknown = self.table.is_on_hub and not self.table.size
            sizes = (
                [Source.of(f).size for f in self._generic.files(split)]
                if is_unknown
                else [self.table.size]
            )
            _announce(self, sum(filter(None, sizes)))
        if options := self._file_options(split):
            return self._made({k: list(map(self._located, names)) for k, names in options.items()})
        if self.path and self.table.is_on_hub and self.table.known_splits:
            return self._made({split: self._in_copy(self.path, split)})
        return self._made({"path": self.path}) if self.path else self._generic

    def _located(self, name: str) -> Source:
        first, _, rest = name.partition("/")
        download = self.table.download(first) if first in self.table.downloads else None
        if not self.path and not download:
            return Source.from_option(name, self.table._folder)
        if is_url(name) or os.path.isabs(name):  # noqa: PTH117
            name = Source(name).name
        inner = (download and rest) or name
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
        top = str(path.parent if path.is_file() else path).rstrip("/")
        files = {str(f).removeprefix(top).replace(os.sep, "/"): f for f in find_sources(path)}
        names = [name for name in files if _DATA_FILE.fullmatch(plain_name(name))]
        config = f"/{self._options.get('config')}/"
        names = [name for name in names if config in name] or names
        word = self._options.get(f"{split}_set", "valid(ation)?" if split == "valid" else split)
        named = [name for name in names if re.search(rf"(?<![a-z]){word}(?![a-z])", name)]
        if not (names := named or (names if len(self.table.known_splits) == 1 else [])):
            raise DataError(f"{path} does not hold a file with {split!r} in its name.")
        return [files[name] for name in names]


def _compared(file: Source, name: str, table: CorpusTable) -> str:
    if not (size := table.downloads[name].size) or size == file.size:
        return ""
    if file.size is None or file.name != name:
        return "was not compared with the published one"
    return f"differs from the published one: its file has {file.size:,} bytes, not {size:,}"


@functools.lru_cache(maxsize=4)  # Every split and pass asks for its files, but it is said once.
def _announce(corpus: Corpus, size: int) -> None:
    if size >= _HUGE_BYTES:
        advice = " The option max_files takes only its first files."
        log.warning(
            "This downloads %s.%s", in_bytes(size), advice if corpus.table.is_on_hub else ""
        )
