"""Test a model with a few tokens, to find the form of inputs that it computes rightly.

In that form, each example gets the output that it gets alone, whatever its neighbours and its
padding, and each label is scored at its own place.
"""

import contextlib
import logging
import random
import re
import warnings
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from registry_core.errors import ConfigError, quote
from registry_core.transformers import models
from registry_core.transformers.forms import IGNORED, InputForm, TokenRows, arranged, forms_for
from registry_core.transformers.models import Task, setting

log = logging.getLogger(__name__)

# The segments of the test's two rows.
_WIDTH = 13
_PACKED = [[1] * 7 + [2] * 6, [1] * 9 + [0] * 4]
_PADDED = [[1] * 13, [1] * 6 + [0] * 7]
# Settings that change what a token attends to only in rows longer than their value.
_SPAN = re.compile(r"(window|window_size|chunk_size|floor_scale|index_topk|local_attention)$")
_SHRUNK_SPAN = 4

_PEEKS = (
    "lets a token see the tokens after it, so it would learn to copy them. "
    "Make it a decoder, with is_decoder=True in its config"
)
_UNSHIFTED = (
    "does not shift its labels once, so it would learn to predict the wrong tokens. Use another "
    "model, or a loop that feeds it the batch's shifted input and computes the loss"
)
_MIXES = (
    "cannot keep the examples of one row apart. Use batches, or windows without segments, in "
    "place of packed"
)
_PADDING = (
    "cannot give a padded row the output that it has alone. Set its config's pad_token_id if it "
    "has none, or use batch_size=1"
)


class _Case(NamedTuple):
    """All that the result of a test depends on, beside the model."""

    task: Task
    is_packed: bool
    spans: tuple[tuple[str, int], ...]
    attention: str | None
    pad: int | None


_found: weakref.WeakKeyDictionary[Any, dict[_Case, InputForm]] = weakref.WeakKeyDictionary()


def form_for(model: Any, task: Task, rows: TokenRows, is_packed: bool) -> InputForm:
    """The first form in which the model passes the test. Each case is tested once."""
    spans = _spans_reached(model, task, rows.ids.shape[1], is_packed)
    attention, pad = setting(model, "_attn_implementation"), setting(model, "pad_token_id")
    case = _Case(task, is_packed, tuple(spans.items()), attention, pad)
    found = _found.setdefault(models.with_adapters(model), {})
    if case not in found:
        with _undisturbed(model):
            found[case] = _choose(model, case, rows.ids.device)
    return found[case]


def _spans_reached(model: Any, task: Task, width: int, is_packed: bool) -> dict[str, int]:
    """The model's limits that rows of this width reach, shrunk so that a few tokens reach them."""
    config = models.unwrapped(model).config.get_text_config()
    spans = {
        name: _SHRUNK_SPAN
        for name, value in vars(config).items()
        if is_packed and type(value) is int and 0 < value < width and _SPAN.search(name)
    }
    context = "max_position_embeddings"
    if task == "causal" and width == getattr(config, context, None):
        spans[config.attribute_map.get(context, context)] = _WIDTH
    return spans


def _choose(model: Any, case: _Case, device: Any) -> InputForm:
    name = type(models.unwrapped(model)).__name__
    adapted, is_whole = models.with_adapters(model), models.is_whole(model)
    tests = []
    try:
        if is_whole:
            tests.append(_Test(adapted, case))
        elif getattr(getattr(adapted, "active_peft_config", None), "is_prompt_learning", False):
            raise NotImplementedError("a copy would lack its virtual tokens")
        if case.spans or not is_whole:
            tests.append(_Test(models.tiny_copy(model, dict(case.spans), device).eval(), case))
    except Exception as error:
        cause = f"{name} could not be tested ({type(error).__name__}: {error})."
        if case.is_packed:
            raise ConfigError(
                f"{cause} It may let the examples of one row see each other. Use batches in "
                "place of packed, or set check=False if you know that it does not."
            ) from error
        log.warning("%s It is given ordinary padded rows.", cause)
    faults: list[str] = []
    for form in forms_for(case.task, case.is_packed, model):
        found = [fault for test in tests if (fault := test.fault(form))]
        if not found:
            return form
        faults += found
    raise ConfigError(f"{name} {faults[0]}. check=False skips this test.")


class _Test:
    """Random examples in two rows, and the output that each example gets alone."""

    def __init__(self, model: Any, case: _Case) -> None:
        self._model, self._case = model, case
        self._device = next(model.parameters()).device
        self._rows, self._other_ids = self._made_up_rows()
        self._examples = [
            (row, segments == number)
            for row, segments in enumerate(self._rows.segments)
            for number in range(1, segments.max() + 1)
        ]
        ids = [self._rows.ids[row, places][None] for row, places in self._examples]
        self._alone = [_main(self._call({"input_ids": each}, each))[0] for each in ids]
        self._is_per_token = self._alone[0].shape != self._alone[-1].shape
        self._rounding = _rounding_of(model, self._alone[0])

    def fault(self, form: InputForm) -> str | None:
        """What the model does wrong in this form, or None."""
        wrong = _MIXES if self._case.is_packed else _PADDING
        try:
            return self._fault(form, wrong)
        except Exception as error:
            return f"raises {quote(repr(error), 160)}, and so {wrong}"

    def _fault(self, form: InputForm, wrong: str) -> str | None:
        rows, task = self._rows, self._case.task
        output, _ = self._run(rows, form)

        def sees(changed: Any, watched: Any) -> bool:
            # The shapes are equal, so rounding stays the same even in half precision.
            other, _ = self._run(rows._replace(ids=self._other_ids.where(changed, rows.ids)), form)
            moved = (other - output)[watched].square().mean().sqrt()
            return not moved <= 2 * self._rounding * output[watched].std()

        if task in ("causal", "encoder-decoder") and not self._scores_in_place(form, output[0]):
            return _UNSHIFTED
        first = rows.segments == 1
        if task == "causal" and sees(first & (rows.positions >= 4), first & (rows.positions < 4)):
            return _PEEKS
        if self._case.is_packed and sees(first, rows.segments == 2):
            return wrong
        tolerance = 16 * self._rounding
        if task == "causal" and not self._case.is_packed:
            # Only positions can be wrong here, which shows plainly. Deep models magnify rounding.
            tolerance = max(tolerance, 5e-3)
        for (row, places), alone in zip(self._examples, self._alone, strict=True):
            found = output[row, places] if self._is_per_token else output[row]
            alone = alone[-len(found) :]  # Virtual tokens come first.
            if not (found - alone).norm() <= tolerance * alone.norm():
                return wrong
        return None

    def _scores_in_place(self, form: InputForm, logits: Any) -> bool:
        """Whether changing one label moves the loss as the logits at its place say."""
        # A label that is shifted wrongly lands on a neighbour, or falls off the row's end.
        place, neighbours = (3, [2, 4]) if form.wider else (_WIDTH - 1, [_WIDTH - 2])
        # The two ids that tell this place from a neighbour best. Other terms of a loss cancel.
        contrast = logits[place] - logits[neighbours[-1]]
        ids = contrast.argmin(), contrast.argmax()
        losses = []
        for label in ids:
            labels = torch.full_like(self._rows.ids, IGNORED)
            labels[0, place] = label
            losses.append(self._run(self._rows._replace(labels=labels), form)[1])
        if losses[0] is None:
            return False
        errors = (logits[:, ids[1]] - logits[:, ids[0]] - (losses[0] - losses[1])).abs()
        return bool(errors[place] < errors[neighbours].min())

    def _run(self, rows: TokenRows, form: InputForm) -> tuple[Any, Any]:
        """The output, lined up with the rows, and the loss if they have labels."""
        inputs = arranged(rows, form, self._case.task, self._model)
        result = self._call(inputs, rows.ids)
        output = _main(result)
        if self._is_per_token:
            output = output[:, -inputs["input_ids"].shape[1] :]
            output = output.reshape(len(rows.ids), -1, *output.shape[2:])[:, :_WIDTH]
        return output, getattr(result, "loss", None)

    def _call(self, inputs: dict[str, Any], decoder_ids: Any) -> Any:
        if self._case.task == "encoder-decoder":
            inputs = inputs | {"decoder_input_ids": decoder_ids}
        # Flash attention's kernels take only half precision.
        is_flash = self._device.type == "cuda" and not models.takes_full_mask(self._model)
        with torch.autocast("cuda", torch.bfloat16) if is_flash else contextlib.nullcontext():
            return self._model(**inputs, return_dict=True)

    def _made_up_rows(self) -> tuple[TokenRows, Any]:
        """The rows, and another ordinary id for each place."""
        settings = vars(models.unwrapped(self._model).config.get_text_config())
        numbers = {key: value for key, value in settings.items() if type(value) is int}
        sizes = (setting(self._model, f"{side}vocab_size") for side in ("", "src_", "decoder_"))
        size = min(filter(None, sizes), default=100)
        special = {value for key, value in numbers.items() if key.endswith(("_id", "_index"))}
        usable = [each for each in range(size) if each not in special]
        rng = random.Random(0)
        pairs = [[rng.sample(usable, 2) for _ in range(_WIDTH)] for _ in range(2)]
        ids, other_ids = torch.tensor(pairs, device=self._device).unbind(2)
        segments = ids.new_tensor(_PACKED if self._case.is_packed else _PADDED)
        positions = (segments[:, :, None] == segments[:, None]).tril(-1).sum(2) * (segments > 0)
        eos, pad = (setting(self._model, f"{name}_token_id") for name in ("eos", "pad"))
        if self._case.task == "classification" and type(eos) is int and 0 <= eos < size:
            # Some classifiers read the state of EOS, and a batch's filler may be EOS too.
            is_last = positions == segments.sum(1, keepdim=True) - 1
            ids = ids.masked_fill(is_last | ((segments == 0) & (eos != pad)), eos)
        return TokenRows(ids.contiguous(), segments, positions), other_ids


def _main(result: Any) -> Any:
    return (result.logits if "logits" in result else result[0]).float()


def _rounding_of(model: Any, output: Any) -> float:
    """The relative error of one operation. Under autocast, only the output shows the precision."""
    for dtype in (torch.bfloat16, torch.float16):
        if models.unwrapped(model).dtype == dtype or (output.to(dtype) == output).all():
            return float(torch.finfo(dtype).eps)
    return 2e-5 if output.is_cpu else 1e-3  # A GPU may multiply float32 at half precision.


@contextlib.contextmanager
def _undisturbed(model: Any) -> Iterator[None]:
    """Put the model in eval mode. Afterwards it and the random state are as they were."""
    modes = {module: module.training for module in model.modules()}
    children = {module: dict(module.named_children()) for module in modes}
    names = {m: {k: v for k, v in vars(m).items() if isinstance(v, str)} for m in modes}
    devices = {each.device for each in model.parameters() if each.is_cuda}
    try:
        with torch.no_grad(), torch.random.fork_rng(devices), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.default_generator.manual_seed(0)
            model.eval()
            yield
    finally:
        for module, mode in modes.items():
            # On a short input, a model with sparse attention swaps it for full attention.
            for name, value in (children[module] | names[module] | {"training": mode}).items():
                setattr(module, name, value)
