"""The contract of a plugin that reads and writes tables of vectors."""

import abc
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar

from registry_core.embeddings.table import Embeddings
from registry_core.io.atomic import publish, staging_folder
from registry_core.kinds.showing import Shown


class EmbeddingFormat(Shown, abc.ABC):
    """A file format for word vectors. Write `read` and `write`; the rest is optional.

    `convert` calls `read_blocks` and `write_blocks`. Override them, and it need not hold the whole
    table in memory.
    """

    suffixes: ClassVar[tuple[str, ...]] = ()
    """Extensions that mean this format and no other, such as ".vec"."""
    # `convert` gives a setting to both formats if both have the option, with two exceptions.
    file_options: ClassVar[tuple[str, ...]] = ()
    """Options of one file, such as its encoding. `convert` gives them to the input if it can."""
    write_options: ClassVar[tuple[str, ...]] = ()
    """Options that only matter in writing. `convert` gives them to the output alone."""

    @abc.abstractmethod
    def read(self, path: Path) -> Embeddings:
        """The table in the file `path`."""

    @abc.abstractmethod
    def write(self, table: Embeddings, path: Path) -> None:
        """Write `table` to the file `path`."""

    def read_blocks(self, path: Path) -> Iterator[Embeddings]:
        """The table in `path` as runs of rows: at least one, which may be empty."""
        yield self.read(Path(path))

    def write_blocks(self, blocks: Iterable[Embeddings], path: Path) -> None:
        """Write the rows of all `blocks` as one table. An error leaves `path` as it was."""
        table, path = Embeddings.concatenate(blocks), Path(path).resolve()
        # A folder, since `write` may go by the file's name or put other files beside it.
        with staging_folder(path.parent) as staged:
            self.write(table, staged / path.name)
            publish({each: path.parent / each.name for each in sorted(staged.iterdir())})

    def files(self, path: Path) -> list[Path]:
        """Every file that a table at `path` may write. `convert` replaces them only if forced."""
        return [Path(path)]
