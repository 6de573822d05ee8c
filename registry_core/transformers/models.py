"""Look at a transformers model: what it does, and what of it can be run for a test."""

import copy
import re
from collections.abc import Mapping
from typing import Any, Literal

import torch
from transformers.integrations.fsdp import is_fsdp_managed_module

Task = Literal["causal", "encoder-decoder", "masked", "classification", "tagging", "encoder"]

# transformers names a class after its head.
_TASKS: dict[str, Task] = {
    "ForSequenceClassification": "classification",
    "ForTokenClassification": "tagging",
    "ForMaskedLM": "masked",
}
# Kinds of settings in a config, as the ends of their names.
_HIDDEN = re.compile(r"hidden_size|d_model|n_embd|dim|emb_dim")
_HEADS = re.compile(r"(num|encoder)_attention_heads|num_heads|n_heads?|attention_heads")
_WIDTH = re.compile(
    rf"^({_HIDDEN.pattern})$|(hidden_size|embed_dim|embedding_(size|dim)|_width|heads|n_head"
    r"|n_?groups|d_ssm)$"
)
_CAPS = {
    re.compile(r"(intermediate_size(_mlp)?|ffn_dim|ffn_hidden_size|d_ff|_inner)$"): 32,
    re.compile(r"experts$"): 16,
    re.compile(r"vocab_size"): 512,
}
_MOST_PARAMETERS = 300_000_000


def unwrapped(model: Any) -> Any:
    """The transformers model inside any wrappers, or None."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return next((each for each in modules if hasattr(type(each), "can_generate")), None)


def with_adapters(model: Any) -> Any:
    """Like `unwrapped`, but PEFT's wrapper stays, since it changes what the model computes."""
    inner = unwrapped(model)
    return next(m for m in model.modules() if m is inner or hasattr(type(m), "get_base_model"))


def task_of(model: Any) -> Task | None:
    """What a transformers model does. None for any other model."""
    if (inner := unwrapped(model)) is None:
        return None
    for head, task in _TASKS.items():
        if any(cls.__name__.endswith(head) for cls in type(inner).__mro__):
            return task
    if not inner.can_generate():
        return "encoder"
    return "encoder-decoder" if inner.config.is_encoder_decoder else "causal"


def setting(model: Any, name: str) -> Any:
    """A value of the model's config, or of its text part. None if it has none."""
    if (inner := unwrapped(model)) is None:
        return None
    value = getattr(inner.config, name, None)
    return getattr(inner.config.get_text_config(), name, None) if value is None else value


def takes_full_mask(model: Any) -> bool:
    """Whether its attention reads a mask of width by width. Flash attention does not."""
    return setting(model, "_attn_implementation") in (None, "eager", "sdpa")


def is_whole(model: Any) -> bool:
    """Whether this process can run it alone, at full precision: not sharded or quantised."""
    return not (
        setting(model, "quantization_config")
        or any(map(is_fsdp_managed_module, model.modules()))
        or any(
            each.is_meta or not each.numel() or type(each.data) is not torch.Tensor
            for each in model.parameters()
        )
    )


def tiny_copy(model: Any, changes: Mapping[str, int], device: Any) -> Any:
    """A new float32 model with the same layers, but narrow, and with these settings changed."""
    inner = unwrapped(model)
    settings = narrowed(inner.config.to_dict(), changes)
    settings.pop("quantization_config", None)
    config = type(inner.config).from_dict(settings)
    attention = setting(model, "_attn_implementation")
    # Other kernels refuse to be built in float32 on a CPU.
    config._attn_implementation = attention if takes_full_mask(model) else "eager"
    with torch.device("meta"):
        if (size := type(inner)(copy.deepcopy(config)).num_parameters()) > _MOST_PARAMETERS:
            raise MemoryError(f"a narrow copy still has {size:,} parameters")
    with torch.device("cpu"):
        made = type(inner)(config)
    made.config._attn_implementation = attention
    return made.to(device, torch.float32)


def narrowed(settings: dict[str, Any], changes: Mapping[str, Any], factor: int = 1) -> Any:
    """A config's settings, with few attention heads of their size, and other widths in step."""
    sizes = {
        str(name): value for name, value in settings.items() if type(value) is int and value > 0
    }
    if width := next((sizes[name] for name in sizes if _HIDDEN.fullmatch(name)), None):
        heads = next((sizes[name] for name in sizes if _HEADS.fullmatch(name)), width // 64 or 1)
        # Kernels for experts need rows of a multiple of 16 bytes.
        fitting = (n for n in range(1, heads // 2 + 1) if not (heads % n or width % (4 * n)))
        factor = heads if heads % 2 and not width % (4 * heads) else max(fitting, default=1)

    def narrow(name: str, value: Any) -> Any:
        if name in changes:
            return changes[name]
        if isinstance(value, dict):
            return narrowed(value, changes, factor)
        if isinstance(value, list):
            return [narrow(name, each) for each in value]
        if type(value) is not int or value <= 0:
            return value
        if name.endswith("token_id"):
            return value if value < 512 else 400 + value % 100
        if cap := next((cap for pattern, cap in _CAPS.items() if pattern.search(name)), None):
            return min(value, cap)
        return max(1, value // factor) if _WIDTH.search(name) else value

    return {name: narrow(str(name), value) for name, value in settings.items()}
