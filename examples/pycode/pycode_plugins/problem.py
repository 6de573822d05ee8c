"""The problem `pycode`."""

import email
from collections.abc import Iterator
from pathlib import Path

import attrs

import registry_core as rc


@attrs.frozen
class PyCode(rc.Problem):
    """The lines of the Python files under `path`. Every tenth file is held out for valid."""

    path: Path = Path(email.__file__).parent

    splits = ("train", "valid")
    license = "That of the source; the default is under the Python Software Foundation License."

    def files(self, split: str) -> list[Path]:
        every = rc.find_files(self.path / "**" / "*.py")
        return [file for n, file in enumerate(every) if (n % 10 == 1) == (split == "valid")]

    def parts(self, split: str) -> list[Path]:
        return self.files(split)

    def read(self, part: Path) -> Iterator[rc.Block]:
        for lines in rc.read_lines(part):
            yield {"text": [line for line in lines if line.strip()]}

    def default_encoder(self) -> rc.Encoder:
        return rc.encoder("pytokens")


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"pycode": PyCode}
