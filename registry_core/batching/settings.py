"""The arguments that shape batches, checked once for Python and for config files."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import attrs

from registry_core.errors import ConfigError, NotFoundError, check_integer, quote, suggest
from registry_core.kinds.layout import Layout, StreamLayout
from registry_core.kinds.objective import Objective
from registry_core.registry.components import check_options, entry_of, make, plain, read_description
from registry_core.registry.kinds import class_of
from registry_core.registry.options import option_values, options_of

Options = Mapping[str, Any]

_LIMITS = {"max_length": 2**31, "accumulate": 2**12, "epochs": 2**40, "tokens": 2**53}
_FOR_EXAMPLES = ("max_length", "too_long", "keep_eos", "join", "bare")
_ALWAYS_SPELT = ("shift", "seed", "shuffle", "too_long")
_FREE_ON_RESUME = ("shift", "bare", "segments", "epochs", "accumulate", "tokens")
# Setting one of these keys drops the inherited ones that it would contradict.
_RIVALS = {"max_tokens": ("batch_size", "length", "layout"), "batch_size": ("max_tokens",)}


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
        """From the arguments of `batches`, or a table. Messages put `prefix` before keys."""
        try:
            return cls._of(table, prefix)
        except ConfigError as error:
            opening = str(error).split(maxsplit=1)[0].rstrip(",")
            if prefix and opening in (*table, *_SHARED, "max_tokens"):
                raise ConfigError(f"{prefix}{error}") from None
            raise

    @classmethod
    def _of(cls, table: Options, prefix: str) -> Self:
        if isinstance(table.get("epochs"), float) and table["epochs"] == math.inf:
            table = {**table, "epochs": None}  # TOML has no None.
        description = _layout_in(table)
        taken, title = _taken_by(description), quote(_name_of(description))
        table = {key: value for key, value in table.items() if value is not None or key in taken}
        for key in (key for key in table if key not in taken):
            if key not in _SHARED:
                hint = suggest(key, taken)
                raise ConfigError(f"The layout {title} has no option {quote(prefix + key)}. {hint}")
            if table[key] != _SHARED[key].default:
                raise ConfigError(f"{key} does not apply to the layout {title}.")
        own = {key: value for key, value in table.items() if key not in _SHARED}
        plain_keys = table.keys() - {*own, "layout", "objective"}
        shared = check_options(cls, {key: table[key] for key in plain_keys}, "Batches", prefix)
        layout = make("layout", description, own, prefix)
        if (objective := table.get("objective")) is not None:
            objective = make("objective", objective, {}, f"{prefix}objective.")
        return cls(layout=layout, objective=objective, **shared)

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
        return _name_of(self.layout)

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

    def require_possible(self, fields: Sequence[str], mixed: bool, prefix: str = "") -> None:
        """Refuse what cannot work on a split or a mixture with these fields."""
        name, found = self.name, f"and the data has {list(fields)}"
        several = len(fields) > 1 and not self.join
        join = f" A source and its target can share a padded or packed row, with {prefix}join."
        if self.join and len(fields) != 2:
            raise ConfigError(f"{prefix}join takes two fields, a source and a target, {found}.")
        if several and self.layout.row_length:
            raise ConfigError(
                f"{prefix}length: the layout {name!r} takes one field, {found}. "
                f"Padded rows take several.{join}"
            )
        if several and self.objective:
            raise ConfigError(f"{prefix}objective takes one field, {found}.{join}")
        if len(fields) > 1 and self.too_long == "split":
            raise ConfigError(f'{prefix}too_long="split" takes one field, {found}. Use "truncate".')
        if self.tokens and not mixed:
            raise ConfigError(f"{prefix}tokens applies only to a mixture. Use {prefix}epochs.")
        if mixed and self.epochs not in (1, None):
            tokens = "mix.tokens" if prefix else "tokens"
            raise ConfigError(f"{prefix}epochs does not apply to a mixture. Use {tokens}.")
        if mixed and self.continues:
            raise ConfigError(
                f"{prefix}layout {name} needs one split, in which a row can continue. Use windows."
            )

    def non_defaults(self) -> dict[str, Any]:
        """The settings that differ from their defaults. `BatchSettings.of(them)` equals this."""
        entry = entry_of(layout := self.layout)
        defaults = options_of(entry.factory if entry else type(layout)) | _SHARED
        values = option_values(layout) | option_values(self)
        table = {key: value for key, value in values.items() if value != defaults[key].default}
        del table["layout"]
        if entry is None or entry.name != _layout_in(table):
            table["layout"] = entry.name if entry else layout
        return table

    def table(self) -> dict[str, Any]:
        """As a resolved config spells them."""
        return dict(plain(self._spelt()), epochs=self.epochs or math.inf)

    def deciding_the_order(self) -> dict[str, Any]:
        """The settings that a saved position depends on."""
        table = self._spelt()
        if "layout" in table:
            table["layout"] = self.name
        if self.objective:
            table["objective"] = {"name": _name_of(self.objective), **option_values(self.objective)}
        return {key: plain(value) for key, value in table.items() if key not in _FREE_ON_RESUME}

    def _spelt(self) -> dict[str, Any]:
        """A short form's settings appear only when set, as the first releases had them."""
        table = self.non_defaults() | {key: getattr(self, key) for key in _ALWAYS_SPELT}
        own = option_values(self.layout).items() if "layout" in table else ()
        return table | {key: value for key, value in own if value is not None}


_SHARED = options_of(BatchSettings)


def with_batch_changes(base: Options, changes: Options) -> dict[str, Any]:
    """The table `base` with `changes`, less its settings that they leave without a use."""
    dropped = [rival for key in changes if changes[key] for rival in _RIVALS.get(key, ())]
    kept = {key: value for key, value in base.items() if key not in dropped}
    layout = _layout_in(kept | dict(changes))
    try:
        if layout != _layout_in(base):
            kept = {key: value for key, value in kept.items() if key in _taken_by(layout)}
    except NotFoundError:
        pass  # A config may register the layout later.
    if _has_limit(base) and not _has_limit(kept | dict(changes)):
        kept = {key: value for key, value in kept.items() if key not in ("too_long", "keep_eos")}
    return kept | dict(changes)


def _layout_in(table: Options) -> Any:
    """The layout that a table names, or that its short form means."""
    layout = table.get("layout") or ("windows" if table.get("length") else "padded")
    return "padded" if layout == "batches" else layout


def _has_limit(table: Options) -> bool:
    return any(table.get(key) for key in ("max_tokens", "max_length", "length"))


def _taken_by(layout: Any) -> list[str]:
    """The settings that apply with a layout, or with its description."""
    is_made = isinstance(layout, Layout)
    factory: Any = type(layout) if is_made else read_description("layout", layout, "")[0].factory
    unused: tuple[str, ...] = ()
    if issubclass(cls := class_of(factory), StreamLayout):
        unused = (*_FOR_EXAMPLES, "seed") if cls.continues else _FOR_EXAMPLES
    return [*options_of(factory), *(key for key in _SHARED if key not in unused)]


def _name_of(plugin: Any) -> str:
    if isinstance(plugin, Layout | Objective):
        return entry.name if (entry := entry_of(plugin)) else type(plugin).__name__
    return str(plugin["name"] if isinstance(plugin, Mapping) else plugin)
