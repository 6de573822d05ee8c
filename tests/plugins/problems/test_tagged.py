import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pretrained
import registry_core as rc
from hub import parquet, serve_hub

SENTENCES = [
    [("#owls", "O"), ("visit", "O"), ("Oslo", "B-LOC"), (".", "O")],
    [("#", "O"), ("Moos", "B-PLANT"), ("wächst", "O")],
]
RECORDS = [{"tokens": [w for w, _ in each], "tags": [t for _, t in each]} for each in SENTENCES]


def conll(line="{} {}", between="\n"):
    return between.join("".join(line.format(*pair) + "\n" for pair in each) for each in SENTENCES)


def conllu():
    def row(*cells):
        return "\t".join([*map(str, cells), *"_" * (10 - len(cells))]) + "\n"

    return "# newdoc\n\n" + "".join(
        f"# sent_id = 1\n#remark\n{row('1-2', 'both')}"
        + "".join(row(n, word, "_", tag, "X") for n, (word, tag) in enumerate(each, 1))
        + f"{row('3.1', 'unsaid')}\n"
        for each in SENTENCES
    )


def sentences(split="train", **options):
    rows = rc.problem("tagged", **options).examples(split)
    return [[(row["text"][start:end], tag) for start, end, tag in row["tags"]] for row in rows]


SAVED = {
    "a.conll": conll(),
    "a.tsv": conll("{}\t{}", "\t\n"),
    "windows.txt": "\ufeff" + conll("{}  {} ", "\n\n").replace("\n", "\r\n"),
    "eng.train": "-DOCSTART- -X- O O\n\n" + conll("{} NN I-NP {}", "\n-DOCSTART- -X- O O\n\n"),
    "comments.iob2": "# sent_id = 1\n" + conll("{}\t{}", "\n# id 4f2\tdomain=en\n"),
    "a.conllu": conllu(),
    "a.jsonl": "".join(json.dumps(each) + "\n" for each in [*RECORDS, {"tokens": [], "tags": []}]),
    "a.json": json.dumps(RECORDS, indent=1),
    "a.parquet": parquet(RECORDS),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_layout_gives_the_same_words_and_tags(save, name):
    assert sentences(path=save(name, SAVED[name])) == SENTENCES


@pytest.mark.parametrize(
    "table",
    [list, pa.Table.from_pylist, pd.DataFrame, lambda r: pa.Table.from_pylist(r).to_pandas()],
)
def test_rows_in_memory_are_read_too(table):
    assert sentences(train=table(RECORDS)) == SENTENCES


def test_a_word_may_hold_other_spaces_than_those_between_columns(save):
    path = save("a.conll", "New York\tB-LOC\n\n1\u00a0000 O\n")

    assert sentences(path=path) == [[("New York", "B-LOC")], [("1\u00a0000", "O")]]


def test_a_number_that_is_no_class_leaves_its_word_untagged():
    rows = [{"tokens": ["a", "b", "c"], "tags": [-100, 1, -1]}]

    assert sentences(train=rows, classes={"tags": ["O", "X"]}) == [[("b", "X")]]


def test_columns_pick_the_word_and_the_tag(save):
    assert sentences(path=save("a", conll("1 {1} {0} x")), columns=[-2, 1]) == SENTENCES
    assert sentences(path=save("b", conllu()), columns=[1, 4])[1][1] == ("Moos", "X")


def test_the_hubs_numbers_become_its_names_in_its_order(tmp_path, monkeypatch):
    names = ["O", "B-PLANT", "B-UNUSED", "B-LOC"]
    rows = [{"tokens": r["tokens"], "ner_tags": list(map(names.index, r["tags"]))} for r in RECORDS]
    features = [
        {"name": "tokens", "sequence": "string"},
        {"name": "ner_tags", "sequence": {"class_label": {"names": names}}},
    ]
    with serve_hub(tmp_path / "hf", monkeypatch) as hub:
        hub.push("a/b", {"train.parquet": parquet(rows)}, {"dataset_info": {"features": features}})
        options = {"path": "hf/a/b", "tags_field": "ner_tags"}

        assert sentences(**options) == SENTENCES
        assert rc.problem("tagged", **options).classes == {"tags": names}
        with pytest.raises(rc.DataError, match=r"`tags_field`.*ner_tags"):
            sentences(path="hf/a/b")
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    options["path"] = tmp_path / "a.parquet"
    assert sentences(**options, classes={"tags": names}) == SENTENCES


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("a.conll", "a O\n\nb O\nc\n", {}, "line 4: 'c'"),
        ("a.conll", "a X O\n\n\nb X O\nc X\n", {}, "line 5: 'c X'"),
        ("a.conll", "a O\n", {"columns": [0, 2]}, "line 1: .*`columns`"),
        ("a.conll", "a O\n\nb X\n", {"classes": {"tags": ["O"]}}, "line 3: .*'X'"),
        ("a.txt", "The owl hunts.\nMoss grows.\n", {}, "line 2"),
        ("a.txt", SAVED["a.jsonl"], {}, "JSON"),
        ("a.jsonl", '\n{"tokens": ["a", "b"], "tags": ["O"]}', {}, "line 2: .*2 tokens and 1 tags"),
        ("a.jsonl", '{"tokens": ["a", ""], "tags": ["O", "O"]}', {}, "line 1: .*token"),
        ("a.jsonl", '{"tokens": ["a"], "tags": [null]}', {}, "line 1: .*tag"),
        ("a.jsonl", '{"tokens": "a", "tags": "O"}', {}, "line 1: .*not a list"),
    ],
    ids=range(10),
)
def test_tags_that_do_not_match_their_tokens_are_refused_with_the_line(
    save, name, data, options, message
):
    with pytest.raises(rc.DataError, match=f"{name}.*{message}"):
        sentences(path=save(name, data), **options)


def test_a_sentence_knows_its_first_line(save):
    problem = rc.problem("tagged", path=save("eng.train", SAVED["eng.train"]))

    blocks = [block for part in problem.parts("train") for block in problem.read(part)]

    assert [line for block in blocks for line in rc.origins_of(block).lines] == [3, 10]


def encoder_named(name):
    return pretrained.ours(name) if "/" in name else name


def stored_tags(data, split):
    return [[data.classes["tags"][n] for n in row["tags"] if n != -100] for row in data[split]]


@pytest.mark.parametrize("encoder", ["byte", "word", "subword", pretrained.BERT, pretrained.GPT2])
def test_each_word_has_its_tag_on_its_first_token(encoder):
    # The encoder subword would make one token of a run of marks and spaces.
    words = ["Owls", ".", ",", "!", "unhurried", "苔", ":", "(", "go"]
    rows = [{"tokens": words, "tags": [f"T{n}" for n in range(len(words))]}] * 20

    data = rc.prepare(rc.problem("tagged", train=rows), encoder_named(encoder), workers=1)

    row = data["train"][0]
    assert stored_tags(data, "train")[0] == rows[0]["tags"]
    firsts = [place for place, tag in enumerate(row["tags"]) if tag != -100]
    pieces = [row["text"][a:b] for a, b in zip(firsts, [*firsts[1:], -1], strict=True)]
    spelt = [data.encoder.decode(piece).strip().lower() for piece in pieces]
    assert [each for n, each in enumerate(spelt) if n != 5] == [
        w.lower() for w in words if w != "苔"
    ]


@pytest.mark.parametrize("encoder", ["subword", pretrained.BERT, pretrained.GPT2])
def test_the_real_tags_survive_a_round_trip(shared, encoder):
    train, valid = (shared / "data/wnut17" / n for n in ("wnut17train.conll", "emerging.dev.conll"))

    data = rc.prepare(
        rc.problem("tagged", train=train, valid=valid), encoder_named(encoder), workers=1
    )

    assert (len(data["train"]), len(data["valid"]), len(data.classes["tags"])) == (3394, 1009, 13)
    for split, path in {"train": train, "valid": valid}.items():
        lines = filter(str.strip, path.read_text(encoding="utf-8").split("\n"))
        stored = [tag for row in stored_tags(data, split) for tag in row]
        assert stored == [line.split("\t")[1] for line in lines]


def test_a_split_may_mix_conll_and_lists(save, tmp_path):
    save("d/1.tsv", "Token\tNER_tag\n" + conll("{}\t{}"))
    save("d/2.json", json.dumps([*RECORDS, {"tokens": None, "tags": None}]))
    save("d/3.conllu", f"# a remark alone\n\n{conllu()}# another\n")

    assert sentences(path=tmp_path / "d") == SENTENCES * 3


def test_a_misnamed_list_is_offered_by_the_name_that_works(save):
    path = save("a.jsonl", json.dumps({"tokens": ["a"], "ner": ["O"]}))

    with pytest.raises(rc.DataError, match=r"`tags_field`.*tokens, ner\.$"):
        sentences(path=path)
