import json

import pytest

import registry_core as rc

LETTERS = [*"\\_;.0123456789abcdefghijklmnopqrstuvwxyz"]
WORDS = ["the", "owl", "keeps", "moss"]
FILES = {
    "bert": (["[PAD]", "[UNK]", "[CLS]", "[SEP]", *LETTERS, *WORDS, "##s"], "'huggingface'"),
    "json": (
        [json.dumps({word: n for n, word in enumerate(WORDS)}, separators=",:")],
        "'huggingface'",
    ),
    "indented json": (json.dumps(dict.fromkeys(WORDS, 0), indent=1).split("\n"), "'huggingface'"),
    "merges": (["#version: 0.2", "t h", "th e"], "'huggingface'"),
    "pieces": (["<unk>\t0", "▁the\t-3.1", "s\t-3.2"], "'sentencepiece'"),
    "counts after": (["<unk>", *(f"{word} 12" for word in WORDS)], "without counts"),
    "counts before": (["<unk>", *(f"     12 {word}" for word in WORDS)], "without counts"),
    "csv": (["word,count", *(f"{word},12" for word in WORDS)], "without counts"),
}


def opened(name, folder, lines):
    (folder / "vocab").write_text("\n".join(lines), encoding="utf-8")
    return rc.encoder(name, vocab=folder / "vocab")


@pytest.mark.parametrize("name", ["subword", "word"])
@pytest.mark.parametrize("kind", FILES)
def test_a_file_of_another_kind_is_refused_with_the_encoder_to_use(name, kind, tmp_path):
    lines, advice = FILES[kind]

    with pytest.raises(rc.DataError, match=advice):
        opened(name, tmp_path, lines)


def test_word_lists_and_subword_files_do_not_pass_for_each_other(tmp_path):
    words = ["<pad>", "<EOS>", "<UNK>", *WORDS, *LETTERS]
    pieces = [f"'{entry}'" for entry in ["<pad>_", "<EOS>_", "the_", *LETTERS]]

    with pytest.raises(rc.DataError, match="encoder 'word'"):
        opened("subword", tmp_path, words)
    with pytest.raises(rc.DataError, match="encoder 'subword'"):
        opened("word", tmp_path, pieces)
    assert opened("subword", tmp_path, pieces).encode("the") == [2]


def test_a_word_list_may_hold_brackets_numbers_and_phrases(tmp_path):
    words = ["{", "}", "[UNK]", "##", "1,200", "3:30", "B52", "Route 66", "'s'", "owl"]

    assert opened("word", tmp_path, words).encode("owl 1,200") == [9, 4]


@pytest.mark.parametrize(
    ("name", "option", "file"),
    [("sentencepiece", "model", "spiece.model"), ("huggingface", "tokenizer", "tokenizer.json")],
)
def test_a_git_lfs_pointer_in_place_of_a_model_is_named(name, option, file, tmp_path):
    (tmp_path / file).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")

    with pytest.raises(rc.DataError, match="git lfs pull"):
        rc.encoder(name, **{option: tmp_path / file})
