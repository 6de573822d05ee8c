"""The options that several commands share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from registry_core.cli.completion import file_names, plugin_names
from registry_core.errors import ConfigError, quote, suggest
from registry_core.experiment.files import changed, tables_of
from registry_core.io.outputs import DATASET_MARK
from registry_core.kinds.problem import Problem
from registry_core.registry.components import make
from registry_core.registry.discovery import plugins_of
from registry_core.registry.lookup import all_kinds, kind_named
from registry_core.registry.settings import as_tables, parse_settings, parse_toml
from registry_core.store.manifest import MANIFEST
from registry_core.urls import is_url

_PLUGIN_TABLES = ("problem", "encoder")

path_option = click.option(
    "--path",
    "paths",
    multiple=True,
    metavar="P",
    shell_complete=file_names,
    help="A file, folder, archive or URL of the text. Short for --set problem.path=P.",
)
force_plot_option = click.option(
    "--force", is_flag=True, help="Let --plot replace a file that is not an earlier plot."
)
set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Set an option, such as problem.valid_set=tst2012. A value is TOML, or else a string.",
)
transform_option = click.option(
    "--transform",
    "transforms",
    multiple=True,
    metavar="T",
    shell_complete=plugin_names("transform"),
    help="""Filter or rewrite rows: a name, or a table such as '{name="length", max_words=50}'."""
    " May be repeated.",
)


def path_value(paths: Sequence[str]) -> str | list[str]:
    """What `--path`, given once or more, sets the option `path` to."""
    return paths[0] if len(paths) == 1 else list(paths)


def own_options(kind: str, settings: Sequence[str]) -> dict[str, Any]:
    """The options for a command's only plugin, whose keys may start with its `kind`."""
    return as_tables({k.removeprefix(f"{kind}."): v for k, v in parse_settings(settings).items()})


def option_tables(
    settings: Sequence[str], paths: Sequence[str], tables: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """The options given for each of `tables`, such as "problem"."""
    keys = [setting.partition("=")[0].strip() for setting in settings]
    parsed = parse_settings(settings)
    for key, value in parsed.items():
        if keys.count(key) > 1:
            raise ConfigError(f'{key} is set twice. To give it several values, write ["a", "b"].')
        table, dot, _ = key.partition(".")
        if table not in tables:
            forms = " or ".join(f"{each}.{key}" for each in tables if each in _PLUGIN_TABLES)
            hint = suggest(table, tables) if dot else f"Did you mean {forms}?"
            raise ConfigError(f"There is no setting {quote(key)} here. {hint}")
        if not isinstance(tables_of({key: value})[table], dict):
            raise ConfigError(f"{key} must be a table, not {quote(value)}.")
    found = {table: dict[str, Any]() for table in tables} | tables_of(parsed)
    if paths:
        if "path" in found["problem"]:
            raise ConfigError("Give --path or --set problem.path, not both.")
        found["problem"]["path"] = path_value(paths)
    return found


def chosen_problem(name: str, options: Mapping[str, Any], transforms: Sequence[str]) -> Problem:
    """The problem with its `--transform`s, each a name or a table, and their `option_tables`."""
    problem: Problem = make("problem", name, options["problem"], "problem.")
    tables = [
        parse_toml(f"table = {text}", f"--transform {quote(text)}")["table"]
        if "{" in text
        else text
        for text in transforms
    ]
    if not all(map(str.isdigit, options["transforms"])):
        raise ConfigError("Give the number of the --transform, from 0, as in transforms.0.splits.")
    numbered = enumerate(changed(tables, options["transforms"], "transforms"))
    steps = [make("transform", table, {}, f"transforms.{n}.") for n, table in numbered]
    return problem.then(*steps) if steps else problem


def names_dataset(target: str) -> bool:
    """Whether an argument that may be a name or a folder is the folder of a dataset."""
    folder = Path(target)
    if is_url(target) or (folder / MANIFEST).exists() or (folder / DATASET_MARK).exists():
        return True
    # A folder of text may well be called `text`, or `lm1b`.
    is_name = any(plugin.serves(target) for kind in all_kinds() for plugin in plugins_of(kind))
    is_family = any(p.name.startswith(f"{target}/") for p in plugins_of(kind_named("problem")))
    return (
        folder.is_absolute()
        or target.startswith(".")
        or (folder.is_dir() and not is_name and not is_family)
    )
