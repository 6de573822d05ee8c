"""Blocks end where they did in 0.2.0, since shared vocabularies and shuffles depend on that."""

import json

import pytest

import registry_core as rc

TEXTS = [f"{n} " + "owl " * (n % 50) + "moss" for n in range(6000)]
FILES = {
    "a.txt": "".join(f"{text}\n" for text in TEXTS),
    "a.tsv": "text\tn\n" + "".join(f"{text}\t1\n" for text in TEXTS),
    "a.csv": "text,n\n" + "".join(f'"{text}",1\n' for text in TEXTS),
    "a.jsonl": "".join(json.dumps({"text": text}) + "\n" for text in TEXTS),
    "a.json": json.dumps([{"text": text} for text in TEXTS]),
}


class OneByOne(rc.Problem):
    splits = ("train",)

    def read(self, part):
        return ({"text": [text]} for text in TEXTS)


def sizes_of_blocks(problem):
    return [len(block["text"]) for block in problem.fit_texts()]


@pytest.mark.parametrize(
    ("name", "released"),
    [
        ("a.txt", [2443, 2433, 1124]),
        ("a.tsv", [2396, 2389, 1215]),
        ("a.csv", [4695, 1305]),
        ("a.jsonl", [2196, 2190, 1614]),
        ("a.json", [2184, 2161, 1655]),
    ],
)
def test_a_file_gives_the_released_blocks(name, released, tmp_path):
    (tmp_path / name).write_bytes(FILES[name].encode())

    assert sizes_of_blocks(rc.problem("text", train=tmp_path / name)) == released


def test_tiny_blocks_are_joined_as_released():
    assert sizes_of_blocks(OneByOne()) == [1684, 1665, 1678, 973]
