"""`model_inputs` on tiny real models, against each example alone."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import cross_entropy

import registry_core as rc
from registry_core.torch import loader
from registry_core.transformers import model_inputs
from toys import Rows
from trainers import families
from trainers.tiny import assert_close, loss_alone, mean_loss, rows_in, tiny, train_of

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def splits(tmp_path_factory):
    return families.splits_in(tmp_path_factory.mktemp("families"))


def verdicts(kind, model, splits):
    layouts = families.layouts_of(kind, splits[kind])
    return {name: families.judge(model, batches) for name, batches in layouts.items()}


@pytest.mark.parametrize(
    ("kind", "family", "attention"),
    [
        ("causal", "gpt2", "sdpa"),
        ("causal", "llama", "flash"),
        ("causal", "opt", "eager"),
        ("causal", "opt", "flash"),
        ("causal", "roberta", "eager"),
        ("causal", "gemma3", "sdpa"),
        ("causal", "llama4_text", "eager"),
        ("classifier", "gpt2", "eager"),
        ("classifier", "xlnet", "eager"),
        ("classifier", "bart", "sdpa"),
        ("seq2seq", "mbart", "sdpa"),
        ("seq2seq", "t5", "eager"),
    ],
)
def test_each_example_gets_the_output_that_it_gets_alone(splits, kind, family, attention):
    with families.flash_kernels():
        found = verdicts(kind, families.tiny(kind, family, attention), splits)

    assert set(found.values()) == {"right"}


@pytest.mark.parametrize("family", ["mamba", "bloom", "openai-gpt", "prefix tuning"])
def test_a_model_that_mixes_examples_is_refused_only_for_packed_rows(splits, family):
    if family in families.ADAPTERS:
        model = families.adapted(families.tiny("causal", "llama"), family)
    else:
        model = families.tiny("causal", family)

    found = verdicts("causal", model, splits)

    assert found == {"packed": "refused", "padded": "right", "windows": "right"}


def test_a_model_that_counts_its_places_runs_at_its_full_context(splits):
    config = transformers.GPTNeoConfig(
        vocab_size=300,
        hidden_size=16,
        num_heads=2,
        num_layers=2,
        attention_types=[[["global", "local"], 1]],
        max_position_embeddings=families.CONTEXT,
    )

    found = verdicts("causal", transformers.GPTNeoForCausalLM(config).eval(), splits)

    assert found["windows"] == "right" and found["packed"] != "wrong"


def test_a_router_gets_no_mask_that_it_cannot_read(splits):
    model = families.tiny("causal", "mixtral", output_router_logits=True)

    assert set(verdicts("causal", model, splits).values()) == {"right"}


def test_an_encoder_used_as_a_causal_model_is_refused(splits):
    model = families.tiny("causal", "bert", is_decoder=False)

    with pytest.raises(rc.ConfigError, match="is_decoder"):
        model_inputs(next(splits["causal"].batches(batch_size=2, shift=True)), model)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_rounding_is_not_taken_for_a_leak_nor_a_leak_for_rounding(splits, dtype):
    batch = next(splits["causal"].packed(40, 2, shift=True))

    assert "position_ids" in model_inputs(batch, families.tiny("causal", "mixtral").to(dtype))
    with pytest.raises(rc.ConfigError, match="apart"):
        model_inputs(batch, families.tiny("causal", "bloom").to(dtype))


@pytest.mark.parametrize(("kind", "family"), [("causal", "mistral"), ("classifier", "big_bird")])
def test_a_model_is_tested_once_and_left_as_it_was(splits, kind, family):
    model = families.tiny(kind, family)
    model = type(model)(copy.deepcopy(model.config)).train()
    next(model.children()).eval()
    batch, calls = next(next(iter(families.layouts_of(kind, splits[kind]).values()))), []
    model.register_forward_hook(lambda *_: calls.append(1))

    def state():
        modules = [(module, module.training) for module in model.modules()]
        return modules, model.config.to_dict(), torch.get_rng_state().tolist()

    before = state()
    model_inputs(batch, model)
    tested = len(calls)
    model_inputs(batch, model)

    assert state() == before and len(calls) == tested > 0


def test_a_model_that_cannot_be_tested_takes_packed_rows_only_unchecked(splits, caplog):
    model, split = families.tiny("causal", "llama"), splits["causal"]
    model.register_forward_hook(lambda *_: 1 / 0)
    packed = next(split.packed(40, 2, shift=True))

    with pytest.raises(rc.ConfigError, match="check=False"):
        model_inputs(packed, model)
    assert "position_ids" in model_inputs(packed, model, check=False)
    assert "attention_mask" in model_inputs(next(split.batches(batch_size=2, shift=True)), model)
    assert "could not be tested" in caplog.text


def test_a_quantised_classifier_is_tested_as_a_copy(splits):
    model = families.tiny("classifier", "llama")
    batch = next(splits["classifier"].batches(batch_size=9))
    expected = model_inputs(batch, copy.deepcopy(model))
    model.config.quantization_config = {"quant_method": "bitsandbytes"}
    model.register_forward_hook(lambda *_: pytest.fail("It was run"))

    torch.testing.assert_close(model_inputs(batch, model), expected)
    assert (expected["input_ids"] == model.config.pad_token_id).any()


def test_a_head_of_ones_own_gets_the_label_that_is_named(splits):
    model = torch.nn.Sequential(tiny("bert").bert)
    batch = next(splits["classifier"].batches(batch_size=9))

    assert "labels" not in model_inputs(batch, model)
    assert model_inputs(batch, model, label="label")["labels"].tolist() == batch["label"].tolist()


def test_a_classifier_without_a_pad_id_is_told_to_set_one(splits):
    model = families.tiny("classifier", "gpt2")
    model.config.pad_token_id = None

    with pytest.raises(rc.ConfigError, match="pad_token_id"):
        model_inputs(next(splits["classifier"].batches(batch_size=2)), model)
    model.config.pad_token_id = families.END
    assert verdicts("classifier", model, splits) == {"padded": "right"}


@pytest.mark.parametrize(("names", "classes"), [("YX", "xy"), ("XY", "yx")])
def test_a_model_that_names_its_classes_needs_the_datas(splits, names, classes):
    split, model = splits["classifier"], tiny("bert", id2label=dict(enumerate(names)))
    batch = next(split.batches(batch_size=9))

    with pytest.raises(rc.ConfigError, match="classes="):
        model_inputs(batch, model)
    labels = model_inputs(batch, model, classes=list(classes))["labels"]

    assert labels.tolist() == (1 - batch["label"]).tolist()
    assert model_inputs(batch, model, classes=())["labels"].tolist() == batch["label"].tolist()


def test_an_overlap_of_one_repeated_token_is_not_taken_for_masked_text(tmp_path):
    split = rc.prepare(Rows(None, ("aaab", "bbcc")), "byte", out=tmp_path, workers=1)["train"]
    batches = split.windows(2, 1, stride=1, shift=True, shuffle=False)

    labels = [model_inputs(batch)["labels"][0, -1] for batch in batches]

    assert labels == [*split[0]["text"], *split[1]["text"]][1:]


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("name", ["gpt2", "mistral"])
@torch.no_grad()
def test_each_example_has_the_same_loss_packed_as_alone(folders, name, attention):
    split, model = train_of(folders, "gpt2"), tiny(name, attention)

    for batch in split.packed(64, 4, shift=True):
        inputs = model_inputs(batch, model if name == "mistral" else None)
        output = model(**inputs)
        losses = cross_entropy(output.logits[:, :-1].mT, inputs["labels"][:, 1:], reduction="none")
        for (row, segment), index in np.ndenumerate(batch["index"]):
            if index >= 0:
                packed = losses[row][batch["text_segments"][row] == segment + 1].sum()
                assert_close(packed, loss_alone(model, split[index])[0])
        assert_close(output.loss, mean_loss(model, split, rows_in([batch])))


@pytest.mark.parametrize(("name", "shift"), [("gpt2", True), ("t5", True), ("t5", False)])
@torch.no_grad()
def test_padded_batches_have_the_loss_of_their_examples(folders, name, shift):
    split, model = train_of(folders, name), tiny(name)

    batch = next(split.batches(batch_size=9, by_length=False, shift=shift))

    expected = mean_loss(model, split, batch["index"])
    assert_close(model(**model_inputs(batch)).loss, expected)


@torch.no_grad()
def test_a_joined_pair_is_scored_on_its_target_given_its_source(folders):
    split, model = train_of(folders, "t5"), tiny("gpt2", max_position_embeddings=90)
    batch, expected = next(split.packed(90, 3, join=True, shift=True)), 0

    for pair in (split[row] for row in rows_in([batch])):
        ids = torch.tensor([299, *pair["source"][:-1], *pair["text"]])
        losses = cross_entropy(model(ids[None, :-1]).logits[0], ids[1:], reduction="none")
        expected += losses[-len(pair["text"]) :].sum()

    assert_close(model(**model_inputs(batch)).loss * batch["text_total"], expected)


def test_inputs_that_would_score_less_or_something_else_are_refused(folders):
    text, pairs, labelled = (train_of(folders, name) for name in ("gpt2", "t5", "bert"))
    refusals = {
        "shift=True": lambda: model_inputs(next(text.packed(64, 2))),
        "join=True": lambda: model_inputs(next(pairs.batches(batch_size=2)), tiny("gpt2")),
        "no value 'year'": lambda: model_inputs(next(labelled.batches(batch_size=2)), label="year"),
        "with its mask": lambda: model_inputs({"center": np.zeros(2)}, label="center"),
        "not packed": lambda: model_inputs(next(labelled.packed(64, 2)), label="topic"),
    }

    for said, call in refusals.items():
        with pytest.raises(rc.ConfigError, match=said):
            call()


@torch.no_grad()
def test_a_decoder_starts_from_the_token_that_the_model_generates_from(folders):
    split, model = train_of(folders, "t5"), tiny("t5", decoder_start_token_id=7)
    shifted, plain = (next(split.batches(batch_size=4, shift=shift)) for shift in (True, False))

    expected = model(**model_inputs(plain)).loss

    assert_close(model(**model_inputs(shifted)).loss, expected)
    assert_close(model(**model_inputs(shifted, model)).loss, expected)
    assert (shifted["text_input"][:, 0] == 299).all()


@pytest.mark.parametrize("name", ["bart", "pegasus", "bloom", "mamba", "rwkv", "jamba", "lfm2"])
def test_a_causal_model_that_would_copy_or_mix_examples_is_refused(folders, name):
    split, config = train_of(folders, "gpt2"), transformers.AutoConfig.for_model(name)
    if name == "lfm2":
        config.layer_types[0] = "conv"
    with torch.device("meta"):
        model = torch.nn.Sequential(transformers.AutoModelForCausalLM.from_config(config))
    copies = name in ("bart", "pegasus")

    with pytest.raises(rc.ConfigError, match="does not shift" if copies else "one row apart"):
        model_inputs(next(split.packed(64, 4, shift=True)), model)
    assert copies or model_inputs(next(split.batches(batch_size=4, shift=True)), model)


@torch.no_grad()
def test_windows_with_a_stride_give_the_loss_of_a_plain_sliding_loop(folders):
    split, model = train_of(folders, "gpt2"), tiny("gpt2")
    ids = torch.tensor([i for row in split for i in row["text"]])
    inputs = torch.tensor([i for row in split for i in (299, *row["text"][:-1])])
    expected, scored, start = 0, 0, 0
    while scored < len(ids):
        here = slice(start, start + 48)
        losses = cross_entropy(model(inputs[None, here]).logits[0], ids[here], reduction="none")
        expected, scored, start = expected + losses[scored - start :].sum(), start + 48, start + 20

    found = 0
    for batch in loader(split.windows(48, 5, stride=20, shift=True)):
        losses = cross_entropy(
            model(batch["text_input"]).logits.mT, batch["text"], reduction="none"
        )
        found += losses[batch["text_mask"]].sum()

    assert_close(found, expected)


@torch.no_grad()
def test_an_lstm_over_streams_gives_the_loss_of_one_long_pass_over_each_row(folders):
    split = train_of(folders, "gpt2")
    embed, lstm = torch.nn.Embedding(300, 8), torch.nn.LSTM(8, 300, batch_first=True)
    ids = torch.tensor([i for row in split for i in row["text"]])
    inputs = torch.tensor([i for row in split for i in (299, *row["text"][:-1])])
    rows = zip(inputs.tensor_split(4), ids.tensor_split(4), strict=True)
    expected = sum(cross_entropy(9 * lstm(embed(x))[0], y, reduction="sum") for x, y in rows)

    found, hidden = 0, None
    for batch in loader(split.streams(7, 4, shift=True)):
        output, hidden = lstm(embed(batch["text_input"]), hidden)
        mask = batch["text_mask"]
        found += cross_entropy(9 * output[mask], batch["text"][mask], reduction="sum")

    assert_close(found, expected)
