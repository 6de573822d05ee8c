"""Values and labels, from a problem's blocks to batches."""

import copy
import pickle

import numpy as np
import pytest

import registry_core as rc
from toys import Table

TYPES = {"label": rc.Label, "score": float, "year": int, "url": str}
TRAIN = [
    [f"text {n}", ["owl", "elm", "ash"][n % 3], n / 4, 2**40 - n, "é" * (n % 4)] for n in range(50)
]


def labelled(train, valid=None):
    splits = {"train": train} | ({"valid": valid} if valid else {})
    return Table(
        {k: [[f"t{n}", x] for n, x in enumerate(v)] for k, v in splits.items()},
        values={"label": rc.Label},
    )


def labels(data, split):
    return [row["label"] for row in data[split]]


def test_values_reach_examples_rows_blocks_and_batches(cli):
    problem = Table({"train": TRAIN}, values=TYPES, part_size=7)

    data = rc.load(rc.prepare(problem, workers=1).path)

    assert [list(row.values()) for row in problem.examples("train")] == TRAIN
    assert sorted(list(row.values()) for row in problem.examples("train", shuffle=True)) == sorted(
        TRAIN
    )
    assert data.classes == {"label": ("ash", "elm", "owl")}
    train, stored = data["train"], [[2 - n % 3, *row[2:]] for n, row in enumerate(TRAIN)]
    assert [list(row.values())[1:] for row in train] == stored
    assert list(train[-2].values())[1:] == stored[-2]
    assert train.take([9, 1, 30])["url"] == ["é", "é", "éé"]
    for batch in train.batches(batch_size=8):
        assert [list(row) for row in zip(*(batch[name] for name in TYPES), strict=True)] == [
            stored[n] for n in batch["index"]
        ]
    assert (batch["label"].dtype, batch["score"].dtype, type(batch["url"])) == (
        np.int64,
        np.float64,
        list,
    )
    assert "owl (2)" in cli("show", data.path).stdout
    assert "3 classes: 'ash', 'elm', 'owl'" in cli("info", data.path).stdout


def test_classes_are_those_of_train_before_any_filter():
    problem = labelled(["owl", "elm", "ash"], ["elm"]).then(
        {"name": "where", "value": "label", "one_of": ["owl"]}
    )

    data = rc.prepare(problem)

    assert (labels(data, "train"), labels(data, "valid")) == ([2], [1])


@pytest.mark.parametrize("spelt", [int, str])
def test_integers_keep_their_numbers(spelt):
    data = rc.prepare(labelled([spelt(n) for n in (10, 2, 7)], [spelt(3)]))

    assert (labels(data, "train"), labels(data, "valid"), len(data.classes["label"])) == (
        [10, 2, 7],
        [3],
        11,
    )


@pytest.mark.parametrize("rows", [2, 40])
def test_one_file_may_give_a_label_as_numbers_and_the_next_as_text(tmp_path, rows):
    (folder := tmp_path / "text").mkdir()
    (folder / "a.csv").write_text("text,label\n" + "owl,1\n" * rows)
    (folder / "b.jsonl").write_text('{"text": "elm", "label": 0}\n' * rows)

    data = rc.prepare(rc.problem("text", train=folder, values={"label": "label"}), "byte")

    assert labels(data, "train") == [1] * rows + [0] * rows


@pytest.mark.parametrize("copied", [copy.copy, lambda each: pickle.loads(pickle.dumps(each))])
@pytest.mark.parametrize("encoder", ["byte", "word"])
def test_a_copy_of_a_datasets_encoder_brings_its_classes(encoder, copied):
    first = rc.prepare(labelled(["ash", "elm", "owl"], ["elm"]), encoder)

    second = rc.prepare(labelled(["owl"], ["owl"]), copied(first.encoder))

    assert second.classes == first.classes and labels(second, "train") == [2]


def test_a_name_that_train_lacks_is_an_error():
    with pytest.raises(rc.DataError, match=r"'label'.*'owls'.*'valid'.*'owl'"):
        rc.prepare(labelled(["owl", "elm"], ["owls"]))


@pytest.mark.parametrize(("train", "none"), [([0, 1], -1), (["elm", "owl"], "-1")])
def test_a_held_out_row_may_have_no_label(train, none):
    data = rc.prepare(labelled(train, [none, train[1]]))

    assert (labels(data, "valid"), len(data.classes["label"])) == ([-1, 1], 2)
    assert next(data["valid"].batches(batch_size=2, shuffle=False))["label"].tolist() == [-1, 1]


def test_a_number_is_a_place_among_the_classes_that_a_problem_knows():
    class Known(Table):
        classes = {"label": ("2", "1", "none")}  # noqa: RUF012

    problem = Known({"train": [["a", 1], ["b", 2], ["c", -1]]}, values={"label": rc.Label})

    assert labels(rc.prepare(problem), "train") == [1, 2, -1]
    assert labels(rc.prepare(problem, classes={"label": ["none", "1"]}), "train") == [1, 0, -1]


def test_an_encoder_from_another_dataset_brings_its_classes():
    first, fewer = rc.prepare(labelled(["owl", "elm", "ash"])), labelled(["owl"])

    assert labels(rc.prepare(fewer, first), "train") == [2]
    assert labels(rc.prepare(fewer, rc.load(first.path).encoder), "train") == [2]
    assert labels(rc.prepare(fewer, first, classes={}), "train") == [0]
    assert labels(rc.prepare(fewer, classes={"label": ["yew", "owl"]}), "train") == [1]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (int, None),
        (int, 1.5),
        (int, "3"),
        (int, True),
        (int, 2**63),
        (float, float("nan")),
        (float, "1"),
        (str, 3),
        (rc.Label, 0.5),
        (rc.Label, None),
    ],
)
def test_a_missing_or_mistyped_value_is_an_error_that_names_its_row(kind, value):
    sound = "a" if kind is str else 1
    problem = Table({"train": [["a", sound], ["b", value], ["c", sound]]}, values={"it": kind})

    with pytest.raises(rc.DataError, match=r"'it' .*row 2"):
        rc.prepare(problem)
