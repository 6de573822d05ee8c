"""The checks of a Layout, on small invented datasets."""

import copy
import itertools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from registry_core.batching.mixture import mix
from registry_core.batching.order import POSITION_KEYS
from registry_core.batching.settings import BatchSettings
from registry_core.errors import ConfigError
from registry_core.kinds.layout import Layout, StreamLayout
from registry_core.kinds.planning import Units
from registry_core.preparing.prepare import prepare
from registry_core.registry.options import options_of
from registry_core.store.split import Split
from registry_core.testing.contract import Contract, Invented, require, require_pickles

_WORDS = ("the", "owl", "keeps", "a", "lantern", "under", "moss")
_STAND_INS = {"batch_size": 3, "length": 64, "global_batch_size": 12}


class LayoutContract(Contract[Layout]):
    """The checks for a layout. For examples that suit it better, write `split(tmp_path)`."""

    input_errors = (*Contract.input_errors, ConfigError)

    @classmethod
    def options_for(cls, plugin: type[Layout], given: Mapping[str, Any]) -> dict[str, Any]:
        unset = {
            name: _STAND_INS[name]
            for name, option in options_of(plugin).items()
            if name in _STAND_INS and option.default in (attrs.NOTHING, None)
            if option.default is attrs.NOTHING or "max_tokens" not in given
        }
        return unset | dict(given)

    def split(self, tmp_path: Path) -> Split:
        """The examples that the layout is checked on."""
        return sentences("byte", tmp_path)

    def test_its_options_are_its_own(self, tmp_path: Path) -> None:
        shared = {*options_of(BatchSettings), "rank", "world_size", "state", *POSITION_KEYS}
        taken = sorted(shared & options_of(type(self.instance(tmp_path))).keys())
        require(not taken, f"The core takes {taken} for every layout. Rename those options.")

    def test_every_epoch_holds_each_unit_once_in_equally_many_batches(self, tmp_path: Path) -> None:
        split = self.split(tmp_path)
        layout = self.instance(tmp_path).bind([split])
        lengths = split.lengths()
        counts = set()
        if isinstance(layout, StreamLayout):
            lengths = np.full(layout.count(split.totals().tokens), layout.row_length)
        elif layout.limit:
            lengths = lengths.clip(max=layout.limit[1])
        for epoch, shuffle in itertools.product(range(4), (True, False)):
            units = layout.plan(Units(lengths, (0, epoch), shuffle)).units()
            require(
                sorted(units.values) == list(range(len(lengths))) and units.lengths.all(),
                "Its plan must hold each number below len(units) once, and no empty batch.",
            )
            size = layout.units_per_batch
            require(
                not size or len(units) == -(-len(lengths) // size),
                f"Its batches do not hold {size} units. Give it a property units_per_batch.",
            )
            counts.add((shuffle, len(units)))
        require(
            len(counts) == 2, "Epochs differ in their number of batches. Let lengths decide it."
        )

    def test_any_number_of_ranks_is_served_the_same_rows(self, tmp_path: Path) -> None:
        split = self.split(tmp_path)
        found = []
        for world_size in (1, 2, 3):
            if self._batches(split, tmp_path).settings.continues and world_size > 1:
                world_size = self.instance(tmp_path).units_per_batch or 1
            places = ({"rank": rank, "world_size": world_size} for rank in range(world_size))
            ranks = [list(self._batches(split, tmp_path, **place)) for place in places]
            require(len({*map(len, ranks)}) == 1, "The ranks take unequally many steps.")
            found.append(sorted(rows_of(itertools.chain(*ranks))))
        require(
            found[0] == found[1] == found[2],
            "Other ranks got other rows. Draw randomness only from units.seeds and from noise.",
        )

    def test_a_resume_at_any_step_gives_the_unbroken_run(self, tmp_path: Path) -> None:
        self._require_resumes(self.split(tmp_path), tmp_path, epochs=2)

    def test_it_resumes_in_a_mixture_too(self, tmp_path: Path) -> None:
        split = self.split(tmp_path)
        if not self._batches(split, tmp_path).settings.continues:
            self._require_resumes(mix({"a": split, "b": split}), tmp_path, tokens=3000)

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        batches = self._batches(self.split(tmp_path), tmp_path)
        require_pickles(batches, lambda each: rows_of(copy.copy(each)))

    def _batches(self, source: Any, tmp_path: Path, **options: Any) -> Any:
        layout = self.instance(tmp_path)
        if layout.limit:
            options["too_long"] = "truncate"
        return source.batches(layout=layout, **options)

    def _require_resumes(self, source: Any, tmp_path: Path, **end: int) -> None:
        batches = self._batches(source, tmp_path, **end)
        steps = [(rows_of([batch]), json.dumps(batches.state_dict())) for batch in batches]
        for (_, state), (rows, _) in itertools.pairwise(steps):
            resumed = self._batches(source, tmp_path, **end, state=json.loads(state))
            require(
                rows_of([next(resumed)]) == rows,
                "A resumed run got another batch. Keep nothing between calls, and draw randomness "
                "only from units.seeds and from noise.",
            )


def sentences(encoder: Any, tmp_path: Path) -> Split:
    """Examples of one to nine words."""
    rng = np.random.default_rng(5)
    texts = [" ".join(rng.choice(_WORDS, size)) for size in rng.integers(1, 10, 90)]
    problem = Invented({"train": [[{"text": texts}]]})
    return prepare(problem, encoder, out=tmp_path / "sentences", workers=1)["train"]


def rows_of(batches: Iterable[Mapping[str, Any]]) -> list[str]:
    """Each row as text that does not depend on how far its batch is padded."""
    rows = []
    for batch in batches:
        for row in range(len(batch["index"])):
            cells = {}
            for key, array in batch.items():
                field = key if f"{key}_mask" in batch else key.rpartition("_")[0]
                held = batch.get(f"{field}_segments", batch.get(f"{field}_mask"))
                if np.ndim(array) and len(array) == len(batch["index"]):
                    is_padded = held is not None and held.shape == np.shape(array)
                    cells[key] = np.asarray(array[row][held[row] > 0] if is_padded else array[row])
            rows.append(repr({key: cell.tolist() for key, cell in cells.items()}))
    return rows
