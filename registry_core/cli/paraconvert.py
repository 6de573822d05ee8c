"""The `paraconvert` command, which takes the arguments of Paddle's script of that name."""

from pathlib import Path

import click

from registry_core.cli.options import PATH, flag, option
from registry_core.cli.output import reporting
from registry_core.embeddings.conversion import convert

_DECIMALS = "With --b2t, round to N decimals; Paddle's script writes 7. Default: lose nothing."


@click.command("paraconvert", context_settings={"help_option_names": ["-h", "--help"]})
@flag("--b2t", "Binary to text.")
@flag("--t2b", "Text to binary.")
@option("-i source", "IN", "The file to read.", type=PATH, required=True)
@option("-o target", "OUT", "The file to write.", type=PATH, required=True)
@option("-d dim", "N", "Numbers in a row. --b2t needs it; --t2b checks it.")
@option("--decimals", "N", _DECIMALS, type=click.IntRange(0))
def main(
    b2t: bool, t2b: bool, source: Path, target: Path, dim: int | None, decimals: int | None
) -> None:
    """Convert a Paddle parameter file between binary and text. OUT is replaced if it exists.

    \b
    Example:
      paraconvert --b2t -i model.w0 -o model.txt -d 32
      paraconvert --t2b -i model.txt -o model.w0
    """
    if b2t == t2b:
        raise click.UsageError("Give exactly one of --b2t and --t2b.")
    if b2t and dim is None:
        raise click.UsageError("--b2t needs -d N: a binary file does not say how long a row is.")
    if t2b and decimals is not None:
        raise click.UsageError("--decimals goes with --b2t only.")
    with reporting():
        formats = ("paddle", "paddle_text") if b2t else ("paddle_text", "paddle")
        settings = {"dim": dim, "decimals": decimals} if b2t else {"dim": dim}
        convert(source, target, *formats, settings, force=True)


if __name__ == "__main__":
    main()
