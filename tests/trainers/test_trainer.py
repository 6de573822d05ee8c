"""Our trainers, with tiny real models. As a script, this is one of two ranks."""

import functools
import itertools
import json
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers

import registry_core as rc
from registry_core.torch import loader
from registry_core.transformers import Seq2SeqTrainer, Trainer, model_inputs, to_dataset
from trainers import families
from trainers.ranks import from_all_ranks, on_two_ranks, tensor_parallel_on_cpus
from trainers.tiny import arguments, losses_of, mean_loss, rows_in, tiny, train_of

pytestmark = pytest.mark.filterwarnings("ignore")


def check_training_and_evaluation_equal_a_handwritten_loop(folders, folder, ranks):
    """With 21 examples in batches of 5, the second of two ranks ends with an empty batch."""
    for name, accumulate in (("gpt2", 3), ("t5", 2), ("bert", 1)):
        split, model, twin = train_of(folders, name), tiny(name), tiny(name)
        layout = functools.partial(split.batches, batch_size=5, shuffle=False)
        if name == "gpt2":
            layout = functools.partial(split.packed, 64, 2)
        args = arguments(folder, num_train_epochs=2, gradient_accumulation_steps=accumulate)
        trainer = Trainer(model, args, train_dataset=layout(), eval_dataset=layout())
        trainer.train()

        expected, optimizer = [], torch.optim.SGD(twin.parameters(), 0.1)
        batches = layout(epochs=2, world_size=1, accumulate=accumulate * ranks)
        for first in batches:
            group = [first]
            while not batches.update_due:
                group.append(next(batches))
            loss = mean_loss(twin, split, rows_in(group))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            expected.append(loss.item())
        assert losses_of(trainer) == pytest.approx(expected, rel=1e-3)
        whole = mean_loss(model, split, range(len(split))).item()
        assert trainer.evaluate()["eval_loss"] == pytest.approx(whole, rel=1e-5)


def check_predictions_come_once_each_in_the_order_of_the_split(folders, folder, ranks):
    pairs, labelled = train_of(folders, "t5"), train_of(folders, "bert")
    options = {"predict_with_generate": True, "generation_max_length": 4}
    args = arguments(folder, transformers.Seq2SeqTrainingArguments, **options)
    count = {"compute_metrics": lambda found: {"rows": len(found.predictions)}}

    generated = Seq2SeqTrainer(tiny("t5"), args, **count).predict(pairs.batches(batch_size=5))
    classified = Trainer(tiny("bert"), arguments(folder)).predict(labelled.batches(max_tokens=99))

    assert generated.metrics["test_rows"] == len(generated.predictions) == 21
    for labels, pair in zip(generated.label_ids, pairs, strict=True):
        assert labels[: len(pair["text"])].tolist() == pair["text"].tolist()
    assert classified.label_ids.tolist() == [example["topic"] for example in labelled]
    alone = tiny("bert")(torch.tensor([[299, *labelled[7]["text"]]])).logits[0]
    assert classified.predictions[7] == pytest.approx(alone.tolist(), abs=1e-5)


class Recording(Trainer):
    def get_batch_samples(self, epoch_iterator, num_batches, device):
        batches = list(itertools.islice(epoch_iterator, num_batches))
        self.rows = [*getattr(self, "rows", []), *(each["index"].tolist() for each in batches)]
        return super().get_batch_samples(iter(batches), num_batches, device)


def run_two_epochs(folders, folder, resume=None):
    args = arguments(
        folder,
        num_train_epochs=2,
        gradient_accumulation_steps=2,
        save_strategy="steps",
        save_steps=1,
        lr_scheduler_type="linear",
    )
    batches = train_of(folders, "gpt2").batches(batch_size=5)
    trainer = Recording(tiny("gpt2", resid_pdrop=0.1), args, train_dataset=batches)
    trainer.train(str(resume) if isinstance(resume, Path) else resume)
    return trainer


def check_a_checkpoint_resumes_to_the_same_losses(folders, folder, ranks):
    unbroken = run_two_epochs(folders, folder)

    for step in range(1, unbroken.state.global_step):
        resumed = run_two_epochs(folders, folder / "again", folder / f"checkpoint-{step}")
        assert losses_of(resumed) == pytest.approx(losses_of(unbroken), rel=1e-6)
        assert resumed.rows == unbroken.rows[-len(resumed.rows) :]
        assert resumed.state.epoch == 2


def check_a_checkpoint_from_other_ranks_resumes_to_the_same_examples(folders, checkpoint, folder):
    state = json.loads((checkpoint / "batches.json").read_text())
    left = train_of(folders, "gpt2").batches(batch_size=5, epochs=2, state=state, world_size=1)

    trainer = run_two_epochs(folders, folder, checkpoint)

    assert sorted(itertools.chain(*from_all_ranks(trainer.rows))) == sorted(rows_in(left))
    assert trainer.state.global_step == trainer.state.max_steps and trainer.state.epoch == 2


def check_ranks_that_share_a_model_get_the_same_rows(folders, folder):
    split = train_of(folders, "gpt2")
    if os.environ["RANK"] == "0":
        tiny("mistral").save_pretrained(folder)
    torch.distributed.barrier()
    sharing = transformers.distributed.DistributedConfig(tp_size=2)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, distributed_config=sharing)
    trainer = Recording(
        model, arguments(folder, num_train_epochs=1), None, split.batches(batch_size=9)
    )

    found = trainer.predict(split.batches(batch_size=9))
    trainer.train()

    assert len(found.predictions) == len(split)
    whole = mean_loss(tiny("mistral"), split, range(len(split))).item()
    assert found.metrics["test_loss"] == pytest.approx(whole, rel=1e-4)
    assert trainer.rows == [b["index"].tolist() for b in split.batches(batch_size=9, world_size=1)]


def check_every_rank_gets_the_whole_dataset(folders, folder):
    split = train_of(folders, "gpt2")

    with mock.patch("datasets.config.HF_DATASETS_CACHE", folder):
        assert len(to_dataset(split)) == len(split)


def check_the_pieces_of_an_example_are_predicted_in_order(folders, folder, ranks):
    split = train_of(folders, "gpt2")
    pieces = split.batches(max_tokens=40, max_length=8, too_long="split")

    labels = Trainer(tiny("gpt2"), arguments(folder)).predict(pieces).label_ids

    assert labels[labels >= 0].tolist() == [n for row in split for n in row["text"].tolist()]


def train_on_a_mixture(folders, folder, accumulate, resume=None, **options):
    mixed = rc.mix({name: train_of(folders, name) for name in ("gpt2", "other")}, temperature=3)
    args = arguments(
        folder,
        max_steps=12,
        gradient_accumulation_steps=accumulate,
        save_strategy="steps",
        save_steps=5,
    )
    # The first stage's end makes a round end within the run.
    mixed = rc.mix(mixed.sources, stages=[(700, mixed.shares), (1, {"gpt2": 1, "other": 3})])
    trainer = Trainer(tiny("gpt2"), args, train_dataset=mixed.packed(48, 1), **options)
    trainer.train(resume and str(resume))
    return losses_of(trainer)


class Killer(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 7:
            torch.distributed.barrier()
            os.kill(os.getpid(), signal.SIGKILL)


CHECKS = [
    check_training_and_evaluation_equal_a_handwritten_loop,
    check_predictions_come_once_each_in_the_order_of_the_split,
    check_a_checkpoint_resumes_to_the_same_losses,
    check_the_pieces_of_an_example_are_predicted_in_order,
]


@pytest.mark.parametrize("check", CHECKS)
def test_on_one_rank(folders, tmp_path, check):
    check(folders, tmp_path, 1)


def test_on_two_ranks_and_from_them_to_one(folders, tmp_path):
    run_two_epochs(folders, tmp_path / "one")

    errors = on_two_ranks(__file__, folders, tmp_path, succeed=False)

    assert (tmp_path / "killed/checkpoint-5").exists(), errors
    of_two = tmp_path / CHECKS[2].__name__ / "checkpoint-2"
    check_a_checkpoint_from_other_ranks_resumes_to_the_same_examples(
        folders, of_two, tmp_path / "a"
    )
    resumed = train_on_a_mixture(folders, tmp_path / "b", 2, tmp_path / "killed/checkpoint-5")
    assert resumed == pytest.approx(json.loads((tmp_path / "losses.json").read_text()), abs=1e-5)


def test_a_number_beside_the_text_is_not_taken_for_its_label(tmp_path):
    rows = [{"text": "ab", "topic": topic, "year": 1999} for topic in "xy"]

    def batches(**values):
        data = rc.prepare(rc.problem("rows", train=rows, values=values), "byte", workers=1)
        return data["train"].batches(batch_size=2)

    found = Trainer(tiny("bert"), arguments(tmp_path)).predict(batches(topic="label", year="int"))

    assert found.label_ids.tolist() == [0, 1]
    with pytest.raises(rc.ConfigError, match="shift=True"):
        model_inputs(next(batches(year="int")))


def labelled(*labels, test=None):
    splits = {"train": labels} | ({"test": test} if test else {})
    rows = {
        split: [{"text": f"{split} {n}", "label": label} for n, label in enumerate(each)]
        for split, each in splits.items()
    }
    return rc.prepare(rc.problem("rows", **rows, values={"label": "label"}), "byte", workers=1)


def test_a_classifier_is_scored_by_its_own_numbers_for_the_classes(tmp_path):
    names = {0: "NEUTRAL", 1: "ENTAILMENT", 2: "CONTRADICTION"}
    rows = labelled("entailment", "contradiction", "neutral")["train"].batches(batch_size=2)

    found = Trainer(tiny("bert", id2label=names), arguments(tmp_path)).predict(rows)

    assert found.label_ids.tolist() == [1, 2, 0]
    with pytest.raises(rc.ConfigError, match="label2id"):
        Trainer(tiny("bert", id2label={0: "no", 1: "yes"}), arguments(tmp_path)).predict(rows)


def test_plain_numbers_are_taken_for_the_models_own(tmp_path):
    rows = [{"text": "ab", "label": 1}, {"text": "cd", "label": 0}]
    data = rc.prepare(rc.problem("rows", train=rows, values={"label": "int"}), "byte", workers=1)
    trainer = Trainer(tiny("bert", id2label={0: "yes", 1: "no"}), arguments(tmp_path))

    assert trainer.predict(data["train"].batches(batch_size=2)).label_ids.tolist() == [1, 0]


def test_an_output_that_is_one_number_for_a_batch_is_predicted_for_each_row(folders, tmp_path):
    split = train_of(folders, "gpt2")
    model = families.tiny("causal", "mixtral", output_router_logits=True)

    found = Trainer(model, arguments(tmp_path)).predict(split.batches(batch_size=30))

    assert [len(each) for each in found.predictions[:2]] == [len(split)] * 2


def test_predictions_may_be_a_dict(folders, tmp_path):
    split = train_of(folders, "gpt2")
    trainer = Trainer(
        tiny("gpt2"),
        arguments(tmp_path),
        preprocess_logits_for_metrics=lambda logits, _: {"top": logits.argmax(-1)},
        compute_metrics=lambda found: {"rows": len(found.predictions["top"])},
    )

    assert trainer.evaluate(split.batches(batch_size=30))["eval_rows"] == len(split)


def test_a_causal_model_does_not_generate_from_rows_that_hold_the_answer(tmp_path):
    args = arguments(tmp_path, transformers.Seq2SeqTrainingArguments, predict_with_generate=True)

    with pytest.raises(rc.ConfigError, match="predict_with_generate"):
        Seq2SeqTrainer(tiny("gpt2"), args)


def test_a_checkpoint_within_a_step_leaves_that_steps_batches_to_come(folders, tmp_path):
    class Stop(transformers.TrainerCallback):
        def on_substep_end(self, args, state, control, **_):
            control.should_training_stop = control.should_save = state.global_step == 1

    args = arguments(tmp_path, gradient_accumulation_steps=2)
    batches = train_of(folders, "gpt2").batches(batch_size=5)
    Trainer(tiny("gpt2"), args, None, batches, callbacks=[Stop()]).train()

    batches.seek(2)
    assert json.loads((tmp_path / "checkpoint-1/batches.json").read_text()) == batches.state_dict()


def test_a_new_classifier_gets_the_names_of_the_classes(tmp_path):
    model, data = tiny("bert"), labelled("owl", "moss")

    Trainer(model, arguments(tmp_path), None, data["train"].batches(batch_size=2)).train()

    assert model.config.id2label == dict(enumerate(data.classes["label"]))
    assert model.config.label2id == {name: n for n, name in model.config.id2label.items()}


@pytest.mark.parametrize("labels", [[1, -1, -1, -1, 0], [-1, -1, -1]])
def test_rows_without_a_label_are_predicted_but_not_measured(tmp_path, labels):
    test, known = labelled(0, 1, test=labels)["test"], torch.tensor(labels) >= 0
    count = {"compute_metrics": lambda found: {"rows": len(found.label_ids)}}

    trainer = Trainer(tiny("bert"), arguments(tmp_path), **count)
    found = trainer.predict(test.batches(batch_size=2, shuffle=False))

    assert len(found.predictions) == len(labels)
    assert found.metrics.get("test_rows", 0) == known.sum()
    if known.any():
        logits = torch.tensor(found.predictions)[known]
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(labels)[known])
        assert found.metrics["test_loss"] == pytest.approx(loss.item(), rel=1e-5)
    else:
        assert "test_loss" not in found.metrics


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("data_collator", print),
        ("per_device_train_batch_size", 3),
        ("per_device_eval_batch_size", 3),
        ("dataloader_drop_last", True),
        ("data_seed", 1),
        ("eval_do_concat_batches", False),
    ],
)
def test_an_argument_that_would_be_ignored_is_refused_by_name(folders, tmp_path, name, value):
    rows, is_own = train_of(folders, "gpt2").packed(64, 2), name == "data_collator"
    args = arguments(tmp_path, max_steps=1, **({} if is_own else {name: value}))

    with pytest.raises(rc.ConfigError, match=name):
        trainer = Trainer(tiny("gpt2"), args, value if is_own else None, rows, rows)
        trainer.train()
        trainer.evaluate()


def test_a_full_evaluation_in_half_precision_casts_the_model(folders, tmp_path):
    args = arguments(tmp_path, bf16_full_eval=True, per_device_eval_batch_size=2)
    trainer = Trainer(tiny("gpt2"), args)

    trainer.evaluate(train_of(folders, "gpt2").packed(64, 2))

    assert trainer.model.dtype == torch.bfloat16


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_a_compiled_model_has_the_loss_of_the_plain_one(folders, tmp_path, smoothing):
    rows = train_of(folders, "gpt2").windows(64, 99)
    args = arguments(tmp_path, label_smoothing_factor=smoothing)
    models = tiny("gpt2"), torch.compile(tiny("gpt2"), backend="eager")

    plain, compiled = (Trainer(model, args).evaluate(rows)["eval_loss"] for model in models)

    assert compiled == pytest.approx(plain, rel=1e-5)


@pytest.mark.parametrize(("family", "attention"), [("opt", "eager"), ("llama", "flash")])
def test_packed_rows_are_counted_and_predicted_by_their_tokens(
    folders, tmp_path, family, attention
):
    split = train_of(folders, "gpt2")
    args = arguments(tmp_path, num_train_epochs=1, include_num_input_tokens_seen="non_padding")

    with families.flash_kernels():
        trainer = Trainer(
            families.tiny("causal", family, attention), args, None, split.packed(64, 4)
        )
        trainer.train()
        found = trainer.predict(split.packed(64, 4))

    assert trainer.state.num_input_tokens_seen == split.totals().tokens
    assert found.predictions.shape[:2] == found.label_ids.shape
    assert found.label_ids.shape[1] == 65 and (found.label_ids >= 0).sum() == split.totals().tokens


def test_a_stride_does_not_cut_the_context_at_each_example(folders, tmp_path):
    split, model = train_of(folders, "gpt2"), tiny("gpt2")
    layouts = split.windows(48, 4), split.windows(48, 4, stride=48)

    plain, strided = (Trainer(model, arguments(tmp_path)).evaluate(each) for each in layouts)

    assert strided["eval_loss"] == pytest.approx(plain["eval_loss"], rel=1e-6)


def test_a_checkpoint_that_a_kill_cut_short_is_passed_over(folders, tmp_path):
    unbroken = run_two_epochs(folders, tmp_path)
    (tmp_path / f"checkpoint-{unbroken.state.global_step}/trainer_state.json").unlink()

    assert losses_of(run_two_epochs(folders, tmp_path, True)) == losses_of(unbroken)


def test_weights_of_a_first_checkpoint_that_was_cut_short_are_not_taken_up(folders, tmp_path):
    run_two_epochs(folders, tmp_path)
    for file in tmp_path.glob("*/trainer_state.json"):
        file.unlink()

    for resume in (True, tmp_path / "checkpoint-1"):
        with pytest.raises(rc.ConfigError, match="checkpoint"):
            run_two_epochs(folders, tmp_path, resume)


def test_a_run_on_batches_that_are_past_their_first_pass_resumes_to_its_end(folders, tmp_path):
    def train(resume=None):
        batches = train_of(folders, "gpt2").batches(batch_size=20)
        batches.seek(batches.total_steps)
        args = arguments(tmp_path, num_train_epochs=2, save_strategy="steps", save_steps=2)
        trainer = Trainer(tiny("gpt2"), args, None, batches)
        trainer.train(resume)
        return losses_of(trainer), trainer.state.epoch

    losses, epochs = train()

    assert epochs == 2
    assert train(str(tmp_path / "checkpoint-2")) == (losses, epochs)


def test_a_finished_run_takes_no_step_more(folders, tmp_path):
    losses = train_on_a_mixture(folders, tmp_path, 1)

    assert train_on_a_mixture(folders, tmp_path, 1, tmp_path / "checkpoint-12") == losses


def test_a_mixture_needs_max_steps(folders, tmp_path):
    rows = rc.mix({"a": train_of(folders, "gpt2")}).packed(64, 2, tokens=500)

    with pytest.raises(rc.ConfigError, match="max_steps"):
        Trainer(tiny("gpt2"), arguments(tmp_path), train_dataset=rows)


def test_no_private_method_of_the_stock_trainer_is_replaced():
    own = [name for name in vars(Trainer) if name.startswith("_") and not name.endswith("__")]

    assert own and not [name for name in own if hasattr(transformers.Seq2SeqTrainer, name)]


def test_the_stock_trainer_says_what_to_use(folders, tmp_path):
    split = train_of(folders, "gpt2")
    given = [split.packed(64, 2), loader(split.packed(64, 2)), rc.mix({"a": split}).packed(64, 2)]

    for batches in given:
        with pytest.raises(
            (rc.ConfigError, TypeError), match=r"registry_core\.transformers\.Trainer"
        ):
            args = arguments(tmp_path, max_steps=2)
            transformers.Trainer(tiny("gpt2"), args, train_dataset=batches).train()


if __name__ == "__main__":
    datasets, out = map(Path, sys.argv[1:])
    for check in CHECKS:
        check(datasets, out / check.__name__, 2)
    check_a_checkpoint_from_other_ranks_resumes_to_the_same_examples(
        datasets, out / "one/checkpoint-3", out / "two"
    )
    check_every_rank_gets_the_whole_dataset(datasets, out / "cache")
    with tensor_parallel_on_cpus():
        check_ranks_that_share_a_model_get_the_same_rows(datasets, out / "shared")
    (out / "losses.json").write_text(json.dumps(train_on_a_mixture(datasets, out / "whole", 1)))
    train_on_a_mixture(datasets, out / "killed", 1, callbacks=[Killer()])
