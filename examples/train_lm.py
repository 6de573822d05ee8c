"""Train a small language model on whatever the config describes: one problem, or a mixture.

    registry-core run examples/pydoc.toml

With a [sampler] it trains by sampled softmax, and without one by full softmax. Run the same
command after an interruption and it goes on from its last checkpoint, to the same losses.
"""

import re
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

import registry_core as rc
from registry_core.torch import loader
from registry_examples.devices import DEVICE, Batch, on_device
from registry_examples.lstm import Lstm
from registry_examples.model import Model
from registry_examples.reports import Scores, report
from registry_examples.runs import any_dataset, config_of, held_out
from registry_examples.training import Trainer, TrainingParams


@attrs.frozen
class Params(TrainingParams):
    hidden_size: int | None = None  # In place of the model's.
    num_sampled: int = 1024
    embedding_format: str = "word2vec_binary"


class LanguageModel(nn.Module):
    def __init__(self, run: rc.Experiment, params: Params) -> None:
        super().__init__()
        torch.manual_seed(params.seed)
        self.field = any_dataset(run).fields[-1]
        self.sampler, self.num_sampled = run.sampler, params.num_sampled
        smoothed = torch.tensor(run.counts(), dtype=torch.float64) + 1
        self.unigram = (smoothed / smoothed.sum()).log().to(DEVICE)
        model = choose_model(run, params)
        size = len(smoothed)
        sampled = run.sampler is not None
        # With sparse gradients, a step touches only the rows that it uses.
        self.embedding = nn.Embedding(size, model.hidden_size, sparse=True)
        self.decoder = model.decoder(has_source=False)
        self.weights = nn.Embedding(size, model.hidden_size, sparse=sampled)
        self.biases = nn.Embedding(size, 1, sparse=sampled)
        nn.init.normal_(self.embedding.weight, std=0.1)
        nn.init.normal_(self.weights.weight, std=0.01)
        self.biases.weight.data.copy_(self.unigram[:, None])

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **options: Any) -> Any:
        # In checkpoints of release 0.1.0, the decoder's weights start with "lstm.".
        state = {re.sub(r"^lstm\.", "decoder.lstm.", k): v for k, v in state_dict.items()}
        return super().load_state_dict(state, *args, **options)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The state before each scored token, and that token."""
        states = self.decoder(self.embedding(batch[f"{self.field}_input"]))
        mask = batch[f"{self.field}_mask"]
        return states[mask], batch[self.field][mask]

    def loss(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        states, labels = self(batch)
        if self.sampler is None:
            return self.full_loss(states, labels)
        count = min(self.num_sampled, self.sampler.size)
        sample = self.sampler.sample(count, true_ids=labels, rng=rng)
        losses: Tensor = rc.losses.sampled_softmax(
            self.weights, self.biases, states, labels, sample
        )
        return losses.sum()

    def full_loss(self, states: Tensor, labels: Tensor) -> Tensor:
        logits = nn.functional.linear(states, self.weights.weight, self.biases.weight[:, 0])
        return nn.functional.cross_entropy(logits, labels, reduction="sum")


def choose_model(run: rc.Experiment, params: Params) -> Model:
    """What [model] describes, or else an LSTM."""
    options = {} if params.hidden_size is None else {"hidden_size": params.hidden_size}
    return run.component("model", **options) if "model" in config_of(run) else Lstm(**options)


@torch.no_grad()
def evaluate(network: LanguageModel, valid: rc.Split) -> Scores:
    """Perplexity per word, by full softmax, beside that of the training counts alone."""
    longest = max(int(valid.lengths(field).max()) for field in valid.fields)
    batches = loader(valid.batches(max_tokens=max(2048, longest), shift=True))
    model_nll, unigram_nll, scored = 0.0, 0.0, 0
    for batch in on_device(tqdm(batches, desc="Validating")):
        states, labels = network(batch)
        # A few rows at a time, since each has a logit for every word.
        for some in zip(states.split(64), labels.split(64), strict=True):
            model_nll += network.full_loss(*some).item()
        unigram_nll -= network.unigram[labels].sum().item()
        scored += len(labels)
    return {
        "perplexity": valid.word_perplexity(model_nll, num_tokens=scored),
        "unigram_perplexity": valid.word_perplexity(unigram_nll, num_tokens=scored),
    }


def embeddings_of(network: LanguageModel, encoder: rc.Encoder) -> rc.Embeddings:
    # Embedding files part a word from its numbers by white space, so a word can hold none.
    words = [re.sub(r"\s|^$", "▁", token) for token in encoder.tokens()]
    return rc.Embeddings(network.embedding.weight.numpy(force=True), words)


def main(run: rc.Experiment) -> Scores:
    params = run.params_as(Params)
    # These come first, so that a mistake does not waste the training.
    embedding_format = rc.embedding_format(params.embedding_format)
    valid = held_out(run, "valid")

    network = LanguageModel(run, params)
    losses = Trainer(run, params, network, network.loss).train()

    table = embeddings_of(network, any_dataset(run).encoders[network.field])
    embedding_format.write(table, run.out / f"embeddings.{params.embedding_format}")
    scores = {name: evaluate(network, split) for name, split in valid.items()}
    summary = "Perplexity per word {perplexity:,.1f} (unigram {unigram_perplexity:,.1f})"
    return report(run, scores, summary, losses)
