"""Draw batches from several splits by weight."""

from collections.abc import Mapping, Sequence
from typing import Any

from registry_core.batching.calls import MakesBatches
from registry_core.batching.iterator import Batches
from registry_core.batching.reader import MAX_SOURCES
from registry_core.batching.shares import Drawn, Weights, drawn, make_stages, tokens_by_source
from registry_core.batching.sizes import Volume
from registry_core.errors import ConfigError, check_integer, quote
from registry_core.store.split import Split
from registry_core.store.table import Table


class Mixture(MakesBatches):
    """What `mix` returns. It has the `batches`, `windows` and `packed` of a split."""

    def __init__(
        self,
        sources: Mapping[str, Split],
        weights: Weights | None = None,
        temperature: float = 1,
        stages: Sequence[tuple[int, Weights | None]] | None = None,
    ) -> None:
        tables = _checked_tables(sources)
        self.sources = dict(sources)
        """The splits that are mixed, by name."""
        self.fields = tuple(next(iter(tables.values())).columns)
        """The names of the encoded columns, which all the sources share."""
        self._sizes = {name: table.scored_tokens for name, table in tables.items()}
        if empty := [name for name, size in self._sizes.items() if not size]:
            raise ConfigError(f"The source {quote(empty[0])} has no examples to score.")
        self._stages = make_stages(self._sizes, weights, temperature, stages)

    @property
    def shares(self) -> dict[str, float]:
        """Each source's share of the predicted tokens, in the first stage if there are several."""
        return dict(zip(self.sources, self._stages[0].shares, strict=True))

    def batches(self, **options: Any) -> Batches:
        """Like a split's, but with `tokens` in place of `epochs`."""
        return Batches(self.sources, self._stages, **options)

    def forecast(self, tokens: int, **options: Any) -> dict[str, Drawn]:
        """Each source's `tokens`, `share`, `passes` and `lost` in a run of this many tokens.

        Give the `options` of `batches` too: where examples are cut or skipped, passes are shorter.
        """
        if options:
            return self.batches(**options).forecast(tokens)
        volumes = [Volume(0, 0, size) for size in self._sizes.values()]
        return drawn(list(self.sources), tokens_by_source(self._stages, tokens), volumes)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} ({size:,} tokens)" for name, size in self._sizes.items())
        stages = [
            " : ".join(f"{share:.1%}" for share in stage.shares)
            + (f" until {stage.end:,} tokens" if stage is not self._stages[-1] else "")
            for stage in self._stages
        ]
        return f"<Mixture of {sizes}, as {', then '.join(stages)}>"


def mix(
    sources: Mapping[str, Split],
    weights: Weights | None = None,
    *,
    temperature: float = 1,
    stages: Sequence[tuple[int, Weights | None]] | None = None,
) -> Mixture:
    """Mix splits, such as `{"web": web["train"], "code": code["train"]}`.

    `weights` are shares of the predicted tokens. Without them, shares follow the sizes to the power
    1 / `temperature`. `stages` lists the tokens and the weights of each stage of the run.
    """
    return Mixture(sources, weights, temperature, stages)


def _checked_tables(sources: Mapping[str, Split]) -> dict[str, Table]:
    if not isinstance(sources, Mapping) or not sources:
        raise ConfigError(f"mix takes a dict of names and splits, not {quote(sources)}.")
    check_integer("The number of sources", len(sources), 1, MAX_SOURCES)
    for name, split in sources.items():
        if not isinstance(name, str) or not isinstance(split, Split):
            raise ConfigError(
                f'Each source needs a name and a split, such as "web": data["train"], '
                f"not {quote(name)}: {quote(split)}."
            )
    tables = {name: split._table for name, split in sources.items()}
    require_alike({name: _traits(table) for name, table in tables.items()})
    return tables


def require_alike(sources: Mapping[str, Mapping[str, object]]) -> None:
    """Refuse sources that differ in a trait. Before they are prepared, only some are known."""
    (first, expected), *others = sources.items()
    for name, traits in others:
        for trait, advice in _MUST_AGREE.items():
            if traits.get(trait) != expected.get(trait):
                raise ConfigError(
                    f"The sources {quote(first)} and {quote(name)} have different {trait}. {advice}"
                )


_ONE_ENCODER = "Prepare them with the same encoder; rc.fit learns one from several problems."
_MUST_AGREE = {
    "fields": "The transform `template` can rename them.",
    "vocabularies": _ONE_ENCODER,
    "start tokens": _ONE_ENCODER,
    "values": "Prepare them with the same values.",
    "tracks": "Only a loss mask may be missing from some.",
    "classes": "Prepare one with --encoder-from the other, which gives it the same classes.",
}


def _traits(table: Table) -> dict[str, object]:
    return {
        "fields": list(table.columns),
        "vocabularies": [table.manifest.encoder_digest(field) for field in table.columns],
        "start tokens": table.start,
        "values": set(table.values),
        "tracks": {name for name in table.tracks if name.removesuffix("_mask") not in table.masks},
        "classes": table.classes,
    }
