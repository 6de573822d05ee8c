"""Read and write the files in which the encoders keep their vocabularies."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import registry_core as rc


def write_files(folder: Path, files: Mapping[str, object]) -> None:
    """Write bytes and text as they are, and anything else but None as JSON."""
    for name, contents in files.items():
        if contents is not None:
            data = contents if isinstance(contents, bytes | str) else json.dumps(contents)
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data.encode() if isinstance(data, str) else data)


def read_if_there(folder: Path, name: str) -> Any:
    """The JSON that `write_files` wrote under `name`, or None."""
    path = Path(folder, name)
    return json.loads(path.read_bytes()) if path.exists() else None


def read_entries(path: Path, parse: Callable[[str], str]) -> tuple[str, ...]:
    lines = (line.replace("\r", "") for block in rc.read_lines(path) for line in block)
    entries = tuple(map(parse, lines))
    if not any(entries):
        raise rc.DataError(f"The vocabulary {path} is empty.")
    return entries


def as_lines(entries: Sequence[str], form: str, parse: Callable[[str], str]) -> str:
    """A line `form.format(entry)` for each entry, unless one would not read back the same."""
    text = "\n".join([*map(form.format, entries), ""])
    # UTF-8 has no surrogates, and reading drops a byte-order mark and CRs.
    as_read = text.encode(errors="replace").decode("utf-8-sig").replace("\r", "")
    for number, (entry, line) in enumerate(zip(entries, as_read.split("\n"), strict=False)):
        if parse(line) != entry:
            raise rc.DataError(f"A vocabulary file cannot hold entry {number}, {rc.quote(entry)}.")
    return text


def one_of(encoder: str, **options: object) -> None:
    """Refuse more than one of the ways to get a vocabulary."""
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise rc.ConfigError(
            f"The encoder {encoder!r} takes only one of {', '.join(options)}, "
            f"and was given {' and '.join(given)}."
        )


def not_learned(encoder: str, option: str | None = "vocab") -> rc.ConfigError:
    give = f"Give it the option `{option}`, call" if option else "Call"
    return rc.ConfigError(
        f"The encoder {encoder!r} has no vocabulary yet. {give} fit, "
        "or take the `encoder` of a prepared dataset."
    )
