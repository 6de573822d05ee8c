"""Write a run's resolved.toml, read it back, and name the run after it.

TOML cannot hold None, a file name that is not UTF-8, or the folder in which a string of `[params]`
starts. The file records all three, so that it reads back as the tables that were written.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from registry_core.errors import ConfigError, DataError
from registry_core.experiment.params import without_credentials
from registry_core.io.atomic import atomic_write
from registry_core.io.checksums import digest_of
from registry_core.io.outputs import RESOLVED, RUN_RECORDS
from registry_core.registry.config_text import ConfigText, with_plain_strings
from registry_core.registry.settings import parse_toml

Tables = dict[str, Any]

# Where things lie, and how fast they are made, does not make a run another run.
_INCIDENTAL = {
    "run": ("out", "runs", "data", "workers"),
    "resolved": ("fingerprint", "nulls", "starts"),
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


def parse_config(text: str, path: Path) -> Tables:
    """The tables of any config file, with each string marked with the folder that it starts in."""
    text = text.translate(_UNESCAPES) if "\n[resolved]" in text else text
    tables: Tables = ConfigText.throughout(path.parent, parse_toml(text, path))
    with contextlib.suppress(KeyError, AttributeError, TypeError):  # `Recorded` checks the table.
        recorded = tables["resolved"]
        for key, holder, place in _leaves(tables):
            if key in recorded.get("nulls", ()) and holder[place] == _NULL:
                holder[place] = None
            elif key in recorded.get("starts", ()) and isinstance(holder[place], str):
                holder[place] = ConfigText.at(Path(recorded["starts"][key]), holder[place])
        if "code" not in recorded:  # In release 0.1.0 they started in the current folder.
            tables["params"] = with_plain_strings(tables["params"])
    return tables


def identity(tables: Tables) -> str:
    return digest_of(deciding(tables))[:12]


def deciding(tables: Tables) -> dict[str, str]:
    """The settings that tell one run from another."""
    return {
        f"{name}.{key}": _canonical(value)
        for name, table in without_incidental(tables).items()
        for key, value in table.items()
    }


def without_incidental(tables: Tables) -> Tables:
    return {
        name: {
            key: value
            for key, value in (table.items() if isinstance(table, dict) else enumerate(table))
            if key not in _INCIDENTAL.get(name, ())
        }
        for name, table in tables.items()
    }


def claim(out: Path, tables: Tables) -> None:
    """Write the resolved config into `out`, unless another run's is there."""
    path, tables = out / RESOLVED, _recordable(tables)
    if path.exists():
        theirs: dict[str, str] = {}
        with contextlib.suppress(ValueError, TypeError):
            theirs = deciding(_recordable(read_resolved(out)))
        ours = deciding(tables)
        if changed := sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key)):
            raise ConfigError(
                f"run.out: {out} holds a run that differs in {', '.join(changed[:5])}. Choose "
                "another folder, or leave run.out unset so that each config gets its own."
            )
        return
    if taken := [name for name in RUN_RECORDS if (out / name).exists()]:
        raise ConfigError(
            f"run.out: {out} holds a {taken[0]} that no run wrote, and this one would replace it. "
            "Move it, or choose another folder."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as temporary:
            temporary.write_bytes(_dumps(tables).translate(_ESCAPES).encode())
    except OSError as error:
        raise DataError(f"Cannot write to {out}: {error.strerror}. Set run.out.") from error


def read_resolved(out: Path) -> Tables:
    return parse_config((out / RESOLVED).read_text(encoding="utf-8"), out / RESOLVED)


def _recordable(tables: Tables) -> Tables:
    return {k: without_credentials(t) if k == "params" else t for k, t in tables.items()}


def _dumps(tables: Tables) -> str:
    import tomli_w

    starts = {
        key: str(holder[place].folder)
        for key, holder, place in _leaves(tables.get("params", {}), "params.")
        if isinstance(holder[place], ConfigText)
    }
    written, nulls = with_plain_strings(tables), []
    for key, holder, place in _leaves(written):
        if holder[place] is None:
            holder[place] = _NULL
            nulls.append(key)
    notes = {"nulls": nulls, "starts": starts}
    written["resolved"] |= {name: note for name, note in notes.items() if note}
    return tomli_w.dumps(written)


def _leaves(holder: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The dotted key of each single value, with its table or list and its place there."""
    for place in list(holder) if isinstance(holder, dict) else range(len(holder)):
        if isinstance(holder[place], dict | list):
            yield from _leaves(holder[place], f"{prefix}{place}.")
        else:
            yield f"{prefix}{place}", holder, place


def _canonical(value: Any) -> str:
    if isinstance(value, dict):
        return repr(sorted((key, _canonical(item)) for key, item in value.items()))
    return repr(list(map(_canonical, value)) if isinstance(value, list) else value)
