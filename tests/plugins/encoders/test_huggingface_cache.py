"""Blocks, which go through the word cache, get the ids that the library gives each whole text."""

import json
import random
from pathlib import Path

import pytest
import tokenizers

import registry_core as rc
from odd_texts import odd_texts
from registry_plugins.encoders.huggingface import cutting
from small_datasets import added_token

LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GPT2, T5 = "openai-community/gpt2", "google-t5/t5-small"
# Unlike GPT-2, it has tokens for runs of white space.
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def definition_of(name):
    import huggingface_hub

    try:
        path = huggingface_hub.hf_hub_download(name, "tokenizer.json")
    except OSError:
        pytest.skip("huggingface.co cannot be reached")
    return json.loads(Path(path).read_bytes())


def byte_level(**options):
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True} | options


def after_split(pattern):
    split = {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": "Isolated",
        "invert": False,
    }
    return {"type": "Sequence", "pretokenizers": [split, byte_level(use_regex=False)]}


def metaspace(scheme, split=True):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


def adding(content, **flags):
    return {
        "added_tokens": [
            added_token(50_256, "<|endoftext|>"),
            added_token(50_257, content, False) | flags,
        ]
    }


def check(definition, folder, **options):
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    encoder = rc.encoder("huggingface", tokenizer=folder, allow_loss=True, **options)
    library = tokenizers.Tokenizer.from_str(json.dumps(definition))
    library = library.compile() if hasattr(library, "compile") else library
    for seed in range(2):
        texts = odd_texts(1200, seed)
        if options:
            expected = [library.encode(text, add_special_tokens=False).ids for text in texts]
        else:
            expected = list(map(encoder.encode, texts))
        # The second block spells no special token, so its new words may be joined into one text.
        kept = [n for n, text in enumerate(texts) if not (seed and ("<" in text or "[" in text))]
        assert encoder.encode_batch([texts[n] for n in kept]).tolist() == [
            expected[n] for n in kept
        ]


@pytest.mark.parametrize(
    "name",
    [
        GPT2,
        T5,
        "google/flan-t5-small",
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        SMOL,
    ],
)
def test_each_family_is_cached_and_keeps_its_ids(name, tmp_path):
    definition = definition_of(name)

    assert cutting.keeps_spaces(definition) is not None
    check(definition, tmp_path, reserved=True)


@pytest.mark.parametrize("name", [GPT2, T5, "google-bert/bert-base-uncased"])
def test_special_tokens_that_are_not_reserved_are_spelt_alike_in_blocks(name, tmp_path):
    check(definition_of(name), tmp_path)


@pytest.mark.parametrize(
    ("name", "change", "is_cached"),
    [
        (GPT2, {"pre_tokenizer": byte_level(add_prefix_space=True)}, True),
        (GPT2, adding("owl", lstrip=True), True),
        (GPT2, adding("Moss", single_word=True), True),
        (GPT2, adding("  "), True),
        (SMOL, {"pre_tokenizer": after_split(LLAMA_3), "normalizer": {"type": "NFC"}}, True),
        (SMOL, {"pre_tokenizer": byte_level()}, True),
        (T5, {"pre_tokenizer": metaspace("first")}, True),
        (T5, {"pre_tokenizer": metaspace("never")}, True),
        (GPT2, {"pre_tokenizer": after_split(r"\S+ ?")}, False),
        (GPT2, {"normalizer": {"type": "Prepend", "prepend": "x"}}, False),
        (GPT2, {"normalizer": {"type": "Strip", "strip_left": True, "strip_right": True}}, False),
        (GPT2, adding("owl's", rstrip=True), False),
        (GPT2, adding("a I"), False),
        (T5, {"pre_tokenizer": metaspace("always", split=False)}, False),
    ],
)
def test_other_settings_keep_their_ids(name, change, is_cached, tmp_path):
    definition = definition_of(name) | change

    assert (cutting.keeps_spaces(definition) is not None) == is_cached
    check(definition, tmp_path, reserved=True)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        (GPT2, {}),
        (SMOL, {}),
        ("google-bert/bert-base-uncased", {}),
        ("FacebookAI/xlm-roberta-base", {}),
        (T5, {}),
        (T5, {"pre_tokenizer": metaspace("first")}),
        (T5, {"pre_tokenizer": metaspace("never")}),
    ],
)
def test_new_words_that_go_as_running_text_keep_their_ids(name, change, tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition_of(name) | change))
    encoder, rng = rc.encoder("huggingface", tokenizer=tmp_path), random.Random(0)
    parts = [
        *"abq'sTX09.,-<{#",
        "the",
        "ing",
        "'re",
        "é",
        "<|endoftext|>",
        "</s>",
        "x" * 60,
        " ",
        "\n",
    ]
    texts = [
        rng.choice(["", " ", "a "]) + "".join(rng.choices(parts, k=rng.randrange(5)))
        for _ in range(10_000)
    ]

    assert encoder._encoder._running_text
    assert encoder.encode_batch(texts).tolist() == list(map(encoder.encode, texts))


@pytest.mark.parametrize(
    ("token", "spelling"), [("e\u0301x", "éx"), ("éx", "e\u0301x"), (";x", "\u037ex")]
)
def test_an_added_token_with_another_normal_form_keeps_the_spaces_before_it(
    token, spelling, tmp_path
):
    definition = definition_of(SMOL) | {
        "pre_tokenizer": byte_level(),
        "normalizer": {"type": "NFC"},
    }
    definition["added_tokens"].append(added_token(49_152, token, False) | {"normalized": True})
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    encoder, text = rc.encoder("huggingface", tokenizer=tmp_path), f"the owl    {spelling} a"

    rows = encoder.encode_batch([text] * 10_000).tolist()

    assert 49_152 in rows[-1]
    assert rows[-1] == encoder.encode(text)
