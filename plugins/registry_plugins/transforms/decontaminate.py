"""The transform `decontaminate`."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.transforms._fields import OnFields
from registry_plugins.transforms._words import Hashes, plain_words

_USUAL_SPLITS = ("train", "valid", "test")
_USUAL_NGRAM, _FEWEST_WORDS = 13, 8
_SIZE = np.uint64(2**16 - 1)  # The bits of a key that say how many words it stands for.


class _Index(NamedTuple):
    """What is sought of one split or problem."""

    rows: rc.HeldOut
    runs: rc.io.HashSet
    sizes: list[int]


def _with_problems(against: Iterable[Any] | None) -> tuple[str | rc.Problem, ...] | None:
    """Each name of a problem as that problem, so that a fingerprint covers its files."""

    def found(name: Any) -> Any:
        try:
            return rc.problem(name) if isinstance(name, str) and name not in _USUAL_SPLITS else name
        except rc.NotFoundError:
            return name

    return None if against is None else tuple(map(found, against))


@attrs.frozen
class Decontaminate(OnFields):
    """Drops from train the rows that repeat a held-out row, or a row of a benchmark.

    `against` lists splits, by default valid and test, and other problems, by name or as tables. A
    problem stands for every field of its held-out splits, or of train if it has no other.

    Rows are copies if all their fields, or those in `fields`, are equal or swapped, whatever their
    white space. A held-out row with no target is known by its source. With `ngram`, which is 13 if
    a problem is named, a row also goes if a field shares that many words in a row with a held-out
    field, or holds the whole of one with 8 words or more. Case and punctuation do not count there.
    """

    against: tuple[str | rc.Problem, ...] | None = attrs.field(
        default=None, converter=_with_problems
    )
    ngram: int | None = None

    drops_rows = True
    lists_nested_files = True  # So that a benchmark's train need not be here.

    def __attrs_post_init__(self) -> None:
        if self.ngram is not None:
            rc.check_integer("ngram", self.ngram, 1, 10_000)
        elif self._problems:
            object.__setattr__(self, "ngram", _USUAL_NGRAM)

    def files(self) -> list[Any]:
        pairs = [(problem, split) for problem in self._problems for split in _held_out(problem)]
        return [file for p, split in pairs for file in (*p.files(split), *p.nested_files(split))]

    def surveyed_splits(self, splits: Sequence[str]) -> Sequence[str]:
        named = [each for each in self.against or () if isinstance(each, str)]
        self.require("against", named, splits, " No problem has that name either.")
        usual = [split for split in ("valid", "test") if split in splits]
        if not (usual if self.against is None else self.against):
            raise rc.ConfigError(
                "The transform 'decontaminate' has nothing to compare with. Name a split or a "
                "problem in `against`."
            )
        return usual if self.against is None else named

    def survey(self, survey: rc.Survey, split: str) -> list[dict[str, _Index]]:
        splits = [each for each in self.surveyed_splits(survey.problem.splits) if each != split]
        groups = {each: [each] for each in splits} if self.against else {"": splits}
        indexes = {name: self._index(survey, each, self.fields) for name, each in groups.items()}
        for problem in self._problems:
            name = _title(problem, indexes)
            indexes[name] = self._index_of_problem(survey.of(problem))
        return [indexes] * len(survey.parts(split))

    def flag(self, block: rc.Block, finding: dict[str, _Index], first_row: int) -> dict[str, Any]:
        hits = {name: index.rows.copies_in(block) for name, index in finding.items()}
        if not self.ngram:
            return hits
        for words in map(plain_words, self.texts(block)):
            for size in sorted({size for index in finding.values() for size in index.sizes}):
                runs = words.runs(size)
                for name, index in finding.items():
                    firsts = np.flatnonzero(index.runs.may_contain(runs))
                    firsts = firsts[index.runs.contains(_keys(runs[firsts], size))]
                    rows = words.rows_of(firsts, size)
                    hits[name][rows[rows >= 0]] = True
        return hits

    @property
    def _problems(self) -> list[rc.Problem]:
        return [each for each in self.against or () if not isinstance(each, str)]

    def _index(self, survey: rc.Survey, splits: list[str], fields: Any) -> _Index:
        keys_of = functools.partial(_keys_of_runs, self.ngram or 0, fields)
        runs = survey.hashes(splits if self.ngram else (), keys_of)
        sizes = np.unique(runs.hashes[:, 0] & _SIZE).tolist()
        return _Index(survey.held_out(splits, fields), runs, sizes)

    def _index_of_problem(self, survey: rc.Survey) -> _Index:
        """A row is also a copy if it is just one of the fields, such as a question."""
        splits, fields = _held_out(survey.problem), survey.problem.fields
        index = self._index(survey, splits, None)
        alone = [survey.held_out(splits, [field]) for field in fields if len(fields) > 1]
        keys = rc.io.HashSet(each.keys.hashes for each in [index.rows, *alone])
        return index._replace(rows=rc.HeldOut(keys, self.fields))


def _keys_of_runs(ngram: int, fields: Sequence[str] | None, block: rc.Block) -> Hashes:
    """Of each run of `ngram` words, and of each whole text that is shorter but not too short."""
    keys = []
    for field in fields or rc.fields_of(block):
        words = plain_words(rc.Texts.of(block[field]))
        keys.append(_keys(words.runs_by_row(ngram)[0], ngram))
        sizes = np.diff(words.offsets)
        for size in np.unique(sizes[(sizes >= _FEWEST_WORDS) & (sizes < ngram)]).tolist():
            keys.append(_keys(words.runs(size)[words.offsets[:-1][sizes == size]], size))
    return np.concatenate(keys)


def _keys(runs: Hashes, size: int) -> Hashes:
    return np.column_stack([runs & ~_SIZE | np.uint64(size), runs])


def _held_out(problem: rc.Problem) -> list[str]:
    return [split for split in problem.splits if split != "train"] or ["train"]


def _title(problem: rc.Problem, taken: Iterable[str]) -> str:
    try:
        name = str(rc.describe(problem)["name"])
    except rc.ConfigError:  # It was never registered.
        name = type(problem).__name__
    count = sum(each.partition(" ")[0] == name for each in taken)
    return f"{name} {count + 1}" if count else name


@rc.hookimpl
def register_transforms() -> dict[str, type[rc.Transform]]:
    return {"decontaminate": Decontaminate}
