"""`registry-core plugins`."""

import click

from registry_core.cli.output import echo, echo_table
from registry_core.errors import PluginError
from registry_core.registry.discovery import plugins_of
from registry_core.registry.events import check_observer
from registry_core.registry.kinds import EVENT, KIND
from registry_core.registry.lookup import all_kinds, entries_of, find
from registry_core.registry.plugins import Plugin


@click.command("plugins")
def command() -> None:
    """Show where each plugin comes from, and why any cannot be used.

    \b
    Example:
      registry-core plugins
    """
    rows = [("kind", "plugin", "distribution", "version", "status")]
    errors = []
    for kind in (*all_kinds(), KIND, EVENT):
        for plugin in plugins_of(kind):
            status, error = _status(plugin)
            if error:
                errors.append(str(error))
            rows.append((kind.label, plugin.name, plugin.distribution, plugin.version, status))
    echo_table(rows)
    for message in dict.fromkeys(errors):
        echo(f"\n{message}")


def _status(plugin: Plugin) -> tuple[str, PluginError | None]:
    try:
        if plugin.kind is EVENT:
            check_observer(plugin)
            return "ok", None
        entries = entries_of(plugin)
    except PluginError as error:
        return "broken", error
    try:
        for entry in entries:
            find(plugin.kind, entry.name)
    except PluginError as error:
        return "name clash", error
    return "ok", None
