"""Put the files of an export into a folder, without harm to what is there."""

import collections
import contextlib
import filecmp
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from registry_core.errors import ConfigError, DataError, os_errors, quote
from registry_core.io.atomic import PLACEHOLDER, publish, staging_folder
from registry_core.io.outputs import record_written

log = logging.getLogger(__name__)

# No separator, drive or control character.
_PLAIN_NAME = re.compile(r"(?!\.\.?$|.:)[^/\\\0-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff]+")
_MAX_NAME_BYTES = 240


def check_export(out: Path, names: Sequence[str], related: str | None) -> None:
    """Refuse what can be refused before any work is done."""
    for name, times in collections.Counter(names).items():
        if not _PLAIN_NAME.fullmatch(name) or len(name.encode()) > _MAX_NAME_BYTES:
            raise ConfigError(
                f"{quote(name)} cannot name an exported file. Give a plain name of up to "
                f"{_MAX_NAME_BYTES} bytes, with no slash or control character."
            )
        if times > 1:
            raise ConfigError(f"Two files of this export would both be named {quote(name)}.")
    if not out.exists():
        return
    if not out.is_dir():
        raise DataError(f"{out} is a file. An export needs a folder.")
    if folders := [name for name in names if (out / name).is_dir()]:
        raise DataError(f"{out} holds a folder where a file must go: {_some(folders)}.")
    others = sorted({path.name for path in out.iterdir()}.difference(names))
    if stale := [name for name in others if related and re.fullmatch(related, name)]:
        raise ConfigError(
            f"{out} holds files of another export, which would be read as part of this "
            f"one: {_some(stale)}. Remove them, or choose another folder."
        )


@contextlib.contextmanager
def receiving(out: Path, names: Sequence[str], exporter: str, overwrite: bool) -> Iterator[Path]:
    """A folder in which to write the files, which then go to `out`."""
    with os_errors(f"export to {out}"):
        out.mkdir(parents=True, exist_ok=True)
        with staging_folder(out, exporter) as staged:
            yield staged
            changed = _changed(staged, out, names, overwrite)
            # What a person sees in a listing, where a placeholder looks like any other file.
            marker = out / f"UNFINISHED-{exporter}-export"
            was_unfinished = marker.exists()
            marker.touch()
            try:
                publish({staged / name: out / name for name in changed})
                was_unfinished = False
                record_written(out, names)
            finally:
                if not was_unfinished:
                    marker.unlink()
    same = len(names) - len(changed)
    kept = f", and kept {same:,} that were the same" if same else ""
    log.info("Wrote %s file%s%s", f"{len(changed):,}", "" if len(changed) == 1 else "s", kept)


def _changed(staged: Path, out: Path, names: Sequence[str], overwrite: bool) -> list[str]:
    present = {name for name in names if (out / name).exists()}
    same = {name for name in present if filecmp.cmp(staged / name, out / name, shallow=False)}
    replaced = sorted(name for name in present - same if not _is_placeholder(out / name))
    if replaced and not overwrite:
        raise ConfigError(
            f"{out} already holds {_some(replaced)}, with other contents. Use "
            "--set overwrite=true (overwrite=True) to replace them, or choose another folder."
        )
    return [name for name in names if name not in same]


def _is_placeholder(path: Path) -> bool:
    return path.stat().st_size == len(PLACEHOLDER) and path.read_bytes() == PLACEHOLDER


def _some(names: Sequence[str]) -> str:
    return quote(names[0]) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
