"""`[[transforms]]` and `[encoders.FIELD]`."""

import gzip
import random
import re
import string
import tomllib
import unicodedata

import pytest

import registry_core as rc

SPLITS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
CONFIG = """
[problem]
name = "parallel"
{files}

[[transforms]]
name = "template"
fields = {{source = "<2en> {{source}}"}}

[[transforms]]
name = "length"
min_words = 4
max_words = 25
max_ratio = 1.5

[[transforms]]
name = "dedup"

[[transforms]]
name = "decontaminate"
ngram = 8

[encoders.source]
name = "word"
reserved = ["<2en>"]

[encoders.target]
name = "byte"
"""


def write_config(folder, data):
    files = (
        f"{split}_{field} = '{data / f'{stem}.{language}.gz'}'"
        for split, stem in SPLITS.items()
        for field, language in (("source", "de"), ("target", "en"))
    )
    (folder / "a.toml").write_text(CONFIG.format(files="\n".join(files)))
    return folder / "a.toml"


def write_invented(folder):
    rng = random.Random(0)

    def side(letters):
        return " ".join(rng.choices(letters, k=rng.choice([2, 5, 6, 9, 10, 12, 30])))

    rows = {
        stem: [(side("äbcdefg"), side("stuvwxy")) for _ in range(60)] for stem in SPLITS.values()
    }
    rows["train"] += [*rows["train"][:20], *rows["val"][:15], *rows["test_2016_flickr"][:10]]
    rows["val"].append(("unseen words", "s t"))
    for stem, pairs in rows.items():
        for place, language in enumerate(["de", "en"]):
            text = "".join(f"{pair[place]}\n" for pair in pairs)
            (folder / f"{stem}.{language}.gz").write_bytes(gzip.compress(text.encode()))
    return folder


def is_punctuation(character):
    return character in string.punctuation or unicodedata.category(character)[0] == "P"


def reference(data):
    """The rows of each split, and how many each transform drops, in plain Python."""

    def lines(name):
        return gzip.decompress((data / name).read_bytes()).decode().removesuffix("\n").split("\n")

    def fits(pair):
        least, most = sorted(len(side.split()) for side in pair)
        return least >= 4 and most <= 25 and most <= 1.5 * least

    def marks(pair):
        bare = ("".join(c for c in side if not is_punctuation(c)) for side in pair)
        sides = [side.casefold().split() for side in bare]
        return {pair} | {" ".join(s[n : n + 8]) for s in sides for n in range(len(s) - 7)}

    rows = {}
    for split, stem in SPLITS.items():
        pairs = zip(lines(f"{stem}.de.gz"), lines(f"{stem}.en.gz"), strict=True)
        rows[split] = [(f"<2en> {de}", en) for de, en in pairs if (de + en).strip()]
    held_out = set().union(*map(marks, rows["valid"] + rows["test"]))
    stages = [rows["train"], list(filter(fits, rows["train"]))]
    stages.append(list(dict.fromkeys(stages[-1])))
    stages.append([pair for pair in stages[-1] if held_out.isdisjoint(marks(pair))])
    names = ["length", "dedup", "decontaminate"]
    dropped = {name: len(stages[n]) - len(stages[n + 1]) for n, name in enumerate(names)}
    return rows | {"train": stages[-1]}, dropped


@pytest.mark.parametrize("real", [False, True], ids=["invented", "multi30k"])
def test_every_count_in_the_summary_is_that_of_plain_python(tmp_path, request, cli, real):
    data = request.getfixturevalue("shared") / "data/multi30k" if real else write_invented(tmp_path)
    rows, dropped = reference(data)
    known = {word for source, _ in rows["train"] for word in source.split()}

    result = cli("run", write_config(tmp_path, data))

    assert result.exit_code == 0, result.output
    shown = [line.replace(",", "").split() for line in result.stderr.splitlines()]
    notes = {f"train: rows dropped by {name}: {count:,}" for name, count in dropped.items()}
    for split, pairs in rows.items():
        sources, targets = zip(*pairs, strict=True)
        for field, texts in {"source": sources, "target": targets}.items():
            words = [len(text.split()) + 1 for text in texts]
            sizes = [len(text.encode()) + 1 for text in texts]
            tokens = words if field == "source" else sizes
            counts = [len(texts), sum(tokens), sum(words), sum(sizes), max(tokens)]
            assert [split, field, *map(str, counts)] in shown
        words = [word for text in sources for word in text.split()]
        if unknown := sum(word not in known for word in words):
            share = 100 * unknown / (len(words) + len(sources))
            notes.add(f"{split}: {share:.3g}% of source tokens are unknown ({unknown:,})")
    for split in ("valid", "test"):  # Nothing is left that they share with train.
        assert set(rows["train"]).isdisjoint(rows[split])
    printed = set(re.findall(r"^(?:train|valid|test): .*", result.stderr, re.MULTILINE))
    assert printed == notes and all(dropped.values())
    run = rc.Experiment.from_file(tmp_path / "a.toml")
    assert [tuple(row.values()) for row in run.problem.examples("train")] == rows["train"]
    assert known <= set(run.dataset.encoders["source"].tokens())
    assert run.dataset.encoders["target"].encode("é") == rc.encoder("byte").encode("é")


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path, write_invented(tmp_path))


def test_one_transform_is_changed_by_its_number_and_the_resolved_config_repeats_it(config):
    changes = [
        "transforms.1.max_words=10",
        "transforms.2.name=normalize",
        "transforms.2.spaces=true",
    ]
    run = rc.Experiment.from_file(config, [*changes, "encoders.source=byte", "run.workers=1"])

    tables = tomllib.loads((run.out / "resolved.toml").read_text())

    assert [each["name"] for each in tables["transforms"]][1:3] == ["length", "normalize"]
    assert (tables["transforms"][1]["max_words"], tables["transforms"][1]["min_words"]) == (10, 4)
    assert tables["encoders"]["source"]["name"] == "byte" and "encoder" not in tables
    assert rc.Experiment.from_file(run.out / "resolved.toml").out == run.out


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("transforms.1.max_word=3", r"'transforms\.1\.max_word'.*'max_words'"),
        ("transforms.4.name=dedup", r"transforms\.4"),
        ("transforms.name=dedup", r"write \[\[transforms\]\]"),
        ("transform.name=dedup", r"Write \[\[transforms\]\]"),
        ("encoders.sorce=byte", "'source'"),
        ("encoders.source.size=big", r"'encoders\.source\.size' must be"),
        ("batches={layout='packed', length=64, batch_size=2}", r"batches\.length.*join"),
    ],
)
def test_a_mistake_names_its_key(config, override, said):
    with pytest.raises(rc.Error, match=said):
        rc.Experiment.from_file(config, [override])
