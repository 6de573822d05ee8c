"""What the contracts of all kinds share."""

import pickle
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from registry_core.errors import PluginError
from registry_core.registry.hooks import Kind
from registry_core.registry.options import options_of
from registry_core.registry.pickling import pickled
from registry_core.registry.plugins import check_factory

T = TypeVar("T")


class Contract(Generic[T]):
    kind: ClassVar[Kind[Any]]

    def instance(self, tmp_path: Path) -> T:
        """A new instance of the plugin. Files that it needs can be written to `tmp_path`."""
        raise NotImplementedError(f"Give {type(self).__name__} a method instance(self, tmp_path).")

    def test_it_can_be_registered(self, tmp_path: Path) -> None:
        cls: type = type(self.instance(tmp_path))
        try:
            check_factory(self.kind, cls.__name__, cls)
            options_of(cls)
        except PluginError as error:
            raise AssertionError(str(error)) from error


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


def contents(folder: Path) -> dict[str, bytes]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def new_folder(parent: Path, name: str) -> Path:
    (parent / name).mkdir()
    return parent / name
