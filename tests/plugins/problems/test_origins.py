"""Every reader knows each row's file and line, and parts depend on few files."""

import csv
import gzip
import io
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from hub import parquet
from registry_core.io import lines, parts
from servers import serve_folder


def origins(name="text", split="train", **options):
    """Each example's first field, with the file and line that its dataset gives."""
    problem = rc.problem(name, **options)
    data = rc.prepare(problem, "byte", workers=1, splits=split)[split]
    texts = [row[problem.fields[0]] for row in problem.examples(split)]
    return [(text, *data.provenance(n)) for n, text in enumerate(texts)]


def as_csv(texts):
    file = io.StringIO()
    csv.writer(file).writerows(
        [["A title"], ["n", "text"], *([0, f"{t}\nx" * bool(t)] for t in texts)]
    )
    return file.getvalue()


WRITERS = {
    "a.txt": ("\n".join, {}),
    "a.txt.gz": (lambda texts: gzip.compress("\n".join(texts).encode()), {}),
    "a.jsonl": (lambda texts: "\n".join(t and json.dumps({"text": t}) for t in texts), {}),
    "a.tsv": (lambda texts: "title\nn\ttext\n" + "".join(f"0\t{t}\n" for t in texts), {}),
    "a.csv": (as_csv, {}),
    "paragraphs": ("\n".join, {"unit": "paragraph"}),
    "stories": (lambda texts: "\n%\n\n ".join(texts), {"separator": "%"}),
    "whole": ("\n".join, {"unit": "file"}),
}


@pytest.mark.parametrize("name", WRITERS)
@given(
    filled=st.lists(st.booleans(), max_size=25),
    size=st.integers(15, 99),
    block=st.sampled_from([7, 2**18]),
)
@settings(max_examples=12)
def test_an_example_is_on_the_line_that_its_origin_gives(
    save, monkeypatch, name, filled, size, block
):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", size)
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block)
    write, options = WRITERS[name]
    data = write([f"<{n}>" if each else "" for n, each in enumerate([*filled, True])])
    text = gzip.decompress(data).decode() if isinstance(data, bytes) else data

    found = origins(path=save(name, data), **options)

    assert sum(example.count("<") for example, *_ in found) == sum(filled) + 1
    for example, file, line in found:
        assert (file, example.split("\n")[0] in text.split("\n")[line - 1]) == (name, True)


@pytest.mark.parametrize(
    ("name", "write"), [("a.json", lambda rows: json.dumps(rows, indent=1)), ("a.parquet", parquet)]
)
def test_an_item_or_a_row_is_its_line(save, name, write):
    path = save(name, write([{"text": text} for text in ("a", "", "b")]))

    assert origins(path=path) == [("a", name, 1), ("b", name, 3)]


def test_two_sides_and_rows_in_memory_know_their_lines(save, monkeypatch):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 50)
    texts = [str(n) * (n % 3) for n in range(1, 60)]
    sides = {f"train_{f}": save(f"a.{f}", "\n".join(texts)) for f in ("source", "target")}
    wanted = [(text, n) for n, text in enumerate(texts, 1) if text]

    assert origins("parallel", **sides) == [(text, "a.source", n) for text, n in wanted]
    assert [(text, line) for text, _, line in origins("rows", train=texts)] == wanted


def test_xml_gives_the_line_of_a_unit_or_a_segment(save):
    unit = '<tu><tuv lang="de"><seg>Moos</seg></tuv></tu>'
    segments = '<srcset>\n<doc docid="1">\n<seg id="1">Moos</seg></doc></srcset>'

    assert origins(path=save("a.tmx", f"<tmx>\n{unit}</tmx>"), field="de") == [("Moos", "a.tmx", 2)]
    assert origins(path=save("a.sgm", segments)) == [("Moos", "a.sgm", 3)]


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("d", ["de/1.txt", "en/1.txt"]),
        ("d/*/1.txt", ["de/1.txt", "en/1.txt"]),
        ("d/d*/*", ["de/1.txt"]),
        ("d/de/1.txt", ["1.txt"]),
    ],
)
@pytest.mark.parametrize("option", ["path", "train"])
def test_names_are_relative_to_what_was_given(save, tmp_path, option, given, names):
    save("d/de/1.txt", "a"), save("d/en/1.txt", "b")

    assert [file for _, file, _ in origins(**{option: tmp_path / given})] == names


def part_pickles(folder):
    return set(map(pickle.dumps, rc.problem("text", train=folder).parts("train")))


def test_a_file_that_is_added_or_removed_changes_few_parts(save, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 2**15)
    for number in range(0, 400, 2):
        save(f"d/{number:03d}.txt", "a\n" * (10**5 if number == 100 else 100))
    before = part_pickles(tmp_path / "d")

    for name, size in [("001.txt", 100), ("101.txt", 100), ("251.txt", 10**7)]:
        added = save(f"d/{name}", "a\n" * size)
        assert len(before - part_pickles(tmp_path / "d")) <= 3 < len(before) / 10
        added.unlink()


@pytest.mark.parametrize("name", [*WRITERS, "a.json"])
def test_a_remote_file_is_fetched_once_and_named_without_its_token(
    save, tmp_path, monkeypatch, name
):
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    array = (lambda texts: json.dumps([{"text": text} for text in texts]), {})
    write, options = WRITERS.get(name, array)
    path = save(f"site/é {name}", write([f"line {n * n}" for n in range(30_000)]))

    with serve_folder(path.parent) as server:
        url = f"{server.url}/%C3%A9%20{name}?token=secret"
        train = rc.prepare(rc.problem("text", train=url, **options), "byte", workers=1)["train"]

        assert server.sent == path.stat().st_size
    assert train.provenance(0)[0] == path.name
