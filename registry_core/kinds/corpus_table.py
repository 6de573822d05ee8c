"""The keys that declare one corpus in a TOML file. docs/corpora.md says what each means."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from registry_core.errors import ConfigError, DataError, quote
from registry_core.io.downloads import Download

Counts = dict[str, int | dict[str, int]]
"""By split. A table under the name of a pair or a choice holds for that one alone."""

is_file_option = re.compile(r"(train|valid|test)(_source|_target)?").fullmatch


@attrs.frozen(slots=False, eq=False)
class PublishedFile:
    url: str = ""
    size: int | None = None
    sha256: str | None = None
    md5: str | None = None

    def check_md5(self, path: Path) -> None:
        with path.open("rb") as file:
            if (found := hashlib.file_digest(file, "md5").hexdigest()) != str(self.md5).lower():
                raise DataError(f"its MD5 is {found}, not {self.md5}")


@attrs.frozen(slots=False, eq=False, kw_only=True)
class CorpusTable:
    problem: dict[str, Any] = attrs.field(factory=dict)
    summary: str = ""
    description: str = ""
    task: str = ""
    languages: tuple[str, ...] = ()
    license: str = ""
    citation: str = ""
    checked: str = ""
    transforms: tuple[Any, ...] = ()
    encoder: str | dict[str, Any] | None = None
    pairs: tuple[str, ...] = ()
    options: dict[str, tuple[str, ...]] = attrs.field(factory=dict)
    splits: tuple[str, ...] = ()
    examples: Counts = attrs.field(factory=dict)
    words: Counts = attrs.field(factory=dict)
    size: int | None = None
    url: str = ""
    downloads: dict[str, PublishedFile] = attrs.field(factory=dict)
    other_names: dict[str, str] = attrs.field(factory=dict)
    needs_path: str = ""

    def __attrs_post_init__(self) -> None:
        if not isinstance(name := self.problem.get("name"), str):
            raise ConfigError('the key problem.name must name a problem, such as "text".')
        if name.startswith("hf/"):  # Or the user's `path` could not take the Hub's place.
            reader = "parallel" if "source_field" in self.problem else "text"
            self.problem.update(name=reader, path=name)
        for key, names in self.files.items():
            if not all(isinstance(name, str) for name in names):
                raise ConfigError(f"the key problem.{key} takes the name of a file, or a list.")
        if lost := [name for name, file in self.downloads.items() if not (file.url or self.url)]:
            raise ConfigError(f"the download {quote(lost[0])} needs the key `url`.")
        if not all(pair == "*" or pair.count("-") == 1 for pair in self.pairs):
            raise ConfigError('the key `pairs` takes pairs such as "de-en", or "*" for any.')
        if not all(name.isidentifier() and choices for name, choices in self.options.items()):
            raise ConfigError("the key `options` takes names, each with a list of its choices.")

    @property
    def is_on_hub(self) -> bool:
        return str(self.problem.get("path")).startswith("hf/")

    @property
    def files(self) -> dict[str, list[str]]:
        """By option, the files of each split, unless the generic problem finds them in a `path`."""
        given = {} if "path" in self.problem else self.problem
        return {k: v if isinstance(v, list) else [v] for k, v in given.items() if is_file_option(k)}

    @property
    def known_splits(self) -> set[str]:
        """Those that it names. With none, only a look at the files can tell."""
        with_files = {key.partition("_")[0] for key in self.files}
        return {*self.splits, *with_files, *counts_for(self.examples)}

    def download(self, name: str) -> Download | None:
        if not (file := self.downloads.get(name)):
            return None
        url = file.url or f"{self.url.rstrip('/')}/{name}"
        check = file.check_md5 if file.md5 else None
        return Download(url, file.sha256, file.size, filename=name, check=check)


def counts_for(counts: Counts, choices: Iterable[str] = ()) -> dict[str, int]:
    """By split, the counts that hold for this pair and these choices."""
    found = {split: count for split, count in counts.items() if isinstance(count, int)}
    for choice in choices:
        if isinstance(own := counts.get(choice), dict):
            found |= own
    return found
