"""The configs of train_hf.py, with tiny new models and invented files."""

import json

import pytest
import transformers

import registry_core as rc
from conversations import reply, saved, user
from small_datasets import sentences

pytestmark = pytest.mark.filterwarnings("ignore")

FIRSTS, SECONDS = sentences(40, 1), sentences(40, 2)
PAIRS = list(zip(FIRSTS, SECONDS, strict=True))
FILES = {
    "chat": ("chat", [{"messages": [user(a), reply(b)]} for a, b in PAIRS]),
    "dpo": ("preferences", [{"prompt": a, "chosen": f" {b}", "rejected": " no"} for a, b in PAIRS]),
    "tagger": (
        "tagged",
        [
            {"tokens": a.split(), "tags": ["B-long" if len(w) > 4 else "O" for w in a.split()]}
            for a in FIRSTS
        ],
    ),
    "classify": ("parallel", [{"source": a, "target": b, "label": a[0] < "m"} for a, b in PAIRS]),
    "bert": ("text", [{"text": a} for a in FIRSTS]),
    "t5": ("text", [{"text": a} for a in FIRSTS]),
}


@pytest.fixture
def small(example, tmp_path):
    """A config of examples/ on a file of ours, with a tiny model in place of a pretrained one."""

    def make(name, *more, **options):
        problem, rows = FILES[name]
        settings = [f"problem.name={problem}", f"problem.train={saved(tmp_path, rows)}"]
        settings += ["problem.valid_fraction=0.2", "batches.batch_size=2", "params.prompts=[]"]
        settings += [f"params.args.{each}" for each in ("max_steps=6", "save_steps=2")]
        settings += ["problem.values.label=label"] if name == "classify" else []
        if name not in ("bert", "t5"):
            family = "llama" if name in ("chat", "dpo") else "bert"
            sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
            sizes |= {"num_attention_heads": 2, "vocab_size": 400}
            config = transformers.AutoConfig.for_model(family, **sizes)
            if not (tmp_path / "pretrained").exists():
                auto = (
                    transformers.AutoModelForCausalLM
                    if family == "llama"
                    else transformers.AutoModel
                )
                auto.from_config(config).save_pretrained(tmp_path / "pretrained")
            settings += [f"params.model={tmp_path / 'pretrained'}", "encoder.name=bpe"]
        return example(f"{name}.toml", *settings, "encoder.size=400", *more, **options)

    return make


@pytest.mark.parametrize("name", FILES)
def test_an_interrupted_run_resumes_to_the_same_results(small, monkeypatch, name):
    unbroken = small(name, out="unbroken").run()
    from registry_core.transformers import Trainer

    step, taken = Trainer.training_step, []

    def interrupted_once(self, *arguments):
        taken.append(self.state.global_step)
        if len(taken) == 4:
            raise KeyboardInterrupt
        return step(self, *arguments)

    monkeypatch.setattr(Trainer, "training_step", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        small(name, out="broken").run()

    assert small(name, out="broken").run() == unbroken
    assert small(name, out="broken").run() == unbroken  # A finished run does not train again.
    assert taken == [0, 1, 2, 3, 2, 3, 4, 5]
    assert len(set(unbroken["losses"])) == 6 and unbroken["eval_loss"] > 0


def test_a_tagger_is_scored_by_entities_and_saved_with_their_names(small):
    run = small("tagger", "params.args.max_steps=100", "params.args.learning_rate=0.01")

    found = run.run()

    assert 0 < found["eval_f1"] <= 1
    config = json.loads((run.out / "model/config.json").read_text())
    assert config["label2id"].keys() == {"O", "B-long"}


def test_a_model_that_has_learned_to_chat_ends_its_reply(small):
    settings = [
        "params.args.max_steps=60",
        "params.args.learning_rate=0.03",
        "params.args.save_steps=60",
    ]
    run = small("chat", *settings, "params.prompts=['ba']")

    (answer,) = run.run()["answers"]

    assert answer.endswith("<|endoftext|>")


def test_a_model_is_either_pretrained_or_new(small):
    with pytest.raises(rc.ConfigError, match="config"):
        small("bert", "params.model=gpt2").run()
