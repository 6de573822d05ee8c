"""`registry-core info`."""

import textwrap
from pathlib import Path

import attrs
import click

from registry_core.cli.arguments import names_config, names_dataset
from registry_core.cli.options import flag, force_plot_option, option, plugin_names, set_option
from registry_core.cli.output import echo, echo_json, echo_table
from registry_core.cli.plot import draw, save_figure
from registry_core.cli.summary import echo_lengths, echo_summaries, echo_summary
from registry_core.errors import ConfigError
from registry_core.registry.catalogue import Details, default_in_words, details
from registry_core.store.dataset import load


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
    if names_config(target) and not plot:
        _echo_config(target, settings, as_json)
    elif settings:
        raise ConfigError("--set goes with a config file, whose name ends in .toml.")
    elif names_dataset(target):
        dataset = load(target)
        if plot:
            save_figure(lambda: draw(dataset), plot, force)
        if as_json:
            echo_json(attrs.asdict(dataset.manifest))
        else:
            echo_summary(dataset)
            echo_lengths(dataset)
            for caveat in dataset.caveats():
                echo(caveat)
    elif plot:
        raise ConfigError(
            f"--plot needs the folder of a prepared dataset, and {target} is not one."
        )
    elif as_json:
        found = [_flat(each) for each in details(target)]
        echo_json(found[0] if len(found) == 1 else found)
    else:
        for place, each in enumerate(details(target)):
            if place:
                echo()
            _echo_details(each)


def _echo_config(file: str, settings: tuple[str, ...], as_json: bool) -> None:
    # Here, so that describing a plugin stays quick.
    from registry_core.cli.forecast import echo_forecast, forecast
    from registry_core.experiment.experiment import Experiment

    experiment = Experiment.from_file(file, settings)
    if as_json:
        echo_json(forecast(experiment))
        return
    echo_summaries(experiment.datasets.items())
    echo_forecast(experiment)


def _flat(about: Details) -> dict[str, object]:
    fields = attrs.asdict(about)
    return {**fields.pop("listing"), **fields}


def _echo_details(about: Details) -> None:
    listing = about.listing
    origin = f"{listing.distribution} {listing.version}".strip()
    echo(f"{listing.name} ({listing.kind.replace('_', ' ')}, from {origin})\n\n{about.description}")
    if about.options:
        rows = [(each["name"], each["type"], default_in_words(each)) for each in about.options]
        echo()
        echo_table([("option", "takes", "default"), *rows], indent="  ")
    names = ", ".join(listing.names) if len(listing.names) > 1 else ""
    facts = {
        "Names": names,
        "Task": listing.task,
        "Languages": ", ".join(listing.languages),
        "Size": listing.size,
        "Checked on its real files": "No." if about.checked == "" else about.checked,
        "Licence": about.license,
        "Cite": about.citation,
    }
    for label, text in facts.items():
        if text:
            echo("\n" + textwrap.fill(f"{label}: {text}", 100, break_on_hyphens=False))
