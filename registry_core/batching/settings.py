"""The arguments that shape batches, checked once for Python and for config files."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import attrs

from registry_core.errors import ConfigError, NotFoundError, check_integer, quote, suggest
from registry_core.kinds.layout import Layout, StreamLayout
from registry_core.kinds.objective import Objective
from registry_core.registry.components import (
    build,
    entry_of,
    make,
    name_of,
    plain,
    read_description,
)
from registry_core.registry.kinds import class_of
from registry_core.registry.options import option_values, options_of

Options = Mapping[str, Any]

_LIMITS = {"max_length": 2**31, "accumulate": 2**12, "epochs": 2**40, "tokens": 2**53}
_FOR_EXAMPLES = ("max_length", "too_long", "keep_eos", "join", "bare")
_ALWAYS_SPELT = ("shift", "seed", "shuffle", "too_long")
_FREE_ON_RESUME = ("shift", "bare", "segments", "epochs", "accumulate", "tokens")


@attrs.frozen(kw_only=True)
class BatchSettings:
    """A layout with its own options, and the settings that the core applies to any layout."""

    layout: Layout
    objective: Objective | None = None
    shift: bool = False
    seed: int = 0
    shuffle: bool = True
    epochs: int | None = 1
    tokens: int | None = None
    accumulate: int = 1
    segments: bool = False
    max_length: int | None = None
    too_long: Literal["error", "skip", "truncate", "split"] = "error"
    keep_eos: bool = False
    join: bool = False
    bare: bool = False

    @classmethod
    def of(cls, table: Options, prefix: str = "") -> Self:
        """From the arguments of `batches`, or from a config's table, whose keys have `prefix`."""
        if isinstance(table.get("epochs"), float) and table["epochs"] == math.inf:
            table = {**table, "epochs": None}  # TOML has no None.
        layout = layout_in(table)
        title, taken = _settings_of(layout)
        own: dict[str, Any] = {}
        shared: dict[str, Any] = {}
        for key, value in table.items():
            if key in taken:
                options = shared if key in _SHARED else own
                options[key] = value
            elif value is not None and key not in _SHARED:
                hint = suggest(key, taken)
                raise ConfigError(f"{title} has no option {quote(prefix + key)}. {hint}")
            elif value is not None and value != _SHARED[key].default:
                raise ConfigError(f"{key} does not apply. {title} has no use for it.")
        shared["layout"] = make("layout", layout, own, prefix)
        settings: Self = build(cls, shared, "Batches", prefix)
        return settings

    def __attrs_post_init__(self) -> None:
        for name, most in _LIMITS.items():
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1, most)
        check_integer("seed", self.seed, 0, 2**256)
        if self.too_long != "error" and self.limit is None:
            raise ConfigError("too_long has no limit to apply to. Set max_length, or leave it out.")
        if self.keep_eos and self.too_long != "truncate":
            raise ConfigError('keep_eos applies only with too_long="truncate".')
        if self.segments and not (self.layout.row_length or self.join):
            raise ConfigError("segments does not apply to rows that hold one example.")
        if self.max_length and (bound := self.layout.limit) and self.max_length > bound[1]:
            raise ConfigError(
                f"max_length must be at most {bound[0]}, {bound[1]:,}, not {self.max_length:,}."
            )
        if self.objective and (self.packs or self.continues):
            raise ConfigError(
                f"objective does not apply to the layout {self.name!r}. Use padded rows or windows."
            )

    @property
    def name(self) -> str:
        return name_of(self.layout)

    @property
    def limit(self) -> int | None:
        """The most ids that an example may have before `too_long` applies to it."""
        return self.max_length or (self.layout.limit[1] if self.layout.limit else None)

    @property
    def packs(self) -> bool:
        """Whether whole examples are put into rows of one length."""
        return bool(self.layout.row_length) and not isinstance(self.layout, StreamLayout)

    @property
    def continues(self) -> bool:
        return isinstance(self.layout, StreamLayout) and self.layout.continues

    def require_possible(self, fields: Sequence[str], mixed: bool) -> None:
        """Refuse what cannot work on a split or a mixture with these fields."""
        found = f"and the data has {list(fields)}"
        if self.join and len(fields) != 2:
            raise ConfigError(f"join takes two fields, a source and a target, {found}.")
        if len(fields) > 1 and not self.join and (self.layout.row_length or self.objective):
            key = "length" if hasattr(self.layout, "length") else "layout"
            raise ConfigError(
                f"{'objective' if self.objective else key} needs data with one field, {found}. "
                "Padded rows with no objective take several. A source and its target can share a "
                "padded or packed row, with join."
            )
        if len(fields) > 1 and self.too_long == "split":
            raise ConfigError(f'too_long="split" takes one field, {found}. Use "truncate".')
        if self.tokens and not mixed:
            raise ConfigError("tokens applies only to a mixture. Use epochs.")
        if mixed and self.epochs not in (1, None):
            raise ConfigError("epochs does not apply to a mixture. Use tokens (or mix.tokens).")
        if mixed and self.continues:
            raise ConfigError(
                f"The layout {self.name} needs one split, in which a row can continue. Use windows."
            )

    def arguments(self) -> dict[str, Any]:
        """What `of` makes this from again. Most defaults are left out, as saved states have it."""
        entry, own = entry_of(self.layout), option_values(self.layout)
        defaults = options_of(entry.factory if entry else type(self.layout)) | _SHARED
        values = own | option_values(self)
        table = {key: value for key, value in values.items() if value != defaults[key].default}
        del table["layout"]
        spelt = {key: values[key] for key in _ALWAYS_SPELT}
        if entry and entry.name == layout_in(table):  # It is a short form.
            return table | spelt
        table["layout"] = entry.name if entry else self.layout
        return table | spelt | {key: value for key, value in own.items() if value is not None}

    def table(self) -> dict[str, Any]:
        """As a resolved config spells them."""
        return dict(plain(self.arguments()), epochs=self.epochs or math.inf)

    def deciding_the_order(self) -> dict[str, Any]:
        """The settings that a saved position depends on."""
        table = self.arguments()
        if "layout" in table:
            table["layout"] = self.name
        if self.objective:
            table["objective"] = {"name": name_of(self.objective), **option_values(self.objective)}
        return {key: plain(value) for key, value in table.items() if key not in _FREE_ON_RESUME}


_SHARED = options_of(BatchSettings)


def _settings_of(layout: Any) -> tuple[str, list[str]]:
    """How messages name a layout or its description, and the settings that apply with it."""
    factory: Any = type(layout)
    if isinstance(layout, Layout):
        name = name_of(layout)
    else:
        entry, _ = read_description("layout", layout, "")
        name, factory = entry.name, entry.factory
    unused: tuple[str, ...] = ()
    if issubclass(cls := class_of(factory), StreamLayout):
        unused = (*_FOR_EXAMPLES, "seed") if cls.continues else _FOR_EXAMPLES
    shared = [key for key in _SHARED if key not in unused]
    return f"The layout {quote(name)}", [*options_of(factory), *shared]


# The short forms: all that the core knows of particular layouts is below.

# Setting one of these keys drops the inherited ones that it would contradict.
_RIVALS = {"max_tokens": ("batch_size", "length", "layout"), "batch_size": ("max_tokens",)}


def with_batch_changes(base: Options, changes: Options) -> dict[str, Any]:
    """The table `base` with `changes`, less its settings that they leave without a use."""
    dropped = [rival for key in changes if changes[key] for rival in _RIVALS.get(key, ())]
    kept = {key: value for key, value in base.items() if key not in dropped}
    layout = layout_in(kept | dict(changes))
    if layout != layout_in(base):
        with contextlib.suppress(NotFoundError):  # A config may register the layout later.
            _, taken = _settings_of(layout)
            kept = {key: value for key, value in kept.items() if key in taken}
    if _has_limit(base) and not _has_limit(kept | dict(changes)):
        kept = {key: value for key, value in kept.items() if key not in ("too_long", "keep_eos")}
    return kept | dict(changes)


def layout_in(table: Options) -> Any:
    """The layout that a table names, or that its short form means."""
    layout = table.get("layout") or ("windows" if table.get("length") else "padded")
    return "padded" if layout == "batches" else layout


def _has_limit(table: Options) -> bool:
    return any(table.get(key) for key in ("max_tokens", "max_length", "length"))
