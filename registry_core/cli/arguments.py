"""Turn what a command was given into the tables of a config."""

from collections.abc import Sequence
from typing import Any

from registry_core.errors import ConfigError, quote, suggest
from registry_core.experiment.components import problem_in, transforms_in
from registry_core.experiment.files import with_changes
from registry_core.kinds.problem import Problem
from registry_core.registry.settings import as_tables, parse_settings, parse_toml


def own_options(kind: str, settings: Sequence[str], paths: Sequence[str] = ()) -> dict[str, Any]:
    """The options for a command's only plugin, whose keys may start with its `kind`."""
    options = {key.removeprefix(f"{kind}."): v for key, v in parse_settings(settings).items()}
    return as_tables(options | _path(paths))


def chosen_problem(
    name: str,
    paths: Sequence[str],
    transforms: Sequence[str],
    settings: Sequence[str],
    more_tables: Sequence[str] = (),
) -> tuple[Problem, dict[str, Any]]:
    """The problem with its transforms, and the tables that `settings` give."""
    changes = parse_settings(settings)
    known = ["problem", *more_tables, "transforms"]
    keys = [setting.partition("=")[0].strip() for setting in settings]
    if paths:
        keys.append("problem.path")
    for key in keys:
        if keys.count(key) > 1:
            raise ConfigError(f'{key} is set twice. To give it several values, write ["a", "b"].')
        table, dot, rest = key.partition(".")
        if table not in known:
            forms = " or ".join(f"{each}.{key}" for each in known if not each.endswith("s"))
            hint = suggest(table, known) if dot else f"Did you mean {forms}?"
            raise ConfigError(f"There is no setting {quote(key)} here. {hint}")
        if table == "transforms" and not rest.partition(".")[0].isdigit():
            raise ConfigError("Give the number of the --transform, as in transforms.0.splits.")
    listed = [
        parse_toml(f"t = {text}", f"--transform {quote(text)}")["t"] if "{" in text else text
        for text in transforms
    ]
    tables = with_changes(
        {"problem": {"name": name, **_path(paths)}, "transforms": listed}, changes
    )
    problem, steps = problem_in(tables), transforms_in(tables)
    return problem.then(*steps) if steps else problem, tables


def _path(paths: Sequence[str]) -> dict[str, Any]:
    return {"path": paths[0] if len(paths) == 1 else list(paths)} if paths else {}
