"""The contract of a dataset plugin."""

from __future__ import annotations

import abc
import contextlib
import operator
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from registry_core.errors import ConfigError, Error, PluginError, quote
from registry_core.io.cache import downloads_suspended
from registry_core.io.files import find_files
from registry_core.io.sources import Source
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.showing import Shown
from registry_core.registry.code import Component
from registry_core.registry.components import make, title_of
from registry_core.registry.identity import held_by, named_files
from registry_core.rows.blocks import Block, Columns, is_plain_name
from registry_core.rows.origins import Dropped
from registry_core.rows.sample import even_sample
from registry_core.rows.selection import RowSelection
from registry_core.rows.stream import PartReader, named_splits
from registry_core.rows.tracks import Encoded, Track
from registry_core.rows.workplace import Workplace


class Problem(Component, Shown, abc.ABC):
    """A source of text. Write `splits` and `read`; the rest is optional."""

    # Read-only for type checkers, so that a plugin may use a constant, a field or a property.
    if TYPE_CHECKING:

        @property
        def splits(self) -> Sequence[str]:
            """The names of its splits, such as `("train", "valid")`."""

        @property
        def fields(self) -> Sequence[str]:
            """The columns that are encoded; by default `("text",)`. The last is predicted."""

        @property
        def values(self) -> Mapping[str, Any]:
            """The other columns, each with its type: int, float, str or `rc.Label`."""

        @property
        def tracks(self) -> Mapping[str, Track]:
            """Arrays with a place for each id, such as a loss mask: an `rc.Track` by name."""

        @property
        def riders(self) -> Sequence[str]:
            """Columns of any Python values, for `encode` and `examples`. Transforms never see them.

            By default they are the tracks, whose columns hold spans.
            """

        @property
        def example_keys(self) -> Sequence[str]:
            """The columns that `examples` gives: by default the fields, values and riders."""

        @property
        def classes(self) -> Mapping[str, Sequence[str]]:
            """The known classes of a label or track, in order. A number is then a place in them."""

        @property
        def cut_splits(self) -> Sequence[str]:
            """The splits that it cuts from train's text. Train then loses their copies.

            By default they are those of the problems in its options.
            """

        @property
        def allow_overlap(self) -> bool:
            """If false, it is an error that over half of valid or test is also in train."""

        @property
        def citation(self) -> str:
            """What to cite for the text. `info` shows it."""

        @property
        def license(self) -> str:
            """The licence of the text. `info` shows it."""

    else:
        fields = ("text",)
        values = tracks = classes = types.MappingProxyType({})
        riders = property(lambda self: tuple(self.tracks))
        example_keys = property(lambda self: (*self.fields, *self.values, *self.riders))
        cut_splits = property(lambda self: _nested_cuts(self))
        allow_overlap = True
        citation = ""
        license = ""

    def _summary(self) -> str:
        return f": {', '.join([*self.fields, *self.values])}"

    @abc.abstractmethod
    def read(self, part: Any) -> Iterator[Block]:
        """The rows of one part, in blocks of `{field: strings}`, the same on every call."""

    def parts(self, split: str) -> Sequence[Any]:
        """The split's units of parallel work, in order. Each is picklable and read by itself."""
        return [split]

    def part_readers(self, split: str) -> list[PartReader]:
        """For the core: each of the split's parts as an object that reads and checks it."""
        columns = Columns.of(self.fields, self.values, self.riders)
        title = title_of(self)
        readers = []
        for number, part in enumerate(self.parts(split)):
            place = f"part {number} of {split!r} ({quote(part, 200)})"
            reader = PartReader(self.read, part, columns, title, place)
            if isinstance(part, PartReader):  # It hands on the parts of a transformed problem.
                reader = reader._replace(is_surveyed=part.is_surveyed)
            readers.append(reader)
        return readers

    def files(self, split: str) -> Sequence[Path | Source]:
        """Every file that the split is read from; a dataset is rebuilt when one changes."""
        return [*find_files(named_files(self)), *self.nested_files(split)]

    def part_files(self, part: Any) -> Mapping[str, Path | Source] | None:
        """The files that `part` is read from, by their names in origins. It lets `update` skip it.

        Give them only if the part's rows depend on nothing but these files, those of no part,
        the part itself and the options. With None, an update encodes the part again.
        """
        return None

    def encode(self, block: Block, encoders: Mapping[str, Encoder]) -> Encoded | None:
        """Override it to encode for itself, after any transforms, given each field's encoder.

        `block` has the riders too. The rows get no EOS, frame or start token but those given here.
        """
        return None

    def chat_template(self, encoder: Encoder) -> str | None:
        """The Jinja template with which `encode` renders conversations. The dataset keeps it."""
        return None

    @property
    def encodes_itself(self) -> bool:
        """Whether it overrides `encode`."""
        return type(self).encode is not Problem.encode

    def nested_files(self, split: str) -> list[Any]:
        """The files of the components in its fields. A fingerprint covers them in any case."""
        found: list[Any] = []
        for inner in _inner_problems(self):
            for each in inner.splits:
                try:
                    found += all_files(inner, each)
                except (Error, OSError):
                    if each == split:  # Any split may be read, but only this one must be there.
                        raise
        return list(dict.fromkeys(found))

    def audit(self, splits: Sequence[str], rows: Problem) -> Mapping[str, Sequence[str]]:
        """Check `splits` before they are encoded: raise an error, or return notes by split.

        `rows` is this problem with any transforms that follow it.
        """
        return {}

    def default_encoder(self) -> Encoder | str:
        """The encoder, or the name of the one, to use where the user names none."""
        return "subword"

    def fit_texts(self) -> Iterator[Block]:
        """The blocks that a vocabulary is learned from: up to 16 MiB spread over train."""
        if "train" not in self.splits:
            raise ConfigError(
                "There is no train split to learn a vocabulary from. Give one, or use an encoder "
                "that needs none, such as that of another dataset (--encoder-from DIR)."
            )
        return even_sample([part.blocks() for part in self._stored_parts("train")])

    @property
    def fit_texts_is_sample(self) -> bool:
        """Whether an encoder that counts every word may read all of train instead."""
        return type(self).fit_texts is Problem.fit_texts

    def published_counts(self, split: str) -> Mapping[str, int]:
        """The split's official `examples` or `words`; a copy that differs is marked as such."""
        return {}

    def remarks(self) -> Sequence[str]:
        """What else a reader of results should know about this copy; kept in the manifest."""
        return ()

    def then(self, *transforms: Any) -> Problem:
        """This problem with its rows put through `transforms`: instances, names or tables."""
        followed: Problem = make(
            "problem", "transformed", {"problem": self, "transforms": transforms}
        )
        return followed

    def as_stored(self, workplace: Workplace | None = None) -> Problem:
        """The rows that `prepare` stores: those of `read`, less train's copies of `cut_splits`."""
        return self.then().as_stored(workplace) if self.cut_splits or workplace else self

    def dropped(self, split: str) -> Iterator[Dropped]:
        """The rows that `split` loses to transforms or as copies of valid, with rule and origin."""
        return self.then().dropped(split)

    def unfiltered(self) -> Problem:
        """The same rows, and also those that train loses to filters or to `valid_fraction`."""
        return self

    def examples(
        self,
        split: str,
        *,
        num_samples: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        num_shards: int = 1,
        shard_id: int = 0,
        equal_shards: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """The rows of `split`, or of every split for "all", as `{column: text or value}`.

        A shard is a consecutive range of the unshuffled rows. Each row is in one shard, unless
        `equal_shards` fills the last shards with rows from the start. `shuffle` reorders the shard,
        and `num_samples` then limits its length.
        """
        selection = RowSelection(split, num_samples, num_shards, shard_id, equal_shards)
        return selection.examples(self._stored_parts(split), self.example_keys, shuffle, seed)

    def count(
        self,
        split: str,
        *,
        num_samples: int | None = None,
        num_shards: int = 1,
        shard_id: int = 0,
        equal_shards: bool = False,
    ) -> int:
        """How many rows `examples` yields with the same arguments, counted from the files."""
        selection = RowSelection(split, num_samples, num_shards, shard_id, equal_shards)
        return selection.count(self._stored_parts(split))

    def _stored_parts(self, split: str) -> list[PartReader]:
        splits = named_splits(self.splits, [split])
        stored = self.as_stored()
        return [part for each in splits for part in stored.part_readers(each)]


def forwarded(name: str) -> Any:
    """In a `Wrapper`: the attribute or method of this name that its inner problem has."""
    return property(operator.attrgetter(f"_inner.{name}"))


class Wrapper(Problem):
    """A problem whose rows come from another, which it has as `_inner`."""

    fields = forwarded("fields")
    values = forwarded("values")
    classes = forwarded("classes")
    tracks = forwarded("tracks")
    riders = forwarded("riders")
    example_keys = forwarded("example_keys")
    part_files = forwarded("part_files")
    encode = forwarded("encode")
    encodes_itself = forwarded("encodes_itself")
    chat_template = forwarded("chat_template")
    default_encoder = forwarded("default_encoder")
    fit_texts_is_sample = forwarded("fit_texts_is_sample")

    def nested_files(self, split: str) -> list[Any]:
        return []  # Its own `files` has those of the inner problem that count.


def check_declaration(problem: Problem) -> None:
    Columns.of(problem.fields, problem.values, list({*problem.riders, *problem.tracks}))
    for name, track in problem.tracks.items():
        if not isinstance(track, Track) or track.field not in problem.fields:
            raise PluginError(
                f"The track {name!r} must be an rc.Track of one of the fields "
                f"{quote(problem.fields)}, not {quote(track)}."
            )
    splits = problem.splits
    if isinstance(splits, str) or not splits or not all(map(is_plain_name, splits)):
        raise PluginError(
            f"The splits of {type(problem).__name__} must be a tuple of names made of letters, "
            f"digits and _.+-, not {quote(splits)}."
        )


def all_files(problem: Problem, split: str) -> list[Any]:
    return [*problem.files(split), *problem.nested_files(split)]


def _inner_problems(problem: Problem) -> list[Problem]:
    return [each for each in held_by(problem) if isinstance(each, Problem)]


def _nested_cuts(problem: Problem) -> list[str]:
    cut = {split for inner in _inner_problems(problem) for split in inner.cut_splits}
    return [split for split in problem.splits if split in cut] if cut else []


@contextlib.contextmanager
def if_at_hand() -> Iterator[None]:
    """Give up on a split's files if they are missing or would need a download."""
    with contextlib.suppress(Error, OSError), downloads_suspended():
        yield
