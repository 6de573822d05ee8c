"""`registry-core export`."""

from pathlib import Path

import click

import registry_core as rc
from registry_core.cli.arguments import own_options
from registry_core.cli.options import file_names, option, set_option
from registry_core.cli.output import echo
from registry_core.errors import blaming
from registry_core.io.paths import expand_path


@click.command("export")
@click.argument("folder", metavar="DIR", shell_complete=file_names)
@option("--to name", "EXPORTER", "The exporter, such as parquet.", required=True)
@option("--out", "DIR", "The folder to write into.", required=True)
@set_option("an option of the exporter, which `info NAME` lists")
def command(folder: str, name: str, out: Path, settings: tuple[str, ...]) -> None:
    """Write a prepared dataset in another system's format.

    \b
    Example:
      registry-core export pydoc-ids --to parquet --out pydoc-parquet
      registry-core export pydoc-ids --to tfrecord --out t2t-data --set train_shards=10
    """
    exporter = rc.exporter(name, **own_options("exporter", settings))
    dataset = rc.load(folder)
    out = expand_path(out)
    with blaming(f"The exporter {name!r}", f"to write {out}"):
        exporter.export(dataset, out)
    sizes = ", ".join(f"{split} {len(rows):,}" for split, rows in dataset.items())
    examples = f" Examples: {sizes}." if exporter.writes_examples else ""
    echo(f"Exported to {out} as {name}.{examples}")
