"""The option `values` of `text` and `parallel`."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import registry_core as rc

VALUES = {"kind": "label", "year": "int", "score": "float", "url": "str"}
RECORDS = [
    {"text": "moss", "kind": "plant", "year": 1999, "score": 0.5, "url": ""},
    {"text": " ", "kind": "none", "year": 0, "score": 0.0, "url": "skipped"},
    {"text": "owl", "kind": "bird", "year": -5, "score": 2.0, "url": "a,b"},
]


def save(path, records):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif path.suffix in (".csv", ".tsv"):
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(
                file, records[0], delimiter="," if path.suffix == ".csv" else "\t"
            )
            writer.writeheader()
            writer.writerows(records)
    else:
        lines = list(map(json.dumps, records))
        path.write_text(
            "[" + ",\n".join(lines) + "]" if path.suffix == ".json" else "\n".join(lines)
        )
    return path


PLACES = {
    "a.jsonl": "line 3",
    "a.json": "line 3",
    "a.csv": "line 4",
    "a.tsv": "line 4",
    "a.parquet": "row 3",
}


@pytest.mark.parametrize("name", PLACES)
def test_values_are_the_same_in_every_format(tmp_path, name):
    problem = rc.problem("text", path=save(tmp_path / name, RECORDS), values=VALUES)

    data = rc.prepare(problem, "byte", workers=1)

    assert list(problem.examples("train")) == RECORDS[::2]
    assert list(data.classes["kind"]) == ["bird", "plant"]
    assert [data["train"][1][each] for each in VALUES] == [0, -5, 2.0, "a,b"]


@pytest.mark.parametrize("name", PLACES)
@pytest.mark.parametrize(
    "bad",
    [{"kind": None}, {"kind": ""}, {"year": None}, {"year": 1.5}]
    + [{"score": float(odd)} for odd in ("nan", "inf")],
    ids=str,
)
def test_a_null_or_mistyped_value_is_refused_with_its_place(tmp_path, name, bad):
    path = save(tmp_path / name, [*RECORDS[:2], RECORDS[2] | bad])

    with pytest.raises(
        rc.DataError, match=rf"{name}, {PLACES[name]}: '{next(iter(bad))}' is .*, not"
    ):
        rc.problem("text", path=path, values=VALUES).count("train")


@pytest.mark.parametrize("name", [*PLACES, "a.txt"])
def test_a_missing_value_is_refused(tmp_path, name):
    problem = rc.problem("text", path=save(tmp_path / name, RECORDS), values={"kinds": "label"})

    with pytest.raises(rc.DataError, match=r"no (field|column) 'kinds'.*`values`|is JSON"):
        problem.count("train")


def test_values_follow_their_pairs_into_valid_and_may_be_numbered_columns(tmp_path):
    (tmp_path / "a.tsv").write_text("".join(f"{n}\ta {n}\tb {n}\n" for n in range(40)))
    options = {"columns": [1, 2], "values": {"0": "int"}, "valid_fraction": 0.3}

    rows = list(rc.problem("parallel", path=tmp_path / "a.tsv", **options).examples("all"))

    assert sorted(rows, key=lambda row: row["0"]) == [
        {"source": f"a {n}", "target": f"b {n}", "0": n} for n in range(40)
    ]


def test_the_real_banking_file_has_its_classes(shared):
    path = shared / "data/own-text/banking77-test.csv"

    data = rc.prepare(
        rc.problem("text", path=path, values={"category": "label"}), "byte", workers=1
    )

    assert (len(data["train"]), len(data.classes["category"])) == (3080, 77)


def test_types_may_be_given_as_classes_and_a_wrong_one_is_named():
    rows = [{"text": "a", "topic": "x", "year": 1}]
    problem = rc.problem("rows", train=rows, values={"topic": rc.Label, "year": int})
    assert list(problem.examples("train")) == rows
    with pytest.raises(rc.ConfigError, match=r"'year'.*'label'"):
        rc.problem("rows", train=rows, values={"topic": "label", "year": "date"})


def test_a_header_with_spaces_and_labels_saved_as_floats(tmp_path):
    (tmp_path / "a.csv").write_text("Class Index,text\n10.0,a\n2.0,b\n2,c\n")
    problem = rc.problem("text", path=tmp_path / "a.csv", values={"Class Index": "label"})
    train = rc.load(rc.prepare(problem, "byte").path)["train"]
    assert [row["Class Index"] for row in train] == [10, 2, 2]


def test_a_class_that_valid_fraction_holds_out_is_still_a_class(tmp_path):
    rows = "".join(f"row {n},c{n}\n" for n in range(30))
    (tmp_path / "a.csv").write_text(f"text,c\n{rows}")
    problem = rc.problem("text", path=tmp_path / "a.csv", values={"c": "label"}, valid_fraction=0.3)
    for each in (problem, problem.then("dedup")):
        assert len(rc.prepare(each, "byte").classes["c"]) == 30


@pytest.mark.parametrize(
    ("classes", "cause"), [({"c": ["x", "x"]}, "different"), ({"d": ["x"]}, "not a label")]
)
def test_classes_that_cannot_be_meant_are_refused(classes, cause):
    problem = rc.problem("rows", train=[{"text": "a", "c": "x"}], values={"c": "label"})
    with pytest.raises(rc.ConfigError, match=cause):
        rc.prepare(problem, "byte", classes=classes)
