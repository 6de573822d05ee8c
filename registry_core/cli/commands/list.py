"""`registry-core list`."""

import attrs
import click

from registry_core.cli.options import flag, kind_names, repeated
from registry_core.cli.output import echo, echo_json, echo_table
from registry_core.errors import quote
from registry_core.registry.catalogue import Listing, listings
from registry_core.registry.lookup import all_kinds, kind_named


@click.command("list")
@click.argument("kind_name", metavar="[KIND]", required=False, shell_complete=kind_names)
@repeated("--search", "WORD", "List only what has this in its name, languages or description.")
@flag("--json as_json", "Print JSON, with every name of a family.")
def command(kind_name: str | None, search: tuple[str, ...], as_json: bool) -> None:
    """List the plugins, or those of one KIND, such as problems.

    \b
    Example:
      registry-core list encoders
      registry-core list --search german
    """
    kinds, words = [kind_named(kind_name)] if kind_name else all_kinds(), " ".join(search)
    found = {kind: each for kind in kinds if (each := listings(kind, words)) or not words}
    if as_json:
        echo_json([attrs.asdict(listing) for each in found.values() for listing in each])
        return
    if not found:
        echo(f"Nothing matches {quote(words)}.")
    for place, (kind, each) in enumerate(found.items()):
        echo("\n" * bool(place) + f"{kind.label.capitalize()}s")
        echo_table([(listing.name, _about(listing)) for listing in each], indent="  ")


def _about(listing: Listing) -> str:
    if listing.error:
        return "Cannot be loaded; `registry-core plugins` says why."
    if listing.alias_of:
        return f"Another name for {listing.alias_of}."
    if len(listing.names) > 1:
        return f"{listing.summary} ({len(listing.names)} names, such as {listing.names[0]})"
    return listing.summary
