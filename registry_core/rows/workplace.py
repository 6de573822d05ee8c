"""Where surveys run: on which workers, and in which folder their results are kept.

Results are arrays, kept in files. So they need not fit in memory together, and a killed `prepare`
goes on from those that it had finished.
"""

import contextlib
import functools
import io
import pickle
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import numpy.typing as npt

from registry_core.errors import blaming, os_errors

T = TypeVar("T")
Array = npt.NDArray[Any]
MapOnWorkers = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class SurveyResults(NamedTuple):
    """The arrays that one call of a survey's function yielded. It is small, and can be pickled."""

    stem: Path
    """The start of the names of its files."""
    size: int
    """How many arrays there are."""

    def load(self, number: int = 0) -> Array:
        """One of the arrays, mapped from its file. Use it before the survey ends."""
        array: Array = np.load(f"{self.stem}-{range(self.size)[number]}.npy", mmap_mode="r")
        return array

    def arrays(self) -> Iterator[Array]:
        """All the arrays, in order."""
        return map(self.load, range(self.size))


class RecordFile(NamedTuple):
    """Keeps what one pass over a part has worked out, for the other passes of that run."""

    path: Path

    def is_usable(self) -> bool:
        """Outside `prepare`, the folder is gone before the parts are read, and nothing is kept."""
        return self.path.parent.exists()

    def save(self, records: Iterable[Any]) -> None:
        import cloudpickle

        with writing_in(self.path.parent):
            # Only its owner can read it, since origins may refer to a source with credentials.
            with tempfile.NamedTemporaryFile(dir=self.path.parent, delete=False) as file:
                for record in records:
                    cloudpickle.dump(record, file)
            Path(file.name).replace(self.path)

    def load(self) -> Iterator[Any]:
        if self.path.exists():
            with self.path.open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)


class Workplace:
    """It serves one run of one problem, or of the sources of one mixture."""

    def __init__(self, folder: Path, on_workers: MapOnWorkers = map) -> None:
        self.folder, self.on_workers = folder, on_workers
        self._known: dict[object, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Workplace, (self.folder,)  # A worker has no workers of its own.

    def to_option(self) -> None:
        """Where the work is done is no setting of a problem."""

    def once(self, key: object, work: Callable[[], T]) -> T:
        """What `work` gave the first time for this key."""
        if key not in self._known:
            self._known[key] = work()
        return cast(T, self._known[key])

    def map(
        self, name: str, function: Callable[[Any], Iterable[Array]], items: Sequence[Any]
    ) -> list[SurveyResults]:
        """For each item, the arrays that `function` yields, unless `name` has them already."""
        stems = [self.folder / f"{name}-{number}" for number in range(len(items))]
        todo = [pair for pair in zip(stems, items, strict=True) if not pair[0].exists()]
        list(self.on_workers(functools.partial(_work, function), todo))
        return [SurveyResults(stem, int(stem.read_text())) for stem in stems]

    def new_file(self) -> RecordFile:
        """A name that no other run knows, so that this one unpickles only what it wrote."""
        return RecordFile(self.folder / secrets.token_hex(8))


@contextlib.contextmanager
def or_temporary(workplace: Workplace | None) -> Iterator[Workplace]:
    """`workplace`, or else one that works in this process and is removed afterwards."""
    if workplace:
        yield workplace
        return
    with writing_in("the temporary folder"):
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with folder:
        yield Workplace(Path(folder.name))


def _work(function: Callable[[Any], Iterable[Array]], task: tuple[Path, Any]) -> None:
    stem, item = task
    count = 0
    with blaming("A survey", "on a worker"):
        for count, array in enumerate(function(item), 1):
            # Not straight into the file: NumPy does not say why a write failed.
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            with writing_in(stem.parent):
                Path(f"{stem}-{count - 1}.npy").write_bytes(buffer.getbuffer())
    with writing_in(stem.parent):  # The count comes last, and whole: it marks the work as done.
        Path(f"{stem}.partial").write_text(str(count))
        Path(f"{stem}.partial").replace(stem)


def writing_in(folder: Path | str) -> contextlib.AbstractContextManager[None]:
    advice = "Fix that and run again; `prepare` goes on from what was finished."
    return os_errors(f"write to {folder}", advice)
