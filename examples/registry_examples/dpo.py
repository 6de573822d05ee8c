"""Direct preference optimisation, as a loss for the trainer."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from registry_core.transformers import Trainer


def log_probabilities(logits: Tensor, labels: Tensor) -> Tensor:
    """Of each row's reply, whose tokens alone have labels."""
    labels = labels[:, 1:]
    scored = labels != -100
    losses = functional.cross_entropy(
        logits[:, :-1][scored].float(), labels[scored], reduction="none"
    )
    return -losses.new_zeros(labels.shape).masked_scatter(scored, losses).sum(1)


class DpoTrainer(Trainer):
    """Raises the chosen reply's probability against the rejected one's, from where they began."""

    def __init__(self, model: Any, args: Any, beta: float, **options: Any) -> None:
        super().__init__(model, args, **options)
        self.beta = beta
        # Copied before a checkpoint is loaded, so that a resumed run has the same reference.
        self.reference = copy.deepcopy(self.model).eval().requires_grad_(False)

    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, **_: Any) -> Any:
        labels = inputs.pop("labels")
        with torch.no_grad():
            before = log_probabilities(self.reference(**inputs).logits, labels)
        output = model(**inputs)
        chosen, rejected = (log_probabilities(output.logits, labels) - before).chunk(2)
        loss = -functional.logsigmoid(self.beta * (chosen - rejected)).mean()
        return (loss, output) if return_outputs else loss
