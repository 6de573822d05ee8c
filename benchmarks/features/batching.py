"""Reading a prepared dataset, by row and in batches."""

from functools import partial

import numpy as np
import plain
from plain import exhaust

import registry_core as rc
from features.rows import feature, served


@feature("{}", ["load", "split[i]", "iterate over a split", "split.take", "split.counts"])
def accessing(name, given):
    train, folder = given.train, given.plain_dataset
    ids, offsets = plain.load(folder)
    rows = np.random.default_rng(0).permutation(len(train))[:10_000].tolist()

    def row(number):
        return {"text": ids[offsets[number] : offsets[number + 1]].astype(np.int64)}

    ours, theirs = {
        "load": (lambda: rc.load(given.dataset.path)["train"][0], partial(plain.load, folder)),
        "split[i]": (served(map, train.__getitem__, rows), served(map, row, rows)),
        "iterate over a split": (
            partial(exhaust, train),
            lambda: exhaust({"text": each.astype(np.int64)} for each in plain.rows_of(folder)),
        ),
        "split.take": (
            partial(train.take, rows),
            lambda: np.concatenate([ids[offsets[n] : offsets[n + 1]] for n in rows]),
        ),
        "split.counts": (train.counts, partial(np.bincount, ids)),
    }[name]
    return {"ours": ours, "np.memmap": theirs}


@feature("{}", ["batches", "batches by a plain shuffle"])
def batching(name, given):
    from batch_data import as_arrow, pad

    table = as_arrow(given.ids)

    def theirs():
        return map(pad, table.shuffle(seed=0, keep_in_memory=True).with_format("arrow").iter(128))

    ours = served(given.train.batches, batch_size=128, by_length=name == "batches")
    return {"ours": ours, "datasets": served(theirs)}


@feature("windows of {} x {}", [1024], [8])
@feature("windows of {} x {}", [35], [64])
def windows(length, rows, given):
    from layouts import tuned, windows_by_memmap

    path = given.plain_dataset / "ids.bin"
    return {
        "ours": served(given.train.windows, length, rows, shift=True),
        "np.memmap": served(windows_by_memmap, path, length, rows, tuned),
    }


@feature("streams")
def streams(given):
    return {
        "ours": served(given.train.streams, 35, 20, shift=True),
        "np.memmap": served(plain.streams, given.plain_dataset, 35, 20),
    }


@feature("packed")
def packed(given):
    """TRL is quicker than grain, which layouts.py times."""
    from batch_data import as_arrow
    from layouts import packed_by_trl

    ours = served(given.train.packed, 1024, 8, too_long="truncate")
    return {"ours": ours, "TRL": partial(packed_by_trl, as_arrow(given.ids))}


@feature("mixture, {}", ["padded", "windows", "packed"])
def mixing(layout, given):
    """The peer mixes padded examples. It is quicker than grain, which mixtures.py times."""
    from batch_data import as_arrow
    from mixtures import LAYOUTS, WEIGHTS, by_datasets

    tables = [as_arrow(given.ids)] * len(WEIGHTS)
    tokens = sum(int(mask.sum()) for _, mask in by_datasets(tables, 128))
    sources = dict.fromkeys(WEIGHTS, given.train)
    return {
        "ours": lambda: exhaust(LAYOUTS[layout](rc.mix(sources, WEIGHTS), tokens=tokens)),
        "datasets": served(by_datasets, tables, 128),
    }


@feature("torch loader")
def loading(given):
    import torch

    rows = [torch.from_numpy(row.astype(np.int64)) for row in given.ids]
    collate = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    return {
        "ours": lambda: exhaust(rc.torch.loader(given.train.batches(batch_size=32))),
        "DataLoader": served(torch.utils.data.DataLoader, rows, 32, True, collate_fn=collate),
    }
