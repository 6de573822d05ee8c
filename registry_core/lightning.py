"""Keep loaders in step with Lightning's trainer, through a callback that an entry point adds."""

import inspect
from typing import Any

from registry_core.errors import ConfigError
from registry_core.extras import import_extra
from registry_core.torch import Loader, watchers


class LoaderCallback:
    """Gives every loader the trainer's data-parallel rank, and a training loader its position.

    Lightning may fetch a batch before any hook can see its loader, so loaders report here.
    """

    package: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_base, (self.package,)  # For strategies that spawn their processes.

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._trainer = trainer
        self._saved: list[Any] = []
        self._loaders: list[Loader] = []
        watchers.append(self._watch)

    def teardown(self, *_: Any, **__: Any) -> None:
        if self._watch in watchers:
            watchers.remove(self._watch)
        for loader in getattr(self, "_loaders", ()):
            loader._uncommitted.clear()
            loader._commits_late = loader._owes_stop = False
        self._trainer, self._loaders = None, []

    on_exception = teardown

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: Any) -> None:
        # Lightning loads these itself only in the middle of an epoch.
        loop = checkpoint.get("loops", {}).get("fit_loop", {})
        self._saved = loop.get("state_dict", {}).get("combined_loader", [])

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        """Make a resumed epoch end when its loader does, which may be on other ranks now."""
        if not (self._loaders and _resumes_epoch(trainer)):
            return
        if trainer.is_last_batch:
            self._end_passes()
        loader = self._loaders[0]
        steps = loader.batches.total_steps
        if trainer.train_dataloader is not loader or trainer.num_training_batches != steps:
            return  # Lightning's epoch is not one pass of this loader.
        count = trainer.fit_loop.epoch_loop.batch_progress.current
        done = steps - loader._place_in_pass()[1] or steps
        if done not in (count.ready, steps) and done % trainer.accumulate_grad_batches:
            raise ConfigError(
                "On this number of ranks, the checkpoint falls inside one of Lightning's groups of "
                "accumulated batches. Resume on the same ranks, or from the end of an epoch."
            )
        count.increment_by(done - count.ready)

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        for loader in self._loaders:
            loader._commit(1)
        if trainer.is_last_batch:
            self._end_passes()

    def _end_passes(self) -> None:
        for loader in self._loaders:
            loader._end_pass()

    def _watch(self, loader: Any) -> None:
        trainer = self._trainer
        if ranks := trainer.distributed_sampler_kwargs:
            loader.batches.default_ranks(ranks["rank"], ranks["num_replicas"])
        stateful = _stateful_in(trainer.train_dataloader)
        if loader in stateful and loader not in self._loaders:
            self._take_over(stateful)

    def _take_over(self, stateful: list[Any]) -> None:
        """New training loaders go on where those before them, or the checkpoint's, ended."""
        states = [loader.state_dict() for loader in self._loaders]
        if not states and len(self._saved) == len(stateful):
            saved = zip(stateful, self._saved, strict=True)
            states = [state for each, state in saved if isinstance(each, Loader)]
        self._loaders = [each for each in stateful if isinstance(each, Loader)]
        for loader, state in zip(self._loaders, states, strict=False):
            if loader.batches.progress == loader.batches.start_of(0):  # Else the user placed it.
                self._go_on_from(state, loader)
        # Lightning fetches ahead, unless the module takes its batches from the iterator itself.
        step = inspect.signature(self._trainer.lightning_module.training_step)
        for loader in self._loaders:
            loader._commits_late = "dataloader_iter" not in step.parameters

    def _go_on_from(self, state: Any, loader: Loader) -> None:
        trainer, batches = self._trainer, loader.batches
        try:
            loader.load_state_dict(state)
        except ConfigError:  # These are other batches.
            if trainer.reload_dataloaders_every_n_epochs and batches.total_steps:
                batches.progress = batches.start_of(trainer.current_epoch * (batches.epochs or 1))
            return
        saved = batches.progress
        loader._end_pass()
        has_run_out = batches.total_steps and batches.progress == saved
        if has_run_out and trainer.train_dataloader is not loader:
            # Another loader was longer. Lightning's mode decides whether it starts again.
            loader._owes_stop = _resumes_epoch(trainer) and not trainer.is_last_batch


def _resumes_epoch(trainer: Any) -> bool:
    """Whether the trainer is resuming an epoch that had begun."""
    loop = trainer.fit_loop
    return bool(loop.restarting and loop.epoch_loop.batch_progress.current.ready)


def _stateful_in(loaders: Any) -> list[Any]:
    """The loaders that have a state, in the order of Lightning's checkpoints."""
    if isinstance(loaders, dict | list | tuple):
        items = loaders.values() if isinstance(loaders, dict) else loaders
        return [each for item in items for each in _stateful_in(item)]
    return [loaders] if hasattr(loaders, "load_state_dict") else []


def _with_base(package: str) -> Any:
    """Each of Lightning's two packages takes only subclasses of its own `Callback`."""
    base = import_extra(package, "lightning").Callback
    return type("LoaderCallback", (LoaderCallback, base), {"package": package})()


def for_lightning() -> Any:
    return _with_base("lightning.pytorch")


def for_pytorch_lightning() -> Any:
    return _with_base("pytorch_lightning")
