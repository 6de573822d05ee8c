"""`registry-core convert`."""

from pathlib import Path

import click

from registry_core.cli.options import PATH, flag, option, set_option
from registry_core.cli.output import echo
from registry_core.embeddings.conversion import convert
from registry_core.registry.settings import parse_settings


@click.command("convert")
@click.argument("source", metavar="IN", type=PATH)
@click.argument("target", metavar="OUT", type=PATH)
@option("--from read_as", "FORMAT", "The format of IN.")
@option("--to write_as", "FORMAT", "The format of OUT.")
@set_option("an option of the formats; with the prefix from. or to., of that one alone")
@flag("--force", "Replace OUT, and its word list, if they exist.")
def command(
    source: Path, target: Path, read_as: str, write_as: str, settings: list[str], force: bool
) -> None:
    """Convert a file of embeddings to another format.

    Files that end in .vec or .npy need no --from or --to. `registry-core list embedding_formats`
    shows the formats.

    \b
    Example:
      registry-core convert glove.6B.300d.txt glove.vec --from glove
      registry-core convert glove.vec glove.npy --set words=words.txt
    """
    rows, dim = convert(source, target, read_as, write_as, parse_settings(settings), force=force)
    echo(f"Wrote a table of {rows:,} x {dim:,} to {target}.")
