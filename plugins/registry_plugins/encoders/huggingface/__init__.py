"""The encoder `huggingface`."""

from pathlib import Path

import attrs

import registry_core as rc
from registry_plugins.encoders.huggingface import auto
from registry_plugins.encoders.huggingface.encoder import TokenizerEncoder, all_or_checked
from registry_plugins.encoders.huggingface.library import Tokenizer


@attrs.frozen
class HuggingFace(TokenizerEncoder):
    """A Hugging Face tokenizer, from a folder or the hub. Needs the extra `tokenizers`.

    `tokenizer` is a tokenizer.json, a model's folder, or a name such as openai-community/gpt2,
    whose `revision` is a branch, tag or commit. `eos`, `pad` and `bos` are tokens or ids; by
    default they come from the tokenizer's config, or else are the usual ones, such as </s>.
    `src_lang` and `tgt_lang` are the language tags that NLLB, mBART and M2M100 need. A special
    token written in the text is encoded as plain text, unless `reserved` lists it or is true. A
    character that the tokenizer would skip is an error, unless `allow_loss` is set.
    """

    tokenizer: str | Path | None = None
    revision: str | None = None
    eos: str | int | None = None
    pad: str | int | None = None
    bos: str | int | None = None
    reserved: tuple[str, ...] | bool | None = attrs.field(default=None, converter=all_or_checked)
    allow_loss: bool = False
    src_lang: str | None = None
    tgt_lang: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.tokenizer is not None:
            languages = {"src_lang": self.src_lang, "tgt_lang": self.tgt_lang}
            model = auto.read(self.tokenizer, self.revision, languages)
        elif self._stored is not None:
            model = self._stored
        else:
            raise rc.ConfigError(
                "The encoder 'huggingface' needs the option `tokenizer`: a tokenizer.json, or a "
                "name on the hub such as openai-community/gpt2."
            )
        given = {"eos": self.eos, "pad": self.pad, "bos": self.bos}
        ids = {k: _id_of(model.tokenizer, k, each) for k, each in given.items() if each is not None}
        start = model.decoder_start if self.bos is None else None
        model = model._replace(specials=model.specials._replace(**ids), decoder_start=start)
        object.__setattr__(self, "_stored", model)
        self.reserved_ids()


def _id_of(tokenizer: Tokenizer, option: str, token: str | int) -> int:
    """The id that the user means by `token`."""
    vocabulary: dict[str, int] = tokenizer.compiled.get_vocab()
    if isinstance(token, int) and token in vocabulary.values():
        return token
    if isinstance(token, str) and token in vocabulary:
        return vocabulary[token]
    special = list(tokenizer.special_tokens)
    hint = f" Its special tokens include {', '.join(special[:10])}." if special else ""
    raise rc.ConfigError(
        f"The option {option} is {rc.quote(token)}, which the tokenizer lacks.{hint}"
    )


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"huggingface": HuggingFace}
