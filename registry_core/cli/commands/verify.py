"""`registry-core verify`."""

from pathlib import Path

import click

import registry_core
from registry_core.cli.options import file_names
from registry_core.cli.output import echo
from registry_core.errors import human_size
from registry_core.store.checks import require_sound
from registry_core.store.manifest_file import read_manifest
from registry_core.urls import is_url


@click.command("verify")
@click.argument("folder", metavar="DIR", shell_complete=file_names)
def command(folder: str) -> None:
    """Check every file of a prepared dataset against its SHA-256.

    \b
    Example:
      registry-core verify pydoc-ids
    """
    if is_url(folder):
        dataset = registry_core.load(folder)
        dataset.verify()
        files = list(dataset.manifest.files())
    else:  # Not through `load`, which would stop at cut files and leave changed ones unnamed.
        files = list(read_manifest(Path(folder)).files())
        require_sound(Path(folder), files, read=True)
    echo(f"OK: {len(files):,} files, {human_size(sum(file.size for file in files))}, all intact.")
