"""Every format of `text` and `parallel` gives the same examples as its plain equivalent."""

import bz2
import contextlib
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc
from registry_core.io import lines, parts

TEXTS = ["Moos wächst, langsam; ja.", 'Say "moss"', "two\nlines", " 苔 "]
PAIRS = [("Hund & Katze", "dog & cat"), ("a < b", "苔")]


def texts(split="train", **options):
    return [row["text"] for row in rc.problem("text", **options).examples(split)]


def pairs(split="train", **options):
    return [tuple(row.values()) for row in rc.problem("parallel", **options).examples(split)]


def counted(path, columns, **options):
    reader, counts = rc.io.Reader(columns, **options), {}
    for part in reader.parts([path]):
        list(
            reader.read(part, lambda what, n: n and counts.update({what: counts.get(what, 0) + n}))
        )
    return counts


def table(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def tarred(files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data.encode())
            archive.addfile(member, io.BytesIO(data.encode()))
    return file.getvalue()


RECORDS = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
ROWS = [("id", "text"), *enumerate(TEXTS)]
SAVED = {
    "a.csv": table(ROWS),
    "semicolons.CSV": "\ufeffsep=;\r\n" + table(ROWS, delimiter=";"),
    "titled.csv": 'My "corpus,\n\n,\n' + table(ROWS, quoting=csv.QUOTE_ALL) + ",\n\n \n",
    "one column.csv": table([["Text"], *zip(TEXTS, strict=True)], delimiter=";"),
    "spaced.csv": "id, text\n"
    + "".join(f"1, {table([[t]], quoting=csv.QUOTE_ALL)}" for t in TEXTS),
    "joined.csv": table(ROWS[:2]) + table([ROWS[0], *ROWS[2:]]),
    "quoted.tsv": table(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "array.json": json.dumps(RECORDS),
    "indented.json": "\ufeff\r\n" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
    "array.json.gz": gzip.compress(json.dumps(RECORDS).encode()),
    "nan.jsonl": json_lines(record | {"score": float("nan")} for record in RECORDS),
    "frames.jsonl.zst": b"".join(zstandard.compress(json_lines([r]).encode()) for r in RECORDS),
    "a.zip": zipped({"a.csv": table(ROWS), "__MACOSX/a.csv": "\0", "._a.csv": "\0"}),
    "a.tar.gz": gzip.compress(tarred({"./top/a.csv": table(ROWS), "top/._a.csv": "\0"})),
    "a.tar.zst": zstandard.compress(tarred({"a.csv": table(ROWS)})),
    "a.TXZ": lzma.compress(tarred({"a.csv": table(ROWS)})),
}


@pytest.mark.parametrize("name", SAVED)
def test_records_are_the_same_in_every_format(save, name):
    path = save(name, SAVED[name])

    assert texts(path=path) == TEXTS
    assert [text for block in rc.io.read_records(path, ["text"]) for text in block["text"]] == TEXTS


def test_what_a_table_skips_is_counted(save):
    found = counted(save("a.csv", SAVED["titled.csv"]), ["text"])

    assert found == {"rows above the header skipped": 3, "blank lines skipped": 3}


@given(
    cells=st.lists(st.text('a,;"\n é', min_size=1).filter(str.strip), min_size=1),
    block=st.integers(1, 30),
)
def test_cells_may_run_across_blocks(save, monkeypatch, cells, block):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)

    assert texts(path=save("a.csv", table([("id", "text"), *enumerate(cells)]))) == cells
    assert texts(path=save("a.json", json.dumps([{"text": c} for c in cells], indent=1))) == cells


def test_zstd_may_have_a_long_window(save):
    settings = zstandard.ZstdCompressionParameters(window_log=30)
    packer = zstandard.ZstdCompressor(compression_params=settings).compressobj()

    assert texts(path=save("a.zst", packer.compress(b"moss\n") + packer.flush())) == ["moss"]


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", zstandard.compress),
    ],
)
def test_a_cut_or_damaged_second_frame_is_no_end_of_file(save, suffix, pack):
    frame = pack(b"moss\n" * 99)

    for second in (frame[:-5], b"junk" + frame[4:]):
        with pytest.raises(rc.DataError, match="cut short or damaged"):
            texts(path=save(f"a.{suffix}", frame + second))


POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5000\n"
REFUSED = [
    ("a.csv", 'id,text\n1,"a\nb"\n2,c,d\n', "line 4: .*has 3"),
    ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3: .*must end with one"),
    ("a.csv", "text,text\na,b\n", "line 1: .*twice"),
    ("a.json", '[\n{"text": "a"},\n{"text": 1}\n]', "line 3: .*string"),
    ("a.json", '[\n{"text": "a"},\n{"text": "b', "line 3: .*JSON"),
    ("a.json", '[{"text": "a"}', "cut short"),
    ("a.json", '[{"text": "a"}]\n[{"text": "b"}]', "line 2: .*one array"),
    ("a.json", '["a"]', "line 1: .*array of objects"),
    ("a.json", b'[\n{"text": "\xe9"}]', "line 2: .*UTF-8.*`encoding`"),
    ("a.jsonl", '{"text": "a"} {"text": "b"}\n', "line 1: .*JSON"),
    ("a.zip", zipped({"a.txt": b"a\n\xe9"}), r"a\.zip.a\.txt, line 2: "),
    ("a.zip", zipped({"a.txt": "a", "b.zip": "b"}), r"b\.zip .*archive"),
    ("a.xml", "<notes><note>a</note></notes>", "no segments"),
    *((f"a.{end}", POINTER, "Git LFS pointer") for end in ("jsonl", "parquet", "zip", "gz", "csv")),
]


@pytest.mark.parametrize(("name", "data", "message"), REFUSED, ids=range(len(REFUSED)))
def test_a_reader_never_stops_early_in_silence(save, name, data, message):
    with pytest.raises(rc.DataError, match=message):
        texts(path=save(name, data))


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("a.json", '[{"text": "' + "a" * 2**20 + '"}]', {}),
        ("a.csv", "text\n" + "a" * 2**20, {}),
        ("a.txt", "a\n" * 2**19, {"unit": "paragraph"}),
        ("a.txt", "a\n" * 2**19, {"unit": "file"}),
    ],
    ids=range(4),
)
def test_an_example_over_the_limit_is_refused(save, monkeypatch, name, data, options):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 2**16)

    with pytest.raises(rc.DataError, match="over"):
        texts(path=save(name, data), **options)


# Archives


def test_an_archive_is_a_folder_with_splits_members_and_globs(save):
    files = {f"corpus/{name}": name for name in ("train.txt", "test.txt", "README")}
    path = save("c.zip", zipped(files))

    assert (texts(path=path), texts("test", path=path)) == (["train.txt"], ["test.txt"])
    assert texts(train=path / "corpus/README") == texts(train=f"zip://corpus/README::{path}")
    assert texts(train=path / "*/*.txt") == ["test.txt", "train.txt"]
    with pytest.raises(rc.DataError, match=r"c\.zip.corpus.gone does not exist"):
        texts(train=path / "corpus/gone")


def test_archives_in_a_folder_are_read_but_not_beside_their_own_members(save, tmp_path):
    save("d/train.zip", zipped({"a.txt": "a"}))
    save("d/test.tgz", gzip.compress(tarred({"b.txt": "b"})))

    assert (texts(path=tmp_path / "d"), texts("test", path=tmp_path / "d")) == (["a"], ["b"])
    save("d/train/a.txt", "a")
    with pytest.raises(rc.DataError, match="read twice"):
        texts(path=tmp_path / "d")


# Examples of several lines


@given(
    stories=st.lists(st.lists(st.sampled_from(["a", "é b", "x <|end|>"]), min_size=1), min_size=1),
    size=st.integers(1, 40),
    end=st.sampled_from(["\n", "\r\n"]),
    mark=st.sampled_from([None, "<|end|>"]),
    edges=st.booleans(),
)
def test_paragraphs_and_stories_come_whole_wherever_a_file_is_cut(
    save, monkeypatch, stories, size, end, mark, edges
):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", size)
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 7)
    between = f"\n{mark}\n\n" if mark else "\n \n\n"
    wanted = ["\n".join(story) for story in stories]
    path = save("a.txt", between.join([""] * edges + wanted + [""] * edges).replace("\n", end))

    assert texts(path=path, **{"separator": mark} if mark else {"unit": "paragraph"}) == wanted


def test_a_file_may_be_one_example(save, tmp_path):
    for name, text in {"1.py": "def f():\r\n\r\n  pass\r\n", "2.md": "", "3": "  b"}.items():
        save(f"d/{name}", text)

    assert texts(path=tmp_path / "d", unit="file") == ["def f():\n\n  pass", "  b"]


def test_blank_lines_are_examples_on_request(save):
    sides = {"train_source": save("a.de", "a\n\nb\n"), "train_target": save("a.en", "A\n\n \n")}
    wanted = [("a", "A"), ("", ""), ("b", " ")]

    assert texts(path=save("a.txt", " \na\n\n"), keep_blank=True) == [" ", "a", ""]
    assert pairs(**sides, keep_blank=True) == wanted
    assert pairs(path=save("a.tsv", "a\tA\n\nb\t \n"), keep_blank=True) == wanted


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.txt", {"unit": "sentence"}, "paragraph"),
        ("a.txt", {"unit": "file", "separator": "-"}, "only one"),
        ("a.txt", {"separator": "\n\n"}, "paragraph"),
        ("a.jsonl", {"unit": "file"}, "for plain text"),
        ("a.csv", {"columns": [0, 1]}, "option columns"),
        ("a.csv", {"values": {"text": "str"}}, "which is a field"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(save, name, options, message):
    with pytest.raises(rc.ConfigError, match=message):
        texts(path=save(name, "a"), **options)


# Pairs


@pytest.mark.parametrize(("name", "delimiter"), [("a.txt", "\t"), ("a.csv", ";")])
def test_columns_are_picked_by_number_where_there_is_no_header(save, name, delimiter):
    path = save(name, table([(*pair, "CC-BY") for pair in PAIRS], delimiter=delimiter))

    assert pairs(path=path, columns=[0, 1]) == PAIRS
    assert texts(path=path, columns=[1]) == [target for _, target in PAIRS]
    with pytest.raises(rc.DataError, match="has 3 columns"):
        pairs(path=path, columns=[0, 3])


TMX = """<?xml version="1.0" encoding="{}"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>
<tu><tuv xml:lang="EN"><seg>dog <bpt i="1">&lt;b></bpt>&amp; <hi>cat</hi><ph>x</ph></seg></tuv>
<tuv lang="de-DE"><seg>Hund &amp; Katze</seg></tuv></tu>
<tu><tuv lang="de"><seg>allein</seg></tuv><tuv lang="enm"><seg>allone</seg></tuv></tu>
<tu><tuv lang="de_AT"><seg>a &lt; b</seg></tuv><tuv lang="en-us"><seg>苔</seg></tuv></tu>
</body></tmx>"""
LANGUAGES = {"source_field": "de", "target_field": "en"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_translation_memory_gives_the_pairs_of_two_languages(save, encoding):
    path = save("a.tmx", TMX.format(encoding).encode(encoding))

    assert pairs(path=path, **LANGUAGES) == PAIRS
    assert counted(path, ["de", "en"]) == {"units that lack a side skipped": 1}
    with pytest.raises(rc.DataError, match=r"no language 'source'.*de-DE"):
        pairs(path=path)


def test_a_translation_memory_takes_no_entities_and_must_be_whole(save):
    outside = f'[<!ENTITY x SYSTEM "{save("other.txt", "other").as_uri()}">]'
    text = TMX.format("utf-8")

    with pytest.raises(rc.DataError, match=r"line 5: .*&x;"):
        pairs(
            path=save("a.tmx", text.replace('SYSTEM "tmx14.dtd"', outside).replace("苔", "&x;")),
            **LANGUAGES,
        )
    with pytest.raises(rc.DataError, match="incomplete or ill-formed"):
        pairs(path=save("a.tmx", text[:-9]), **LANGUAGES)


def sgml(*segments):
    docs = (
        f"<DOC docid={doc}>\n<p><seg id='1'> {text} </seg></p>\n</DOC>\n" for doc, text in segments
    )
    return f'<refset setid="x">\n{"".join(docs)}</refset>\n'


def test_segments_are_paired_by_document_and_id(save):
    source = save("a.de.sgm", sgml(("x", "Hund & Katze"), ("y", "a < b")))
    target = sgml(("y", "苔"), ("x", "dog &amp; cat"))

    assert pairs(train_source=source, train_target=save("a.en.sgm", target)) == PAIRS
    for bad, message in [
        (target.replace("=y", "=z"), r"a\.en\.sgm.*'y'"),
        (target[:-20], "incomplete"),
    ]:
        with pytest.raises(rc.DataError, match=message):
            pairs(train_source=source, train_target=save("a.en.sgm", bad))


WMT = """<dataset id="x"><doc id="1" origlang="de">
<src lang="de"><p><seg id="1">Hund &amp; Katze</seg><seg id="2">a &lt; b</seg></p></src>
<ref lang="en" translator="A"><p><seg id="1">dog &amp; cat</seg><seg id="2">苔</seg></p></ref>
<ref lang="en" translator="B"><p><seg id="1">other</seg><seg id="2">other</seg></p></ref>
<hyp lang="en" system="S"><p><seg id="1">machine</seg></p></hyp></doc>
<doc id="2" testsuite="t"><src lang="de"><p><seg id="1">allein</seg></p></src></doc></dataset>"""


def test_wmts_xml_gives_its_source_and_first_reference(save):
    path = save("wmt.xml", WMT)

    assert pairs(path=path) == pairs(train_source=path, train_target=path) == PAIRS
    assert pairs(path=path, source_field="en", target_field="de") == [p[::-1] for p in PAIRS]
    assert counted(path, ["source", "target"]) == {"segments that lack a side skipped": 1}


@pytest.mark.parametrize(
    ("option", "name", "data"),
    [
        ("test_source", "a.de", "Hund\nKatze\n"),
        ("test_source", "a.sgm", sgml((1, "Hund"), (2, "Katze"))),
        ("test", "a.jsonl", json_lines([{"source": "Hund"}, {"source": "Katze"}])),
        ("test", "a.csv", "id,source\n1,Hund\n2,Katze\n"),
    ],
    ids=range(4),
)
def test_a_test_set_may_have_a_source_alone(save, option, name, data):
    problem = rc.problem("parallel", **{option: save(name, data)})

    test = rc.prepare(problem, "byte", workers=1)["test"]

    assert pairs("test", **{option: save(name, data)}) == [("Hund", ""), ("Katze", "")]
    assert [len(test[1][field]) for field in problem.fields] == [len("Katze") + 1, 1]
    with pytest.raises(rc.Error):
        pairs(**{option.replace("test", "train"): save(name, data)})


def test_a_target_that_only_some_test_rows_lack_is_an_error(save):
    records = [{"source": "a", "target": "A"}, {"source": "b"}]

    with pytest.raises(rc.DataError, match=r"line 2: .*no field 'target'"):
        pairs("test", test=save("a.jsonl", json_lines(records)))


# The real files


def test_the_real_files_have_their_counts(shared):
    own, talks = shared / "data/own-text", shared / "data/iwslt/2016-01/texts/de/en/de-en"
    with (own / "banking77-test.csv").open(encoding="utf-8", newline="") as file:
        banking = [row["text"] for row in csv.DictReader(file)]
    alpaca = json.loads((own / "code_alpaca_2k.json").read_bytes())
    sides = {
        f"test_{field}": talks / f"IWSLT16.TED.tst2013.de-en.{language}.xml"
        for field, language in [("source", "de"), ("target", "en")]
    }
    published = rc.problem("iwslt2016/de-en", path=talks).examples("valid")

    assert texts(path=own / "banking77-test.csv") == banking and len(banking) == 3080
    assert texts(path=own / "code_alpaca_2k.json", field="instruction") == [
        each["instruction"] for each in alpaca
    ]
    assert len(alpaca) == 2017
    assert len(pairs(path=own / "example.tmx", source_field="zul", target_field="eng")) == 2
    assert len(pairs(path=own / "tatoeba-cmn.txt", columns=[1, 0])) == 19_577
    assert len(texts(path=shared / "data/tinystories/sample.txt", separator="<|endoftext|>")) == 5
    assert len(texts(path=shared / "data/wikitext-2/wiki.valid.tokens", keep_blank=True)) == 3760
    assert pairs("test", **sides) == [tuple(row.values()) for row in published]


@given(body=st.text('a,""\n\n ', max_size=30), block=st.integers(1, 40))
def test_a_table_is_read_or_refused_just_as_the_csv_module_would(save, monkeypatch, body, block):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)
    path, wanted = save("a.csv", f"id,text\n1,x\n{body}"), None
    with contextlib.suppress(csv.Error):
        rows = [row for row in csv.reader(io.StringIO(body), strict=True) if "".join(row).strip()]
        if all(len(row) == 2 for row in rows):
            wanted = ["x", *(text for _, text in rows if text.strip())]

    with pytest.raises(rc.DataError) if wanted is None else contextlib.nullcontext():
        assert texts(path=path) == wanted


@pytest.mark.parametrize("extra", [1, "},", [{"a": 1}, {"b": 2}]])
def test_a_long_json_array_is_read_whole_and_names_the_line_of_a_fault(tmp_path, extra):
    records = [{"text": f"moss {number}", "extra": extra} for number in range(12_000)]
    path = tmp_path / "long.json"

    def texts():
        path.write_text("[\n" + ",\n".join(map(json.dumps, records)) + "]")
        return [row["text"] for row in rc.problem("text", train=path).examples("train")]

    assert texts() == [record["text"] for record in records]
    records[11_000]["text"] = 5
    with pytest.raises(rc.DataError, match="line 11002: 'text' is 5"):
        texts()
