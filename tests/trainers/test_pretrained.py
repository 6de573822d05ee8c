"""Real tokenizers and models from huggingface.co are the judges of what a model is given."""

import pytest
import torch
import transformers
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import registry_core as rc
from pretrained import GPT2, T5, ours, theirs
from registry_core.transformers import Seq2SeqTrainer, Trainer, model_inputs, to_dataset
from small_datasets import sentences
from toys import Table
from trainers.tiny import arguments, losses_of, tiny

pytestmark = [pytest.mark.filterwarnings("ignore")]

BERT, BART = "cross-encoder/ms-marco-MiniLM-L6-v2", "facebook/bart-large-cnn"
FIRSTS, SECONDS = sentences(12, 1), sentences(12, 2)


def prepared(name, pairs, labelled=True):
    columns = [FIRSTS, SECONDS] if pairs else [FIRSTS]
    columns += [["long" if len(text) > 30 else "short" for text in FIRSTS]] if labelled else []
    problem = Table(
        {"train": list(zip(*columns, strict=True))},
        ("source", "target") if pairs else ("text",),
        {"label": "label"} if labelled else {},
    )
    return rc.prepare(problem, ours(name), workers=1)


def whole(data, **options):
    return data["train"].batches(batch_size=len(FIRSTS), shuffle=False, **options)


def unpadded(inputs, key):
    held = inputs["attention_mask"].bool()
    return [row[places].tolist() for row, places in zip(inputs[key], held, strict=True)]


@pytest.mark.parametrize("name", [BERT, BART, GPT2, T5])
@pytest.mark.parametrize("pairs", [False, True])
def test_a_classifier_is_given_what_its_tokenizer_gives(name, pairs):
    data, model = prepared(name, pairs), tiny("bert")
    cut = {"max_length": 16, "too_long": "truncate"}
    joins = [{"join": True, "bare": True}]

    for options in joins if pairs else [{}, {"shift": True}, {"bare": True}]:
        for limit in ({}, cut) if "shift" not in options else ({},):
            inputs = model_inputs(next(whole(data, **options, **limit)), model, check=False)

            truncation = {"truncation": True, "max_length": 16} if limit else {}
            expected = theirs(name)(FIRSTS, SECONDS if pairs else None, **truncation)
            assert inputs.keys() == {*expected, "labels"}
            assert {key: unpadded(inputs, key) for key in expected} == dict(expected)


def test_a_pair_that_is_joined_for_a_causal_model_is_not_given_to_a_classifier():
    with pytest.raises(rc.ConfigError, match="bare=True"):
        model_inputs(next(whole(prepared(GPT2, True), join=True)), tiny("bert"))


@pytest.mark.parametrize(
    ("cls", "name", "pairs"),
    [
        (AutoModelForSequenceClassification, BERT, True),
        (AutoModel, "sentence-transformers/all-MiniLM-L6-v2", False),
    ],
)
@torch.no_grad()
def test_a_real_encoder_computes_what_it_does_with_its_tokenizer(cls, name, pairs):
    model, batch = cls.from_pretrained(name), next(whole(prepared(name, pairs, False), join=pairs))
    texts = (FIRSTS, SECONDS) if pairs else (FIRSTS,)

    found = model(**model_inputs(batch, model))[0]

    expected = model(**theirs(name)(*texts, padding=True, return_tensors="pt"))[0]
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("name", "family"), [(BERT, "bert"), (GPT2, "gpt2")])
def test_a_pair_classifier_predicts_the_same_when_it_is_served(tmp_path, name, family):
    data = prepared(name, True)
    config = tiny(family, vocab_size=data.vocab_size, max_position_embeddings=128).config
    model = AutoModelForSequenceClassification.from_config(config)
    rows = data["train"].batches(batch_size=4, join=True)
    trainer = Trainer(model, arguments(tmp_path, max_steps=6), None, rows)
    trainer.train()
    trainer.save_model(tmp_path)

    found = torch.tensor(trainer.predict(rows).predictions).softmax(1)

    serve = transformers.pipeline("text-classification", tmp_path, tokenizer=theirs(name))
    served = serve([{"text": a, "text_pair": b} for a, b in zip(FIRSTS, SECONDS, strict=True)])
    assert [each["label"] for each in served] == [data.classes["label"][n] for n in found.argmax(1)]
    assert [each["score"] for each in served] == pytest.approx(found.amax(1).tolist(), abs=1e-5)


def test_a_summariser_writes_the_same_when_it_is_served(tmp_path):
    data, tokenizer = prepared(BART, True, False), theirs(BART)
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.5}
    sizes |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes))
    model.generation_config.forced_bos_token_id = tokenizer.bos_token_id
    options = {"max_steps": 3, "predict_with_generate": True, "generation_max_length": 8}
    args = arguments(tmp_path, transformers.Seq2SeqTrainingArguments, **options)
    trainer = Seq2SeqTrainer(model, args, None, data["train"].batches(batch_size=4))
    trainer.train()
    trainer.save_model(tmp_path)

    found = trainer.predict(data["train"].batches(batch_size=4))

    served = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    for source, target, ids, labels in zip(FIRSTS, SECONDS, *found[:2], strict=True):
        inputs = tokenizer(source, text_target=target, return_tensors="pt")
        (expected,) = inputs.pop("labels").tolist()
        assert labels[: len(expected)].tolist() == expected
        assert ids[:8].tolist() == served.generate(**inputs, max_length=8)[0].tolist()
    assert len({tuple(ids) for ids in found.predictions}) > 1


def test_a_decoder_that_makes_its_own_inputs_starts_where_generate_does():
    data = prepared(BART, True, False)
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1}
    model = transformers.MBartForConditionalGeneration(transformers.MBartConfig(**sizes))

    inputs = model_inputs(next(whole(data)), model)

    generated = model.generate(inputs["input_ids"][:1], max_new_tokens=1)
    assert set(inputs["decoder_input_ids"][:, 0].tolist()) == {generated[0, 0].item()}


@pytest.mark.usefixtures("datasets_cache")
def test_a_dataset_holds_the_tokenizers_rows_in_a_file():
    pairs = to_dataset(prepared(BERT, True)["train"], join=True)
    translations = to_dataset(prepared(T5, True, False)["train"])

    expected = theirs(BERT)(FIRSTS, SECONDS)
    assert pairs[:] == {**expected, "labels": [int(len(text) <= 30) for text in FIRSTS]}
    assert translations[:] == dict(theirs(T5)(FIRSTS, text_target=SECONDS))
    assert pairs.cache_files


@pytest.mark.usefixtures("datasets_cache")
def test_the_stock_trainer_has_our_loss_on_a_dataset(tmp_path):
    split, tokenizer = prepared(GPT2, True, False)["train"], AutoTokenizer.from_pretrained(GPT2)
    tokenizer.pad_token = tokenizer.eos_token
    args = arguments(tmp_path, max_steps=2, per_device_train_batch_size=len(split))
    models = [tiny("gpt2", vocab_size=split.vocab_size, max_position_embeddings=128) for _ in "ab"]
    collator = transformers.DataCollatorForSeq2Seq(tokenizer)
    stock = transformers.Trainer(models[0], args, collator, to_dataset(split, join=True))
    ours = Trainer(models[1], args, None, split.batches(batch_size=len(split), join=True))

    stock.train(), ours.train()

    assert losses_of(stock) == pytest.approx(losses_of(ours), rel=1e-4)
