"""What the contracts of all kinds share."""

import pickle
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs

from registry_core.errors import ConfigError, DownloadError
from registry_core.kinds.problem import Problem
from registry_core.registry.components import build
from registry_core.registry.identity import named_files
from registry_core.registry.kinds import check_factory
from registry_core.registry.lookup import kind_of
from registry_core.registry.options import options_of
from registry_core.registry.pickling import pickled

T = TypeVar("T")


class Contract(Generic[T]):
    """The checks that hold for every kind. A kind's own contract adds methods named `test_*`."""

    writes_files = False
    """Whether the checks write files, in which case no option may name a file of the user's."""
    input_errors: tuple[type[Exception], ...] = (DownloadError,)
    """The errors that mean that the input is at fault, so that all other checks would fail too."""

    @classmethod
    def options_for(cls, plugin: type[T], given: Mapping[str, Any]) -> dict[str, Any]:
        """The options that `registry-core check` uses: `given`, with stand-ins for missing ones."""
        if cls.writes_files and (named := named_files(build(plugin, given, plugin.__name__))):
            raise ConfigError(f"The checks write made-up data, so no option may name {named[0]}.")
        return dict(given)

    def instance(self, tmp_path: Path) -> T:
        """A new instance of the plugin. Files that it needs can be written to `tmp_path`."""
        raise NotImplementedError(f"Give {type(self).__name__} a method instance(self, tmp_path).")

    def test_it_can_be_registered(self, tmp_path: Path) -> None:
        cls: type = type(self.instance(tmp_path))
        if kind := kind_of(cls):
            check_factory(kind, cls.__name__, cls)
        options_of(cls)


def require(condition: object, fix: str) -> None:
    """Fail the check with `fix`, which says what is wrong and what to change."""
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(fix)


def repickled(value: T) -> T:
    """The copy of `value` that a worker would get."""
    try:
        copy: T = pickle.loads(pickled(value, []))
    except Exception as error:
        raise AssertionError(
            f"It cannot be pickled ({error}). Keep only settings in fields, and open files or "
            "make locks inside methods or in a functools.cached_property."
        ) from error
    return copy


def require_pickles(value: T, output: Callable[[T], object]) -> None:
    """A copy of `value` must give its `output`, even after `value` has been used."""
    require(
        output(value) == output(repickled(value)),
        "A pickled copy gave other results. Keep all that decides them, and all that it has "
        "learned, in attrs fields, and let no times, paths or chance in.",
    )


def contents(folder: Path) -> dict[str, bytes]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def new_folder(parent: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=parent))


@attrs.frozen
class Invented(Problem):
    """Rows in memory. Each split is a list of parts, and each part a list of blocks."""

    blocks: dict[str, list[list[dict[str, Any]]]]
    fields: tuple[str, ...] = ("text",)
    values: dict[str, Any] = attrs.field(factory=dict)

    @property
    def splits(self) -> list[str]:
        return list(self.blocks)

    def parts(self, split: str) -> list[Any]:
        return [(split, number) for number in range(len(self.blocks[split]))]

    def read(self, part: Any) -> Any:
        split, number = part
        return iter(self.blocks[split][number])
