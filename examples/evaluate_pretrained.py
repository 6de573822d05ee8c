"""Score a causal language model from the Hugging Face Hub, or from a folder, on held-out text.

    registry-core run examples/gpt2_wikitext2.toml

With `batches.stride` the rows overlap, so that every token is scored once and with context.
"""

import attrs
import torch
from torch import nn
from tqdm import tqdm
from transformers import AutoModelForCausalLM

import registry_core as rc
from registry_core.torch import loader
from registry_examples.devices import DEVICE, Precision, dtype_of, on_device


@attrs.frozen
class Params:
    model: str
    score_on: str = "valid"
    precision: Precision = "float32"


@torch.no_grad()
def main(run: rc.Experiment) -> dict[str, float]:
    params = run.params_as(Params)
    split = run.dataset[params.score_on]
    batches = loader(run.batches(split.name, shift=True))
    model: nn.Module = AutoModelForCausalLM.from_pretrained(
        params.model, dtype=dtype_of(params.precision)
    )
    model.to(DEVICE).eval()

    nll, scored = 0.0, 0
    for batch in on_device(tqdm(batches, desc="Scoring")):
        # The model is given no segments, so it reads across line ends, as in published figures.
        logits = model(batch["text_input"], use_cache=False).logits
        mask = batch["text_mask"]
        labels = batch["text"].where(mask, -100)
        # A few places at a time, since each has a logit for every id.
        for some in zip(logits.flatten(0, 1).split(32), labels.flatten().split(32), strict=True):
            nll += nn.functional.cross_entropy(some[0].float(), some[1], reduction="sum").item()
        scored += int(mask.sum())

    results = {
        "perplexity": split.word_perplexity(nll, num_tokens=scored),
        "bits_per_byte": split.bits_per_byte(nll, num_tokens=scored),
        "nll": nll,
        "tokens": scored,
    }
    summary = "Perplexity per word {perplexity:,.2f}, {bits_per_byte:.4f} bits a byte"
    print(summary.format(**results))
    return results
