"""`registry-core cache`."""

import click

from registry_core.cli.options import flag
from registry_core.cli.output import echo, echo_table
from registry_core.errors import ConfigError, NotFoundError, human_size, quote, suggest
from registry_core.io.cache import cache_folder
from registry_core.preparing.cache_entries import cache_entries


@click.group("cache", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List the downloads and datasets in the cache, or remove some.

    \b
    Example:
      registry-core cache
    """
    if context.invoked_subcommand is None:
        rows = [(entry.name, entry.kind, entry.size, entry.about) for entry in cache_entries()]
        if rows:
            shown = [(name, kind, human_size(size), about) for name, kind, size, about in rows]
            echo_table([("name", "kind", "size", "holds"), *shown])
        echo(f"{human_size(sum(row[2] for row in rows))} in {cache_folder()}")


@command.command("remove")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@flag("--all everything", "Remove every entry.")
def remove(names: tuple[str, ...], everything: bool) -> None:
    """Remove entries, by the names that `registry-core cache` lists.

    \b
    Example:
      registry-core cache remove pydoc-4f1c09a7d2b3e856
    """
    if (names and everything) or not (names or everything):
        raise ConfigError("Name the entries to remove, or give --all.")
    entries = cache_entries()
    known = [entry.name for entry in entries]
    for name in names:
        if name not in known:
            raise NotFoundError(f"The cache has no entry {quote(name)}. {suggest(name, known)}")
    for entry in entries:
        if everything or entry.name in names:
            size, about = entry.size, entry.about
            entry.remove()
            echo(f"Removed {entry.name} ({about}), {human_size(size)}")
