"""`registry-core new`."""

import shlex
from pathlib import Path

import click

from registry_core.cli.options import kind_names, option
from registry_core.cli.output import echo
from registry_core.registry.lookup import kind_named
from registry_core.testing.scaffold import write_corpus, write_package


@click.command("new")
@click.argument("kind_name", metavar="KIND", shell_complete=kind_names)
@click.argument("name")
@option("--out", "DIR", "Default: ./NAME-KIND.")
def command(kind_name: str, name: str, out: Path | None) -> None:
    """Write an installable package with a working plugin and its test.

    KIND is one of those that `registry-core list` shows, such as problem or encoder. The
    KIND corpus writes a TOML file instead, which names your data with no Python.

    \b
    Example:
      registry-core new problem proverbs
      registry-core new corpus sayings
    """
    if kind_name in ("corpus", "corpora"):
        path = write_corpus(name, out)
        steps = [f"registry-core --plugin {shlex.quote(str(path))} prepare {name}"]
    else:
        path = write_package(kind_named(kind_name), name, out)
        steps = [f"cd {shlex.quote(str(path))}", 'pip install --editable ".[test]"', "pytest"]
    echo("\n  ".join([f"Wrote {path}. Next:", *steps]))
