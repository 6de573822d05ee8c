"""The encoder `bpe`."""

import logging
import re
from collections.abc import Iterable
from typing import Self

import attrs

import registry_core as rc
from registry_plugins.encoders._reserved import between
from registry_plugins.encoders.huggingface import definition, model
from registry_plugins.encoders.huggingface.encoder import TokenizerEncoder
from registry_plugins.encoders.huggingface.files import Files

log = logging.getLogger(__name__)

_PAD, _EOS = "<|pad|>", "<|endoftext|>"
_DEFAULT_SIZE, _LARGEST_SIZE = 8000, 1_000_000
# The trainer's time grows with the square of a word's length, so it gets long ones in parts.
_LONGEST_WORD = 1000
_LONG_RUN = re.compile(rf"(\S{{{_LONGEST_WORD}}}|\s{{{_LONGEST_WORD}}})")


@attrs.frozen
class Bpe(TokenizerEncoder):
    """A learned byte-level BPE, as GPT-2 has. Needs the extra `tokenizers`.

    It has `size` tokens (default 8,000; fewer if the text is small): <|pad|>, the EOS
    <|endoftext|>, the strings in `reserved`, which are always one id, the 256 bytes, and merges.
    Any text decodes back exactly. `export --to tokenizer` writes it for transformers.
    """

    size: int = _DEFAULT_SIZE
    allow_loss: bool = attrs.field(default=False, init=False, repr=False)  # It loses nothing.

    def __attrs_post_init__(self) -> None:
        if self.needs_fit:
            least = 256 + len(self._first_tokens)
            rc.check_integer(
                "size, which counts bytes and special tokens,", self.size, least, _LARGEST_SIZE
            )
        for string in self._first_tokens:
            if not string.isascii() and set(string) <= set(definition.BYTE_CHARACTERS):
                raise rc.ConfigError(
                    f"The option reserved holds {rc.quote(string)}, whose letters a byte-level "
                    "tokenizer takes for bytes. Spell it in ASCII."
                )

    @property
    def needs_fit(self) -> bool:
        return self._stored is None

    def fit(self, blocks: Iterable[rc.Block]) -> Self:
        if not self.needs_fit:
            return self
        library = rc.import_extra("tokenizers", "tokenizers")
        if not hasattr(library, "trainers"):
            raise rc.ConfigError(
                f"tokenizers {library.__version__} cannot learn a vocabulary. To learn one for "
                "the encoder 'bpe': pip install 'tokenizers<1'"
            )
        tokenizer = library.Tokenizer(library.models.BPE())
        byte_level = library.pre_tokenizers.ByteLevel
        tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
        tokenizer.decoder = library.decoders.ByteLevel()
        trainer = library.trainers.BpeTrainer(
            vocab_size=self.size,
            special_tokens=self._first_tokens,
            initial_alphabet=byte_level.alphabet(),
            show_progress=False,
        )
        # Read here, since the library would call a generator from threads of its own.
        batches = list(map(_in_parts, between(self._first_tokens, blocks)))
        tokenizer.train_from_iterator(batches, trainer)
        if (size := tokenizer.get_vocab_size()) < self.size:
            log.warning("The text yields only %d of the %d tokens", size, self.size)
        config = {"pad_token": _PAD, "eos_token": _EOS}
        stored = model.described(Files("bpe", definition.parse(tokenizer.to_str()), config))
        return attrs.evolve(self, stored=stored._replace(specials=rc.Specials(pad=0, eos=1)))

    @property
    def _first_tokens(self) -> list[str]:
        listed = self.reserved if isinstance(self.reserved, tuple) else ()
        return list(dict.fromkeys([_PAD, _EOS, *listed]))


def _in_parts(texts: rc.Texts) -> list[str]:
    return [
        part
        for text in texts.refuse_surrogates()
        for part in (_LONG_RUN.split(text) if len(text) > _LONGEST_WORD else [text])
    ]


@rc.hookimpl
def register_encoders() -> dict[str, type[rc.Encoder]]:
    return {"bpe": Bpe}
