"""Judge `model_inputs` on tiny models of transformers' families, against each example alone.

    PYTHONPATH=tests python tests/trainers/families.py [causal|classifier|seq2seq] [FAMILY ...]

The tests judge about ten families. This judges all that can be built, in one process, prints the
counts, and fails if any gives a wrong value or an error that is not ours.
"""

import collections
import contextlib
import copy
import itertools
import logging
import resource
import sys
import tempfile
import warnings
from unittest import mock

import peft
import torch
import transformers
from torch.nn.functional import cross_entropy
from transformers import modeling_flash_attention_utils as flash
from transformers.models.auto import modeling_auto

import registry_core as rc
from batching.invented import sentences
from registry_core.transformers import model_inputs
from registry_core.transformers.models import narrowed
from toys import Letters, Rows, Table

START, END, CONTEXT = 299, 298, 40
KINDS = {
    "causal": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    "classifier": modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
    "seq2seq": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
}
# Settings that some default configs leave unset, though their models need them.
UNSET = {
    "num_key_value_heads": 1,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "vocab_size": 300,
}
UNSET |= {"n_shared_experts": 1}
ADAPTERS = {
    "lora": lambda: peft.LoraConfig(target_modules="all-linear", init_lora_weights=False),
    "prompt tuning": lambda: peft.PromptTuningConfig(num_virtual_tokens=3),
    "prefix tuning": lambda: peft.PrefixTuningConfig(num_virtual_tokens=3),
}


def splits_in(folder):
    """Invented rows for each kind of model. Their filler is no model's pad id."""
    texts, others = sentences(9, 0, longest=16), sentences(9, 1, longest=16)
    labelled = [(text, "xy"[len(text) % 2]) for text in texts]
    problems = {
        "causal": Rows(None, texts),
        "classifier": Table({"train": labelled}, values={"label": "label"}),
        "seq2seq": Table({"train": list(zip(texts, others, strict=True))}, ("source", "target")),
    }
    encoder = Letters(bos=START, eos=END)
    return {
        kind: rc.prepare(problem, encoder, out=f"{folder}/{kind}", workers=1)["train"]
        for kind, problem in problems.items()
    }


def tiny(kind, family, attention="eager", **changes):
    """A narrow model with each kind of its layers, and with windows shorter than an example."""
    name = KINDS[kind][family]
    cls = getattr(transformers, name if isinstance(name, str) else name[0])
    config = transformers.AutoConfig.for_model(family)
    if not isinstance(config, cls.config_class):
        config = config.get_text_config()
    usual = {"initializer_range": 0.1, "eos_token_id": END, "use_cache": False}
    usual |= {"is_decoder": True} if kind == "causal" else {}
    settings = narrowed(config.to_dict(), usual | changes)
    for each in (settings, settings.get("text_config") or {}):
        windows = ("sliding_window", "window_size", "attention_chunk_size")
        each |= {key: 5 for key in windows if each.get(key)}
        each |= {key: value for key, value in UNSET.items() if each.get(key, 1) is None}
        if kind != "causal" and each.get("pad_token_id") is None:
            each["pad_token_id"] = 1
    if kind != "causal" and config.is_encoder_decoder:
        settings["decoder_start_token_id"] = START
    try:
        return _built(cls, type(config), _fewer_layers(copy.deepcopy(settings)), attention)
    except Exception:
        # Through all the layers, large weights would magnify rounding into an error.
        settings |= {"initializer_range": 0.02} if "initializer_range" in settings else {}
        settings |= {"head_dim": 128} if settings.get("head_dim", 1) is None else {}
        return _built(cls, type(config), settings, attention)


def _fewer_layers(settings):
    for key in ("num_hidden_layers", "num_layers", "n_layer", "n_layers", "depth"):
        if isinstance(count := settings.get(key), int):
            lists = [k for k, v in settings.items() if isinstance(v, list) and len(v) == count]
            firsts = [settings[k].index(v) for k in lists if "type" in k for v in settings[k]]
            settings[key] = min(count, max([1, *firsts]) + 1)
            settings |= {k: settings[k][: settings[key]] for k in lists}
    settings |= {k: 2 for k in ("encoder_layers", "decoder_layers") if settings.get(k)}
    if layers := settings.get("per_layer_config"):
        count = settings["num_hidden_layers"]
        settings["per_layer_config"] = {k: v for k, v in layers.items() if int(k) < count}
    return {k: _fewer_layers(v) if isinstance(v, dict) else v for k, v in settings.items()}


def _built(cls, config_class, settings, attention):
    config = config_class.from_dict(settings)
    config._attn_implementation = "eager" if attention == "flash" else attention
    with torch.device("meta"):
        if cls(copy.deepcopy(config)).num_parameters() > 150_000_000:
            raise MemoryError("too large")
    torch.manual_seed(0)
    model = cls(config).float().eval()
    if attention == "flash":
        if not model._supports_flash_attn:
            raise NotImplementedError("no flash attention")
        model.config._attn_implementation = "flash_attention_2"
    with torch.no_grad():  # A model that cannot run one example alone counts as not built.
        ids = torch.tensor([[5, 6, 7, 8, 9, 10, END]])
        model(input_ids=ids, **({"decoder_input_ids": ids} if config.is_encoder_decoder else {}))
    return model


def _attend(q, k, v, softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0, s_aux=None):
    """What flash attention's kernel computes, on batch by length by heads by size."""
    k, v = (each.repeat_interleave(q.shape[2] // k.shape[2], 2) for each in (k, v))
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * (softmax_scale or q.shape[-1] ** -0.5)
    scores = softcap * (scores / softcap).tanh() if softcap else scores
    back = torch.arange(k.shape[1] - q.shape[1], k.shape[1])[:, None] - torch.arange(k.shape[1])
    hidden = (causal & (back < 0)) | ((window_size[0] >= 0) & (back.abs() > window_size[0]))
    return torch.einsum("bhqk,bkhd->bqhd", scores.masked_fill(hidden, -1e30).softmax(-1), v)


def _attend_to_pieces(
    q, k, v, cu_seqlens_q, cu_seqlens_k, softmax_scale=None, causal=False, window_size=(-1, -1),
    softcap=0, s_aux=None,
):  # fmt: skip
    bounds = (itertools.pairwise(each.tolist()) for each in (cu_seqlens_q, cu_seqlens_k))
    options = (softmax_scale, causal, window_size, softcap)
    return torch.cat(
        [
            _attend(q[None, a:b], k[None, c:d], v[None, c:d], *options)[0]
            for (a, b), (c, d) in zip(*bounds, strict=True)
        ]
    )


@contextlib.contextmanager
def flash_kernels():
    """Run transformers' own dispatch to flash attention on a CPU, with stand-in kernels."""
    kernels = (_attend, _attend_to_pieces, None, flash._pad_input, flash._unpad_input)
    with (
        mock.patch.object(flash, "_lazy_imports", return_value=kernels),
        mock.patch.object(flash, "_loaded_implementation", None),
        mock.patch("transformers.integrations.flash_attention.get_target_dtype", return_value=None),
    ):
        yield


def _error(found, expected):
    return float((found - expected).norm() / expected.norm())


def _own_rounding(model):
    """How far a causal model's logits for a text and for its first tokens differ, with no help."""
    ids = torch.arange(20, 33)[None]
    whole = model(input_ids=ids).logits
    starts = (model(input_ids=ids[:, :length]).logits for length in range(6, 13))
    return max(_error(whole[:, : each.shape[1]], each) for each in starts)


def _causal_is_right(model, batch, inputs):
    output, (count, width) = model(**inputs), batch["text"].shape
    logits = output.logits[:, -inputs["input_ids"].shape[1] :]
    logits = logits.reshape(count, -1, logits.shape[-1])[:, :width]
    segments, losses = batch.get("text_segments", batch["text_mask"]).long(), []
    for row in range(count):
        for number in range(1, segments[row].max() + 1):
            places = segments[row] == number
            ids, scored = batch["text_input"][row, places], batch["text_mask"][row, places]
            alone = model(input_ids=ids[None]).logits[0, -len(ids) :]
            error = _error(logits[row, places], alone)
            # Some deep random models magnify rounding beyond the usual tolerance.
            if not (error <= 2e-4 or error <= min(5e-3, 4 * _own_rounding(model))):
                return False
            losses += [cross_entropy(alone, batch["text"][row, places], reduction="none")[scored]]
    # Some models add a small term of their own, such as a router's.
    return abs(output.loss / torch.cat(losses).mean() - 1) < 5e-3


def _rows_are_right(model, batch, inputs):
    logits, field = model(**inputs).logits, "source" if "source" in batch else "text"
    for row, held in enumerate(batch[f"{field}_mask"]):
        alone = {"input_ids": batch[field][row, held][None]}
        if field == "source":
            target = batch["target"][row, batch["target_mask"][row]]
            alone["decoder_input_ids"] = torch.tensor([[START, *target[:-1]]])
        expected = model(**alone).logits[0]
        if not _error(logits[row, : len(expected)], expected) <= 2e-4:
            return False
    return True


@torch.no_grad()
def judge(model, batches):
    """One of "right", "refused" and "wrong". An error that is not ours is raised."""
    batch = {key: torch.as_tensor(value) for key, value in next(batches).items()}
    try:
        inputs = model_inputs(batch, model)
    except rc.ConfigError:
        return "refused"
    is_right = _causal_is_right if "text_input" in batch else _rows_are_right
    return "right" if is_right(model, batch, inputs) else "wrong"


def layouts_of(kind, split):
    if kind != "causal":
        return {"padded": split.batches(batch_size=4, by_length=False)}
    return {
        "packed": split.packed(CONTEXT, 2, shift=True),
        "padded": split.batches(batch_size=3, by_length=False, shift=True),
        "windows": split.windows(CONTEXT, 2, stride=24, shift=True),
    }


def adapted(model, adapter):
    config = ADAPTERS[adapter]()
    config.task_type = "CAUSAL_LM"
    model = peft.get_peft_model(model, config).eval()
    with torch.no_grad():
        model(input_ids=torch.tensor([[5, 6, 7]]))
    return model


def _variants(kind, family):
    for attention in ("eager", "sdpa", "flash"):
        with contextlib.suppress(Exception):
            yield attention, (model := tiny(kind, family, attention))
            for adapter in ADAPTERS if kind == "causal" and attention == "eager" else ():
                with contextlib.suppress(Exception):
                    yield adapter, adapted(copy.deepcopy(model), adapter)


def main(kinds, families):
    resource.setrlimit(resource.RLIMIT_DATA, (6 * 2**30, 6 * 2**30))
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    counts = collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as folder, flash_kernels():
        splits = splits_in(folder)
        for kind, family in ((k, f) for k in kinds for f in families or KINDS[k] if f in KINDS[k]):
            found = collections.defaultdict(list)
            for variant, model in _variants(kind, family):
                for layout, batches in layouts_of(kind, splits[kind]).items():
                    try:
                        verdict = judge(model, batches)
                    except Exception as error:
                        verdict = "traceback"
                        print(f"  {family}, {variant}, {layout}: {error!r:.200}")
                    counts[f"{kind}, {variant}, {layout}"][verdict] += 1
                    found[verdict].append(f"{variant}/{layout}")
            counts[f"{kind} families"]["built" if found else "not built"] += 1
            others = {key: each for key, each in found.items() if key != "right"}
            print(kind, family, others or ("right" if found else "not built"), flush=True)
    for name, counted in sorted(counts.items()):
        print(f"{name:<36}", ", ".join(f"{n} {verdict}" for verdict, n in counted.most_common()))
    return any(each["wrong"] or each["traceback"] for each in counts.values())


if __name__ == "__main__":
    names = sys.argv[1:]
    sys.exit(main([k for k in KINDS if k in names] or KINDS, [n for n in names if n not in KINDS]))
