"""Train a small translation model, translate the test set, and score it with sacreBLEU.

    registry-core run examples/multi30k.toml

With a [mix], one model learns every source, and each source is scored by itself.
"""

import urllib.parse
from collections.abc import Mapping

import attrs
import numpy as np
import torch
from attrs.validators import ge, gt, in_, lt
from sacrebleu.metrics.bleu import BLEU
from torch import Tensor, nn
from tqdm import tqdm

import registry_core as rc
from registry_core.torch import loader
from registry_examples.devices import Batch, on_device
from registry_examples.model import Model, Source
from registry_examples.references import References
from registry_examples.reports import Scores, report
from registry_examples.runs import any_dataset, held_out
from registry_examples.search import beam_search
from registry_examples.training import Trainer, TrainingParams


@attrs.frozen
class Params(TrainingParams):
    label_smoothing: float = attrs.field(default=0.1, validator=[ge(0), lt(1)])
    beam_size: int = attrs.field(default=4, validator=gt(0))
    score_on: str = "test"
    bleu_tokenizer: str = attrs.field(default="13a", validator=in_(BLEU.TOKENIZERS))


class Translator(nn.Module):
    def __init__(self, model: Model, data: rc.Dataset, params: Params) -> None:
        super().__init__()
        torch.manual_seed(params.seed)
        self.params = params
        self.target_encoder = data.encoders["target"]
        source, target = (data["train"].totals(field).tokens for field in data.fields)
        self.length_ratio = target / source
        self.encoder, self.decoder = model.encoder(), model.decoder(has_source=True)
        # One table serves the decoder's input, its output and, if it can, the source.
        self.target_embedding = self.source_embedding = embedding(data, "target", model)
        if not data.has_one_encoder:
            self.source_embedding = embedding(data, "source", model)

    def read(self, batch: Batch) -> Source:
        mask = batch["source_mask"]
        return Source(self.encoder(self.source_embedding(batch["source"]), mask), mask)

    def logits(self, states: Tensor) -> Tensor:
        return nn.functional.linear(states, self.target_embedding.weight)

    def loss(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        states = self.decoder(self.target_embedding(batch["target_input"]), self.read(batch))
        # Batches hold little filler, so ignoring it costs less than cutting it out.
        return nn.functional.cross_entropy(
            self.logits(states.flatten(0, 1)),
            batch["target"].where(batch["target_mask"], -100).flatten(),
            reduction="sum",
            label_smoothing=self.params.label_smoothing,
        )

    def translate(self, batch: Batch) -> list[list[int]]:
        source = self.read(batch)

        def next_logits(rows: Tensor, tokens: Tensor) -> Tensor:
            own = Source(source.states[rows], source.mask[rows])
            return self.logits(self.decoder(self.target_embedding(tokens), own)[:, -1])

        start, eos = self.target_encoder.start_id, self.target_encoder.specials.eos
        assert start is not None and eos is not None
        limits = (source.mask.sum(1) * 2 * self.length_ratio + 10).long()
        return beam_search(next_logits, limits, start, eos, self.params.beam_size)


def embedding(data: rc.Dataset, field: str, model: Model) -> nn.Embedding:
    table = nn.Embedding(data.vocab_size_of(field), model.hidden_size)
    nn.init.normal_(table.weight, std=model.hidden_size**-0.5 / 2)
    return table


@torch.no_grad()
def translate_all(network: Translator, split: rc.Split) -> list[list[int]]:
    """The ids of each example's translation, in the order of the split."""
    outputs: list[list[int]] = [[] for _ in range(len(split))]
    for batch in on_device(tqdm(loader(split.batches(batch_size=32)), desc="Translating")):
        for row, ids in zip(batch["index"].tolist(), network.translate(batch), strict=True):
            outputs[row] = ids
    return outputs


def share_in_language(outputs: list[list[int]], name: str, data: Mapping[str, rc.Dataset]) -> float:
    """The share of outputs whose ids are likelier among the targets of `name` than of any other."""
    counts = np.stack([each["train"].counts() + 1 for each in data.values()])
    unigrams = np.log(counts / counts.sum(1, keepdims=True))
    guesses = [list(data)[unigrams[:, ids].sum(1).argmax()] for ids in outputs if ids]
    return guesses.count(name) / len(outputs)


def evaluate(run: rc.Experiment, network: Translator, name: str, split: rc.Split) -> Scores:
    outputs = translate_all(network, split)
    references = References(run.problems[name], split)
    texts = list(map(references.without_tags, network.target_encoder.decode_batch(outputs)))
    file = f"translations.{urllib.parse.quote(name, safe='')}" if run.mixture else "translations"
    lines = "".join(" ".join(text.splitlines()) + "\n" for text in texts)
    (run.out / f"{file}.txt").write_text(lines, encoding="utf-8")

    bleu = BLEU(tokenize=network.params.bleu_tokenizer)
    scores: Scores = {"bleu": bleu.corpus_score(texts, [references.texts]).score}
    scores["signature"] = str(bleu.get_signature())
    if run.mixture:
        scores["in_language"] = share_in_language(outputs, name, run.datasets)
    return scores


def main(run: rc.Experiment) -> Scores:
    params = run.params_as(Params)
    data = any_dataset(run)
    if data.fields != ("source", "target"):
        raise rc.ConfigError(f"Translation needs the fields source and target, not {data.fields}.")
    splits = held_out(run, params.score_on)  # Now, so that its absence does not waste the training.
    if not splits.keys() <= run.problems.keys():
        raise rc.ConfigError("BLEU needs the corpus's own text: give a problem, not a dataset.")

    network = Translator(run.component("model"), data, params)
    losses = Trainer(run, params, network, network.loss).train()

    scores = {name: evaluate(run, network, name, split) for name, split in splits.items()}
    summary = "BLEU {bleu:.1f}" + (", {in_language:.1%} in its language" if run.mixture else "")
    results = report(run, scores, summary, losses)
    print("sacreBLEU", next(iter(scores.values()))["signature"])
    return results
