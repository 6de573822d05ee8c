"""The contract of a plugin that turns text into ids and back."""

from __future__ import annotations

import abc
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import EllipsisType, MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, SupportsIndex

import numpy as np
import numpy.typing as npt

from registry_core.arrays import Flags, Ints, Ragged
from registry_core.errors import ConfigError, DataError, PluginError, check_integer, quote
from registry_core.kernels.token_finder import Span, TokenFinder, Tokens
from registry_core.kinds.alignment import Aligner
from registry_core.kinds.frame import Frame
from registry_core.kinds.padding import padded, unpadded
from registry_core.kinds.showing import Shown
from registry_core.registry.code import Component
from registry_core.rows.blocks import Block

_DEFAULT_WIDTH, _WIDEST = 32, 2**24
_MASKS = ("[MASK]", "<mask>")


class Specials(NamedTuple):
    """The ids that are not text. An encoder may lack any of them."""

    pad: int | None = None
    """Fills short rows."""
    eos: int | None = None
    """Ends each example."""
    bos: int | None = None
    """Starts an example."""
    unk: int | None = None
    """Stands for text that the vocabulary lacks."""


class Encoder(Component, Shown, abc.ABC):
    """Turns text into ids and back.

    Write `vocab_size`, `specials`, `encode` and `decode`; the rest is optional.
    """

    label_classes: ClassVar[Mapping[str, Sequence[str | int]]] = MappingProxyType({})
    """For the encoder of a dataset, its `classes`: the default of that argument of `prepare`."""

    # Read-only for type checkers, so that a plugin may use a constant, a field or a property.
    if TYPE_CHECKING:

        @property
        def vocab_size(self) -> int:
            """How many ids there are."""

        @property
        def specials(self) -> Specials:
            """The pad, EOS, BOS and unknown ids. `prepare` needs an EOS."""

        @property
        def needs_fit(self) -> bool:
            """Whether it must learn a vocabulary before it can encode. False by default."""

        @property
        def learns_from_all_of_train(self) -> bool:
            """Whether `fit` gets every block of train, not a sample. False by default."""

        @property
        def decoder_start(self) -> int | None:
            """The id from which the model's decoder starts, if it has one of its own."""

        @property
        def reserved(self) -> Sequence[str] | bool | None:
            """The strings that are always one id. None means that the user has not said."""

        @property
        def frame(self) -> Frame | None:
            """What a pretrained tokenizer puts round a text or a pair. None by default."""

    else:
        needs_fit = False
        learns_from_all_of_train = False
        decoder_start = None
        reserved = None
        frame = None

    @property
    def start_id(self) -> int | None:
        """The input for a row's first token: the decoder's start token, else BOS, else EOS."""
        choices = (self.decoder_start, self.specials.bos, self.specials.eos)
        return next((number for number in choices if number is not None), None)

    @property
    def target_frame(self) -> Frame | None:
        """The frame of a text that a decoder must write. By default it is `frame`."""
        return self.frame

    @functools.cached_property
    def mask_id(self) -> int | None:
        """The id that hides a token from a masked language model: that of [MASK] or <mask>."""
        special = self.special_tokens()
        return next((special[token] for token in _MASKS if token in special), None)

    @functools.cached_property
    def sentinels(self) -> tuple[int, ...]:
        """The ids of the special tokens <extra_id_0>, <extra_id_1> and so on, up to a gap."""
        special = {token.lstrip("▁"): number for token, number in self.special_tokens().items()}
        names = (f"<extra_id_{number}>" for number in itertools.count())
        return tuple(special[name] for name in itertools.takewhile(special.__contains__, names))

    @property
    def chat_templates(self) -> Mapping[str, str]:
        """The model's Jinja templates by name. Most have one, "default", or none."""
        return {}

    @property
    def named_tokens(self) -> Mapping[str, str]:
        """The spellings that a chat template gets as variables, such as `eos_token`."""
        spelt = {number: token for token, number in self.special_tokens().items()}
        roles = self.specials._asdict().items()
        return {f"{role}_token": spelt[number] for role, number in roles if number in spelt}

    def _summary(self) -> str:
        return ": not fitted" if self.needs_fit else f": {self.vocab_size:,} ids"

    @abc.abstractmethod
    def encode(self, text: str) -> list[int]:
        """The ids of `text`, with no EOS."""

    @abc.abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`."""

    def encode_batch(self, texts: Sequence[str]) -> Ragged:
        """`encode` for each text. Override it where whole blocks can go faster."""
        if isinstance(texts, str):
            raise DataError("Expected a list of strings and got one string. Put it in a list.")
        return Ragged.from_rows(map(self.encode, texts))

    def decode_rows(self, rows: Ragged) -> list[str]:
        """`decode` for each row. Override it where whole blocks can go faster."""
        return list(map(self.decode, rows.tolist()))

    def encode_offsets(self, texts: Sequence[str]) -> Tokens:
        """`encode_batch`, then the character at which each token starts, and the one after its end.

        Tokens that spell one character together share its span. A span may open with white space.
        """
        ids = self.encode_batch(texts)
        return ids, *self._aligner.offsets(texts, ids)

    def byte_lengths(self) -> Ints | None:
        """How many bytes of text each id spells, if it is byte-level. Offsets are then quicker."""
        return None

    @functools.cached_property
    def _aligner(self) -> Aligner:
        return Aligner(self.encode_batch, self.decode, self.byte_lengths())

    def encode_rendered(self, texts: Sequence[str], plain: Sequence[Sequence[Span]]) -> Tokens:
        """`encode_offsets` for the output of a chat template, in which special tokens are matched.

        `plain` has for each text the spans of characters, such as messages, in which only the
        `reserved` ones are.
        """
        reserved = set(self.reserved_ids())
        others = {token: n for token, n in self.special_tokens().items() if n not in reserved}
        return TokenFinder(others).encode_offsets(texts, plain, self.encode_offsets)

    def fit(self, blocks: Iterable[Block]) -> Encoder:
        """A new encoder that has learned from `blocks`. Called only if `needs_fit`."""
        raise PluginError(f"{type(self).__name__} has no fit method, so it cannot learn.")

    def save(self, folder: Path) -> None:
        """Write all that `load` needs into `folder`. An encoder without one is kept as options."""
        raise PluginError(f"{type(self).__name__} has no files to save; its options describe it.")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The encoder that `save` wrote into `folder`."""
        raise PluginError(f"{cls.__name__} needs a class method load(folder) to match its save.")

    def as_pretrained(self) -> tuple[Mapping[str, Any], Mapping[str, bytes]] | None:
        """The tokenizer_config.json and other files from which AutoTokenizer gets the same ids.

        None if there are none, as by default. `export --to tokenizer` writes them.
        """
        return None

    def tokens(self) -> Sequence[str]:
        """The text of each id, for matching ids with the words of an embedding table."""
        return [self.decode([number]) for number in range(self.vocab_size)]

    def word_marks(self) -> tuple[Flags, Flags]:
        """For each id: whether it joins the token before it in one word, and the token after it."""
        tokens = np.array(self.tokens(), np.dtypes.StringDType())
        is_marked = np.strings.str_len(tokens) > 2
        joins_previous = is_marked & np.strings.startswith(tokens, "##")
        return joins_previous, is_marked & np.strings.endswith(tokens, "@@")

    def special_tokens(self) -> Mapping[str, int]:
        """The id of each token that is not text, by its spelling. Reserved strings are too."""
        roles = self.specials._asdict().items()
        named = {f"<|{role}|>": n for role, n in roles if n is not None and role != "unk"}
        return named | reserved_tokens(self)

    def markup(self) -> Sequence[str]:
        """The spellings of special tokens that `encode` would treat as plain characters."""
        return ()

    def reserved_ids(self) -> Sequence[int]:
        """The ids of the strings in `reserved`, which `decode_batch` drops."""
        return ()

    def is_ordinary(self, number: int) -> bool:
        """Whether this pad or BOS id is a piece of text too, which `decode_batch` must keep."""
        return False

    def check_ids(self, ids: Iterable[int]) -> list[int]:
        """For `decode`: `ids` as a list, or an error that names one outside the vocabulary."""
        listed: list[int] = ids.tolist() if hasattr(ids, "tolist") else list(ids)
        if listed and type(listed[0]) is not int and np.ndim(listed[0]):
            raise DataError("decode takes one row of ids. For several rows, use decode_batch.")
        if not hasattr(ids, "tolist"):
            listed = list(map(int, listed))
        if listed and not 0 <= min(listed) <= max(listed) < self.vocab_size:
            stray = min(listed) if min(listed) < 0 else max(listed)
            raise DataError(
                f"The id {stray} is outside the vocabulary, 0 to {self.vocab_size - 1}."
            )
        return listed

    def encode_padded(
        self,
        texts: Sequence[str],
        *,
        prepend_bos: bool = False,
        append_eos: bool = False,
        max_num_tokens: int | EllipsisType | None = ...,
        keep_eos: bool = False,
    ) -> npt.NDArray[np.int32]:
        """One row a text, `max_num_tokens` wide (None: as wide as the longest), cut on the right.

        With no width given it is 32, and a longer row is an error. A cut row loses its EOS unless
        `keep_eos`. BOS is 0 where the encoder has none, and EOS fills short rows if it has no pad.
        """
        keep_eos = keep_eos and append_eos
        may_cut = max_num_tokens is not ...
        if isinstance(max_num_tokens, EllipsisType):
            max_num_tokens = _DEFAULT_WIDTH
        if max_num_tokens is not None:
            check_integer("max_num_tokens", max_num_tokens, 1, _WIDEST)
            if max_num_tokens == 1 and prepend_bos and keep_eos:
                raise ConfigError("max_num_tokens=1 leaves no room for both BOS and a kept EOS.")
        rows = self.encode_batch(texts)
        if append_eos:
            eos = required_eos(self, "append_eos")
            rows = Ragged(rows.values.astype(np.int32), rows.offsets).ending_in(eos)
        bos = (self.specials.bos or 0) if prepend_bos else None
        lengths = rows.lengths + 1 if prepend_bos else rows.lengths
        width = int(lengths.max(initial=0)) if max_num_tokens is None else max_num_tokens
        if not may_cut and (lengths > width).any():
            longest = int(lengths.argmax())
            raise ConfigError(
                f"The text {quote(list(texts)[longest])} has {lengths[longest]} tokens, and the "
                f"default width is {width}. Give max_num_tokens: a width to cut longer rows at, "
                "or None to fit the longest."
            )
        pad = self.specials.pad
        if pad is None:
            pad = required_eos(self, "Padding without a pad id") if (lengths < width).any() else 0
        matrix = padded(rows, width, pad, bos)
        if keep_eos:
            matrix[lengths > width, -1:] = eos
        return matrix

    def decode_batch(self, rows: Iterable[Any]) -> list[str]:
        """Each row's text up to its EOS, without pad, BOS, frame and reserved ids, for scoring.

        A start token that is EOS is dropped if all the rows start with it. A BOS that is also a
        piece of text is dropped only at the start, and such a pad only at the end.
        """
        pad, eos, bos, unk = self.specials
        frame = frames_of(self)[1] or Frame()
        reserved = {*self.reserved_ids()} - {unk}
        markers = {each for each in (pad, bos) if each is not None and not self.is_ordinary(each)}
        markers |= {*reserved, *frame.before, *frame.after}
        texts = []
        for ids in unpadded(rows, start=self.start_id, bos=bos, eos=eos, pad=pad):
            text = self.decode([number for number in ids if number not in markers])
            # The space that parted a tag from the text goes with the tag.
            texts.append(text.removeprefix(" ") if ids and ids[0] in reserved else text)
        return texts

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        reduced = super().__reduce_ex__(protocol)
        if not self.label_classes or isinstance(reduced, str):
            return reduced
        # attrs would copy only the fields, and the copy would number labels in another way.
        create, arguments, *state = reduced
        return _with_classes, (create, arguments, self.label_classes), *state


def set_label_classes(encoder: Encoder, classes: Mapping[str, Sequence[str | int]]) -> None:
    """They are no field, since they are not a setting: equal encoders give equal ids."""
    object.__setattr__(encoder, "label_classes", classes)


def _with_classes(create: Callable[..., Encoder], arguments: Any, classes: Any) -> Encoder:
    encoder = create(*arguments)
    set_label_classes(encoder, classes)
    return encoder


def frames_of(encoder: Encoder) -> list[Frame | None]:
    """That of a source and that of a target. An older plugin may have an option called `frame`."""
    frames = (encoder.frame, encoder.target_frame)
    return [frame if isinstance(frame, Frame) else None for frame in frames]


def reserved_tokens(encoder: Encoder) -> dict[str, int]:
    """The id of each reserved string."""
    # The strings that the user listed come first, since a `decode` may leave special ids out.
    strings = encoder.reserved if isinstance(encoder.reserved, Iterable) else ()
    listed = {ids[-1]: string for string in strings if (ids := encoder.encode(string))}
    tokens = {listed.get(n) or encoder.decode([n]): n for n in encoder.reserved_ids()}
    return {token: number for token, number in tokens.items() if token}


def required_eos(encoder: Encoder, purpose: str) -> int:
    if encoder.specials.eos is None:
        where = "with its option `eos`" if hasattr(encoder, "eos") else "in its `specials`"
        raise ConfigError(
            f"{purpose} needs an EOS, and the encoder {type(encoder).__name__} marks none. "
            f"Name one {where}."
        )
    return encoder.specials.eos
