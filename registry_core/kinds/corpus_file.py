"""Turn a TOML file of corpora into the classes that `register_problems` returns."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import attrs

from registry_core.errors import ConfigError, human_size, naming, quote
from registry_core.io.paths import expand_path
from registry_core.kinds.corpus import Corpus
from registry_core.kinds.corpus_table import CorpusTable, counts_for
from registry_core.kinds.problem import Problem
from registry_core.registry.settings import parse_toml, read_toml_text
from registry_core.registry.values import convert
from registry_core.urls import public_url

# So that an unpickled corpus has the class of the one that was pickled.
_classes: dict[object, type[Corpus]] = {}


def corpora(path: str | os.PathLike[str]) -> dict[str, Callable[..., Problem]]:
    """The corpora that a TOML file declares, by name, as `register_problems` returns them."""
    file = expand_path(path).absolute()
    tables = parse_toml(read_toml_text(file), file)
    if not tables:
        raise ConfigError(f"{file} declares no corpus. `registry-core new corpus NAME` writes one.")
    found: dict[str, Callable[..., Problem]] = {}
    above: dict[str, Any] = {}
    for name, keys in tables.items():
        if not isinstance(keys, dict):
            raise ConfigError(f"{file}: the key {quote(name)} must be under a corpus's [NAME].")
        with naming(_place(file, name)):
            if (like := keys.pop("like", None)) not in (None, *above):
                raise ConfigError(f"`like` must name a corpus above it, not {quote(like)}.")
            above[name] = above.get(like, {}) | keys
            table = convert(above[name], CorpusTable, "It")
        cls = _class_of(file, name, table)
        if not table.pairs:
            found[name] = cls
        for pair in table.pairs:
            for member in (pair, "-".join(pair.split("-")[::-1])):
                presets: dict[str, Any] = {} if pair == "*" else {"member": member}
                found[f"{name}/{member}"] = functools.partial(cls, **presets)
    return found


def _class_of(file: Path, name: str, table: CorpusTable) -> type[Corpus]:
    """A class of its own, since `list` and `info` describe a problem without making one."""
    if (key := (file, name, repr(table))) in _classes:
        return _classes[key]
    paired = sorted({code for pair in table.pairs for code in pair.split("-")} - {"*"})
    paragraphs = [table.summary or " ", table.description, table.needs_path, _on_path(table)]
    body = {fact: getattr(table, fact) for fact in ("task", "license", "citation", "checked")}
    body |= {
        "table": table,
        "_folder": file.parent,
        "_place": _place(file, name),
        "size": _size(table),
        "languages": table.languages or paired,
        "__doc__": "\n\n".join(filter(None, paragraphs)),
        "__module__": __name__,
        "__reduce__": lambda self: (_blank, (file, name, table), vars(self)),
    }
    for option, choices in table.options.items():
        body[option] = attrs.field(type=Literal[choices], default=choices[0])  # type: ignore[call-overload]
    cls = type("Corpus", (Corpus,), body)
    _classes[key] = attrs.frozen(cls, slots=False, kw_only=True) if table.options else cls
    return _classes[key]


def _place(file: Path, name: str) -> str:
    return f"{file}: the corpus {quote(name)}"


def _blank(file: Path, name: str, table: CorpusTable) -> Corpus:
    return object.__new__(_class_of(file, name, table))


def _size(table: CorpusTable) -> str:
    """The rows of train, or of all splits if there is none, and the bytes to download."""
    pair = "" if counts_for(table.examples) or not table.pairs else table.pairs[0]
    rows = counts_for(table.examples, [pair])
    count = rows.get("train") if "train" in {*table.known_splits, *rows} else sum(rows.values())
    size = table.size
    if not size and not table.pairs:  # A member of a family needs only some of the downloads.
        size = sum(file.size or 0 for file in table.downloads.values())
    where = f" in {pair}" if pair else ""
    sizes = [f"{count:,} rows{where}" if count else "", human_size(size) if size else ""]
    return ", ".join(filter(None, sizes))


def _on_path(table: CorpusTable) -> str:
    files = [public_url(name) for names in table.files.values() for name in names]
    held = ", ".join(name.rpartition("/")[2] or name for name in files) or "its files"
    if table.is_on_hub:
        held = "the dataset's files from the Hub, which have their split in their names"
    if others := [name for name in table.other_names.values() if "/" not in name]:
        held += f"; or {', '.join(others)}"
    return f"`path` is a folder, an archive or a URL that holds\n{held}."
