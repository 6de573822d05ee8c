"""The loader under the real Lightning and Accelerate. As a script, this is one of two ranks."""

import itertools
import pickle
import sys
from pathlib import Path

import accelerate
import lightning
import pytest
import pytorch_lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import ModelParallelStrategy
from lightning.pytorch.utilities import CombinedLoader

import registry_core as rc
from registry_core.torch import loader
from trainers.ranks import from_all_ranks, on_two_ranks, tensor_parallel_on_cpus

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def data(corpus):
    return rc.prepare(corpus.problem(), workers=1)


def indices(batches):
    return [batch["index"].tolist() for batch in batches]


def covers(split, steps, times=1):
    rows = sorted(itertools.chain(*from_all_ranks(steps)))
    return rows == sorted(list(range(len(split))) * times)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.trained, self.validated = [], []

    def training_step(self, batch):
        self.trained.append(indices(batch) if isinstance(batch, list) else batch["index"].tolist())
        return self.weight.sum()

    def on_validation_epoch_start(self):
        self.validated.append([])

    def validation_step(self, batch):
        self.validated[-1].append(batch["index"].tolist())

    def predict_step(self, batch):
        return batch["index"].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def make_trainer(folder, ranks, **options):
    saving = ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
    return lightning.Trainer(
        accelerator="cpu",
        devices=ranks,
        strategy=options.pop("strategy", "ddp" if ranks > 1 else "auto"),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[saving],
        **options,
    )


def check_lightning_runs_and_resumes_whole_epochs(data, folder, ranks):
    def fit(resume=None):
        model, trainer = Recorder(), make_trainer(folder, ranks, max_epochs=3)
        train = loader(data["train"].batches(batch_size=50))
        trainer.fit(model, train, loader(data["valid"].batches(batch_size=6)), ckpt_path=resume)
        return model, trainer

    unbroken, trainer = fit()

    assert unbroken.trained == indices(data["train"].batches(batch_size=50, epochs=3))
    assert covers(data["train"], unbroken.trained, times=3)
    # The first is Lightning's sanity check, which stops early.
    assert [covers(data["valid"], each) for each in unbroken.validated] == [False, True, True, True]
    for step in range(1, len(unbroken.trained) * 2 // 3 + 1):
        resumed, _ = fit(folder / f"step={step}.ckpt")
        assert resumed.trained == unbroken.trained[step:]
        assert covers(data["valid"], resumed.validated[-1])
    predicted = trainer.predict(unbroken, loader(data["valid"].batches(batch_size=6)))
    assert covers(data["valid"], predicted)


def check_lightning_skips_nothing_of_a_loader_without_a_length(data, folder, ranks):
    def fit(resume=None, **options):
        model, train = Recorder(), loader(data["train"].batches(batch_size=50, epochs=None))
        trainer = make_trainer(folder, ranks, max_steps=9, limit_val_batches=0, **options)
        trainer.fit(model, train, ckpt_path=resume)
        return model.trained

    unbroken = fit()
    expected = indices(itertools.islice(data["train"].batches(batch_size=50, epochs=None), 9))

    assert unbroken == expected
    assert fit(folder / "step=4.ckpt") == expected[4:]
    assert fit(limit_train_batches=4) == expected


def check_accelerate_accumulates_to_the_end_and_saves_the_state(data, folder, ranks):
    def prepare(workers):
        accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=4)
        model = torch.nn.Linear(1, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        served = loader(data["train"].batches(batch_size=27), num_workers=workers)
        return accelerator, *accelerator.prepare(model, optimizer, served)

    accelerator, model, optimizer, steps = prepare(workers=1)
    seen, updates = [], []
    for _ in range(2):
        for batch in steps:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["text"].float().mean()[None]).sum())
                optimizer.step()
                optimizer.zero_grad()
            seen.append(batch["index"].tolist())
            updates.append(accelerator.sync_gradients)
            tokens = accelerator.gather_for_metrics(batch["text_mask"].sum()[None])
            assert len(tokens) == ranks and tokens.sum() == batch["text_total"]
            accelerator.save_state(folder / str(len(seen)))

    count = len(steps)
    assert count % 4 and covers(data["train"], seen, times=2)
    assert updates == [step % 4 == 0 or step == count for step in range(1, count + 1)] * 2
    accelerator.wait_for_everyone()
    for step in range(1, 2 * count):
        accelerator, _, _, steps = prepare(workers=0)
        accelerator.load_state(folder / str(step))
        assert indices(steps) + (indices(steps) if step < count else []) == seen[step:]


def check_ranks_that_share_a_model_get_the_same_rows(data, folder):
    class Shared(Recorder):
        def configure_model(self):
            pass

    def batches(**options):
        return data["train"].batches(batch_size=50, epochs=None, **options)

    expected = indices(itertools.islice(batches(world_size=1), 4))
    strategy = ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
    trainer = make_trainer(folder, 2, strategy=strategy, max_steps=4, limit_val_batches=0)
    trainer.fit(model := Shared(), loader(batches()))
    assert model.trained == expected

    accelerate.state.AcceleratorState._reset_state()
    sharing = accelerate.ParallelismConfig(tp_size=2)
    accelerator = accelerate.Accelerator(cpu=True, parallelism_config=sharing)
    served = accelerator.prepare_data_loader(loader(batches()))
    assert indices(itertools.islice(served, 4)) == expected


CHECKS = [
    check_lightning_runs_and_resumes_whole_epochs,
    check_lightning_skips_nothing_of_a_loader_without_a_length,
    check_accelerate_accumulates_to_the_end_and_saves_the_state,
]


@pytest.mark.parametrize("check", CHECKS)
def test_on_one_rank(data, tmp_path, check):
    check(data, tmp_path / "checkpoints", 1)


def test_on_two_ranks(data, tmp_path):
    on_two_ranks(__file__, data.path, tmp_path)


def fit_as_first_of(ranks, data, folder, resume=None, accumulate=1, **options):
    """Train on rank 0's share, in one process."""
    model, trainer = Recorder(), make_trainer(folder, 1, max_epochs=2, **options)
    train = data["train"].batches(batch_size=50, rank=0, world_size=ranks, accumulate=accumulate)
    trainer.fit(model, loader(train), loader(data["valid"].batches(batch_size=6)), ckpt_path=resume)
    return model, trainer


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1)])
def test_lightning_finishes_an_epoch_on_another_number_of_ranks(data, tmp_path, before, after):
    unbroken, _ = fit_as_first_of(before, data, tmp_path / "a")
    per_epoch = len(unbroken.trained) // 2

    for step in (1, per_epoch - 1, per_epoch):
        file = tmp_path / f"a/step={step}.ckpt"
        resumed, _ = fit_as_first_of(after, data, tmp_path / "b", file)

        (state,) = torch.load(file)["loops"]["fit_loop"]["state_dict"]["combined_loader"]
        left = data["train"].batches(batch_size=50, epochs=2, rank=0, world_size=after, state=state)
        assert resumed.trained == indices(left)
        assert step == per_epoch or len(resumed.validated) == 2


def test_lightning_cannot_resume_inside_a_group_on_other_ranks(data, tmp_path):
    options = {"accumulate": 2, "accumulate_grad_batches": 2}
    fit_as_first_of(1, data, tmp_path / "a", **options)

    with pytest.raises(rc.ConfigError, match="ranks"):
        fit_as_first_of(2, data, tmp_path / "b", tmp_path / "a/step=1.ckpt", **options)


@pytest.mark.parametrize("limit", [None, 2])
def test_lightning_resumes_between_epochs_with_the_next_order(data, tmp_path, limit):
    def fit(epochs, resume=None, size=50):
        model, options = Recorder(), {"limit_train_batches": limit, "limit_val_batches": 0}
        trainer = make_trainer(tmp_path, 1, max_epochs=epochs, **options)
        trainer.fit(model, loader(data["train"].batches(batch_size=size)), ckpt_path=resume)
        trainer.save_checkpoint(tmp_path / "end.ckpt")
        return model.trained

    assert fit(1) + fit(3, tmp_path / "end.ckpt") == fit(3)
    assert fit(4, tmp_path / "end.ckpt", size=60) == fit(1, size=60)


@pytest.mark.parametrize(
    ("sizes", "epochs", "options"),
    [
        ([50], 1, {"limit_train_batches": 3}),
        ([50], 1, {"limit_train_batches": 3, "limit_val_batches": 1}),
        ([50, 90], 1, {}),
        ([50], 1, {"reload_dataloaders_every_n_epochs": 1}),
        ([50], 1, {"reload_dataloaders_every_n_epochs": 1, "limit_train_batches": 3}),
        ([50], None, {"reload_dataloaders_every_n_epochs": 1, "limit_train_batches": 3}),
    ],
)
def test_lightning_resumes_any_step_of_any_loop(data, tmp_path, sizes, epochs, options):
    class Loading(Recorder):
        def train_dataloader(self):
            return [loader(data["train"].batches(batch_size=n, epochs=epochs)) for n in sizes]

        def val_dataloader(self):
            return loader(data["valid"].batches(batch_size=6))

    def fit(resume=None):
        trainer = make_trainer(tmp_path, 1, max_epochs=3, **{"limit_val_batches": 0} | options)
        trainer.fit(model := Loading(), ckpt_path=resume)
        return model.trained

    unbroken = fit()

    per_epoch, first = len(unbroken) // 3, [step[0] for step in unbroken]
    expected = indices(data["train"].batches(batch_size=50, epochs=3))
    if epochs:
        expected = [expected[5 * epoch + step] for epoch in range(3) for step in range(per_epoch)]
    assert first == expected[: len(first)]
    for step in range(1, 2 * per_epoch + 1):
        assert fit(tmp_path / f"step={step}.ckpt") == unbroken[step:]


@pytest.mark.parametrize("mode", ["max_size", "max_size_cycle", "min_size"])
@pytest.mark.parametrize("epochs", [1, None])
def test_lightning_resumes_combined_loaders_in_every_mode(data, tmp_path, mode, epochs):
    class Combining(Recorder):
        def training_step(self, batch):
            self.trained.append([each and each["index"].tolist() for each in batch])
            return self.weight.sum()

    def fit(resume=None):
        long = loader(data["train"].batches(batch_size=50, epochs=epochs))
        both = CombinedLoader([long, loader(data["train"].batches(batch_size=90))], mode)
        trainer = make_trainer(tmp_path, 1, max_steps=9, limit_val_batches=0)
        trainer.fit(model := Combining(), both, ckpt_path=resume)
        return model.trained

    unbroken = fit()

    assert any(None in step for step in unbroken) == (mode == "max_size")
    for step in range(1, 9):
        assert fit(tmp_path / f"step={step}.ckpt") == unbroken[step:]


def test_the_callback_suits_both_of_lightnings_packages_and_a_spawned_process():
    for package in (lightning, pytorch_lightning):
        callbacks = package.Trainer(accelerator="cpu", barebones=True).callbacks
        (callback,) = pickle.loads(pickle.dumps(callbacks))
        assert isinstance(callback, package.Callback)


def test_accelerate_places_the_batches_of_a_prepared_loader_on_its_device(data, monkeypatch):
    monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", "meta")
    placed, left = (loader(data["valid"].batches(batch_size=8)) for _ in range(2))

    placed = accelerate.Accelerator().prepare(placed)

    assert {value.device.type for value in next(iter(placed)).values()} == {"meta"}
    assert {value.device.type for value in next(iter(left)).values()} == {"cpu"}


def test_skipping_batches_on_top_of_a_loaded_state_is_refused(data):
    accelerator = accelerate.Accelerator(cpu=True)
    served = accelerator.prepare(loader(data["valid"].batches(batch_size=8)))

    with pytest.raises(rc.ConfigError, match="skip_first_batches"):
        list(accelerator.skip_first_batches(served, 1))


if __name__ == "__main__":
    for check in CHECKS:
        check(rc.load(sys.argv[1]), Path(sys.argv[2], check.__name__), 2)
    with tensor_parallel_on_cpus():
        check_ranks_that_share_a_model_get_the_same_rows(
            rc.load(sys.argv[1]), Path(sys.argv[2], "tp")
        )
    torch.distributed.destroy_process_group()
