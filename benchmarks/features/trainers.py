"""Other people's trainers, given our batches or their usual ones. The model is tiny."""

import contextlib
import io

import numpy as np

import registry_core as rc
from features.rows import feature

LENGTH, ROWS = 32, 8


def windows(given):
    """The steps to take, the ids of a small vocabulary, and those ids cut up beforehand."""
    import torch

    data = rc.prepare(rc.problem("text", train=given.file("a.txt")), "byte", workers=1)
    ids = np.concatenate([block["text"].values for block in data["train"].blocks()])
    cut = ids[: len(ids) // LENGTH * LENGTH].reshape(-1, LENGTH)
    return 200 if given.is_large else 10, data, torch.from_numpy(cut.astype(np.int64))


@feature("train with transformers", grows=False)
def with_transformers(given):
    import transformers

    steps, data, cut = windows(given)
    config = transformers.GPT2Config(vocab_size=data.vocab_size, n_embd=16, n_layer=1, n_head=1)
    config.bos_token_id = config.eos_token_id = data.specials.eos
    settings = {"max_steps": steps, "per_device_train_batch_size": ROWS, "use_cpu": True}
    settings |= {"save_strategy": "no", "report_to": [], "disable_tqdm": True}

    def train(trainer, rows, **options):
        model = transformers.GPT2LMHeadModel(config)
        arguments = transformers.TrainingArguments(given.out, **settings)
        with contextlib.redirect_stdout(io.StringIO()):
            trainer(model=model, args=arguments, train_dataset=rows, **options).train()

    def collate(rows):
        return dict.fromkeys(["input_ids", "labels"], cut[rows])

    return {
        "ours": lambda: train(rc.transformers.Trainer, data["train"].windows(LENGTH, ROWS)),
        "its own Trainer": lambda: train(
            transformers.Trainer, range(len(cut)), data_collator=collate
        ),
    }


@feature("train with Lightning", grows=False)
def with_lightning(given):
    import lightning
    import torch

    steps, data, cut = windows(given)

    class Bigram(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.logits = torch.nn.Embedding(data.vocab_size, data.vocab_size)

        def training_step(self, batch):
            ids = batch["text"] if isinstance(batch, dict) else batch
            return torch.nn.functional.cross_entropy(self.logits(ids[:, :-1]).mT, ids[:, 1:])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def train(loader):
        trainer = lightning.Trainer(accelerator="cpu", max_steps=steps, barebones=True)
        trainer.fit(Bigram(), loader)

    return {
        "ours": lambda: train(rc.torch.loader(data["train"].windows(LENGTH, ROWS))),
        "DataLoader": lambda: train(torch.utils.data.DataLoader(cut, ROWS, shuffle=True)),
    }
