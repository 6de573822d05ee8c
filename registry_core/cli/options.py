"""The options and arguments of commands: their declarations, completions and what they name."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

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


def option(names: str, metavar: str, about: str, **more: Any) -> Callable[[F], F]:
    """`names` are the option's, and then perhaps its parameter's. `metavar` implies its type."""
    more.setdefault("type", {"N": click.IntRange(1), "FILE": PATH, "DIR": PATH}.get(metavar))
    return click.option(*names.split(), metavar=metavar, help=about, **more)


def repeated(names: str, metavar: str, about: str, **more: Any) -> Callable[[F], F]:
    return option(names, metavar, f"{about} May be repeated.", multiple=True, **more)


def flag(names: str, about: str) -> Callable[[F], F]:
    return click.option(*names.split(), is_flag=True, help=about)


def plugin_option(names: str, kind: str, about: str, **more: Any) -> Callable[[F], F]:
    return option(names, "NAME", about, shell_complete=plugin_names(kind), **more)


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


def names_config(target: str) -> bool:
    return target.lower().endswith(".toml") and not Path(target).is_dir()


def names_dataset(target: str) -> bool:
    """Whether an argument that may be a name or a folder is the folder of a dataset."""
    folder = Path(target)
    if is_url(target) or (folder / "manifest.json").exists() or (folder / DATASET_MARK).exists():
        return True
    is_path = folder.is_absolute() or target.startswith(".")
    # A folder of text may well be called `text`, or `lm1b`.
    return is_path or (folder.is_dir() and not names_plugin(target))


def names_plugin(target: str) -> bool:
    every = (plugin for kind in all_kinds() for plugin in plugins_of(kind))
    return any(each.serves(target) or each.name.startswith(f"{target}/") for each in every)


path_option = repeated(
    "--path paths",
    "P",
    "A file, folder, archive or URL of the text. Short for --set problem.path=P.",
    shell_complete=file_names,
)
transform_option = repeated(
    "--transform transforms",
    "T",
    """Filter or rewrite rows: a name, or a table such as '{name="length", max_words=50}'.""",
    shell_complete=plugin_names("transform"),
)
force_plot_option = flag("--force", "Let --plot replace a file that is not an earlier plot.")
