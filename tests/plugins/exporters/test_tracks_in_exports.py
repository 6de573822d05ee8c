"""An export keeps a dataset's tracks, or refuses it."""

import json

import pyarrow.parquet as pq
import pytest

import registry_core as rc
from tfrecords import read_examples


@pytest.fixture
def data(tmp_path):
    (tmp_path / "a.conll").write_text("Owls B-BIRD\nhunt O\n\nMoss O\n")
    return rc.prepare(rc.problem("tagged", train=tmp_path / "a.conll"), "byte")


def tags(data):
    return [row["tags"].tolist() for row in data["train"]]


def test_parquet_keeps_a_track_and_its_classes(data, tmp_path):
    rc.exporter("parquet").export(data, tmp_path / "out")

    table = pq.read_table(tmp_path / "out/train.parquet")
    assert table["tags"].to_pylist() == tags(data)
    about = json.loads(table.schema.metadata[b"registry_core"])
    assert about["classes"] == {"tags": list(data.classes["tags"])}


def test_tfrecord_keeps_a_track_with_its_negative_numbers(data, tmp_path):
    rc.exporter("tfrecord", train_shards=1).export(data, tmp_path / "out")

    examples = read_examples(tmp_path / "out/tagged-train-00000-of-00001")
    assert [example["tags"] for example in examples] == tags(data)
    assert -100 in examples[0]["tags"]


@pytest.mark.parametrize("name", ["megatron", "text"])
def test_a_format_with_no_place_for_tracks_is_refused(data, tmp_path, name):
    with pytest.raises(rc.ConfigError, match="tags"):
        rc.exporter(name).export(data, tmp_path / "out")
