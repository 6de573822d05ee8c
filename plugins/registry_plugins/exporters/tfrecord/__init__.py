"""The exporter `tfrecord`."""

import itertools
import json
import logging
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

import registry_core as rc
from registry_plugins.exporters._shared import any_split
from registry_plugins.exporters.tfrecord import naming
from registry_plugins.exporters.tfrecord.records import records

log = logging.getLogger(__name__)

_MOST_SHARDS = 99_999
_BLOCK_TOKENS = 2**18


@attrs.frozen
class TfRecord(rc.Exporter):
    """TFRecord shards and the vocabulary file, as Tensor2Tensor reads them.

    Shards are named NAME-SPLIT-00007-of-00100: `train_shards` for train and `eval_shards` for each
    other split, valid being called dev. `name` is by default Tensor2Tensor's name for the problem,
    and `vocab_name` the one under which it looks for a `subword` or `word` vocabulary. The last
    field is the feature targets and the first of two is inputs, unless the table `features` gives
    a field, track or value another name. `overwrite` replaces files that have the same names and
    other contents.
    """

    name: str | None = None
    train_shards: int = 100
    eval_shards: int = 1
    vocab_name: str | None = None
    features: dict[str, str] = attrs.field(factory=dict, hash=False)
    overwrite: bool = False

    keeps_tracks = True

    def __attrs_post_init__(self) -> None:
        for option in ("train_shards", "eval_shards"):
            rc.check_integer(option, getattr(self, option), 1, _MOST_SHARDS)

    def export(self, dataset: rc.Dataset, out: str | Path) -> None:
        problem = self.name or naming.problem_name(dataset)
        features = naming.feature_names(
            dataset.fields, [*dataset.tracks, *dataset.value_types], self.features
        )
        shards = {
            split: naming.shard_names(problem, split, self._count(split)) for split in dataset
        }
        vocabularies = self._vocabulary_names(dataset, problem)
        labels = {name: f"classes.{problem}.{features[name]}.json" for name in dataset.classes}
        names = [*itertools.chain(*shards.values()), *vocabularies.values(), *labels.values()]
        related = rf"{re.escape(problem)}-{any_split(dataset)}-\d+-of-\d+"
        with self.staging(dataset, out, names, related=related, overwrite=self.overwrite) as folder:
            for field, name in vocabularies.items():
                (folder / name).write_bytes(_vocabulary_file(dataset.encoders[field]))
            for label, name in labels.items():
                (folder / name).write_bytes(json.dumps(list(dataset.classes[label])).encode())
            for split, its_shards in shards.items():
                _deal(dataset[split], features, [folder / name for name in its_shards])
        for pad, eos in dict.fromkeys(dataset.specials_of(field)[:2] for field in dataset.fields):
            if (pad, eos) != (0, 1):
                log.warning(
                    "Tensor2Tensor takes id 0 for padding and 1 for EOS; "
                    "here pad is %s and EOS is %s",
                    pad,
                    eos,
                )
        if "float" in dataset.value_types.values():
            log.warning("TFRecord holds only float32, so the float values were rounded to it.")

    def _count(self, split: str) -> int:
        return self.train_shards if split == "train" else self.eval_shards

    def _vocabulary_names(self, dataset: rc.Dataset, problem: str) -> dict[str, str]:
        """The file for each field's vocabulary, or for the first field's if they share one."""
        names, shared = {}, dataset.has_one_encoder
        for field in dataset.fields[:1] if shared else dataset.fields:
            if usual := naming.vocabulary_name(dataset, field, problem):
                names[field] = (self.vocab_name or usual) + ("" if shared else f".{field}")
        if self.vocab_name and not names:
            raise rc.ConfigError(
                "The option vocab_name is for the encoders subword and word. This dataset has "
                "neither, so no vocabulary is written."
            )
        return names


def _deal(split: rc.Split, features: Mapping[str, str], shards: Sequence[Path]) -> None:
    """Write example i to shard i mod count, with one file open at a time."""
    for shard in shards:
        shard.touch()
    count, done = len(shards), 0
    for block in split.blocks(_BLOCK_TOKENS):
        made = records({features[field]: rows for field, rows in block.items()})
        for first in range(min(count, len(made))):
            with shards[(done + first) % count].open("ab") as file:
                file.write(b"".join(made[first::count]))
        done += len(made)


def _vocabulary_file(encoder: rc.Encoder) -> bytes:
    """The list that `subword` or `word` saves, which is in Tensor2Tensor's format."""
    with tempfile.TemporaryDirectory() as scratch:
        encoder.save(Path(scratch))
        (file,) = (path for path in Path(scratch).iterdir() if path.suffix != ".json")
        return file.read_bytes()


@rc.hookimpl
def register_exporters() -> dict[str, type[rc.Exporter]]:
    return {"tfrecord": TfRecord}
