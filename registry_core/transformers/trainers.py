"""transformers' trainers, taking batches in place of datasets."""

import collections
import copy
import itertools
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from registry_core.batching.collation import Batch
from registry_core.batching.iterator import Batches
from registry_core.errors import ConfigError, quote
from registry_core.torch import Loader, as_tensors, loader
from registry_core.transformers.evaluation import gathered, result_of
from registry_core.transformers.forms import IGNORED, Tensors
from registry_core.transformers.inputs import PREFERENCES, feed_for, model_inputs
from registry_core.transformers.labels import name_classes
from registry_core.transformers.models import task_of

STATE_FILE = "batches.json"
# Training arguments that the batches, or this trainer's evaluation, would leave without effect.
_REFUSED = (
    *("auto_find_batch_size", "data_seed", "dataloader_drop_last", "train_sampling_strategy"),
    *("sortish_sampler", "batch_eval_metrics", "include_for_metrics", "eval_do_concat_batches"),
)


class _Saved(NamedTuple):
    """Where a checkpoint's run stood."""

    step: int = 0
    epoch: float = 0
    batches: Any = None  # Their state.


class _Commit(transformers.TrainerCallback):  # type: ignore[misc]
    """Moves the loader's position once a step has learned from the batches that it fetched."""

    first_pass = 0  # The pass of the batches that is the run's first epoch.

    def on_step_end(self, args: Any, state: Any, _: Any, train_dataloader: Any, **__: Any) -> None:
        train_dataloader._commit(args.gradient_accumulation_steps)
        if (steps := train_dataloader.batches.total_steps) and not args.ignore_data_skip:
            passes, left = train_dataloader._place_in_pass()
            # A resume may distort the base class's count.
            state.epoch = passes - self.first_pass + (steps - left) / steps


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """transformers' `Trainer`, with `rc.Batches` as its `train_dataset` and `eval_dataset`.

    The batches decide the order and the batch sizes, and a checkpoint holds their state. `label`
    names the value or track that a classifier predicts. `check=False` skips the test of the model.
    """

    control: Any
    label_smoother: Any

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        *arguments: Any,
        label: str | None = None,
        check: bool = True,
        **options: Any,
    ) -> None:
        batches = getattr(train_dataset, "batches", train_dataset)
        is_unbounded = isinstance(batches, Batches) and not batches.total_steps
        if is_unbounded and (args is None or args.max_steps <= 0):
            raise ConfigError(
                "The steps of a mixture, or of batches with epochs=None, are not known beforehand, "
                "and the learning rate's schedule needs them. Set max_steps in the arguments."
            )
        super().__init__(model, args, None, train_dataset, *arguments, **options)
        self._refuse_what_would_be_ignored(data_collator)
        self._label, self._check = label, check
        self._saved, self._commit = _Saved(), _Commit()
        self.callback_handler.callbacks.insert(0, self._commit)  # Before any callback that saves.
        self._upcoming: collections.deque[tuple[float, Any]] = collections.deque()
        # Every loss is a mean over its own batch, which this class then weights.
        self.model_accepts_loss_kwargs = self.loss_is_scaled_for_ga = False
        # The base class infers these two from the model's class, which a wrapper hides.
        self.label_names = self.args.label_names or ["labels"]
        if (smooth := self.label_smoother) and task_of(self.model) == "causal":
            self.label_smoother = lambda output, labels, **_: smooth(output, labels, True)

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **options: Any) -> Any:
        """`resume_from_checkpoint=True` takes the last checkpoint that was written to its end."""
        resume = resume_from_checkpoint
        if resume is True:
            resume = _last_checkpoint(self.args.output_dir)
        is_resumed = resume and not self.args.ignore_data_skip
        self._saved = _saved_in(resume) if is_resumed else _Saved()
        return super().train(resume, *arguments, **options)

    def get_train_dataloader(self) -> Loader:
        # The trainer adds up the tokens of an optimiser step itself.
        served = self._loader(self.train_dataset, "per_device_train_batch_size", accumulate=1)
        served.load_state_dict(self._saved.batches or self.train_dataset.state_dict())
        table = served.batches.table
        if list(table.columns) == PREFERENCES and type(self).compute_loss is Trainer.compute_loss:
            raise ConfigError(
                "The model's own loss would learn the rejected replies too. Override "
                "compute_loss, which gets the chosen rows and then the rejected ones."
            )
        name_classes(self.model, feed_for(task_of(self.model), table, self._label).classes)
        return served

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Loader:
        if isinstance(eval_dataset, str):
            eval_dataset = self.eval_dataset[eval_dataset]
        given = self.eval_dataset if eval_dataset is None else eval_dataset
        served = self._loader(given, "per_device_eval_batch_size", epochs=1)
        if served.batches.is_endless:
            raise ConfigError("Evaluation on this mixture would never end. Give it tokens.")
        settings = served.batches.settings
        if settings.too_long == "split" and served.batches.total_steps and not settings.packs:
            # The pieces of an example share its index, so only their turn tells their order.
            return self._loader(given, "per_device_eval_batch_size", epochs=1, shuffle=False)
        return served

    def get_test_dataloader(self, test_dataset: Any) -> Loader:
        return self.get_eval_dataloader(test_dataset)

    def get_resumed_dataloader(self, dataloader: Loader, num_batches: int) -> Loader:
        return dataloader  # Its state has put it in the right place.

    def set_initial_training_values(self, args: Any, dataloader: Loader) -> tuple[Any, ...]:
        values: tuple[Any, ...] = super().set_initial_training_values(args, dataloader)
        if not dataloader.batches.total_steps:
            return values
        epochs, updates, *sizes, steps, max_steps = values
        passes, left = dataloader._place_in_pass()
        epochs_done = int(self._saved.epoch)
        self._commit.first_pass = passes - epochs_done
        # On other ranks or with other accumulation, the data is at another step than the run.
        accumulate = args.gradient_accumulation_steps
        lead = (epochs_done + 1) * updates - math.ceil(left / accumulate) - self._saved.step
        if not self._saved.batches or not (lead or (steps - left) % accumulate):
            return values
        if args.max_steps > 0:
            epochs = math.ceil((max_steps + lead) / updates)
        else:
            max_steps -= lead
        # The base class finds its place from the step. In epochs this long it is still in the
        # first, with room for a whole pass, and each ends when the loader does.
        updates += self._saved.step
        return epochs - epochs_done, updates, *sizes, updates * accumulate, max_steps

    def get_batch_samples(
        self, epoch_iterator: Iterator[Batch], num_batches: int, device: Any
    ) -> tuple[list[Tensors], Any]:
        """The inputs of one optimiser step. Each will count by its share of all ranks' labels."""
        if self.state.global_step >= self.state.max_steps:  # A finished run has been resumed.
            return [], None
        served = self.callback_handler.train_dataloader
        served._commits_late = True
        if not (batches := list(itertools.islice(epoch_iterator, num_batches))):
            return [], None
        samples, counts = zip(*(self._counted_inputs(b, served) for b in batches), strict=True)
        total = int(self.accelerator.reduce(torch.tensor(sum(counts), device=device), "sum")) or 1
        self._upcoming.clear()
        for batch, inputs, count in zip(batches, samples, counts, strict=True):
            if "labels" not in inputs:
                raise ConfigError(
                    "The batches have no label for this model. Prepare the data with values, and "
                    "name the one to predict with label=."
                )
            if not count:  # The mean of no labels is NaN, even at a weight of zero.
                inputs.get("shift_labels", inputs["labels"]).view(-1)[-1] = 0
            tokens = sum((v > 0).sum() for k, v in batch.items() if k.endswith("_segments"))
            # Gradients are averaged over the ranks, which the weights make up for.
            self._upcoming.append((count * self.accelerator.num_processes / total, tokens))
        return list(samples), None

    def training_step(self, model: Any, inputs: Tensors, num_items_in_batch: Any = None) -> Any:
        # The base class divides a batch's mean loss by this number.
        weight, tokens = self._upcoming.popleft()
        self.current_gradient_accumulation_steps = 1 / weight if weight else math.inf
        loss = super().training_step(model, inputs, None)
        if torch.is_tensor(tokens):  # It then counts tokens by a mask, which packed rows lack.
            inputs["attention_mask"] = tokens
        return loss

    def save_model(self, output_dir: str | None = None, *arguments: Any, **options: Any) -> None:
        # A checkpoint starts with this call, so one that has the trainer's state has this too.
        if self.is_in_train and output_dir and self.args.should_save:
            state = self.callback_handler.train_dataloader.state_dict()
            Path(output_dir).mkdir(parents=True, exist_ok=True)
            Path(output_dir, STATE_FILE).write_text(json.dumps(state))
        super().save_model(output_dir, *arguments, **options)

    def evaluation_loop(
        self,
        dataloader: Loader,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        """The mean loss of all labels, and predictions in the order of the split."""
        # With no batches, the base class only prepares the model: its wrappers, dtype and mode.
        super().evaluation_loop([], description, True)
        args, batches, results = self.args, dataloader.batches, []
        has_pairs = list(batches.table.columns) == PREFERENCES
        only = args.prediction_loss_only if prediction_loss_only is None else prediction_loss_only
        self.callback_handler.eval_dataloader = dataloader
        for batch in dataloader:
            inputs, count = self._counted_inputs(batch, dataloader)
            loss, predictions, labels = self.prediction_step(self.model, inputs, only, ignore_keys)
            if predictions is not None and self.preprocess_logits_for_metrics:
                predictions = self.preprocess_logits_for_metrics(predictions, labels)
            if len(index := batch["index"]):
                results.append(result_of(index, has_pairs, count, loss, predictions, labels))
            self.control = self.callback_handler.on_prediction_step(args, self.state, self.control)
        return gathered(results, batches.rank, self.compute_metrics, metric_key_prefix)

    def _refuse_what_would_be_ignored(self, data_collator: Any) -> None:
        if self.compute_loss_func is not None or self.loss_is_scaled_for_ga:
            raise ConfigError(
                "compute_loss_func and loss_is_scaled_for_ga expect to scale the loss themselves. "
                "Override compute_loss instead, and return the mean over the batch's labels."
            )
        if getattr(self.args, "predict_with_generate", False) and task_of(self.model) == "causal":
            raise ConfigError(
                "predict_with_generate is for encoder-decoders. A causal model's rows hold the "
                "answer, so call its generate on the prompts instead."
            )
        given = [name for name in _REFUSED if self._is_set(name)]
        if data_collator is not None:
            given.append("data_collator")
        if self.get_cp_size() * self.get_sp_size() > 1:
            given.append("cp_size or sp_size")
        if given:
            raise ConfigError(
                f"This trainer does not take {given[0]}, since the batches decide the rows, their "
                "order and their shape. Leave it out, or give the stock Trainer to_dataset(split)."
            )

    def _is_set(self, name: str) -> bool:
        default = getattr(type(self.args), name, None)
        return (getattr(self.args, name, None) or None) != (default or None)

    def _loader(self, batches: Any, size_name: str, **changes: Any) -> Loader:
        batches = batches.batches if isinstance(batches, Loader) else batches
        if not isinstance(batches, Batches):
            raise ConfigError(
                f"This trainer takes split.batches(...) or another layout, not {quote(batches)}."
            )
        args, size = self.args, getattr(self.args, size_name)
        if self._is_set(size_name) and size != batches.settings.table().get("batch_size"):
            raise ConfigError(
                f"{size_name}={size} would be ignored, since the batches decide their size. "
                "Leave it out, and give the batches batch_size."
            )
        changes |= feed_for(task_of(self.model), batches.table, self._label).changes
        if any(getattr(batches.settings, name) != value for name, value in changes.items()):
            batches = batches.replace(**changes)
        batches = copy.copy(batches)
        batches.progress = batches.start_of(0)
        alike = self.get_tp_size()  # So many processes get the same rows.
        batches.default_ranks(args.process_index // alike, args.world_size // alike)
        options = {"pin_memory": args.dataloader_pin_memory and args.device.type == "cuda"}
        if workers := args.dataloader_num_workers:
            options["prefetch_factor"] = args.dataloader_prefetch_factor
            options["multiprocessing_context"] = args.dataloader_multiprocessing_context
        return loader(batches, workers, **options)

    def _counted_inputs(self, batch: Batch, served: Loader) -> tuple[Tensors, int]:
        """The model's inputs, and the number of labels, or of pairs, that its loss is a mean of."""
        rows, batches = len(batch["index"]), served.batches
        if not rows:  # The other ranks wait for this one, and a model cannot take an empty batch.
            batch = next(batches.replace(rank=0, world_size=1))
        _, label, classes = feed_for(task_of(self.model), batches.table, self._label)
        batch = as_tensors(batch, self.args.device)
        inputs = model_inputs(batch, self.model, label=label, classes=classes, check=self._check)
        if "shift_labels" in inputs and self.label_smoother:
            raise ConfigError("With label_smoothing_factor, this model needs rows one id shorter.")
        if not rows or list(batches.table.columns) == PREFERENCES:
            return inputs, rows
        labels = inputs.get("shift_labels", inputs.get("labels"))
        return inputs, 0 if labels is None else int((labels != IGNORED).sum())


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):  # type: ignore[misc]
    """`Trainer` with transformers' `predict_with_generate`."""


def _last_checkpoint(folder: str) -> str:
    states = Path(folder).glob("checkpoint-*[0-9]/trainer_state.json")
    if not (whole := [str(file.parent) for file in states if file.stat().st_size]):
        raise ConfigError(f"{folder} has no whole checkpoint. Leave out resume_from_checkpoint.")
    return max(whole, key=lambda name: int(name.rpartition("-")[2]))


def _saved_in(checkpoint: str) -> _Saved:
    try:
        run = json.loads(Path(checkpoint, "trainer_state.json").read_bytes())
        batches = json.loads(Path(checkpoint, STATE_FILE).read_bytes())
        return _Saved(run["global_step"], run["epoch"] or 0, batches)
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"The checkpoint {checkpoint} lacks a readable trainer_state.json or {STATE_FILE} "
            f"({error}). Set ignore_data_skip=True to resume it with the batches from their start."
        ) from error
