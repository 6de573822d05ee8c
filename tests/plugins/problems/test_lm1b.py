import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc
from registry_plugins.problems.lm1b import layout
from registry_plugins.problems.lm1b.cleaning import Cleaner
from small_datasets import TRAINING, write_lm1b
from support import digest, snapshot


@pytest.fixture
def tiny(tmp_path):
    return write_lm1b(tmp_path)


def pack(tiny):
    archive = shutil.make_archive(tiny / layout.TOP, "gztar", tiny, layout.TOP)
    shutil.rmtree(tiny / layout.TOP)
    return tiny / archive


@given(st.lists(st.text("ab  \t\xa0\u2028é", max_size=12)))
def test_cleaning_is_split_replace_and_join(lines):
    known = ["a", "ab", "é"]

    cleaned = Cleaner(known).clean(rc.Texts.of(lines))

    words = [cleaned.lexicon[number] for number in cleaned.numbers]
    assert words == cleaned.words.strings(cleaned) == " ".join(cleaned).split()
    assert list(cleaned) == [" ".join(w if w in known else "UNK" for w in x.split()) for x in lines]


@pytest.mark.parametrize(
    ("name", "first", "ids"),
    [
        ("lm1b/char", "the UNK", [*(byte + 2 for byte in b"the UNK"), 1]),
        ("languagemodel_lm1b_characters", "the UNK", [*(byte + 2 for byte in b"the UNK"), 1]),
        ("lm1b/word", " the  fern", [3, 2, 1]),
    ],
)
def test_each_line_is_an_example(tiny, name, first, ids):
    problem = rc.problem(name, path=tiny)

    data = rc.prepare(problem, workers=1)

    assert [example["text"] for example in problem.examples("valid")] == [first, ""]
    assert {split: len(data[split]) for split in data} == {"train": 99, "valid": 2, "test": 100}
    assert [row["text"].tolist() for row in data["valid"]] == [ids, [1]]


def test_the_marker_in_the_word_list_takes_no_id(tiny):
    encoder = rc.problem("lm1b/word", path=tiny).default_encoder()

    assert encoder.encode("owl 7 !!!MAXTERMID") == [4, 6, 2]
    assert (encoder.vocab_size, encoder.specials) == (7, rc.Specials(eos=1, bos=0, unk=2))


def test_every_form_of_path_and_the_alias_give_one_dataset(tiny, tmp_path):
    def prepare(path, name="lm1b/subword"):
        return rc.prepare(rc.problem(name, path=path), splits="valid", workers=1).path

    folders = {prepare(tiny), prepare(tiny / layout.TOP), prepare(tiny, "languagemodel_lm1b32k")}
    archive = pack(tiny)
    before = snapshot(tiny)
    folders |= {prepare(archive), prepare(tiny)}

    assert len(folders) == 1
    assert snapshot(tiny) == before


def test_the_word_list_may_lie_elsewhere(tiny, tmp_path):
    moved = (tiny / layout.WORD_LIST).rename(tmp_path / "words.txt")

    with pytest.raises(rc.DataError, match=r"vocab-2016-09-10\.txt is not beside .* `vocab`"):
        rc.problem("lm1b/char", path=tiny).count("valid")
    assert rc.problem("lm1b/char", path=tiny, vocab=moved).count("valid") == 2


def test_a_copy_that_differs_from_the_published_one_is_reported_and_marked(tiny, cli, tmp_path):
    result = cli(
        "prepare", "lm1b/char", "--path", tiny, "--split", "valid", "--out", tmp_path / "o"
    )

    assert "2 examples, not 6,075" in result.stderr
    assert "7 entries, not 793,471" in result.stderr
    manifest = json.loads((tmp_path / "o/manifest.json").read_text())
    assert manifest["splits"]["valid"]["matches_published"] is False


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "missing"), (b"", "empty"), (b"ok\n\xff\n", "line 2")]
)
def test_a_bad_training_file_is_an_error_that_names_it(tiny, tmp_path, content, cause):
    file = tiny / layout.TOP / TRAINING / "news.en-00042-of-00100"
    file.unlink() if content is None else file.write_bytes(content)

    with pytest.raises(rc.DataError, match=f"news.en-00042-of-00100.*{cause}"):
        rc.prepare(rc.problem("lm1b/char", path=tiny), out=tmp_path / "out", workers=1)
    assert not (tmp_path / "out/manifest.json").exists()
    assert len(rc.prepare(rc.problem("lm1b/char", path=tiny), splits="valid")["valid"]) == 2


def test_a_cut_archive_is_an_error_that_names_it(tiny):
    archive = pack(tiny)
    archive.write_bytes(archive.read_bytes()[:-200])

    with pytest.raises(rc.DataError, match=r"r13output\.tar\.gz is cut short"):
        rc.prepare(rc.problem("lm1b/char", path=archive))


def test_with_no_path_a_failed_download_says_how_to_supply_the_file(tiny):
    with pytest.raises(rc.DownloadError, match=r"(?s)statmt\.org.*put it at.*option `path`"):
        rc.problem("lm1b/char", vocab=tiny / layout.WORD_LIST).count("valid")


def test_a_downloaded_word_list_must_have_the_published_shape(tiny):
    place = layout.WORD_LIST_DOWNLOAD.path
    place.parent.mkdir(parents=True)
    shutil.copy(tiny / layout.WORD_LIST, place)
    with pytest.raises(rc.DownloadError, match="7 words, not 793,471"):
        rc.problem("lm1b/word").default_encoder()

    place.write_text("</S>\n<S>\n<UNK>\n" + "".join(f"w{n}\n" for n in range(793_468)))
    encoder = rc.problem("lm1b/word").default_encoder()
    assert (encoder.vocab_size, encoder.specials.eos) == (793_471, 0)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("key", "vocabulary"),
    [
        ("lm1b/subword", "min_count5"),
        ("lm1b/subword, size=8192", "size8192"),
        ("lm1b/char", None),
        ("lm1b/word", None),
    ],
)
def test_ids_and_vocabularies_are_those_of_tensor2tensor(
    shared, standin, cli, tmp_path, key, vocabulary, workers
):
    expected = json.loads((shared / "expected/lm1b_standin.json").read_bytes())[key]
    name, _, setting = key.partition(", ")
    options = [f"--split={split}" for split in ("train", "valid") if split in expected]
    options += ["--set", f"encoder.{setting}"] if setting else []

    cli("prepare", name, "--path", standin, "--out", tmp_path, "--workers", workers, *options)

    data = rc.load(tmp_path)
    found = {"vocab_size": data.vocab_size}
    for split in data.values():
        rows = (row for block in split.blocks() for row in block["text"].tolist())
        tokens = split.totals().tokens
        found[split.name] = {"examples": len(split), "tokens": tokens, "sha256": digest(rows)}
    assert found == expected
    assert data.manifest.splits["valid"].matches_published
    if vocabulary:
        recorded = shared / f"expected/lm1b_standin.{vocabulary}.subwords"
        assert next(tmp_path.rglob("*.subwords")).read_bytes() == recorded.read_bytes()


def test_a_size_takes_the_place_of_the_word_list(tiny, cli, tmp_path):
    options = ["--set", "encoder.size=6", "--out", tmp_path / "out", "--workers", 1]

    cli("prepare", "lm1b/word", "--path", tiny, *options)

    assert rc.load(tmp_path / "out").encoder.tokens()[3:] == (".", "owl", "the")


def test_a_word_vocabulary_is_counted_past_the_lines_that_subwords_learn_from(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("registry_plugins.problems.lm1b._LINES_LEARNED_FROM", 2)
    problem = rc.problem("lm1b/subword", path=write_lm1b(tmp_path))

    data = rc.prepare(problem, "word", splits="train", workers=1)

    assert "7" in data.encoder.tokens()
