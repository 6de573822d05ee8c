"""The kinds of plugin, and the hook through which each is registered.

A hook maps names to attrs classes, which `functools.partial` may preset:

    @rc.hookimpl
    def register_problems():
        return {"proverbs": Proverbs}
"""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import attrs
import pluggy

from registry_core.errors import NotFoundError, suggest
from registry_core.kinds.embedding_format import EmbeddingFormat
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.exporter import Exporter
from registry_core.kinds.problem import Problem
from registry_core.kinds.sampler import Sampler

PROJECT = "registry_core"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)

T_co = TypeVar("T_co", covariant=True)
Factory = Callable[..., Any]


@attrs.frozen
class Kind(Generic[T_co]):
    name: str
    base: Callable[..., T_co]
    # What a plugin must have besides the abstract methods: each a constant, field or property.
    attributes: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.name.replace("_", " ")

    @property
    def group(self) -> str:
        return f"{PROJECT}.{self.name}s"

    @property
    def hook(self) -> str:
        return f"register_{self.name}s"


PROBLEM = Kind("problem", Problem, ("splits",))
ENCODER = Kind("encoder", Encoder, ("vocab_size", "specials"))
SAMPLER = Kind("sampler", Sampler, ("size",))
EXPORTER = Kind("exporter", Exporter)
EMBEDDING_FORMAT = Kind("embedding_format", EmbeddingFormat)
KINDS: tuple[Kind[Any], ...] = (PROBLEM, ENCODER, SAMPLER, EXPORTER, EMBEDDING_FORMAT)


def kind_named(name: str) -> Kind[Any]:
    """The kind called `name`, in the singular or the plural."""
    kinds = {kind.name: kind for kind in KINDS}
    try:
        return kinds[name.replace("-", "_").removesuffix("s")]
    except KeyError:
        raise NotFoundError(f"There is no kind {name!r}. {suggest(name, kinds)}") from None


class HookSpecs:
    @hookspec
    def register_problems(self) -> Mapping[str, Callable[..., Problem]] | None:
        """Name datasets, such as `{"proverbs": Proverbs}`."""

    @hookspec
    def register_encoders(self) -> Mapping[str, Callable[..., Encoder]] | None:
        """Name encoders, such as `{"morse": Morse}`."""

    @hookspec
    def register_samplers(self) -> Mapping[str, Callable[..., Sampler]] | None:
        """Name samplers, such as `{"zipf": functools.partial(PowerLaw, exponent=1.0)}`."""

    @hookspec
    def register_exporters(self) -> Mapping[str, Callable[..., Exporter]] | None:
        """Name exporters, such as `{"jsonl": JsonLines}`."""

    @hookspec
    def register_embedding_formats(self) -> Mapping[str, Callable[..., EmbeddingFormat]] | None:
        """Name embedding formats, such as `{"npz": Npz}`."""
