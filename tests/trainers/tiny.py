"""Tiny models, and their losses written out by hand."""

import os

import torch
import transformers
from torch.nn.functional import cross_entropy

import registry_core as rc
from batching.invented import sentences

NO_DROPOUT = {
    "gpt2": {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "max_position_embeddings": 64},
    "mistral": {"sliding_window": 5, "num_key_value_heads": 2, "intermediate_size": 16},
    "t5": {
        "dropout_rate": 0,
        "d_ff": 16,
        "d_kv": 8,
        "num_decoder_layers": 1,
        "decoder_start_token_id": 299,
    },
    "bert": {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "intermediate_size": 16},
}
CLASSES = {"t5": "AutoModelForSeq2SeqLM", "bert": "AutoModelForSequenceClassification"}


def tiny(name, attention="eager", **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 300, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    options = sizes | {"initializer_range": 0.3, "pad_token_id": 0} | NO_DROPOUT[name] | options
    cls = getattr(transformers, CLASSES.get(name, "AutoModelForCausalLM"))
    config = transformers.AutoConfig.for_model(name, **options)
    return cls.from_config(config, attn_implementation=attention)


class Labelled(rc.Problem):
    splits, values = ("train",), {"topic": rc.Label}

    def parts(self, split):
        return [0]

    def read(self, part):
        texts = list(sentences(21, 8))
        yield {"text": texts, "topic": ["even" if len(text) % 2 else "odd" for text in texts]}


def train_of(folders, name):
    return rc.load(folders / name)["train"]


def loss_alone(model, example):
    """The summed loss of one example and its number of labels, written out by hand."""
    ids = torch.tensor([299, *example["text"]])
    if "topic" in example:
        return cross_entropy(model(ids[None]).logits, torch.tensor([example["topic"]])), 1
    if model.config.is_encoder_decoder:
        logits = model(
            torch.tensor(example["source"])[None], decoder_input_ids=ids[None, :-1]
        ).logits
    else:
        logits = model(ids[None, :-1]).logits
    return cross_entropy(logits[0], ids[1:], reduction="sum"), len(ids) - 1


def mean_loss(model, split, rows):
    losses, counts = zip(*(loss_alone(model, split[row]) for row in rows), strict=True)
    return sum(losses) / sum(counts)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=0)


def rows_in(batches):
    return [row for batch in batches for row in batch["index"].ravel().tolist() if row >= 0]


def arguments(folder, cls=transformers.TrainingArguments, **options):
    usual = {
        "learning_rate": 0.1,
        "optim": "sgd",
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
    }
    quiet = {"logging_steps": 1, "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
    if "RANK" in os.environ:
        quiet["ddp_backend"] = "gloo"
    return cls(folder, **usual | quiet | options)


def losses_of(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
