"""The `registry-core` command, which finds its subcommands in the package `commands`."""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import click

import registry_core
from registry_core.cli import commands
from registry_core.cli.output import reporting
from registry_core.experiment.startup import begin_imports
from registry_core.version import __version__


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Only the real program comes this way, and not a test that invokes a command.
        return super().__call__(*args, obj=begin_imports(), **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        with reporting():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(  # Not through `options`, which would import NumPy before anything is parsed.
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Add the plugins in this file. May be repeated.",
)
@click.version_option(__version__, prog_name="registry-core")
def main(plugins: tuple[Path, ...]) -> None:
    """Turn a dataset's name into verified token ids, batches and negative samples.

    \b
    Example:
      registry-core prepare pydoc --out pydoc-ids
      registry-core show pydoc-ids
    """
    context = click.get_current_context()
    if end_imports := context.obj:
        if context.invoked_subcommand == "list":  # All that it does is import plugins.
            context.call_on_close(end_imports)
        else:  # The subcommand is imported by now.
            end_imports()
    for path in plugins:
        registry_core.register(path)
