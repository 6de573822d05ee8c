"""`registry-core check`."""

import functools
import logging

import click

from registry_core.cli.arguments import own_options
from registry_core.cli.options import kind_names, path_option, plugin_names, set_option
from registry_core.cli.output import echo
from registry_core.errors import PluginError
from registry_core.registry.components import make
from registry_core.registry.kinds import class_of
from registry_core.registry.lookup import find, kind_named
from registry_core.testing.runner import contract_of, run_checks


@click.command("check")
@click.argument("kind_name", metavar="KIND", shell_complete=kind_names)
@click.argument("name", shell_complete=plugin_names())
@path_option
@set_option("an option of the plugin")
def command(kind_name: str, name: str, paths: tuple[str, ...], settings: tuple[str, ...]) -> None:
    """Check that a plugin keeps the contract of its kind.

    \b
    Example:
      registry-core check encoder subword --set min_count=2
    """
    kind = kind_named(kind_name)
    options = own_options(kind.name, settings, paths)
    contract = contract_of(kind)
    if hasattr(contract, "options_for"):
        options = contract.options_for(class_of(find(kind, name).factory), options)
    new = functools.partial(make, kind, name, options)
    new()  # A bad name or option is one error, not a failure of every check.
    failures = 0
    logging.disable(logging.WARNING)  # Notices about the checks' own small files.
    try:
        for check, failure in run_checks(kind, new):
            if failure is None:
                echo(f"ok    {check}")
            else:
                echo(f"FAIL  {check}: {failure}")
                failures += 1
    finally:
        logging.disable(logging.NOTSET)
    if failures:
        raise PluginError(f"The {kind.label} {name!r} fails {failures} of the checks.")
