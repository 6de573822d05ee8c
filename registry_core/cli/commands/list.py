"""`registry-core list`."""

import attrs
import click

from registry_core.cli.options import flag, kind_names, option, repeated
from registry_core.cli.output import echo, echo_json, echo_table
from registry_core.errors import quote, suggest
from registry_core.registry.catalogue import Listing, listings
from registry_core.registry.lookup import all_kinds, kind_named


@click.command("list")
@click.argument("kind_name", metavar="[KIND]", required=False, shell_complete=kind_names)
@repeated("--search", "WORD", "List only what has this in its name, languages or description.")
@option("--task", "TASK", "List only the corpora for this task, such as chat.", default="")
@flag("--json as_json", "Print JSON, with every name of a family.")
def command(kind_name: str | None, search: tuple[str, ...], task: str, as_json: bool) -> None:
    """List the plugins, or those of one KIND, such as problems.

    \b
    Example:
      registry-core list encoders
      registry-core list --search german
      registry-core list problems --task translation
    """
    kinds = [kind_named(kind_name)] if kind_name else all_kinds()
    words = " ".join(search)
    asked = f"{words} {task}".strip()
    found = {kind: listings(kind, words, task) for kind in kinds}
    if asked:
        found = {kind: each for kind, each in found.items() if each}
    if as_json:
        brief = attrs.filters.exclude("options", "description", "citation", "license", "checked")
        echo_json([attrs.asdict(row, filter=brief) for each in found.values() for row in each])
        return
    if not found:
        tasks = {each.task for kind in kinds if task for each in listings(kind) if each.task}
        hint = f" {suggest(task, sorted(tasks))}" if task else ""
        echo(f"Nothing matches {quote(asked)}.{hint}")
    for place, (kind, each) in enumerate(found.items()):
        if place:
            echo()
        echo(f"{kind.label.capitalize()}s")
        # Corpora come last, by task, since they have more columns.
        corpora = sorted((row for row in each if row.task), key=lambda row: row.task)
        echo_table([(row.name, _about(row)) for row in each if not row.task], indent="  ")
        if 0 < len(corpora) < len(each):
            echo()
        echo_table([(r.name, r.task, _codes(r), r.size, _about(r)) for r in corpora], indent="  ")


def _codes(listing: Listing) -> str:
    codes = listing.languages
    return " ".join(codes) if len(codes) <= 4 else f"{len(codes)} languages"


def _about(listing: Listing) -> str:
    if listing.error:
        return "Cannot be loaded; `registry-core plugins` says why."
    if listing.alias_of:
        return f"Another name for {listing.alias_of}."
    if len(listing.names) > 1:
        return f"{listing.summary} ({len(listing.names)} names, such as {listing.names[0]})"
    return listing.summary
