"""The training loop. Started again after an interruption, it goes on to the same losses."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from attrs.validators import ge, gt
from torch import Tensor, nn
from tqdm import tqdm

import registry_core as rc
from registry_core.torch import loader
from registry_examples.devices import DEVICE, Batch, Precision, autocast, dtype_of, on_device
from registry_examples.optimizers import optimizers_for
from registry_examples.runs import any_dataset, config_of

# The loss summed over a batch's tokens. Whatever it draws at random comes from the generator.
Loss = Callable[[Batch, np.random.Generator], Tensor]


@attrs.frozen
class TrainingParams:
    """The keys of `[params]` that the loop reads. A runner adds its own in a subclass."""

    learning_rate: float = attrs.field(default=0.01, validator=gt(0))
    warmup_steps: int = attrs.field(default=0, validator=ge(0))
    decay: bool = False
    muon: bool = False
    precision: Precision = "float32"
    checkpoint_every: int = attrs.field(default=250, validator=gt(0))
    checkpoint: Path | None = None  # Of another run, to go on from until this one has its own.
    seed: int = attrs.field(default=0, validator=ge(0))


class Trainer:
    def __init__(
        self, run: rc.Experiment, params: TrainingParams, network: nn.Module, loss: Loss
    ) -> None:
        self.params = params
        self.network = network.to(DEVICE)
        self.loss = loss
        self.field = any_dataset(run).fields[-1]
        self.loader = loader(run.batches("train", shift=True))
        self.batches = self.loader.batches
        config = config_of(run)
        self.token_budget = config["batches"].get("tokens") or config.get("mix", {}).get("tokens")
        self.optimizers = optimizers_for(network, params.muon, dtype_of(params.precision))
        self.stateful: list[Any] = [network, self.loader, *self.optimizers]
        self.stateful += [] if run.sampler is None else [run.sampler]
        self.checkpoint = run.out / "checkpoint.pt"
        self.losses: list[float] = []
        self.tokens = 0

    def train(self) -> list[float]:
        """Train to the end of the batches, and return the mean loss of each optimiser step."""
        if file := self.checkpoint if self.checkpoint.exists() else self.params.checkpoint:
            self.restore(file)
        self.network.train()
        torch.set_flush_denormal(True)  # A CPU is slow with numbers that are all but zero.
        total, left = self.batches.total_steps, self.batches.steps_left
        done = total - left if total and left is not None else len(self.losses)
        # After its last batch, the loader would start another pass.
        batches = on_device(() if left == 0 else self.loader)
        group = []
        with tqdm(total=total, initial=done, desc="Training", unit="step") as bar:
            for batch in batches:
                group.append(batch)
                if self.batches.update_due:
                    self.step(group)
                    bar.set_postfix(loss=f"{np.mean(self.losses[-50:]):.3f}", refresh=False)
                    bar.update(len(group))
                    group = []
                    if len(self.losses) % self.params.checkpoint_every == 0:
                        self.save()
        self.save()
        self.network.eval()
        return self.losses

    def step(self, group: list[Batch]) -> None:
        """One optimiser step, on the `batches.accumulate` batches that share it."""
        # Seeded by the step, so that there is no random state to save.
        rng = np.random.default_rng([self.params.seed, len(self.losses)])
        torch.manual_seed(rng.spawn(1)[0].integers(2**32))
        tokens = int(group[0][f"{self.field}_total"])
        mean_loss = 0.0
        for batch in group:
            with autocast(self.params.precision):
                loss = self.loss(batch, rng) / tokens
            torch.autograd.backward(loss)
            mean_loss += loss.item()
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = self.learning_rate()
            optimizer.step()
            optimizer.zero_grad()
        self.losses.append(mean_loss)
        self.tokens += tokens

    def learning_rate(self) -> float:
        """It rises over the warm-up, and with `decay` falls in a line to zero at the run's end."""
        warmed_up = min(1, (len(self.losses) + 1) / (self.params.warmup_steps + 1))
        return self.params.learning_rate * warmed_up * (self.left() if self.params.decay else 1)

    def left(self) -> float:
        """The share of the run that is still to come. A mixture's run is counted in tokens."""
        if total := self.batches.total_steps:
            return ((self.batches.steps_left or 0) + 1) / total
        if self.token_budget:
            return max(0.0, 1 - self.tokens / int(self.token_budget))
        raise rc.ConfigError("params.decay needs a run that ends: set mix.tokens or finite epochs.")

    def save(self) -> None:
        states = [part.state_dict() for part in self.stateful]
        with rc.atomic_write(self.checkpoint) as temporary, temporary.open("wb") as file:
            torch.save({"states": states, "losses": self.losses, "tokens": self.tokens}, file)

    def restore(self, file: Path) -> None:
        saved = torch.load(file, map_location="cpu", weights_only=True)
        for part, state in zip(self.stateful, saved["states"], strict=True):
            part.load_state_dict(state)
        self.losses, self.tokens = saved["losses"], saved.get("tokens", 0)
