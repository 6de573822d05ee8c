"""Training on conversations, preferences, tags and masked text, with TRL as one judge."""

import copy
import json

import datasets
import pyarrow
import pytest
import torch
import transformers
import trl
from torch.nn.functional import cross_entropy

import registry_core as rc
from conversations import reply, user
from pretrained import BERT, SMOL, ours, theirs
from registry_core.transformers import Trainer, model_inputs, to_dataset
from small_datasets import sentences
from support import ROOT
from toys import Rows
from trainers.tiny import arguments, losses_of, tiny, train_of

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("datasets_cache")]

TALKS = [
    [user(a), reply(b), user(b), reply(a)][: 2 + 2 * (len(a) % 2)]
    for a, b in zip(sentences(8, 1), sentences(8, 2), strict=True)
]
QUIET = {"bf16": False, "report_to": [], "activation_checkpointing": False}


def dataset_of(rows):
    # With a fingerprint, datasets need not pickle the table to hash it.
    return datasets.Dataset(pyarrow.Table.from_pylist(rows), fingerprint="given")


def small_model():
    return tiny("mistral", vocab_size=len(theirs(SMOL)), sliding_window=None)


@pytest.fixture
def talks():
    problem = rc.problem("chat", train=[{"messages": talk} for talk in TALKS])
    return rc.prepare(problem, ours(SMOL), workers=1)["train"]


def test_the_packed_loss_is_that_of_each_conversation_alone_and_trls(talks, tmp_path):
    model, losses = small_model(), []
    for row in talks:
        ids, scored = torch.tensor(row["text"]), torch.tensor(row["text_mask"][1:]).bool()
        logits = model(ids[None, :-1]).logits[0]
        losses.append(cross_entropy(logits[scored], ids[1:][scored], reduction="none"))
    options = QUIET | {"max_steps": 2, "per_device_train_batch_size": len(TALKS)}
    packed = talks.packed(400, len(TALKS))
    trainers = [Trainer(model, arguments(tmp_path, **options), None, packed)]
    for rows, more in (
        (dataset_of([{"messages": talk} for talk in TALKS]), {"assistant_only_loss": True}),
        (to_dataset(talks), {}),
    ):
        args = arguments(tmp_path, trl.SFTConfig, **options, **more)
        trainers.append(trl.SFTTrainer(small_model(), args, None, rows, None, theirs(SMOL)))

    for trainer in trainers:
        trainer.train()

    found, on_messages, on_our_rows = map(losses_of, trainers)
    assert next(packed)["text_segments"].max() > 1
    assert found[0] == pytest.approx(torch.cat(losses).mean().item(), rel=1e-5)
    assert found == pytest.approx(on_messages, rel=1e-4)
    assert found == pytest.approx(on_our_rows, rel=1e-4)


def compare_first_batch_with_trl(file, model, folder, count=2):
    """The log-probabilities of the chosen replies and then the rejected ones: ours and TRL's."""
    from registry_examples.dpo import log_probabilities

    problem = rc.problem("preferences", train=file)
    split = rc.prepare(problem, ours(SMOL), workers=1)["train"]
    batch = next(split.batches(batch_size=count, max_length=400, too_long="skip", shift=True))
    inputs = model_inputs(batch, model)
    labels = inputs.pop("labels")
    with torch.no_grad():
        found = log_probabilities(model(**inputs).logits, labels)

    rows, roles = json.loads(file.read_bytes()), {"human": "user", "gpt": "assistant"}
    pairs = [
        {
            name: [{"role": roles.get(m["from"], m["from"]), "content": m["value"]} for m in turns]
            for name, turns in (
                ("prompt", row["conversations"]),
                ("chosen", [row["chosen"]]),
                ("rejected", [row["rejected"]]),
            )
        }
        for row in (rows[split.provenance(index)[1] - 1] for index in batch["index"])
    ]
    args = arguments(folder, trl.DPOConfig, **QUIET)
    options = {"train_dataset": dataset_of(pairs), "processing_class": theirs(SMOL)}
    judge = trl.DPOTrainer(model, copy.deepcopy(model), args, **options)
    theirs_batch = judge.data_collator(list(judge.train_dataset))
    return found, torch.cat(judge.compute_ref_log_probs(judge.ref_model, theirs_batch))


def test_the_log_probabilities_of_preferences_are_trls(shared, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    file = shared / "data/chat/dpo_en_demo.json"

    found, expected = compare_first_batch_with_trl(file, small_model(), tmp_path)

    torch.testing.assert_close(found, expected, rtol=1e-5, atol=0)


@pytest.fixture
def preferences():
    rows = [{"prompt": a, "chosen": f" {b}", "rejected": " no"} for a, b in ("ab", "cd", "ef")]
    return rc.prepare(rc.problem("preferences", train=rows), "byte", workers=1)["train"]


def test_the_models_own_loss_is_not_trained_on_rejected_replies(preferences, tmp_path):
    trainer = Trainer(tiny("gpt2"), arguments(tmp_path), None, preferences.batches(batch_size=2))

    with pytest.raises(rc.ConfigError, match="compute_loss"):
        trainer.train()


def test_preferences_come_as_the_chosen_rows_and_then_the_rejected(preferences, tmp_path):
    rows = to_dataset(preferences)
    scorer = Trainer(tiny("bert", num_labels=1), arguments(tmp_path))

    found = scorer.predict(preferences.batches(batch_size=2))

    sides = [torch.tensor(row[side]) for side in ("chosen", "rejected") for row in preferences]
    alone = [scorer.model(ids[None]).logits.item() for ids in sides]
    assert found.predictions[:, 0] == pytest.approx(alone, abs=1e-5)
    assert rows["rejected_input_ids"][1] == preferences[1]["rejected"].tolist()
    scored = preferences[1]["chosen_mask"].astype(bool).tolist()
    assert [label >= 0 for label in rows["chosen_labels"][1]] == scored


@pytest.mark.parametrize("packed", [False, True])
def test_a_tagger_is_scored_on_each_words_first_token(tmp_path, packed):
    words = [text.split() for text in sentences(9)]
    rows = [{"tokens": each, "tags": ["OB"[len(word) > 4] for word in each]} for each in words]
    split = rc.prepare(rc.problem("tagged", train=rows), ours(BERT), workers=1)["train"]
    config = tiny("bert", vocab_size=split.vocab_size, id2label={0: "O", 1: "B"}).config
    model, losses = transformers.BertForTokenClassification(config), []
    for row in rows:
        inputs = theirs(BERT)(row["tokens"], is_split_into_words=True, return_tensors="pt")
        firsts = [inputs.word_to_tokens(word).start for word in range(len(row["tokens"]))]
        tags = torch.tensor(["OB".index(tag) for tag in row["tags"]])
        losses.append(cross_entropy(model(**inputs).logits[0, firsts], tags, reduction="none"))
    batches = split.packed(80, 2) if packed else split.batches(batch_size=4)

    found = Trainer(model, arguments(tmp_path)).evaluate(batches)

    assert found["eval_loss"] == pytest.approx(torch.cat(losses).mean().item(), rel=1e-5)
    labels = to_dataset(split, model)["labels"][-1]
    assert [labels[place] for place in firsts] == tags.tolist()
    assert len(labels) == inputs["input_ids"].shape[1]


def test_a_masked_model_is_scored_on_the_chosen_places(tmp_path):
    split = rc.prepare(Rows(None, tuple(sentences(9))), ours(BERT), workers=1)["train"]
    model = transformers.BertForMaskedLM(tiny("bert", vocab_size=split.vocab_size).config)
    batches = split.batches(batch_size=9, objective="masked_lm")
    batch = {key: torch.as_tensor(value) for key, value in next(batches).items()}

    found = Trainer(model, arguments(tmp_path)).evaluate(batches)

    logits = model(batch["text_input"], attention_mask=batch["text"] != 0).logits
    loss = cross_entropy(logits[batch["text_mask"]], batch["text"][batch["text_mask"]])
    assert found["eval_loss"] == pytest.approx(loss.item(), rel=1e-5)
    with pytest.raises(rc.ConfigError, match="masked_lm"):
        model_inputs(next(split.batches(batch_size=9, shift=True)), model)
    with pytest.raises(rc.ConfigError, match="objective"):
        model_inputs(batch, tiny("gpt2"))


def test_the_dataset_of_a_masked_model_has_the_tokenizers_rows():
    texts = tuple(sentences(9))
    split = rc.prepare(Rows(None, texts), ours(BERT), workers=1)["train"]
    model = transformers.BertForMaskedLM(tiny("bert", vocab_size=split.vocab_size).config)

    assert to_dataset(split, model)[3] == dict(theirs(BERT)(texts[3]))


def test_a_label_makes_rows_for_a_head_of_the_users_own_on_any_model(folders):
    batch = next(train_of(folders, "bert").batches(batch_size=9))

    inputs = model_inputs(batch, tiny("gpt2"), label="topic")

    assert inputs["input_ids"].tolist() == batch["text"].tolist()
    assert inputs["labels"].tolist() == batch["topic"].tolist()


def test_a_batch_with_nothing_to_score_has_a_loss_of_zero(tmp_path):
    encoder = ours(BERT)
    split = rc.prepare(Rows(None, ("", "")), encoder, workers=1)["train"]
    model = transformers.BertForMaskedLM(tiny("bert", vocab_size=split.vocab_size).config)
    args = arguments(tmp_path, max_steps=1, logging_nan_inf_filter=False)
    trainer = Trainer(model, args, None, split.batches(batch_size=2, objective="masked_lm"))

    trainer.train()

    assert losses_of(trainer) == [0] and all(each.isfinite().all() for each in model.parameters())
