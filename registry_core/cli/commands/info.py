"""`registry-core info`."""

import textwrap
from pathlib import Path

import attrs
import click

import registry_core
from registry_core.cli.options import (
    flag,
    force_plot_option,
    names_config,
    names_dataset,
    option,
    plugin_names,
    set_option,
)
from registry_core.cli.output import echo, echo_json, echo_table
from registry_core.errors import ConfigError
from registry_core.registry.catalogue import Listing, default_in_words, details


@click.command("info")
@click.argument("target", metavar="NAME|DIR|CONFIG", shell_complete=plugin_names(or_paths=True))
@flag("--json as_json", "Print JSON; for a dataset, its manifest.")
@option("--plot", "FILE", "Draw a dataset's lengths and id frequencies, as .png, .svg or .pdf.")
@force_plot_option
@set_option("a key of the config, such as encoder.size=8192")
def command(
    target: str, as_json: bool, plot: Path | None, force: bool, settings: tuple[str, ...]
) -> None:
    """Describe a plugin, a dataset, or the data of a config file.

    \b
    Example:
      registry-core info lm1b/subword
      registry-core info pydoc-ids --plot pydoc.png
    """
    if settings and not names_config(target):
        raise ConfigError("--set goes with a config file, whose name ends in .toml.")
    # Modules are imported where they are needed, so that describing a plugin stays quick.
    if names_dataset(target) and not names_config(target):
        from registry_core.cli.summary import describe_dataset

        describe_dataset(target, as_json, plot, force)
    elif plot:
        raise ConfigError(f"--plot needs a prepared dataset, and {target} is not one.")
    elif names_config(target):
        from registry_core.cli.forecast import echo_forecast, forecast
        from registry_core.cli.summary import echo_summaries

        experiment = registry_core.Experiment.from_file(target, settings)
        if as_json:
            echo_json(forecast(experiment))
        else:
            echo_summaries(experiment.datasets.items())
            echo_forecast(forecast(experiment))
    elif as_json:
        found = list(map(attrs.asdict, details(target)))
        echo_json(found[0] if len(found) == 1 else found)
    else:
        for place, each in enumerate(details(target)):
            _echo_details(each, "\n" if place else "")


def _echo_details(about: Listing, before: str) -> None:
    kind, origin = about.kind.replace("_", " "), f"{about.distribution} {about.version}".strip()
    echo(f"{before}{about.name} ({kind}, from {origin})\n\n{about.description}")
    if about.options:
        rows = [(each["name"], each["type"], default_in_words(each)) for each in about.options]
        echo()
        echo_table([("option", "takes", "default"), *rows], indent="  ")
    facts = {
        "Names": ", ".join(about.names) if len(about.names) > 1 else "",
        "Task": about.task,
        "Languages": ", ".join(about.languages),
        "Size": about.size,
        "Checked on its real files": "No." if about.checked == "" else about.checked,
        "Licence": about.license,
        "Cite": about.citation,
    }
    for label, text in facts.items():
        if text:
            echo("\n" + textwrap.fill(f"{label}: {text}", 100, break_on_hyphens=False))
