"""Every exporter on a dataset that has values, and an encoder for each field."""

import json
import struct

import attrs
import pyarrow.parquet as pq
import pytest

import registry_core as rc
from small_datasets import Numbers
from tfrecords import read_examples

ROWS = {
    "source": ["owl moss", "fern", "owl"],
    "target": ["70000 5", "", "9"],
    "kind": ["plant", "bird", "plant"],
    "year": [-(2**63), 0, 2**63 - 1],
    "score": [0.1, -2.5, 1e-50],
    "url": ["é\n", "", "猫" * 100],
}
VALUES = {name: ROWS[name] for name in ("year", "score", "url")} | {"kind": [1, 0, 1]}


@attrs.frozen
class Labelled(rc.Problem):
    last_score: float = ROWS["score"][-1]
    splits = ("train",)
    fields = ("source", "target")
    values = {"kind": rc.Label, "year": int, "score": float, "url": str}  # noqa: RUF012

    def parts(self, split):
        return [(0, 2), (2, 3)]

    def read(self, part):
        rows = ROWS | {"score": [*ROWS["score"][:-1], self.last_score]}
        yield {name: column[slice(*part)] for name, column in rows.items()}


def prepare(folder, **options):
    encoders = {"source": "word", "target": Numbers(2**20)}
    return rc.prepare(Labelled(**options), encoders, out=folder / "ids", workers=1)


@pytest.fixture
def data(tmp_path):
    return prepare(tmp_path)


def ids(data):
    return {field: [row[field].tolist() for row in data["train"]] for field in data.fields}


def test_parquet_has_a_column_for_each_value_and_describes_each_vocabulary(data, tmp_path):
    rc.exporter("parquet").export(data, tmp_path / "out")

    table = pq.read_table(tmp_path / "out/train.parquet")
    about = json.loads(table.schema.metadata[b"registry_core"])
    assert table.to_pydict() == ids(data) | VALUES
    assert about["classes"] == {"kind": ["bird", "plant"]}
    assert about["fields"]["source"]["vocab_size"] == data.encoders["source"].vocab_size
    assert about["fields"]["target"]["vocab_size"] == about["vocab_size"] == 2**20


def test_hugging_face_datasets_knows_the_names_of_a_label(data, tmp_path):
    datasets = pytest.importorskip("datasets")
    rc.exporter("parquet").export(data, tmp_path / "out")

    features = datasets.Features.from_arrow_schema(pq.read_schema(tmp_path / "out/train.parquet"))

    assert features["kind"].names == ["bird", "plant"]
    assert list(features) == list(ROWS)


def test_tfrecord_has_a_feature_for_each_value_and_a_vocabulary_for_each_field(data, tmp_path):
    out = tmp_path / "out"

    rc.exporter("tfrecord", name="p", train_shards=1, features={"kind": "label"}).export(data, out)

    examples = read_examples(out / "p-train-00000-of-00001")
    assert {name: [example[name] for example in examples] for name in examples[0]} == {
        "inputs": ids(data)["source"],
        "targets": ids(data)["target"],
        "label": [[1], [0], [1]],
        "year": [[year] for year in ROWS["year"]],
        "score": [list(struct.unpack("f", struct.pack("f", score))) for score in ROWS["score"]],
        "url": [[url.encode()] for url in ROWS["url"]],
    }
    assert json.loads((out / "classes.p.label.json").read_text()) == ["bird", "plant"]
    assert [path.name for path in out.glob("vocab*")] == ["vocab.p.tokens.source"]
    assert "owl" in (out / "vocab.p.tokens.source").read_text()


def test_tfrecord_never_turns_a_value_into_infinity_or_into_another_feature(tmp_path):
    data = prepare(tmp_path, last_score=1e39)

    with pytest.raises(rc.DataError, match=r"'score' holds 1e\+39"):
        rc.exporter("tfrecord").export(data, tmp_path / "out")
    with pytest.raises(rc.ConfigError, match="its own"):
        rc.exporter("tfrecord", features={"kind": "targets"}).export(data, tmp_path / "out")


def test_megatron_gives_each_field_the_id_type_of_its_own_vocabulary(data, tmp_path):
    rc.exporter("megatron").export(data, tmp_path / "out")

    for field, width in (("source", 2), ("target", 4)):
        wanted = [number.to_bytes(width, "little") for row in ids(data)[field] for number in row]
        assert (tmp_path / f"out/train_{field}_document.bin").read_bytes() == b"".join(wanted)


def test_text_decodes_each_field_with_its_own_encoder(data, tmp_path):
    rc.exporter("text").export(data, tmp_path / "out")

    for field in data.fields:
        assert (tmp_path / f"out/train.{field}").read_text().splitlines() == ROWS[field]


@pytest.mark.parametrize("name", ["megatron", "text"])
def test_an_exporter_with_no_place_for_values_names_them(data, tmp_path, caplog, name):
    rc.exporter(name).export(data, tmp_path / "out")

    assert "left out the values 'kind', 'year', 'score', 'url'" in caplog.text
