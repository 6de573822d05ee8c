"""The encoder `huggingface` has the ids, frame and special tokens of AutoTokenizer."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import sentencepiece

import registry_core as rc
from odd_texts import odd_texts
from pretrained import (
    BERT,
    FAMILIES,
    GPT2,
    LETTERS,
    SMOL,
    T5,
    edit_json,
    ours,
    theirs,
    transformers,
    write_llama,
    write_mbart,
)
from small_datasets import added_token, prepare_texts, write_word_tokenizer

TEXTS = odd_texts(150)
RUNS = [f"the owl {mark * count}" for mark in "-._=*0x" for count in range(1, 80)]
CORPUS = ["the owl keeps the moss", "a hen sang: quick brown fox jumps over lazy dogs"]


def filled(items, *texts):
    parts = iter(texts)
    return [n for item in items for n in (next(parts) if item is None else [item])]


def opened(folder, **options):
    return rc.encoder("huggingface", tokenizer=folder, reserved=True, **options)


def check(encoder, tokenizer, texts=TEXTS):
    rows, frame = encoder.encode_batch(texts).tolist(), encoder.frame
    assert [filled(frame.single, row) for row in rows] == tokenizer(texts).input_ids
    targets = tokenizer(text_target=texts).input_ids
    assert [filled(encoder.target_frame.single, row) for row in rows] == targets
    pair = tokenizer("the owl", "moss")
    assert filled(frame.pair, *encoder.encode_batch(["the owl", "moss"]).tolist()) == pair.input_ids
    assert bool(frame.pair_types) == ("token_type_ids" in pair)
    assert encoder.mask_id == tokenizer.mask_token_id
    assert tokenizer.eos_token_id in (None, encoder.specials.eos)
    assert tokenizer.pad_token_id in (None, encoder.specials.pad)


@pytest.mark.parametrize("name", [*FAMILIES, "dslim/bert-base-NER", "openai/whisper-tiny"])
def test_each_family_has_the_ids_and_the_frame_of_auto_tokenizer(name):
    tokenizer = theirs(name)

    check(ours(name, reserved=True, allow_loss=True), tokenizer)


@pytest.mark.parametrize("name", [T5, "FacebookAI/xlm-roberta-base"])
def test_ties_in_a_unigram_model_are_broken_as_auto_tokenizer_breaks_them(name):
    check(ours(name, reserved=True, allow_loss=True), theirs(name), RUNS)


@pytest.mark.parametrize("kind", ["T5Tokenizer", "PreTrainedTokenizerFast"])
def test_ties_follow_the_class_of_the_tokenizer_and_are_exported(kind, tmp_path):
    theirs(T5).save_pretrained(folder := tmp_path / "given")
    edit_json(folder / "tokenizer_config.json", tokenizer_class=kind)
    prepare_texts(tmp_path / "ids", ["a"], opened(folder))
    data = rc.load(tmp_path / "ids")

    rc.exporter("tokenizer").export(data, tmp_path / "exported")

    check(data.encoder, theirs(folder), RUNS)
    check(data.encoder, theirs(tmp_path / "exported"), RUNS)


def test_a_model_with_no_tokenizer_json_works_offline_once_it_is_fetched():
    name = "dslim/bert-base-NER"
    expected = theirs(name)("Moss", add_special_tokens=False).input_ids
    ours(name, reserved=True, allow_loss=True)

    assert opened(name).encode("Moss") == expected


def test_frames_are_read_without_transformers():
    assert ours(GPT2).frame == rc.Frame()
    assert ours(BERT).frame == rc.Frame(
        (101, None, 102), (101, None, 102, None, 102), (0, 0, 0), (0, 0, 0, 1, 1)
    )
    assert ours("facebook/bart-large-cnn").frame == rc.Frame((0, None, 2), (0, None, 2, 2, None, 2))


def test_a_pair_is_cut_as_the_tokenizer_cuts_it():
    tokenizer, frame = theirs(BERT), ours(BERT).frame
    first, second = (each.ravel() for each in np.mgrid[1:14, 1:14])

    for max_length in range(5, 20):
        texts = (["a " * n for n in lengths] for lengths in (first, second))
        types = tokenizer(*texts, truncation=True, max_length=max_length).token_type_ids
        kept = np.column_stack(frame.pair_lengths(first, second, max_length))
        assert kept.tolist() == [[row.count(0) - 2, row.count(1) - 1] for row in types]


@pytest.mark.parametrize("config", [{}, {"legacy": True}, {"add_prefix_space": False}])
def test_a_llama_style_prefix_space_is_that_of_auto_tokenizer(config, tmp_path):
    check(opened(write_llama(tmp_path, **config)), theirs(tmp_path))


@pytest.mark.parametrize("kind", ["MBartTokenizer", "MBart50Tokenizer"])
def test_language_tags_frame_the_source_and_the_target_and_are_stored(kind, tmp_path):
    folder, languages = (
        write_mbart(tmp_path / "m", kind),
        {"src_lang": "de_DE", "tgt_lang": "ro_RO"},
    )
    prepare_texts(tmp_path / "ids", ["the owl"], opened(folder, **languages))

    stored = rc.load(tmp_path / "ids").encoder

    check(stored, theirs(folder, **languages))
    assert stored.frame != stored.target_frame
    assert stored.decode_batch([theirs(folder, **languages)(text_target="the").input_ids]) == [
        "the"
    ]


@pytest.mark.parametrize(
    ("languages", "option"),
    [
        ({}, "src_lang"),
        ({"src_lang": "de_DE"}, "tgt_lang"),
        ({"src_lang": "de_DE", "tgt_lang": "en"}, "tgt_lang"),
    ],
)
def test_a_missing_or_unknown_language_tag_is_refused(languages, option, tmp_path):
    with pytest.raises(rc.ConfigError, match=option):
        opened(write_mbart(tmp_path), **languages)


def test_a_tokenizer_without_language_tags_refuses_them(tmp_path):
    with pytest.raises(rc.ConfigError, match="src_lang"):
        opened(write_llama(tmp_path), src_lang="de", tgt_lang="en")


def write_pieces(path, size):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=proto, vocab_size=size, model_type="bpe"
    )
    path.write_bytes(proto.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue()).id_to_piece
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *pieces(list(range(size - 1, 2, -1)))]
    path.with_name("vocab.json").write_text(json.dumps({t: n for n, t in enumerate(tokens)}))
    return str(path)


@pytest.mark.filterwarnings("ignore:Recommended")
def test_marian_which_cuts_targets_into_other_pieces_is_refused(tmp_path):
    models = write_pieces(tmp_path / "source", 32), write_pieces(tmp_path / "target", 90)
    made = transformers().MarianTokenizer(*models, str(tmp_path / "vocab.json"))
    made.save_pretrained(tmp_path / "marian")

    with pytest.raises(rc.DataError, match="different pieces"):
        opened(tmp_path / "marian")


def test_m2m100_which_has_no_tokenizer_json_is_run_by_transformers(tmp_path):
    write_pieces(tmp_path / "spm", 50)
    made = transformers().M2M100Tokenizer(str(tmp_path / "vocab.json"), str(tmp_path / "spm"))
    made.save_pretrained(folder := tmp_path / "m2m")
    languages = {"src_lang": "de", "tgt_lang": "fr"}
    tokenizer = theirs(folder, **languages)

    prepare_texts(tmp_path / "ids", CORPUS, opened(folder, **languages))
    shutil.rmtree(folder)

    data = rc.load(tmp_path / "ids")
    check(data.encoder, tokenizer)
    assert data.encoder.decode_batch(row["text"] for row in data["train"]) == CORPUS
    assert data.encoder.decode_batch([tokenizer(text_target="the owl").input_ids]) == ["the owl"]


@pytest.mark.parametrize("given", ["", "vocab.txt"])
def test_a_vocab_txt_is_read_as_its_config_says(given, tmp_path):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "Moss", *LETTERS, "##s"]
    (tmp_path / "vocab.txt").write_text("\n".join(tokens))
    with pytest.raises(rc.DataError, match=r"tokenizer_config\.json"):
        opened(tmp_path / given)
    edit_json(tmp_path / "config.json", model_type="bert")
    edit_json(tmp_path / "tokenizer_config.json", do_lower_case=False)

    check(opened(tmp_path / given), theirs(tmp_path))
    assert opened(tmp_path / given).encode("Moss") == [5]


def test_a_config_with_no_vocabulary_is_refused(tmp_path):
    transformers()
    edit_json(tmp_path / "config.json", model_type="bert")

    with pytest.raises(rc.DataError, match="no vocabulary"):
        opened(tmp_path)


STOP = {"50257": {k: v for k, v in added_token(50_257, "<stop>").items() if k != "id"}}


@pytest.mark.parametrize(
    ("name", "file", "changes"),
    [
        (GPT2, "tokenizer_config.json", {"add_prefix_space": True}),
        (GPT2, "tokenizer_config.json", {"added_tokens_decoder": STOP, "eos_token": "<stop>"}),
        (GPT2, "special_tokens_map.json", {"pad_token": "<fill>", "eos_token": {"content": "<e>"}}),
        (BERT, "special_tokens_map.json", {"eos_token": "[unused1]", "pad_token": "[unused2]"}),
        (BERT, "tokenizer_config.json", {"do_lower_case": False}),
        (BERT, "tokenizer_config.json", {"strip_accents": False}),
        (BERT, "tokenizer_config.json", {"tokenize_chinese_chars": False}),
        (BERT, "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"}),
    ],
)
def test_what_the_configs_add_to_the_tokenizer_json_is_followed(name, file, changes, tmp_path):
    theirs(name).save_pretrained(tmp_path)
    edit_json(tmp_path / file, **changes)

    check(opened(tmp_path), theirs(tmp_path), [*TEXTS, "a<stop> <e><fill> [unused1]"])


def test_a_special_token_keeps_its_spelling_where_a_normaliser_would_change_it(tmp_path):
    path = write_word_tokenizer(tmp_path / "tokenizer.json", ["a"], ["</s>", "[UNK]"])
    added = [
        token | {"normalized": True} for token in json.loads(path.read_bytes())["added_tokens"]
    ]
    edit_json(path, added_tokens=added, normalizer={"type": "Prepend", "prepend": "▁"})

    assert rc.encoder("huggingface", tokenizer=tmp_path).markup() == ["</s>"]
    assert opened(tmp_path).named_tokens["eos_token"] == "</s>"


def test_the_side_that_is_cut_comes_from_the_config(tmp_path):
    write_word_tokenizer(tmp_path / "tokenizer.json", ["a"])
    assert not opened(tmp_path).frame.truncates_left

    edit_json(tmp_path / "tokenizer_config.json", truncation_side="left")

    assert opened(tmp_path).frame.truncates_left


def test_templates_in_files_come_before_those_in_the_config_and_are_stored(tmp_path):
    write_word_tokenizer(tmp_path / "tokenizer.json", ["a"])
    named = [{"name": "default", "template": "one"}, {"name": "rag", "template": "two"}]
    assert opened(tmp_path).chat_templates == {}
    edit_json(tmp_path / "tokenizer_config.json", chat_template=named)
    assert opened(tmp_path).chat_templates == {"default": "one", "rag": "two"}
    (tmp_path / "chat_template.jinja").write_bytes(b"three\r\n")
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("four")

    prepare_texts(tmp_path / "ids", ["a"], opened(tmp_path))

    stored = rc.load(tmp_path / "ids").encoder
    assert stored.chat_templates == {"default": "three\n", "tool_use": "four"}


def test_a_chat_model_has_the_template_and_variables_of_auto_tokenizer():
    assert ours(SMOL).chat_templates == {"default": theirs(SMOL).chat_template}
    assert ours(SMOL).named_tokens == theirs(SMOL).special_tokens_map


def test_a_model_whose_config_names_no_tokens_has_those_of_its_class():
    assert ours(GPT2).named_tokens == theirs(GPT2).special_tokens_map


def test_a_chat_model_is_read_without_torch_or_transformers():
    ours(SMOL)
    program = (
        f"import sys, registry_core as rc; smol = rc.encoder('huggingface', tokenizer={SMOL!r});"
        "smol.encode_rendered([smol.chat_templates['default']], [[]]);"
        "sys.exit(bool({'torch', 'transformers'} & set(sys.modules)))"
    )

    subprocess.run([sys.executable, "-c", program], check=True)
