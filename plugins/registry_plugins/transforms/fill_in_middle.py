"""The transform `fill_in_middle`."""

import json
from collections.abc import Mapping, Sequence

import attrs

import registry_core as rc
from registry_plugins.transforms._fields import OnFields


@attrs.frozen
class FillInMiddle(OnFields):
    """Moves the middle of some texts to their end, so that a causal model learns to fill gaps.

    With chance `rate`, a text is cut at two random characters. It becomes PRE prefix SUF suffix MID
    middle or, with chance `spm_rate`, PRE SUF suffix MID prefix middle. `tokens` spells those three
    markers, each of which must be one id: list them in the encoder's option `reserved`. The draws
    depend on `seed` and the text alone. If the rows have several fields, name one in `fields`.
    """

    rate: float = 0.5
    spm_rate: float = 0.5
    tokens: tuple[str, ...] = ("<fim_prefix>", "<fim_suffix>", "<fim_middle>")
    seed: int = 0

    drops_rows = False

    def __attrs_post_init__(self) -> None:
        for option in ("rate", "spm_rate"):
            if not 0 <= getattr(self, option) <= 1:
                raise rc.ConfigError(f"{option} must be from 0 to 1, not {getattr(self, option)}.")
        if not len(self.tokens) == len(set(filter(None, self.tokens))) == 3:
            raise rc.ConfigError(
                "tokens must be three different markers, for the prefix, the suffix and the "
                f"middle, not {rc.quote(self.tokens)}."
            )
        rc.check_integer("seed", self.seed, 0)

    def columns(
        self, fields: Sequence[str], values: Mapping[str, type]
    ) -> tuple[Sequence[str], Mapping[str, type]]:
        if len(self.chosen(fields)) > 1:
            raise rc.ConfigError(
                f"The transform 'fill_in_middle' takes one text. Name one of {', '.join(fields)} "
                "in its option `fields`."
            )
        return super().columns(fields, values)

    def check_encoders(self, encoders: Mapping[str, rc.Encoder]) -> None:
        # A later transform may have put the text into any field.
        chosen = [encoders[field] for field in self.fields or () if field in encoders]
        for marker in self.tokens:
            if not any(_is_one_id(marker, encoder) for encoder in chosen or encoders.values()):
                raise rc.ConfigError(
                    f"The marker {rc.quote(marker)} of 'fill_in_middle' is not one id. Set the "
                    f"encoder's option `reserved` to {json.dumps(self.tokens)} and any others, or "
                    "name markers that the tokenizer has in `tokens` and in `reserved`."
                )

    def apply(self, block: rc.Block) -> rc.Block:
        (field,) = self.chosen(rc.fields_of(block))
        texts = rc.Texts.of(block[field])
        keys = rc.io.hash_rows(texts)[:, 0]
        draws = (rc.stable_uniform(keys, self.seed, n) for n in range(4))
        return {**block, field: list(map(self._moved, texts, *(each.tolist() for each in draws)))}

    def _moved(self, text: str, choice: float, order: float, *cuts: float) -> str:
        if choice >= self.rate:
            return text
        start, end = sorted(int(cut * (len(text) + 1)) for cut in cuts)
        pre, suf, mid = self.tokens
        if order < self.spm_rate:
            return f"{pre}{suf}{text[end:]}{mid}{text[:end]}"
        return f"{pre}{text[:start]}{suf}{text[end:]}{mid}{text[start:end]}"


def _is_one_id(marker: str, encoder: rc.Encoder) -> bool:
    """Within a word too, since a cut may fall anywhere."""
    ids = encoder.encode(f"a{marker}a")
    return any(encoder.decode([each]).strip() == marker.strip() for each in ids)


@rc.hookimpl
def register_transforms() -> dict[str, type[rc.Transform]]:
    return {"fill_in_middle": FillInMiddle}
