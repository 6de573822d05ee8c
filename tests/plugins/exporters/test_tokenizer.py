"""AutoTokenizer judges what the exporter `tokenizer` writes."""

import pytest

import registry_core as rc
from odd_texts import odd_texts
from pretrained import BERT, GPT2, SMOL, ours, theirs, write_llama, write_mbart
from small_datasets import prepare_texts, write_word_tokenizer
from toys import Table

TAGS = ["<2de>", "the owl's"]
LEARNED_FROM = odd_texts(300, seed=5)
MAKERS = {
    "bpe": lambda _: rc.encoder("bpe", size=500, reserved=TAGS),
    "unigram": lambda _: rc.encoder("sentencepiece", size=400, reserved=TAGS),
    "pieces by bpe": lambda _: rc.encoder(
        "sentencepiece", size=700, algorithm="bpe", byte_fallback=True, reserved=[]
    ),
    "t5": lambda _: rc.encoder("t5", reserved=["<extra_id_0>", "</s>"]),
    "bert": lambda _: ours(BERT, reserved=("moss",)),
    "smol": lambda _: ours(SMOL, reserved=True, allow_loss=True),
    "llama": lambda folder: rc.encoder("huggingface", tokenizer=write_llama(folder), reserved=True),
    "mbart": lambda folder: rc.encoder(
        "huggingface", tokenizer=write_mbart(folder), src_lang="de_DE", tgt_lang="ro_RO"
    ),
}


def exported(data, folder, **options):
    rc.exporter("tokenizer", **options).export(data, folder / "out")
    return theirs(folder / "out")


@pytest.mark.parametrize("name", MAKERS)
def test_auto_tokenizer_has_the_same_ids_frame_and_special_tokens(
    name, tmp_path, t5_cache, monkeypatch
):
    monkeypatch.setenv("REGISTRY_CORE_CACHE", t5_cache)
    data = prepare_texts(tmp_path / "ids", LEARNED_FROM, MAKERS[name](tmp_path / "model"))
    encoder, tokenizer = data.encoder, exported(data, tmp_path)
    # transformers matches every special token, and we only the reserved ones.
    unreserved = [t for t, n in encoder.special_tokens().items() if n not in encoder.reserved_ids()]
    texts = [text for text in odd_texts(900) if not any(token in text for token in unreserved)]
    texts = [text for text in texts if "<unk>" not in text and "[UNK]" not in text]

    rows = encoder.encode_batch(texts).tolist()

    frame, target = encoder.frame or rc.Frame(), encoder.target_frame or rc.Frame()
    assert tokenizer(texts).input_ids == [[*frame.before, *row, *frame.after] for row in rows]
    assert tokenizer(text_target="").input_ids == [*target.before, *target.after]
    assert ("token_type_ids" in tokenizer("a", "b")) == bool(frame.pair_types)
    for role in ("pad", "eos", "bos"):
        assert getattr(tokenizer, f"{role}_token_id") == getattr(encoder.specials, role)
    assert (len(tokenizer), tokenizer.mask_token_id) == (encoder.vocab_size, encoder.mask_id)
    assert tokenizer.chat_template == encoder.chat_templates.get("default")
    markup = {token: encoder.special_tokens()[token] for token in encoder.markup()}
    assert markup.items() <= tokenizer.get_added_vocab().items()


@pytest.mark.parametrize("encoder", ["bpe", "sentencepiece"])
def test_the_template_of_a_dataset_gives_its_rows(encoder, tmp_path):
    messages = [
        {"role": "user", "content": "Name a bird."},
        {"role": "assistant", "content": "Owl"},
    ]
    data = rc.prepare(rc.problem("chat", train=[{"messages": messages}]), encoder)

    tokenizer = exported(data, tmp_path)

    assert tokenizer.apply_chat_template(messages).input_ids == data["train"][0]["text"].tolist()


def test_named_templates_are_kept(tmp_path):
    write_word_tokenizer(tmp_path / "tokenizer.json", ["a"])
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("two")
    (tmp_path / "chat_template.jinja").write_text("one")
    data = prepare_texts(tmp_path / "ids", ["a"], rc.encoder("huggingface", tokenizer=tmp_path))

    assert exported(data, tmp_path).chat_template == {"default": "one", "tool_use": "two"}


@pytest.mark.parametrize("name", ["byte", "word", "subword"])
def test_an_encoder_that_cannot_be_written_is_refused_by_name(name, tmp_path):
    with pytest.raises(rc.ConfigError, match=name):
        exported(prepare_texts(tmp_path / "ids", ["the owl"], name), tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_special_id_that_is_also_text_is_refused(tmp_path, t5_cache, monkeypatch):
    monkeypatch.setenv("REGISTRY_CORE_CACHE", t5_cache)

    for number, encoder in enumerate([ours(GPT2, pad="!"), rc.encoder("t5", bos_id=4)]):
        with pytest.raises(rc.ConfigError, match="exactly"):
            exported(prepare_texts(tmp_path / str(number), ["the owl"], encoder), tmp_path)


def test_fields_with_their_own_encoders_need_the_option_field(tmp_path):
    pairs = Table({"train": [["die Eule", "the owl"]]}, ("source", "target"))
    data = rc.prepare(pairs, {"source": "sentencepiece", "target": "word"})

    with pytest.raises(rc.ConfigError, match="field"):
        exported(data, tmp_path)
    tokenizer = exported(data, tmp_path, field="source")

    assert tokenizer("Eule").input_ids == data.encoders["source"].encode("Eule")
