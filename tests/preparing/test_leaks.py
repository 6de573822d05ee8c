"""The one check for copies: in `valid_fraction`, the report, `decontaminate` and mixtures."""

import contextlib
import errno
import itertools
import json
import logging
import random
from pathlib import Path

import attrs
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
import toys
from registry_core.experiment import copies
from registry_core.io import parts

LOWER = {"name": "normalize", "lowercase": True}
SWAP = {"name": "template", "fields": {"source": "{target}", "target": "{source}"}}
TAG = {"name": "template", "fields": {"source": "<2de> {source}"}}
LINES = [f"Line {number} of moss" for number in range(300)]
PAIRS = [(f"Satz {number}", f"Sentence {number}") for number in range(300)]


def write(path, rows):
    lines = (row if isinstance(row, str) else "\t".join(row) for row in rows)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return str(path)


def rows(problem, split="train"):
    return [tuple(row.values()) for row in problem.examples(split)]


def stored(data, split):
    decoded = [data.encoders[f].decode_batch([row[f] for row in data[split]]) for f in data.fields]
    return list(zip(*decoded, strict=True))


def key(row):
    return tuple(sorted(" ".join(text.split()) for text in row))


def keys(some_rows):
    return set(map(key, some_rows))


def mixture(folder, sources, transforms=(), encoder=None):
    sources = {n: {"problem": each} if "name" in each else each for n, each in sources.items()}
    tables = {
        "mix": {"sources": sources},
        "encoder": encoder or {"name": "byte"},
        "run": {"workers": 1},
    }
    (folder / "mix.toml").write_text(tomli_w.dumps(tables | {"transforms": list(transforms)}))
    return rc.Experiment.from_file(folder / "mix.toml")


def text(path, **options):
    return {"name": "text", "train": path, **options}


def parallel(path, **options):
    return {"name": "parallel", "train": path, **options}


def test_a_copy_that_only_a_transform_makes_is_dropped_from_train(tmp_path):
    path = write(tmp_path / "a.txt", LINES + [line.upper() for line in LINES])
    problem = rc.problem("text", path=path, valid_fraction=0.2)

    data = rc.prepare(problem.then(LOWER), "byte", workers=1)

    assert stored(data, "valid") == [(line.lower(),) for (line,) in rows(problem, "valid")]
    assert keys(stored(data, "train")) == keys([x.lower()] for x in LINES) - keys(
        stored(data, "valid")
    )
    assert stored(data, "train") == rows(problem.then(LOWER))


def test_a_prompt_that_a_template_puts_first_does_not_make_rows_copies(tmp_path):
    problem = rc.problem("text", path=write(tmp_path / "a.txt", LINES), valid_fraction=0.2)
    prompted = {"name": "template", "fields": {"ask": "Go on:"}, "keep": ["ask", "text"]}

    assert problem.then(prompted).count("train") == problem.count("train")


def test_a_problem_that_wraps_a_cut_one_is_checked_too(tmp_path):
    @attrs.frozen
    class Shouting(rc.Problem):
        inner: rc.Problem
        splits = ("train", "valid")

        def parts(self, split):
            return self.inner.parts(split)

        def read(self, part):
            return ({"text": [x.upper() for x in block["text"]]} for block in self.inner.read(part))

    path = write(tmp_path / "a.txt", LINES + [line.lower() for line in LINES])
    problem = Shouting(rc.problem("text", path=path, valid_fraction=0.2))

    assert keys(rows(problem)).isdisjoint(keys(rows(problem, "valid")))


@pytest.mark.parametrize("tagged", [False, True])
def test_both_directions_of_a_file_keep_each_others_valid_out(tmp_path, tagged):
    path = write(tmp_path / "a.tsv", PAIRS)
    sources = {
        name: {
            "problem": parallel(path, columns=order, valid_fraction=0.2),
            "transforms": [TAG] * tagged,
        }
        for name, order in {"forth": [0, 1], "back": [1, 0]}.items()
    }

    datasets = mixture(tmp_path, sources).datasets

    def numbers(split):
        return {row[1].split()[-1] for data in datasets.values() for row in stored(data, split)}

    assert numbers("train").isdisjoint(numbers("valid"))
    assert len(numbers("train") | numbers("valid")) == len(PAIRS)


def test_shared_transforms_work_across_the_sources(tmp_path):
    first = text(write(tmp_path / "a.txt", LINES[:50]), valid=write(tmp_path / "v.txt", LINES[90:]))
    second = text(write(tmp_path / "b.txt", LINES[40:100]))

    run = mixture(tmp_path, {"a": first, "b": second}, ["dedup", "decontaminate"])

    assert stored(run.datasets["a"], "train") == [(line,) for line in LINES[:50]]
    assert (
        stored(run.datasets["b"], "train")
        == rows(run.problems["b"])
        == [(x,) for x in LINES[50:90]]
    )


@pytest.mark.parametrize(("transforms", "fraction"), [(["dedup"], 0.0), ([], 0.2)])
def test_sources_with_equal_options_get_the_rows_of_their_own_files(tmp_path, transforms, fraction):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    for number, name in enumerate(["a/1.txt", "a/2.txt", "b/3.txt"]):
        write(tmp_path / name, LINES[number * 50 : number * 50 + 80])
    sources = {name: text(str(tmp_path / name), valid_fraction=fraction) for name in "ab"}

    for _ in range(2):
        run = mixture(tmp_path, sources, transforms)
        assert all(stored(run.datasets[name], "train") == rows(run.problems[name]) for name in "ab")
        with contextlib.suppress(FileNotFoundError):
            (tmp_path / "a/2.txt").rename(tmp_path / "b/2.txt")


def test_sources_in_memory_do_not_share_their_own_surveys(tmp_path):
    own = {"a": ["x", "x", "y"], "b": ["x", "y", "y"]}
    sources = {
        n: {"problem": {"name": "rows", "train": own[n]}, "transforms": ["dedup"]} for n in own
    }

    datasets = mixture(tmp_path, sources).datasets

    assert stored(datasets["a"], "train") == stored(datasets["b"], "train") == [("x",), ("y",)]


def test_a_source_is_prepared_again_when_another_holds_other_rows_out(tmp_path):
    def second(fraction):
        sources = {"a": text(str(tmp_path / "a.txt"), valid_fraction=fraction), "b": text(path)}
        datasets = mixture(tmp_path, sources).datasets
        assert keys(stored(datasets["b"], "train")) == keys(zip(LINES)) - keys(
            stored(datasets["a"], "valid")
        )
        return datasets["b"].path

    path, folders = write(tmp_path / "b.txt", LINES), []
    for count, fraction in [(100, 0.2), (100, 0.2), (200, 0.2), (200, 0.4)]:
        write(tmp_path / "a.txt", LINES[:count])
        folders.append(second(fraction))

    assert folders[0] == folders[1] and len(set(folders)) == 3


def test_a_second_run_of_a_mixture_reads_nothing(corpus, tmp_path):
    sources = {
        "a": {"name": "toy", "path": str(corpus.folder)},
        "b": text(write(tmp_path / "b.txt", LINES)),
    }

    def folders():
        run = mixture(tmp_path, sources, ["near_dedup"], {"name": "bpe", "size": 300})
        return [data.path for data in run.datasets.values()]

    first, _ = folders(), corpus.reads()

    assert folders() == first and corpus.reads() == []


def test_conversations_are_compared_by_their_contents_whatever_their_layout(tmp_path):
    def talk(question, answer):
        return {
            "messages": [
                {"role": "user", "content": question},
                {"role": "assistant", "content": answer},
            ]
        }

    train = write(tmp_path / "a.jsonl", [json.dumps(talk(*pair)) for pair in PAIRS[:9] * 2])
    valid = write(
        tmp_path / "v.jsonl",
        [json.dumps({"prompt": f"{q} ", "completion": a}) for q, a in PAIRS[5:20]],
    )
    problem = rc.problem("chat", train=train, valid=valid).then("dedup", "decontaminate")

    assert [row["messages"] for row in problem.examples("train")] == [
        talk(*p)["messages"] for p in PAIRS[:5]
    ]


def test_a_given_split_in_another_sources_train_is_reported_or_refused(tmp_path, caplog):
    def datasets(valid, **options):
        first = text(write(tmp_path / "a.txt", LINES[:9]), valid=write(tmp_path / "v.txt", valid))
        second = text(write(tmp_path / "b.txt", LINES[100:200]))
        return mixture(tmp_path, {"a": first | options, "b": second}).datasets

    for _ in range(2):  # The second time, nothing is read.
        caplog.clear()
        assert len(datasets(LINES[190:230])["b"]["train"]) == 100
        assert "10 of 40 examples (25%) are also in the train of b" in caplog.text
    with pytest.raises(rc.DataError, match="allow_overlap"):
        datasets(LINES[170:210])
    assert datasets(LINES[170:210], allow_overlap=True)


def test_a_dataset_keeps_its_rows_and_its_copies_are_reported(tmp_path, caplog):
    old = rc.problem("text", path=write(tmp_path / "a.txt", LINES[:200]), valid_fraction=0.2)
    data = rc.prepare(old, "byte", out=tmp_path / "old", workers=1)
    new = text(write(tmp_path / "b.txt", [f"{x} " for x in LINES]), valid_fraction=0.5)

    with caplog.at_level(logging.WARNING):
        datasets = mixture(tmp_path, {"old": {"dataset": str(data.path)}, "new": new}).datasets

    assert datasets["old"]["train"].digest == data["train"].digest
    assert keys(stored(datasets["new"], "train")).isdisjoint(keys(stored(data, "valid")))
    copied = keys(stored(datasets["new"], "valid")) & keys(stored(data, "train"))
    assert f"'valid' of new, {len(copied)} of {len(datasets['new']['valid'])} " in caplog.text


def test_a_resolved_config_of_the_last_release_checks_each_source_before_its_transforms(tmp_path):
    path = write(tmp_path / "a.txt", LINES + [line.upper() for line in LINES])
    sources = {"a": text(path, valid_fraction=0.2), "b": text(path)}
    config = tmp_path / "mix.toml"
    mixture(tmp_path, sources, [LOWER])
    recorded = {"fingerprint": "0 0", "code": "0", "versions": {"registry-core": "0.2.0"}}
    config.write_text(
        config.read_text() + tomli_w.dumps({"resolved": recorded | {"ids": {"c/x": ""}}})
    )

    datasets = rc.Experiment.from_file(config).datasets

    assert sum(map(len, datasets["a"].values())) == len(datasets["b"]["train"]) == 600
    # What it has left in the cache must not serve a config of today.
    (today,) = mixture(tmp_path, {"a": sources["a"]}, [LOWER]).datasets.values()
    assert keys(stored(today, "train")).isdisjoint(keys(stored(today, "valid")))


def test_a_source_of_a_mixture_keeps_the_others_out_after_one_more_transform(tmp_path):
    path = write(tmp_path / "a.txt", LINES)
    run = mixture(tmp_path, {"a": text(path, valid_fraction=0.2), "b": text(path)})

    assert rows(run.problems["b"].then("dedup")) == rows(run.problems["a"])


def test_only_some_shards_of_a_large_dataset_are_searched(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 1000)
    old = rc.problem("text", path=write(tmp_path / "a.txt", LINES))
    data = rc.prepare(old, "byte", out=tmp_path / "old", workers=1)
    shards = data.manifest.splits["train"].shards
    monkeypatch.setattr(copies, "_MOST_SEARCHED", data["train"].totals().tokens // 2 + 1)
    new = text(write(tmp_path / "b.txt", ["elm"]), valid=write(tmp_path / "v.txt", LINES))

    assert mixture(tmp_path, {"old": {"dataset": str(data.path)}, "new": new}).datasets

    searched = sum(shard.examples for shard in shards[::2])
    assert searched < 300 and f"{searched} of 300 " in caplog.text and "1 shard in 2" in caplog.text


def test_a_test_set_of_sources_alone_is_reported_and_dropped(tmp_path):
    sources = [source.replace(" ", "  ") for source, _ in PAIRS[:20]]
    options = {
        "train": write(tmp_path / "a.tsv", PAIRS),
        "test_source": write(tmp_path / "t.de", sources),
    }
    problem = rc.problem("parallel", **options)

    with pytest.raises(rc.DataError, match="20 of 20"):
        rc.prepare(problem, "byte", workers=1)
    data = rc.prepare(problem.then(TAG, "decontaminate"), "byte", workers=1)

    assert [target for _, target in stored(data, "train")] == [t for _, t in PAIRS[20:]]
    assert not data.manifest.splits["test"].notes


def test_a_source_with_another_target_is_no_copy_of_a_given_row(tmp_path):
    valid = [(source, "Another") for source, _ in PAIRS[:20]] + [PAIRS[30][::-1]]
    options = {"train": write(tmp_path / "a.tsv", PAIRS), "valid": write(tmp_path / "v.tsv", valid)}
    problem = rc.problem("parallel", **options)

    (note,) = rc.prepare(problem.then(TAG), "byte", workers=1).manifest.splits["valid"].notes

    assert note.startswith("1 of 21 ")
    assert rows(problem.then("decontaminate")) == PAIRS[:30] + PAIRS[31:]


def test_a_published_split_is_only_reported_and_each_split_is_read_once():
    reads = []

    class Published(rc.Problem):
        splits = ("train", "test")

        def read(self, split):
            reads.append(split)
            yield {"text": LINES[: 9 if split == "train" else 10]}

    data = rc.prepare(Published(), "byte", workers=1)

    assert data.manifest.splits["test"].notes == ("9 of 10 examples (90%) are also in train",)
    assert sorted(reads) == ["test", "train"]


def test_a_part_with_too_many_copies_for_the_manifest_is_reported_all_the_same():
    lines = [f"line {number}" for number in range(4000)]

    data = rc.prepare(rc.problem("rows", train=lines[:1500], test=lines), "byte", workers=1)

    assert data.manifest.splits["test"].notes[0].startswith("1,500 of 4,000 ")


def test_a_row_that_is_one_field_of_a_benchmark_is_dropped(tmp_path):
    exam = [("小明有三个苹果，还剩几个？", "两个"), ("What is moss?", "A plant")]
    against = [{"name": "parallel", "test": write(tmp_path / "exam.tsv", exam)}]
    clean = {"name": "decontaminate", "against": against}
    texts = rc.problem("rows", train=[exam[0][0], "What  is moss?", "What is elm?"])
    pairs = [("What is moss?", "Moos"), ("Was ist Moos?", "What is moss?")]
    translations = rc.problem("parallel", train=write(tmp_path / "a.tsv", pairs))

    assert rows(texts.then(clean)) == [("What is elm?",)]
    assert rows(translations.then(clean | {"fields": ["target"]})) == pairs[:1]


def test_a_label_that_is_made_the_source_is_named_and_the_advice_works(tmp_path):
    pairs = [(line, ["good", "bad"][number % 2]) for number, line in enumerate(LINES)]
    problem = rc.problem("parallel", train=write(tmp_path / "a.tsv", pairs), valid_fraction=0.2)
    renamed = {"name": "template", "fields": {"ask": "{target}"}, "keep": ["ask", "source"]}

    with pytest.raises(rc.DataError, match="keep"):
        rc.prepare(problem.then(SWAP), "byte", workers=1)

    assert problem.then(renamed).count("train") == problem.count("train")


def test_every_kind_of_white_space_is_ignored():
    spaces = [chr(code) for code in range(0x3001) if chr(code).isspace()]
    train = [f"{space}ö{space}{space}中 ж{space}" for space in spaces] + ["ö中 ж", "ö\u200b中 ж"]

    problem = rc.problem("rows", train=train, valid=["ö 中 ж"]).then("decontaminate")

    assert rows(problem) == [(row,) for row in train[-2:]]


STEPS = st.lists(
    st.sampled_from(
        [LOWER, SWAP, TAG, "dedup", "near_dedup", {"name": "length", "min_chars": 5}]
        + [LOWER | {"splits": [split]} for split in ("train", "all")]
        + [{"name": "normalize", "form": "NFKC", "spaces": True}]
    ),
    max_size=3,
)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(STEPS, st.sampled_from([0.0, 0.1, 0.2])), min_size=1, max_size=3),
    STEPS,
    st.integers(0, 99),
)
def test_no_row_of_a_cut_split_has_a_copy_in_any_train(tmp_path_factory, sources, shared, seed):
    folder, rng = tmp_path_factory.mktemp("mix"), random.Random(seed)
    spellings = ["fi {}", "FI {}", "ﬁ {}", "fi  {}", " Fi\u00a0{}"]

    def side(number):
        return rng.choice(spellings).format(number)

    tables = {}
    for name, (own, fraction) in zip("abc", sources, strict=False):
        pairs = [
            (side(n), side(-n))[:: rng.choice([1, -1])] for n in rng.choices(range(1, 99), k=150)
        ]
        path = write(folder / f"{name}.tsv", pairs)
        tables[name] = {"problem": parallel(path, valid_fraction=fraction), "transforms": own}

    run = mixture(folder, tables, shared)
    problems, datasets = run.problems, run.datasets

    def as_read(name, split):
        """By the lines that stay, since the transforms may have rewritten them."""
        lines, kept = (folder / f"{name}.tsv").read_text().split("\n"), datasets[name][split]
        return [lines[kept.provenance(number)[1] - 1].split("\t") for number in range(len(kept))]

    cut = [name for name, problem in problems.items() if "valid" in problem.splits]
    for held, trained in itertools.product(cut, problems):
        valid = keys(stored(datasets[held], "valid") + as_read(held, "valid"))
        assert valid.isdisjoint(
            keys(stored(datasets[trained], "train") + as_read(trained, "train"))
        )


@pytest.mark.parametrize("in_prepare", [True, False])
def test_a_full_disk_is_named_and_a_rerun_goes_on(corpus, tmp_path, monkeypatch, in_prepare):
    problem, written, write_bytes = corpus.problem().then("dedup"), [], Path.write_bytes

    def run():
        if in_prepare:
            return len(
                rc.prepare(problem, "byte", out=tmp_path / "out", splits="train", workers=1)[
                    "train"
                ]
            )
        return problem.count("train")

    def filling(path, data):
        written.extend([path] * (path.suffix == ".npy"))
        if len(written) > 9:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    with monkeypatch.context() as patch, pytest.raises(rc.DataError, match="No space") as caught:
        patch.setattr(Path, "write_bytes", filling)
        run()
    assert str(written[-1].parent) in str(caught.value)
    corpus.reads()

    assert run() == len(set(rows(corpus.problem())))
    assert corpus.reads()[0][0] == ("train-0003" if in_prepare else "train-0000")


@pytest.mark.parametrize("transforms", [[], ["dedup", LOWER], ["decontaminate"]])
def test_an_update_encodes_only_the_parts_whose_rows_change(tmp_path, monkeypatch, transforms):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 1000)
    (folder := tmp_path / "text").mkdir()

    def add(name, lines):
        write(folder / f"{name}.txt", lines)

    def prepare(out, **options):
        problem = rc.problem("text", path=folder, valid_fraction=0.1).then(*transforms)
        return rc.prepare(problem, "byte", out=tmp_path / out, workers=1, **options)

    add("b", LINES[:100]), add("c", LINES[100:200])
    before = prepare("out").manifest.splits["train"].shards
    add("a", [line.replace(" ", "  ") for line in LINES[:100]] + LINES[:9] + LINES[200:])

    updated, cold = prepare("out", update=True), prepare("cold")

    assert [updated[s].digest for s in updated] == [cold[s].digest for s in cold]
    is_kept = [shard in updated.manifest.splits["train"].shards for shard in before]
    assert is_kept == [False, False, True, True]  # Each file is cut in two.


def test_the_files_are_read_once_for_a_cut_split_however_many_passes_need_it(corpus):
    class Cut(toys.Toy):
        cut_splits = ("valid",)

    problem = Cut(corpus.folder).then({"name": "decontaminate", "ngram": 4})

    data = rc.prepare(problem, workers=1)

    assert [part for part, _ in corpus.reads()].count("valid-0000") == 1
    assert stored(data, "valid") == [(line,) for line in corpus.lines("valid")]
