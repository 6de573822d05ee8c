"""Every check of the kit catches a plugin with that fault, and passes the one without it."""

import itertools
import json
import shutil
import threading
from pathlib import Path

import attrs
import numpy as np
import pytest

import registry_core as rc
from registry_core.registry.lookup import kind_named
from registry_core.testing.runner import run_checks

ticks = itertools.count()


@attrs.frozen
class Flawed:
    fault: str = ""
    lock: object = None


@attrs.frozen
class Problem(Flawed, rc.Problem):
    splits = ("train",)

    tracks = property(lambda self: {"text_mask": rc.Track("text")})

    def parts(self, split):
        return [0, 1, 2]

    def default_encoder(self):
        return "subwrod" if self.fault == "encoder" else "subword"

    def read(self, part):
        if self.fault == "unlisted":
            Path(__file__).parents[2].joinpath("pyproject.toml").read_text()
        if self.fault == "order":
            vars(self)["turn"] = part = (vars(self).get("turn", -1) + 1) % 3
        texts = {"bytes": [b"owl"], "string": "owl", "again": [str(next(ticks))], "empty": []}
        column = texts.get(self.fault, [f"owl {part}"])
        spans = [(0, 99 if self.fault == "span" else 1)]
        yield {"text": column, "text_mask": [spans] * len(column)}


@attrs.frozen
class CountingProblem(Problem):
    tracks = property(lambda self: {})

    def read(self, part):
        yield {"text": ["owl"]}

    def encode(self, block, encoders):
        return rc.Encoded({"text": rc.Ragged.from_rows([[2 + next(ticks) % 2]])})


@attrs.frozen
class Transform(rc.Transform):
    fault: str = ""
    lock: object = None

    def apply(self, block):
        ends = {"again": str(next(ticks)), "blocks": str(len(block["text"]))}
        texts = [text + ends.get(self.fault, "!") for text in block["text"]]
        return {**block, "other" if self.fault == "column" else "text": texts}


@attrs.frozen
class Encoder(Flawed, rc.Encoder):
    learned: bool = False

    @property
    def needs_fit(self):
        return not self.learned

    @property
    def vocab_size(self):
        return 100 if self.fault == "range" else 0x110001

    @property
    def specials(self):
        return rc.Specials(eos={"no eos": None, "far eos": 2**30}.get(self.fault, 0))

    def fit(self, blocks):
        if self.fault == "in place":
            object.__setattr__(self, "learned", True)
        return attrs.evolve(self, learned=True)

    def encode(self, text):
        ids = [ord(character) + 1 for character in text]
        if self.fault == "set order":
            return [ord(letter) + 1 for letter in set(text)]
        return ids + {"eos": [0], "again": [next(ticks) + 1]}.get(self.fault, [])

    def encode_batch(self, texts):
        return rc.Ragged.from_rows(self.encode(t) for t in texts if t or self.fault != "batch")

    def decode(self, ids):
        return "".join(chr(number - 1 + (self.fault == "decode")) for number in ids)

    def encode_offsets(self, texts):
        ids, starts, ends = super().encode_offsets(texts)
        return ids, starts, rc.Ragged(ends.values + (self.fault == "offsets"), ends.offsets)

    def decode_rows(self, rows):
        return [self.decode(ids) for ids in rows.tolist() if ids or self.fault != "rows"]

    def save(self, folder):
        (folder / "saved").write_text(str(folder) if self.fault == "path" else self.fault)

    @classmethod
    def load(cls, folder):
        return cls(learned=(folder / "saved").read_text() != "forgets")


@attrs.frozen
class Sampler(Flawed, rc.Sampler):
    size = 1000

    def draw(self, n, rng):
        rng = np.random.default_rng() if self.fault == "seed" else rng
        if self.fault == "skew":
            return (rng.random(n) ** 1.05 * self.size).astype(int)
        return rng.integers(self.size + (self.fault == "range"), size=n)

    def probability(self, ids):
        taught = vars(self).get("taught", 0) * (-1.0) ** ids
        return (np.full(ids.shape, 2.0 if self.fault == "sum" else 1.0) + taught) / self.size

    def update(self, ids):
        vars(self)["taught"] = 0.5 * (self.fault == "state")


@attrs.frozen
class Exporter(Flawed, rc.Exporter):
    def export(self, dataset, out):
        if self.fault == "wipes":
            shutil.rmtree(out)
            out.mkdir()
        for name in ["train"] if self.fault == "split" else dataset:
            rows = [[ids.tolist() for ids in row.values()] for row in dataset[name]]
            (out / name).write_text(json.dumps([rows, self.fault == "again" and next(ticks)]))


@attrs.frozen
class EmbeddingFormat(Flawed, rc.EmbeddingFormat):
    def write(self, table, path):
        vectors = table.vectors.astype(float).round(6) if self.fault == "rounds" else table.vectors
        words = [word.strip() if self.fault == "words" else word for word in table.words]
        path.write_text(
            json.dumps([vectors.tolist(), words, self.fault == "again" and next(ticks)])
        )

    def read(self, path):
        try:
            vectors, words, _ = json.loads(path.read_text())
        except () if self.fault == "cut" else ValueError as error:  # noqa: B030
            raise rc.DataError(f"{path} is cut short.") from error
        return rc.Embeddings(np.array(vectors, np.float32), words)

    def write_blocks(self, blocks, path):
        super().write_blocks(itertools.islice(blocks, 1 if self.fault == "blocks" else None), path)


@attrs.frozen
class Layout(Flawed, rc.Layout):
    batch_size: int = 4

    def plan(self, units):
        order, epoch = units.shuffled(), units.seeds[1]
        is_random = self.fault == ("chance" if units.sources is None else "round")
        order = np.roll(order, next(ticks)) if is_random else order
        order = order[:-1] if self.fault == "drops" else order
        return rc.Plan.in_order(order, self.batch_size + epoch * (self.fault == "grows"))

    def finish(self, batch, noise):
        return batch | {"draw": noise.uniform(1) + next(ticks) * (self.fault == "noise")}


@attrs.frozen
class SeededLayout(Layout):
    seed: int = 0


@attrs.frozen
class Objective(Flawed, rc.Objective):
    def apply(self, ids, mask, lengths, noise):
        draw = {"width": ids.shape[1], "again": next(ticks) % 999}.get(self.fault, 0)
        if self.fault == "empty" and not len(ids):
            ids, mask = np.zeros((1, 1), np.int64), np.zeros((1, 1), np.bool_)
            return {"text": ids, "text_mask": mask}
        inputs = np.where(noise.uniform(ids.shape[1], draw) < 0.5, 0, ids)
        return {"text": ids, "text_input": inputs, "text_mask": mask}

    def scored(self, lengths, tokens):
        return {"text": lengths if self.fault == "total" else tokens}


CLASSES = {
    "layout": lambda *fault, **lock: (SeededLayout if "seed" in fault else Layout)(*fault, **lock),
    "objective": Objective,
    "problem": Problem,
    "transform": Transform,
    "encoder": Encoder,
    "sampler": Sampler,
    "exporter": Exporter,
    "embedding_format": EmbeddingFormat,
}
FAULTS = [
    ("problem", "bytes", "every split yields blocks of strings", "bytes"),
    ("problem", "span", "its tracks and own encoding fit its rows", "lie within"),
    ("problem", "string", "every split yields blocks of strings", "list of strings"),
    ("problem", "empty", "every split yields blocks of strings", "`splits`"),
    ("problem", "again", "a second read gives the same rows", "Start afresh"),
    ("problem", "order", "parts can be read in any order", "into the part itself"),
    ("problem", "unlisted", "files lists every file that is read", "Return that from files"),
    ("problem", "encoder", "its default encoder exists", "Did you mean 'subword'"),
    ("transform", "column", "it gives the columns that it declares", "dicts with the keys"),
    ("transform", "again", "a second pass gives the same rows", "Keep nothing between blocks"),
    ("transform", "blocks", "the size of blocks does not matter", "each row by itself"),
    ("encoder", "in place", "fit returns a new fitted encoder", "attrs.evolve"),
    ("encoder", "again", "the same text always gives the same ids", "neither chance nor"),
    ("encoder", "set order", "the same text always gives the same ids", "sort a set"),
    ("encoder", "no eos", "special ids are in the vocabulary", "with an eos"),
    ("encoder", "far eos", "special ids are in the vocabulary", "Count them in vocab_size"),
    ("encoder", "range", "ids are in the vocabulary and hold no eos", "Raise vocab_size"),
    ("encoder", "eos", "ids are in the vocabulary and hold no eos", "the core appends it"),
    ("encoder", "batch", "encode batch equals encode", "empty ones included"),
    ("encoder", "rows", "decode rows equals decode", "empty ones included"),
    ("encoder", "offsets", "offsets lie in order within the text", "characters"),
    ("encoder", "decode", "decode undoes encode", "the inverse of encode"),
    ("encoder", "path", "it is the same after saving", "no paths or times"),
    ("encoder", "forgets", "it is the same after saving", "all that was learned"),
    ("layout", "seed", "its options are its own", "Rename"),
    ("layout", "drops", "every epoch holds each unit once in equally many batches", "each number"),
    ("layout", "grows", "every epoch holds each unit once in equally many batches", "units_per"),
    ("layout", "noise", "any number of ranks is served the same rows", "from noise"),
    ("layout", "chance", "a resume at any step gives the unbroken run", "units.seeds"),
    ("layout", "round", "it resumes in a mixture too", "units.seeds"),
    ("objective", "total", "its totals are the sums of its masks", "`scored`"),
    ("objective", "width", "a row does not depend on its batch", "by row and by place"),
    ("objective", "empty", "it takes a batch of no rows", "no rows"),
    ("objective", "again", "a resume gives the unbroken run", "only from noise"),
    ("sampler", "sum", "probabilities sum to one", "Divide the weights"),
    ("sampler", "range", "draws are ids below size", "Keep them below size"),
    ("sampler", "seed", "the same seed gives the same draws", "from the rng"),
    ("sampler", "skew", "draws match the probabilities", "the same distribution"),
    ("sampler", "state", "what it learns is in its state", "all that update changes"),
    ("exporter", "split", "every split and field is exported", "every split"),
    ("exporter", "again", "a second export gives the same bytes", "no times or paths"),
    ("exporter", "wipes", "other files are left alone", "Write only new files"),
    ("embedding_format", "rounds", "a table comes back bit for bit", "9 significant digits"),
    ("embedding_format", "words", "an awkward word is kept or refused", "raise an rc.DataError"),
    ("embedding_format", "cut", "a cut file raises nothing but a data error", "that names it"),
    ("embedding_format", "blocks", "blocks equal the whole table", "the same rows"),
    ("embedding_format", "again", "it survives pickling and writes the same bytes", "no times"),
]


def results(kind, make):
    return dict(run_checks(kind_named(kind), make))


@pytest.mark.parametrize("kind", CLASSES)
def test_a_sound_plugin_passes_and_every_check_has_a_fault_to_catch(kind):
    found = results(kind, CLASSES[kind])

    assert set(found.values()) == {None}
    covered = {check for each, _, check, _ in FAULTS if each == kind}
    assert set(found) - covered <= {"it can be registered", "it survives pickling"}


@pytest.mark.parametrize(("kind", "fault", "check", "advice"), FAULTS)
def test_a_fault_is_caught_with_advice(kind, fault, check, advice):
    assert advice in results(kind, lambda: CLASSES[kind](fault))[check]


@pytest.mark.parametrize("kind", CLASSES)
def test_a_plugin_that_cannot_be_pickled_is_caught(kind):
    found = results(kind, lambda: CLASSES[kind](lock=threading.Lock()))

    (failure,) = [found[check] for check in found if "pickling" in check]
    assert "make locks inside methods" in failure


def test_a_problem_whose_encoding_keeps_state_is_caught():
    found = results("problem", CountingProblem)

    assert "Keep no state" in found["its tracks and own encoding fit its rows"]


def test_a_class_without_attrs_is_caught():
    class Plain(rc.Exporter):
        def export(self, dataset, out):
            Exporter().export(dataset, out)

    assert "@attrs.frozen" in results("exporter", Plain)["it can be registered"]


def test_the_command_fails_when_a_check_does(corpus, cli):
    result = cli("check", "encoder", "letters", "--set", "vocab_size=300")

    assert result.exit_code == 1
    assert "FAIL  ids are in the vocabulary" in result.stdout and "ok    it can" in result.stdout
