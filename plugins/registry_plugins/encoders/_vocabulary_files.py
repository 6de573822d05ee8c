"""Vocabulary files with one entry a line, as the encoders `subword` and `word` keep them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import registry_core as rc


def read_entries(path: Path, parse: Callable[[str], str]) -> tuple[str, ...]:
    lines = (line.replace("\r", "") for block in rc.read_lines(path) for line in block)
    entries = tuple(map(parse, lines))
    if not any(entries):
        raise rc.DataError(f"The vocabulary {path} is empty.")
    return entries


def write_entries(
    path: Path, entries: Sequence[str], form: str, parse: Callable[[str], str]
) -> None:
    """Write each entry as `form.format(entry)`, unless one would not read back the same."""
    lines = list(map(form.format, entries))
    if not _read_back(lines, entries, parse, at_top=True):
        alone = (_read_back([lines[n]], [e], parse, at_top=not n) for n, e in enumerate(entries))
        number = list(alone).index(False)
        raise rc.DataError(
            f"A vocabulary file cannot hold entry {number}, {rc.quote(entries[number])}."
        )
    with rc.atomic_write(path) as temporary:
        temporary.write_bytes("\n".join([*lines, ""]).encode())


def _read_back(
    lines: list[str], entries: Sequence[str], parse: Callable[[str], str], at_top: bool
) -> bool:
    text = "".join(lines)
    is_cut = "\n" in text or "\r" in text or (at_top and "".join(lines[:1]).startswith("\ufeff"))
    is_unicode = text.encode(errors="replace").decode() == text
    return is_unicode and not is_cut and list(map(parse, lines)) == list(entries)


def one_of(encoder: str, **options: object) -> None:
    """Refuse more than one of the ways to get a vocabulary."""
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise rc.ConfigError(
            f"The encoder {encoder!r} takes only one of {', '.join(options)}, "
            f"and was given {' and '.join(given)}."
        )


def not_learned(encoder: str) -> rc.ConfigError:
    return rc.ConfigError(
        f"The encoder {encoder!r} has no vocabulary yet. Give it the option `vocab`, call fit, "
        "or take the `encoder` of a prepared dataset."
    )
