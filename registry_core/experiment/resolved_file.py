"""Write a run's resolved.toml, read it back, and name the run after it.

TOML cannot hold None, a file name that is not UTF-8, or the folder in which a string of `[params]`
starts. The file records all three, so that it reads back as the tables that were written.
"""

import contextlib
from pathlib import Path
from typing import Any

import attrs

from registry_core.io.atomic import atomic_write
from registry_core.io.checksums import digest_of
from registry_core.io.outputs import RESOLVED
from registry_core.registry.settings import (
    ConfigText,
    dotted,
    map_leaves,
    parse_toml,
    with_plain_strings,
)

Tables = dict[str, Any]

SETTINGS = ("batches", "run", "params", "sweep", "resolved")
DATA_TABLES = ("problem", "dataset", "mix", "transforms", "encoder", "encoders")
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


@attrs.frozen
class Recorded:
    """The table `[resolved]`, which a run writes."""

    fingerprint: str = ""
    ids: dict[str, str] = attrs.field(factory=dict)
    code: str | None = None
    files: str = ""
    versions: dict[str, str] = attrs.field(factory=dict)
    nulls: tuple[str, ...] = ()  # The keys whose "null" stands for None.
    starts: dict[str, str] = attrs.field(factory=dict)  # The folder of each string of [params].

    def released_datasets(self) -> list[str] | None:
        """The fingerprints, if they are of a version that found fewer copies of held-out rows."""
        return self.fingerprint.split() if self.versions.get(CORE) in ("0.1.0", "0.2.0") else None


def parse_config(text: str, path: Path) -> Tables:
    """The tables of any config file, with each string marked with the folder that it starts in."""

    def restored(key: str, value: Any) -> Any:
        if key in recorded.get("nulls", ()) and value == _NULL:
            return None
        if key in recorded.get("starts", ()) and isinstance(value, str):
            return ConfigText.at(Path(recorded["starts"][key]), value)
        return value

    text = text.translate(_UNESCAPES) if "\n[resolved]" in text else text
    tables: Tables = ConfigText.throughout(path.parent, parse_toml(text, path))
    with contextlib.suppress(KeyError, AttributeError, TypeError):  # `Recorded` checks the table.
        recorded = tables["resolved"]
        tables = map_leaves(tables, restored)
        if "code" not in recorded:  # In release 0.1.0 they started in the current folder.
            tables["params"] = with_plain_strings(tables["params"])
    return tables


def read_resolved(out: Path) -> Tables:
    return parse_config((out / RESOLVED).read_text(encoding="utf-8"), out / RESOLVED)


def write_resolved(out: Path, tables: Tables) -> None:
    import tomli_w

    params = dotted(tables.get("params", {}), "params")
    notes = {
        "nulls": [key for key, value in dotted(tables).items() if value is None],
        "starts": {key: str(v.folder) for key, v in params.items() if isinstance(v, ConfigText)},
    }
    written = map_leaves(with_plain_strings(tables), lambda _, v: _NULL if v is None else v)
    written["resolved"] |= {name: note for name, note in notes.items() if note}
    with atomic_write(out / RESOLVED) as temporary:
        temporary.write_bytes(tomli_w.dumps(written).translate(_ESCAPES).encode())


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
