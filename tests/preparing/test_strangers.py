"""Plugins as people write them: none may be served stale ids, or fail for want of a worker."""

import enum
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest

import registry_core as rc
from small_datasets import prepare_texts
from support import run, texts_of
from toys import Letters, Rows


@attrs.frozen
class Anywhere(rc.Problem):
    """Reads whatever `where` leads to, by its last value."""

    where: object
    splits = ("train",)

    def read(self, split):
        path = self.where
        while not isinstance(path, str | Path):
            path = list(path.values() if isinstance(path, dict) else path)[-1]
        for line in Path(path).read_text().splitlines():
            yield {"text": [line]}


@pytest.mark.parametrize(
    "wrap", [str, lambda p: {"train": p}, lambda p: [("a", p)], lambda p: [str(p)] * 40]
)
def test_a_file_is_tracked_wherever_its_path_lies_in_the_options(tmp_path, wrap):
    for word in ("owl", "moss"):
        (tmp_path / "a.txt").write_text(f"{word}\n" * 3000)

        data = rc.prepare(Anywhere(wrap(tmp_path / "a.txt")), "byte")

        assert texts_of(data, "train") == [word] * 3000


@attrs.frozen
class Skipping(rc.Encoder):
    """Its EOS is a reserved string, which `decode` leaves out."""

    vocab_size = 257
    specials = rc.Specials(eos=256)
    reserved = ("</s>",)

    def reserved_ids(self):
        return [256]

    def encode(self, text):
        return rc.TokenFinder({"</s>": 256}).encode(text, lambda part: list(part.encode()))

    def decode(self, ids):
        return bytes(number for number in self.check_ids(ids) if number < 256).decode()

    def decode_rows(self, rows):
        return self.decode_batch(rows)


@attrs.frozen
class Namesake(Skipping):
    special_tokens: tuple[str, ...] = ("</s>",)
    frame: int = 3


@pytest.mark.parametrize("encoder", [Skipping(), Namesake()])
def test_an_encoder_that_knows_no_newer_hook_keeps_the_text_and_one_eos(encoder, tmp_path):
    split = prepare_texts(tmp_path, ["ab", "cd</s>"], encoder)["train"]

    (batch,) = split.batches(batch_size=2, shuffle=False)

    assert batch["text"].tolist() == [[*b"ab", 256], [*b"cd", 256]]
    assert encoder.decode_batch(batch["text"]) == ["ab", "cd"]


def test_a_reserved_eos_that_decode_leaves_out_is_spelt_as_it_was_listed():
    assert Skipping().named_tokens == {"eos_token": "</s>"}


def test_the_order_of_a_table_counts(tmp_path):
    for word in ("owl", "moss"):
        (tmp_path / word).write_text(word)
    forwards = {word: tmp_path / word for word in ("owl", "moss")}

    found = [rc.prepare(Anywhere(t), "byte") for t in (forwards, dict(reversed(forwards.items())))]

    assert [texts_of(data, "train") for data in found] == [["moss"], ["owl"]]


@attrs.frozen
class TwoFolders(rc.Problem):
    train: Path
    valid: Path
    splits = ("train", "valid")

    def read(self, split):
        yield {"text": [file.read_text() for file in sorted(getattr(self, split).iterdir())]}


def test_a_file_that_moves_to_another_option_makes_another_dataset(tmp_path):
    for name in ("train/1", "train/2", "valid/3"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name[-1])
    problem = TwoFolders(tmp_path / "train", tmp_path / "valid")
    rc.prepare(problem, "byte", workers=1)

    (tmp_path / "train/2").rename(tmp_path / "valid/2")

    assert texts_of(rc.prepare(problem, "byte", workers=1), "valid") == ["2", "3"]


SCRIPT = """
import functools, sys, attrs, registry_core as rc
from helpers.marks import mark

WORD = sys.argv[1]

@functools.cache
def spelt(): return WORD + mark()

@attrs.frozen(slots=False)
class Mine(rc.Problem):
    splits = ("train",)
    @functools.cached_property
    def count(self): return 2
    def parts(self, split): return range(self.count)
    def read(self, part): yield {"text": [spelt()]}

data = rc.prepare(Mine(), "byte", workers=2)
print(*data.encoder.decode_batch([data["train"][0]["text"]]), data.path.name)
"""


def test_a_scripts_arguments_helpers_and_caches_are_all_honoured(tmp_path):
    (tmp_path / "helpers").mkdir()
    (tmp_path / "script.py").write_text(SCRIPT)
    found = []
    for word, mark in [("owl", "!"), ("moss", "!"), ("owl", "??"), ("owl", "!")]:
        (tmp_path / "helpers/marks.py").write_text(f"def mark(): return {mark!r}")
        result = run(sys.executable, "-B", tmp_path / "script.py", word)
        assert result.returncode == 0, result.stderr
        found.append(result.stdout.split())

    assert [text for text, _ in found] == ["owl!", "moss!", "owl??", "owl!"]
    assert found[0] == found[-1]


def test_code_that_was_edited_after_its_import_is_not_taken_for_the_new_code(tmp_path):
    source = (
        "import attrs, registry_core as rc\n@attrs.frozen\nclass P(rc.Problem):\n"
        "    splits = ('train',)\n    def read(self, part): yield {'text': ['owl']}\n"
    )
    (tmp_path / "m.py").write_text(source)
    show = "d = rc.prepare(m.P(), 'byte'); print(len(d['train'][0]['text']))"
    edit = f"time.sleep(0.05); open('m.py', 'w').write({source.replace('owl', 'lantern')!r})"
    start = "import time, m, registry_core as rc"

    old, new = (
        run(sys.executable, "-Bc", "; ".join(steps), cwd=tmp_path).stdout
        for steps in ([start, edit, show], [start, show])
    )

    assert (old, new) == ("4\n", "8\n")


class Case(enum.Enum):
    LOWER = "lower"


@attrs.frozen(eq=False)
class Merging(Letters):
    merges: object = None
    case: Case = Case.LOWER

    def encode(self, text):
        return [self.merges.get(tuple(text.encode()), 1)]


def test_an_encoder_stored_as_its_options_keeps_their_types():
    merges = {(97, 98): 7, b"x": [(1, 2), {3}], 5: frozenset("ab"), "s": rc.Specials(1), "a": None}

    data = rc.prepare(Rows(text=("ab",)), Merging(merges=merges | {"a": np.arange(3, dtype="i2")}))

    assert data["train"][0]["text"].tolist() == [7, 0]
    assert (data.encoder.merges | {"a": None}, data.encoder.case) == (merges, Case.LOWER)
    assert data.encoder.merges["a"].dtype == "i2"


@attrs.frozen
class Forgetful(Letters):
    extra: int = attrs.field(init=False, default=0)

    def encode(self, text):
        return [1 + self.extra]


def test_an_encoder_that_would_be_stored_without_its_state_is_refused():
    encoder = Forgetful()
    object.__setattr__(encoder, "extra", 5)

    with pytest.raises(rc.PluginError, match="stored and loaded"):
        rc.prepare(Rows(text=("ab",)), encoder)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_exception_is_reported_with_the_plugins_own_line(corpus, workers):
    corpus.switch("raise-valid-0000").touch()

    with pytest.raises(rc.PluginError, match=r"a slip in the plugin \(.*toys\.py, line \d+\)"):
        rc.prepare(corpus.problem(), workers=workers)


@attrs.frozen
class Language(rc.Problem):
    data_dir: str
    language: str = "en"
    splits = ("train",)

    def read(self, split):
        yield {"text": [Path(self.data_dir, self.language).read_text()]}


def test_a_word_that_is_a_folders_name_by_chance_is_not_a_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("texts").mkdir()
    Path("texts/en").write_text("owl")

    first, second = (rc.prepare(Language("texts"), "byte", out="en") for _ in range(2))
    Path("texts/en").write_text("moss")

    assert first.fingerprint == second.fingerprint
    with pytest.raises(rc.ConfigError, match="have changed"):
        rc.prepare(Language("texts"), "byte", out="en")


def test_an_exception_while_learning_names_the_plugin_and_the_part(corpus):
    corpus.switch("raise-train-0002").touch()

    with pytest.raises(rc.PluginError, match=r"'toy'.*'train-0002'.*a slip"):
        rc.prepare(corpus.problem(), "subword", workers=1)
