"""An encoder for each field, one vocabulary for several problems, and special tokens in text."""

import attrs
import pytest

import registry_core as rc
from support import snapshot
from toys import Letters, Table

PAIRS = Table({"train": [["die Eule", "the owl"], ["das Moos", "the moss"]]}, ("source", "target"))


def test_each_field_learns_from_its_own_text_and_is_padded_by_its_own_encoder(cli):
    data = rc.prepare(PAIRS, {"source": Letters(eos=7), "target": "word"})

    assert set(data.encoders["target"].tokens()[3:]) == {"the", "owl", "moss"}
    assert data["train"][0]["source"].tolist() == [*Letters().encode("die Eule"), 7]
    assert (data.vocab_size_of("source"), data.vocab_size, len(data["train"].counts("source"))) == (
        300,
        6,
        300,
    )
    with pytest.raises(rc.ConfigError, match=r"encoders\['target'\]"):
        data.encoder  # noqa: B018
    assert "encoder of source" in cli("info", data.path).stdout


def test_separate_vocabularies_are_reused_mended_and_taken_over(corpus, cli, tmp_path):
    (tmp_path / "p.tsv").write_text("die Eule\tthe owl\ndas Moos\tthe moss\n")
    command = ["prepare", "parallel", "--path", tmp_path / "p.tsv", "--out"]
    settings = ["--set=encoders.source=word", "--set=encoders.target.name=word"]
    cli(*command, tmp_path / "a", *settings)
    sound = snapshot(tmp_path / "a")
    next((tmp_path / "a").glob("*/encoder-source/words.txt")).write_text("x")

    cli(*command, tmp_path / "a", *settings, "--force")
    cli(*command, tmp_path / "b", "--encoder-from", tmp_path / "a")

    first, second = rc.load(tmp_path / "a"), rc.load(tmp_path / "b")
    assert snapshot(first.path) == sound and first["train"].digest == second["train"].digest
    assert (
        "Eule" in second.encoders["source"].tokens()
        and "Eule" not in second.encoders["target"].tokens()
    )
    assert "another dataset" in cli(*command, tmp_path / "a", "--encoder=word").stderr


def test_equal_encoders_are_one_and_an_unknown_field_is_refused():
    assert rc.prepare(PAIRS, {"source": "byte", "target": "byte"}).encoder == rc.encoder("byte")
    with pytest.raises(rc.ConfigError, match="Did you mean 'source'"):
        rc.prepare(PAIRS, {"sorce": "byte"})


@attrs.frozen
class Counting(Letters):
    seen: str | None = None
    needs_fit = property(lambda self: self.seen is None)

    def fit(self, blocks):
        return Counting(seen="".join(text for block in blocks for text in block["text"]))


@pytest.mark.parametrize(
    ("weights", "share"), [(None, 0.5), ({"b": 1, "a": 3}, 0.75), ({"a": 0, "b": 2}, 0)]
)
def test_fit_takes_each_problems_share_whatever_its_size(weights, share):
    problems = {
        "a": Table({"train": [["a" * 40]] * 70}),
        "b": Table({"train": [["b" * 40]] * 5000}),
    }

    seen = rc.fit(Counting(), problems, weights).seen

    assert seen.count("a") / len(seen) == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("weights", [[1], [0, 0], [1, -1], [1, float("nan")], {"x": 1}])
def test_fit_refuses_bad_weights(weights):
    with pytest.raises(rc.ConfigError, match="weight"):
        rc.fit("word", [PAIRS, PAIRS], weights)


def test_a_word_vocabulary_with_no_size_is_counted_over_all_of_train(monkeypatch):
    monkeypatch.setattr("registry_core.rows.sample.SAMPLE_BYTES", 100)

    data = rc.prepare(Table({"train": [[f"word{n}"] for n in range(500)]}), "word")

    assert data["train"].totals().unknown == 0


@attrs.frozen
class Shouting(rc.Encoder):
    inner: rc.Encoder
    needs_fit = property(lambda self: self.inner.needs_fit)
    vocab_size = property(lambda self: self.inner.vocab_size)
    specials = property(lambda self: self.inner.specials)

    def fit(self, blocks):
        return Shouting(
            self.inner.fit({f: [t.upper() for t in c] for f, c in b.items()} for b in blocks)
        )

    def encode(self, text):
        return self.inner.encode(text.upper())

    def decode(self, ids):
        return self.inner.decode(ids)


def test_an_encoder_that_holds_another_is_stored_with_it():
    data = rc.prepare(PAIRS, Shouting(rc.encoder("word")))

    assert data.encoder.decode_batch([data["train"][0]["target"]]) == ["THE OWL"]


def test_a_text_that_ends_in_a_reserved_eos_is_stored_with_one():
    rows = Table({"train": [["A fox.<EOS>"], ["A fox.<EOS> \n"], ["A fox."]]})

    train = rc.prepare(rows, rc.encoder("subword", reserved=["<EOS>"]))["train"]

    assert train[0]["text"].tolist() == train[1]["text"].tolist() == train[2]["text"].tolist()


def test_text_that_is_mostly_markup_is_refused_until_reserved_says_what_it_is(cli, caplog):
    def stories(marked):
        return Table({"train": [["A fox.<EOS>"]] * marked + [["A hen <"], ["EOS> sang."]] * 3})

    few = rc.prepare(stories(2), "subword")
    assert any(r.levelname == "WARNING" and "reserved" in r.message for r in caplog.records)
    with pytest.raises(rc.DataError, match=r"3 of .*'<EOS>'.*`reserved`"):
        rc.prepare(stories(3), "subword")

    assert "spell a special token, which is kept as plain text: 2" in cli("info", few.path).stdout
    assert len(rc.prepare(stories(3), rc.encoder("subword", reserved=[]))["train"]) == 9
    assert len(rc.prepare(attrs.evolve(stories(3), published=True), "subword")["train"]) == 9
    assert len(rc.prepare(stories(3), "word")["train"]) == 9
