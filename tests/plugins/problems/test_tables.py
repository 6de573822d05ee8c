"""A table gives its own rows, or an error whose advice leads to them."""

import csv
import gzip
import http.server
import io
import json
import re
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from hub import parquet
from registry_core.io import lines


def rows(name, split="train", **options):
    return [tuple(row.values()) for row in rc.problem(name, **options).examples(split)]


def summary(cli, name, **options):
    given = (f"--set=problem.{key}={value}" for key, value in options.items())
    return cli("prepare", name, "--encoder", "byte", "--workers", "1", *given).output


PAIRS = [("Hallo", "Hello"), ("Danke", "Thanks")]
READ = {
    "titles.csv": ("Export,Reviews,\nType,Text,\n,,\ntext,by,year\nGood,Ann,2020\n", {}, ["Good"]),
    "case.csv": ("Text,n\ntext,1\nb,2\n", {}, ["text", "b"]),
    "marks.csv": ("\ufeffid,text\n1,hi\n\ufeffid,text\n2,yo\n", {}, ["hi", "yo"]),
    "quoted marks.csv": ('\ufeff"text"\n"hi"\n\ufeff"text"\n"yo"\n', {}, ["hi", "yo"]),
    "joined.tsv": ("id\ttext\n1\thi\nid\ttext\n2\tyo\n", {}, ["hi", "yo"]),
    "joined cases.csv": ("id,text\n1,hi\nID,Text\n2,yo\n", {}, ["hi", "yo"]),
    "one word.csv": ("text\nText\n", {}, ["Text"]),
    "windows.csv": ("id,text\r\r\n1,hi\r\r\n", {}, ["hi"]),
    "pipes.csv": ("id|text\n1|a, b\n", {}, ["a, b"]),
    "colons.txt": ("id:text\n1:a, b\n", {"delimiter": ":"}, ["a, b"]),
    "bare.csv": ('id,text\n1,"a\n', {"quoted": False}, ['"a']),
    "named.csv": ("1,a\n", {"column_names": ["id", "text"]}, ["a"]),
    "named twice.csv": ("id,text\n1,a\n", {"column_names": ["id", "text"]}, ["a"]),
    "null.jsonl": ('{"text": null}\n{"text": "a"}\n', {}, ["a"]),
    "null.parquet": (parquet([{"text": None}, {"text": "a"}]), {}, ["a"]),
    "items.jsonl": ('{"a": {"b": ["x", "y"]}}\n{"a": {"b": []}}\n', {"field": "a.b.0"}, ["x"]),
    "items.parquet": (parquet([{"a": [{"b": "x"}, {"b": "y"}]}]), {"field": "a.-1.b"}, ["y"]),
    "indented.json": ('{\n "text": "a"\n}\n{\n "text": "b"\n}\n', {}, ["a", "b"]),
    "tabs.txt": ("a\tb\nc\n\td\n", {}, ["a\tb", "c", "\td"]),
    "code.txt": ("\ta\n\tb\n", {}, ["\ta", "\tb"]),
    "commas.txt": ("Yes, please\nNo, thanks\n", {}, ["Yes, please", "No, thanks"]),
}


@pytest.mark.parametrize("name", READ)
def test_an_ordinary_file_gives_its_texts(save, name):
    data, options, wanted = READ[name]

    assert rows("text", path=save(name, data), **options) == [*zip(wanted, strict=True)]


@pytest.mark.parametrize("title", ["", "My corpus\t\n\n"])
def test_a_repeated_header_is_no_pair(save, title):
    path = save("a.tsv", f"{title}source\ttarget\nHallo\tHello\nsource\ttarget\nDanke\tThanks\n")

    assert rows("parallel", path=path) == PAIRS


def test_a_header_that_comes_again_in_another_order_does_not_swap_the_sides(save):
    path = save("a.csv", "source,target\nHallo,Hello\ntarget,source\nThanks,Danke\n")

    with pytest.raises(rc.DataError, match=r"line 3: .*order"):
        rows("parallel", path=path)


MRPC = "Quality\t#1 ID\t#1 String\t#2 String\n1\t11\tHallo\tHello\n0\t13\tDanke\tThanks\n"
TAGGED_PAIRS = "l1,l2,src,tgt\nde,en,Hallo,Hello\nde,en,Danke,Thanks\n"
TALK = {"messages": [{"role": "user", "content": "Hi"}]}
# The problem, its file and options; then for each error, words of it and what following it sets.
ADVISED = {
    "a cell that says text": (
        ("text", "a.csv", "id,type,message\n1,text,Hello\n2,image,Look\n", {}),
        [(r"no column 'text'.*`field`.*message\.$", {"field": "message"})],
        [("Hello",), ("Look",)],
    ),
    "the same with a comma after each row": (
        ("text", "a.csv", "type,message,\ntext,Hello,\nimage,Look,\n", {}),
        [("no column 'text'.*message", {"field": "message"})],
        [("Hello",), ("Look",)],
    ),
    "cells that say languages": (
        ("parallel", "a.csv", TAGGED_PAIRS, {"source_field": "de", "target_field": "en"}),
        [("no column 'de'.*src, tgt", {"source_field": "src", "target_field": "tgt"})],
        PAIRS,
    ),
    "two delimiters": (
        ("parallel", "a.csv", "Ja, bitte;Yes, please\nNein, danke;No, thanks\n", {}),
        [("`columns`", {"columns": [0, 1]}), ("','.*';'.*`delimiter`", {"delimiter": ";"})],
        [("Ja, bitte", "Yes, please"), ("Nein, danke", "No, thanks")],
    ),
    "decimal commas": (
        ("text", "a.csv", "Gut;4,5\nSchlecht;1,0\n", {"columns": [0]}),
        [("`delimiter`", {"delimiter": ";"})],
        [("Gut",), ("Schlecht",)],
    ),
    "a header of identifiers": (
        ("parallel", "a.tsv", "question\tanswer\nWhy?\tBecause\n", {}),
        [("`source_field`", {"source_field": "question", "target_field": "answer"})],
        [("Why?", "Because")],
    ),
    "a header in capitals": (
        ("parallel", "a.tsv", "Question\tAnswer\nWhy?\tBecause\n", {}),
        [("`source_field`", {"source_field": "question", "target_field": "answer"})],
        [("Why?", "Because")],
    ),
    "numbers for a header of three identifiers": (
        ("text", "a.csv", "kind,title,body\nnews,Tea,Tea is up.\n", {"columns": [2]}),
        [("header.*`field`", {"columns": [], "field": "body"})],
        [("Tea is up.",)],
    ),
    "bars with no extension": (
        ("text", "export", "id|text\n1|a\n", {}),
        [('`format` to "csv"', {"format": "csv"})],
        [("a",)],
    ),
    "CSV with labels, named as plain text": (
        ("text", "a.txt", "text,label\na,x\n", {"values": {"label": "label"}}),
        [('`format` to "csv"', {"format": "csv"})],
        [("a", "x")],
    ),
    "a list for a text": (
        ("text", "a.jsonl", '{"text": ["at night"]}', {}),
        [(r"text\.0", {"field": "text.0"})],
        [("at night",)],
    ),
    "a pair of identifiers": (
        ("parallel", "a.tsv", "moos\tmoss\ndie Eule\tthe owl\n", {}),
        [('`format` to "lines"', {"format": "lines"})],
        [("moos", "moss"), ("die Eule", "the owl")],
    ),
    "a first pair like a title": (
        ("parallel", "a.tsv", "My corpus\t\nHallo\tHello\n", {}),
        [('title.*`format` to "lines"', {"format": "lines"})],
        [("My corpus", ""), ("Hallo", "Hello")],
    ),
    "commas in a TSV file": (
        ("text", "a.tsv", "id,text\n1,Hello\n", {}),
        [("id,text. To say .*`delimiter`", {"delimiter": ","})],
        [("Hello",)],
    ),
    "a row of identifiers": (
        ("parallel", "a.csv", "moos,moss\nEule,owl\n", {"columns": [0, 1]}),
        [("`column_names`", {"column_names": ["a", "b"]})],
        [("moos", "moss"), ("Eule", "owl")],
    ),
    "a cell of several lines": (
        ("text", "a.tsv", 'text\n"Dear Ann,\nsee you."\nShort\n', {}),
        [("line 2: .*`quoted`", {"quoted": True})],
        [("Dear Ann,\nsee you.",), ("Short",)],
    ),
    "CSV with no extension": (
        ("text", "export", 'id,review\n1,"a, b"\n', {}),
        [('`format` to "csv"', {"format": "csv"}), ("`field`.*review", {"field": "review"})],
        [("a, b",)],
    ),
    "CSV of one column with no extension": (
        ("text", "export", 'text\n"a, b"\nc\n', {}),
        [('`format` to "csv"', {"format": "csv"})],
        [("a, b",), ("c",)],
    ),
    "labels and tabs": (
        ("text", "a.txt", "ham\tSee you.\n\nspam\tClaim it.\n", {}),
        [("`columns`", {"columns": [1]})],
        [("See you.",), ("Claim it.",)],
    ),
    "a header and tabs": (
        ("text", "a.txt", "label\ttext\nham\tSee you.\n", {}),
        [('`format` to "tsv"', {"format": "tsv"})],
        [("See you.",)],
    ),
    "tabs that are text": (
        ("text", "a.txt", "a\tb\nc\td\n", {}),
        [('`format` to "lines"', {"format": "lines"})],
        [("a\tb",), ("c\td",)],
    ),
    "other names in a header": (
        ("parallel", "a.tsv", MRPC, {}),
        [("#1 String(?!.*`columns`)", {"source_field": "#1 String", "target_field": "#2 String"})],
        PAIRS,
    ),
    "numbers for a table with a header": (
        ("parallel", "a.tsv", MRPC, {"columns": [2, 3]}),
        [("header", {"columns": [], "source_field": "#1 String", "target_field": "#2 String"})],
        PAIRS,
    ),
    "no header": (
        ("text", "a.csv", '"1","Tea","Tea is up."\n"2","Jam","&lt;b&gt;Jam&lt;/b&gt;"\n', {}),
        [("1, Tea, Tea is up.*`columns`", {"columns": [2]})],
        [("Tea is up.",), ("&lt;b&gt;Jam&lt;/b&gt;",)],
    ),
    "a list of answers": (
        ("text", "a.jsonl", '{"answers": {"text": ["at night"]}}', {}),
        [(r"answers\.text\.0", {"field": "answers.text.0"})],
        [("at night",)],
    ),
    "a folder for a label": (
        ("text", "sport/1.txt", "We won.\n", {"values": {"label": "label"}}),
        [('`unit` set to "file".*folder =', {"unit": "file", "values": {"folder": "label"}})],
        [("We won.", "sport")],
    ),
    "a bad byte": (
        ("text", "a.txt", "£2 \ufffd\n".encode() + b"\xa33\n", {}),
        [('line 2: .*`errors = "replace"`', {"errors": "replace"})],
        [("£2 \ufffd",), ("\ufffd3",)],
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", ADVISED)
def test_following_each_errors_advice_gives_the_right_rows(save, case):
    (problem, name, data, options), steps, wanted = ADVISED[case]
    options = options | {"path": save(name, data)}

    for words, change in steps:
        with pytest.raises(rc.DataError, match=words):
            rows(problem, **options)
        options |= change

    assert rows(problem, **options) == wanted


@pytest.mark.parametrize(
    ("name", "data", "field", "problem"),
    [
        ("ner.txt", "Owls O\nvisit O\nOslo B-LOC\n\nMoss O\n", "text", "tagged"),
        ("a.conllu", "# text = Hi\n1\tHi" + "\t_" * 8 + "\n", "text", "tagged"),
        ("a.jsonl", json.dumps(TALK), "text", "chat"),
        ("a.jsonl", json.dumps(TALK), "messages", "chat"),
        ("a.json", json.dumps([{"conversations": []}], indent=1), "text", "chat"),
        ("a.parquet", parquet([TALK]), "text", "chat"),
        ("a.parquet", parquet([TALK]), "messages", "chat"),
        ("a.jsonl", '{"chosen": "a", "rejected": "b"}', "text", "preferences"),
    ],
    ids=range(8),
)
def test_text_names_the_problem_that_reads_a_file(save, name, data, field, problem):
    with pytest.raises(rc.DataError, match=f"problem {problem}"):
        rows("text", path=save(name, data), field=field)


def test_a_file_that_is_served_as_csv_is_a_table(save, tmp_path, monkeypatch):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def guess_type(self, path):
            return "text/csv; charset=utf-8"

    save("export", 'text\n"a, b"\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        found = rows("text", path=f"http://127.0.0.1:{server.server_port}/export")
        server.shutdown()

    assert found == [("a, b",)]


def test_a_template_says_how_to_bring_a_column_in(save):
    options = {"path": save("a.json", '[{"task": "Add", "input": "2"}]'), "field": "task"}
    template = {"name": "template", "fields": {"text": "{text} {input}"}}

    with pytest.raises(rc.ConfigError, match="`values`"):
        rc.problem("text", **options).then(template).count("train")
    followed = rc.problem("text", **options, values={"input": "str"}).then(template)
    assert next(followed.examples("train"))["text"] == "Add 2"


def test_an_indented_object_is_not_called_invalid(save):
    path = save("qa.json", json.dumps({"version": "1", "data": [{"text": "a"}]}, indent=2))

    with pytest.raises(rc.DataError, match=r"no field 'text'.*items of 'data'"):
        rows("text", path=path)


@pytest.mark.parametrize("block", [10, 2**18])
def test_a_first_row_with_no_target_does_not_drop_the_others(save, monkeypatch, block):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)
    path = save("test.jsonl", '{"source": "c"}\n{"source": "d", "target": "e"}\n')

    with pytest.raises(rc.DataError, match=r"line 1: .*'target'"):
        rows("parallel", "test", test=path)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("test.tsv", "index\ttext\n0\tLong.\n"),
        ("test.csv", "text,label\nLong.,\n"),
        ("test.jsonl", '{"text": "Long."}'),
        ("test.jsonl", '{"text": "Long.", "label": null}'),
        ("test.parquet", parquet([{"text": "Long."}])),
    ],
    ids=range(5),
)
def test_only_a_held_out_split_may_lack_its_labels(save, name, data):
    path, values = save(name, data), {"label": "label"}

    assert rows("text", "test", test=path, values=values) == [("Long.", -1)]
    with pytest.raises(rc.DataError, match="'label'"):
        rows("text", train=path, values=values)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.txt", {"values": {"label": "label"}}),
        ("a.tsv", {"columns": [0], "values": {"1": "label"}}),
    ],
)
def test_a_held_out_split_of_texts_alone_needs_no_header(save, name, options):
    path = save(name, "Long, and dull.\nShort.\n")

    assert rows("text", "test", test=path, **options) == [("Long, and dull.", -1), ("Short.", -1)]
    with pytest.raises(rc.DataError, match="column"):
        rows("text", train=path, **options)


def test_a_folder_for_each_class_gives_labels(save, tmp_path):
    for name in ("train/money/1.txt", "train/sport/2.txt", "test/sport/3.txt"):
        save(f"d/{name}", name[-5])
    options = {"path": tmp_path / "d", "unit": "file", "values": {"folder": "label", "file": "str"}}

    assert rows("text", "all", **options) == [
        ("1", "money", "1.txt"),
        ("2", "sport", "2.txt"),
        ("3", "sport", "3.txt"),
    ]


def test_values_may_be_renamed_and_their_classes_given(save):
    path = save("a.csv", "2,Tea\n1,Jam\n")
    options = {"path": path, "column_names": ["n", "text"], "values": {"label": "label"}}
    options["value_fields"] = {"label": "n"}

    by_spelling = rows("text", **options, classes={"label": {"1": "Sweet", "2": "Drink"}})

    assert by_spelling == rows("text", **options, classes={"label": ["None", "Sweet", "Drink"]})
    assert by_spelling == [("Tea", "Drink"), ("Jam", "Sweet")]
    with pytest.raises(rc.DataError, match=r"line 1: .*2 classes"):
        rows("text", **options, classes={"label": ["Sweet", "Drink"]})


def test_what_is_skipped_or_replaced_is_counted(save, cli, tmp_path):
    files = {"a.txt": b"\xa3 \xa3\n", "b.txt": "", "c.csv": "text\n", "d.gz": gzip.compress(b"")}
    for name, data in (files | {"e.jsonl": '{"text": null}'}).items():
        save(f"d/{name}", data)

    shown = summary(cli, "text", path=tmp_path / "d", errors="replace")

    for line in ("bad bytes replaced: 2", "empty files skipped: 3", "blank lines skipped: 1"):
        assert line in shown


def test_bad_bytes_of_another_encoding_are_replaced_too(save):
    path = save("a.json", b'[{"text": "\xa3\x81"}]')

    assert rows("text", path=path, encoding="cp1252", errors="replace") == [("£\ufffd",)]


CELLS = st.lists(st.sampled_from([*',;\t|"\n ', "a", "é", "1", "text", "Text"]), max_size=4).map(
    "".join
)


@settings(max_examples=400)
@given(
    body=st.lists(st.tuples(CELLS, CELLS.filter(str.strip), CELLS), min_size=1, max_size=4),
    span=st.sampled_from([slice(0, 3), slice(0, 2), slice(1, 3), slice(1, 2)]),
    titles=st.lists(
        st.sampled_from([(), ("Export, May",), ("Text", "", ""), ('a "b"\nc',)]), max_size=2
    ),
    delimiter=st.sampled_from(",;\t|:"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    name=st.sampled_from(["a.csv", "a.tsv"]),
    block=st.sampled_from([3, 2**18]),
)
def test_what_csv_writer_wrote_is_read_as_its_rows_or_refused(
    save, monkeypatch, body, span, titles, delimiter, quoting, end, name, block
):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)
    header, file = ("id", "text", "by")[span], io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=end)
    writer.writerows([*titles, header, *(row[span] for row in body)])
    wanted = [(row[1],) for row in body if row[span] != header]
    is_plain = name == "a.csv" and delimiter != ":" and end != "\r" and len(header) > 1

    try:
        found = rows("text", path=save(name, file.getvalue()))
    except rc.DataError as error:
        assert not is_plain
        assert re.search("no column|`quoted`|CR line ends|the row|no examples", str(error))
    else:
        assert found == wanted
