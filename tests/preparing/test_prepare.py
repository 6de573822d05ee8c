import json
import math
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import registry_core as rc
import toys
from support import run, snapshot, texts_of


def prepare(corpus, encoder=None, **options):
    return rc.prepare(corpus.problem(), encoder, **{"workers": 1} | options)


def test_a_dataset_holds_the_text_and_opens_without_it(corpus, tmp_path):
    prepare(corpus, "subword", out=tmp_path / "out")
    lines = corpus.lines("train")
    shutil.rmtree(corpus.folder)
    rc.unregister(toys)

    data = rc.load((tmp_path / "out").rename(tmp_path / "moved"))

    train = data["train"]
    assert texts_of(data, "train") == lines
    assert train[47]["text"].tolist() == [*data.encoder.encode(lines[47]), 1]
    assert train[-1]["text"].tolist() == train.take([3, 239])["text"][1].tolist()
    every_id = np.concatenate([row["text"] for row in train])
    assert (
        train.counts("text").tolist() == np.bincount(every_id, minlength=data.vocab_size).tolist()
    )
    assert "test" not in data
    with pytest.raises(IndexError):
        train[240]


def test_the_bytes_do_not_depend_on_workers_executor_place_or_order_of_splits(corpus, tmp_path):
    prepare(corpus, "subword", out=tmp_path / "one")
    prepare(corpus, "subword", out=tmp_path / "three", workers=3)
    with ThreadPoolExecutor(4) as threads:
        prepare(corpus, "subword", out=tmp_path / "threads", executor=threads)
    moved = toys.Corpus(shutil.copytree(corpus.folder, tmp_path / "moved"))
    for split in ("valid", "train"):
        prepare(moved, "subword", out=tmp_path / "steps", splits=[split])

    first, *others = (snapshot(tmp_path / name) for name in ("one", "three", "threads", "steps"))
    assert others == [first] * 3
    assert str(tmp_path).encode() not in b"".join(first.values())


def test_a_matching_dataset_is_reused_and_only_missing_splits_are_encoded(corpus, caplog):
    first = prepare(corpus, "subword", splits=["train"])
    caplog.set_level("INFO")

    second = prepare(corpus, "subword")
    corpus.reads()
    third = prepare(corpus, "subword", splits=["valid"], workers=2)

    assert [m for m in caplog.messages if m.startswith("Encoding")][-1] == "Encoding 1 part"
    assert corpus.reads() == []
    assert first.path == second.path == third.path
    assert list(third) == ["train", "valid"]


def test_a_split_whose_files_come_later_can_be_added(corpus, tmp_path):
    away = (corpus.folder / "valid-0000.txt").rename(tmp_path / "away")
    prepare(corpus, out=tmp_path / "out", splits=["train"])
    away.rename(corpus.folder / "valid-0000.txt")

    assert texts_of(prepare(corpus, out=tmp_path / "out"), "valid") == corpus.lines("valid")

    (corpus.folder / "valid-0000.txt").write_text("other\n")
    with pytest.raises(rc.ConfigError, match="'valid' have changed"):
        prepare(corpus, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("text", "'train' .*changed"),
        ("option", "upper .*false.*true"),
        ("vocabulary", "another vocabulary"),
        ("encoder", "'word'.*'byte'"),
    ],
)
def test_an_old_dataset_is_never_served_for_a_new_one(corpus, tmp_path, change, said):
    out, words = tmp_path / "out", tmp_path / "words.txt"
    words.write_text("moss\nowl\n")
    old = prepare(corpus, rc.encoder("word", vocab=words), out=out)
    (out / "notes.txt").write_text("mine")
    (out / old.fingerprint / "more.txt").write_text("mine too")
    cached = prepare(corpus, rc.encoder("word", vocab=words))
    if change == "text":
        (corpus.folder / "train-0002.txt").write_text("owl\n")
    if change == "vocabulary":
        words.write_text("owl\nmoss\n")
    problem = corpus.problem(upper=change == "option")
    encoder = "byte" if change == "encoder" else rc.encoder("word", vocab=words)
    before = snapshot(out)

    with pytest.raises(rc.ConfigError, match=f"{said}.*--force"):
        rc.prepare(problem, encoder, out=out, workers=1)
    assert snapshot(out) == before

    rc.prepare(problem, encoder, out=out, workers=1, force=True)
    fresh = rc.prepare(problem, encoder, workers=1)
    mine = {"notes.txt": b"mine", f"{old.fingerprint}/more.txt": b"mine too"}
    assert snapshot(out) == snapshot(fresh.path) | mine
    assert fresh.path != cached.path


PLUGIN = """
import attrs, registry_core as rc, neighbour

@attrs.frozen
class Mine(rc.Problem):
    splits = ("train",)
    def parts(self, split): return [0, 1]
    def read(self, part): yield {"text": [neighbour.word() + "!"]}

@rc.hookimpl
def register_problems(): return {"mine": Mine}
"""


def test_an_edit_to_a_plugin_or_to_a_module_beside_it_makes_a_new_dataset(tmp_path):
    found = []
    for source, word in [(PLUGIN, "owl"), (PLUGIN.replace("!", "?"), "owl"), (PLUGIN, "stone")]:
        (tmp_path / "mine.py").write_text(source)
        (tmp_path / "neighbour.py").write_text(f"def word(): return {word!r}")
        arguments = ["--plugin", tmp_path / "mine.py", "prepare", "mine", "--encoder", "byte"]
        result = run(sys.executable, "-m", "registry_core", *arguments, "--workers", 2)
        folder = result.stdout.splitlines()[2].split()[1]
        found.append(texts_of(rc.load(folder), "train")[0])

    assert found == ["owl!", "owl?", "stone!"]


def test_a_plugin_whose_code_cannot_be_identified_always_rebuilds(tmp_path):
    def problem_saying(word):
        @attrs.frozen
        class Local(rc.Problem):
            splits = ("train",)

            def read(self, split):
                yield {"text": [word]}

        return Local()

    owl, moss, again = (rc.prepare(problem_saying(word), "byte") for word in ("owl", "moss", "owl"))
    assert (texts_of(owl, "train"), texts_of(moss, "train")) == (["owl"], ["moss"])
    assert again.path == owl.path

    first = rc.prepare(problem_saying("owl"), "byte", out=tmp_path)
    rc.prepare(problem_saying("owl"), "byte", out=tmp_path)  # As a second rank would.
    with pytest.raises(rc.ConfigError, match="other ids"):
        rc.prepare(problem_saying("moss"), "byte", out=tmp_path)
    assert texts_of(first, "train") == ["owl"]
    forced = rc.prepare(problem_saying("moss"), "byte", out=tmp_path, force=True)
    assert texts_of(forced, "train") == ["moss"]
    assert len(list(tmp_path.rglob("*.ids.npy"))) == 1


@pytest.mark.parametrize("how", ["script", "notebook"])
def test_a_program_with_no_main_guard_can_use_workers_on_its_own_plugin(tmp_path, how):
    source = PLUGIN.replace(", neighbour", ", os").replace("neighbour.word()", "str(os.getpid())")
    source += "data = rc.prepare(Mine(), 'byte', workers=2)\n"
    source += "print(data.encoder.decode_batch([data['train'][0]['text']]) != [f'{os.getpid()}!'])"
    (tmp_path / "script.py").write_text(source)

    result = run(sys.executable, *([tmp_path / "script.py"] if how == "script" else ["-c", source]))

    assert (result.stdout, result.returncode) == ("True\n", 0), result.stderr


def test_a_fitted_encoder_is_not_refitted_and_needs_no_train_split(corpus, cli, tmp_path):
    first = prepare(corpus, "subword", out=tmp_path / "first")
    for file in corpus.folder.glob("train-*"):
        file.unlink()
    (corpus.folder / "valid-0000.txt").write_text("quite new words\n")
    options = ["--path", corpus.folder, "--split", "valid", "--out", tmp_path / "second"]

    cli("prepare", "toy", "--encoder-from", tmp_path / "first", *options)

    ids = rc.load(tmp_path / "second")["valid"][0]["text"].tolist()
    assert ids == [*first.encoder.encode("quite new words"), 1]


@pytest.mark.parametrize(
    ("size", "dtype"), [(256, "uint8"), (257, "uint16"), (65_536, "uint16"), (65_537, "uint32")]
)
def test_ids_take_the_smallest_type_that_holds_the_vocabulary(corpus, size, dtype):
    encoder = rc.encoder("letters", vocab_size=size, shift=size - 1 - ord("z"))

    data = rc.load(rc.prepare(toys.Rows(text=("z",)), encoder).path)

    assert data["train"][0]["text"].tolist() == [size - 1, 0]
    assert np.load(next(data.path.rglob("*.ids.npy"))).dtype == dtype
    assert np.load(next(data.path.rglob("*.offsets.npy"))).dtype == "int64"
    assert data.encoder == encoder


def test_an_encoder_without_save_takes_its_files_into_the_dataset(tmp_path):
    (tmp_path / "table.txt").write_text("lwo")
    data = rc.prepare(toys.Rows(text=("owl",)), toys.Spelling(table=tmp_path / "table.txt"))
    (tmp_path / "table.txt").unlink()

    assert data.encoder.encode("owl") == [3, 2, 1]


def test_preparing_needs_an_eos_and_says_which_option_names_it(corpus):
    with pytest.raises(rc.ConfigError, match="option `eos`"):
        prepare(corpus, rc.encoder("letters", eos=None))


def test_a_manifest_that_is_not_ours_is_never_replaced(corpus, tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"name": "my app"}))

    with pytest.raises(rc.DataError, match="left alone"):
        prepare(corpus, out=tmp_path, force=True)
    assert json.loads((tmp_path / "manifest.json").read_text()) == {"name": "my app"}


def test_perplexity_is_per_word_and_needs_every_token_scored():
    train = rc.prepare(toys.Rows(text=("an owl", "é")))["train"]
    words, size = 3 + 2, 8 + 2  # Each with one more for each line's end.

    assert train.word_perplexity(words * math.log(50), num_tokens=size) == pytest.approx(50)
    assert train.bits_per_byte(size * math.log(8), num_tokens=size) == pytest.approx(3)
    for measure in (train.word_perplexity, train.bits_per_byte):
        with pytest.raises(rc.ConfigError, match="unscored"):
            measure(10.0, num_tokens=size - 2)
