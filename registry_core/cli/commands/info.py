"""`registry-core info`."""

import textwrap
from pathlib import Path

import attrs
import click

import registry_core as rc
from registry_core.cli.options import flag, option, plugin_names, set_option, what_is
from registry_core.cli.output import echo, echo_json, echo_table
from registry_core.cli.summary import echo_summaries, echo_summary
from registry_core.registry.catalogue import Listing, default_in_words, details


@click.command("info")
@click.argument("target", metavar="NAME|DIR|CONFIG", shell_complete=plugin_names(or_paths=True))
@flag("--json as_json", "Print JSON; for a dataset, its manifest.")
@option("--plot", "FILE", "Draw a dataset's lengths and id frequencies, as .png, .svg or .pdf.")
@flag("--force", "Let --plot replace a file that is not an earlier plot.")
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
    meaning = what_is(target)
    if settings and meaning != "config":
        raise rc.ConfigError("--set goes with a config file, whose name ends in .toml.")
    if meaning == "dataset":
        _echo_dataset(rc.load(target), as_json, plot, force)
    elif plot:
        raise rc.ConfigError(f"--plot needs a prepared dataset, and {target} is not one.")
    elif meaning == "config":
        _echo_config(rc.Experiment.from_file(target, settings), as_json)
    elif as_json:
        found = list(map(attrs.asdict, details(target)))
        echo_json(found[0] if len(found) == 1 else found)
    else:
        for place, each in enumerate(details(target)):
            if place:
                echo()
            _echo_details(each)


def _echo_config(experiment: "rc.Experiment", as_json: bool) -> None:
    from registry_core.cli.forecast import echo_forecast, forecast  # A plugin needs no batching.

    if as_json:
        echo_json(forecast(experiment))
    else:
        echo_summaries(experiment.datasets.items())
        echo_forecast(forecast(experiment))


def _echo_dataset(dataset: "rc.Dataset", as_json: bool, plot: Path | None, force: bool) -> None:
    if plot:
        from registry_core.cli.plot import draw_dataset, save_figure

        save_figure(draw_dataset(dataset), plot, force)
    if as_json:
        echo_json(attrs.asdict(dataset.manifest))
        return
    echo_summary(dataset)
    rows = [(n, f, *dataset[n].length_percentiles(f)) for n in dataset for f in dataset.fields]
    echo("\nTokens in an example:")
    echo_table([("split", "field", "median", "99th percentile", "longest"), *rows])
    for caveat in dataset.caveats():
        echo(caveat)


def _echo_details(about: Listing) -> None:
    kind = about.kind.replace("_", " ")
    origin = f"{about.distribution} {about.version}".strip()
    echo(f"{about.name} ({kind}, from {origin})\n\n{about.description}")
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
