"""Tokenizers of real models, and made-up ones, each as our encoder and as transformers has it."""

import functools
import json

import pytest

import registry_core as rc

BERT, GPT2, T5 = "google-bert/bert-base-uncased", "openai-community/gpt2", "google-t5/t5-small"
ROBERTA, SMOL = "FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"
FAMILIES = [
    *(BERT, ROBERTA, "FacebookAI/xlm-roberta-base", "facebook/bart-large-cnn", T5, GPT2, SMOL),
    *("sentence-transformers/all-MiniLM-L6-v2", "google/flan-t5-small"),
]
LETTERS = "abcdefghijklmnopqrstuvwxyz:"


@functools.cache
def ours(name, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("REGISTRY_CORE_OFFLINE")
        try:
            return rc.encoder("huggingface", tokenizer=name, **options)
        except rc.DownloadError:
            pytest.skip("huggingface.co cannot be reached")


def transformers():
    tokenizers = pytest.importorskip("tokenizers")
    if hasattr(tokenizers, "CompiledTokenizer"):
        pytest.skip("transformers does not run on tokenizers 1.0")
    return pytest.importorskip("transformers")


@functools.cache
def theirs(name, **options):
    return transformers().AutoTokenizer.from_pretrained(name, **options)


def edit_json(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | changes))


def write_mbart(folder, kind="MBartTokenizer"):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *LETTERS, "▁the", "en"]
    getattr(transformers(), kind)(vocab=[(piece, -1.0) for piece in pieces]).save_pretrained(folder)
    return folder


def write_llama(folder, **config):
    """As Llama 2's was published: a normaliser puts a space before every stretch of text."""
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256)), "▁", *LETTERS]
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("▁", "▁")]
    vocab = {piece: n for n, piece in enumerate([*pieces, *map("".join, merges)])}
    transformers().LlamaTokenizer(vocab, merges, add_bos_token=True).save_pretrained(folder)
    steps = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    normalizer = {"type": "Sequence", "normalizers": steps}
    edit_json(folder / "tokenizer.json", normalizer=normalizer, pre_tokenizer=None)
    edit_json(folder / "tokenizer_config.json", **config)
    return folder
