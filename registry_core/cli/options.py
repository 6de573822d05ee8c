"""The options and arguments of commands: their declarations, completions and what they name."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

import click
from click.shell_completion import CompletionItem

from registry_core.errors import Error
from registry_core.io.outputs import DATASET_MARK
from registry_core.registry.discovery import plugins_of
from registry_core.registry.lookup import all_kinds, known_names
from registry_core.urls import is_url

F = TypeVar("F", bound=Callable[..., Any])
Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]

PATH = click.Path(path_type=Path)
_TYPES = {"N": click.IntRange(1), "FILE": PATH, "DIR": PATH}
_KINDS = {kind.upper(): kind for kind in ("encoder", "transform", "exporter")}
_KINDS["FORMAT"] = "embedding_format"


def option(names: str, metavar: str, about: str, **more: Any) -> Callable[[F], F]:
    """`names` are the option's, and perhaps its parameter's. `metavar` implies the rest."""
    more.setdefault("type", _TYPES.get(metavar))
    if "URL" in metavar:
        more["shell_complete"] = file_names
    elif metavar in _KINDS:
        more["shell_complete"] = plugin_names(_KINDS[metavar])
    return click.option(*names.split(), metavar=metavar, help=about, **more)


def repeated(names: str, metavar: str, about: str, **more: Any) -> Callable[[F], F]:
    return option(names, metavar, f"{about} May be repeated.", multiple=True, **more)


def flag(names: str, about: str) -> Callable[[F], F]:
    return click.option(*names.split(), is_flag=True, help=about)


def set_option(what: str) -> Callable[[F], F]:
    return repeated(
        "--set settings", "KEY=VALUE", f"Set {what}. A value is TOML, or else a string."
    )


def plugin_names(*kinds: str, or_paths: bool = False) -> Completer:
    """Completes the plugins of `kinds`; by default of the command's KIND, or else of all."""

    def complete(
        context: click.Context, parameter: click.Parameter, typed: str
    ) -> list[CompletionItem]:
        names: set[str] = set()
        given = context.params.get("kind_name")
        for kind in kinds or ([given] if given else all_kinds()):
            with contextlib.suppress(Error):
                names.update(name.removesuffix("*") for name in known_names(kind))
        found = [CompletionItem(name) for name in sorted(names) if name.startswith(typed)]
        # Not both, since the shell drops the names when it is asked for files.
        return file_names(context, parameter, typed) if or_paths and not found else found

    return complete


def file_names(_context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """Leaves the completion to the shell, for a path that may also be a URL."""
    return [CompletionItem(typed, type="file")]


def kind_names(_context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return [kind.name for kind in all_kinds() if kind.name.startswith(typed)]


def what_is(target: str) -> Literal["config", "dataset", "file", "name"]:
    """What an argument stands for that may be a path, a URL or the name of a plugin."""
    path = Path(target)
    if target.lower().endswith(".toml") and not path.is_dir():
        return "config"
    is_marked = (path / "manifest.json").exists() or (path / DATASET_MARK).exists()
    if is_marked or is_url(target) or path.is_absolute() or target.startswith("."):
        return "dataset"
    # A folder of text may well be called `text`, or `lm1b`.
    every = (plugin for kind in all_kinds() for plugin in plugins_of(kind))
    if not path.exists() or any(p.serves(target) or p.name.startswith(f"{target}/") for p in every):
        return "name"
    return "dataset" if path.is_dir() else "file"


def problem_options(command: F) -> F:
    """--path, --set and --transform, which `chosen_problem` reads."""
    about = """Filter or rewrite rows: a name, or a table like '{name="length", max_words=50}'."""
    command = repeated("--transform transforms", "TRANSFORM", about)(command)
    return path_option(set_option("an option, such as problem.valid_set=tst2012")(command))


path_option = repeated(
    "--path paths", "PATH|URL", "A file, folder or archive of the text. Sets problem.path."
)
