"""Train or fine-tune a model of transformers on whatever the config describes.

    registry-core run examples/chat.toml

Run the same command after an interruption and it goes on from its last checkpoint, to the same
losses. The run's folder `model` loads in transformers, without registry-core.
"""

import sys
from pathlib import Path
from typing import Any, Literal

import attrs
import transformers

import registry_core as rc
from registry_core.transformers import Trainer
from registry_examples.dpo import DpoTrainer
from registry_examples.metrics import scores_of_classes, scores_of_tags
from registry_examples.runs import any_dataset, held_out

MODELS: dict[str, Any] = {
    "causal": transformers.AutoModelForCausalLM,
    "dpo": transformers.AutoModelForCausalLM,
    "masked": transformers.AutoModelForMaskedLM,
    "seq2seq": transformers.AutoModelForSeq2SeqLM,
    "classifier": transformers.AutoModelForSequenceClassification,
    "tagger": transformers.AutoModelForTokenClassification,
}
METRICS = {"classifier": scores_of_classes, "tagger": scores_of_tags}


@attrs.frozen
class Params:
    task: Literal["causal", "dpo", "masked", "seq2seq", "classifier", "tagger"] = "causal"
    model: str | None = None  # A pretrained one: a name on the Hub, or a folder.
    config: dict[str, Any] | None = None  # Or a new one: `model_type` and its settings.
    args: dict[str, Any] = attrs.field(factory=dict)  # TrainingArguments.
    checkpoint: Path | None = None  # Of another run, to go on from until this one has its own.
    score_on: str | None = None  # By default valid, or else test, where there is one.
    prompts: tuple[str, ...] = ()
    beta: float = 0.1  # DPO's.


def make_model(params: Params, data: rc.Dataset) -> Any:
    if (params.model is None) == (params.config is None):
        raise rc.ConfigError("Give params.model for a pretrained model, or else params.config.")
    options: dict[str, Any] = {}
    if params.task in METRICS:
        options["num_labels"] = max(map(len, data.classes.values()), default=1)
    if params.config is None:
        model = MODELS[params.task].from_pretrained(params.model, dtype="float32", **options)
    else:
        specials = {f"{name}_token_id": getattr(data.specials, name) for name in ("bos", "eos")}
        options |= specials | {"vocab_size": data.vocab_size}
        if params.task == "seq2seq":
            options["decoder_start_token_id"] = data.encoder.start_id
        options |= {"pad_token_id": data.specials.pad} | params.config
        model = MODELS[params.task].from_config(transformers.AutoConfig.for_model(**options))
    if model.can_generate():  # A base model ends a text with another token than a chat's turn.
        model.generation_config.eos_token_id = data.specials.eos
    elif model.config.pad_token_id is None:
        model.config.pad_token_id = data.specials.eos
    return model


def make_trainer(run: rc.Experiment, params: Params) -> Trainer:
    usual = {"logging_steps": 1, "save_total_limit": 2, "report_to": []}
    args = transformers.TrainingArguments(str(run.out), **usual | params.args)
    transformers.set_seed(args.seed)
    model = make_model(params, any_dataset(run))
    options: dict[str, Any] = {"train_dataset": run.batches("train")}
    present = (s for s in ("valid", "test") for data in run.datasets.values() if s in data)
    if split := params.score_on or next(present, None):
        scored = {name: run.batches(split, source=name) for name in held_out(run, split)}
        options["eval_dataset"] = scored if run.mixture else next(iter(scored.values()))
    if params.task in METRICS:
        options["compute_metrics"] = lambda found: METRICS[params.task](found, model.config)
    if params.task == "dpo":
        return DpoTrainer(model, args, beta=params.beta, **options)
    return Trainer(model, args, **options)


def answer(folder: Path, model: Any, prompt: str) -> str:
    """What the model writes, with its saved tokenizer, until it stops or has written 200 tokens."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if tokenizer.chat_template:
        turn = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(
            turn, add_generation_prompt=True, return_tensors="pt"
        )
    else:
        inputs = tokenizer(prompt, return_tensors="pt", return_token_type_ids=False)
    ids = model.eval().generate(**inputs.to(model.device), max_new_tokens=200, use_cache=True)[0]
    given = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    return str(tokenizer.decode(ids[given:]))


def main(run: rc.Experiment) -> dict[str, Any]:
    params = run.params_as(Params)
    folder = run.out / "model"
    trainer = make_trainer(run, params)
    has_own = any(run.out.glob("checkpoint-*/trainer_state.json"))
    trainer.train(has_own or (params.checkpoint and str(params.checkpoint)))

    scores = trainer.evaluate() if trainer.eval_dataset else {}
    results = {k: v for k, v in scores.items() if not k.endswith(("time", "_per_second"))}
    trainer.model.config.use_cache = True  # The trainer turns it off.
    trainer.save_model(str(folder))
    if trainer.is_world_process_zero():
        try:
            rc.exporter("tokenizer", overwrite=True).export(any_dataset(run), folder)
        except rc.ConfigError as error:
            print(f"The model is saved without a tokenizer. {error}", file=sys.stderr)
        for prompt in params.prompts:
            results.setdefault("answers", []).append(answer(folder, trainer.model, prompt))
            print(prompt, "->", results["answers"][-1])
        print(f"The model is in {folder}")
    history = trainer.state.log_history
    return results | {"losses": [entry["loss"] for entry in history if "loss" in entry]}
