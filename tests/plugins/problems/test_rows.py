import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import registry_core as rc
from registry_plugins.problems._own_text import memory as module

RECORDS = [{"id": n, "text": f"moss {n}", "t": {"de": f"Moos {n}"}} for n in range(50)]
TEXTS = [record["text"] for record in RECORDS]


def table(kind):
    if kind == "pandas":
        return pytest.importorskip("pandas").DataFrame(RECORDS, index=range(50, 0, -1))
    if kind == "datasets":
        backwards = pytest.importorskip("datasets").Dataset(
            pa.Table.from_pylist(RECORDS[::-1]), fingerprint="rows"
        )
        return backwards.select(range(49, -1, -1)).with_format("numpy")
    return pa.Table.from_pylist(RECORDS) if kind == "arrow" else RECORDS


@pytest.mark.parametrize("kind", ["dicts", "pandas", "arrow", "datasets"])
def test_a_table_gives_texts_pairs_and_values(monkeypatch, kind):
    monkeypatch.setattr(module, "_LEAST_PART_ROWS", 7)
    pairs = rc.problem(
        "rows", test=table(kind), source_field="t.de", target_field="text", values={"id": "int"}
    )

    assert [row["text"] for row in rc.problem("rows", train=table(kind)).examples("train")] == TEXTS
    assert list(pairs.examples("test"))[49] == {"source": "Moos 49", "target": "moss 49", "id": 49}
    with pytest.raises(rc.DataError, match=r"row 1: .*no field 'body'.*text"):
        rc.problem("rows", train=table(kind), field="body").count("train")


@pytest.mark.parametrize("make", [list, tuple, np.array, pa.array])
def test_strings_give_the_ids_of_their_file(tmp_path, make):
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    problems = (
        rc.problem("rows", train=make([*TEXTS, " "])),
        rc.problem("text", path=tmp_path / "a.txt"),
    )

    assert len({rc.prepare(each, "byte", workers=1)["train"].digest for each in problems}) == 1


def test_columns_called_source_and_target_are_a_pair():
    pairs = [{"source": "Moos", "target": "moss"}]

    assert list(rc.problem("rows", train=pairs).examples("train")) == pairs


def test_a_dataset_is_reused_only_for_the_same_rows_and_does_not_record_them():
    texts = list(TEXTS)
    problem = rc.problem("rows", train=texts)
    first = rc.prepare(problem, "byte", workers=1)

    assert rc.prepare(rc.problem("rows", train=TEXTS), "byte", workers=1).path == first.path
    texts[3] = "fern 3"
    assert rc.prepare(problem, "byte", workers=1).path != first.path
    assert "moss" not in (first.path / "manifest.json").read_text()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.txt", "not str"),
        (iter("a"), "not str_"),
        (["a", 5], "row 2: "),
        (["\ud83d"], "surrogate"),
    ],
    ids=range(4),
)
def test_what_is_no_rows_is_refused(rows, message):
    with pytest.raises(rc.Error, match=message):
        rc.problem("rows", train=rows).count("train")


def test_a_datasets_transform_is_applied():
    def shouted(batch):
        return {"text": [text.upper() for text in batch["body"]]}

    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset(pa.table({"body": ["moss", "fern"]}), fingerprint="rows")

    found = rc.problem("rows", train=rows.with_transform(shouted)).examples("train")

    assert list(found) == [{"text": "MOSS"}, {"text": "FERN"}]


def test_a_missing_text_is_skipped_as_a_blank_one_is():
    frame = pytest.importorskip("pandas").DataFrame({"text": ["a", None, float("nan"), " "]})

    for rows in (frame, ["a", None], pa.table({"text": [None, "a"]})):
        assert list(rc.problem("rows", train=rows).examples("train")) == [{"text": "a"}]


def test_whole_values_are_the_same_from_files_and_tables(tmp_path):
    records = [{"talk": [{"a": "x"}, {"b": [1, 2]}]}, {"talk": [], "other": {"c": True}}]
    reader = rc.io.Reader({name: rc.io.Column(name, "json") for name in ("talk", "other", "none")})
    arrow = pa.Table.from_struct_array(pa.array(records))
    pq.write_table(arrow, tmp_path / "a.parquet")
    (tmp_path / "a.json").write_text(json.dumps(records))
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    wanted = {
        "talk": [r["talk"] for r in records],
        "other": [None, {"c": True}],
        "none": [None] * 2,
    }

    for name in ("a.parquet", "a.json", "a.jsonl"):
        blocks = list(rc.io.read_records(tmp_path / name, reader.columns))
        assert {key: [cell for block in blocks for cell in block[key]] for key in wanted} == wanted
    for rows in (arrow.to_pylist(), arrow.to_pandas().to_dict("records")):
        assert list(reader.read_rows(rows, "rows")) == [wanted]
