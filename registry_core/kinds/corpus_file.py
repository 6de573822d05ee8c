"""Turn a TOML file of corpora into the classes that `register_problems` returns."""

import functools
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import attrs

from registry_core.errors import ConfigError, quote
from registry_core.io.paths import expand_path
from registry_core.io.sources import Source
from registry_core.kinds.corpus import Corpus
from registry_core.kinds.corpus_table import CorpusTable, in_bytes, naming
from registry_core.kinds.problem import Problem
from registry_core.registry.values import convert

# By the table's `repr`, so that an unpickled corpus has the class of the one that was pickled.
_classes: dict[str, type[Corpus]] = {}


def corpora(path: str | os.PathLike[str]) -> dict[str, Callable[..., Problem]]:
    """The corpora that a TOML file declares, by name, as `register_problems` returns them."""
    file = expand_path(path).absolute()
    tables = _read(file)
    found: dict[str, Callable[..., Problem]] = {}
    for name, table in tables.items():
        owner = f"{file}: the corpus {quote(name)}"
        if not isinstance(table, dict):
            raise ConfigError(f"{file}: the key {quote(name)} must be under a corpus's [NAME].")
        if (like := table.pop("like", None)) is not None:
            if like not in list(tables)[: list(tables).index(name)]:
                raise ConfigError(
                    f"{owner}: `like` must name a corpus above it, not {quote(like)}."
                )
            table |= {key: value for key, value in tables[like].items() if key not in table}
        with naming(owner):
            checked = convert(table | {"title": owner, "folder": file.parent}, CorpusTable, "It")
        cls = _class_of(checked)
        if not checked.pairs:
            found[name] = cls
        for pair in checked.pairs:
            for member in (pair, "-".join(pair.split("-")[::-1])):
                presets: dict[str, Any] = {} if pair == "*" else {"member": member}
                found[f"{name}/{member}"] = functools.partial(cls, **presets)
    return found


def _read(file: Path) -> dict[str, Any]:
    try:
        tables = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"it is not TOML in UTF-8: {error}"
        raise ConfigError(f"Cannot read {file}: {cause}.") from error
    if not tables:
        raise ConfigError(f"{file} declares no corpus. `registry-core new corpus NAME` writes one.")
    return tables


def _class_of(table: CorpusTable) -> type[Corpus]:
    """A class of its own, since `list` and `info` describe a problem without making one."""
    if (key := repr(table)) not in _classes:
        fraction = None if "valid" in table.known_splits else 0.0
        fraction = table.problem.get("valid_fraction", fraction)
        base = _with_options(tuple(table.options.items()), fraction, table.is_on_hub)
        rows = table.counts(table.examples, {})
        count = rows.get("train") or sum(rows.values())
        size = table.size or (
            not table.pairs and sum(f.size or 0 for f in table.downloads.values())
        )
        sizes = [f"{count:,} rows" if count else "", in_bytes(size) if size else ""]
        paired = sorted({code for pair in table.pairs for code in pair.split("-")} - {"*"})
        about = {name: getattr(table, name) for name in ("task", "license", "citation", "checked")}
        about |= {
            "table": table,
            "size": ", ".join(filter(None, sizes)),
            "languages": table.languages or paired,
            "__doc__": "\n\n".join(
                filter(None, [table.summary or " ", table.description, _on_path(table)])
            ),
            "__module__": __name__,
            "__reduce__": lambda self: (_blank, (table,), vars(self)),
        }
        _classes[key] = type("Corpus", (base,), about)
    return _classes[key]


def _on_path(table: CorpusTable) -> str:
    if table.is_on_hub:
        held = "the dataset's files from the Hub, which have their split in their names"
    else:
        names = (Source(name).name for each in table.files.values() for name in each)
        held = ", ".join(names) or "its files"
    return (
        f"{table.needs_path}\n`path` is a folder, an archive or a URL that holds\n{held}.".lstrip()
    )


def _blank(table: CorpusTable) -> Corpus:
    return object.__new__(_class_of(table))


@functools.cache
def _with_options(
    options: tuple[tuple[str, tuple[str, ...]], ...], valid_fraction: float | None, is_on_hub: bool
) -> type[Corpus]:
    fields: dict[str, Any] = {name: (Literal[each], each[0]) for name, each in options}
    if valid_fraction is not None:
        fields["valid_fraction"] = float, valid_fraction
    if is_on_hub:
        fields["max_files"] = int | None, None
    typed = {name: attrs.field(type=kind, default=usual) for name, (kind, usual) in fields.items()}
    return (
        attrs.make_class("Corpus", typed, (Corpus,), frozen=True, kw_only=True) if typed else Corpus
    )
