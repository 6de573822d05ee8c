"""Train word2vec's skip-gram model, and write its vectors in a format that gensim loads.

    registry-core run examples/word2vec.toml

Run the same command after an interruption and it goes on from its checkpoint, to the same losses.
"""

from typing import Any

import attrs
import numpy as np
import torch
from attrs.validators import ge, gt
from torch import nn
from tqdm import tqdm

import registry_core as rc


@attrs.frozen
class Params:
    size: int = attrs.field(default=100, validator=gt(0))
    negatives: int = attrs.field(default=5, validator=gt(0))
    learning_rate: float = attrs.field(default=0.025, validator=gt(0))
    checkpoint_every: int = attrs.field(default=5000, validator=gt(0))
    seed: int = attrs.field(default=0, validator=ge(0))
    similar_to: tuple[str, ...] = ()


def main(run: rc.Experiment) -> dict[str, Any]:
    params = run.params_as(Params)
    sampler = run.sampler
    batches = run.batches("train")
    if sampler is None or not batches.total_steps:
        raise rc.ConfigError("This runner needs a [sampler], and a number of epochs in [batches].")
    torch.manual_seed(params.seed)
    inputs, outputs = (nn.Embedding(sampler.size, params.size, sparse=True) for _ in range(2))
    model = nn.ModuleList([inputs, outputs])
    nn.init.uniform_(inputs.weight, -1 / params.size, 1 / params.size)
    nn.init.zeros_(outputs.weight)
    optimizer = torch.optim.SGD(model.parameters())

    stateful: list[Any] = [model, batches, sampler]
    checkpoint = run.out / "checkpoint.pt"
    losses: list[float] = []
    if checkpoint.exists():
        *states, losses = torch.load(checkpoint)
        for part, state in zip(stateful, states, strict=True):
            part.load_state_dict(state)

    for batch in tqdm(batches, initial=len(losses), total=batches.total_steps, unit="step"):
        # Seeded by the step, so that there is no random state to save.
        rng = np.random.default_rng([params.seed, len(losses)])
        pairs = len(batch["center"])
        negatives = sampler.draw(pairs * params.negatives, rng).reshape(pairs, params.negatives)
        # As in the original, the context word goes in and the centre is predicted.
        vectors = inputs(torch.from_numpy(batch["context"]))
        loss = rc.losses.negative_sampling(outputs, None, vectors, batch["center"], negatives).sum()
        loss.backward()
        left = 1 - len(losses) / batches.total_steps
        optimizer.param_groups[0]["lr"] = params.learning_rate * left
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item() / max(pairs, 1))
        if len(losses) % params.checkpoint_every == 0 or len(losses) == batches.total_steps:
            with rc.atomic_write(checkpoint) as temporary, temporary.open("wb") as file:
                torch.save([*(part.state_dict() for part in stateful), losses], file)

    words = list(next(iter(run.datasets.values())).encoder.tokens())
    table = rc.Embeddings(inputs.weight.numpy(force=True), words)
    rc.embedding_format("word2vec_binary").write(table, run.out / "vectors.bin")
    units = nn.functional.normalize(inputs.weight.detach())
    for word in filter(words.__contains__, params.similar_to):
        nearest = (units @ units[words.index(word)]).topk(6).indices[1:]
        print(f"{word}: {', '.join(words[number] for number in nearest)}")
    return {"loss": float(np.mean(losses[-1000:])), "losses": losses}
