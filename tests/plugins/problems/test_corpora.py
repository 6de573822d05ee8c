"""WikiText, the Penn Treebank, TinyStories, Multi30k and IWSLT 2015."""

import gzip
import hashlib
import json
import shutil
import tarfile

import attrs
import pytest

import registry_core as rc
from published_corpora import LAYOUTS, examples_in, write_corpus
from registry_core.kinds.corpus_table import counts_for

every_corpus = pytest.mark.parametrize("name", LAYOUTS)


def expected(name, split):
    return list(zip(*map(examples_in, LAYOUTS[name][split]), strict=True))


def rows(problem, split):
    return [tuple(row.values()) for row in problem.examples(split)]


def publish(name, mirror, tmp_path):
    """Put an invented valid split in the mirror."""
    folder = write_corpus(tmp_path / "text", name, ["valid"])
    files = [folder / file for file in LAYOUTS[name]["valid"]]
    if name.startswith("wikitext"):
        shutil.make_archive(mirror / f"{files[0].parent.name}-v1", "zip", folder)
    for file in [] if name.startswith("wikitext") else files:
        if name.startswith("multi30k"):
            (mirror / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
        else:
            shutil.copy(file, mirror)


@every_corpus
def test_every_example_is_kept_as_it_is(name, tmp_path):
    problem = rc.problem(name, path=write_corpus(tmp_path, name))

    assert {s: rows(problem, s) for s in problem.splits} == {
        s: expected(name, s) for s in LAYOUTS[name]
    }
    assert problem.citation
    assert problem.license
    assert rc.describe(problem)["name"] == name


@every_corpus
def test_one_split_works_alone_and_a_copy_that_differs_is_marked(name, tmp_path):
    folder = write_corpus(tmp_path / "text", name, ["valid"])
    problem = rc.problem(name, path=shutil.make_archive(tmp_path / "copy", "gztar", folder))

    data = rc.prepare(problem, "byte", splits=["valid"], workers=1)

    (caveat,) = data.caveats()
    assert "'valid' differs from the published one" in caveat
    with pytest.raises(rc.DataError, match=r"does not hold .*train"):
        problem.count("train")


@every_corpus
def test_a_download_is_used_only_if_it_has_the_published_hash(name, mirror, tmp_path, monkeypatch):
    publish(name, mirror, tmp_path)
    with pytest.raises(rc.DownloadError, match=r"(?s)wrong file.*option `path`"):
        rc.problem(name).count("valid")

    downloads = rc.problem(name).table.downloads
    for file in mirror.iterdir():
        sums = {
            "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
            "size": file.stat().st_size,
        }
        monkeypatch.setitem(downloads, file.name, attrs.evolve(downloads[file.name], **sums))

    assert rows(rc.problem(name), "valid") == expected(name, "valid")
    assert rows(rc.problem(name, path=mirror), "valid") == expected(name, "valid")


@pytest.mark.parametrize("name", ["wikitext2", "wikitext103", "ptb"])
def test_the_default_vocabulary_is_every_word_of_train_with_its_own_unknown(name, tmp_path):
    data = rc.prepare(rc.problem(name, path=write_corpus(tmp_path, name)), workers=1)

    words = set(" ".join(examples_in(LAYOUTS[name]["train"][0])).split())
    assert sorted(data.encoder.tokens()) == sorted({"<pad>", "<EOS>", *words})
    assert data.encoder.decode(data["valid"][0]["text"][:-1].tolist()) == "= <unk> ="


@pytest.mark.parametrize("name", ["wikitext2/raw", "wikitext103/raw", "tinystories"])
def test_text_that_keeps_its_rare_words_is_cut_into_subwords(name, tmp_path):
    data = rc.prepare(rc.problem(name, path=write_corpus(tmp_path, name)), workers=1)

    assert data.manifest.recipe.encoder.name == "subword"


def test_one_folder_may_hold_every_edition_of_wikitext(tmp_path):
    names = [name for name in LAYOUTS if name.startswith("wikitext")]
    for name in names:
        write_corpus(tmp_path, name)

    for name in names:
        assert rows(rc.problem(name, path=tmp_path), "test") == expected(name, "test")


def test_test_set_chooses_the_files_and_the_count(tmp_path):
    (tmp_path / "test_2017_mscoco.fr").write_text("hibou\n")
    (tmp_path / "test_2017_mscoco.de").write_text("Eule\n")

    problem = rc.problem("multi30k/fr-de", path=tmp_path, test_set="2017_mscoco")

    assert rows(problem, "test") == [("hibou", "Eule")]
    assert problem.published_counts("test") == {"examples": 461}
    with pytest.raises(rc.ConfigError, match=r"flickr\.cs.*test_set"):
        rc.problem("multi30k/en-cs", test_set="2017_flickr")
    with pytest.raises(rc.ConfigError, match="2016_flickr"):
        rc.problem("multi30k/en-de", test_set="2016")


@pytest.mark.parametrize("name", ["multi30k/de-en", "iwslt2015/vi-en"])
def test_sides_of_different_lengths_are_an_error(name, tmp_path):
    (write_corpus(tmp_path, name) / "train.en").write_text("one line\n")

    with pytest.raises(rc.DataError, match=r"train\.en"):
        rc.problem(name, path=tmp_path).count("train")


def test_iwslt2015_is_found_in_an_archive_for_each_split(tmp_path):
    folder = write_corpus(tmp_path / "text", name := "iwslt2015/en-vi")
    (tmp_path / "data").mkdir()
    with tarfile.open(tmp_path / "data/test-2013-en-vi.tgz", "w:gz") as archive:
        for file in LAYOUTS[name]["test"]:
            archive.add(folder / file, file)

    assert rows(rc.problem(name, path=tmp_path / "data"), "test") == expected(name, "test")


@pytest.mark.parametrize(
    ("name", "path", "split", "counts"),
    [
        ("wikitext2", "wikitext-2", "valid", {"examples": 3_760, "words": 217_646}),
        ("wikitext103", "wikitext-2", "valid", {"examples": 3_760, "words": 217_646}),
        ("ptb", "ptb", "valid", {"examples": 3_370, "words": 73_760}),
        ("iwslt2015/en-vi", "iwslt/2015-en-vi", "valid", {"examples": 1_553}),
        ("iwslt2015/vi-en", "iwslt/2015-en-vi/dev-2012-en-vi.tgz", "valid", {"examples": 1_553}),
        ("multi30k/fr-de", "multi30k", "train", {"examples": 29_000}),
        ("multi30k/en-fr", "multi30k", "valid", {"examples": 1_014}),
        ("multi30k/en-fr", "multi30k", "test", {"examples": 1_000}),
    ],
)
def test_real_files_have_the_published_counts(shared, name, path, split, counts):
    problem = rc.problem(name, path=shared / "data" / path)

    record = rc.prepare(problem, "byte", splits=[split], workers=1).manifest.splits[split]

    assert record.published == counts
    assert record.matches_published


def test_real_stories_keep_their_line_breaks(shared, tmp_path):
    sample = shared / "data/tinystories/sample.txt"
    shutil.copy(sample, tmp_path / "TinyStoriesV2-GPT4-valid.txt")

    stories = [text for (text,) in rows(rc.problem("tinystories", path=tmp_path), "valid")]

    pieces = (each.strip() for each in sample.read_text("utf-8").split("<|endoftext|>"))
    assert stories == list(filter(None, pieces))
    assert len(stories) == 5


def test_real_files_pass_the_checks_of_a_download(shared, mirror, cli, tmp_path):
    for file in [*shared.glob("data/multi30k/*.gz"), shared / "data/ptb/ptb.valid.txt"]:
        shutil.copy(file, mirror)
    with tarfile.open(shared / "data/iwslt/2015-en-vi/dev-2012-en-vi.tgz") as archive:
        for name in archive.getnames():
            (mirror / name).write_bytes(archive.extractfile(name).read())

    result = cli("prepare", "multi30k/de-en", "--out", tmp_path / "ids")

    assert result.exit_code == 0, result.output
    data = rc.load(tmp_path / "ids")
    assert [len(data[split]) for split in ("train", "valid", "test")] == [29_000, 1_014, 1_000]
    assert not data.caveats()
    assert sum("\t" in source for source, _ in rows(rc.problem("multi30k/de-en"), "train")) == 1
    assert rc.problem("ptb").count("valid") == 3_370
    assert rc.problem("iwslt2015/en-vi").count("valid") == 1_553


def test_multi30k_lists_the_files_of_its_repository(shared):
    listed = json.loads((shared / "data/multi30k/downloads.json").read_bytes())

    table = rc.problem("multi30k/de-en").table

    for name, about in listed.items():
        download, stem = table.download(name), name.partition(".")[0]
        split = {"train": "train", "val": "valid"}.get(stem, "test")
        lines = counts_for(table.examples, [stem.removeprefix("test_")])[split]
        ours = {"url": download.urls[0], "sha256": download.sha256, "size": download.size}
        assert ours | {"lines": lines} == about
    assert table.downloads.keys() == listed.keys()
