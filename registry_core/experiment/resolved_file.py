"""Write a run's resolved.toml, read it back, and name the run after it.

TOML cannot hold None, a file name that is not UTF-8, or the folder in which a string of `[params]`
starts. The file records all three, so that it reads back as the tables that were written.
"""

import contextlib
from pathlib import Path
from typing import Any

from registry_core.io.atomic import atomic_write
from registry_core.io.checksums import digest_of
from registry_core.io.outputs import RESOLVED
from registry_core.registry.settings import (
    ConfigText,
    map_leaves,
    parse_toml,
    read_toml_text,
    with_plain_strings,
)

Tables = dict[str, Any]

CORE = "registry-core"
# Where things lie, and how fast they are made, does not make a run another run.
_INCIDENTAL = {
    *("run.out", "run.runs", "run.data", "run.workers"),
    *("resolved.fingerprint", "resolved.nulls", "resolved.starts"),
}
_NULL = "null"
# Python spells the stray bytes of a name as surrogates. Private-use characters stand in for them.
_ESCAPES = {code: code + 0x100000 for code in range(0xD800, 0xE000)}
_UNESCAPES = {stand_in: code for code, stand_in in _ESCAPES.items()}


def read_tables(path: Path) -> Tables:
    """Those of any config file, with each string marked with the folder that it starts in."""

    def restored(key: str, value: Any) -> Any:
        if key in recorded.get("nulls", ()) and value == _NULL:
            return None
        if key in recorded.get("starts", ()) and isinstance(value, str):
            return ConfigText.at(Path(recorded["starts"][key]), value)
        return value

    text = read_toml_text(path)
    text = text.translate(_UNESCAPES) if "\n[resolved]" in text else text
    tables: Tables = ConfigText.throughout(path.parent, parse_toml(text, path))
    with contextlib.suppress(KeyError, AttributeError, TypeError):  # `Recorded` checks the table.
        recorded = tables["resolved"]
        tables = map_leaves(tables, restored)
        if "code" not in recorded:  # In release 0.1.0 they started in the current folder.
            tables["params"] = with_plain_strings(tables["params"])
    return tables


def write_resolved(out: Path, tables: Tables) -> None:
    import tomli_w

    notes: Tables = {}

    def written(key: str, value: Any) -> Any:
        if value is None:
            notes.setdefault("nulls", []).append(key)
            return _NULL
        if isinstance(value, ConfigText) and key.startswith("params."):
            notes.setdefault("starts", {})[key] = str(value.folder)
        return value

    tables = map_leaves(tables, written)
    tables["resolved"] |= notes
    with atomic_write(out / RESOLVED) as temporary:
        temporary.write_bytes(tomli_w.dumps(tables).translate(_ESCAPES).encode())


def identity(tables: Tables) -> str:
    return digest_of(deciding(tables))[:12]


def deciding(tables: Tables) -> dict[str, str]:
    """`settings_in(tables)`, spelt so that 1, 1.0 and true differ."""
    return {key: _canonical(value) for key, value in settings_in(tables).items()}


def settings_in(tables: Tables) -> Tables:
    """What tells one run from another, by TABLE.KEY."""
    settings: Tables = {}
    for name, table in tables.items():
        table = dict(enumerate(table)) if isinstance(table, list) else table
        is_table = isinstance(table, dict)
        settings |= {f"{name}.{k}": v for k, v in table.items()} if is_table else {name: table}
    # Our own version names only the runs of 0.1.0, which recorded no code.
    if "resolved.code" in settings and isinstance(settings.get("resolved.versions"), dict):
        settings["resolved.versions"] = without_none(settings["resolved.versions"] | {CORE: None})
    return {key: value for key, value in settings.items() if key not in _INCIDENTAL}


def without_none(table: Tables) -> Tables:
    return {key: value for key, value in table.items() if value is not None}


def _canonical(value: Any) -> str:
    if isinstance(value, dict):
        return repr(sorted((key, _canonical(item)) for key, item in value.items()))
    return repr(list(map(_canonical, value)) if isinstance(value, list) else value)
